// The viewer's map, and the files that it opens.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { planGraph } from "tensorheap";
import { ROOT } from "../../support/toolchain.mjs";
import { startView } from "../../support/view-command.mjs";
import { figuresOf, PHONE, scrollsSideways, textOf, textsOf } from "../../support/www.mjs";
import { choose, click, detailsAt, drop, holders, leakyRequest, MIB } from "./steps.mjs";
import { pick, picture, pointAt, press, served, settled } from "./steps.mjs";

/** The share of the map that has a session's colour, and not the greys of the background. */
function filledShare(page) {
  return page.$eval("#chart", (canvas) => {
    const map = [70, 10, canvas.width - 80, canvas.height * 0.7];
    const { data } = canvas.getContext("2d").getImageData(...map);
    const isFilled = (_, i) => i % 4 === 0 && Math.abs(data[i] - data[i + 2]) > 30;
    return data.filter(isFilled).length / (data.length / 4);
  });
}

function planned(csv, ...flags) {
  const options = { cwd: ROOT, input: csv, encoding: "utf8", stdio: "pipe" };
  return execFileSync(process.execPath, ["pkg/cli.js", "plan", "-", ...flags], options);
}

export function viewerTests({ site, viewer }) {
  test("the viewer opens on a sample, with details on hover, and offers the others", async (t) => {
    const page = await viewer(t, { url: `${site.url}viewer/` });
    assert.equal((await figuresOf(page))["Peak live"], "412.1 MiB");
    assert.match(await detailsAt(page, 0.2, 0.5), /147.2 MiB.*Session session 4/);
    await choose(page, "#samples", "resnet18");
    assert.equal((await figuresOf(page))["Peak live"], "151.8 MiB");
  });

  test("it zooms, pans and finds the peak, by mouse and by keyboard", async (t) => {
    const page = await viewer(t, { url: `${site.url}viewer/` });
    const whole = await picture(page);
    const seen = new Set([whole]);
    const changes = async (action) => {
      await action();
      await page.mouse.move(0, 0);
      await settled(page);
      assert.ok(!seen.has(await picture(page)), String(action));
      seen.add(await picture(page));
    };
    await changes(async () => {
      await page.hover("#chart");
      await page.mouse.wheel({ deltaY: -600 });
      await page.waitForFunction(() => location.hash.includes("time="));
    });
    await changes(async () => {
      await page.hover("#chart");
      await page.mouse.down();
      await page.mouse.move(...(await pointAt(page, 0.2, 0.2)));
      await page.mouse.up();
    });
    await changes(() => page.click("#address-in"));
    await changes(() => press(page, "+"));
    await changes(() => press(page, "End"));
    assert.match(await textOf(page, "#instant"), /at the end, event 55,081/);
    await changes(() => page.click("#peak"));
    assert.match(await textOf(page, "#instant"), /^412.1 MiB live at the peak/);
    await press(page, "0");
    assert.equal(await picture(page), whole);
    await press(page, "ArrowUp");
    assert.match(await textOf(page, "#details"), /Address 8,388,608 /);
    await click(page, "#blocks button");
    assert.match(await textOf(page, "#details"), /Size 147.2 MiB/);
  });

  test("zooming in on addresses stays on the blocks", async (t) => {
    const page = await viewer(t, { url: `${site.url}viewer/` });
    const holeInTheMiddle = `a 0 ${MIB} 0\na 1 ${8 * MIB} 1\na 2 ${MIB} 2\nf 1\n${"s\n".repeat(99)}`;
    for (const trace of [undefined, served(leakyRequest).trace, holeInTheMiddle]) {
      if (trace) await drop(page, "zoom.trace", trace);
      if (trace === holeInTheMiddle) await press(page, "End");
      await press(page, ..."]]]]]");
      await click(page, "#address-in");
      assert.ok((await filledShare(page)) > 0.25, `${await filledShare(page)} is filled`);
    }
  });

  test("it draws a block where compaction moved it", async (t) => {
    const page = await viewer(t);
    const steps = "s\n".repeat(50);
    const kept = '# rental 1: {"label":"kept"}';
    const trace = `a 0 ${MIB} 0\n${kept}\na 1 ${MIB} 0\nf 0\n${steps}a 2 ${2 * MIB} 1\n${steps}`;
    await drop(page, "hole.trace", trace);
    assert.equal((await figuresOf(page)).Waste, "1.00 MiB");
    assert.match(await detailsAt(page, 0.8, 0.65), /^event/);

    await click(page, "#compact");
    assert.equal((await figuresOf(page)).Waste, "0 B");
    assert.match(await detailsAt(page, 0.3, 0.4), /^kept.*Address 9,437,184 /);
    assert.match(await detailsAt(page, 0.8, 0.65), /^kept.*Address 8,388,608 .*here event 53/);
    assert.match(await detailsAt(page, 0.8, 0.4), /^rental 2/);
  });

  test("it shows mapped bytes, and does not count them as live", async (t) => {
    const page = await viewer(t);
    await pick(page, join(ROOT, "tests/samples/trace-v2.trace"));
    const figures = await figuresOf(page);
    assert.deepEqual(
      [figures["Peak live"], figures["Peak mapped"], figures["Made resident"]],
      ["3.91 KiB", "127.9 KiB", "191.9 KiB"],
    );
    assert.match(await textOf(page, "#instant"), /^3.91 KiB live and 127.9 KiB mapped at the peak/);
    assert.match((await holders(page))[0], /^layer a model mapped 1 /);

    await pick(page, join(ROOT, "tests/samples/snapshot-v2.json"));
    assert.match((await figuresOf(page)).Mapped, /KiB/);
    assert.match((await holders(page))[0], / mapped /);
  });

  test("it shows a plan, and counts an in-place pair once", async (t) => {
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
    assert.match(await textOf(page, "#instant"), /^4.00 KiB live/);

    const csv = "id,lower,upper,size,offset\na,0,20,100,0\na,10,30,50,100\n";
    await drop(page, "plan.csv", csv);
    assert.equal(await textOf(page, "#instant"), "150 B live at the peak, time 10");
    await drop(page, "overlap.csv", csv.replace("50,100", "50,99"));
    assert.match(await textOf(page, "#error"), /line 2: a.*line 3: a/);
    await drop(page, "unplanned.csv", "id,lower,upper,size\na,0,1,8\n");
    assert.match(await textOf(page, "#error"), /no offsets yet/);

    await drop(page, "forged.json", JSON.stringify({ ...plan, offsets: [0, 0, 0] }));
    assert.match(await textOf(page, "#error"), /^Cannot show forged.json: .*"x"/);
  });

  test("a plan's views and external buffers take no room", async (t) => {
    const page = await viewer(t);
    await pick(page, join(ROOT, "tests/samples/plan-v2.json"));
    assert.equal((await figuresOf(page))["Peak live"], "768 B");
    assert.match(await textOf(page, "#description"), /not drawn: 3 views and 1 external buffer$/);
    await press(page, "ArrowUp");
    assert.match(await textOf(page, "#details"), /^projected .*Views query, key, scaled /);
  });

  test("a planned CSV has the size that the command printed", async (t) => {
    const page = await viewer(t);
    const sizeOf = async (firstSize, ...flags) => {
      const csv = `id,lower,upper,size\na,0,2,${firstSize}\nb,1,3,500\n`;
      await drop(page, "planned.csv", planned(csv, ...flags));
      return (await textsOf(page, "#figures .muted"))[1];
    };
    assert.equal(await sizeOf(1000), "1,500 bytes");
    const aligned = "1,536 bytes; the last buffer ends at 1,524";
    assert.equal(await sizeOf(1000, "--alignment", "64"), aligned);
    assert.equal((await figuresOf(page)).Alignment, "64 B");
    assert.match(await sizeOf(1000, "--alignment", "16"), /^1,520 bytes;/);
    // With no padding between them, the file is the same with the flag as without.
    const either = "1,524 bytes, or 1,536 if planned with --alignment 64";
    assert.equal(await sizeOf(1024, "--alignment", "64"), either);
  });

  test("it names the cause for a wrong or cut-off file, and keeps what it showed", async (t) => {
    const page = await viewer(t);
    await drop(page, "bad.trace", "a 0 64 0\nf 7\n");
    assert.match(await textOf(page, "#error"), /bad.trace: line 2: id 7 is freed/);
    const huge = join(site.folder, "huge.trace");
    writeFileSync(huge, "");
    truncateSync(huge, 2 ** 30);
    await pick(page, huge);
    assert.match(await textOf(page, "#error"), /larger than the limit/);
    await pick(page, join(ROOT, "docs/images/viewer.png"));
    assert.match(await textOf(page, "#error"), /viewer.png: .*not a trace/);
    const recording = "# tensorheap-trace: 1\na 10 64 0\na 102 64 0\n";
    assert.equal(await textOf(page, "h1"), "rten-minilm.trace");

    await drop(page, "cut.trace", `${recording}# rental 103: {"label":"kv"}\na 103 6`);
    assert.match(await textOf(page, "#warning"), /looks cut off/);
    await drop(page, "empty.trace", "# tensorheap-trace: 1\n");
    assert.deepEqual(await textsOf(page, ".message"), []);
    assert.deepEqual(await holders(page), ["Nothing is live 0 0 B"]);
  });

  test("it fits a phone, where a tap shows a block's details", async (t) => {
    const page = await viewer(t, { url: `${site.url}viewer/`, viewport: PHONE });
    assert.equal(await scrollsSideways(page), false);
    await page.$eval("#chart", (canvas) => canvas.scrollIntoView());
    await page.touchscreen.tap(...(await pointAt(page, 0.32, 0.48)));
    await settled(page);
    assert.match(await textOf(page, "#details"), /Size/);
  });

  test("the page of tensorheap view goes on working after the command has stopped", async (t) => {
    let stop;
    const url = await startView({ after: (kill) => (stop = kill) }, "tests/samples/trace-v1.trace");
    const page = await viewer(t, { url }).finally(stop);
    while (await fetch(url).catch(() => false));
    await click(page, "#compact");
    assert.equal(await textOf(page, "#error"), "");
    await drop(page, "next.trace", "a 0 64 0\n");
    assert.equal(await textOf(page, "h1"), "next.trace");
  });

  test("tensorheap view opens straight on its file, and keeps the view on a reload", async (t) => {
    const page = await viewer(t, { url: await startView(t, "tests/samples/trace-v1.trace") });
    assert.equal(await textOf(page, "h1"), "trace-v1.trace");
    assert.match(await textOf(page, "#warning"), /later events are missing/);
    assert.match((await holders(page))[0], /^weights/);
    assert.deepEqual(await textsOf(page, "a, #samples"), []);
    await press(page, "Home");
    await page.waitForFunction(() => location.hash === "#at=0");
    await page.reload();
    await settled(page);
    assert.match(await textOf(page, "#instant"), /event 0$/);
  });
}
