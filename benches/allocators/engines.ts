/** Builds the peers and the measuring code, and runs a job in a new process or page. */
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { at } from "../../scripts/build/layout.js";
import { run, say } from "../../scripts/setup/commands.mjs";
import { rustEnv, WASM_TARGET } from "../../scripts/setup/toolchain.mjs";
import { launchChromium } from "../../tests/support/browsers.mjs";
import { serve } from "../../tests/support/server.mjs";
import { BUILDS, type Build, type Job, type Results } from "./types.js";

const BUNDLE = "build/bench/job.js";

export interface Engine {
  name: string;
  run(job: Job): Promise<Results>;
  close(): Promise<void>;
}

/** A build of benches/peers. */
export function buildPeer(...features: string[]): Buffer {
  // A folder each, so that changing features does not relink every time.
  const folder = at("target/peers", features.join("-"));
  const options = [
    "--manifest-path=benches/peers/Cargo.toml",
    `--features=${features.join()}`,
    `--target=${WASM_TARGET}`,
    `--target-dir=${folder}`,
  ];
  run("cargo", ["build", "--quiet", "--release", ...options], { env: rustEnv() });
  return readFileSync(at(folder, WASM_TARGET, "release/tensorheap_peers.wasm"));
}

export function buildPeers(): Record<Build, Buffer> {
  say("Building the peers");
  const entries = BUILDS.map((feature) => [feature, buildPeer(feature)]);
  return Object.fromEntries(entries) as Record<Build, Buffer>;
}

export async function bundleJob(): Promise<void> {
  await build({
    entryPoints: [at("benches/allocators/job.ts")],
    outfile: at(BUNDLE),
    bundle: true,
    format: "esm",
    external: ["tensorheap"],
    // typedarray-pool expects Node. Its `Buffer` is not on the paths that are timed.
    define: { global: "globalThis" },
    alias: { buffer: "data:text/javascript,export const Buffer = undefined" },
  });
}

export function startNode(): Engine {
  const script = `
    import { readFileSync } from "node:fs";
    import run from ${JSON.stringify(pathToFileURL(at(BUNDLE)))};
    console.log(JSON.stringify(await run(JSON.parse(readFileSync(0, "utf8")))));`;
  return {
    name: `Node ${process.versions.node}`,
    run(job) {
      const output = execFileSync(process.execPath, ["--input-type=module", "--eval", script], {
        input: JSON.stringify(job),
      });
      return Promise.resolve(JSON.parse(String(output)) as Results);
    },
    close: () => Promise.resolve(),
  };
}

export async function startChromium(): Promise<Engine> {
  // Isolation gives the page its finest clock.
  const [browser, server] = [await launchChromium(), await serve({ isolated: true })];
  return {
    name: `Chromium ${/\d+/.exec(await browser.version())![0]}`,
    async run(job) {
      const page = await browser.newPage();
      await page.goto(`${server.url}/blank.html`);
      const results = await page.evaluate(
        `import("/${BUNDLE}").then((job) => job.default(${JSON.stringify(job)}))`,
      );
      await page.close();
      return results as Results;
    },
    async close() {
      await browser.close();
      await server.close();
    },
  };
}
