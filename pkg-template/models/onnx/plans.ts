/** How a model is to be loaded. src/onnx/plan.rs decides that, and documents these fields. */
import { judging, newPasses } from "./module.js";
import type { InFile, Outline } from "./outline.js";
import type { Range } from "./ranges.js";

/** All that a wasm memory can hold. ORT also refuses external data that ends past it. */
export const MAX_MEMORY_BYTES = 2 ** 32;

export interface Settings {
  readonly keepsFiles: boolean;
  readonly isOptimised: boolean;
  readonly lastLogits: boolean;
  readonly maxBytes?: number;
  readonly keepsNothing?: boolean;
  readonly otherCount?: number;
}

export interface Piece {
  readonly range: Range;
  readonly atBytes: number;
  readonly isShared: boolean;
}

/** A model for ORT, which names one external file. That is not stored: its pieces lie elsewhere. */
export interface Loadable {
  readonly model: Uint8Array<ArrayBuffer>;
  readonly gaps: Piece[];
  readonly location: string;
  readonly pieces: Piece[];
  readonly weightBytes: number;
  /** Empty unless a subgraph has one of the pieces. */
  readonly structure: Uint8Array;
}

export interface Table {
  readonly rowCount: number;
  readonly ids: [own: string, renumbered: string][];
  readonly parts: { name: string; dataType: number; rowDims: number[]; range: Range }[];
}

export interface Finding {
  readonly rewrite: string;
  readonly subject: string;
  readonly whyNot: string | undefined;
}

export interface Rewrites {
  readonly tables: Table[];
  readonly lastLogits: boolean;
  readonly findings: Finding[];
}

export interface Whole {
  readonly rewrites: Rewrites;
  readonly loadable: Loadable;
  readonly leastBytes: number;
  readonly hasRoom: boolean;
}

export interface Probe {
  readonly rewrites: Rewrites;
  readonly loadable: Loadable;
  readonly condition: string | undefined;
  readonly inputs: string[];
  readonly outputs: string[];
}

export interface Stage {
  readonly loadable: Loadable;
  readonly isKept: boolean;
  readonly inputs: string[];
  readonly fed: InFile[];
  readonly copies: [output: string, value: string][];
}

export interface Shape {
  readonly dataType: number;
  /** A string names a size that varies. */
  readonly dims: (number | string)[] | undefined;
}

export interface Planner {
  whole(): Whole;
  /** Undefined if the graph cannot be cut. */
  leastForStages(): number | undefined;
  probe(branch: boolean): Probe;
  stages(branch: boolean, shapes: Map<string, Shape>): { stages: Stage[]; leastBytes?: number };
}

/** Random, so that it is in no name of any model, nor of another load. */
const newTag = (): string => `tensorheap-${Math.random().toString(36).slice(2)}`;

/** The same model, with its subgraphs' weights as gaps. */
export async function withSubgraphsInline(
  { structure }: Loadable,
  fileName: string,
): Promise<Loadable> {
  const passes = await newPasses();
  return judging(fileName, () => passes.withSubgraphsInline(structure, newTag())) as Loadable;
}

export async function plannerFor(
  { structure }: Outline,
  fileName: string,
  settings: Settings,
): Promise<Planner> {
  const passes = await newPasses();
  const all = { ...settings, tag: newTag() };
  const ask = <T>(call: () => unknown) => judging(fileName, call) as T;
  return {
    whole: () => ask(() => passes.whole(structure, all)),
    leastForStages: () => ask(() => passes.leastForStages(structure, all)),
    probe: (branch) => ask(() => passes.probe(structure, { ...all, branch })),
    stages: (branch, shapes) => ask(() => passes.stages(structure, { ...all, branch }, shapes)),
  };
}
