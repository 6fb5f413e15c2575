import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as slim from "tensorheap/slim";
import { exercise } from "./src/exercise.js";

assert.throws(() => slim.createPool(), { code: "UNSUPPORTED", message: /init\(\)/ });
assert.throws(() => slim.init(new Uint8Array(8)), { code: "INVALID_ARGUMENT" });
slim.init(readFileSync(new URL(import.meta.resolve("tensorheap/tensorheap.wasm"))));
console.log(JSON.stringify(exercise(slim)));
