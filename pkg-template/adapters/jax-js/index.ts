import { connect, connectedMemory } from "./backend.js";
import { BRIDGE_KEY } from "./patch.js";
import { placement } from "./placement.js";
import { observer } from "./tracking.js";

// A global, because jax-js may be installed where it cannot resolve this package.
Object.assign(globalThis, {
  [Symbol.for(BRIDGE_KEY)]: { connect, connectedMemory, ...placement, ...observer },
});

export { configure, getPool, type JaxPoolOptions } from "./backend.js";
export { keep, track, type JaxArray } from "./tracking.js";
