/** Feeds the inputs that rewrites have added to a model: a table's rows, and how many logits to keep. */
import type { Rewrites, Table } from "../../models/onnx/plans.js";
import { fileOf, readAll } from "../../models/onnx/ranges.js";
import type { Context } from "./create.js";
import { tensorOver, type Tensors } from "./runtime.js";

export const LAST_LOGITS = "num_logits_to_keep";

/** Those that the caller does not see. */
export function hiddenNames({ tables, lastLogits }: Rewrites, listsLastLogits: boolean): string[] {
  return [
    ...tables.flatMap(({ ids }) => ids.map(([, renumbered]) => renumbered)),
    ...tables.flatMap(({ parts }) => parts.map(({ name }) => name)),
    ...(lastLogits && !listsLastLogits ? [LAST_LOGITS] : []),
  ];
}

/** Each run of neighbouring rows in `target`, and its place in the table. */
function* runsOf(rows: number[], target: Uint8Array, rowBytes: number, offsetBytes: number) {
  for (let first = 0, end = 1; first < rows.length; first = end++) {
    while (rows[end] === rows[end - 1] + 1) end++;
    const run = target.subarray(first * rowBytes, end * rowBytes);
    yield [run, offsetBytes + rows[first] * rowBytes] as [Uint8Array, number];
  }
}

/** Tells whether all ids are within the table. */
async function addRows(feeds: Tensors, table: Table, { ort, files }: Context): Promise<boolean> {
  const { rowCount, ids, parts } = table;
  const rowOf = (id: number | bigint) => (id < 0 ? Number(id) + rowCount : Number(id));
  // ORT refuses an input that is missing or of another type, in its own words.
  const given = ids.filter(([own]) => /^int(32|64)$/.test(feeds[own]?.type));
  const wanted = new Set<number>();
  for (const [own] of given) for (const id of feeds[own].data as Int32Array) wanted.add(rowOf(id));
  const rows = [...wanted].filter((row) => row >= 0 && row < rowCount).sort((a, b) => a - b);
  const places = new Map(rows.map((row, place) => [row, place]));

  for (const [own, renumbered] of ids) feeds[renumbered] = feeds[own];
  for (const [own, renumbered] of given) {
    const { type, data, dims } = feeds[own];
    const asId = (type === "int64" ? BigInt : Number) as NumberConstructor;
    // An id that is outside the table is outside its rows too, so `Gather` refuses it as ever.
    const renumber = (id: number) => asId(places.get(rowOf(id)) ?? id);
    feeds[renumbered] = new ort.Tensor(type, (data as Int32Array).map(renumber), dims);
  }
  for (const { name, dataType, rowDims, range } of parts) {
    const [rowBytes, count] = [range.lengthBytes / rowCount, Math.max(rows.length, 1)];
    const bytes = new Uint8Array(count * rowBytes);
    await readAll(fileOf(files, range), runsOf(rows, bytes, rowBytes, range.offsetBytes));
    feeds[name] = tensorOver(ort, dataType, bytes, [count, ...rowDims]);
  }
  return rows.length === wanted.size;
}

/** As `Gather`'s error gives the ids of that many rows. */
const rangeOf = (rowCount: number): string => `range [${-rowCount},${rowCount - 1}]`;

export async function withAddedInputs(
  own: Tensors,
  { tables, lastLogits }: Rewrites,
  context: Context,
  run: (feeds: Tensors) => Promise<Tensors>,
): Promise<Tensors> {
  const feeds = { ...own };
  if (lastLogits) feeds[LAST_LOGITS] ??= new context.ort.Tensor("int64", new BigInt64Array(1), []);
  const overrun = [];
  for (const table of tables) if (!(await addRows(feeds, table, context))) overrun.push(table);
  try {
    return await run(feeds);
  } catch (error) {
    // ORT knows only of the rows that it was fed.
    for (const { parts, rowCount } of error instanceof Error ? overrun : []) {
      const [fed, whole] = [feeds[parts[0].name].dims[0], rowCount].map(rangeOf);
      (error as Error).message = (error as Error).message.replace(fed, whole);
    }
    throw error;
  }
}
