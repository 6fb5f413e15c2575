// Each tool comes from PATH, else from the cache, else is installed, else is asked of the user.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { cached, installOnce } from "./cache.mjs";
import { ask, attempt, ROOT, say, Stop, which, withPath } from "./commands.mjs";

/** @typedef {import("./commands.mjs").Env} Env */

export const WASM_TARGET = "wasm32-unknown-unknown";
const FETCHED_RUST = "1.96";
const CURRENT_NODE_MAJOR = 26;

const manifest = readFileSync(join(ROOT, "Cargo.toml"), "utf8");
const OLDEST_RUST = String(/^rust-version = "(.+)"/m.exec(manifest)?.[1]);
export const BINDGEN_VERSION = String(/^wasm-bindgen = .*"=([\d.]+)"/m.exec(manifest)?.[1]);
const BINDGEN_TOOL = `wasm-bindgen-${BINDGEN_VERSION}`;

/**
 * @param {string} tool
 * @param {string} program
 * @param {string[]} specs
 * @returns {string | undefined} The program's path, unless it could not be had.
 */
function fromConda(tool, program, specs) {
  const [micromamba, pixi] = [which("micromamba"), which("pixi")];
  if (!micromamba && !pixi) return cached(tool, program);
  return installOnce(tool, program, (folder) => {
    say(`Installing ${specs.join(", ")} from conda-forge into ${folder} (once)`);
    const channel = ["--channel", "conda-forge"];
    if (micromamba) {
      const create = ["create", "--yes", "--quiet", "--prefix", folder, "--override-channels"];
      return attempt(micromamba, [...create, ...channel, ...specs]);
    }
    return (
      attempt("pixi", ["init", ...channel, folder]) &&
      attempt("pixi", ["add", "--manifest-path", join(folder, "pixi.toml"), ...specs])
    );
  });
}

/**
 * A debug build of these tools compiles in a quarter of the time, and runs fast enough.
 * @param {string} tool
 * @param {string} program
 * @param {string[]} crate
 */
function fromCrates(tool, program, crate) {
  const env = { ...rustEnv(), CARGO_PROFILE_DEV_DEBUG: "false", CARGO_PROFILE_DEV_OPT_LEVEL: "0" };
  return installOnce(tool, program, (folder) => {
    say(`Compiling ${tool} into ${folder} (once)`);
    const scratch = join(folder, "target");
    const args = [...crate, "--quiet", "--debug", `--target-dir=${scratch}`, "--root", folder];
    const options = { env: withPath({ ...env, CARGO_INCREMENTAL: "0" }, join(folder, "bin")) };
    let installed = attempt("cargo", ["install", "--locked", ...args], options);
    if (!installed) {
      // A mirror of the registry may lack a version that the tool's lock file names.
      say(`Trying ${tool} again, with the versions of its dependencies that the registry has`);
      installed = attempt("cargo", ["install", ...args], options);
    }
    rmSync(scratch, { recursive: true, force: true });
    return installed;
  });
}

/** @param {Env} env */
function hasRecentRust(env) {
  const version = ask("rustc", ["--version"], { env })?.split(" ")[1];
  if (!version || !which("cargo", env)) return false;
  return version.localeCompare(OLDEST_RUST, "en", { numeric: true }) >= 0;
}

/** @param {Env} env */
function buildsWasm(env) {
  const libraries = ask("rustc", ["--print", "target-libdir", "--target", WASM_TARGET], { env });
  return libraries !== undefined && existsSync(libraries) && hasRecentRust(env);
}

/** @returns {Env | undefined} */
function fromRustup() {
  if (!which("rustup")) return undefined;
  if (hasRecentRust(process.env)) {
    say(`Adding Rust's ${WASM_TARGET} target with rustup (once)`);
    attempt("rustup", ["target", "add", WASM_TARGET]);
    if (buildsWasm(process.env)) return process.env;
  }
  // A toolchain named by its version leaves the user's default, and their `stable`, as they are.
  const env = { ...process.env, RUSTUP_TOOLCHAIN: FETCHED_RUST, RUSTUP_AUTO_INSTALL: "0" };
  if (buildsWasm(env)) return env;
  say(`Installing Rust ${FETCHED_RUST} with rustup (once)`);
  const parts = ["--profile=minimal", "--component=clippy,rustfmt", `--target=${WASM_TARGET}`];
  attempt("rustup", ["toolchain", "install", FETCHED_RUST, "--no-self-update", ...parts]);
  return buildsWasm(env) ? env : undefined;
}

