// Opens an app in Chromium, plainly or through a bundler. Each way gives the page's `report`.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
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

const tool = (name) =>
  createRequire(join(installExample("tests/packaging"), "package.json")).resolve(name);

function viteWays(name, load) {
  return {
    async [`${name}'s dev server`](app, { isolated } = {}) {
      const server = { host: "127.0.0.1", port: 0, headers: isolated ? ISOLATION_HEADERS : {} };
      const dev = await (await load()).createServer({ root: app, logLevel: "error", server });
      await dev.listen();
      return reportAt(dev.resolvedUrls.local[0]).finally(() => dev.close());
    },

    async [`${name}'s build`](app, { isolated, minimize = true } = {}) {
      const build = minimize ? {} : { minify: false };
      await (await load()).build({ root: app, logLevel: "error", build });
      return reportFrom(join(app, "dist"), "index.html", isolated);
    },
  };
}

const olderVite = (major) => () =>
  import(pathToFileURL(join(tool(`vite-${major}/package.json`), "../dist/node/index.js")));

/** Their dev servers move a package's code, which matters only to one that starts workers. */
export const OLDER_VITES = {
  ...viteWays("Vite 6", olderVite(6)),
  ...viteWays("Vite 7", olderVite(7)),
};

export const BUNDLERS = {
  ...viteWays("Vite", () => import("vite")),

  async webpack(app, { isolated, minimize = true } = {}) {
    const { default: webpack } = await import(pathToFileURL(tool("webpack")));
    const output = { path: join(app, "dist"), clean: true };
    const config = { mode: "production", context: app, output, optimization: { minimize } };
    const stats = await promisify(webpack)(config);
    const { errors, warnings } = stats.compilation;
    const isAdvice = ({ message }) => /size limit|performance recommendations/.test(message);
    assert.deepEqual([...errors, ...warnings.filter((w) => !isAdvice(w))].map(String), []);
    return reportFrom(app, "webpack.html", isolated);
  },
};
