/** Reads a tensor's elements from a model's files. */
import { invalid } from "../../base/errors.js";
import { readsFastInSync, type ModelFile } from "../../io/file.js";

export interface Range {
  /** The file's number in its outline. */
  readonly file: number;
  readonly offsetBytes: number;
  readonly lengthBytes: number;
  /** The elements lie in runs of this size. Only some columns of a matrix make more than one. */
  readonly runBytes: number;
  /** From the start of one run to that of the next. */
  readonly strideBytes: number;
}

export function fileOf(files: readonly ModelFile[], { file }: Range): ModelFile {
  if (file in files) return files[file];
  throw invalid(
    `${files[0].name} is damaged: a tensor lies in a file that the model does not name`,
  );
}

/** The parts of `target`, each with its place in the file. */
function* runsOf(range: Range, target: Uint8Array): Generator<[Uint8Array, number]> {
  const { offsetBytes, runBytes, strideBytes } = range;
  for (let run = 0; run * runBytes < target.length; run++) {
    yield [target.subarray(run * runBytes, (run + 1) * runBytes), offsetBytes + run * strideBytes];
  }
}

/** Reads that each wait for a browser are slow one by one, and take memory all at once. */
const MAX_PENDING_READS = 32;

/** Fills each target from its place in the file. */
export async function readAll(
  file: ModelFile,
  runs: Iterable<[Uint8Array, number]>,
): Promise<void> {
  if (readsFastInSync(file)) {
    for (const [target, offsetBytes] of runs) file.readSync!(target, offsetBytes);
    return;
  }
  const remaining = runs[Symbol.iterator]();
  const readOn = async () => {
    for (let run = remaining.next(); !run.done; run = remaining.next())
      await file.read(...run.value);
  };
  await Promise.all(Array.from({ length: MAX_PENDING_READS }, readOn));
}

export function readInto(target: Uint8Array, file: ModelFile, range: Range): Promise<void> {
  return readAll(file, runsOf(range, target));
}

/** The same, through a way of reading that does not wait. */
export function readIntoSync(
  target: Uint8Array,
  read: (target: Uint8Array, offsetBytes: number) => void,
  range: Range,
): void {
  for (const run of runsOf(range, target)) read(...run);
}
