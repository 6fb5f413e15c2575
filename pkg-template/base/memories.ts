/** What differs between kinds of `WebAssembly.Memory`, and between engines. */

export const PAGE_BYTES = 65_536;
/** The unit of all blocks' addresses and sizes. */
export const GRANULE_BYTES = 64;

/** All that a memory can address: 16 GiB is where every engine stops a 64-bit one. */
export function addressableBytes(is64: boolean): number {
  return is64 ? 2 ** 34 : 2 ** 32;
}

/** The `SharedArrayBuffer` global is hidden in pages without cross-origin isolation. */
export function isShared(buffer: ArrayBufferLike): boolean {
  return buffer[Symbol.toStringTag] === "SharedArrayBuffer";
}

export function isMemory(value: unknown): value is WebAssembly.Memory {
  return Object.prototype.toString.call(value) === "[object WebAssembly.Memory]";
}

const importers: WebAssembly.Module[] = [];

/** A memory does not tell its address type, but only a 32-bit one links to a 32-bit import. */
export function is64Bit(memory: WebAssembly.Memory): boolean {
  const shared = isShared(memory.buffer);
  const limits = shared ? [3, 0, 0x80, 0x80, 4] : [0, 0];
  const importsMemory = [1, 0, 0, 2, ...limits];
  const bytes = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0, 2, importsMemory.length, ...importsMemory];
  try {
    const importer = (importers[Number(shared)] ??= new WebAssembly.Module(new Uint8Array(bytes)));
    new WebAssembly.Instance(importer, { "": { "": memory } });
    return false;
  } catch (error) {
    // Hosts that forbid compiling bytes throw another error, and have no 64-bit memory either.
    return error instanceof WebAssembly.LinkError;
  }
}

/** Returns the previous number of pages. A 64-bit memory counts them in `bigint`s. */
export function growMemory(memory: WebAssembly.Memory, pages: number, is64: boolean): number {
  return Number(memory.grow(is64 ? (BigInt(pages) as unknown as number) : pages));
}

/** The memory's buffer, which reaches `endByte` if the memory does. */
export function bufferReaching(memory: WebAssembly.Memory, endByte: number): ArrayBufferLike {
  const buffer = memory.buffer;
  if (buffer.byteLength >= endByte || !isShared(buffer)) return buffer;
  // Just after another thread grew the memory, V8 can still give the old length. This updates it.
  growMemory(memory, 0, is64Bit(memory));
  return memory.buffer;
}

export function createMemory(
  initialPages: number,
  maxPages: number | undefined,
  shared: boolean,
  is64: boolean,
): WebAssembly.Memory {
  const count = is64 ? BigInt : Number;
  const descriptor = {
    address: is64 ? "i64" : "i32",
    initial: count(initialPages),
    ...(maxPages !== undefined && { maximum: count(maxPages) }),
    shared,
  };
  return new WebAssembly.Memory(descriptor as WebAssembly.MemoryDescriptor);
}
