import assert from "node:assert/strict";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { createPool, planGraph } from "tensorheap";
import { createServer } from "vite";
import { browserMissing, launchChromium } from "../support/browsers.mjs";
import { ROOT } from "../support/toolchain.mjs";
import { startView } from "../support/view-command.mjs";
import { figuresOf, scrollsSideways, serveSite, watchedPage } from "../support/www.mjs";

const MIB = 2 ** 20;

/** Waits until the file is read, and the frame after that is painted. */
async function settled(page) {
  await page.waitForSelector('main[aria-busy="false"]');
  await page.evaluate(async () => {
    for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
  });
}

async function drop(page, name, text) {
  await page.evaluate(
    ([fileName, content]) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([content], fileName));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    },
    [name, text],
  );
  await settled(page);
}

/** Hovers at shares of the canvas, from its top left, and returns the details shown there. */
async function detailsAt(page, x, y) {
  const box = await page.locator("#chart").boundingBox();
  await page.mouse.move(box.x + x * box.width, box.y + y * box.height);
  await settled(page);
  return page.innerText("#details");
}

async function press(page, ...keys) {
  for (const key of keys) await page.press("#chart", key);
  await settled(page);
}

const picture = (page) => page.$eval("#chart", (canvas) => canvas.toDataURL());
const holders = (page) =>
  page.$$eval("#holders tr", (rows) =>
    rows.map((row) => row.innerText.replace(/\s+/g, " ").trim()),
  );

