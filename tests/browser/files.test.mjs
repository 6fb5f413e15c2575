import assert from "node:assert/strict";
import { test } from "node:test";
import { ALL_ENGINES, browserMissing, launchChromium, runInPage } from "../support/browsers.mjs";
import { checkFlakyLoads } from "../support/flaky-host.mjs";
import { startHost } from "../support/model-host.mjs";
import { pattern } from "../support/safetensors.mjs";
import { serve } from "../support/server.mjs";

const MIB = 2 ** 20;
const BODY = pattern(33 * MIB);
/** The reads cross from one stored part into the next. */
const OFFSET = 32 * MIB - 1;
const inChromium = { skip: browserMissing("chromium") };

for (const browser of ALL_ENGINES) {
  const options = { skip: browserMissing(browser) };
  test(`a download is kept, and read in a page and a worker of ${browser}`, options, async (t) => {
    const [host, store] = [await startHost(), await startHost()];
    t.after(() => [host, store].forEach(({ close }) => close()));
    for (const server of [host, store]) server.deploy({ "/m": BODY });
    const redirect = (response) => response.writeHead(302, { location: `${store.url}/m` }).end();
    host.fault = ({ path }) => (path === "/gated" ? redirect : undefined);
    host.control = (path, response) => {
      if (path === "/control/down") host.fault = () => 503;
      return path.startsWith("/control/") && response.end(String(host.takeSentBytes()));
    };
    const args = [host.url, OFFSET];
    const { inWorker, ...seen } = await runInPage("/tests/browser/files.page.js", {
      browser,
      args,
    });
    const two = [...BODY.subarray(OFFSET, OFFSET + 2)];
    const counts = { firstBytes: BODY.length, laterBytes: 0 };
    assert.deepEqual(seen, { first: two, gated: two, offline: two, left: [], ...counts });
    assert.deepEqual(inWorker.bytes, [two, two, [98, 99]], String(inWorker));
    assert.ok(inWorker.isFast || browser === "webkit");
    assert.deepEqual([...new Set(store.log.map(({ headers }) => headers["x-key"]))], [undefined]);
  });
}

test("with too little storage, a file is fetched once", inChromium, async (t) => {
  const [host, site, browser] = [await startHost(), await serve(), await launchChromium()];
  t.after(() => Promise.all([host.close(), site.close(), browser.close()]));
  host.deploy({ "/m": BODY });
  const page = await browser.newPage();
  await page.goto(`${site.url}/blank.html`);
  const quota = { origin: site.url, quotaSize: 8 * MIB };
  await (await page.createCDPSession()).send("Storage.overrideQuotaForOrigin", quota);
  const read = async (url, offset) => {
    const [file, target] = [
      await (await import("/pkg/esm/files.js")).openFile(url),
      new Uint8Array(2),
    ];
    await file.read(target, offset);
    return [...target];
  };
  const two = [...BODY.subarray(OFFSET, OFFSET + 2)];
  assert.deepEqual(await page.evaluate(read, `${host.url}/m`, OFFSET), two);
  assert.equal(host.takeSentBytes(), BODY.length);
});

test("whatever the server does, a page gets one version whole, or a typed error", inChromium, () =>
  checkFlakyLoads((...args) => runInPage("/tests/support/flaky-loads.js", { args }), {
    seed: Number(process.env.SEED ?? 2),
    roundCount: 90,
  }),
);
