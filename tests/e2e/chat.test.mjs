// examples/chat, as its user works it. The embedder is real, and the writer is made up.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { MINILM, quantisedMiniLM } from "../onnxruntime/minilm.mjs";
import { writeFiles } from "../onnxruntime/samples.mjs";
import { temporaryFolder } from "../packaging/project.mjs";
import { browserMissing, launchChromium, launchFirefox } from "../support/browsers.mjs";
import { serve } from "../support/server.mjs";
import { HUB } from "../transformers/repositories.mjs";
import { buildSite, link } from "../transformers/vite-site.mjs";

const folder = await buildSite(temporaryFolder(), ["examples/chat"]);
link(await quantisedMiniLM(), join(folder, "hub", MINILM, "resolve/main"));
const writer = Object.entries(HUB)
  .filter(([path]) => path.startsWith("hub/made/decoder@main/"))
  .map(([path, bytes]) => [path.split("@main/")[1].replace(".onnx", "_q4.onnx"), bytes]);
writeFiles(
  join(folder, "hub/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main"),
  Object.fromEntries(writer),
);

/** Runs in the page. */
async function visit() {
  const get = (id) => document.getElementById(id);
  const statuses = new Set();
  /** Clicks, calls `onChange` whenever the status is written, and waits until the page is idle. */
  const click = (id, onChange) =>
    new Promise((resolve) => {
      const observer = new MutationObserver(() => {
        statuses.add(get("status").textContent);
        onChange?.(get("status").textContent);
        if (get("ask").disabled) return;
        observer.disconnect();
        const text = (selector) => document.querySelector(selector).textContent;
        resolve({ status: text("#status"), mib: +text("#memory"), answer: text("li:last-child") });
      });
      observer.observe(get("status"), { childList: true });
      get(id).click();
    });
  const stopAt = (pattern) => (status) => pattern.test(status) && get("stop").click();
  const cancelled = await click("ask", stopAt(/^Loading Xenova/));
  const first = await click("ask");
  const stopped = await click("ask", stopAt(/^Answering/));
  const freed = await click("free");
  get("streamed").click();
  const again = await click("ask");
  return { cancelled, first, stopped, freed, again, statuses: [...statuses] };
}

for (const [name, launch] of Object.entries({ chromium: launchChromium, firefox: launchFirefox })) {
  test(`the chat page in ${name}`, { skip: browserMissing(name) }, async (t) => {
    const server = await serve({ folder });
    t.after(server.close);
    const browser = await launch();
    t.after(() => browser.close());
    const page = await browser.newPage();
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    await page.goto(server.url, { timeout: 0 });
    const { cancelled, first, stopped, freed, again, statuses } = await page.evaluate(visit);

    assert.deepEqual([cancelled.status, cancelled.mib], ["Stopped.", 0]);
    assert.equal(first.status, "Ready.");
    assert.ok(first.answer.length > 200 && first.mib >= 32);
    assert.equal(stopped.status, "Stopped.");
    assert.ok(stopped.answer.length < 30 && first.answer.startsWith(stopped.answer));
    assert.equal(freed.mib, 0);
    assert.deepEqual([again.status, again.answer], [first.status, first.answer]);
    assert.ok(statuses.includes("Loading HuggingFaceTB/SmolLM2-135M-Instruct"));
    assert.deepEqual(errors, []);
  });
}
