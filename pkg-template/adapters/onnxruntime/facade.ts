/** Makes a rewritten model look like ORT's session of the model itself. */
import { TensorHeapError } from "../../base/errors.js";
import { takingTurns } from "../../base/turns.js";
import type { ModelFile } from "../../io/file.js";
import { LAST_LOGITS } from "./added-inputs.js";
import type { Session } from "./runtime.js";
import type { ValueMetadata } from "./types.js";

/** One session of ORT or many, and what is fed to them beside the caller's feeds. */
export interface Program extends Pick<Session, "inputNames" | "outputNames" | "run" | "release"> {
  /** A session that has these inputs and outputs, among others. */
  readonly described: Session;
  readonly addsLastLogits: boolean;
  readonly readsFiles: boolean;
}

/** Counts the bytes that are read from a model's files. */
export class Meter {
  readBytes = 0;

  watch(file: ModelFile): ModelFile {
    const counted = <T>(read: (target: Uint8Array, offset: number) => T): typeof read => {
      return (target, offset) => {
        this.readBytes += target.length;
        return read.call(file, target, offset);
      };
    };
    return Object.create(file, {
      read: { value: counted(file.read) },
      readSync: { value: file.readSync && counted(file.readSync) },
    });
  }
}

/** Of the sessions that read their files after the load. */
const meters = new WeakMap<object, Meter>();

export const readsFiles = (session: object): boolean => meters.has(session);

/** What its last run read from its files. */
export const bytesReadBy = (session: object): number => meters.get(session)?.readBytes ?? 0;

/** The result is an `ort.InferenceSession`, since it inherits from one. */
export function facadeOf(program: Program, meter: Meter, onRelease?: () => unknown): Session {
  const { described, inputNames, outputNames } = program;
  const only = (metadata: readonly ValueMetadata[], names: readonly string[]) =>
    metadata.filter(({ name }) => names.includes(name));
  // A run waits for reads, during which nothing may release or reuse what it has.
  const inTurn = takingTurns();
  let isReleased = false;
  const members: Session = {
    inputNames,
    outputNames,
    inputMetadata: only(described.inputMetadata, inputNames).map((input) =>
      program.addsLastLogits && input.name === LAST_LOGITS ? { ...input, isAdded: true } : input,
    ),
    outputMetadata: only(described.outputMetadata, outputNames),
    run: (feeds, ...rest) =>
      inTurn(() => {
        if (isReleased)
          throw new TensorHeapError("USE_AFTER_RELEASE", "the session has been released");
        meter.readBytes = 0;
        return program.run(feeds, ...rest);
      }),
    release: () =>
      inTurn(async () => {
        isReleased = true;
        await program.release().finally(onRelease);
      }),
  };
  const session = Object.create(described, Object.getOwnPropertyDescriptors(members));
  meter.readBytes = 0;
  if (program.readsFiles) meters.set(session, meter);
  return session;
}
