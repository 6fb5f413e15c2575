declare module "typedarray-pool" {
  const pool: {
    mallocFloat(length: number): Float32Array;
    freeFloat(array: Float32Array): void;
    mallocUint8(length: number): Uint8Array;
    freeUint8(array: Uint8Array): void;
    clearCache(): void;
  };
  export default pool;
}
