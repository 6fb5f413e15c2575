// Playwright drives only its own patched Firefox, so this speaks WebDriver to the user's.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { FIREFOX_PREFS, firefoxPath } from "../../scripts/setup/browsers.mjs";
import { geckodriver } from "../../scripts/setup/toolchain.mjs";

function addressOf(driver) {
  return new Promise((resolve, reject) => {
    driver.on("error", reject);
    driver.on("exit", (status) => reject(new Error(`geckodriver ended with status ${status}`)));
    createInterface(driver.stdout).on("line", (line) => {
      const address = /Listening on (\S+)/.exec(line)?.[1];
      if (address) resolve(`http://${address}`);
    });
  });
}

/** Opens `url` in a new headless Firefox, and returns what `fn(argument)` resolves to there. */
export async function evaluateInFirefox(url, fn, argument) {
  const driver = spawn(geckodriver(), ["--port=0", "--websocket-port=0"], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  const ended = once(driver, "exit");
  try {
    const address = await addressOf(driver);
    const send = async (method, path, body) => {
      const headers = { "Content-Type": "application/json" };
      const response = await fetch(address + path, { method, headers, body: JSON.stringify(body) });
      const { value } = await response.json();
      if (!response.ok) throw new Error(`Firefox: ${value.error}: ${value.message}`);
      return value;
    };
    const alwaysMatch = {
      timeouts: { script: 280_000 },
      "moz:firefoxOptions": { binary: firefoxPath(), args: ["-headless"], prefs: FIREFOX_PREFS },
    };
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
  } finally {
    driver.kill();
    await ended;
  }
}
