// Compiles the module. rten takes minutes, so every checkout shares one target folder.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { cacheFolder } from "../../scripts/setup/cache.mjs";
import { ROOT, run, say } from "../../scripts/setup/commands.mjs";
import { rustEnv, WASM_TARGET } from "../../scripts/setup/toolchain.mjs";

/** dlmalloc is what Rust uses in WebAssembly unless told otherwise. */
export const ALLOCATORS = ["tensorheap", "dlmalloc", "talc"] as const;
export type Allocator = (typeof ALLOCATORS)[number];

export function buildModule(allocator: Allocator): WebAssembly.Module {
  const target = join(cacheFolder(), "rten-target");
  if (!existsSync(target)) say("Compiling rten (once; it takes a few minutes)");
  const args = [
    "build",
    "--quiet",
    "--release",
    `--target=${WASM_TARGET}`,
    `--target-dir=${target}`,
  ];
  if (allocator !== "tensorheap") args.push(`--features=${allocator}`);
  // Cargo finds .cargo/config.toml, which turns SIMD on, from the working folder.
  run("cargo", args, { cwd: join(ROOT, "examples/rten"), env: rustEnv() });
  const path = join(target, WASM_TARGET, "release/rten_minilm.wasm");
  return new WebAssembly.Module(readFileSync(path));
}
