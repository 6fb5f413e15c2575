import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import sirv from "sirv";
import { tsImport } from "tsx/esm/api";
import { createServer as createDevServer } from "vite";
import { browserMissing, launchChromium } from "../support/browsers.mjs";
import { modelFolder, ROOT } from "../support/toolchain.mjs";
import { figuresOf, scrollsSideways, serveSite, watchedPage } from "../support/www.mjs";

const { runJob } = await tsImport("../../examples/minilm/job.ts", import.meta.url);

const QUERY = "Which animal is asleep?";
const SENTENCES = [
  "Trains to the coast leave every hour, and the last one of the day goes at nine.",
  "The <b>cat</b> slept all afternoon.",
  "Bake the loaf for forty minutes.",
];

async function search(page, query, sentences) {
  await page.fill("#sentences", sentences.join("\n"));
  await page.fill("#query", query);
  await page.press("#query", "Enter");
  await page.waitForSelector('form[aria-busy="false"]', { timeout: 300_000 });
}

const matches = (page) => page.locator("#matches li > :last-child").allInnerTexts();

describe("the demo", { skip: browserMissing("chromium") }, () => {
  let browser, site, hub, folder;
  let hubWorks = true;
  before(async () => {
    folder = await modelFolder();
    const files = sirv(folder);
    hub = createServer((request, response) => {
      response.setHeader("Access-Control-Allow-Origin", "*");
      if (hubWorks) files(request, response);
      else response.writeHead(503).end();
    });
    await once(hub.listen(0, "127.0.0.1"), "listening");
    process.env.VITE_MODEL_URL = `http://127.0.0.1:${hub.address().port}`;
    site = await serveSite();
    browser = await launchChromium();
  });
  after(async () => {
    await Promise.all([browser?.close(), site?.close()]);
    hub?.close().closeAllConnections();
  });

  test("searches, and shows the memory that each allocator really takes", async (t) => {
    const page = await watchedPage(t, browser, { viewport: { width: 360, height: 740 } });
    await page.goto(`${site.url}demo.html`);
    await page.$eval("#status", (status) => {
      window.said = [];
      const observer = new MutationObserver(() => window.said.push(status.textContent));
      observer.observe(status, { childList: true });
    });
    const map = () => page.$eval("#pool-map", (canvas) => canvas.toDataURL());
    await search(page, QUERY, [" ", ""]);
    assert.match(await page.innerText("#error"), /Give 1 to 200 sentences/);
    const emptyMap = await map();

    await search(page, QUERY, SENTENCES);
    assert.equal((await matches(page))[0], SENTENCES[1]);
    assert.match((await page.evaluate(() => window.said)).join(), /Downloading .* of 86\.\d MiB/);
    assert.notEqual(await map(), emptyMap);
    assert.equal(await scrollsSideways(page), false);

    const figures = await figuresOf(page);
    const [pooledMib, ownMib] = [figures["With tensorheap"], figures["jax-js alone"]].map(
      parseFloat,
    );
    assert.ok(pooledMib < ownMib);
    const requests = [QUERY, ...SENTENCES].map((text) => [text]);
    const real = await runJob({ modelFolder: folder, allocator: "jax-js", requests });
    assert.equal(ownMib.toFixed(1), (real.memoryBytes / 2 ** 20).toFixed(1));

    await search(page, "When is the next departure?", SENTENCES);
    assert.equal((await matches(page))[0], SENTENCES[0]);
    assert.equal((await figuresOf(page))["Live now"], figures["Live now"]);
  });

  test("names a failed download and retries, from the development server", async (t) => {
    const options = { root: join(ROOT, "www"), logLevel: "error", server: { port: 0 } };
    const server = await (await createDevServer(options)).listen();
    t.after(() => server.close());
    const page = await browser.newPage();
    await page.goto(`${server.resolvedUrls.local[0]}demo.html`);
    hubWorks = false;
    await search(page, QUERY, SENTENCES.slice(1));
    assert.match(await page.innerText("#error"), /could not download .*tokenizer\.json.* 503/);
    hubWorks = true;
    await search(page, QUERY, SENTENCES.slice(1));
    assert.equal((await matches(page))[0], SENTENCES[1]);
    assert.ok(await page.isHidden("#error"));
  });
});
