// ORT, for a worker that tells the page when it has been lent compiled code.
export * from "/packages/onnxruntime-web/dist/ort.wasm.min.mjs";

const { instantiate } = WebAssembly;
WebAssembly.instantiate = (code, imports) => {
  // ORT alone imports its memory.
  const isOrt = (module) =>
    WebAssembly.Module.imports(module).some(({ kind }) => kind === "memory");
  if (code instanceof WebAssembly.Module && isOrt(code))
    new BroadcastChannel("lent").postMessage(1);
  return instantiate(code, imports);
};
