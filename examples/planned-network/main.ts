// npm run example:planned-network
// One network of Rust kernels (src/lib.rs), run from a bound plan and then with separate rentals.
import assert from "node:assert/strict";
import { instantiate, planGraph, type GraphTensor, type Session, type Tensor } from "tensorheap";
import { buildKernels } from "../shared/cargo.js";
import { residualNetwork, type Layer } from "./network.js";

type Kernels = Record<Layer["kernel"], (...args: number[]) => void>;
type Rent = (tensor: GraphTensor) => Tensor<"float32">;

const bytes = buildKernels(import.meta.url, "network_kernels");
const network = residualNetwork();

/** Runs the network in a new pool, on made-up pixels and weights. */
async function infer(maxBytes: number, renter: (session: Session) => Rent) {
  const { pool, exports: kernels } = await instantiate<Kernels>(bytes, { maxBytes });
  const output = pool.run((session) => {
    const rent = renter(session);
    const tensors = new Map(network.tensors.map((tensor) => [tensor.id, rent(tensor)]));
    network.tensors.forEach(({ id, lifelong }, seed) => {
      if (!lifelong && !network.inputs.includes(id)) return;
      const { data } = tensors.get(id)!;
      data.set(data.map((_, index) => Math.sin((seed + index) ** 2) / 4));
    });
    for (const { kernel, inputs, outputs, workspaces = [], sizes } of network.ops) {
      const addresses = [...inputs, ...outputs, ...workspaces].map((id) => tensors.get(id)!.ptr);
      kernels[kernel](...addresses, ...sizes);
    }
    return tensors.get(network.outputs[0])!.copy();
  });
  const { highWaterBytes } = pool.stats();
  pool.dispose();
  return { output, highWaterBytes };
}

// The need is known before anything runs, and a pool of exactly that size is enough.
const plan = planGraph(network);
const planned = await infer(plan.size, (session) => {
  const binding = session.bind(plan);
  return ({ id, shape }) => binding.get(id, "float32", shape);
});
const separate = await infer(
  2 ** 24,
  (session) => (tensor) => session.empty("float32", tensor.shape),
);

assert.ok(planned.output.every(Number.isFinite) && new Set(planned.output).size > 100);
assert.deepEqual(planned.output, separate.output);
console.log(`the ${planned.output.length} outputs of ${network.ops.length} kernels are identical`);
console.log(`from a plan: ${planned.highWaterBytes} B (lower bound ${plan.lowerBound} B)`);
console.log(`every tensor rented apart: ${separate.highWaterBytes} B`);
