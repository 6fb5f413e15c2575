// The download cache, against a server of our own.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import { createPool } from "tensorheap";
import { clearCache, openFile } from "tensorheap/files";
import { loadSafetensors, mapSafetensors } from "tensorheap/safetensors";
import { inAHurry } from "../support/hurry.js";
import { shardedModel, startHost } from "../support/model-host.mjs";
import { CACHE, cachedBytes, cachedNames } from "../support/own-cache.mjs";
import { pattern, save } from "../support/safetensors.mjs";

const MIB = 2 ** 20;
const FAILED = { code: "READ_FAILED" };

async function setUp(t, settings) {
  await clearCache();
  const host = await startHost(settings);
  t.after(host.close);
  return host;
}

async function bytesAt(url, options) {
  const file = await openFile(url, options);
  const bytes = Buffer.alloc(file.sizeBytes);
  file.readSync(bytes, 0);
  await file.close();
  return bytes;
}
const textAt = async (...args) => String(await bytesAt(...args));

async function versionsAt(url, options) {
  const tensors = await loadSafetensors(createPool().root, url, options);
  return [...new Set([...tensors.values()].flatMap(({ data }) => [data[0], data.at(-1)]))];
}

for (const validators of ["strong", "weak", "date", "none"]) {
  test(`with ${validators} validators a change is seen, and the copy stands in offline`, async (t) => {
    const host = await setUp(t, { validators });
    for (const version of [1, 2]) {
      host.deploy(shardedModel(version));
      assert.deepEqual(await versionsAt(`${host.url}/index.json`), [version]);
    }
    host.takeSentBytes();
    assert.deepEqual(await versionsAt(`${host.url}/index.json`), [2]);
    assert.equal(host.takeSentBytes() > 0, validators === "none");
    assert.ok(cachedBytes() < 250_000, "the first version is gone");
    host.close();
    assert.deepEqual(await inAHurry(() => versionsAt(`${host.url}/index.json`)), [2]);
  });

  test(`with ${validators} validators, shards do not mix whenever the server changes`, async (t) => {
    const host = await setUp(t, { validators });
    for (let changeAt = 1; changeAt < 10; changeAt++) {
      await clearCache();
      host.deploy(shardedModel(1));
      let count = 0;
      host.fault = () => void (count++ === changeAt && host.deploy(shardedModel(2)));
      assert.equal((await versionsAt(`${host.url}/index.json`)).length, 1, `at ${changeAt}`);
    }
  });
}

test("an update that fails in one file leaves the stored version whole", async (t) => {
  const host = await setUp(t);
  const load = () => inAHurry(() => versionsAt(`${host.url}/index.json`));
  host.deploy(shardedModel(1));
  await versionsAt(`${host.url}/index.json`);
  host.deploy(shardedModel(2));
  for (const fault of [429, 503, "reset", "silent", { cutAt: 0 }]) {
    host.fault = ({ path }) => (path === "/c.safetensors" ? fault : undefined);
    assert.deepEqual(await load(), [1]);
  }
  for (const status of [401, 403, 404, 410]) {
    host.fault = ({ path }) => (path === "/c.safetensors" ? status : undefined);
    const message = new RegExp(`c.safetensors": HTTP ${status}`);
    await assert.rejects(versionsAt(`${host.url}/index.json`), { ...FAILED, message });
  }
  host.fault = undefined;
  host.deploy({ "/c.safetensors": "<html>Sign in</html>" });
  await assert.rejects(versionsAt(`${host.url}/index.json`), /a web page/);
  host.fault = () => 500;
  assert.deepEqual(await load(), [1]);
});

test("one 429 is tried again", async (t) => {
  const host = await setUp(t);
  host.deploy({ "/m": "old" });
  await textAt(`${host.url}/m`);
  host.deploy({ "/m": "new" });
  const faults = [429];
  host.fault = () => faults.pop();
  assert.equal(await textAt(`${host.url}/m`), "new");
});

