// What the patched jax-js calls. It is a global, because jax-js may be installed where it cannot
// resolve this package.
import { connect, connectedMemory } from "./backend.js";
import { onnxLoading } from "./onnx-loading.js";
import { BRIDGE_KEY } from "./patch.js";
import { placement } from "./placement.js";
import { observer } from "./tracking.js";

Object.assign(globalThis, {
  [Symbol.for(BRIDGE_KEY)]: { connect, connectedMemory, ...placement, ...observer, ...onnxLoading },
});
