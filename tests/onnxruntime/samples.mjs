// Small models, one for each way of storing weights. All take `x` and `c` (see feeds.js).
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { WIDTH } from "./feeds.js";
import { bytesOf, external, floats, model, node, tensor, TYPE, value, weight } from "./onnx.mjs";

export const SQUARE = [WIDTH, WIDTH];
export const MATRIX_BYTES = 4 * WIDTH * WIDTH;
export const ROW = [1, WIDTH];

export const top = (nodes, initializer, more) =>
  model(
    {
      input: [value("x", ROW), value("c", [], TYPE.bool)],
      output: [value("y")],
      node: nodes,
      initializer,
    },
    more,
  );
const scalar = (name, number) => tensor(name, [], new BigInt64Array([BigInt(number)]), TYPE.int64);
const branch = (nodes, initializer) => ({ node: nodes, initializer, output: [value("out")] });
const times = (seed) => branch([node("MatMul", ["x", "w"], "out")], [weight("w", SQUARE, seed)]);
const timesConstant = (seed) =>
  branch([
    node("Constant", [], "k", { value: weight("", SQUARE, seed) }),
    node("MatMul", ["x", "k"], "out"),
  ]);
const choice = (output, then_branch, else_branch) =>
  node("If", ["c"], output, { then_branch, else_branch });
const two = (first, second) =>
  top([node("MatMul", ["x", "a"], "h"), node("MatMul", ["h", "b"], "y")], [first, second]);

/** Convolution, normalisation and a product, all of which ORT fuses or packs. */
function fusable(seed) {
  const positive = (name) =>
    tensor(
      name,
      [256],
      floats(256, seed).map((number) => 2 + number),
    );
  const shape = (name, ...dims) =>
    tensor(name, [dims.length], BigInt64Array.from(dims, BigInt), TYPE.int64);
  return branch(
    [
      node("Reshape", ["x", "image"], "pixels"),
      node("Conv", ["pixels", "kernel"], "convolved"),
      node("BatchNormalization", ["convolved", "scale", "shift", "mean", "variance"], "normal"),
      node("Reshape", ["normal", "row"], "flat"),
      node("MatMul", ["flat", "w"], "product"),
      node("Add", ["product", "bias"], "out"),
    ],
    [
      ...[shape("image", 1, WIDTH, 1, 1), shape("row", 1, 256)],
      ...[weight("kernel", [256, WIDTH, 1, 1], seed), weight("w", [256, 256], seed + 1)],
      ...["shift", "mean", "bias"].map((name, index) => weight(name, [256], seed + 2 + index)),
      ...["scale", "variance"].map(positive),
    ],
  );
}

const loopBody = {
  input: [value("turn", [], TYPE.int64), value("go", [], TYPE.bool), value("row", ROW)],
  output: [value("again", [], TYPE.bool), value("next", ROW)],
  initializer: [weight("w", SQUARE, 5)],
  node: [
    node("Identity", ["go"], "again"),
    node("MatMul", ["row", "w"], "product"),
    choice(
      "next",
      branch([node("MatMul", ["product", "w"], "out")]),
      branch([node("MatMul", ["product", "v"], "out")], [weight("v", SQUARE, 6)]),
    ),
  ],
};

const { node: fusableNodes, initializer: fusableWeights } = fusable(1);
const parts = Array.from({ length: WIDTH }, (_, index) => `part${index}`);

const OLD = { irVersion: 3, opsetImport: [{ version: 8 }] };

export const SAMPLES = {
  raw: two(weight("a", SQUARE, 1), { ...weight("b", SQUARE, 2), dataLocation: 0 }),
  packed: top(
    [
      node("MatMul", ["x", "a"], "h"),
      node("Cast", ["b"], "single", { to: 1 }),
      node("MatMul", ["h", "single"], "y"),
    ],
    [
      { name: "a", dims: SQUARE, dataType: TYPE.float32, floatData: [...floats(WIDTH ** 2, 1)] },
      { name: "b", dims: SQUARE, dataType: TYPE.float64, doubleData: [...floats(WIDTH ** 2, 2)] },
    ],
  ),
  constant: top([
    node("Constant", [], "w", { value: weight("", SQUARE, 1) }),
    node("MatMul", ["x", "w"], "y"),
  ]),
  tied: top(
    [
      node("MatMul", ["x", "w"], "h"),
      node("Transpose", ["w"], "turned"),
      node("MatMul", ["h", "turned"], "y"),
    ],
    [weight("w", SQUARE, 1)],
  ),
  "one name in both branches": top([choice("y", times(1), times(2))]),
  "constant in a branch": top([choice("y", times(1), timesConstant(3))]),
  loop: top([node("Loop", ["turns", "", "x"], "y", { body: loopBody })], [scalar("turns", 3)]),
  fusable: top([...fusableNodes, node("Identity", ["out"], "y")], fusableWeights),
  "fusable in branches": top([choice("y", fusable(1), fusable(9))]),
  "old format": top(
    [node("Constant", [], "w", { value: weight("", SQUARE, 1) }), node("MatMul", ["x", "w"], "y")],
    [],
    OLD,
  ),
  "sizes for shape inference": top(
    [
      node("MatMul", ["x", "w"], "h"),
      node("Split", ["h", "sizes"], parts, { axis: 1 }),
      node("Sum", parts, "y"),
    ],
    [
      weight("w", SQUARE, 1),
      tensor("sizes", [WIDTH], new BigInt64Array(WIDTH).fill(1n), TYPE.int64),
    ],
  ),
  "in a branch of the old format": top([choice("y", timesConstant(1), timesConstant(2))], [], OLD),
  "returned by its branch": top([
    choice("y", branch([node("Constant", [], "out", { value: weight("", SQUARE, 3) })]), times(2)),
  ]),
  "named as an outer one": top(
    [choice("h", times(1), times(3)), node("MatMul", ["h", "w"], "y")],
    [weight("w", SQUARE, 2)],
  ),
};

/** The sample `raw`, with its two weights at `location` and in `data/b 1.bin`. */
export const withExternal = (location = "a.bin") =>
  two(
    external("a", SQUARE, { location, offset: 8, length: MATRIX_BYTES }),
    external("b", SQUARE, { location: "./data/b 1.bin" }),
  );
export const EXTERNAL_FILES = {
  "a.bin": Buffer.concat([new Uint8Array(8), bytesOf(floats(WIDTH ** 2, 1))]),
  "data/b 1.bin": bytesOf(floats(WIDTH ** 2, 2)),
};

/** Fills a matrix of the shape `n`, so that a run needs as much memory as a test wants. */
export const HUNGRY = model({
  input: [value("n", [2], TYPE.int64), value("x", ["length"])],
  output: [value("y")],
  initializer: [weight("w", [512], 1)],
  node: [
    node("ConstantOfShape", ["n"], "ones", { value: tensor("", [1], new Float32Array([1])) }),
    ...["ones", "x", "w"].map((name) => node("ReduceMax", [name], `${name}Max`, { keepdims: 0 })),
    node("Sum", ["onesMax", "xMax", "wMax"], "y"),
  ],
});

export function writeFiles(folder, files) {
  for (const [name, bytes] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), bytes);
  }
  return folder;
}
