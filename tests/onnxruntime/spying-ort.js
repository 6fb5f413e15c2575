// ORT, for a worker that tells the page when it compiles that.
export * from "/packages/onnxruntime-web/dist/ort.wasm.min.mjs";

const { compile } = WebAssembly;
WebAssembly.compile = (code) => {
  if (code.byteLength > 2 ** 23) new BroadcastChannel("compiling").postMessage(1);
  return compile(code);
};
