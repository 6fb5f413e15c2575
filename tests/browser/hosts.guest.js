// Runs in a worklet or a frame: given the module's bytes, it answers with a tour of one entry.
import { tour } from "../support/bare-host.js";

export function serveTour(api) {
  const answer = async (wasm, port) => {
    try {
      api.init?.(wasm);
      port.postMessage(await tour(api));
    } catch ({ code, message }) {
      port.postMessage({ code, message });
    }
  };
  const { AudioWorkletProcessor, registerProcessor } = globalThis;
  if (AudioWorkletProcessor === undefined) {
    return addEventListener("message", ({ data, ports }) => answer(data, ports[0]));
  }
  class Tour extends AudioWorkletProcessor {
    constructor({ processorOptions }) {
      super();
      answer(processorOptions.wasm, this.port);
    }

    process() {
      return false;
    }
  }
  registerProcessor("tour", Tour);
}
