/**
 * Workers lend each other ORT's compiled code, which only V8 would share by itself. It goes from
 * worker to worker, since a page that had once held it would keep it until its next collection.
 */
import { discard } from "../../base/discard.js";
import { openData } from "../../io/data.js";

/** The page's two messages, each with one end of a channel. */
export type Loan = { readonly lendTo: MessagePort } | { readonly borrowFrom: MessagePort };

interface Compiled {
  readonly url: string;
  readonly module: WebAssembly.Module;
}

/** A lender may be in a long run, or be ended before it answers. */
const PATIENCE_MS = 1000;

function borrow(port: MessagePort): Promise<Compiled | undefined> {
  return new Promise<Compiled | undefined>((resolve) => {
    port.onmessage = ({ data }) => resolve(data);
    port.onmessageerror = () => resolve(undefined);
    setTimeout(resolve, PATIENCE_MS);
  }).finally(() => port.close());
}

/** Room for any build of ORT. What is not written to does not become resident. */
const MAX_CODE_BYTES = 2 ** 26;

/** Chromium keeps two more copies of a module that it compiles from a stream, and one of a response's buffer. */
async function compile(response: Response): Promise<WebAssembly.Module> {
  const [source, bytes] = [openData(response, undefined), new Uint8Array(MAX_CODE_BYTES)];
  try {
    const count = await source.read(bytes.length, () => bytes);
    return await WebAssembly.compile(bytes.subarray(0, count));
  } finally {
    source.close();
    discard(bytes);
  }
}

/** Replaces a global, so it is only for a worker of our own. Returns the handler of loans. */
export function shareCompiledCode(): (loan: Loan) => void {
  let borrowed: Promise<Compiled | undefined> | undefined;
  const own = new Promise<Compiled>((resolve) => {
    WebAssembly.instantiateStreaming = async (source, imports) => {
      const [response, lent] = await Promise.all([source, borrowed]);
      const { url } = response;
      if (lent?.url === url) void response.body?.cancel();
      const module = lent?.url === url ? lent.module : await compile(response);
      resolve({ url, module });
      return { module, instance: await WebAssembly.instantiate(module, imports) };
    };
  });
  return (loan) => {
    if ("borrowFrom" in loan) borrowed = borrow(loan.borrowFrom);
    // Where code cannot be sent, the borrower compiles its own.
    else
      own
        .then((compiled) => loan.lendTo.postMessage(compiled))
        .catch(() => loan.lendTo.postMessage(undefined));
  };
}
