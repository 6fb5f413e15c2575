// Patterns of operators for the differential test, and the places in a model where each is put.
// A pattern takes `x` and `ids`, and gives `out`.
import {
  external,
  floats,
  model,
  node,
  tensor,
  TYPE as PLAIN_TYPES,
  value,
  weight,
} from "./onnx.mjs";

const TYPE = { ...PLAIN_TYPES, int4: 22 };

/** Above 256, where ORT's packed and unpacked products begin to sum in different orders. */
export const WIDTH = 320;
export const ROWS = 4160;

const count = (dims) => dims.reduce((a, b) => a * b, 1);
const list = (name, ...values) =>
  tensor(name, [values.length], BigInt64Array.from(values, BigInt), TYPE.int64);
const scalar = (name, number) => tensor(name, [], Float32Array.of(number));
const zero = (name, type) => tensor(name, [], Uint8Array.of(type === TYPE.uint8 ? 128 : 0), type);
const scales = (name, dims) =>
  tensor(
    name,
    dims,
    floats(count(dims), 7).map((number) => (2 + number) / 300),
  );
function integers(name, dims, type) {
  const length = count(dims) / (type === TYPE.int4 ? 2 : 1);
  const bytes = new Uint8Array(length).map((_, index) => Math.imul(index, 0x9e3779b1) >>> 24);
  return tensor(name, dims, bytes, type);
}
const contrib = (...given) => ({ ...node(...given), domain: "com.microsoft" });
const pattern = (nodes, initializer, more) => ({ node: nodes, initializer, ...more });

const SQUARE = [WIDTH, WIDTH];
const TABLE = [ROWS, WIDTH];
const [w, bias, table] = [
  weight("w", SQUARE, 1),
  weight("bias", [WIDTH], 2),
  weight("table", TABLE, 3),
];
const filter = weight("filter", [WIDTH, WIDTH, 1], 4);
const norm = ["gamma", "beta", "mean", "variance"].map((name) => scales(name, [WIDTH]));
const channels = node("Transpose", ["x"], "channels", { perm: [0, 2, 1] });
const quantised = (from, to) => [
  node("QuantizeLinear", [from, "step", "middle"], `${to}8`),
  node("DequantizeLinear", [`${to}8`, "step", "middle"], to),
];
const STEPS = [scalar("step", 0.2), zero("middle", TYPE.uint8)];
const embed = node("Gather", ["table", "ids"], "rows");
const mix = node("Add", ["rows", "x"], "hidden");
const turn = node("Transpose", ["table"], "turned", { perm: [1, 0] });
const dynamic = (from, matrix, to) => [
  node("DynamicQuantizeLinear", [from], ["a8", "aStep", "aZero"]),
  node("Mul", ["aStep", "step"], "steps"),
  node("MatMulInteger", ["a8", matrix, "aZero", "none"], "sums"),
  node("Cast", ["sums"], "wide", { to: TYPE.float32 }),
  node("Mul", ["wide", "steps"], to),
];
const DYNAMIC = [scalar("step", 0.01), zero("none", TYPE.int8)];
const bytesTable = integers("table", TABLE, TYPE.uint8);

