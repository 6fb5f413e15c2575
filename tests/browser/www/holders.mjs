// The viewer's main job: to show who holds the memory, and what leaks.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { figuresOf, isOnScreen, PHONE, textOf, textsOf } from "../../support/www.mjs";
import { choose, click, clickRow, drop, holders, KIB, leakyRequest } from "./steps.mjs";
import { MIB, press, served, settled } from "./steps.mjs";

const LEAKY = served(leakyRequest, { debug: true });

export function holderTests({ viewer }) {
  test("a leak adds up across sessions of different labels, and every row opens", async (t) => {
    const page = await viewer(t);
    await drop(page, "leak.json", LEAKY.snapshot);
    const inSnapshot = /^embedding 50 sessions leakyRequest \(steps\.mjs:\d+:\d+\) 50 12.5 MiB$/;
    assert.match((await holders(page))[0], inSnapshot);

    await drop(page, "leak.trace", LEAKY.trace);
    await click(page, "#end");
    const closed = await holders(page);
    assert.equal(closed[0], "embedding only grows 50 sessions 50 12.5 MiB");
    assert.match(closed.at(-1), /^11 others 11 /);
    await clickRow(page, "11 others");
    assert.match((await holders(page)).at(-1), /^weight 59 root session 1 /);

    await clickRow(page, "embedding");
    await clickRow(page, "42 others");
    await clickRow(page, "request 50");
    assert.match((await holders(page))[51], /^embedding at [\d,]+ 256.0 KiB$/);
    await click(page, "#holders tr:nth-child(52) button");
    assert.match(await textOf(page, "#details"), /^embedding .* Session request 50 .* never$/);
    await clickRow(page, "embedding");
    assert.equal((await holders(page)).length, 61);

    await choose(page, "#group", "session");
    await clickRow(page, "root session");
    const bySession = await holders(page);
    assert.match(bySession[0], /^root session 60 /);
    assert.equal(bySession[1], "weight 0 1 1.00 MiB");
    assert.ok(bySession.includes("request 1 1 256.0 KiB"));
  });

  test("one label from two lines of code has two rows", async (t) => {
    const pool = createPool({ debug: true });
    pool.root.empty("uint8", [MIB], { label: "state" });
    pool.root.empty("uint8", [KIB], { label: "state" });
    const page = await viewer(t);
    await drop(page, "two.json", JSON.stringify(pool.snapshot()));
    pool.dispose();
    const rows = await holders(page);
    assert.deepEqual(
      rows.map((row) => /^state .*holders\.mjs.* 1 (1.00 .iB)$/.exec(row)?.[1]),
      ["1.00 MiB", "1.00 KiB"],
    );
  });

  test("call sites in two files of one name show the folders that differ", async (t) => {
    const pool = createPool({ debug: true });
    for (const bytes of [MIB, KIB]) pool.root.empty("uint8", [bytes], { label: "state" });
    const snapshot = pool.snapshot();
    pool.dispose();
    snapshot.blocks
      .filter(({ site }) => site)
      .forEach((block, index) => {
        block.site = `run (file:///app/${["encoder", "decoder"][index]}/src/index.js:3:9)`;
      });
    const page = await viewer(t);
    await drop(page, "two.json", JSON.stringify(snapshot));
    assert.deepEqual(
      (await holders(page)).map((row) => /\((.*)\)/.exec(row)[1]),
      ["encoder/src/index.js:3:9", "decoder/src/index.js:3:9"],
    );
  });

  test("a leak whose labels are numbered gets one notice", async (t) => {
    const page = await viewer(t);
    const leak = (session, _, number) => session.empty("uint8", [KIB], { label: `kv ${number}` });
    await drop(page, "numbered.trace", served(leak).trace);
    assert.match(
      await textOf(page, "#growth"),
      /^Possible leak: kv 1 to kv 50 grew in 50 requests/,
    );
    await click(page, "#growth button");
    assert.match(await textOf(page, '[aria-expanded="true"]'), /^kv 1 only grows/);
  });

  test("labels that only grow are pointed out, and no others", async (t) => {
    const page = await viewer(t);
    assert.equal(await textOf(page, "#growth"), "");
    await drop(page, "open-sessions.trace", LEAKY.trace);
    assert.equal(
      await textOf(page, "#growth"),
      "Possible leak: embedding grew in 50 requests, usually by 256.0 KiB. " +
        "That adds up to 12.5 MiB at the end.",
    );

    const recent = [];
    const { trace } = served((session, { root }, number) => {
      const keep = (label) => session.empty("uint8", [KIB], { label }).moveTo(root);
      session.empty("uint8", [number * KIB], { label: "longer each time" });
      if (number <= 8) keep("cache that fills");
      if (number % 10 === 0) keep("rare");
      if (recent.push(keep("emptied now and then")) === 20) {
        for (const tensor of recent.splice(0)) tensor.release();
      }
      if (number === 1) session.empty("uint8", [64 * MIB], { label: "early peak" });
      session.close();
    });
    await drop(page, "closed-sessions.trace", trace);
    assert.deepEqual(await textsOf(page, "#growth button"), ["rare"]);
    await click(page, "#growth button");
    assert.match(await textOf(page, "#instant"), /at the end/);
    assert.equal(await textOf(page, '[aria-expanded="true"]'), "rare only grows 5 sessions");
    assert.ok(await isOnScreen(page, '[aria-expanded="true"]'));
  });

  test("labels are shown as text", async (t) => {
    const label = "<img src=x onerror=alert(1)>";
    const pool = createPool({ debug: true });
    const recording = pool.record();
    for (let request = 0; request < 5; request++) {
      pool.session({ label: "<b>request</b>" }).empty("uint8", [MIB], { label });
    }
    const [trace, snapshot] = [recording.stop(), JSON.stringify(pool.snapshot())];
    pool.dispose();
    const page = await viewer(t);
    await drop(page, "<i>leak</i>.trace", trace);
    assert.equal(await textOf(page, "h1"), "<i>leak</i>.trace");
    assert.equal(await textOf(page, "#growth button"), label);
    await choose(page, "#group", "session");
    assert.deepEqual(await holders(page), ["<b>request</b> 5 sessions 5 5.00 MiB"]);
    assert.equal(await page.$("main :is(img, b)"), null);

    await drop(page, "leak.json", snapshot);
    assert.equal((await figuresOf(page)).Live, "5.00 MiB");
    await press(page, "ArrowUp");
    assert.match(await textOf(page, "#details"), /^<img src.*Made at .*holders\.mjs:\d+/);
    assert.equal(await page.$("main :is(img, b)"), null);
  });

  test("an open row shows a small leak among 200,000 events", async (t) => {
    const churn = Array.from({ length: 100_000 }, (_, i) => `a ${i + 2} ${MIB} 1\nf ${i + 2}\n`);
    const leak = `a 0 ${MIB} 0\n# rental 1: {"label":"leak"}\na 1 8 2\n`;
    const page = await viewer(t);
    await drop(page, "long.trace", leak + churn.join(""));
    assert.match(await textOf(page, "#description"), /200,002 events/);
    await click(page, "#end");
    await clickRow(page, "leak");
    const leakPixels = await page.$eval("#chart", (canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      const colour = document.querySelector('[aria-expanded="true"] .swatch').style.background;
      const [red, green, blue] = colour.match(/\d+/g).map(Number);
      return data.filter(
        (value, i) => value === red && data[i + 1] === green && data[i + 2] === blue,
      ).length;
    });
    assert.ok(leakPixels > 500, `${leakPixels} pixels`);
  });

  test("on a phone, a row's details and the focus stay in sight", async (t) => {
    const page = await viewer(t, { viewport: PHONE });
    await drop(page, "leak.trace", LEAKY.trace);
    await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
    await page.tap("#blocks tr:last-child button");
    await settled(page);
    assert.ok(await isOnScreen(page, "#details"));

    await page.focus("#holders tr:nth-child(30) button");
    await page.keyboard.down("Shift");
    for (let row = 29; row > 15; row--) {
      await page.keyboard.press("Tab");
      const coveredPixels = await page.$eval(
        ".scroller th",
        (th) =>
          th.getBoundingClientRect().bottom - document.activeElement.getBoundingClientRect().top,
      );
      assert.ok(coveredPixels <= 0, `the header covers ${coveredPixels} px of row ${row}`);
    }
    await page.keyboard.up("Shift");

    const focused = await textOf(page, ":focus");
    await page.keyboard.press("Enter");
    assert.equal(await textOf(page, '[aria-expanded="true"]:focus'), focused);
  });
}
