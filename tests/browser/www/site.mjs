// The first screen, and the manual that it leads to.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../support/toolchain.mjs";
import { DESKTOP, figuresOf, isOnScreen, PHONE } from "../../support/www.mjs";
import { scrollsSideways, serveDevSite, textOf } from "../../support/www.mjs";

const MANUAL = readdirSync(join(ROOT, "docs"))
  .filter((name) => name.endsWith(".md"))
  .map((name) => `manual/${name.replace(/md$/, "html")}`);

/** Runs in the page. The prose that is in a narrow column, and the pictures whose letters are tiny. */
async function hardToRead() {
  const narrow = [...document.querySelectorAll("td")]
    .filter((cell) => cell.innerText.length > 60 && cell.offsetWidth < 160)
    .map((cell) => cell.innerText);
  for (const image of document.querySelectorAll('main img[src$=".svg"]')) {
    const text = await (await fetch(image.src)).text();
    const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
    const pixels = (svg.getAttribute("font-size") * image.width) / svg.viewBox.baseVal.width;
    if (!(pixels >= 10.9)) narrow.push(image.src);
  }
  return narrow;
}

/** Runs in the page. Follows every link and image that stays on the site. */
async function crawl() {
  const pages = new Map();
  const broken = [];
  async function follow(url, from) {
    const address = url.origin + url.pathname;
    const isNew = !pages.has(address);
    if (isNew) {
      const response = await fetch(address);
      const html = response.headers.get("Content-Type")?.includes("html") ? response.text() : "";
      pages.set(address, response.ok && new DOMParser().parseFromString(await html, "text/html"));
    }
    const page = pages.get(address);
    const id = decodeURIComponent(url.hash.slice(1));
    if (!page || (id && !page.getElementById(id))) return broken.push(`${from}: ${url}`);
    // The reference's generators answer for the links below its front page.
    const isOurs = !/\/reference\/./.test(address);
    for (const link of isNew && isOurs ? page.querySelectorAll("a, img, link") : []) {
      const next = new URL(link.getAttribute("href") ?? link.getAttribute("src"), address);
      if (next.origin === location.origin) await follow(next, address);
    }
  }
  await follow(new URL(location.href));
  return { broken, addresses: [...pages.keys()] };
}

export function siteTests({ site, browser, visit, viewer }) {
  test("the first screen says what tensorheap is, what it gains and how to install it", async (t) => {
    const page = await visit(t, site.url, DESKTOP);
    assert.match(await textOf(page, "h1"), /^tensorheap is a tensor allocator for WebAssembly/);
    assert.match(await textOf(page, "pre"), /^npm install /);
    assert.ok(await page.$eval("figure img", (image) => image.naturalWidth > 0));
    for (const part of ["h1", "figure img", "pre", 'main a[href="./manual/"]']) {
      assert.ok(await isOnScreen(page, part), part);
    }
    const background = await page.$eval("html", (root) => getComputedStyle(root).backgroundColor);
    const isDark = background.match(/\d+/g).every((level) => level < 64);
    assert.equal(isDark, browser === "firefox");
    const filter = await page.$eval("figure img", (image) => getComputedStyle(image).filter);
    assert.equal(filter.includes("invert"), isDark);
  });

  test("every link of the site and of its manual leads somewhere", async (t) => {
    const page = await visit(t, site.url);
    const { broken, addresses } = await page.evaluate(crawl);
    assert.deepEqual(broken, []);
    const paths = [
      "viewer/",
      "demo.html",
      "generate.html",
      "licenses.txt",
      "reference/rust/tensorheap/index.html",
    ];
    for (const path of [...paths, ...MANUAL]) {
      assert.ok(addresses.includes(site.url + path), path);
    }
  });

  test("the built site has the notices of its libraries, and the reference", async () => {
    const text = async (path) => (await fetch(site.url + path)).text();
    assert.match(await text("licenses.txt"), /== @jax-js\/jax [^]*== talc /);
    assert.match(await text("reference/interfaces/tensorheap.Session.html"), /id="zeros"/);
    assert.match(await text("reference/rust/tensorheap/struct.Pool.html"), /method\.stats/);
  });

  test("each kind of page fits a phone", async (t) => {
    const page = await visit(t, site.url, PHONE);
    for (const path of ["", "demo.html", "generate.html", "manual/", ...MANUAL]) {
      await page.goto(site.url + path);
      assert.equal(await scrollsSideways(page), false, path);
      assert.deepEqual(await page.evaluate(hardToRead), [], path);
    }
  });

  test("the development server has the viewer, the manual and its pictures", async (t) => {
    const { url, close } = await serveDevSite();
    const page = await viewer(t, { url: `${url}viewer` }).finally(() => t.after(close));
    assert.equal((await figuresOf(page))["Peak live"], "412.1 MiB");
    await Promise.all([page.waitForNavigation(), page.click("nav a")]);
    assert.equal(await textOf(page, "h1"), "tensorheap");
    await page.goto(`${url}manual`);
    assert.equal(page.url(), `${url}manual/`);
    await page.goto(url);
    assert.ok(await page.$eval("figure img", (image) => image.naturalWidth > 0));
  });
}
