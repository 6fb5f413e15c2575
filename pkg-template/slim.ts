export * from "./api.js";
export { init, type WasmSource } from "./bridge/wasm/module.js";
