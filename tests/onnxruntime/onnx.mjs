// Builds ONNX models with the protobufjs code that ORT ships, which shares nothing with ours.
import { createRequire } from "node:module";
import { join } from "node:path";
import { installExample } from "../support/toolchain.mjs";

export const PACKAGES = join(installExample("examples/onnxruntime"), "node_modules");
/** The newest ORT that is tested, and the oldest. */
export const VERSIONS = ["onnxruntime-web", "onnxruntime-web-1.22"];

const require = createRequire(PACKAGES);
export const { onnx } = require(
  join(PACKAGES, "onnxruntime-web/lib/onnxjs/ort-schema/protobuf/onnx.js"),
);

export const ortPath = (version) => join(PACKAGES, version, "dist/ort.node.min.js");

export function loadOrt(version = VERSIONS[0]) {
  const ort = require(ortPath(version));
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "fatal";
  return ort;
}

export const TYPE = {
  float32: 1,
  uint8: 2,
  int8: 3,
  int64: 7,
  string: 8,
  bool: 9,
  float16: 10,
  float64: 11,
};

/** Numbers between -1 and 1 that differ with `seed`. */
export const floats = (length, seed) =>
  Float32Array.from({ length }, (_, index) => Math.sin(seed * 1000.5 + index * index));

export const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

export function tensor(name, dims, data, dataType = TYPE.float32) {
  return { name, dims, dataType, rawData: bytesOf(data) };
}

export const weight = (name, dims, seed) =>
  tensor(
    name,
    dims,
    floats(
      dims.reduce((a, b) => a * b, 1),
      seed,
    ),
  );

export function external(name, dims, entries) {
  const externalData = Object.entries(entries).map(([key, value]) => ({ key, value: `${value}` }));
  return { name, dims, dataType: TYPE.float32, dataLocation: 1, externalData };
}

/** A graph's input or output. A dimension that is a string varies. */
export function value(name, dims, elemType = TYPE.float32) {
  const dim = dims?.map((size) =>
    typeof size === "string" ? { dimParam: size } : { dimValue: size },
  );
  return { name, type: { tensorType: { elemType, shape: dim && { dim } } } };
}

function attribute([name, given]) {
  if (typeof given === "number") return { name, type: 2, i: given };
  if (Array.isArray(given)) return { name, type: 7, ints: given };
  return "dataType" in given
    ? { name, type: 4, t: given }
    : { name, type: 5, g: { name, ...given } };
}

export function node(opType, input, output, attributes = {}) {
  return {
    opType,
    input,
    output: [output].flat(),
    attribute: Object.entries(attributes).map(attribute),
  };
}

export function model(graph, more = {}) {
  const fields = { irVersion: 8, opsetImport: [{ version: 17 }], graph: { name: "top", ...graph } };
  return new Uint8Array(onnx.ModelProto.encode({ ...fields, ...more }).finish());
}
