/**
 * ORT cannot load external data inside `If`, `Loop` or `Scan`, where merged decoders keep weights.
 * A subgraph sees the values of the graphs around it, so those tensors move to the top graph.
 */
import { constantsOf, keyOf } from "./constants.js";
import {
  allBytes,
  bytesField,
  childrenOf,
  lastBytes,
  nearest,
  replaceFields,
  type Message,
} from "./message.js";
import { GRAPH, NODE, SPARSE_TENSOR, TENSOR, VALUE_INFO } from "./schema.js";

function listedNames(graph: Message, number: number): string[] {
  return allBytes(graph.runs, number).map((info) => keyOf(lastBytes([info], VALUE_INFO.name)));
}

function definedNames(graph: Message): string[] {
  const defined = graph.children.flatMap((child) => {
    if (child.kind === "node") return allBytes(child.runs, NODE.output);
    const tensors = child.kind === "sparse" ? childrenOf(child, SPARSE_TENSOR.values) : [child];
    return tensors.map(({ runs }) => lastBytes(runs, TENSOR.name));
  });
  return [...listedNames(graph, GRAPH.input), ...defined.map(keyOf)];
}

/**
 * The names that a graph defines twice, or again within a graph that has them. Which of the two a
 * node then gets from ORT does not always follow the scopes, so new names could change the outputs.
 */
function ambiguousNames(top: Message): Set<string> {
  const [ambiguous, inScope] = [new Set([""]), new Set<string>()];
  function visit(graph: Message): void {
    const added = [];
    for (const key of definedNames(graph)) {
      if (inScope.has(key)) ambiguous.add(key);
      else added.push(key);
      inScope.add(key);
    }
    nearest(graph, "graph").forEach(visit);
    for (const key of added) inScope.delete(key);
  }
  visit(top);
  return ambiguous;
}

/**
 * Moves the subgraphs' constants that `isWanted` to `top`. Two branches may use one name, so each
 * gets a new one, made with `tag`, which no name of the model may contain.
 */
export function hoist(top: Message, tag: string, isWanted: (tensor: Message) => boolean): void {
  const subgraphs = nearest(top, "graph");
  if (subgraphs.length === 0) return;
  const ambiguous = ambiguousNames(top);
  /** The new names that are in scope. */
  const renamed = new Map<string, Uint8Array>();

  function visit(graph: Message): void {
    // A subgraph cannot return an outer value.
    const outputs = new Set(listedNames(graph, GRAPH.output));
    const moved = new Map<Message, string>();
    for (const { name, tensor, holder } of constantsOf(graph)) {
      const key = keyOf(name);
      if (ambiguous.has(key) || outputs.has(key) || !isWanted(tensor)) continue;
      const newName = new TextEncoder().encode(`${key}@${tag}-${top.children.length}`);
      tensor.runs.push(bytesField(TENSOR.name, newName));
      top.children.push({ ...tensor, number: GRAPH.initializer });
      renamed.set(key, newName);
      moved.set(holder, key);
    }
    graph.children = graph.children.filter((child) => !moved.has(child));

    for (const node of renamed.size > 0 ? childrenOf(graph, GRAPH.node) : []) {
      replaceFields(node, [NODE.input], ({ value, stored }) => {
        const newName = typeof value !== "number" && renamed.get(keyOf(value));
        return [newName ? bytesField(NODE.input, newName) : stored];
      });
    }
    nearest(graph, "graph").forEach(visit);
    for (const key of moved.values()) renamed.delete(key);
  }
  subgraphs.forEach(visit);
}