test("a file that is fresh needs no request, unless a redirect led to it", async (t) => {
  const host = await setUp(t, { headers: { "cache-control": "max-age=3600, immutable" } });
  host.deploy({ "/new": "two" });
  host.deploy({ "/old": "one" });
  await textAt(`${host.url}/old`);
  host.log.length = 0;
  assert.deepEqual([await textAt(`${host.url}/old`), host.log], ["one", []]);
  for (const [location, text] of Object.entries({ "/old": "one", "/new": "two" })) {
    const redirect = (response) => response.writeHead(302, { location }).end();
    host.fault = ({ path }) => (path === "/latest" ? redirect : undefined);
    assert.equal(await textAt(`${host.url}/latest`), text);
  }
});

test("what may not be stored, or belongs to a user whom we cannot tell, is not kept", async (t) => {
  const host = await setUp(t);
  for (const headers of [
    { "cache-control": "private, no-store" },
    { vary: "Cookie" },
    { vary: "*" },
  ]) {
    host.headers = {};
    host.deploy({ "/m": "public" });
    await textAt(`${host.url}/m`);
    host.headers = headers;
    host.deploy({ "/m": "private" });
    assert.equal(await textAt(`${host.url}/m`), "private");
    assert.deepEqual(cachedNames(), []);
  }
  host.headers = {};
  await textAt(`${host.url}/m`, { cache: false });
  assert.deepEqual(cachedNames(), []);
});

test("siblings get the query, and lie beside the address that was asked for", async (t) => {
  const host = await setUp(t);
  const seventh = Object.entries(shardedModel(7)).map(([path, body]) => [
    `${path}?revision=7`,
    body,
  ]);
  host.deploy({ ...shardedModel(1), ...Object.fromEntries(seventh) });
  host.deploy({ "/store/abc": shardedModel(1)["/index.json"].replaceAll(':"a.', ':"./a.') });
  const redirect = (response) => response.writeHead(302, { location: "/store/abc" }).end();
  host.fault = ({ path }) => (path === "/index.json" ? redirect : undefined);
  assert.deepEqual(await versionsAt(`${host.url}/index.json?revision=7`), [7]);
  assert.deepEqual(await versionsAt(`${host.url}/index.json`), [1]);
});

test("an index that was fetched before a change is not joined to the later shards", async (t) => {
  const host = await setUp(t);
  host.deploy(shardedModel(1));
  const index = await fetch(`${host.url}/index.json`);
  host.deploy({ ...shardedModel(2), "/index.json": `${shardedModel(2)["/index.json"]} ` });
  await assert.rejects(versionsAt(index), { ...FAILED, message: /changed/ });
});

test("a broken download goes on where it was, in this load and in the next", async (t) => {
  const [host, body] = [await setUp(t), Buffer.from(pattern(5 * MIB))];
  host.deploy({ "/m": body });
  const faults = [{ cutAt: MIB }, { cutAt: MIB }, 503, 503, 503];
  host.fault = () => faults.shift();
  await assert.rejects(bytesAt(`${host.url}/m`), { ...FAILED, message: /cut off at byte/ });
  faults.length = 0;
  assert.ok(body.equals(await bytesAt(`${host.url}/m`)));
  const { headers } = host.log.at(-1);
  assert.match(`${headers.range} ${headers["if-range"]}`, /^bytes=[1-9]\d+- "\w+"$/);
  assert.ok(host.log.at(-1).sentBytes < 4.5 * MIB);
});

for (const settings of [{ hasRanges: false }, { validators: "weak" }, { validators: "none" }, {}]) {
  test(`bytes of two versions are never joined, with ${JSON.stringify(settings)}`, async (t) => {
    const host = await setUp(t, settings);
    host.deploy({ "/m": Buffer.alloc(MIB, 1) });
    host.fault = () => {
      if (host.log.length === 1) return { cutAt: MIB / 2 };
      host.deploy({ "/m": Buffer.alloc(MIB, 2) });
    };
    assert.ok(Buffer.alloc(MIB, 2).equals(await bytesAt(`${host.url}/m`)));
  });
}

test("a download whose process was killed goes on too, and leaves nothing stray", async (t) => {
  const [host, body] = [await setUp(t), Buffer.from(pattern(4 * MIB))];
  host.deploy({ "/m": body });
  host.fault = () => ({ stallAt: 3 * MIB });
  const code = `require("tensorheap/files").openFile("${host.url}/m")`;
  const child = spawn(process.execPath, ["--input-type=commonjs", "-e", code], {
    stdio: "inherit",
  });
  while (cachedBytes() < 3 * MIB && child.exitCode === null) await setTimeout(20);
  child.kill("SIGKILL");
  await once(child, "exit");
  host.fault = undefined;
  host.takeSentBytes();
  assert.ok(body.equals(await bytesAt(`${host.url}/m`)));
  assert.ok(host.takeSentBytes() < 1.1 * MIB);
  assert.deepEqual(
    cachedNames().filter((name) => !/\.(part|json)$/.test(name)),
    [],
  );
});

