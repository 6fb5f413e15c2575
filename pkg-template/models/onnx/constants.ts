/** A graph's constants, and the nodes that use them. */
import { allBytes, childrenOf, lastBytes, nearest, type Message } from "./message.js";
import { ATTRIBUTE, GRAPH, NODE, TENSOR } from "./schema.js";

/** Names need not be UTF-8. This encoding tells all bytes apart. */
const BYTES_AS_TEXT = new TextDecoder("latin1");
export const keyOf = (name: Uint8Array): string => BYTES_AS_TEXT.decode(name);

export interface Constant {
  readonly name: Uint8Array;
  readonly tensor: Message;
  /** The initializer or node that defines it. */
  readonly holder: Message;
}

/** A graph's initializers, and its `Constant` nodes, which ORT turns into initializers. */
export function constantsOf(graph: Message): Constant[] {
  return graph.children.flatMap((holder) => {
    const { number, runs, children } = holder;
    if (number === GRAPH.initializer) {
      return { name: lastBytes(runs, TENSOR.name), tensor: holder, holder };
    }
    const tensor = children.length === 1 && childrenOf(children[0], ATTRIBUTE.tensor)[0];
    if (number !== GRAPH.node || !tensor) return [];
    const outputs = allBytes(runs, NODE.output);
    const isConstant =
      keyOf(lastBytes(runs, NODE.opType)) === "Constant" &&
      ["", "ai.onnx"].includes(keyOf(lastBytes(runs, NODE.domain))) &&
      keyOf(lastBytes(children[0].runs, ATTRIBUTE.name)) === "value";
    return isConstant && outputs.length === 1 ? { name: outputs[0], tensor, holder } : [];
  });
}

/** How many inputs of nodes, in the graph and below it, have each name. */
export function countUses(graph: Message, counts = new Map<string, number>()): Map<string, number> {
  for (const node of childrenOf(graph, GRAPH.node)) {
    for (const key of allBytes(node.runs, NODE.input).map(keyOf)) {
      counts.set(key, (counts.get(key) ?? 0) + 1);
    }
  }
  for (const inner of nearest(graph, "graph")) countUses(inner, counts);
  return counts;
}
