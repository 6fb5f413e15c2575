import { chmodSync, copyFileSync, readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { build, transform, type BuildOptions, type Metafile, type Plugin } from "esbuild";
import { ROOT, Stop } from "../setup/commands.mjs";
import { at, ENTRIES, type Entry } from "./layout.js";
import { write } from "./step.js";

const WASM = at("build/wasm/tensorheap_bg.wasm");

const builtWasm: Plugin = {
  name: "built-wasm",
  setup(bundler) {
    bundler.onResolve({ filter: /^#glue$/ }, () => ({ path: at("build/wasm/tensorheap.js") }));
    bundler.onResolve({ filter: /^#wasm-base64$/ }, () => ({ path: WASM }));
  },
};

/** ES2022 keeps private fields native. Lowered, each would be a WeakMap look-up. */
const COMMON = {
  absWorkingDir: ROOT,
  bundle: true,
  format: "esm",
  target: "es2022",
  loader: { ".wasm": "base64" },
  plugins: [builtWasm],
  metafile: true,
  logLevel: "warning",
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
    packages: "external",
  } satisfies BuildOptions;
}

async function bundleForBrowsers(): Promise<void> {
  const entries = ENTRIES.filter(({ nodeOnly }) => !nodeOnly);
  await build({ ...split(entries), platform: "browser", outdir: "pkg/esm" });
}

/**
 * Node 20 cannot `require` an ES module, so the one copy is CommonJS, and `import` gets a wrapper.
 * esbuild splits only ES modules: each chunk is converted afterwards.
 */
async function bundleForNode(): Promise<void> {
  const { outputFiles, metafile } = await build({
    ...split(ENTRIES),
    platform: "node",
    outdir: "pkg/node",
    outExtension: { ".js": ".cjs" },
    write: false,
  });
  for (const { path, text } of outputFiles) {
    const options = { format: "cjs", platform: "node", banner: '"use strict";' } as const;
    write(path, (await transform(text, options)).code);
  }
  for (const { name } of ENTRIES) {
    const names = metafile.outputs[`pkg/node/${name}.cjs`].exports.join(", ");
    write(`pkg/node/${name}.mjs`, `export { ${names} } from "./${name}.cjs";\n`);
  }
}

function licencesOf({ inputs }: Metafile): string {
  const folders = Object.keys(inputs).flatMap(
    (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
  );
  const notices = [...new Set(folders)].sort().map((folder) => {
    const file = readdirSync(at(folder)).find((name) => /^licen[cs]e/i.test(name));
    if (!file) throw new Stop(`${folder} is bundled into the command, but has no licence file.`);
    return `== ${basename(folder)} ==\n\n${readFileSync(at(folder, file), "utf8").trim()}\n`;
  });
  return ["cli.js contains these libraries.\n", ...notices].join("\n");
}

async function bundleCommand(): Promise<void> {
  const { metafile } = await build({
    ...COMMON,
    entryPoints: ["pkg-template/cli/main.ts"],
    platform: "node",
    outfile: "pkg/cli.js",
    // The CommonJS libraries inside it `require` Node's own modules.
    banner: {
      js: 'import { createRequire as requireAt } from "node:module";\nconst require = requireAt(import.meta.url);',
    },
  });
  const code = readFileSync(at("pkg/cli.js"), "utf8");
  if (!code.startsWith("#!")) write("pkg/cli.js", `#!/usr/bin/env node\n${code}`);
  chmodSync(at("pkg/cli.js"), 0o755);
  write("pkg/cli.licenses.txt", licencesOf(metafile));
}

/** Writes all of the package's JavaScript, and its wasm file. */
export async function bundle(): Promise<void> {
  await bundleForBrowsers();
  await bundleForNode();
  await bundleCommand();
  copyFileSync(WASM, at("pkg/tensorheap.wasm"));
}