test("a stall is tried again, and is then an error", async (t) => {
  const host = await setUp(t);
  host.deploy({ "/m": "some bytes" });
  const faults = ["silent", { stallAt: 4 }];
  host.fault = () => faults.shift();
  assert.equal(await inAHurry(() => textAt(`${host.url}/m`)), "some bytes");
  host.fault = () => "silent";
  const stalled = inAHurry(() => textAt(`${host.url}/other`));
  await assert.rejects(stalled, { ...FAILED, message: /sent nothing/ });
});

test("an abort ends a download with its reason, and keeps what has arrived", async (t) => {
  const [host, stop] = [await setUp(t), new AbortController()];
  host.deploy({ "/m": pattern(2 * MIB) });
  host.fault = () => ({ stallAt: MIB });
  const onProgress = ({ loadedBytes }) => loadedBytes === MIB && stop.abort("enough");
  await assert.rejects(openFile(`${host.url}/m`, { signal: stop.signal, onProgress }), /enough/);
  host.fault = undefined;
  host.takeSentBytes();
  await bytesAt(`${host.url}/m`);
  assert.equal(host.takeSentBytes(), MIB);
});

test("headers and fetch serve all files, and credentials reach no other origin", async (t) => {
  const [host, store] = [await setUp(t), await setUp(t)];
  const headers = { Authorization: "Bearer token-one", "X-Api-Key": "key-of-mine" };
  for (const server of [host, store]) server.deploy(shardedModel(1));
  host.fault = ({ path, headers }) => {
    if (headers["x-api-key"] !== "key-of-mine" || !headers.authorization) return 401;
    const location = { "/a.safetensors": store.url + path, "/old.json": "/index.json" }[path];
    return location && ((response) => response.writeHead(307, { location }).end());
  };
  let fetchCount = 0;
  const options = { headers, fetch: (...args) => (fetchCount++, fetch(...args)) };
  assert.deepEqual(await versionsAt(`${host.url}/old.json`, options), [1]);
  assert.equal(fetchCount, host.log.length + store.log.length);
  assert.doesNotMatch(inspect(store.log.map(({ headers }) => headers)), /token-one|key-of-mine/);
  assert.ok(store.takeSentBytes() > 0 && host.takeSentBytes() > 0);
  await versionsAt(`${host.url}/old.json`, options);
  assert.equal(store.takeSentBytes() + host.takeSentBytes(), 0);

  host.close();
  const asOther = () => versionsAt(`${host.url}/old.json`, { headers: { Authorization: "other" } });
  await assert.rejects(inAHurry(asOther), FAILED);
});

test("passwords and tokens are sent, but appear in no error and no stored file", async (t) => {
  const host = await setUp(t);
  host.deploy({ "/m": "bytes" });
  const url = (path) => `${host.url.replace("//", "//user:SECRET1@")}${path}?token=SECRET2`;
  const headers = { "X-Key": "SECRET3" };
  assert.equal(await textAt(url("/m"), { headers }), "bytes");
  assert.equal(host.log[0].headers.authorization, `Basic ${btoa("user:SECRET1")}`);
  const stored = cachedNames().map((name) => name + fs.readFileSync(join(CACHE, name)));
  assert.doesNotMatch(stored.join(), /SECRET/);

  const quoting = async (...args) => assert.fail(inspect(args));
  for (const args of [
    [url("/absent")],
    [url("/absent"), { fetch: quoting, headers }],
    ["http://user:SECRET1@bad host/m?token=SECRET2"],
    [url("/m"), { headers: { "X-Key": "SECRET\n3" } }],
  ]) {
    const error = await inAHurry(() => openFile(...args)).catch((error) => error);
    assert.match(error.code, /READ_FAILED|INVALID_ARGUMENT/);
    assert.doesNotMatch(inspect(error), /SECRET/);
  }
});

