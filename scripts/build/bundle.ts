import { chmodSync, copyFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build, type BuildOptions, type Plugin } from "esbuild";
import { rollup } from "rollup";
import { toText } from "../../pkg-template/bridge/wasm/ascii.js";
import { ROOT } from "../setup/commands.mjs";
import { at, BUILT, ENTRIES, type Entry } from "./layout.js";
import { writePackageNotices } from "./licences.js";
import { write } from "./step.js";

/** The runtimes that users install. Any other library is bundled, so the package brings none. */
const PEERS = Object.keys(JSON.parse(readFileSync(at("package.json"), "utf8")).peerDependencies);

const builtWasm: Plugin = {
  name: "built-wasm",
  setup(bundler) {
    bundler.onResolve({ filter: /^#/ }, ({ path }) =>
      path in BUILT ? { path: BUILT[path] } : undefined,
    );
    bundler.onLoad({ filter: /\.wasm$/ }, ({ path }) => ({
      contents: toText(readFileSync(path)),
      loader: "text",
    }));
    bundler.onLoad({ filter: /build[\\/]wasm[\\/].*\.js$/ }, ({ path }) => ({
      contents: `import { AsciiDecoder as TextDecoder } from "./pkg-template/bridge/wasm/ascii.js";\n${readFileSync(path, "utf8")}`,
      resolveDir: ROOT,
    }));
  },
};

/** ES2022 keeps private fields native. Lowered, each would be a WeakMap look-up. */
const COMMON = {
  absWorkingDir: ROOT,
  bundle: true,
  format: "esm",
  target: "es2022",
  inject: ["pkg-template/base/dispose.ts"],
  plugins: [builtWasm],
  metafile: true,
  logLevel: "warning",
} satisfies BuildOptions;

/** Where `x.node.ts` stands beside `x.ts`, Node gets that, so browsers never see `node:` imports. */
const nodeTwins: Plugin = {
  name: "node-twins",
  setup(bundler) {
    bundler.onResolve({ filter: /^\..*\.js$/ }, ({ path, resolveDir }) => {
      const twin = resolve(resolveDir, path.replace(/\.js$/, ".node.ts"));
      return existsSync(twin) ? { path: twin } : undefined;
    });
  },
};

const FOR_NODE = {
  platform: "node",
  plugins: [...COMMON.plugins, nodeTwins],
} satisfies BuildOptions;

/** Code that several entries use goes into shared chunks, so they see one state and one class. */
function split(entries: Entry[]) {
  return {
    ...COMMON,
    entryPoints: entries.map(({ name, source }) => ({
      in: `pkg-template/${source}.ts`,
      out: name,
    })),
    splitting: true,
    chunkNames: "shared-[hash]",
    external: PEERS,
  } satisfies BuildOptions;
}

async function bundleForBrowsers(): Promise<void> {
  const entries = ENTRIES.filter(({ nodeOnly }) => !nodeOnly);
  const { metafile } = await build({ ...split(entries), platform: "browser", outdir: "pkg/esm" });
  writePackageNotices("pkg/esm.licenses.txt", "esm/ and node/", Object.keys(metafile.inputs));
}

/**
 * Rollup exports plain properties. esbuild exports getters that V8 cannot inline, which makes a
 * rental that crosses chunks four times slower.
 */
async function toCommonJs(path: string, code: string): Promise<string> {
  const chunk = await rollup({
    input: path,
    external: (id) => id !== path,
    plugins: [{ name: "chunk", resolveId: () => path, load: () => code }],
    makeAbsoluteExternalsRelative: false,
    treeshake: false,
  });
  const options = { format: "cjs", exports: "named", esModule: true, interop: "auto" } as const;
  return (await chunk.generate(options)).output[0].code;
}

/**
 * Node 20 cannot `require` an ES module, so the one copy is CommonJS, and `import` gets a wrapper.
 * esbuild splits only ES modules: each chunk is converted afterwards.
 */
async function bundleForNode(): Promise<void> {
  const entries = ENTRIES.filter(({ browserOnly }) => !browserOnly);
  const { outputFiles, metafile } = await build({
    ...split(entries),
    ...FOR_NODE,
    outdir: "pkg/node",
    outExtension: { ".js": ".cjs" },
    write: false,
  });
  for (const { path, text } of outputFiles) write(path, await toCommonJs(path, text));
  for (const { name } of entries) {
    const names = metafile.outputs[`pkg/node/${name}.cjs`].exports.join(", ");
    write(`pkg/node/${name}.mjs`, `export { ${names} } from "./${name}.cjs";\n`);
  }
}

async function bundleCommand(): Promise<void> {
  const { metafile } = await build({
    ...COMMON,
    entryPoints: ["pkg-template/cli/main.ts"],
    ...FOR_NODE,
    outfile: "pkg/cli.js",
    // The CommonJS libraries inside it `require` Node's own modules.
    banner: {
      js: 'import { createRequire as requireAt } from "node:module";\nconst require = requireAt(import.meta.url);',
    },
  });
  const code = readFileSync(at("pkg/cli.js"), "utf8");
  if (!code.startsWith("#!")) write("pkg/cli.js", `#!/usr/bin/env node\n${code}`);
  chmodSync(at("pkg/cli.js"), 0o755);
  writePackageNotices("pkg/cli.licenses.txt", "cli.js", Object.keys(metafile.inputs));
}

/** `tensorheap/files`, which needs no wasm, for a script that cannot wait for the whole build. */
export async function importFileLayer(): Promise<typeof import("tensorheap/files")> {
  const outfile = at(`build/files-${process.pid}.mjs`);
  await build({ ...COMMON, ...FOR_NODE, entryPoints: ["pkg-template/io/index.ts"], outfile });
  return import(pathToFileURL(outfile).href).finally(() => rmSync(outfile, { force: true }));
}

/** Writes all of the package's JavaScript, and its wasm file. */
export async function bundle(): Promise<void> {
  await bundleForBrowsers();
  await bundleForNode();
  await bundleCommand();
  copyFileSync(at("build/wasm/tensorheap_bg.wasm"), at("pkg/tensorheap.wasm"));
}
