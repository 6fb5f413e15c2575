/** Runs a model's stages one after another. What passes between them lies outside ORT's memory. */
import { discard } from "../../base/discard.js";
import type { Stage } from "../../models/onnx/plans.js";
import { fileOf, readInto } from "../../models/onnx/ranges.js";
import { create, type Context } from "./create.js";
import { tensorOver, type Session, type Tensors } from "./runtime.js";

const aligned = (sizeBytes: number): number => Math.ceil(sizeBytes / 8) * 8;

export class Stages {
  readonly #stages: readonly Stage[];
  readonly #context: Context;
  readonly #kept = new Map<Stage, Session>();
  /** The last stage that reads each value. */
  readonly #lastReaders = new Map<string, Stage>();
  /** Holds the fed weights of one stage at a time. */
  readonly #buffer: Uint8Array<ArrayBuffer>;

  constructor(stages: readonly Stage[], context: Context) {
    [this.#stages, this.#context] = [stages, context];
    let largestBytes = 0;
    for (const stage of stages) {
      for (const name of stage.inputs) this.#lastReaders.set(name, stage);
      const fedBytes = stage.fed.reduce((sum, { range }) => sum + aligned(range.lengthBytes), 0);
      largestBytes = Math.max(largestBytes, fedBytes);
    }
    this.#buffer = new Uint8Array(largestBytes);
  }

  /** Whether a run reads weights. */
  get readsFiles(): boolean {
    return this.#stages.some(({ isKept, fed }) => !isKept || fed.length > 0);
  }

  async load(): Promise<void> {
    for (const stage of this.#stages) {
      if (stage.isKept) this.#kept.set(stage, await create(stage.loadable, this.#context));
    }
  }

  async run(feeds: Tensors, outputNames: readonly string[]): Promise<Tensors> {
    const values = new Map(Object.entries(feeds));
    const pick = (names: readonly string[]) =>
      Object.fromEntries(names.map((name) => [name, values.get(name)])) as Tensors;
    for (const stage of this.#stages) {
      const outputs = await this.#runStage(stage, pick(stage.inputs));
      const copies = new Map(stage.copies);
      for (const [name, output] of Object.entries(outputs))
        values.set(copies.get(name) ?? name, output);
      for (const name of stage.inputs) {
        if (this.#lastReaders.get(name) !== stage || outputNames.includes(name)) continue;
        if (!Object.hasOwn(feeds, name)) discard(values.get(name)!.data);
        values.delete(name);
      }
    }
    return pick(outputNames);
  }

  async release(): Promise<void> {
    for (const session of this.#kept.values()) await session.release();
    this.#kept.clear();
  }

  async #runStage(stage: Stage, feeds: Tensors): Promise<Tensors> {
    const { ort, files, signal } = this.#context;
    signal?.throwIfAborted();
    let at = 0;
    for (const { name, dataType, dims, range } of stage.fed) {
      const bytes = this.#buffer.subarray(at, at + range.lengthBytes);
      await readInto(bytes, fileOf(files, range), range);
      feeds[name] = tensorOver(ort, dataType, bytes, dims);
      at += aligned(range.lengthBytes);
    }
    const kept = this.#kept.get(stage);
    if (kept) return kept.run(feeds);
    const session = await create(stage.loadable, this.#context);
    try {
      return await session.run(feeds);
    } finally {
      await session.release();
    }
  }
}