test("cacheKey keeps a model whose signed address changes", async (t) => {
  const host = await setUp(t);
  host.deploy({ "/m": "bytes" });
  await textAt(`${host.url}/m?signature=1`, { cacheKey: "model" });
  host.takeSentBytes();
  assert.equal(await textAt(`${host.url}/m?signature=2`, { cacheKey: "model" }), "bytes");
  assert.deepEqual([host.log[0].query, host.takeSentBytes()], ["?signature=2", 0]);
  host.deploy({ "/signature-3/m": "bytes", "/other": "other" });
  host.headers = { "cache-control": "max-age=3600" };
  await textAt(`${host.url}/signature-3/m`, { cacheKey: "model" });
  assert.equal(host.takeSentBytes(), 0);
  assert.equal(await textAt(`${host.url}/other`, { cacheKey: "model" }), "other");
});

test("integrity refuses a damaged download, and mends a damaged copy", async (t) => {
  const host = await setUp(t, { headers: { "cache-control": "max-age=3600" } });
  const digest = (body, encoding) => `sha256-${createHash("sha256").update(body).digest(encoding)}`;
  const options = { integrity: digest("right", "base64") };
  host.deploy({ "/m": "wrong" });
  await assert.rejects(textAt(`${host.url}/m`, options), { ...FAILED, message: /integrity/ });
  assert.deepEqual(cachedNames(), []);
  host.deploy({ "/m": "right" });
  assert.equal(await textAt(`${host.url}/m`, options), "right");
  fs.writeFileSync(
    join(
      CACHE,
      cachedNames().find((name) => name.endsWith(".part")),
    ),
    "rigkt",
  );
  assert.equal(await textAt(`${host.url}/m`, options), "right");

  const files = shardedModel(1);
  host.deploy(files);
  const digests = Object.entries(files).map(([path, body]) => [path.slice(1), digest(body, "hex")]);
  const load = (list) =>
    versionsAt(`${host.url}/index.json`, { integrity: Object.fromEntries(list) });
  assert.deepEqual(await load(digests), [1]);
  assert.ok(!cachedNames().some((name) => name.endsWith(".use")), "its files are closed");
  const ofIndex = { integrity: digests.at(-1)[1] };
  await assert.rejects(versionsAt(`${host.url}/index.json`, ofIndex), /has one digest/);
  await assert.rejects(load(digests.slice(1)), /no digest for "a.safetensors"/);
  await assert.rejects(
    load([...digests, ["b.safetensors", options.integrity]]),
    /b.safetensors.*integrity/,
  );
});

test("the least recently used model that is not in use is evicted, whole", async (t) => {
  const [host, cache] = [await setUp(t), { maxBytes: 3.5 * MIB }];
  const names = ["held", "idle", "used", "new"];
  host.deploy(Object.fromEntries(names.map((name) => [`/${name}`, Buffer.alloc(MIB, name)])));
  const held = await openFile(`${host.url}/held`, { cache });
  for (const name of ["used", "idle", "used", "new"]) {
    await setTimeout(5);
    await bytesAt(`${host.url}/${name}`, { cache });
  }
  assert.ok(cachedBytes() <= cache.maxBytes);
  await held.close();
  host.takeSentBytes();
  for (const name of ["held", "used", "new"]) await bytesAt(`${host.url}/${name}`, { cache });
  assert.equal(host.takeSentBytes(), 0);
});

test("a file that the cache has no room for is fetched once, and evicts nothing", async (t) => {
  const [host, cache, body] = [await setUp(t), { maxBytes: MIB }, Buffer.from(pattern(2 * MIB))];
  host.deploy({ "/small": "small", "/large": body });
  await bytesAt(`${host.url}/small`, { cache });
  host.takeSentBytes();
  assert.ok(body.equals(await bytesAt(`${host.url}/large`, { cache })));
  await bytesAt(`${host.url}/small`, { cache });
  assert.equal(host.takeSentBytes(), body.length);
});

