/** jax-js's backend, with its private allocator exported by ../vite.config.ts. */
declare module "#jax-js-backend" {
  export class WasmAllocator {
    constructor(memory: { buffer: { byteLength: number }; grow(pages: number): void });
    malloc(bytes: number): number;
    free(ptr: number): void;
  }
}
