import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { tensorheapJax } from "../pkg-template/jax-js/plugin.js";
import { defineConfig, type Plugin } from "vite";

const at = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/** The viewer uses parts of the package that it does not export, so it imports the source. */
function builtWasm(): Plugin {
  const inlined = "\0wasm-base64";
  const ids = new Map([
    ["#glue", at("../build/wasm/tensorheap.js")],
    ["#wasm-base64", inlined],
  ]);
  return {
    name: "built-wasm",
    enforce: "pre",
    resolveId: (id) => ids.get(id),
    load(id) {
      if (id !== inlined) return;
      return `export default "${readFileSync(at("../build/wasm/tensorheap_bg.wasm"), "base64")}";`;
    },
  };
}

/** The demo measures jax-js's own allocator, a class that jax-js keeps to itself. */
function jaxAllocator(): Plugin {
  const entry = at("../node_modules/@jax-js/jax/dist/index.js");
  return {
    name: "jax-js-allocator",
    enforce: "pre",
    resolveId(id) {
      if (id !== "#jax-js-backend") return;
      return this.resolve(/\.\/backend-[\w-]+\.js/.exec(readFileSync(entry, "utf8"))![0], entry);
    },
    transform(code) {
      if (!code.includes("\nvar WasmAllocator = class")) return;
      return { code: `${code}\nexport { WasmAllocator };`, map: null };
    },
  };
}

// `--mode viewer` builds the page that `tensorheap view` serves: no demo and no samples.
export default defineConfig(({ mode }) => {
  const viewerOnly = mode === "viewer";
  const plugins = () => [builtWasm(), jaxAllocator()];
  const pages = viewerOnly ? ["index.html"] : ["index.html", "demo.html"];
  return {
    base: "./",
    appType: "mpa",
    plugins: [...plugins(), !viewerOnly && tensorheapJax()],
    resolve: { alias: { "csv-parse/sync": "csv-parse/browser/esm/sync" } },
    worker: { format: "es", plugins },
    // Vite would find the worker's imports late, and reload the page in the middle of a search.
    optimizeDeps: { noDiscovery: true },
    build: {
      outDir: viewerOnly ? "../pkg/viewer" : "dist",
      emptyOutDir: true,
      // `tensorheap view` serves one flat folder.
      assetsDir: viewerOnly ? "" : "assets",
      rolldownOptions: { input: pages.map(at) },
    },
  };
});