test("a disk that fills up costs no second download, or is a typed error", async (t) => {
  const [host, body] = [await setUp(t), Buffer.from(pattern(2 * MIB))];
  host.deploy({ "/m": body, "/other": body });
  const { writeSync } = fs.default;
  let [count, isFull] = [0, () => ++count === 3];
  t.mock.method(fs.default, "writeSync", (descriptor, ...rest) => {
    if (descriptor > 2 && isFull()) throw new Error("ENOSPC: no space left on device, write");
    return writeSync(descriptor, ...rest);
  });
  assert.ok(body.equals(await bytesAt(`${host.url}/m`)));
  assert.deepEqual([count > 3, host.takeSentBytes()], [true, body.length]);
  isFull = () => true;
  await assert.rejects(bytesAt(`${host.url}/other`), {
    ...FAILED,
    message: /could not store.*ENOSPC/,
  });
});

test("clearCache spares an open file until it is closed, and the old cache leaves nothing", async (t) => {
  const host = await setUp(t);
  const old = "ab".repeat(32);
  for (const name of [old, `${old}.json`, `${old}.1-2.partial`])
    fs.writeFileSync(join(CACHE, name), "");
  host.deploy({ "/m": "bytes" });
  const [file, target] = [await openFile(`${host.url}/m`), Buffer.alloc(5)];
  assert.deepEqual(
    cachedNames().filter((name) => name.startsWith(old)),
    [],
  );
  await clearCache();
  await file.read(target, 0);
  await file.close();
  assert.deepEqual([String(target), cachedNames()], ["bytes", []]);
});

test("a cache that was damaged from outside costs only a download", async (t) => {
  const [host, body] = [await setUp(t), Buffer.from(pattern(MIB))];
  host.deploy({ "/m": body });
  for (const [ending, damage] of [
    [".part", (path) => fs.truncateSync(path, 1000)],
    [".part", (path) => fs.appendFileSync(path, "more")],
    [".part", (path) => fs.rmSync(path)],
    [".json", (path) => fs.writeFileSync(path, '{"whole":')],
  ]) {
    await clearCache();
    await bytesAt(`${host.url}/m`);
    damage(
      join(
        CACHE,
        cachedNames().find((name) => name.endsWith(ending)),
      ),
    );
    assert.ok(body.equals(await bytesAt(`${host.url}/m`)));
  }
});

for (const loader of [loadSafetensors, mapSafetensors]) {
  test(`${loader.name} downloads only what its filter wants, and that once`, async (t) => {
    const host = await setUp(t);
    const tensors = [0, 1, 2, 3, 4].map((n) => [`t${n}`, "U8", [MIB], pattern(MIB, n)]);
    host.deploy({ "/m": save(tensors) });
    const load = async (...wanted) => {
      const filter = (name) => wanted.includes(Number(name[1]));
      const session = createPool().session();
      const loaded = await loader(session, `${host.url}/m`, { filter });
      for (const n of wanted) {
        const tensor = loaded.get(`t${n}`);
        assert.ok(Buffer.from(tensors[n][3]).equals(tensor.data ?? tensor.pin().data));
      }
      // A mapped file stays in the cache while it is open, where later tests would count it.
      session.close();
      await setTimeout();
      return Math.round((10 * host.takeSentBytes()) / MIB) / 10;
    };
    assert.deepEqual([await load(1, 3), await load(1, 3), await load(0, 1, 4)], [2, 0, 2]);
    host.hasRanges = false;
    assert.equal(await load(2), 5);
  });
}

test("a load with no descriptor to spare does not cost the stored copy", async (t) => {
  const host = await setUp(t);
  host.deploy({ "/m": "bytes" });
  await textAt(`${host.url}/m`);
  host.close();
  for (const method of ["openSync", "readFileSync"]) {
    const { mock } = t.mock.method(fs.default, method, () => assert.fail("EMFILE"));
    await assert.rejects(
      inAHurry(() => textAt(`${host.url}/m`)),
      FAILED,
    );
    mock.restore();
    assert.equal(await textAt(`${host.url}/m`), "bytes");
  }
});

test("loads of one model at the same time all get it", async (t) => {
  const host = await setUp(t);
  host.deploy(shardedModel(3));
  const loads = [1, 2, 3].map(() => versionsAt(`${host.url}/index.json`));
  assert.deepEqual(await Promise.all(loads), [[3], [3], [3]]);
  host.takeSentBytes();
  await versionsAt(`${host.url}/index.json`);
  assert.deepEqual([host.takeSentBytes(), cachedBytes() < 250_000], [0, true]);
});
