/** A file with this header, given as an object, as text or as bytes, and then `data`. */
export function fileOf(header, data = []) {
  const isRaw = typeof header === "string" || header instanceof Uint8Array;
  const json = Buffer.from(isRaw ? header : JSON.stringify(header));
  const prefix = Buffer.alloc(8);
  prefix.writeBigUInt64LE(BigInt(json.length));
  return Buffer.concat([prefix, json, Buffer.from(data)]);
}

/** A well-formed file of `[name, dtype, shape, bytes]`s. */
export function save(tensors) {
  let end = 0;
  const entries = tensors.map(([name, dtype, shape, { length }]) => [
    name,
    { dtype, shape, data_offsets: [end, (end += length)] },
  ]);
  return fileOf(Object.fromEntries(entries), Buffer.concat(tensors.map(([, , , bytes]) => bytes)));
}

/** Bytes that differ from place to place and from seed to seed. */
export function pattern(length, seed = 0) {
  return Uint8Array.from({ length }, (_, index) => index * 7 + (index >> 8) + seed);
}

export function bytesIn({ data }) {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice();
}

/** A web stream of `bytes`, which calls `beforeChunk(offset)` each time the reader asks for more. */
export function streamOf(bytes, chunkBytes, { beforeChunk, cancel } = {}) {
  let offset = 0;
  async function pull(controller) {
    await beforeChunk?.(offset);
    if (offset >= bytes.length) controller.close();
    else controller.enqueue(bytes.subarray(offset, (offset += chunkBytes)));
  }
  return new ReadableStream({ pull, cancel }, { highWaterMark: 0 });
}

export const never = () => new Promise(() => {});
