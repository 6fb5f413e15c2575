// The site's second demo: distilgpt2 in a worker, from OPFS, in a pool that a slider sizes.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import sirv from "sirv";
import { tsImport } from "tsx/esm/api";
import { ROOT } from "../support/toolchain.mjs";
import { figuresOf, inEachBrowser, serveSite, textOf } from "../support/www.mjs";

const { fetchFolder } = await tsImport("../../examples/generate/files.ts", import.meta.url);
const fixture = (name) =>
  JSON.parse(readFileSync(join(ROOT, `examples/generate/fixtures/${name}.json`), "utf8"));
const { prompt, texts } = fixture("conversations");
const [expected] = fixture("reference").replies;

const files = sirv(await fetchFolder("distilgpt2"), { dev: true, etag: true });
const hub = { sentBytes: 0, isDown: false };
const server = createServer((request, response) => {
  response.setHeader("Access-Control-Allow-Origin", "*");
  // Not JSON, as a portal's page is. A status of 503 would be logged as an error of the page's.
  if (hub.isDown) return response.setHeader("Cache-Control", "no-store").end("Please sign in");
  response.setHeader("Access-Control-Allow-Headers", "*");
  response.setHeader("Access-Control-Expose-Headers", "*");
  if (request.method === "OPTIONS") return response.end();
  const [{ socket }, before] = [request, request.socket.bytesWritten];
  response.on("close", () => (hub.sentBytes += socket.bytesWritten - before));
  files(request, response);
});
await once(server.listen(0, "127.0.0.1"), "listening");
after(() => server.close().closeAllConnections());
process.env.VITE_GPT2_URL = `http://127.0.0.1:${server.address().port}`;
const site = await serveSite();
after(() => site.close());

const finished = (page) => page.waitForSelector('form[aria-busy="false"]');
const mib = (figure) => (figure.endsWith("MiB") ? parseFloat(figure) : 0);

function slideTo(page, value) {
  return page.$eval(
    "#budget",
    (slider, to) => {
      slider.value = to;
      for (const type of ["input", "change"]) slider.dispatchEvent(new Event(type));
    },
    value,
  );
}

inEachBrowser("the generating demo", (visit) => {
  test("it gives the reference's text at any budget, from one download", async (t) => {
    const page = await visit(t, `${site.url}generate.html`);
    await page.$eval("#text", (field, text) => (field.value = text), prompt + texts[0]);
    Object.assign(hub, { sentBytes: 0, isDown: true });
    await page.click("button.primary");
    await finished(page);
    assert.match(await textOf(page, "#error"), /^Could not generate: /);

    hub.isDown = false;
    await page.click("button.primary");
    await slideTo(page, 16);
    await finished(page);
    assert.equal(await textOf(page, "#error"), "");
    const reply = await page.$eval("#reply", (span) => span.textContent);
    assert.ok(reply.startsWith(expected.text), reply);
    const small = await figuresOf(page);
    assert.ok(mib(small["Wasm memory"]) < 17 && mib(small["Read per token"]) > 290);
    const colourCount = await page.$eval("#map", (canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return new Set(new Uint32Array(data.buffer)).size;
    });
    assert.ok(colourCount >= 5, `${colourCount} colours`);

    await slideTo(page, 336);
    await finished(page);
    assert.equal(await page.$eval("#reply", (span) => span.textContent), reply);
    const large = await figuresOf(page);
    assert.ok(mib(large["Weights in memory"]) > 300 && mib(large["Read per token"]) === 0);
    assert.ok(hub.sentBytes < 400 * 2 ** 20, `${hub.sentBytes} bytes were sent`);
  });
});
