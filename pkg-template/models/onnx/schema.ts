/** The part of onnx.proto that leads to tensors and to the names of values. */

export const MODEL = { irVersion: 1, graph: 7, opsetImport: 8, functions: 25 } as const;
export const FUNCTION = { node: 7 } as const;
export const GRAPH = {
  node: 1,
  initializer: 5,
  input: 11,
  output: 12,
  valueInfo: 13,
  sparseInitializer: 15,
} as const;
export const VALUE_INFO = { name: 1 } as const;
export const NODE = { input: 1, output: 2, opType: 4, attribute: 5, domain: 7 } as const;
export const ATTRIBUTE = {
  name: 1,
  tensor: 5,
  graph: 6,
  tensors: 10,
  graphs: 11,
  sparseTensor: 22,
} as const;
export const SPARSE_TENSOR = { values: 1, indices: 2 } as const;
export const TENSOR = {
  dims: 1,
  dataType: 2,
  segment: 3,
  floatData: 4,
  int32Data: 5,
  stringData: 6,
  int64Data: 7,
  name: 8,
  rawData: 9,
  doubleData: 10,
  uint64Data: 11,
  externalData: 13,
  dataLocation: 14,
} as const;
export const ENTRY = { key: 1, value: 2 } as const;

export const DATA_LOCATION_EXTERNAL = 1;
export const DATA_TYPE = { float: 1, int32: 6, int64: 7, double: 11 } as const;

/** The size of an element, by `TensorProto.DataType`. Strings have none. */
// prettier-ignore
export const ELEMENT_BITS: readonly (number | undefined)[] = [
  undefined, 32, 8, 8, 16, 16, 32, 64, undefined, 8, 16, 64, 32, 64, 64, 128, 16,
  8, 8, 8, 8, 4, 4, 4, 8, 2, 2,
];

export type Kind = "model" | "function" | "graph" | "node" | "attribute" | "sparse" | "tensor";

/** A field that holds a message. Protobuf merges a `single` one that occurs twice. */
export interface Child {
  readonly kind: Kind;
  readonly single?: true;
}

/** The fields that are parsed. Any other is kept as the bytes that it is. */
export const CHILDREN: Record<Kind, Partial<Record<number, Child>>> = {
  model: {
    [MODEL.graph]: { kind: "graph", single: true },
    [MODEL.functions]: { kind: "function" },
  },
  function: { [FUNCTION.node]: { kind: "node" } },
  graph: {
    [GRAPH.node]: { kind: "node" },
    [GRAPH.initializer]: { kind: "tensor" },
    [GRAPH.sparseInitializer]: { kind: "sparse" },
  },
  node: { [NODE.attribute]: { kind: "attribute" } },
  attribute: {
    [ATTRIBUTE.tensor]: { kind: "tensor", single: true },
    [ATTRIBUTE.graph]: { kind: "graph", single: true },
    [ATTRIBUTE.tensors]: { kind: "tensor" },
    [ATTRIBUTE.graphs]: { kind: "graph" },
    [ATTRIBUTE.sparseTensor]: { kind: "sparse", single: true },
  },
  sparse: {
    [SPARSE_TENSOR.values]: { kind: "tensor", single: true },
    [SPARSE_TENSOR.indices]: { kind: "tensor", single: true },
  },
  tensor: {},
};

/** A tensor's fields whose bytes are its elements, just as external data stores them. */
export const PAYLOAD_FIELDS: readonly number[] = [
  TENSOR.rawData,
  TENSOR.floatData,
  TENSOR.doubleData,
];
