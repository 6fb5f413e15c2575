/** The module of examples/generate, which www/vite.config.ts compiles and inlines. */
declare module "#gpt2-kernels" {
  const bytes: Uint8Array;
  export default bytes;
}
