// Real browsers for tests:
//
//   for (const browser of BROWSERS) {
//     test(`it works in ${browser}`, { skip: browserMissing(browser) }, async () => {
//       assert.equal(await runInPage("/tests/browser/x.page.js", { browser, isolated: true }), 42);
//     });
//   }
//
// In CI, any skip fails.
import puppeteer from "puppeteer-core";
import * as browsers from "../../scripts/setup/browsers.mjs";
import { serve } from "./server.mjs";
import { evaluateInWebKit } from "./webkit.mjs";

export const { browserMissing } = browsers;
export const BROWSERS = ["chromium", "firefox"];
/** For the pool and the planner, which are also tested on JavaScriptCore. */
export const ALL_ENGINES = [...BROWSERS, "webkit"];

/** One call into a page may run a whole test or benchmark, on a busy machine. */
const TIMEOUTS = { timeout: 120_000, protocolTimeout: 900_000 };

function launch(name, options) {
  const missing = browserMissing(name);
  if (missing) throw new Error(missing);
  return puppeteer.launch({ ...TIMEOUTS, ...options });
}

/**
 * Starts a headless Chromium, as a Puppeteer `Browser` for the caller to close. Its profile is on
 * disk, as a user's is, and is removed at the end unless `userDataDir` names it.
 * @param {import("puppeteer-core").LaunchOptions} options
 */
export function launchChromium({ args = [], ...options } = {}) {
  const flags = [...browsers.CHROMIUM_FLAGS, ...args];
  return launch("chromium", { executablePath: browsers.chromiumPath(), args: flags, ...options });
}

/** The same for Firefox, with preferences beside those of all tests. */
export function launchFirefox(preferences = {}) {
  return launch("firefox", {
    browser: "firefox",
    executablePath: browsers.firefoxPath(),
    extraPrefsFirefox: { ...browsers.FIREFOX_PREFS, ...preferences },
  });
}

const evaluateIn = (start) => async (url, fn, argument) => {
  const browser = await start();
  try {
    const page = await browser.newPage();
    await page.goto(url, { timeout: TIMEOUTS.timeout });
    // In Firefox, only the page's own scripts see its import map.
    const source = `(${fn})(${JSON.stringify(argument)})`;
    return await page.evaluate((script) => window.eval(script), source);
  } finally {
    await browser.close();
  }
};

/** Runs in the page. Both ways, values travel as JSON, so that the browsers agree. */
async function callModule({ module, args }) {
  try {
    const exported = (await import(module)).default;
    const value = await (typeof exported === "function" ? exported(...JSON.parse(args)) : exported);
    return JSON.stringify({ value });
  } catch (error) {
    return JSON.stringify({ error: `${error}\n${error?.stack ?? ""}` });
  }
}

/**
 * Imports an ES module, named by its path from the served folder, in a page of a new browser.
 * Returns its default export or, if that is a function, what it gives for `args`. The module may
 * import "tensorheap"; a worker has no import map, and imports "/pkg/esm/index.js".
 */
export async function runInPage(module, { browser = "chromium", args = [], ...serving } = {}) {
  const evaluate = {
    chromium: evaluateIn(launchChromium),
    firefox: evaluateIn(launchFirefox),
    webkit: evaluateInWebKit,
  }[browser];
  const server = await serve(serving);
  try {
    const call = { module: new URL(module, server.url).href, args: JSON.stringify(args) };
    const outcome = JSON.parse(
      await evaluate(`${server.url}/blank.html`, callModule, call, serving.isolated),
    );
    if ("error" in outcome) throw new Error(`In ${browser}: ${outcome.error}`);
    return outcome.value;
  } finally {
    await server.close();
  }
}
