import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { at } from "../build/layout.js";
import { buildPackage } from "../build/package.js";
import { buildReference } from "../build/reference.js";
import { write } from "../build/step.js";
import { projectFiles } from "../project-files.js";
import * as browsers from "../setup/browsers.mjs";
import { attempt, ROOT, run, Stop, which, withPath, type Env } from "../setup/commands.mjs";
import { installPackages } from "../setup/packages.mjs";
import {
  currentNode,
  geckodriver,
  otherRuntime,
  rustEnv,
  wasmPack,
  wasmTestEnv,
} from "../setup/toolchain.mjs";

/** Throws `Stop` if a test fails. Returns why each test that could not run did not. */
type Suite = () => Promise<string[]>;

/** Runs a command that prints Rust's test results. A runner that finds no test still succeeds. */
async function rustTests(program: string, args: string[], env: Env): Promise<string[]> {
  const child = spawn(program, args, { cwd: ROOT, env, stdio: ["ignore", "pipe", "inherit"] });
  let output = "";
  child.stdout.on("data", (chunk) => (output += chunk)).pipe(process.stdout, { end: false });
  const [status] = await once(child, "close");
  if (status !== 0) throw new Stop(`Failed: ${program} ${args.join(" ")}`);
  if (!/test result: ok\. [1-9]\d* passed/.test(output)) throw new Stop("No test ran.");
  return [];
}

function wasmTests(args: string[], settings: Env = {}, targets: string[] = []): Promise<string[]> {
  const env = withPath({ ...wasmTestEnv(), ...settings }, dirname(process.execPath));
  env.WASM_BINDGEN_TEST_TIMEOUT ??= "300";
  const command = ["test", "--mode=no-install", ...args, "--", "--features=global", ...targets];
  return rustTests(wasmPack(), command, env);
}

/** The Rust tests that grow and use a real memory. The others only compute, alike in every engine. */
const MEMORY_TESTS = ["--test=api", "--test=global", "--test=global_address_space"];

function wasmTestsInBrowser(args: string[], capabilities: object): Promise<string[]> {
  write("build/webdriver.json", JSON.stringify(capabilities));
  const settings = {
    // Without this, the runner skips every test that does not ask for a browser.
    WASM_BINDGEN_USE_BROWSER: "1",
    WASM_BINDGEN_TEST_WEBDRIVER_JSON: at("build/webdriver.json"),
  };
  return wasmTests(["--headless", ...args], settings, MEMORY_TESTS);
}

async function nodeTests(node: string, folder: string, leftOut: string[] = []): Promise<string[]> {
  const others = leftOut.map((name) => `!tests/${folder}/${name}.test.mjs`);
  const files = projectFiles(`tests/${folder}/*.test.mjs`, ...others);
  if (files.length === 0) throw new Stop(`tests/${folder} has no tests.`);
  await buildPackage({ types: true, viewer: true });
  // Files that run side by side would each write it, as they build the site.
  if (folder !== "js") await buildReference();
  const skips = at("build/skips.txt");
  const reporters = [
    ...["--test-reporter=spec", "--test-reporter-destination=stdout"],
    `--test-reporter=${pathToFileURL(at("scripts/test/skips.mjs"))}`,
    `--test-reporter-destination=${skips}`,
  ];
  // Two at a time, whatever the cores: a file may take a browser and several GiB.
  const options = ["--expose-gc", "--test-concurrency=2"];
  if (!attempt(node, [...options, "--test", ...reporters, ...files])) {
    throw new Stop(`Tests in tests/${folder} failed.`);
  }
  return readFileSync(skips, "utf8").split("\n").filter(Boolean);
}

/** These only parse or compute, so a second Node would tell nothing new. */
const ALIKE_ON_EVERY_NODE = ["cli-plan", "footprint", "formats-*", "graph*", "plan", "*-fuzz"];

/** Files that run side by side must not install into the same folder at once. */
function installForEndToEnd(): void {
  for (const lock of projectFiles("*/**/package-lock.json")) installPackages(at(dirname(lock)));
  currentNode();
  otherRuntime("bun");
}

export const SUITES: Record<string, Suite> = {
  async cargo() {
    // The feature only adds code, so without it there is nothing else to run.
    run("cargo", ["check"], { env: rustEnv() });
    const packages = ["--package=tensorheap", "--package=mapped-example"];
    return rustTests("cargo", ["test", ...packages, "--features=global,onnx"], rustEnv());
  },
  "wasm-node": () => wasmTests(["--node"]),
  async "wasm-chromium"() {
    const driver = which("chromedriver");
    const missing = browsers.browserMissing("chromium");
    if (missing || !driver) return [missing || "install ChromeDriver (Debian: chromium-driver)"];
    return wasmTestsInBrowser(["--chrome", `--chromedriver=${driver}`], {
      "goog:chromeOptions": { binary: browsers.chromiumPath(), args: browsers.CHROMIUM_FLAGS },
    });
  },
  async "wasm-firefox"() {
    const missing = browsers.browserMissing("firefox");
    if (missing) return [missing];
    const driver = geckodriver();
    if (!driver) return ["install geckodriver, or micromamba or pixi to have it fetched"];
    return wasmTestsInBrowser(["--firefox", `--geckodriver=${driver}`], {
      "moz:firefoxOptions": { binary: browsers.firefoxPath(), prefs: browsers.FIREFOX_PREFS },
    });
  },
  js: () => nodeTests(process.execPath, "js"),
  async "js-current"() {
    const node = currentNode();
    if (!node) return ["install micromamba or pixi, to have a current Node fetched"];
    return nodeTests(node, "js", ALIKE_ON_EVERY_NODE);
  },
  browser: () => nodeTests(process.execPath, "browser"),
  e2e() {
    installForEndToEnd();
    return nodeTests(process.execPath, "e2e");
  },
};
