import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { tsImport } from "tsx/esm/api";
import { modelFolder } from "../support/toolchain.mjs";
import { figuresOf, inEachBrowser, isOnScreen, PHONE, scrollsSideways } from "../support/www.mjs";
import { serveDevSite, serveSite, textOf, textsOf } from "../support/www.mjs";

const { runJob } = await tsImport("../../examples/minilm/job.ts", import.meta.url);

const QUERY = "Which animal is asleep?";
const SENTENCES = [
  "Trains to the coast leave every hour, and the last one of the day goes at nine.",
  "The <b>cat</b> slept all afternoon.",
  "Bake the loaf for forty minutes.",
];

/** The ways in which the hub can answer for the model's weights. */
const ANSWERS = {
  whole: (response, bytes) => response.end(bytes),
  busy: (response) => response.writeHead(503).end(),
  stalled: (response, bytes) => response.write(bytes.subarray(0, 2 ** 20)),
  held(response, bytes, hub) {
    response.write(bytes.subarray(0, 2 ** 22));
    hub.once("go on", () => response.end(bytes.subarray(2 ** 22)));
  },
  short: (response, bytes) =>
    response.setHeader("Cache-Control", "max-age=3600").end(bytes.subarray(0, 2 ** 20)),
  altered: (response, bytes) => response.end(Buffer.from(bytes).fill(1, 5000, 5004)),
};

