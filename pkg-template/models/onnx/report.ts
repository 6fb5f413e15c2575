/** What can be said of a model's memory without ORT. */
import { invalid } from "../../base/errors.js";
import { DATA_TYPES } from "./data-types.js";
import { isOrtFormat, tensorsOf, type Outline } from "./outline.js";
import { MAX_MEMORY_BYTES, plannerFor, type Finding } from "./plans.js";

const LARGEST_COUNT = 5;

export interface Report {
  /** Of the tensors that lie in the files. Small ones count as structure. */
  readonly weightBytes: number;
  readonly tensorCount: number;
  readonly structureBytes: number;
  readonly largest: { name: string; type: string; dims: number[]; sizeBytes: number }[];
  readonly rewrites: Finding[];
  /** By the option `weights`. Null if no budget is enough. */
  readonly leastBytes: Record<"resident" | "auto" | "streamed", number | null>;
}

export async function reportOn(outline: Outline, fileName: string): Promise<Report> {
  if (isOrtFormat(outline.structure)) {
    throw invalid(`${fileName} is in ORT's own format, which is loaded as it is`);
  }
  const plannerWith = (keepsFiles: boolean, lastLogits = false) =>
    plannerFor(outline, fileName, { keepsFiles, lastLogits, isOptimised: true });
  const planner = await plannerWith(true);
  const autoBytes = planner.whole().leastBytes;
  const possible = (bytes: number) => (bytes <= MAX_MEMORY_BYTES ? bytes : null);
  const tensors = (await tensorsOf(outline)).map(({ name, dataType, dims, range }) => {
    const type = DATA_TYPES[dataType]?.[0] ?? `type ${dataType}`;
    return { name, type, dims, sizeBytes: range.lengthBytes };
  });
  return {
    weightBytes: tensors.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0),
    tensorCount: tensors.length,
    structureBytes: outline.structure.length,
    largest: tensors.sort((a, b) => b.sizeBytes - a.sizeBytes).slice(0, LARGEST_COUNT),
    rewrites: (await plannerWith(true, true)).whole().rewrites.findings,
    leastBytes: {
      resident: possible((await plannerWith(false)).whole().leastBytes),
      auto: possible(autoBytes),
      streamed: possible(Math.min(autoBytes, planner.leastForStages() ?? Infinity)),
    },
  };
}
