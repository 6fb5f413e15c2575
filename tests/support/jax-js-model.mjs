// A small ONNX model for jax-js, with each kind of tensor that mapping treats differently.
import { create, toBinary } from "@bufbuild/protobuf";
import { ModelProtoSchema } from "onnx-buf";

export const [ROWS, WIDTH, LAYERS] = [4096, 256, 8];
export const TABLE_BYTES = 4 * ROWS * WIDTH;
export const LAYER_BYTES = 4 * WIDTH * WIDTH;

const bytesOf = (array) => new Uint8Array(array.buffer);

function floats(name, dims, seed) {
  const length = dims.reduce((a, b) => a * b, 1);
  const data = Float32Array.from({ length }, (_, i) => Math.sin(seed + i * 0.37 + (i % 1009)) / 8);
  return { name, dims: dims.map(BigInt), dataType: 1, rawData: bytesOf(data) };
}

/**
 * Returns its files by name. It maps `ids` to `y`, and holds twice as many bytes in its table as in
 * its layers. With `external`, every tensor lies in a second file, at an odd offset.
 */
export function modelFiles({ external = false, edit = () => {} } = {}) {
  const order = BigInt64Array.from({ length: WIDTH }, (_, i) => BigInt((i * 7) % WIDTH));
  const layers = Array.from({ length: LAYERS }, (_, i) => floats(`w${i}`, [WIDTH, WIDTH], i));
  const bias = floats("", [WIDTH], 20);
  const initializer = [
    floats("table", [ROWS, WIDTH], 10),
    ...layers,
    { name: "order", dims: [BigInt(WIDTH)], dataType: 7, rawData: bytesOf(order) },
    floats("scale", [], 1),
    floats("unused", [WIDTH, WIDTH], 30),
  ];
  const op = (opType, input, output, attribute) => ({ opType, input, output: [output], attribute });
  const node = [
    op("Gather", ["table", "ids"], "h0"),
    ...layers.flatMap((_, i) => [
      op("MatMul", [`h${i}`, `w${i}`], `m${i}`),
      op("Tanh", [`m${i}`], `h${i + 1}`),
    ]),
    op("Constant", [], "bias", [{ name: "value", type: 4, t: bias }]),
    op("Add", [`h${LAYERS}`, "bias"], "biased"),
    op("Gather", ["biased", "order"], "shuffled", [{ name: "axis", type: 2, i: 1n }]),
    op("Mul", ["shuffled", "scale"], "y"),
  ];
  const parts = [new Uint8Array(3)];
  let offset = 3;
  for (const tensor of external ? [...initializer, bias] : []) {
    const entries = { location: "model.data", offset, length: tensor.rawData.length };
    parts.push(tensor.rawData);
    offset += tensor.rawData.length;
    tensor.externalData = Object.entries(entries).map(([key, value]) => ({
      key,
      value: `${value}`,
    }));
    Object.assign(tensor, { dataLocation: 1, rawData: undefined });
  }
  const graph = { node, initializer, input: [{ name: "ids" }], output: [{ name: "y" }] };
  edit(graph);
  const model = toBinary(
    ModelProtoSchema,
    create(ModelProtoSchema, { irVersion: 8n, opsetImport: [{ version: 17n }], graph }),
  );
  return { "model.onnx": model, ...(external && { "model.data": Buffer.concat(parts) }) };
}
