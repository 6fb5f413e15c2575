// Set-up's choice of tools, on a PATH that holds only stand-ins written here.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { checkNode } from "../../scripts/setup/node.mjs";
import { isInstalled } from "../../scripts/setup/packages.mjs";
import { BINDGEN_VERSION } from "../../scripts/setup/toolchain.mjs";
import { ROOT } from "../support/toolchain.mjs";

/** Shell code that puts a program in the folder that follows `flag` among the arguments. */
const installs = (flag, program, body = "") => `
  while [ "$1" != ${flag} ]; do shift; done
  /bin/mkdir -p "$2/bin"
  printf '#!/bin/sh\\n${body}\\n' > "$2/bin/${program}"
  /bin/chmod +x "$2/bin/${program}"`;

/** A rustc whose wasm32 library exists once the file `target` does. */
const rustc = (version) =>
  `if [ "$1" = --version ]; then echo "rustc ${version}"; else echo "$HOME/target"; fi`;

function machine(t, programs, { hasTarget = false } = {}) {
  const home = fs.mkdtempSync(join(tmpdir(), "tensorheap-setup-"));
  t.after(() => fs.rmSync(home, { recursive: true }));
  const [bin, log] = [join(home, "bin"), join(home, "log")];
  const put = (name, body) => {
    const script = `#!/bin/sh\necho "${name} $*" >> "${log}"\n${body}\n`;
    fs.writeFileSync(join(bin, name), script, { mode: 0o755 });
  };
  fs.mkdirSync(bin);
  fs.writeFileSync(log, "");
  if (hasTarget) fs.writeFileSync(join(home, "target"), "");
  for (const [name, body] of Object.entries(programs)) put(name, body);

  return {
    bin,
    put,
    cache: join(home, "xdg/tensorheap"),
    calls: (start) => fs.readFileSync(log, "utf8").match(new RegExp(`^${start}.*`, "gm")) ?? [],
    /** Calls a function of the toolchain, and prints where its result finds `program`. */
    find(call, program) {
      const code = `
        import { main, which } from "./scripts/setup/commands.mjs";
        import * as toolchain from "./scripts/setup/toolchain.mjs";
        await main(() => process.stdout.write(which("${program}", toolchain.${call}())));`;
      const env = { PATH: bin, HOME: home, XDG_CACHE_HOME: join(home, "xdg") };
      const options = { cwd: ROOT, env, input: code, encoding: "utf8" };
      return spawnSync(process.execPath, ["--input-type=module"], options);
    },
  };
}

test("tools on PATH are used, and nothing is installed", (t) => {
  const tools = { rustc: rustc("1.100.0"), cargo: "", rustup: "", micromamba: "" };
  tools["wasm-bindgen"] = `echo wasm-bindgen ${BINDGEN_VERSION}`;
  const { find, bin, calls } = machine(t, tools, { hasTarget: true });
  assert.equal(find("buildEnv", "wasm-bindgen").stdout, join(bin, "wasm-bindgen"));
  assert.deepEqual(calls("(rustup|micromamba|cargo)"), []);
});

test("a missing target is added with rustup", (t) => {
  const tools = { rustc: rustc("1.95.0"), cargo: "", rustup: ': > "$HOME/target"', micromamba: "" };
  const { find, bin, calls } = machine(t, tools);
  assert.equal(find("rustEnv", "cargo").stdout, join(bin, "cargo"));
  assert.deepEqual(calls("(rustup|micromamba)"), ["rustup target add wasm32-unknown-unknown"]);
});

for (const [name, version, hasTarget] of [
  ["lacks the target", "1.95.0", false],
  ["is too old", "1.9.0", true],
]) {
  test(`where Rust ${name} and rustup fails, conda-forge's is installed once`, (t) => {
    const micromamba = installs("--prefix", "cargo");
    const tools = { rustc: rustc(version), cargo: "", rustup: "exit 1", micromamba };
    const { find, cache, calls } = machine(t, tools, { hasTarget });
    assert.ok(find("rustEnv", "cargo").stdout.startsWith(cache));
    const attempts = calls("(rustup|micromamba)");
    assert.match(attempts.at(-1), /conda-forge rust=.* rust-std-wasm32-unknown-unknown=/);

    assert.ok(find("rustEnv", "cargo").stdout.startsWith(cache));
    assert.deepEqual(calls("(rustup|micromamba)"), attempts);
  });
}

