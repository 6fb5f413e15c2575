// Runs the linters on all code: lint.ts [--fix] [js] [rust]
import { parseArgs } from "node:util";
import { at } from "./build/layout.js";
import { projectFiles } from "./project-files.js";
import { attempt, main, say, Stop } from "./setup/commands.mjs";
import { rustEnv, WASM_TARGET } from "./setup/toolchain.mjs";

const { values, positionals } = parseArgs({
  options: { fix: { type: "boolean" } },
  allowPositionals: true,
});
const failed: string[] = [];

function check(title: string, ...command: Parameters<typeof attempt>): void {
  say(title);
  if (!attempt(...command)) failed.push(title);
}

const LINTERS: Record<string, () => void> = {
  js() {
    const eslint = [at("node_modules/eslint/bin/eslint.js"), "--max-warnings=0"];
    check("ESLint", process.execPath, values.fix ? [...eslint, "--fix"] : eslint);
    const dpdm = [at("node_modules/dpdm/lib/bin/dpdm.js"), "pkg-template/**/*.ts"];
    const circlesOnly = ["--no-tree", "--no-warning", "--no-progress", "--exit-code=circular:1"];
    check("Import circles", process.execPath, [...dpdm, ...circlesOnly]);
    const prettier = [at("node_modules/prettier/bin/prettier.cjs"), "--log-level=warn", "."];
    check("Prettier", process.execPath, [...prettier, values.fix ? "--write" : "--check"]);
  },
  rust() {
    const env = rustEnv();
    for (const manifest of projectFiles("**/Cargo.toml")) {
      const crate = `--manifest-path=${manifest}`;
      const format = values.fix ? ["fmt", crate] : ["fmt", crate, "--check"];
      check(`rustfmt on ${manifest}`, "cargo", format, { env });
      if (values.fix) continue;
      const isNativeOnly = /^(scripts|examples\/mapped)\//.test(manifest);
      const onWasm = isNativeOnly ? [] : [[`--target=${WASM_TARGET}`]];
      for (const target of [[], ...onWasm]) {
        const clippy = ["clippy", "--quiet", crate, "--all-targets", "--all-features", ...target];
        const title = `clippy on ${manifest}, ${target.length > 0 ? "wasm" : "native"}`;
        check(title, "cargo", [...clippy, "--", "--deny=warnings"], { env });
      }
    }
  },
};

await main(() => {
  const unknown = positionals.find((name) => !Object.hasOwn(LINTERS, name));
  if (unknown) throw new Stop(`There are no "${unknown}" linters. Choose from: js, rust`);
  for (const name of positionals.length > 0 ? positionals : Object.keys(LINTERS)) LINTERS[name]();
  if (failed.length > 0) throw new Stop(`Failed: ${failed.join("; ")}`);
});
