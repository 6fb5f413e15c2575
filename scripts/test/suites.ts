import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { at } from "../build/layout.js";
import { buildPackage } from "../build/package.js";
import { write } from "../build/step.js";
import { projectFiles } from "../project-files.js";
import * as browsers from "../setup/browsers.mjs";
import { attempt, ROOT, Stop, which, withPath, type Env } from "../setup/commands.mjs";
import { buildEnv, currentNode, geckodriver, rustEnv, wasmPack } from "../setup/toolchain.mjs";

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

function wasmTests(args: string[], settings: Env = {}): Promise<string[]> {
  const env = withPath({ ...buildEnv(), ...settings }, dirname(process.execPath));
  env.WASM_BINDGEN_TEST_TIMEOUT ??= "300";
  const command = ["test", "--mode=no-install", ...args, "--", "--features=global"];
  return rustTests(wasmPack(), command, env);
}

function wasmTestsInBrowser(args: string[], capabilities: object): Promise<string[]> {
  write("build/webdriver.json", JSON.stringify(capabilities));
  return wasmTests(["--headless", ...args], {
    // Without this, the runner skips every test that does not ask for a browser.
    WASM_BINDGEN_USE_BROWSER: "1",
    WASM_BINDGEN_TEST_WEBDRIVER_JSON: at("build/webdriver.json"),
  });
}

async function nodeTests(node: string, folder: string, options: string[]): Promise<string[]> {
  const files = projectFiles(`tests/${folder}/*.test.mjs`);
  if (files.length === 0) throw new Stop(`tests/${folder} has no tests.`);
  await buildPackage({ types: true, viewer: true });
  const skips = at("build/skips.txt");
  const reporters = [
    ...["--test-reporter=spec", "--test-reporter-destination=stdout"],
    `--test-reporter=${pathToFileURL(at("scripts/test/skips.mjs"))}`,
    `--test-reporter-destination=${skips}`,
  ];
  if (!attempt(node, [...options, "--test", ...reporters, ...files])) {
    throw new Stop(`Tests in tests/${folder} failed.`);
  }
  return readFileSync(skips, "utf8").split("\n").filter(Boolean);
}

const ONE_AT_A_TIME = ["--test-concurrency=1"];

export const SUITES: Record<string, Suite> = {
  async cargo() {
    await rustTests("cargo", ["test"], rustEnv());
    return rustTests("cargo", ["test", "--features=global"], rustEnv());
  },
  "wasm-node": () => wasmTests(["--node"]),
  async "wasm-chromium"() {
    const driver = which("chromedriver");
    const missing = browsers.browserMissing("chromium");
    if (missing || !driver) return [missing || "install ChromeDriver (Debian: chromium-driver)"];
    // Chromium refuses to start its sandbox as root.
    const args = [
      ...browsers.CHROMIUM_FLAGS,
      ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
    ];
    return wasmTestsInBrowser(["--chrome", `--chromedriver=${driver}`], {
      "goog:chromeOptions": { binary: browsers.chromiumPath(), args },
    });
  },
  async "wasm-firefox"() {
    const missing = browsers.browserMissing("firefox");
    if (missing) return [missing];
    return wasmTestsInBrowser(["--firefox", `--geckodriver=${geckodriver()}`], {
      "moz:firefoxOptions": { binary: browsers.firefoxPath(), prefs: browsers.FIREFOX_PREFS },
    });
  },
  js: () => nodeTests(process.execPath, "js", ["--expose-gc"]),
  async "js-current"() {
    const node = currentNode();
    if (!node) return ["install micromamba or pixi, to have a current Node fetched"];
    return nodeTests(node, "js", ["--expose-gc"]);
  },
  browser: () => nodeTests(process.execPath, "browser", ONE_AT_A_TIME),
  e2e: () => nodeTests(process.execPath, "e2e", ONE_AT_A_TIME),
};
