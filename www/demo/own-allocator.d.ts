/** jax-js's backend, with its private allocator and `getBackend` exported by ../vite.config.ts. */
declare module "#jax-js-backend" {
  export class WasmAllocator {
    constructor(memory: { buffer: { byteLength: number }; grow(pages: number): void });
    malloc(bytes: number): number;
    free(ptr: number): void;
  }

  export interface Backend {
    malloc(bytes: number, initialData?: Uint8Array): number;
    incRef(slot: number): void;
    decRef(slot: number): void;
    dispatch(...args: unknown[]): void;
  }

  export function getBackend(device: "wasm"): Backend;
}
