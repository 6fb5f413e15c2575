// The module's own memory, which holds all pools' bookkeeping and which the API does not show.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { init } from "tensorheap/slim";

const HEADER_BYTES = 8;
const MEMORY_SECTION = 5;

/**
 * Reads an unsigned LEB128 number, and returns it with the position after it.
 * @param {Uint8Array} bytes
 * @param {number} at
 */
function readNumber(bytes, at) {
  let value = 0;
  for (let scale = 1; ; scale *= 128) {
    value += (bytes[at] & 127) * scale;
    if (bytes[at++] < 128) return [value, at];
  }
}

/**
 * The module, with a memory that can grow by only `sparePages`.
 * @param {Uint8Array} wasm
 * @param {number} sparePages
 */
function limited(wasm, sparePages) {
  for (let at = HEADER_BYTES; ;) {
    const [length, body] = readNumber(wasm, at + 1);
    if (wasm[at] === MEMORY_SECTION) {
      const [initial] = readNumber(wasm, body + 2);
      const limits = [initial, initial + sparePages].flatMap((n) => [(n & 127) | 128, n >> 7]);
      const section = Uint8Array.of(MEMORY_SECTION, 6, 1, 1, ...limits);
      return Buffer.concat([wasm.subarray(0, at), section, wasm.subarray(body + length)]);
    }
    at = body + length;
  }
}

/**
 * Starts the module, which must not have started yet, and returns its memory.
 * @param {number} [sparePages] How far that memory may grow.
 * @returns {WebAssembly.Memory}
 */
export function startModule(sparePages) {
  const wasm = readFileSync(createRequire(import.meta.url).resolve("tensorheap/tensorheap.wasm"));
  const { Instance } = WebAssembly;
  /** @type {WebAssembly.Instance[]} */
  const made = [];
  WebAssembly.Instance = new Proxy(Instance, {
    construct: (target, args) => (made[made.length] = Reflect.construct(target, args)),
  });
  try {
    init(sparePages === undefined ? wasm : limited(wasm, sparePages));
  } finally {
    WebAssembly.Instance = Instance;
  }
  return /** @type {WebAssembly.Memory} */ (made[0].exports.memory);
}
