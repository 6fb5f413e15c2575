// The notices of other people's code that the package contains, taken from that code's own files.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ask, Stop, type Env } from "../setup/commands.mjs";
import { WASM_TARGET } from "../setup/toolchain.mjs";
import { at } from "./layout.js";
import { write } from "./step.js";

interface Library {
  name: string;
  version: string;
  folder: string;
  /** As its manifest declares it. */
  license?: string;
}

function notice({ name, version, folder, license }: Library): string {
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
  const texts = files.map((file) => readFileSync(join(folder, file), "utf8").trim());
  if (texts.length === 0) {
    if (!license) throw new Stop(`${name} is in the package, but has no licence.`);
    texts.push(`It is published with no licence file, and declares the licence ${license}.`);
  }
  return `== ${name} ${version} ==\n\n${texts.join("\n\n")}\n`;
}

/** Writes the notices of the npm packages that hold any of a bundle's `inputs`. */
export function writePackageNotices(path: string, subject: string, inputs: Iterable<string>): void {
  const folders = [...inputs].flatMap(
    (input) => /^[^\0]*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? [],
  );
  const notices = [...new Set(folders.map((folder) => at(folder)))].sort().map((folder) => {
    return notice({ ...JSON.parse(readFileSync(join(folder, "package.json"), "utf8")), folder });
  });
  write(path, [`The libraries inside ${subject}, and their licences.\n`, ...notices].join("\n"));
}

const RUST_NOTICE = `== Rust's standard library ==

Copyright The Rust Project Contributors. Used under the Apache License 2.0: see LICENSE-APACHE.
`;

/** Writes the notices of the crates that are linked into the wasm. Macros only run in the build. */
export function writeCrateNotices(path: string, env: Env): void {
  const cargo = (...args: string[]): string => {
    const output = ask("cargo", [...args, "--locked", "--all-features"], { env });
    if (output === undefined) throw new Stop(`Failed: cargo ${args.join(" ")}`);
    return output;
  };
  const edges = ["--edges=normal,no-proc-macro", "--prefix=none", `--target=${WASM_TARGET}`];
  const linked = new Set(cargo("tree", ...edges).match(/^\S+ v\S+/gm));
  const metadata = cargo("metadata", "--format-version=1", `--filter-platform=${WASM_TARGET}`);
  const crates: (Library & { source: unknown; manifest_path: string })[] =
    JSON.parse(metadata).packages;
  const notices = crates
    .filter(({ name, version, source }) => source && linked.has(`${name} v${version}`))
    .map((crate) => notice({ ...crate, folder: dirname(crate.manifest_path) }));
  const title = "The crates inside the WebAssembly code, and their licences.\n";
  write(path, [title, RUST_NOTICE, ...notices].join("\n"));
}
