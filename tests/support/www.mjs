// The site, and a user's hands in Chromium and Firefox.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { build, createServer } from "vite";
import { browserMissing, launchChromium, launchFirefox } from "./browsers.mjs";
import { serve } from "./server.mjs";
import { ROOT } from "./toolchain.mjs";

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 740, hasTouch: true };
const VITE_OPTIONS = { root: join(ROOT, "www"), logLevel: "error" };
const TIMEOUT_MS = 120_000;

/** Builds www/ and serves it below a path, where only relative addresses work. */
export async function serveSite() {
  const folder = mkdtempSync(join(tmpdir(), "tensorheap-www-"));
  await build({ ...VITE_OPTIONS, build: { outDir: join(folder, "site") } });
  const server = await serve({ folder });
  return {
    folder,
    url: `${server.url}/site/`,
    async close() {
      await server.close();
      rmSync(folder, { recursive: true });
    },
  };
}

/** What `npm run www` runs. */
export async function serveDevSite() {
  const server = await (await createServer({ ...VITE_OPTIONS, server: { port: 0 } })).listen();
  return { url: server.resolvedUrls.local[0], close: () => server.close() };
}

/**
 * Firefox is set to the dark theme and Chromium is not, so that both themes are used. Neither keeps
 * a page alive for Back, which would hide a page that cannot restore itself.
 */
export function launch(name) {
  if (name === "chromium") return launchChromium({ args: ["--disable-back-forward-cache"] });
  return launchFirefox({
    "layout.css.prefers-color-scheme.content-override": 0,
    "browser.sessionhistory.max_total_viewers": 0,
    // Starting a process for each tab would take longer than most tests.
    "dom.ipc.processPrelaunch.enabled": false,
    "dom.ipc.keepProcessesAlive.web": 1,
    "dom.ipc.processCount": 1,
    "fission.webContentIsolationStrategy": 0,
  });
}

/**
 * Calls `define(visit, name)` in a suite for each browser. `visit(t, url, viewport)` opens a page
 * that closes with the test `t`, and fails it if anything was thrown or logged as an error.
 */
export function inEachBrowser(title, define) {
  for (const name of ["chromium", "firefox"]) {
    describe(`${title} in ${name}`, { skip: browserMissing(name) }, () => {
      let browser;
      before(async () => (browser = await launch(name)));
      after(() => browser?.close());
      define((t, url, viewport = DESKTOP) => watchedPage(t, browser, url, viewport), name);
    });
  }
}

async function watchedPage(t, browser, url, viewport) {
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  page.setDefaultTimeout(TIMEOUT_MS);
  await page.setViewport(viewport);
  await page.goto(String(url));
  return page;
}

/** The visible text of each element that matches, on one line. */
export function textsOf(page, selector) {
  return page.$$eval(selector, (found) =>
    found
      .filter((element) => element.checkVisibility())
      .map(({ innerText }) => innerText.replace(/\s+/g, " ").trim()),
  );
}

/** The same for the first, or "" if none is visible. */
export async function textOf(page, selector) {
  return (await textsOf(page, selector))[0] ?? "";
}

/** The figures at the top of the viewer or the demo, by name. */
export function figuresOf(page) {
  return page.$$eval("#figures > div", (cards) =>
    Object.fromEntries(cards.map(({ children }) => [...children].map((c) => c.textContent))),
  );
}

export function scrollsSideways(page) {
  return page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
}

/** Whether all of the element is in the window. */
export function isOnScreen(page, selector) {
  return page.$eval(selector, (element) => {
    const { top, bottom, height } = element.getBoundingClientRect();
    return height > 0 && top > -1 && bottom < innerHeight + 1;
  });
}
