/** The inside of a model's worker: it loads one model, and runs it. */
import { TensorHeapError } from "../../base/errors.js";
import { installBudget, type Budget } from "./budget.js";
import { asError, loadSession } from "./load.js";
import { openPort } from "./port.js";
import type { Failure, LoadCommand, Command, Results, RunCommand } from "./protocol.js";
import { reopen } from "../../io/storage.js";
import { buffersOf, packOutputs, unpack } from "./tensors.js";
import type { ModelTensor, Ort } from "./types.js";
import { checkVersion } from "./version.js";

interface Session {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  run(feeds: object, outputNames?: string[]): Promise<Record<string, ModelTensor>>;
  release(): Promise<void>;
}

export interface Runtime extends Ort<Session> {
  readonly env: { readonly wasm: object };
  readonly Tensor: new (type: string, data: ModelTensor["data"], dims: readonly number[]) => object;
}

/** How ORT says it, when it gave up without asking to grow, or did so on another thread. */
const NO_MEMORY = /bad_alloc|failed to allocate/i;

export function serve(importOrt: (url: string | undefined) => Promise<Runtime>): void {
  let budget: Budget;
  let ort: Runtime;
  let session: Session;

  async function load(command: LoadCommand): Promise<Results["load"]> {
    const { model, sessionOptions } = command;
    budget = installBudget(command.maxBytes);
    const files = command.files.map(({ name, handle }) => reopen(name, handle));
    const pieces = command.layout.pieces.map((piece) => ({ ...piece, file: files[piece.file] }));
    ort = await importOrt(command.ortUrl);
    checkVersion(ort);
    Object.assign(ort.env.wasm, command.wasm);
    const layout = { ...command.layout, pieces };
    session = await loadSession(ort, { model, layout, sessionOptions, signal: budget.ranOut });
    for (const file of files) file.close();
    return { inputNames: session.inputNames, outputNames: session.outputNames };
  }

  async function run({ feeds, outputNames }: RunCommand): Promise<Results["run"]> {
    const tensors = Object.fromEntries(
      feeds.map((feed) => {
        const { type, data, dims } = unpack(feed);
        return [feed.name, new ort.Tensor(type, data, dims)];
      }),
    );
    return packOutputs(
      await (outputNames ? session.run(tensors, outputNames) : session.run(tensors)),
    );
  }

  function failureOf(thrown: unknown): Failure {
    const { message } = asError(thrown);
    const requestedBytes = budget.refusedBytes;
    if (budget.ranOut.aborted || NO_MEMORY.test(message)) {
      return { message, code: "OUT_OF_MEMORY", requestedBytes, isSpoiled: true };
    }
    const code = thrown instanceof TensorHeapError ? thrown.code : undefined;
    // These have unwound the wasm stack without running its destructors.
    const isSpoiled = thrown instanceof WebAssembly.RuntimeError || !(thrown instanceof Error);
    return { message, code, requestedBytes, isSpoiled };
  }

  const reply = openPort(async (command: Command) => {
    const memoryBytes = () => budget.memory?.buffer.byteLength ?? 0;
    try {
      const result = await (command.kind === "load" ? load(command) : run(command));
      // ORT does not check every `malloc`: it writes a feed that has no room to address 0.
      budget.ranOut.throwIfAborted();
      reply({ result, memoryBytes: memoryBytes() }, Array.isArray(result) ? buffersOf(result) : []);
    } catch (thrown) {
      reply({ failure: failureOf(thrown), memoryBytes: memoryBytes() }, []);
    }
  });
}
