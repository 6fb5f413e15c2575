/** The built module, which the bundler inlines. */
declare module "#wasm-base64" {
  const base64: string;
  export default base64;
}
