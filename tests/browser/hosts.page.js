import { createPool } from "tensorheap";

const GUESTS = ["index", "slim"].map((name) => `/tests/browser/hosts.${name}.js`);

function nextMessage(port) {
  return new Promise((resolve) => (port.onmessage = ({ data }) => resolve(data)));
}

async function frameOf(html) {
  const frame = Object.assign(document.createElement("iframe"), { srcdoc: html });
  await new Promise((resolve) => ((frame.onload = resolve), document.body.append(frame)));
  return frame.contentWindow;
}

async function inWorklet(guest, wasm) {
  const context = new OfflineAudioContext(1, 128, 44_100);
  await context.audioWorklet.addModule(guest);
  const node = new AudioWorkletNode(context, "tour", { processorOptions: { wasm } });
  const seen = await nextMessage(node.port);
  await context.startRendering();
  return seen;
}

async function underPolicy(policy, guest, wasm) {
  const frame = await frameOf(
    `<meta http-equiv="Content-Security-Policy" content="script-src ${location.origin} ${policy}">` +
      `<script type="module" src="${guest}"></script>`,
  );
  const { port1, port2 } = new MessageChannel();
  frame.postMessage(wasm, "*", [port2]);
  return nextMessage(port1);
}

async function abortFromFrame() {
  const controller = new (await frameOf("")).AbortController();
  const waiting = createPool().root.acquire(1, { signal: controller.signal });
  controller.abort("mine");
  return waiting.catch((reason) => reason);
}

export default async function () {
  const wasm = await (await fetch("/pkg/tensorheap.wasm")).arrayBuffer();
  const both = (run) => Promise.all(GUESTS.map(run));
  return {
    worklet: await both((guest) => inWorklet(guest, wasm)),
    strict: await both((guest) => underPolicy("", guest, wasm)),
    cured: await both((guest) => underPolicy("'wasm-unsafe-eval'", guest, wasm)),
    aborted: await abortFromFrame(),
  };
}
