// As on a host that hands over a compiled module, and compiles no bytes itself.
const { readFileSync } = require("node:fs");

const compiled = new WebAssembly.Module(
  readFileSync(require.resolve("tensorheap/tensorheap.wasm")),
);
WebAssembly.Module = new Proxy(WebAssembly.Module, {
  construct() {
    throw new WebAssembly.CompileError("this host compiles no bytes");
  },
});
const slim = require("tensorheap/slim");

slim.init(compiled);
import("./src/exercise.js").then(({ exercise }) => console.log(JSON.stringify(exercise(slim))));
