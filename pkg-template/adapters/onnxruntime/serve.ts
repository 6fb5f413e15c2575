/** The inside of a worker: it loads its models once, and runs them. */
import { TensorHeapError } from "../../base/errors.js";
import { receiveFiles } from "../../io/handover.js";
import { installBudget, type Budget } from "./budget.js";
import { Keep } from "./keep.js";
import { asError } from "./create.js";
import { bytesReadBy, readsFiles } from "./facade.js";
import { loadSession } from "./load.js";
import { openPort } from "./port.js";
import type { Command, Failure, LoadCommand, Results, RunCommand } from "./protocol.js";
import { buffersOf, pack, unpack, type SentTensor } from "./tensors.js";
import type { Runtime as Loader, Session } from "./runtime.js";
import type { ModelTensor } from "./types.js";
import { checkVersion } from "./version.js";

export interface Runtime extends Loader {
  readonly env: { readonly wasm: object };
}

/** How ORT says it, when it gave up without asking to grow, or did so on another thread. */
const NO_MEMORY = /bad_alloc|failed to allocate/i;

export function serve(importOrt: (url: string | undefined) => Promise<Runtime>): void {
  let budget: Budget;
  let ort: Runtime;
  const sessions: Session[] = [];
  const keep = new Keep();
  let readBytes = 0;

  function tensorOf(sent: SentTensor): ModelTensor {
    const { type, data, dims } = unpack(sent);
    return new ort.Tensor(type, data, dims);
  }

  async function load(command: LoadCommand): Promise<Results["load"]> {
    budget = installBudget(command.maxBytes);
    ort = await importOrt(command.ortUrl).catch((cause: unknown) => {
      const message = `the model's worker cannot import onnxruntime-web: ${asError(cause).message}`;
      throw new TensorHeapError("WORKER_FAILED", message);
    });
    checkVersion(ort);
    Object.assign(ort.env.wasm, command.wasm);
    for (const [id, sent] of command.rescued) keep.add("", tensorOf(sent), id);
    const [signal, otherCount] = [budget.ranOut, command.models.length - 1];
    for (const { outline, files: sent } of command.models) {
      const files = await receiveFiles(sent);
      const session = await loadSession(ort, { ...command, outline, files, signal, otherCount });
      sessions.push(session);
      if (!readsFiles(session)) for (const file of files) await file.close();
    }
    budget.ranOut.throwIfAborted();
    return sessions.map(({ inputMetadata, outputMetadata }, index) => ({
      inputMetadata,
      outputMetadata,
      quantizesDynamically: command.models[index].outline.quantisesActivations,
    }));
  }

  async function run(command: RunCommand): Promise<Results["run"]> {
    const { index, outputNames } = command;
    const feeds = Object.fromEntries([
      ...command.kept.map(({ name, id }) => [name, keep.get(id)]),
      ...command.feeds.map((feed) => [feed.name, tensorOf(feed)]),
    ]);
    const session = sessions[index];
    const outputs = await (outputNames ? session.run(feeds, outputNames) : session.run(feeds));
    readBytes = bytesReadBy(session);
    // ORT does not check every `malloc`: it writes a feed that has no room to address 0.
    budget.ranOut.throwIfAborted();
    const fed = new Set<unknown>(Object.values(feeds));
    return Object.entries(outputs).map(([name, output]) => {
      // Stages hand back a feed that is also an output, and each tensor's buffer has one owner.
      const { type, dims } = output;
      const own = fed.has(output) ? new ort.Tensor(type, output.data.slice(), dims) : output;
      return command.keep.includes(name) ? keep.add(name, own) : pack(name, own);
    });
  }

  /** Gives the result, and those of its buffers that the worker has no more use for. */
  async function obey(command: Command): Promise<[Results[keyof Results], ArrayBuffer[]]> {
    switch (command.kind) {
      case "load":
        return [await load(command), []];
      case "run": {
        const outputs = await run(command);
        return [outputs, buffersOf(outputs.filter((output) => "data" in output))];
      }
      case "read":
        return [pack("", keep.get(command.id)), []];
      case "free":
        for (const id of command.ids) keep.free(id);
        return [null, []];
    }
  }

  function failureOf(thrown: unknown): Failure {
    const { message } = asError(thrown);
    if (budget.ranOut.aborted || NO_MEMORY.test(message)) {
      return {
        message,
        code: "OUT_OF_MEMORY",
        requestedBytes: budget.refusedBytes,
        ranOut: true,
        isSpoiled: true,
      };
    }
    const { code, requestedBytes } = thrown instanceof TensorHeapError ? thrown : {};
    // These have unwound the wasm stack without running its destructors.
    const isSpoiled = thrown instanceof WebAssembly.RuntimeError || !(thrown instanceof Error);
    return { message, code, requestedBytes, isSpoiled };
  }

  const usage = () => ({
    memoryBytes: budget.memory?.buffer.byteLength ?? 0,
    keptBytes: keep.sizeBytes,
    readBytes,
  });

  const reply = openPort(async (command: Command) => {
    try {
      const [result, transfer] = await obey(command);
      reply({ result, usage: usage() }, transfer);
    } catch (thrown) {
      const failure = failureOf(thrown);
      const rescued = failure.isSpoiled ? keep.rescue() : new Map();
      reply({ failure, rescued, usage: usage() }, buffersOf([...rescued.values()]));
    }
  });
}
