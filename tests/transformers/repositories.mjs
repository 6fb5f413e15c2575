// Made-up repositories for transformers.js: one layer of attention, as an encoder and as a decoder.
import { model, node, tensor, TYPE, value, weight } from "../onnxruntime/onnx.mjs";
import { EXTERNAL_FILES, SAMPLES, withExternal } from "../onnxruntime/samples.mjs";

const [WORDS, WIDTH, POSITIONS] = [512, 32, 4096];

const integers = (name, dims, ...items) =>
  tensor(name, dims, BigInt64Array.from(items, BigInt), TYPE.int64);
const ids = (name, length = "sequence_length") => value(name, ["batch_size", length], TYPE.int64);
const cache = (prefix, length) =>
  ["key", "value"].map((kind) => value(`${prefix}.0.${kind}`, ["batch_size", 1, length, WIDTH]));

const WEIGHTS = [
  weight("words", [WORDS, WIDTH], 1),
  weight("toKey", [WIDTH, WIDTH], 2),
  weight("toValue", [WIDTH, WIDTH], 3),
  integers("axis1", [1], 1),
];

const projections = [
  node("Unsqueeze", ["x", "axis1"], "query"),
  node("MatMul", ["query", "toKey"], "key"),
  node("MatMul", ["query", "toValue"], "value"),
];

const attention = (key, values, masking = [node("Identity", ["scores"], "masked")]) => [
  node("Transpose", [key], "keyT", { perm: [0, 1, 3, 2] }),
  node("MatMul", ["query", "keyT"], "scores"),
  ...masking,
  node("Softmax", ["masked"], "shares"),
  node("MatMul", ["shares", values], "mixed"),
  node("Squeeze", ["mixed", "axis1"], "attended"),
];

/** The range that `isQuantized` scales by differs between items, as in a real model. */
const encoder = (isQuantized) =>
  model({
    input: [ids("input_ids"), ids("attention_mask")],
    output: [value("last_hidden_state", ["batch_size", "sequence_length", WIDTH])],
    initializer: WEIGHTS,
    node: [
      node("Gather", ["words", "input_ids"], "x"),
      ...projections,
      ...attention("key", "value"),
      ...(isQuantized
        ? [
            node("DynamicQuantizeLinear", ["attended"], ["bytes", "scale", "zero"]),
            node("DequantizeLinear", ["bytes", "scale", "zero"], "last_hidden_state"),
          ]
        : [node("Identity", ["attended"], "last_hidden_state")]),
    ],
  });

/** Its head looks like a decoder's. */
const TAGGER = model({
  input: [ids("input_ids"), ids("attention_mask")],
  output: [value("logits", ["batch_size", "sequence_length", WIDTH])],
  initializer: [...WEIGHTS, weight("bias", [WIDTH], 6)],
  node: [
    node("Gather", ["words", "input_ids"], "x"),
    node("MatMul", ["x", "toKey"], "product"),
    node("Add", ["product", "bias"], "logits"),
  ],
});

const DECODER = model({
  input: [
    ids("input_ids"),
    ids("attention_mask", "total_length"),
    ids("position_ids"),
    ...cache("past_key_values", "past_length"),
  ],
  output: [
    value("logits", ["batch_size", "sequence_length", WORDS]),
    ...cache("present", "total_length"),
  ],
  initializer: [
    ...WEIGHTS,
    weight("positions", [POSITIONS, WIDTH], 4),
    weight("head", [WIDTH, WORDS], 5),
    integers("one", [], 1),
    integers("keyAxes", [2], 1, 2),
    integers("queryAxes", [2], 1, 3),
    tensor("never", [], Float32Array.of(-1e9)),
  ],
  node: [
    node("Gather", ["words", "input_ids"], "word"),
    node("Gather", ["positions", "position_ids"], "position"),
    node("Add", ["word", "position"], "x"),
    ...projections,
    node("Concat", ["past_key_values.0.key", "key"], "present.0.key", { axis: 2 }),
    node("Concat", ["past_key_values.0.value", "value"], "present.0.value", { axis: 2 }),
    ...attention("present.0.key", "present.0.value", [
      node("CumSum", ["attention_mask", "one"], "before", { exclusive: 1 }),
      node("Unsqueeze", ["before", "keyAxes"], "keyAt"),
      node("Unsqueeze", ["position_ids", "queryAxes"], "queryAt"),
      node("Greater", ["keyAt", "queryAt"], "isLater"),
      node("Where", ["isLater", "never", "scores"], "masked"),
    ]),
    node("Add", ["attended", "x"], "hidden"),
    node("MatMul", ["hidden", "head"], "logits"),
  ],
});

