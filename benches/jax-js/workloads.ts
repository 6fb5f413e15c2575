// Two loads on jax-js beside MiniLM. Their weights and inputs are seeded noise, since neither memory
// nor time depends on the values. They know nothing of tensorheap.
import { jit, lax, nn, numpy as np, tree, valueAndGrad } from "@jax-js/jax";

let state = 1;
/** Uniform, and scaled for a layer with `fanIn` inputs. */
function noise(shape: number[], fanIn = 1): np.Array {
  const data = new Float32Array(shape.reduce((a, b) => a * b)).map(() => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return (state / 2 ** 31 - 1) * Math.sqrt(3 / fanIn);
  });
  return np.array(data, { shape });
}

/** Makes the weights, and returns the work, which yields each output. */
export type Workload = () => () => Iterable<np.Array>;

/** The layers of ResNet-18, without its normalisations and its pooling after the first layer. */
const convnet: Workload = () => {
  const layer = (inputs: number, outputs: number, side: number, stride: number) => {
    const filters = noise([outputs, inputs, side, side], inputs * side * side);
    return (x: np.Array) => lax.conv(x, filters.ref, [stride, stride], "SAME");
  };
  const block = (inputs: number, outputs: number) => {
    const stride = outputs / inputs;
    const [first, second] = [layer(inputs, outputs, 3, stride), layer(outputs, outputs, 3, 1)];
    const skip = stride === 1 ? (x: np.Array) => x : layer(inputs, outputs, 1, stride);
    return (x: np.Array) => nn.relu(second(nn.relu(first(x.ref))).add(skip(x)));
  };
  const widths = [64, 64, 64, 128, 128, 256, 256, 512, 512];
  const layers = [
    layer(3, 64, 7, 4),
    ...widths.slice(1).map((width, i) => block(widths[i], width)),
  ];
  const head = noise([512, 1000], 512);
  return function* () {
    const features = layers.reduce((x, apply) => apply(x), noise([1, 3, 224, 224]));
    yield np.matmul(features.mean([2, 3]), head.ref);
  };
};

/** 20 steps of gradient descent on a perceptron of five layers, in batches of 512. */
const training: Workload = () => {
  const widths = [784, 512, 512, 512, 512, 10];
  let weights = widths.slice(1).map((width, i) => noise([widths[i], width], widths[i]));
  const loss = (layers: np.Array[], x: np.Array, y: np.Array) =>
    np.square(layers.reduce((h, w) => np.tanh(np.matmul(h, w)), x).sub(y)).mean();
  const step = jit((layers: np.Array[], x: np.Array, y: np.Array): [np.Array, np.Array[]] => {
    const [value, slopes] = valueAndGrad(loss)(tree.ref(layers), x, y);
    return [value, layers.map((w, i) => w.sub(slopes[i].mul(0.1)))];
  });
  return function* () {
    for (let count = 0; count < 20; count++) {
      const [value, next] = step(weights, noise([512, 784]), noise([512, 10]));
      weights = next;
      yield value;
    }
    yield* weights;
  };
};

export const WORKLOADS = { convnet, training };