test("a wasm-bindgen of another version is passed over", (t) => {
  const tools = { rustc: rustc("1.95.0"), cargo: installs("--root", "wasm-bindgen") };
  tools["wasm-bindgen"] = `echo wasm-bindgen ${BINDGEN_VERSION}0`;
  const { find, cache, calls } = machine(t, tools, { hasTarget: true });
  const expected = join(cache, `wasm-bindgen-${BINDGEN_VERSION}/bin/wasm-bindgen`);
  assert.equal(find("wasmTestEnv", "wasm-bindgen").stdout, expected);
  assert.equal(find("buildEnv", "wasm-bindgen").stdout, expected);
  assert.equal(calls("cargo install").length, 1);
  assert.match(calls("cargo install")[0], / --locked wasm-bindgen-cli /);
});

test("a build alone compiles the small driver, quietly and once", (t) => {
  const tools = { rustc: rustc("1.95.0"), cargo: installs("--root", "wasm-bindgen") };
  const { find, cache, calls } = machine(t, tools, { hasTarget: true });
  for (const _ of [1, 2]) assert.ok(find("buildEnv", "wasm-bindgen").stdout.startsWith(cache));
  assert.equal(calls("cargo install").length, 1);
  assert.match(calls("cargo install")[0], / --locked --path=scripts\/glue --quiet /);
});

test("a tool is still installed where the registry lacks a version of its lock file", (t) => {
  const cargo = `[ "$2" = --locked ] && exit 101; ${installs("--root", "wasm-bindgen")}`;
  const { find, cache } = machine(t, { rustc: rustc("1.95.0"), cargo }, { hasTarget: true });
  const { stdout, stderr } = find("buildEnv", "wasm-bindgen");
  assert.ok(stdout.startsWith(cache));
  assert.match(stderr, /again, with the versions of its dependencies that the registry has/);
});

test("an install that was killed half-way is done again", (t) => {
  const micromamba = `${installs("--prefix", "cargo", "half")}; kill -KILL $PPID`;
  const { find, put } = machine(t, { micromamba });
  assert.equal(find("rustEnv", "cargo").signal, "SIGKILL");
  put("micromamba", installs("--prefix", "cargo", "whole"));
  assert.match(fs.readFileSync(find("rustEnv", "cargo").stdout, "utf8"), /whole/);
});

test("a failed install leaves nothing behind", (t) => {
  const { find, cache } = machine(t, { micromamba: `${installs("--prefix", "cargo")}; exit 1` });
  assert.equal(find("rustEnv", "cargo").status, 1);
  assert.deepEqual(fs.readdirSync(cache), []);
});

test("with no way to get Rust, one message says what to install", (t) => {
  const { status, stderr } = machine(t, {}).find("buildEnv", "cargo");
  assert.equal(status, 1);
  assert.match(stderr.trim(), /^Building tensorheap needs Rust .* rustup .* micromamba or pixi.*$/);
});

test("a Node that is too old for the build is told which one it needs", () => {
  for (const version of ["18.20.4", "20.6.0", "20.18.3", "21.7.3", "22.11.0"]) {
    assert.throws(() => checkNode(version), /needs Node 20\.19 .* 22\.12 or later/);
  }
  for (const version of ["20.19.0", "22.12.0", "24.0.0"]) checkNode(version);
});

test("packages that an old Node installed without their binaries are installed again", (t) => {
  const folder = fs.mkdtempSync(join(tmpdir(), "tensorheap-setup-"));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  const lock = "package-lock.json";
  const record = `node_modules/.${lock}`;
  for (const file of [lock, record]) fs.cpSync(join(ROOT, file), join(folder, file));
  assert.equal(isInstalled(folder), true);
  const { packages } = JSON.parse(fs.readFileSync(join(folder, record), "utf8"));
  for (const path in packages) if (path.includes("@rolldown/binding")) delete packages[path];
  fs.writeFileSync(join(folder, record), JSON.stringify({ packages }));
  assert.equal(isInstalled(folder), false);
});
