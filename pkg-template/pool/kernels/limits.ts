/**
 * The memories that a module declares. `WebAssembly.Module.imports` gives no sizes, so this reads
 * the two sections that do: https://webassembly.github.io/spec/core/binary/modules.html
 */

export interface MemoryLimits {
  readonly minPages: number;
  readonly maxPages: number | undefined;
  readonly shared: boolean;
  readonly is64: boolean;
}

const PREAMBLE_BYTES = 8;
const [IMPORT_SECTION, MEMORY_SECTION] = [2, 5];
const [TABLE, MEMORY, GLOBAL, TAG] = [1, 2, 3, 4];
const [HAS_MAXIMUM, SHARED, IS_64] = [1, 2, 4];
/** The value types that a heap type follows. */
const REFERENCES = [0x63, 0x64];

/** Imported memories first. The engine must have compiled `bytes`: nothing is checked here. */
export function declaredMemories(bytes: Uint8Array): MemoryLimits[] {
  const memories: MemoryLimits[] = [];
  let at = PREAMBLE_BYTES;

  function number(): number {
    let value = 0;
    for (let weight = 1; ; weight *= 128) {
      const byte = bytes[at++];
      value += (byte & 127) * weight;
      if ((byte & 128) === 0) return value;
    }
  }

  function skipName(): void {
    const lengthBytes = number();
    at += lengthBytes;
  }

  function skipValueType(): void {
    if (REFERENCES.includes(number())) number();
  }

  function limits(): MemoryLimits {
    const flags = number();
    return {
      minPages: number(),
      maxPages: flags & HAS_MAXIMUM ? number() : undefined,
      shared: (flags & SHARED) !== 0,
      is64: (flags & IS_64) !== 0,
    };
  }

  function readImport(): void {
    skipName();
    skipName();
    const kind = number();
    if (kind === TABLE || kind === GLOBAL) skipValueType();
    if (kind === TAG) number();
    if (kind === MEMORY) memories.push(limits());
    else if (kind === TABLE) limits();
    else number(); // a global's mutability, or the index of a function's or tag's type
  }

  while (at < bytes.length) {
    const [section, sizeBytes] = [number(), number()];
    const end = at + sizeBytes;
    if (section === IMPORT_SECTION) for (let left = number(); left > 0; left--) readImport();
    if (section === MEMORY_SECTION)
      for (let left = number(); left > 0; left--) memories.push(limits());
    at = end;
  }
  return memories;
}