/** `hasRows` says that its table stays in the file, and `hasHead` that its logits can be cut. */
export const PATTERNS = {
  "a product": pattern([node("MatMul", ["x", "w"], "out")], [w], { hasHead: true }),
  "a product with a bias": pattern(
    [node("MatMul", ["x", "w"], "p"), node("Add", ["p", "bias"], "out")],
    [w, bias],
    { hasHead: true },
  ),
  "a product with a bias, a residual and a normalisation": pattern(
    [
      node("MatMul", ["x", "w"], "p"),
      node("Add", ["bias", "p"], "q"),
      node("Add", ["q", "x"], "r"),
      node("LayerNormalization", ["r", "gamma", "beta"], "out"),
    ],
    [w, bias, ...norm.slice(0, 2)],
  ),
  "a flat product with a bias": pattern(
    [
      node("Flatten", ["x"], "flat", { axis: 2 }),
      node("MatMul", ["flat", "w"], "p"),
      node("Add", ["p", "bias"], "q"),
      node("Unsqueeze", ["q", "first"], "out"),
    ],
    [w, bias, list("first", 0)],
  ),
  "a scaled product": pattern(
    [node("Mul", ["x", "k"], "h"), node("MatMul", ["h", "w"], "p"), node("Div", ["p", "k"], "out")],
    [w, scalar("k", 0.3)],
    { hasHead: true },
  ),
  "two large products with a tanh Gelu between": pattern(
    [
      node("MatMul", ["x", "up"], "h"),
      ...[
        node("Pow", ["h", "three"], "cube"),
        node("Mul", ["cube", "small"], "term"),
        node("Add", ["h", "term"], "sum"),
      ],
      ...[
        node("Mul", ["sum", "root"], "angle"),
        node("Tanh", ["angle"], "tanh"),
        node("Add", ["tanh", "one"], "gate"),
      ],
      ...[
        node("Mul", ["h", "half"], "halved"),
        node("Mul", ["halved", "gate"], "gelu"),
        node("MatMul", ["gelu", "down"], "out"),
      ],
    ],
    [
      ...[weight("up", [WIDTH, 3072], 1), weight("down", [3072, WIDTH], 2)],
      ...Object.entries({
        three: 3,
        small: 0.044715,
        root: Math.sqrt(2 / Math.PI),
        one: 1,
        half: 0.5,
      }).map((entry) => scalar(...entry)),
    ],
    { hasHead: true },
  ),
  "a product of a Constant": pattern(
    [node("Constant", [], "w", { value: w }), node("MatMul", ["x", "w"], "out")],
    [],
    { hasHead: true },
  ),
  "a convolution": pattern(
    [channels, node("Conv", ["channels", "filter", "bias"], "p"), node("Relu", ["p"], "out")],
    [filter, bias],
  ),
  "a normalised convolution": pattern(
    [
      channels,
      node("Conv", ["channels", "filter"], "p"),
      node("BatchNormalization", ["p", ...norm.map(({ name }) => name)], "out"),
    ],
    [filter, ...norm],
  ),
  "a float convolution between quantisations": pattern(
    [
      channels,
      ...quantised("channels", "a"),
      node("Conv", ["a", "filter"], "p"),
      ...quantised("p", "out"),
    ],
    [filter, ...STEPS],
  ),
  "a product between quantisations": pattern(
    [
      ...quantised("x", "a"),
      node("DequantizeLinear", ["w8", "k", "none"], "w"),
      node("MatMul", ["a", "w"], "p"),
      ...quantised("p", "out"),
    ],
    [integers("w8", SQUARE, TYPE.int8), scalar("k", 0.01), zero("none", TYPE.int8), ...STEPS],
  ),
  ...Object.fromEntries(
    ["int8", "int4"].map((type) => [
      `a product with blocks of ${type}`,
      pattern(
        [
          node("DequantizeLinear", ["few", "k"], "w", { axis: 0, block_size: 32 }),
          node("MatMul", ["x", "w"], "out"),
        ],
        [integers("few", SQUARE, TYPE[type]), scales("k", [WIDTH / 32, WIDTH])],
      ),
    ]),
  ),
  "a dynamically quantised product": pattern(
    [...dynamic("x", "w8", "p"), node("Add", ["p", "bias"], "out")],
    [integers("w8", SQUARE, TYPE.int8), bias, ...DYNAMIC],
    { hasHead: true },
  ),
  "a product of 4 bits": pattern(
    [
      contrib("MatMulNBits", ["x", "w4", "k"], "out", {
        K: WIDTH,
        N: WIDTH,
        bits: 4,
        block_size: 32,
      }),
    ],
    [integers("w4", [WIDTH, WIDTH / 32, 16], TYPE.uint8), scales("k", [WIDTH ** 2 / 32])],
    { hasHead: true },
  ),
  "a table": pattern(
    [embed, mix, node("LayerNormalization", ["hidden", "gamma", "beta"], "out")],
    [table, ...norm.slice(0, 2)],
    { hasRows: true },
  ),
  "a table of reshaped ids": pattern(
    [
      node("Shape", ["ids"], "shape"),
      node("Reshape", ["ids", "shape"], "same"),
      node("Gather", ["table", "same"], "out"),
    ],
    [table],
    { hasRows: true },
  ),
  "a table of bytes": pattern(
    [embed, node("DequantizeLinear", ["rows", "step", "middle"], "out")],
    [bytesTable, ...STEPS],
    { hasRows: true },
  ),
  "a table with a scale for each row": pattern(
    [
      node("DequantizeLinear", ["table", "k"], "all", { axis: 0 }),
      node("Gather", ["all", "ids"], "out"),
    ],
    [bytesTable, scales("k", [ROWS])],
    { hasRows: true },
  ),
  "a table of halves": pattern(
    [node("Cast", ["table"], "all", { to: TYPE.float32 }), node("Gather", ["all", "ids"], "out")],
    [
      tensor(
        "table",
        TABLE,
        new Uint16Array(count(TABLE)).map((_, index) => index % 0x7bff),
        TYPE.float16,
      ),
    ],
    { hasRows: true },
  ),
  "a table of 4 bits": pattern(
    [contrib("GatherBlockQuantized", ["table", "ids", "k"], "out", { block_size: 32 })],
    [integers("table", [ROWS, 2 * WIDTH], TYPE.int4), scales("k", [ROWS, WIDTH / 16])],
    { hasRows: true },
  ),
  "a table of 4 bits in bytes": pattern(
    [contrib("GatherBlockQuantized", ["table", "ids", "k"], "out", { block_size: 32 })],
    [bytesTable, scales("k", [ROWS, WIDTH / 16])],
    { hasRows: true },
  ),
  "a table that is also summed": pattern(
    [
      embed,
      node("ReduceSum", ["table"], "sum", { keepdims: 0 }),
      node("Add", ["rows", "sum"], "out"),
    ],
    [table],
  ),
  "a tied table": pattern(
    [embed, mix, turn, node("MatMul", ["hidden", "turned"], "out")],
    [table],
    { hasRows: true, hasHead: true },
  ),
  "a tied table with a scaled head": pattern(
    [
      embed,
      mix,
      turn,
      node("Mul", ["hidden", "k"], "scaled"),
      node("MatMul", ["scaled", "turned"], "out"),
    ],
    [table, scalar("k", 0.3)],
    { hasRows: true, hasHead: true },
  ),
  "a tied table of bytes": pattern(
    [
      ...[
        node("Gather", ["table", "ids"], "few"),
        node("DequantizeLinear", ["few", "step", "middle"], "rows"),
        mix,
        turn,
      ],
      ...[
        node("DequantizeLinear", ["turned", "step", "middle"], "w"),
        node("MatMul", ["hidden", "w"], "out"),
      ],
    ],
    [bytesTable, ...STEPS],
    { hasRows: true, hasHead: true },
  ),
  "a tied table under Gemm": pattern(
    [
      embed,
      mix,
      node("Flatten", ["hidden"], "flat", { axis: 2 }),
      node("Gemm", ["flat", "table"], "p", { transB: 1 }),
      node("Unsqueeze", ["p", "first"], "out"),
    ],
    [table, list("first", 0)],
    { hasRows: true },
  ),
};

