// The viewer keeps its place: in its address, and when it replays a file again.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { figuresOf, textOf } from "../../support/www.mjs";
import { choose, click, detailsAt, drop, holders, leakyRequest, pick } from "./steps.mjs";
import { press, served, settled } from "./steps.mjs";

const linkOf = async (page) =>
  new URLSearchParams(await page.evaluate(() => location.hash.slice(1)));

/** The address follows the view by a moment. */
const linkHas = (page, name) =>
  page.waitForFunction((key) => new URLSearchParams(location.hash.slice(1)).has(key), {}, name);

async function stateOf(page) {
  await settled(page);
  return {
    controls: await page.$$eval("#samples, #group, #compact", (all) =>
      all.map((control) => control.checked ?? control.value),
    ),
    figures: await figuresOf(page),
    instant: await textOf(page, "#instant"),
    holders: await holders(page),
    // What lies at these points depends on both zooms.
    details: [await detailsAt(page, 0.3, 0.2), await detailsAt(page, 0.7, 0.6)],
  };
}

async function travel(page, direction, title) {
  await page.evaluate((steps) => history.go(steps), direction === "back" ? -1 : 1);
  await page.waitForFunction(
    (text) => document.querySelector("h1")?.textContent === text,
    {},
    title,
  );
}

export function linkTests({ site, viewer }) {
  test("a view comes back from a reload, from Back and from its link", async (t) => {
    const page = await viewer(t);
    await choose(page, "#samples", "tfjs-convnet");
    await click(page, "#compact");
    await press(page, "ArrowRight", "+", "]");
    await choose(page, "#group", "label");
    await click(page, "#holders button");
    await linkHas(page, "row");
    const state = await stateOf(page);
    assert.deepEqual(state.controls, ["tfjs-convnet", true, "label"]);

    await page.reload();
    assert.deepEqual(await stateOf(page), state);
    await travel(page, "back", "rten-minilm.trace");
    assert.deepEqual((await stateOf(page)).controls, ["rten-minilm", false, "session"]);
    await travel(page, "forward", "tfjs-convnet.trace");
    assert.deepEqual(await stateOf(page), state);

    await Promise.all([page.waitForNavigation(), page.click("a.brand")]);
    await page.goBack();
    assert.deepEqual(await stateOf(page), state);
    const url = `${site.url}viewer/#${await linkOf(page)}`;
    assert.deepEqual(await stateOf(await viewer(t, { url })), state);
  });

  test("a link that makes no sense does no harm", async (t) => {
    const plain = await stateOf(await viewer(t));
    const settings = "at=x&time=9_3&addresses=1.2.3_9e9&group=constructor&row=999999_1";
    const url = `${site.url}viewer/#sample=rten-minilm&${settings}`;
    assert.deepEqual(await stateOf(await viewer(t, { url })), plain);
    const page = await viewer(t, { url: `${site.url}viewer/#sample=lost` });
    assert.equal(await textOf(page, "#error"), "Cannot show lost: there is no sample of that name");
  });

  test("Back tells two files of one name apart, and asks for one that it lacks", async (t) => {
    const [before, after] = [1, 2].map((kib) => `a 0 ${kib * 1024} 0\na 1 64 0\nf 1\n`);
    const page = await viewer(t);
    const go = async (steps, ready) => {
      await page.evaluate((count) => history.go(count), steps);
      await page.waitForFunction((text) => document.body.innerText.includes(text), {}, ready);
      await settled(page);
    };
    await drop(page, "app.trace", before);
    await click(page, "#compact");
    await press(page, "End");
    await linkHas(page, "at");
    const state = await stateOf(page);
    await drop(page, "app.trace", after);
    await go(-1, "1.06 KiB");
    assert.deepEqual(await stateOf(page), state);

    await go(1, "2.06 KiB");
    await page.reload();
    await settled(page);
    await drop(page, "app.trace", after);
    await click(page, "#compact");
    await go(-1, "Open it again");
    await drop(page, "app.trace", before);
    assert.deepEqual(await stateOf(page), state);
  });

  test("compaction keeps the zoom, and works after the file was written again", async (t) => {
    const path = join(site.folder, "app.trace");
    writeFileSync(path, served(leakyRequest).trace);
    const page = await viewer(t);
    await pick(page, path);
    await press(page, "+", "]");
    await linkHas(page, "addresses");
    const before = await linkOf(page);

    writeFileSync(path, "a 0 64 0\n");
    await click(page, "#compact");
    assert.equal(await textOf(page, "#error"), "");
    await linkHas(page, "compact");
    const after = await linkOf(page);
    after.delete("compact");
    assert.equal(String(after), String(before));

    // A page cannot open the user's file by itself, so it asks for it.
    const state = await stateOf(page);
    await page.reload();
    await settled(page);
    assert.match(await textOf(page, "#error"), /^Cannot show app.trace: .*Open it again/);
    writeFileSync(path, served(leakyRequest).trace);
    await pick(page, path);
    assert.deepEqual(await stateOf(page), state);
  });
}
