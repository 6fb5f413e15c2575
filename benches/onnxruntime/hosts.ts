// A new Node process or Chromium for one row, and its memory as Linux reports it.
import { fork } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { launchChromium } from "../../tests/support/browsers.mjs";
import type { Job, steps } from "./subject.js";

type Steps = typeof steps;

export interface Host {
  call<Step extends keyof Steps>(step: Step, job?: Job): ReturnType<Steps[Step]>;
  /** The Node process and its children, or Chromium's renderers. */
  pids(): number[];
  /** Chromium's other processes, one of which keeps the blobs and the cache. */
  otherPids: number[];
  /** How long it takes to return free memory to the system. */
  settleMs: number;
  close(): Promise<unknown>;
}

export function statusBytes(pids: number[], field: "VmRSS" | "VmHWM"): number {
  const statuses = pids.map((pid) => readFileSync(`/proc/${pid}/status`, "utf8"));
  const pattern = new RegExp(`${field}:\\s*(\\d+)`);
  return statuses.reduce((sum, status) => sum + 1024 * Number(pattern.exec(status)![1]), 0);
}

/** The CPU time that the processes' present threads have had. */
export function cpuMs(pids: number[]): number {
  const threads = pids.flatMap((pid) =>
    readdirSync(`/proc/${pid}/task`).map((id) => `/proc/${pid}/task/${id}`),
  );
  return threads.reduce((sum, thread) => sum + threadMs(thread), 0);
}

function threadMs(folder: string): number {
  try {
    return parseInt(readFileSync(`${folder}/schedstat`, "utf8")) / 1e6;
  } catch {
    // It has ended meanwhile.
    return 0;
  }
}

/** Makes each process's peak start again from its present size. */
export function resetPeaks(pids: number[]): void {
  for (const pid of pids) writeFileSync(`/proc/${pid}/clear_refs`, "5");
}

export function startNode(script: string): Host {
  const child = fork(script, { execArgv: ["--expose-gc"] });
  const exited = once(child, "exit");
  const call = async (step: string, job?: Job) => {
    child.send([step, job]);
    const [reply] = await Promise.race([once(child, "message"), exited]);
    if (child.exitCode !== null || child.signalCode)
      throw new Error(`Node ended in the step ${step}`);
    return reply.value;
  };
  const pid = child.pid!;
  const children = () =>
    readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").match(/\d+/g) ?? [];
  return {
    call: call as Host["call"],
    pids: () => [pid, ...children().map(Number)],
    otherPids: [],
    settleMs: 200,
    close: () => (child.kill("SIGKILL"), exited),
  };
}

/** A profile keeps its caches on disk, as a user's does. Without one they would be in memory. */
export async function startChromium(site: string, script: string, profile: string): Promise<Host> {
  const browser = await launchChromium({ args: ["--js-flags=--expose-gc"], userDataDir: profile });
  const [page] = await browser.pages();
  await page.goto(`${site}/blank.html`);
  await page.evaluate(`import(${JSON.stringify(script)}).then(() => {})`);
  const devTools = await browser.target().createCDPSession();
  const { processInfo } = await devTools.send("SystemInfo.getProcessInfo");
  const pidsOf = (types: RegExp) =>
    processInfo.filter(({ type }) => types.test(type)).map(({ id }) => id);
  const call = (step: string, job?: Job) => page.evaluate(`steps.${step}(${JSON.stringify(job)})`);
  return {
    call: call as Host["call"],
    pids: () => pidsOf(/^renderer$/),
    otherPids: pidsOf(/browser|network|storage/i),
    settleMs: 5000,
    close: () => browser.close(),
  };
}
