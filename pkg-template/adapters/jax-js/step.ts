// One kernel or routine, from its submission until it has run. jax-js forgets a kernel once it has
// submitted it, so one that could not run stays with its outputs, and their next use tries again.
import type { DType } from "../../base/dtypes.js";
import type { MappedPin } from "../../pool/mapped-pin.js";
import { connectedMemory } from "./backend.js";
import type { LateBuffer, Unfinished } from "./buffer.js";
import { pickingOf, readPicked } from "./rows.js";
import { runProgram, type Backend, type Executable } from "./runtime.js";
import { pinned } from "./weight.js";
import { cannotWait, doInTurn, doNow, type Work } from "./work.js";

export type StepBuffer = LateBuffer<Step>;

/** Has jax-js's workers run the kernel, on buffers at these addresses. */
export type Launch = (addresses: number[]) => Promise<void>;

let stepCount = 0;

export class Step implements Unfinished {
  readonly #backend: Backend<StepBuffer>;
  readonly #executable: Executable;
  readonly #inputs: StepBuffer[];
  readonly #outputs: StepBuffer[];
  readonly #order = stepCount++;
  /** The number of the flush that submitted it. */
  readonly #flush: number;
  /** What must come first, if it starts that flush. */
  #prelude: Work | undefined;
  #state: "due" | "running" | "over" = "due";
  /** The rest of a flush shares the error of its first failure. A later flush does not. */
  #failure: { error: unknown; flush: number } | undefined;

  constructor(
    backend: Backend<StepBuffer>,
    executable: Executable,
    [inputs, outputs]: StepBuffer[][],
    flush: number,
    prelude: Work | undefined,
  ) {
    this.#backend = backend;
    this.#executable = executable;
    this.#inputs = inputs;
    this.#outputs = outputs;
    this.#flush = flush;
    this.#prelude = prelude;
    for (const input of inputs) input.hold();
    for (const output of outputs) output.maker = this;
  }

  /** Runs the steps that `buffers` still wait for, in the order of their submission. */
  static *complete(buffers: StepBuffer[], flush: number): Work {
    if (!buffers.some(({ maker }) => maker)) return;
    // A set's iterator also visits what is added on the way.
    const steps = new Set(buffers.flatMap(({ maker }) => maker ?? []));
    for (const step of steps) {
      if (step.#failure?.flush === flush) throw step.#failure.error;
      for (const { maker } of step.#inputs) if (maker) steps.add(maker);
    }
    for (const step of [...steps].sort((a, b) => a.#order - b.#order)) yield* step.#run(flush);
  }

  /** Runs it on this thread: now, unless its flush is asynchronous and something must be awaited. */
  runHere(): void {
    if (this.#executable.data.sync) doNow(this.#submitted());
    else void doInTurn(this.#submitted());
  }

  /** Called at the head of the workers' queue. */
  runOnWorkers(launch: Launch): void | Promise<void> {
    return doInTurn(this.#submitted(launch));
  }

  giveUpIfUnwanted(): LateBuffer[] {
    if (this.#state !== "due" || this.#outputs.some(({ isHeld }) => isHeld)) return [];
    return this.#end();
  }

  /** Never throws, as jax-js would swallow the error or leak: a read of the outputs throws it. */
  *#submitted(launch?: Launch): Work {
    const prelude = this.#prelude;
    this.#prelude = undefined;
    try {
      if (prelude) yield* prelude;
      if (this.#state === "over") return;
      yield* Step.complete(this.#inputs, this.#flush);
      yield* this.#run(this.#flush, launch);
    } catch (error) {
      this.#failure = { error, flush: this.#flush };
    }
  }

  *#run(flush: number, launch?: Launch): Work {
    if (this.#state === "over") return;
    // Only a synchronous flush can come upon a step that is waiting.
    if (this.#state === "running") throw cannotWait();
    this.#state = "running";
    for (const output of this.#outputs) output.hold();
    const pins: MappedPin<DType>[] = [];
    let due: LateBuffer[] = [];
    try {
      yield* this.#compute(pins, launch);
      due = this.#end();
    } catch (error) {
      this.#state = "due";
      this.#failure = { error, flush };
      for (const output of this.#outputs) output.vacate();
      throw error;
    } finally {
      for (const pin of pins) pin.release();
      for (const buffer of [...due, ...this.#outputs]) buffer.release();
    }
  }

  *#compute(pins: MappedPin<DType>[], launch: Launch | undefined): Work {
    const [backend, inputs, outputs] = [this.#backend, this.#inputs, this.#outputs];
    const { source, data } = this.#executable;
    const buffers = [...inputs, ...outputs];
    // Weights come last, since any free place serves them, and the others may have planned ones.
    for (const buffer of buffers) buffer.place();
    const addresses = buffers.map(({ address }) => address);
    function* pin(position: number): Work {
      const { weight } = inputs[position];
      if (!weight) return;
      const held = yield* pinned(weight);
      pins.push(held);
      addresses[position] = held.ptr;
    }

    const picking = pickingOf(backend, source, inputs);
    for (const position of inputs.keys()) if (position !== picking?.position) yield* pin(position);
    if (picking) {
      if (yield* readPicked(backend, source, picking, [inputs, outputs[0]], addresses)) return;
      yield* pin(picking.position);
    }

    const memory = connectedMemory();
    if (launch) yield { later: () => launch(addresses) };
    else if (data.program) runProgram(data.program, memory, addresses);
    else {
      const views = buffers.map(
        ({ bytes }, i) => new Uint8Array(memory.buffer, addresses[i], bytes),
      );
      backend.runRoutine(source, views.slice(0, inputs.length), views.slice(inputs.length));
    }
    // A weight that the app released during a wait has lost its pin, and may have been overwritten.
    for (const { weight } of inputs) if (weight?.tensor.released) weight.tensor.pin();
  }

  /** Returns the inputs, for the caller to release. */
  #end(): LateBuffer[] {
    this.#state = "over";
    this.#failure = undefined;
    for (const output of this.#outputs) output.maker = undefined;
    return this.#inputs;
  }
}
