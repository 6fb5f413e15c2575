import type { Graph, GraphOp, GraphTensor } from "tensorheap";

/** An op, with the kernel that runs it and the sizes which that takes. */
export interface Layer extends GraphOp {
  kernel: "convolve" | "add_relu" | "shrink";
  sizes: number[];
}

/** Three stages of a residual network. Each widens the image, adds a residual and halves it. */
export function residualNetwork(): Graph & { ops: Layer[] } {
  const tensors: GraphTensor[] = [];
  const ops: Layer[] = [];
  const tensor = (id: string, shape: number[], lifelong = false) => {
    tensors.push({ id, dtype: "float32", shape, lifelong });
    return id;
  };

  let [side, depth] = [32, 3];
  const convolve = (input: string, name: string, filters: number) => {
    ops.push({
      kernel: "convolve",
      inputs: [input, tensor(`${name}.weights`, [filters, 9 * depth], true)],
      outputs: [tensor(name, [side, side, filters])],
      workspaces: [tensor(`${name}.patches`, [side * side, 9 * depth])],
      sizes: [side, depth, filters],
    });
    depth = filters;
    return name;
  };

  let image = tensor("image", [side, side, depth]);
  for (const [stage, filters] of [8, 16, 32].entries()) {
    const wide = convolve(image, `wide${stage}`, filters);
    const residual = convolve(wide, `residual${stage}`, filters);
    const sum = tensor(`sum${stage}`, [side, side, depth]);
    ops.push({
      kernel: "add_relu",
      inputs: [wide, residual],
      outputs: [sum],
      inPlace: [[sum, residual]],
      sizes: [side * side * depth],
    });
    image = tensor(`small${stage}`, [side / 2, side / 2, depth]);
    ops.push({ kernel: "shrink", inputs: [sum], outputs: [image], sizes: [side, depth] });
    side /= 2;
  }
  return { tensors, ops, inputs: ["image"], outputs: [image] };
}