describe("the viewer", { skip: browserMissing("chromium") }, () => {
  let browser, site;
  before(async () => {
    site = await serveSite();
    browser = await launchChromium();
  });
  after(() => Promise.all([browser?.close(), site?.close()]));

  async function viewer(t, url = site.url, options) {
    const page = await watchedPage(t, browser, options);
    await page.goto(String(url));
    await settled(page);
    return page;
  }

  test("opens on a sample, with details on hover, and offers the others", async (t) => {
    const page = await viewer(t);
    assert.equal((await figuresOf(page))["Peak live"], "412.1 MiB");
    assert.match(await detailsAt(page, 0.2, 0.5), /147.2 MiB[^]*Session\s+session 4/);
    await page.selectOption("#samples", "resnet18.trace");
    await settled(page);
    assert.equal((await figuresOf(page))["Peak live"], "151.8 MiB");
  });

  test("zooms, pans and finds the peak, by mouse and by keyboard", async (t) => {
    const page = await viewer(t);
    const whole = await picture(page);
    const seen = new Set([whole]);
    const changes = async (action) => {
      await action();
      await page.mouse.move(0, 0);
      await settled(page);
      assert.ok(!seen.has(await picture(page)), String(action));
      seen.add(await picture(page));
    };
    await changes(() =>
      page
        .hover("#chart")
        .then(() => page.mouse.wheel(0, -600))
        .then(() => settled(page)),
    );
    await changes(() =>
      page.dragAndDrop("#chart", "#chart", { targetPosition: { x: 200, y: 99 } }),
    );
    await changes(() => page.click("#address-in"));
    await changes(() => press(page, "+"));
    await changes(() => press(page, "End"));
    assert.match(await page.innerText("#instant"), /at the end, event 55,081/);
    await changes(() => page.click("#peak"));
    assert.match(await page.innerText("#instant"), /^412.1 MiB live at the peak/);
    await press(page, "0");
    assert.equal(await picture(page), whole);
    await press(page, "ArrowUp");
    assert.match(await page.innerText("#details"), /Address\s+64 /);
    await page.press("#blocks button", "Enter");
    await settled(page);
    assert.match(await page.innerText("#details"), /Size\s+147.2 MiB/);
  });

  test("draws a block where compaction moved it", async (t) => {
    const page = await viewer(t);
    const steps = "s\n".repeat(50);
    const kept = '# rental 1: {"label":"kept"}';
    const trace = `a 0 ${MIB} 0\n${kept}\na 1 ${MIB} 0\nf 0\n${steps}a 2 ${2 * MIB} 1\n${steps}`;
    await drop(page, "hole.trace", trace);
    assert.equal((await figuresOf(page)).Waste, "1.00 MiB");
    assert.match(await detailsAt(page, 0.8, 0.65), /^event/);

    await page.check("#compact");
    await settled(page);
    assert.equal((await figuresOf(page)).Waste, "0 B");
    assert.match(await detailsAt(page, 0.3, 0.4), /^kept[^]*Address\s+1,048,640 /);
    assert.match(await detailsAt(page, 0.8, 0.65), /^kept[^]*Address\s+64 [^]*here\s+event 53/);
    assert.match(await detailsAt(page, 0.8, 0.4), /^rental 2/);
  });

  test("adds up a leak across sessions, and shows labels as text", async (t) => {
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
    assert.equal(await page.innerText("h1"), "<i>leak</i>.trace");
    assert.deepEqual(await holders(page), [`${label} <b>request</b> (5 sessions) 5 5.00 MiB`]);

    await drop(page, "leak.json", snapshot);
    assert.equal((await figuresOf(page)).Live, "5.00 MiB");
    await press(page, "ArrowUp");
    assert.match(
      await page.innerText("#details"),
      /^<img src[^]*Made at\s.*www-viewer\.test\.mjs:\d+/,
    );
    assert.equal(await page.locator("main :is(img, b)").count(), 0);
  });

  test("shows a plan, and counts an in-place pair once", async (t) => {
    const tensors = ["x", "y", "z"].map((id) => ({ id, dtype: "uint8", shape: [4096] }));
    const ops = [
      { inputs: ["x"], outputs: ["y"] },
      { inputs: ["y"], outputs: ["z"], inPlace: [["z", "y"]] },
    ];
    const plan = planGraph({ tensors, ops, inputs: ["x"], outputs: ["z"] });
    const page = await viewer(t);
    await drop(page, "plan.json", JSON.stringify(plan));
    assert.equal((await figuresOf(page))["Plan size"], "8.00 KiB");
    await press(page, "Home", "ArrowRight");
    assert.match(await page.innerText("#instant"), /^4.00 KiB live/);

    const csv = "id,lower,upper,size,offset\na,0,20,100,0\na,10,30,50,100\n";
    await drop(page, "plan.csv", csv);
    assert.equal(await page.innerText("#instant"), "150 B live at the peak, time 10");
    await drop(page, "overlap.csv", csv.replace("50,100", "50,99"));
    assert.match(await page.innerText("#error"), /line 2: a.*line 3: a/);
    await drop(page, "unplanned.csv", "id,lower,upper,size\na,0,1,8\n");
    assert.match(await page.innerText("#error"), /no offsets yet/);

    await drop(page, "forged.json", JSON.stringify({ ...plan, offsets: [0, 0, 0] }));
    assert.match(await page.innerText("#error"), /^Cannot show forged.json: .*"x"/);
  });

  test("names the cause for a wrong file, and keeps what it showed", async (t) => {
    const page = await viewer(t);
    await drop(page, "bad.trace", "a 0 64 0\nf 7\n");
    assert.match(await page.innerText("#error"), /bad.trace: line 2: id 7 is freed/);
    const huge = join(site.folder, "huge.trace");
    writeFileSync(huge, "");
    truncateSync(huge, 2 ** 30);
    await page.setInputFiles("#file", huge);
    await settled(page);
    assert.match(await page.innerText("#error"), /larger than the limit/);
    assert.equal(await page.innerText("h1"), "model-swap.trace");

    await drop(page, "empty.trace", "# tensorheap-trace: 1\n");
    assert.ok(await page.isHidden("#error"));
    assert.deepEqual(await holders(page), ["Nothing is live 0 0 B"]);
  });

  test("shows a small leak among 200,000 events", async (t) => {
    const churn = Array.from({ length: 100_000 }, (_, i) => `a ${i + 2} ${MIB} 1\nf ${i + 2}\n`);
    const leak = `a 0 ${MIB} 0\n# rental 1: {"label":"leak"}\na 1 8 2\n`;
    const page = await viewer(t);
    await drop(page, "long.trace", leak + churn.join(""));
    assert.match(await page.innerText("#description"), /200,002 events/);
    await page.click("#end");
    await page.click('#holders button:has-text("leak")');
    await settled(page);
    const leakPixels = await page.$eval("#chart", (canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      const colour = document.querySelector('[aria-pressed="true"] .swatch').style.background;
      const [red, green, blue] = colour.match(/\d+/g).map(Number);
      return data.filter(
        (value, i) => value === red && data[i + 1] === green && data[i + 2] === blue,
      ).length;
    });
    assert.ok(leakPixels > 500, `${leakPixels} pixels`);
  });

  test("fits a phone, in the dark", async (t) => {
    const phone = { viewport: { width: 360, height: 740 }, hasTouch: true, colorScheme: "dark" };
    const page = await viewer(t, site.url, phone);
    assert.equal(await scrollsSideways(page), false);
    const background = await page.$eval("html", (root) => getComputedStyle(root).backgroundColor);
    assert.ok(background.match(/\d+/g).every((level) => level < 64));
    await page.tap("#chart", { position: { x: 110, y: 200 } });
    await settled(page);
    assert.match(await page.innerText("#details"), /Size/);
  });

  test("is served by tensorheap view", async (t) => {
    const page = await viewer(t, await startView(t, "tests/samples/trace-v1.trace"));
    assert.equal(await page.innerText("h1"), "trace-v1.trace");
    assert.match(await page.innerText("#warning"), /later events are missing/);
    assert.match((await holders(page))[0], /^weights/);
    assert.ok(await page.isHidden("nav"));
  });

  test("runs from the development server", async (t) => {
    const options = { root: join(ROOT, "www"), logLevel: "error", server: { port: 0 } };
    const server = await (await createServer(options)).listen();
    const page = await viewer(t, server.resolvedUrls.local[0]).finally(() =>
      t.after(() => server.close()),
    );
    assert.equal((await figuresOf(page))["Peak live"], "412.1 MiB");
  });
});
