// Describes an ONNX model for `planGraph`. It knows the operators of a BERT encoder, and stops at
// any other. No lifetime is worked out here: it says only what each operator does with its bytes.
import assert from "node:assert/strict";
import { fromBinary } from "@bufbuild/protobuf";
import { ModelProtoSchema, TensorProto_DataType, type NodeProto, type TensorProto } from "onnx-buf";
import type { Dimension, DType, Graph, GraphOp, GraphTensor } from "tensorheap";

type Tensor = GraphTensor<Dimension> & { id: string };

/** A tensor, and its elements if they are whole numbers that are known before the model runs. */
interface Value {
  tensor: Tensor;
  elements?: readonly Dimension[] | undefined;
}

/** What an operator makes. Without a `dtype` it has its first input's. */
interface Result extends Partial<Pick<Tensor, "dtype" | "viewOf">> {
  shape: readonly Dimension[];
  elements?: readonly Dimension[] | undefined;
  /** Its kernel may write over an input of the output's shape. */
  isInPlace?: true;
}

type Rule = (inputs: Value[], node: NodeProto) => Result;

const DTYPES = new Map<number, DType>([
  [TensorProto_DataType.FLOAT, "float32"],
  [TensorProto_DataType.INT64, "int64"],
]);

function dtypeOf(code: number | bigint): DType {
  return DTYPES.get(Number(code)) ?? assert.fail(`ONNX's data type ${code} is not supported`);
}

function attribute({ attribute: all, opType }: NodeProto, name: string) {
  return all.find((one) => one.name === name) ?? assert.fail(`${opType} has no ${name}`);
}

function axesOf(node: NodeProto, rank: number): number[] {
  return attribute(node, "axes").ints.map((axis) => (Number(axis) + rank) % rank);
}

function known({ tensor, elements }: Value): readonly Dimension[] {
  return elements ?? assert.fail(`${tensor.id} is not known before the model runs`);
}

function broadcast(shapes: (readonly Dimension[])[]): Dimension[] {
  const rank = Math.max(...shapes.map(({ length }) => length));
  return Array.from({ length: rank }, (_, axis) => {
    const sizes = new Set(shapes.map((shape) => shape[shape.length - rank + axis] ?? 1));
    const [size = 1, ...others] = [...sizes].filter((one) => one !== 1);
    assert.deepEqual(others, []);
    return size;
  });
}

const elementwise: Rule = (inputs) => ({
  shape: broadcast(inputs.map(({ tensor }) => tensor.shape)),
  isInPlace: true,
});

const RULES: Record<string, Rule> = {
  Add: elementwise,
  Sub: elementwise,
  Mul: elementwise,
  Div: elementwise,
  Pow: elementwise,
  Sqrt: elementwise,
  Erf: elementwise,
  // Each element is read for the last time just before its own result is written.
  Softmax: elementwise,
  Cast: ([{ tensor }], node) => ({ shape: tensor.shape, dtype: dtypeOf(attribute(node, "to").i) }),
  Shape: ([{ tensor }]) => ({ shape: [tensor.shape.length], elements: tensor.shape }),
  Concat: (inputs) => ({ shape: [inputs.flatMap(known).length], elements: inputs.flatMap(known) }),
  Gather: ([data, indices], node) => {
    assert.ok(
      node.attribute.every(({ i }) => i === 0n),
      "only the first axis can be gathered",
    );
    const shape = [...indices.tensor.shape, ...data.tensor.shape.slice(1)];
    return { shape, elements: data.elements && known(indices).map((i) => known(data)[Number(i)]) };
  },
  MatMul: (inputs) => {
    const [a, b] = inputs.map(({ tensor }) => tensor.shape);
    assert.equal(a.at(-1), b.at(-2));
    return { shape: [...broadcast([a.slice(0, -2), b.slice(0, -2)]), a.at(-2)!, b.at(-1)!] };
  },
  ReduceMean: ([{ tensor }], node) => {
    assert.ok(node.attribute.every(({ name, i }) => name !== "keepdims" || i === 1n));
    const axes = axesOf(node, tensor.shape.length);
    return { shape: tensor.shape.map((size, axis) => (axes.includes(axis) ? 1 : size)) };
  },
  Transpose: ([{ tensor }], node) => ({
    shape: attribute(node, "perm").ints.map((axis) => tensor.shape[Number(axis)]),
  }),
  Reshape: ([{ tensor }, shape]) => ({ shape: known(shape), viewOf: tensor.id }),
  Unsqueeze: ([{ tensor, elements }], node) => {
    const shape = [...tensor.shape];
    const rank = shape.length + attribute(node, "axes").ints.length;
    for (const axis of axesOf(node, rank).sort((a, b) => a - b)) shape.splice(axis, 0, 1);
    return { shape, elements, viewOf: tensor.id };
  },
  Slice: ([{ tensor }, ...bounds]) => {
    const [[start], [end], axes, [step]] = bounds.map(known);
    const isPrefix = tensor.shape.slice(0, Number(axes[0])).every((size) => size === 1);
    assert.ok(
      axes.length === 1 && start === 0 && step === 1 && isPrefix,
      "only a prefix is a view",
    );
    return { shape: tensor.shape.with(Number(axes[0]), end), viewOf: tensor.id };
  },
};

