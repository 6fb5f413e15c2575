// What the samples are run on, in Node and in browsers.
export const WIDTH = 128;

/** Both values of `c`, so that both branches run. */
export const FEEDS = [0, 1].map((c) => ({
  x: {
    type: "float32",
    dims: [1, WIDTH],
    data: Float32Array.from({ length: WIDTH }, (_, i) => Math.cos(i)),
  },
  c: { type: "bool", dims: [], data: new Uint8Array([c]) },
}));

export const hungryFeeds = (side, length = 1) => ({
  n: { type: "int64", dims: [2], data: BigInt64Array.of(BigInt(side), BigInt(side)) },
  x: { type: "float32", dims: [length], data: new Float32Array(length) },
});

export const bitsOf = ({ dims, data }) =>
  `${dims}: ${new Uint8Array(data.buffer, data.byteOffset, data.byteLength)}`;

/** Runs a session of `ort`, or without `ort` a model of ours, releases it, and gives its outputs. */
export async function outputsOf(opening, ort, allFeeds = FEEDS, change = (output) => output) {
  const session = await opening;
  const tensor = ([name, feed]) => [
    name,
    ort ? new ort.Tensor(feed.type, feed.data, feed.dims) : feed,
  ];
  const outputs = [];
  try {
    for (const feeds of allFeeds) {
      const results = await session.run(Object.fromEntries(Object.entries(feeds).map(tensor)));
      outputs.push(Object.values(results).map(change).map(bitsOf));
    }
  } finally {
    await session.release();
  }
  return outputs;
}

/** An ORT that does `before(model, options)` at each load, and uses the options that it returns. */
export function intercepted(ort, before) {
  const create = async (model, options) =>
    ort.InferenceSession.create(model, before(model, options) ?? options);
  return { InferenceSession: { create }, Tensor: ort.Tensor };
}

/** External data as an ORT would use it that reads each tensor a second time. */
export const readingTwice = (data) =>
  Object.defineProperties(new Uint8Array(), {
    byteLength: { value: data.byteLength },
    subarray: {
      value(from, to) {
        const first = data.subarray(from, to);
        new Uint8Array(to - from).set(first);
        return data.subarray(from, to);
      },
    },
  });