const TOKENIZER = {
  "tokenizer_config.json": {
    model_max_length: POSITIONS,
    pad_token: "w0",
    unk_token: "w0",
    chat_template: "{% for message in messages %}{{ message.content }} {% endfor %}",
  },
  "tokenizer.json": {
    added_tokens: [],
    normalizer: null,
    pre_tokenizer: { type: "Whitespace" },
    post_processor: null,
    decoder: { type: "WordPiece", prefix: "##", cleanup: false },
    model: {
      type: "WordPiece",
      unk_token: "w0",
      continuing_subword_prefix: "##",
      vocab: Object.fromEntries(Array.from({ length: WORDS }, (_, id) => [`w${id}`, id])),
    },
  },
};

const BERT = {
  ...TOKENIZER,
  "config.json": { model_type: "bert" },
  "onnx/model.onnx": encoder(false),
  "onnx/model_quantized.onnx": encoder(true),
};
const custom = (bytes) => ({ "config.json": { model_type: "custom" }, "onnx/model.onnx": bytes });

const REPOSITORIES = {
  "made/encoder": BERT,
  "Xenova/all-MiniLM-L6-v2": BERT,
  // Each of these is first loaded by the test that needs it not to be cached.
  ...Object.fromEntries(["flaky", "shared", "full", "aborted"].map((n) => [`made/${n}`, BERT])),
  // The default model of the task "feature-extraction".
  "onnx-community/all-MiniLM-L6-v2-ONNX": BERT,
  "made/decoder": {
    ...TOKENIZER,
    "config.json": {
      model_type: "llama",
      num_hidden_layers: 1,
      num_attention_heads: 1,
      num_key_value_heads: 1,
      hidden_size: WIDTH,
    },
    "generation_config.json": {},
    "onnx/model.onnx": DECODER,
  },
  "made/tagger": { ...BERT, "onnx/model.onnx": TAGGER },
  "made/raw": custom(SAMPLES.raw),
  "made/large": custom(
    model({
      input: [value("x")],
      output: [value("y")],
      initializer: [weight("w", [128, 2 ** 14], 1)],
      node: [node("MatMul", ["x", "w"], "y")],
    }),
  ),
  // What an app's server may answer for a path that it does not have.
  "made/page": custom(Buffer.from('<script type="module" src="/main.js"></script>')),
  "made/cut": custom(SAMPLES.raw.subarray(0, 70_000)),
  "made/escaping": custom(withExternal("../../raw@main/onnx/model.onnx")),
  "made/external": {
    ...custom(withExternal()),
    ...Object.fromEntries(Object.entries(EXTERNAL_FILES).map(([n, b]) => [`onnx/${n}`, b])),
  },
  "made/pair": {
    "config.json": { model_type: "t5" },
    "onnx/encoder_model.onnx": SAMPLES.raw,
    "onnx/decoder_model_merged.onnx": SAMPLES.raw,
  },
};

/** The files of a hub whose `remotePathTemplate` is "{model}@{revision}/", by their paths. */
export const HUB = Object.fromEntries(
  Object.entries(REPOSITORIES).flatMap(([name, files]) =>
    Object.entries(files).map(([file, content]) => [
      `hub/${name}@main/${file}`,
      content instanceof Uint8Array ? content : JSON.stringify(content),
    ]),
  ),
);