function constant(id: string, { dataType, dims, rawData }: TensorProto): Value {
  const tensor: Tensor = { id, dtype: dtypeOf(dataType), shape: dims.map(Number), external: true };
  if (tensor.dtype !== "int64" || dims.length > 1) return { tensor };
  return {
    tensor,
    elements: Array.from(new BigInt64Array(Uint8Array.from(rawData).buffer), Number),
  };
}

const idOf = (name: string) => name.replace(/^\/(encoder\/)?|_output_0$/g, "");

/**
 * `dims` gives each of the model's named dimensions a size, or a name to keep. Arithmetic on shapes
 * is done here and leaves no op. Each other op runs just before its result is first needed.
 */
export function graphOf(onnx: Uint8Array, dims: Record<string, Dimension>): Graph<Dimension> {
  const model = fromBinary(ModelProtoSchema, onnx).graph ?? assert.fail("the file has no graph");
  const values = new Map(model.initializer.map((one) => [one.name, constant(one.name, one)]));
  for (const { name, type } of model.input) {
    assert.ok(type?.value.case === "tensorType");
    const { elemType, shape } = type.value.value;
    const sizes = shape!.dim.map(({ value }) => dims[String(value.value)] ?? Number(value.value));
    values.set(name, { tensor: { id: name, dtype: dtypeOf(elemType), shape: sizes } });
  }

  const makers = new Map<unknown, GraphOp & { kernel: string }>();
  for (const node of model.node) {
    const [name] = node.output;
    const id = idOf(name);
    if (node.opType === "Constant") {
      values.set(name, constant(id, attribute(node, "value").t!));
      continue;
    }
    const rule = RULES[node.opType] ?? assert.fail(`the operator ${node.opType} is not supported`);
    const inputs = node.input.map((input) => values.get(input)!);
    const { elements, isInPlace, ...made } = rule(inputs, node);
    values.set(name, { tensor: { id, dtype: inputs[0].tensor.dtype, ...made }, elements });
    const read = inputs.filter((input) => !input.elements).map(({ tensor }) => tensor);
    const alike = read.filter(({ shape }) => shape.join() === made.shape.join());
    makers.set(id, {
      kernel: node.opType,
      inputs: read.map((tensor) => tensor.id),
      outputs: [id],
      ...(isInPlace && { mayInPlace: alike.map((tensor) => [id, tensor.id] as const) }),
    });
  }

  const [inputs, outputs] = [model.input, model.output].map((all) => all.map(({ name }) => name));
  const needed = new Set<unknown>(inputs);
  const ops: GraphOp[] = [];
  const need = (id: unknown) => {
    if (needed.has(id)) return;
    needed.add(id);
    const op = makers.get(id);
    op?.inputs.forEach(need);
    if (op) ops.push(op);
  };
  outputs.forEach(need);
  const tensors = [...values.values()].map(({ tensor }) => tensor);
  return { tensors: tensors.filter(({ id }) => needed.has(id)), ops, inputs, outputs };
}