const INPUTS = [
  value("x", ["batch", "length", WIDTH]),
  value("ids", ["batch", "length"], TYPE.int64),
  value("c", [], TYPE.bool),
];
const RESULT = ["first", "second", "third"];
const VERSIONS = {
  irVersion: 10,
  opsetImport: [{ version: 21 }, { domain: "com.microsoft", version: 1 }],
};

function top(nodes, initializer, shape = RESULT) {
  return model(
    { input: INPUTS, output: [value("logits", shape)], node: nodes, initializer },
    VERSIONS,
  );
}
const choice = (branch) =>
  node("If", ["c"], "logits", { then_branch: branch, else_branch: branch });
const atTop = (nodes) =>
  nodes.map((one) => ({
    ...one,
    output: one.output.map((name) => (name === "out" ? "logits" : name)),
  }));

/** Each makes a model of a pattern. */
export const PLACES = {
  "at the top": ({ node: nodes, initializer }) => top(atTop(nodes), initializer),
  "in an If": ({ node: nodes, initializer }) =>
    top([choice({ node: nodes, initializer, output: [value("out")] })]),
  "in an If, with its weights outside": ({ node: nodes, initializer }) =>
    top([choice({ node: nodes, output: [value("out")] })], initializer),
  "in a Loop": ({ node: nodes, initializer }) => {
    const input = [value("turn", [], TYPE.int64), value("go", [], TYPE.bool)];
    const output = [value("again", [], TYPE.bool), value("out")];
    const body = {
      input,
      output,
      initializer,
      node: [node("Identity", ["go"], "again"), ...nodes],
    };
    return top(
      [node("Loop", ["turns", ""], "logits", { body })],
      [{ ...list("turns", 2), dims: [] }],
      null,
    );
  },
  "in a Scan": ({ node: nodes, initializer }) => {
    const body = {
      input: [value("turn", [], TYPE.int64)],
      output: [value("out")],
      initializer,
      node: nodes,
    };
    return top(
      [node("Scan", ["turns"], "logits", { body, num_scan_inputs: 1 })],
      [list("turns", 0, 1)],
      null,
    );
  },
};

/** The pattern between two products, with more weights after them than a small budget holds. */
export function amongOthers({ node: nodes, initializer }) {
  const inner = nodes.map((one) => ({
    ...one,
    input: one.input.map((name) => (name === "x" ? "entered" : name)),
  }));
  const large = [0, 1, 2].map((index) =>
    external(`large${index}`, [WIDTH, 4096], { location: BALLAST.path }),
  );
  const others = large.map(({ name }) => node("MatMul", ["entered", name], `${name}Out`));
  const output = [value("out"), ...others.map((one) => value(one.output[0]))];
  const all = [node("MatMul", ["x", "entry"], "entered"), ...others, ...inner];
  return model(
    {
      input: INPUTS,
      output,
      node: all,
      initializer: [{ ...w, name: "entry" }, ...large, ...initializer],
    },
    VERSIONS,
  );
}
export const BALLAST = { path: "ballast.bin", data: weight("", [WIDTH, 4096], 5).rawData };

export function feedsOf(dims, ids, c = 1) {
  return {
    x: { type: "float32", dims: [...dims, WIDTH], data: floats(count(dims) * WIDTH, 9) },
    ids: { type: "int64", dims, data: BigInt64Array.from(ids, BigInt) },
    c: { type: "bool", dims: [], data: Uint8Array.of(c) },
  };
}

/** ORT has another kernel for a single row. The ids repeat, neighbour, and count from the end. */
export const FEEDS = [feedsOf([1, 1], [5], 0), feedsOf([2, 3], [ROWS - 1, 7, -1, 8, 7, -ROWS])];
