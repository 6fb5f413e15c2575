export * from "./api.js";
export { init, type WasmSource } from "./wasm/module.js";
