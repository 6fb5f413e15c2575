// What a user does in the viewer. Each step waits until the page has shown its result.
import { createPool } from "tensorheap";
import { textOf, textsOf } from "../../support/www.mjs";

export const KIB = 2 ** 10;
export const MIB = 2 ** 20;

/** Waits until the file is read, and the frame after that is painted. */
export async function settled(page) {
  await page.waitForSelector('main[aria-busy="false"]');
  await page.evaluate(async () => {
    for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
  });
}

export async function drop(page, name, text) {
  await page.evaluate(
    (fileName, content) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([content], fileName));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    },
    name,
    text,
  );
  await settled(page);
}

export async function pick(page, path) {
  await (await page.$("#file")).uploadFile(path);
  await page.waitForFunction(() => document.querySelector("#file").value === "");
  await settled(page);
}

export async function click(page, selector) {
  await page.click(selector);
  await settled(page);
}

/** Presses the first row of the table of holders that has this text. */
export const clickRow = (page, text) => click(page, `#holders button ::-p-text("${text}")`);

export async function choose(page, selector, value) {
  await page.select(selector, value);
  await settled(page);
}

export async function press(page, ...keys) {
  await page.focus("#chart");
  for (const key of keys) await page.keyboard.press(key);
  await settled(page);
}

/** The point at shares of the canvas, from its top left. */
export async function pointAt(page, x, y) {
  const box = await (await page.$("#chart")).boundingBox();
  return [Math.round(box.x + x * box.width), Math.round(box.y + y * box.height)];
}

export async function detailsAt(page, x, y) {
  await page.mouse.move(...(await pointAt(page, x, y)));
  await settled(page);
  return textOf(page, "#details");
}

export const picture = (page) => page.$eval("#chart", (canvas) => canvas.toDataURL());
export const holders = (page) => textsOf(page, "#holders tr");

/**
 * The trace and the last snapshot of a server with 60 weights, which calls `handle(session, pool,
 * number)` for each of 50 requests. A request's session stays open unless `handle` closes it.
 */
export function served(handle, options) {
  const pool = createPool(options);
  const recording = pool.record();
  for (let i = 0; i < 60; i++) pool.root.empty("uint8", [MIB - i * KIB], { label: `weight ${i}` });
  for (let number = 1; number <= 50; number++) {
    handle(pool.session({ label: `request ${number}` }), pool, number);
  }
  const files = { trace: recording.stop(), snapshot: JSON.stringify(pool.snapshot()) };
  pool.dispose();
  return files;
}

/** Each request uses some scratch memory, and leaves an embedding in its session. */
export function leakyRequest(session) {
  const scratch = session.empty("uint8", [2 * MIB], { label: "scratch" });
  session.empty("uint8", [256 * KIB], { label: "embedding" });
  scratch.release();
}
