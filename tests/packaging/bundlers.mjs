// Opens an app in Chromium, plainly or through a bundler. Each way gives the page's `report`.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after } from "node:test";
import { promisify } from "node:util";
import * as vite from "vite";
import { launchChromium } from "../support/browsers.mjs";
import { ISOLATION_HEADERS, serve } from "../support/server.mjs";
import { installExample } from "../support/toolchain.mjs";

let launched;
after(async () => (await launched)?.close());

async function reportAt(url) {
  const page = await (await (launched ??= launchChromium())).newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  await page.goto(url);
  const report = await page.evaluate(() => globalThis.report);
  await page.close();
  assert.deepEqual(errors, []);
  return report;
}

export async function reportFrom(folder, page, isolated = false) {
  const server = await serve({ folder, isolated });
  return reportAt(`${server.url}/${page}`).finally(server.close);
}

export const BUNDLERS = {
  async "Vite's dev server"(app, { isolated } = {}) {
    const server = { host: "127.0.0.1", port: 0, headers: isolated ? ISOLATION_HEADERS : {} };
    const dev = await vite.createServer({ root: app, logLevel: "error", server });
    await dev.listen();
    return reportAt(dev.resolvedUrls.local[0]).finally(() => dev.close());
  },

  async "Vite's build"(app, { isolated } = {}) {
    await vite.build({ root: app, logLevel: "error" });
    return reportFrom(join(app, "dist"), "index.html", isolated);
  },

  async webpack(app, { isolated, minimize = true } = {}) {
    const require = createRequire(join(installExample("tests/packaging"), "package.json"));
    const output = { path: join(app, "dist"), clean: true };
    const config = { mode: "production", context: app, output, optimization: { minimize } };
    const stats = await promisify(require("webpack"))(config);
    const { errors, warnings } = stats.compilation;
    const isAdvice = ({ message }) => /size limit|performance recommendations/.test(message);
    assert.deepEqual([...errors, ...warnings.filter((w) => !isAdvice(w))].map(String), []);
    return reportFrom(app, "webpack.html", isolated);
  },
};
