// distilgpt2 on the kernels of examples/generate, in a pool far smaller than its weights.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { promisify } from "node:util";
import { tsImport } from "tsx/esm/api";
import { ROOT } from "../support/toolchain.mjs";

const load = (name) => tsImport(`../../examples/generate/${name}.ts`, import.meta.url);
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const { fetchParts } = await load("files");
const { Model } = await load("model");
const { serve } = await load("server");

const { prompt, texts, maxTokens } = JSON.parse(
  read("examples/generate/fixtures/conversations.json"),
);
const { replies } = JSON.parse(read("examples/generate/fixtures/reference.json"));

const MIB = 2 ** 20;
const parts = await fetchParts("distilgpt2");
const model = await Model.load(parts, { prompt, maxBytes: 16 * MIB, takeTurn: setImmediate });
/** The weights' and the prompt's. */
const IDLE_SESSIONS = 2;
const { pool } = model;
const idleBytes = pool.stats().liveBytes;

async function collect(tokens, onToken = () => {}) {
  const all = [];
  for await (const token of tokens) onToken(all.push(token));
  return all;
}

test("conversations that overlap under one budget give the reference's tokens", async () => {
  let mostAtOnce = 0;
  const count = () =>
    (mostAtOnce = Math.max(mostAtOnce, pool.stats().sessionCount - IDLE_SESSIONS));
  const tokens = await Promise.all(
    texts.map((text) => collect(model.generate(text, { maxTokens }), count)),
  );
  assert.deepEqual(
    tokens,
    replies.map(({ tokens }) => tokens),
  );
  assert.ok(mostAtOnce > 1 && mostAtOnce < texts.length, `${mostAtOnce} ran at once`);
  assert.equal(pool.stats().liveBytes, idleBytes);
});

test("a conversation is cancelled while it runs or waits, or left by its reader", async () => {
  const [cancel, reason] = [new AbortController(), new Error("never mind")];
  const start = (text) => model.generate(text, { maxTokens, signal: cancel.signal });
  const all = texts.map((text) => collect(start(text), () => cancel.abort(reason)));
  for (const outcome of await Promise.allSettled(all)) assert.equal(outcome.reason, reason);
  for await (const _ of model.generate(texts[0], { maxTokens })) break;
  assert.deepEqual([pool.stats().liveBytes, pool.stats().sessionCount], [idleBytes, IDLE_SESSIONS]);
});

test("the server streams a reply, frees a client that hangs up, and refuses bad texts", async (t) => {
  const server = serve(model, 6).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  const ask = (text, init) =>
    fetch(`http://127.0.0.1:${server.address().port}/?${new URLSearchParams({ text })}`, init);
  assert.equal(await (await ask(texts[3])).text(), model.decode(replies[3].tokens.slice(0, 6)));

  const hangUp = new AbortController();
  await ask(texts[0], { signal: hangUp.signal });
  hangUp.abort();
  while (pool.stats().sessionCount > IDLE_SESSIONS) await setImmediate();
  assert.equal(pool.stats().liveBytes, idleBytes);

  for (const [words, why] of [
    [0, /0 tokens/],
    [500, /the budget leaves/],
    [2000, /2000 tokens/],
  ]) {
    const response = await ask(" a".repeat(words));
    assert.equal(response.status, 400);
    assert.match(await response.text(), why);
  }
});

test("once the model is unloaded, nothing is live or mapped", () => {
  model.unload();
  assert.deepEqual([pool.stats().liveBytes, pool.stats().mappedBytes], [0, 0]);
  pool.dispose();
});

test("every budget gives the same bits, and reads again only what does not fit", async () => {
  const digests = new Set();
  for (const maxMib of [6, 100, 330]) {
    const hash = createHash("sha256");
    const onLogits = (logits) => hash.update(logits);
    const own = await Model.load(parts, { maxBytes: maxMib * MIB, onLogits });
    const reads = [];
    const note = () => reads.push(own.pool.stats().readBytes / MIB);
    await collect(own.generate(texts[0], { maxTokens: 6 }), note);
    const mostMib = maxMib > 320 ? 0.1 : 312.5 - 0.9 * (maxMib - 3);
    assert.ok(reads[5] - reads[4] <= mostMib, `${reads} in ${maxMib} MiB`);
    assert.ok(own.pool.stats().highWaterBytes <= maxMib * MIB);
    digests.add(hash.digest("hex"));
    own.pool.dispose();
  }
  assert.equal(digests.size, 1);
});

test("the command continues a text of the user's", async () => {
  const args = [
    "--import",
    "tsx",
    "examples/generate/main.ts",
    "--tokens=3",
    "--max-mib=12",
    texts[0].trim(),
  ];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: ROOT });
  assert.ok(stdout.includes(JSON.stringify(model.decode(replies[0].tokens.slice(0, 3)))), stdout);
  assert.match(stdout, /live now 0 B/);
});
