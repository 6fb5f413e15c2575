import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Session } from "node:inspector/promises";
import { test } from "node:test";

/** The text from V8's own disassembler. The module is returned so that it outlives the session. */
async function disassemble(bytes) {
  const session = new Session();
  session.connect();
  await session.post("Debugger.enable");
  let scriptId;
  session.on("Debugger.scriptParsed", ({ params }) => {
    if (params.scriptLanguage === "WebAssembly") scriptId = params.scriptId;
  });
  const module = new WebAssembly.Module(bytes);
  const { streamId, chunk } = await session.post("Debugger.disassembleWasmModule", { scriptId });
  const lines = chunk.lines;
  for (let more = streamId !== undefined; more;) {
    const next = await session.post("Debugger.nextWasmDisassemblyChunk", { streamId });
    lines.push(next.chunk.lines.join("\n"));
    more = next.chunk.lines.length > 0;
  }
  session.disconnect();
  return { module, text: lines.join("\n") };
}

test("a stack overflow can strike a quick call only at its entry", async () => {
  const bytes = readFileSync(new URL("../../pkg/tensorheap.wasm", import.meta.url));
  const { module, text } = await disassemble(bytes);
  const functions = text.split(/^ {2}(?=\()/m);
  const names = WebAssembly.Module.exports(module).map(({ name }) => name);
  const reserved = ["quickPage", "quickRelease"];
  const unreserved = names.filter((name) => name.startsWith("quick") && !reserved.includes(name));
  assert.ok(unreserved.length >= 6);
  for (const name of unreserved) {
    const code = functions.find((each) => each.includes(`(export "${name}")`));
    const count = (pattern) => code.match(pattern)?.length ?? 0;
    const panics = count(/^ *call .*\n *unreachable$/gm);
    assert.equal(count(/^ *(return_)?call/gm), panics, `${name} calls a function`);
    assert.equal(count(/global\.set/g), 0, `${name} has a frame on Rust's stack`);
    // V8 leaves out the entry's check of a function without any call, but not that of its loops.
    assert.ok(panics > 0 || count(/^ *loop/gm) === 0, `${name} may overflow in a loop`);
  }
});
