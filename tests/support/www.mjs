import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "vite";
import { serve } from "./server.mjs";
import { ROOT } from "./toolchain.mjs";

/** Builds www/ and serves it below a path, where only relative addresses work. */
export async function serveSite() {
  const folder = mkdtempSync(join(tmpdir(), "tensorheap-www-"));
  const outDir = join(folder, "site");
  await build({ root: join(ROOT, "www"), logLevel: "error", build: { outDir } });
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

/** A page that closes with the test `t`, and fails it if anything was logged as an error. */
export async function watchedPage(t, browser, options) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  return page;
}

/** The figures at the top of either page, by name. */
export function figuresOf(page) {
  return page.$$eval("#figures > div", (cards) =>
    Object.fromEntries(cards.map(({ children }) => [...children].map((c) => c.textContent))),
  );
}

export function scrollsSideways(page) {
  return page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
}
