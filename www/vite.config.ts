import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { buildKernels } from "../examples/shared/cargo.js";
import { tensorheapJax } from "../pkg-template/adapters/jax-js/plugin.js";
import { toText } from "../pkg-template/bridge/wasm/ascii.js";
import { BUILT } from "../scripts/build/layout.js";
import { defineConfig, type Plugin } from "vite";
import { siteHeader } from "./site/header.js";
import { manual } from "./site/manual.js";
import { listInputs, siteNotices, viewerNotices } from "./site/notices.js";
import { reference } from "./site/reference.js";

const at = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/** The viewer uses parts of the package that it does not export, so it imports the source. */
function builtWasm(): Plugin {
  // Vite has a use of its own for an id that ends in .wasm, and its server cuts one at a "#".
  const inlined = "\0inlined-";
  return {
    name: "built-wasm",
    enforce: "pre",
    resolveId: (id) => (BUILT[id]?.endsWith(".wasm") ? id.replace("#", inlined) : BUILT[id]),
    load(id) {
      if (!id.startsWith(inlined)) return;
      const text = toText(readFileSync(BUILT[id.replace(inlined, "#")]));
      return `export default ${JSON.stringify(text)};`;
    },
  };
}

/** The kernels of the demo that generates text. */
function gpt2Kernels(): Plugin {
  const resolved = "\0gpt2-kernels";
  return {
    name: "gpt2-kernels",
    enforce: "pre",
    resolveId: (id) => (id === "#gpt2-kernels" ? resolved : undefined),
    load(id) {
      if (id !== resolved) return;
      const crate = new URL("../examples/generate/", import.meta.url).href;
      const base64 = Buffer.from(buildKernels(crate, "gpt2_kernels")).toString("base64");
      return `export default Uint8Array.from(atob("${base64}"), (letter) => letter.charCodeAt(0));`;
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
      return { code: `${code}\nexport { getBackend, WasmAllocator };`, map: null };
    },
  };
}

// `--mode viewer` builds the page that `tensorheap view` serves: the viewer alone, with no samples.
export default defineConfig(({ mode }) => {
  const viewerOnly = mode === "viewer";
  // csv-parse's browser build has a copy of this package inside it.
  const bundled = new Set(["node_modules/buffer-es6"]);
  const plugins = () => [builtWasm(), gpt2Kernels(), jaxAllocator(), listInputs(bundled)];
  const site = () => [tensorheapJax(), siteHeader(), manual(), reference(), siteNotices(bundled)];
  const pages = [
    "viewer/index.html",
    ...(viewerOnly ? [] : ["index.html", "demo.html", "generate.html"]),
  ];
  return {
    root: at(viewerOnly ? "viewer" : "."),
    base: "./",
    appType: "mpa",
    plugins: [...plugins(), viewerOnly ? viewerNotices(bundled) : site()],
    resolve: { alias: { "csv-parse/sync": "csv-parse/browser/esm/sync" } },
    worker: { format: "es", plugins },
    // Vite would find the worker's imports late, and reload the page in the middle of a search.
    optimizeDeps: { noDiscovery: true },
    build: {
      outDir: at(viewerOnly ? "../pkg/viewer" : "dist"),
      emptyOutDir: true,
      // The viewer holds its worker, and that its wasm.
      chunkSizeWarningLimit: 1000,
      // `tensorheap view` serves one flat folder.
      assetsDir: viewerOnly ? "" : "assets",
      rolldownOptions: { input: pages.map(at), checks: { bundlerTimings: false } },
    },
  };
});
