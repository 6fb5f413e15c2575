// Installs wasm-bindgen in another process, on a core that the caller's own work leaves idle.
import { fileURLToPath } from "node:url";
import { main, runMeanwhile } from "./commands.mjs";
import { buildEnv, rustEnv, wasmTestEnv } from "./toolchain.mjs";

const INSTALLERS = { buildEnv, wasmTestEnv };
const SCRIPT = fileURLToPath(import.meta.url);

/**
 * Nothing need wait for this: whoever needs the tool waits at the cache, and reports a failure.
 * @param {keyof typeof INSTALLERS} name
 */
export function installMeanwhile(name) {
  // Rust comes first, so that two processes never install it at once.
  rustEnv();
  runMeanwhile(process.execPath, [SCRIPT, name]).catch(() => {});
}

if (process.argv[1] === SCRIPT) {
  await main(INSTALLERS[/** @type {keyof typeof INSTALLERS} */ (process.argv[2])]);
}
