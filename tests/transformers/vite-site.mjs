// Builds a page with Vite, on the packages that examples/onnxruntime installs.
import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "vite";
import { PACKAGES } from "../onnxruntime/onnx.mjs";
import { ROOT } from "../support/toolchain.mjs";

const TRANSFORMERS = join(PACKAGES, "@huggingface/transformers");

/** What npm installs for an app that has only transformers.js and tensorheap. */
export const APP_PACKAGES = {
  "@huggingface/transformers": TRANSFORMERS,
  "onnxruntime-web": join(TRANSFORMERS, "node_modules/onnxruntime-web"),
  tensorheap: ROOT,
};

export function link(target, path) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}

/**
 * Copies the repository's `folders` into `project`, builds the page in the last one for a hub at
 * /hub/, and returns the folder to serve.
 * @param {string} project
 * @param {string[]} folders
 */
export async function buildSite(project, folders) {
  const filter = (path) => !/(node_modules|dist)$/.test(path);
  for (const folder of folders) {
    cpSync(join(ROOT, folder), join(project, folder), { recursive: true, filter });
  }
  for (const [name, target] of Object.entries(APP_PACKAGES)) {
    link(target, join(project, "node_modules", name));
  }
  const root = join(project, folders.at(-1));
  await build({
    root,
    configFile: join(project, "examples/chat/vite.config.js"),
    logLevel: "error",
    define: { "import.meta.env.VITE_HUB": '"/hub/"' },
  });
  return join(root, "dist");
}
