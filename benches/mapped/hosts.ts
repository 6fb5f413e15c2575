// A new Node process, or a worker in a new Chromium, that runs subject.ts.
import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { at } from "../../scripts/build/layout.js";
import { launchChromium } from "../../tests/support/browsers.mjs";
import type { answer, Call, Steps } from "./subject.js";

/** What the browser is served. */
export const FOLDER = at("build/bench/mapped");

export interface Host extends Steps {
  /** Of the Node process, or of the tab's renderer. Linux only. */
  residentBytes(field: "VmRSS" | "VmHWM"): number;
  close(): Promise<unknown>;
}

type Ask = (call: Call) => ReturnType<typeof answer>;

/** Bundled, so that no TypeScript loader is in the measured process. */
function bundle(name: string, platform: "node" | "browser", listener: string): string {
  const outfile = join(FOLDER, name);
  buildSync({
    stdin: {
      contents: `import { answer } from "./subject.js"; ${listener}`,
      resolveDir: at("benches/mapped"),
    },
    bundle: true,
    format: "esm",
    target: "es2022",
    platform,
    packages: platform === "node" ? "external" : "bundle",
    outfile,
  });
  return outfile;
}

async function hostOf(ask: Ask, prepare: Call, pids: number[], close: Host["close"]) {
  const call = async <T>(...message: Call) => {
    const { value, error } = await ask(message);
    if (error !== undefined) throw new Error(error);
    return value as T;
  };
  await call(...prepare).catch((error) => close().then(() => Promise.reject(error)));
  const statusBytes = (pid: number, field: string) =>
    1024 * parseInt(readFileSync(`/proc/${pid}/status`, "utf8").split(`${field}:`)[1]);
  return {
    run: (way) => call("run", way),
    race: (maxMib) => call("race", maxMib),
    firstToken: () => call("firstToken"),
    residentBytes: (field) => Math.max(...pids.map((pid) => statusBytes(pid, field))),
    close,
  } satisfies Host as Host;
}

export function startNode(model: string): Promise<Host> {
  const listener = 'process.on("message", async (call) => process.send(await answer(call)));';
  const child = fork(bundle("node.mjs", "node", listener), { execArgv: [] });
  const exited = once(child, "exit");
  const ask: Ask = async (call) => {
    child.send(call);
    const ended = exited.then(() => [{ error: "Node ended." }]);
    return (await Promise.race([once(child, "message"), ended]))[0];
  };
  const place = { folder: join(FOLDER, model), kernels: join(FOLDER, "kernels.wasm") };
  return hostOf(ask, ["prepare", place], [child.pid!], () => (child.kill(), exited));
}

/** `profile` keeps the model in OPFS from one start to the next. */
export async function startChromium(model: string, site: string, profile: string): Promise<Host> {
  bundle(
    "worker.js",
    "browser",
    "onmessage = async ({ data }) => postMessage(await answer(data));",
  );
  const browser = await launchChromium({ userDataDir: profile });
  const [page] = await browser.pages();
  await page.goto(`${site}/blank.html`);
  await page.evaluate('void (globalThis.worker = new Worker("/worker.js", { type: "module" }))');
  const ask = ((call: Call) =>
    page.evaluate(`new Promise((resolve) => {
      worker.onmessage = ({ data }) => resolve(data);
      worker.onerror = ({ message }) => resolve({ error: String(message) });
      worker.postMessage(${JSON.stringify(call)});
    })`)) as Ask;
  const devTools = await browser.target().createCDPSession();
  const { processInfo } = await devTools.send("SystemInfo.getProcessInfo");
  const renderers = processInfo.filter(({ type }) => type === "renderer").map(({ id }) => id);
  const place = { folder: `${site}/${model}`, kernels: `${site}/kernels.wasm` };
  return hostOf(ask, ["prepare", place], renderers, () => browser.close());
}
