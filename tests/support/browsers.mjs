// Real browsers for tests:
//
//   for (const browser of BROWSERS) {
//     test(`it works in ${browser}`, { skip: browserMissing(browser) }, async () => {
//       assert.equal(await runInPage("/tests/browser/x.page.js", { browser, isolated: true }), 42);
//     });
//   }
//
// In CI, `npm test` fails on any skip.
import { chromium } from "playwright-core";
import { browserMissing, CHROMIUM_FLAGS, chromiumPath } from "../../scripts/setup/browsers.mjs";
import { serve } from "./server.mjs";
import { evaluateInFirefox, evaluateInWebKit } from "./webdriver.mjs";

export { browserMissing };
export const BROWSERS = ["chromium", "firefox"];
/** For the pool and the planner, which are also tested on JavaScriptCore. */
export const ALL_ENGINES = [...BROWSERS, "webkit"];

/** Starts a headless Chromium, as a Playwright `Browser` for the caller to close. */
export function launchChromium({ args = [], ...options } = {}) {
  const missing = browserMissing("chromium");
  if (missing) throw new Error(missing);
  const executablePath = chromiumPath();
  return chromium.launch({ executablePath, args: [...CHROMIUM_FLAGS, ...args], ...options });
}

async function evaluateInChromium(url, fn, argument) {
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    await page.goto(url);
    return await page.evaluate(fn, argument);
  } finally {
    await browser.close();
  }
}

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
    chromium: evaluateInChromium,
    firefox: evaluateInFirefox,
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