/** @returns {Env} An environment whose cargo builds for wasm32. */
export function rustEnv() {
  if (buildsWasm(process.env)) return process.env;
  const tool = `conda-rust-${FETCHED_RUST}`;
  const viaRustup = cached(tool, "cargo") ? undefined : fromRustup();
  if (viaRustup) return viaRustup;
  const specs = ["rust", `rust-std-${WASM_TARGET}`].map((name) => `${name}=${FETCHED_RUST}`);
  const cargo = fromConda(tool, "cargo", specs);
  if (cargo) return withPath(process.env, dirname(cargo));
  throw new Stop(
    `Building tensorheap needs Rust ${OLDEST_RUST} or later with the ${WASM_TARGET} target. ` +
      "Install rustup (https://rustup.rs), micromamba or pixi, and run this again: " +
      "the rest is then fetched for you.",
  );
}

/** @param {Env} env */
function hasBindgen(env) {
  return ask("wasm-bindgen", ["--version"], { env })?.split(" ")[1] === BINDGEN_VERSION;
}

/**
 * @param {Env} env
 * @param {string | undefined} path
 */
function withBindgen(env, path) {
  if (path) return withPath(env, dirname(path));
  throw new Stop(
    `Building tensorheap needs wasm-bindgen ${BINDGEN_VERSION}, which did not compile (see above; ` +
      "cargo needs a C compiler and the network). Install it with: " +
      `cargo install --locked wasm-bindgen-cli --version ${BINDGEN_VERSION}`,
  );
}

/** @returns {string | undefined} The path of scripts/glue's `wasm-bindgen`, unless it failed. */
export function glueDriver() {
  const source = readFileSync(join(ROOT, "scripts/glue/src/main.rs"));
  const revision = createHash("sha256").update(source).digest("hex").slice(0, 8);
  return fromCrates(`glue-${BINDGEN_VERSION}-${revision}`, "wasm-bindgen", ["--path=scripts/glue"]);
}

/** @returns {Env} `rustEnv()`, with a `wasm-bindgen` of the crate's own version. */
export function buildEnv() {
  const env = rustEnv();
  if (hasBindgen(env)) return env;
  return withBindgen(env, cached(BINDGEN_TOOL, "wasm-bindgen") ?? glueDriver());
}

/** @returns {Env} `rustEnv()`, with all of wasm-bindgen's programs. wasm-pack needs its test runner. */
export function wasmTestEnv() {
  const env = rustEnv();
  if (hasBindgen(env)) return env;
  // Its only default feature is TLS, and it talks to no other machine.
  const crate = ["wasm-bindgen-cli", "--version", BINDGEN_VERSION, "--no-default-features"];
  return withBindgen(env, fromCrates(BINDGEN_TOOL, "wasm-bindgen", crate));
}

/** @returns {string} The path of wasm-pack. */
export function wasmPack() {
  const path =
    which("wasm-pack") ??
    cached("wasm-pack", "wasm-pack") ??
    fromConda("conda-wasm-pack", "wasm-pack", ["wasm-pack"]) ??
    fromCrates("wasm-pack", "wasm-pack", ["wasm-pack"]);
  if (path) return path;
  throw new Stop(
    "The wasm tests need wasm-pack. Install it with: cargo install --locked wasm-pack",
  );
}

/** @returns {string | undefined} The path of geckodriver, unless it cannot be had. */
export function geckodriver() {
  return which("geckodriver") ?? fromConda("conda-geckodriver", "geckodriver", ["geckodriver"]);
}

/**
 * @param {"bun" | "deno"} name
 * @returns {string | undefined} The runtime's path, unless it cannot be had.
 */
export function otherRuntime(name) {
  return which(name) ?? fromConda(`conda-${name}`, name, [name]);
}

/** @returns {string | undefined} The path of a current Node, unless it cannot be had. */
export function currentNode() {
  if (parseInt(process.versions.node) >= CURRENT_NODE_MAJOR) return process.execPath;
  return fromConda(`conda-node-${CURRENT_NODE_MAJOR}`, "node", [`nodejs=${CURRENT_NODE_MAJOR}`]);
}