/** Like the real hub, it redirects each request to a signed address that is new each time. */
async function serveHub(folder) {
  const hub = Object.assign(new EventEmitter(), { answer: "whole", requestCount: 0, sentCount: 0 });
  const server = createServer((request, response) => {
    for (const name of ["Allow-Origin", "Allow-Headers", "Expose-Headers"]) {
      response.setHeader(`Access-Control-${name}`, "*");
    }
    if (request.method === "OPTIONS") return response.end();
    const [path, signature] = request.url.split("?");
    if (!signature) {
      return response.writeHead(302, { Location: `${path}?${++hub.requestCount}` }).end();
    }
    const answer = path.endsWith(".onnx") ? hub.answer : "whole";
    response.setHeader("ETag", `"${answer === "held" ? "whole" : answer}"`);
    if (request.headers["if-none-match"] === '"whole"') return response.writeHead(304).end();
    hub.sentCount += 1;
    ANSWERS[answer](response, readFileSync(join(folder, path)), hub);
    hub.emit(answer);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  after(() => server.close().closeAllConnections());
  return Object.assign(hub, { url: `http://127.0.0.1:${server.address().port}` });
}

const folder = await modelFolder();
const hub = await serveHub(folder);
process.env.VITE_MODEL_URL = hub.url;
const site = await serveSite();
after(() => site.close());
const requests = [QUERY, ...SENTENCES].map((text) => [text]);
const jaxAlone = await runJob({ modelFolder: folder, allocator: "jax-js", requests });

async function submit(page, query, sentences) {
  await page.$eval("#sentences", (field, text) => (field.value = text), sentences.join("\n"));
  await page.$eval("#query", (field, text) => (field.value = text), query);
  await page.focus("#query");
  await page.keyboard.press("Enter");
}

const finished = (page) => page.waitForSelector('form[aria-busy="false"]');

async function search(page, query = QUERY, sentences = SENTENCES) {
  await submit(page, query, sentences);
  await finished(page);
}

const statusSays = (page, text) =>
  page.waitForFunction(
    (part) => document.querySelector("#status").textContent.includes(part),
    {},
    text,
  );
const matches = (page) => textsOf(page, "#matches .sentence");

inEachBrowser("the demo", (visit, browser) => {
  test("a download that fails is named, can be tried again, and is then kept", async (t) => {
    const page = await visit(t, `${site.url}demo.html`);
    hub.answer = "busy";
    await search(page);
    assert.match(await textOf(page, "#error"), /model\.onnx.* 503/);
    for (const answer of ["short", "altered"]) {
      hub.answer = answer;
      await search(page);
      assert.match(await textOf(page, "#error"), /model\.onnx.*integrity check/);
    }
    hub.answer = "stalled";
    await page.focus("#retry");
    await page.keyboard.press("Enter");
    assert.equal(await page.evaluate(() => document.activeElement.id), "submit");
    await finished(page);
    assert.match(await textOf(page, "#error"), /download has stalled/);

    // A new search takes over the download, also while that is silent.
    hub.answer = "held";
    await Promise.all([once(hub, "held"), page.click("#retry")]);
    await statusSays(page, " of 86.9 MiB");
    const { sentCount } = hub;
    await submit(page, QUERY, SENTENCES);
    await setTimeout(3000);
    assert.match(await textOf(page, "#status"), / of 86\.9 MiB/);
    hub.answer = "whole";
    hub.emit("go on");
    await finished(page);
    assert.equal(await textOf(page, "#error"), "");
    assert.equal((await matches(page))[0], SENTENCES[1]);

    await page.reload();
    await search(page, QUERY, SENTENCES.slice(1, 2));
    assert.deepEqual(await matches(page), [SENTENCES[1]]);
    assert.equal(hub.sentCount, sentCount);
  });

  test("on a phone", async (t) => {
    hub.answer = "whole";
    const page = await visit(t, `${site.url}demo.html`, PHONE);

    await t.test("it leads with the memory that each allocator really takes", async () => {
      assert.ok(await isOnScreen(page, "#figures"));
      const map = () => page.$eval("#pool-map", (canvas) => canvas.toDataURL());
      const emptyMap = await map();
      await search(page);
      assert.equal((await matches(page))[0], SENTENCES[1]);
      assert.notEqual(await map(), emptyMap);
      assert.equal(await scrollsSideways(page), false);

      const [pooled, alone, weights, held] = Object.values(await figuresOf(page)).map(parseFloat);
      assert.equal(alone.toFixed(1), (jaxAlone.memoryBytes / 2 ** 20).toFixed(1));
      assert.equal(Math.round(weights), 86);
      assert.ok(held <= pooled && pooled < 0.6 * weights, `${held}, ${pooled}, ${weights}`);
    });

    await t.test("it marks what the model cannot read", async () => {
      assert.match(await textOf(page, "#limits"), /only English.*256 tokens/);
      const lines = ["แมวนอนหลับ", "Кошка спит", "My 🐈 sleeps.", "A café.", "cat ".repeat(300)];
      await search(page, QUERY, lines);
      const rows = await textsOf(page, "#matches li");
      const rowOf = (line) => rows.find((row) => row.includes(line.trim()));
      assert.match(rows[3], /^– แมวนอนหลับ Not read/);
      assert.match(rows[4], /^– Кошка спит Not read/);
      assert.match(rowOf(lines[2]), /^0\.\d\d .* Partly read/);
      assert.match(rowOf(lines[3]), /\d A café\.$/);
      assert.match(rowOf(lines[4]), /Cut: only the first 256 of its 302 tokens/);
      assert.match(await textOf(page, "#status"), /Not read in full: 4 lines/);
      await search(page, "My 🐈 sleeps.", ["A café."]);
      assert.match(await textOf(page, "#warning"), /^Your question: Partly read/);
    });

    await t.test("refused input takes the old results away", async () => {
      const refusals = [
        [QUERY, [" ", ""], /Give 1 to 200 sentences/],
        [" ", SENTENCES, /Type a question/],
        ["🚗", SENTENCES, /cannot read this question/],
        ["แมวนอนหลับ 3", SENTENCES, /cannot read this question/],
      ];
      for (const [query, sentences, message] of refusals) {
        await search(page);
        await search(page, query, sentences);
        assert.match(await textOf(page, "#error"), message);
        assert.ok(await isOnScreen(page, "#error"));
        assert.deepEqual(await matches(page), []);
      }
    });

    await t.test("a new search shows its best match", async () => {
      const unread = Array.from("กขคงจฉชซญดตถ");
      await search(page, QUERY, [...SENTENCES, ...unread]);
      assert.ok(await page.$eval("#matches", (list) => (list.scrollBy(0, 999), list.scrollTop)));
      await search(page, SENTENCES[2], [...unread, ...SENTENCES]);
      assert.equal((await matches(page))[0], SENTENCES[2]);
      assert.equal(await page.$eval("#matches", (list) => list.scrollTop), 0);
      assert.ok(await isOnScreen(page, "#matches li"));
    });

    await t.test("a new search replaces a long one at once", async () => {
      const many = Array.from({ length: 200 }, (_, number) => `Parcel ${number} is late.`);
      await submit(page, QUERY, many);
      await statusSays(page, "of 200");
      await page.$eval("form", (form) => {
        const list = form.querySelector("#matches");
        window.listed = [];
        const observer = new MutationObserver(() => window.listed.push(list.textContent));
        form.addEventListener("submit", () => observer.observe(list, { childList: true }));
      });
      await search(page, SENTENCES[0]);
      assert.equal((await matches(page))[0], SENTENCES[0]);
      assert.doesNotMatch(await page.evaluate(() => window.listed.join()), /Parcel/);
      const [, runs] = /has run (\d+) times/.exec(await textOf(page, "#status"));
      assert.ok(runs < many.length, `${runs} runs`);
    });
  });

  // The page's own timer sees to this, in any browser.
  if (browser === "chromium") {
    test("a worker whose script never comes is named, and can be tried again", async (t) => {
      let answers = false;
      const host = createServer(async ({ url }, response) => {
        if (url.includes("/worker-") && !answers) return;
        const answer = await fetch(new URL(url, site.url));
        response.writeHead(answer.status, { "Content-Type": answer.headers.get("Content-Type") });
        response.end(Buffer.from(await answer.arrayBuffer()));
      });
      await once(host.listen(0, "127.0.0.1"), "listening");
      const url = Object.assign(new URL("demo.html", site.url), { port: host.address().port });
      const page = await visit(t, url).finally(() =>
        t.after(() => host.close().closeAllConnections()),
      );
      await search(page, QUERY, SENTENCES.slice(1));
      assert.match(await textOf(page, "#error"), /worker has not started/);
      answers = true;
      await page.click("#retry");
      await finished(page);
      assert.equal((await matches(page))[0], SENTENCES[1]);
    });
  }

  // What differs there is how Vite serves jax-js to a worker, which no browser changes.
  if (browser === "chromium") {
    test("it runs from the development server", async (t) => {
      const { url, close } = await serveDevSite();
      const page = await visit(t, `${url}demo.html`).finally(() => t.after(close));
      await search(page, QUERY, SENTENCES.slice(1));
      assert.equal((await matches(page))[0], SENTENCES[1]);
    });
  }
});
