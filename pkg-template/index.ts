import base64 from "#wasm-base64";
import { startLazilyWith } from "./wasm/module.js";

startLazilyWith(() => Uint8Array.from(atob(base64), (char) => char.charCodeAt(0)));

export * from "./api.js";
