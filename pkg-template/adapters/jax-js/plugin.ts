import { BRIDGE_KEY, needsPatch, patch, SUPPORTED } from "./patch.js";

/** A plugin for Vite, Rollup and Rolldown. Its type names none of them, so none is needed. */
export interface JaxPlugin {
  name: string;
}

/** The entry that installs the bridge. */
const ADAPTER = BRIDGE_KEY;
/**
 * Vite's pre-bundling runs no `transform`, so jax-js must stay out of it. So must this package,
 * or jax-js and the app would each get a copy. All are plain ES modules.
 */
const UNBUNDLED = ["@jax-js/jax", "@jax-js/onnx", "tensorheap"];

interface Context {
  resolve(id: string, importer: undefined, options: object): Promise<unknown>;
  warn(message: string): void;
}
interface DepsConfig {
  optimizeDeps?: { include?: string[] };
}

function patcher(onPatch: () => void) {
  return {
    name: "tensorheap:jax-js",
    enforce: "pre",
    /** The app has this package, but a strict package manager hides it from jax-js. */
    resolveId(this: Context, id: string, importer?: string) {
      if (id !== ADAPTER || importer === undefined || !needsPatch(importer)) return null;
      return this.resolve(id, undefined, { isEntry: false, skipSelf: true });
    },
    transform(source: string, id: string) {
      // Ids that start with NUL are other plugins' wrappers around a file.
      if (id.startsWith("\0") || !needsPatch(id)) return null;
      const load = /\.cjs(\?|$)/.test(id) ? `require("${ADAPTER}");` : `import "${ADAPTER}";`;
      const code = load + patch(id, source);
      onPatch();
      // No line has moved, so a source map that was right still is.
      return { code, map: null };
    },
  };
}

/** An `include` would win over our `exclude`. It may be written `parent > package`. */
function stopPrebundling({ optimizeDeps }: DepsConfig): void {
  if (!optimizeDeps?.include) return;
  optimizeDeps.include = optimizeDeps.include.filter((entry) => {
    const id = entry.slice(entry.lastIndexOf(">") + 1).trim();
    return !UNBUNDLED.some((name) => id === name || id.startsWith(`${name}/`));
  });
}

/**
 * Puts jax-js's wasm backend on a pool, in the page and in its workers. In Vite it covers the dev
 * server and builds, and keeps jax-js and tensorheap out of pre-bundling, which would bypass it.
 *
 * Code that Vite leaves to Node, such as an external package in server-side rendering, needs
 * `--import tensorheap/jax-js/register`. Under Vitest the `@jax-js` packages are inlined; add any
 * other library that imports them to `test.server.deps.inline`.
 */
export function tensorheapJax(): JaxPlugin {
  let patched = false;
  const create = () => patcher(() => (patched = true));
  const plugin = {
    ...create(),
    config: () => ({
      optimizeDeps: { exclude: UNBUNDLED },
      worker: { plugins: () => [create()] },
      // Vitest leaves other packages to Node, where no plugin sees them.
      test: { server: { deps: { inline: [/@jax-js[\\/]/] } } },
    }),
    configResolved(config: DepsConfig & { environments?: Record<string, DepsConfig> }) {
      [config, ...Object.values(config.environments ?? {})].forEach(stopPrebundling);
    },
    generateBundle(this: Context) {
      if (patched) return;
      this.warn(`jax-js is not in this bundle, so nothing is pooled. Supported: ${SUPPORTED}.`);
    },
  };
  return plugin;
}
