// Puppeteer cannot drive WebKit, so this sends its driver the four commands that `runInPage` needs.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

/** Runs a program for as long as `use(child)` takes, and fails if the program ends first. */
async function whileRunning(program, args, env, use) {
  const child = spawn(program, args, { env, stdio: ["ignore", "pipe", "ignore"] });
  const ended = once(child, "exit");
  const failure = ended.then(([status]) =>
    Promise.reject(new Error(`${program} ended: ${status}`)),
  );
  try {
    return await Promise.race([use(child), failure]);
  } finally {
    child.kill();
    await ended;
  }
}

/** What the first group of `pattern` matches in the first line that has it. */
function printed(child, pattern) {
  return new Promise((resolve) => {
    createInterface(child.stdout).on("line", (line) => {
      const found = pattern.exec(line)?.[1];
      if (found) resolve(found);
    });
  });
}

async function evaluate(driverUrl, url, fn, argument) {
  const send = async (method, path, body) => {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(driverUrl + path, { method, headers, body: JSON.stringify(body) });
    const { value } = await response.json();
    if (!response.ok) throw new Error(`WebDriver: ${value.error}: ${value.message}`);
    return value;
  };
  const alwaysMatch = { timeouts: { script: 280_000 } };
  const { sessionId } = await send("POST", "/session", { capabilities: { alwaysMatch } });
  const session = `/session/${sessionId}`;
  try {
    await send("POST", `${session}/url`, { url });
    // The driver's own scripts run in a sandbox, which does not see the page's import map.
    const script = "return window.eval(arguments[0]);";
    const args = [`(${fn})(${JSON.stringify(argument)})`];
    return await send("POST", `${session}/execute/sync`, { script, args });
  } finally {
    await send("DELETE", session);
  }
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/**
 * Opens `url` in a new WebKitGTK, and returns what `fn(argument)` resolves to there. It has no
 * headless mode, and its driver prints nothing when ready.
 */
export function evaluateInWebKit(url, fn, argument, isolated) {
  return whileRunning("Xvfb", ["-displayfd", "1", "-nolisten", "tcp"], process.env, async (x) => {
    const env = { ...process.env, DISPLAY: `:${await printed(x, /(\d+)/)}`, GDK_BACKEND: "x11" };
    // WebKitGTK does not give an isolated page the global by itself.
    if (isolated) env.JSC_useSharedArrayBuffer = "1";
    const port = await freePort();
    const driverUrl = `http://127.0.0.1:${port}`;
    return whileRunning("WebKitWebDriver", [`--port=${port}`], env, async (driver) => {
      const isUp = () => fetch(`${driverUrl}/status`).catch(() => false);
      while (driver.exitCode === null && !(await isUp())) await setTimeout(50);
      return evaluate(driverUrl, url, fn, argument);
    });
  });
}
