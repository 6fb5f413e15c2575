/** The options of a load: ours, checked, and the rest, which are ORT's. */
import { checkedFields, checkedFlag } from "../../base/arguments.js";
import { invalid } from "../../base/errors.js";
import { describe } from "../../base/text.js";
import { segmentsOf } from "../../io/locations.js";
import { checkedFileSettings, FILE_OPTIONS, type FileSettings } from "../../io/settings.js";
import type { LoadOptions } from "./types.js";

export interface Settings extends FileSettings {
  /** The caller's external files, by their path in the model. */
  readonly externalData: (path: string) => unknown;
  readonly weights: NonNullable<LoadOptions["weights"]>;
  readonly lastLogits: boolean | "withPast";
  /** What is left for ORT. */
  readonly sessionOptions: Record<string, unknown>;
}

const plainPath = (path: string): string => path.replace(/^(\.\/)+/, "");

function checkedExternalData(list: unknown = []): Settings["externalData"] {
  // The path is the model's own word, so the function gets only one that stays in its folder.
  if (typeof list === "function") return (path) => list(segmentsOf(path, "the model").join("/"));
  if (!Array.isArray(list)) throw invalid(`externalData must be an array; got ${describe(list)}`);
  const listed = new Map<string, unknown>(
    list.map((item) => {
      const { path, data } = typeof item === "string" ? { path: item, data: item } : (item ?? {});
      if (typeof path === "string") return [plainPath(path), data];
      throw invalid(
        `externalData must hold strings, or objects with a path; got ${describe(item)}`,
      );
    }),
  );
  return (path) => listed.get(plainPath(path));
}

const OUR_OPTIONS = [
  ...FILE_OPTIONS,
  "maxBytes",
  "externalData",
  "wasm",
  "ortUrl",
  "weights",
  "lastLogits",
];
const WEIGHTS = ["auto", "resident", "streamed"] as const;

/** ORT ignores options that it does not know, which would silently drop a misspelt budget. */
function checkSpelling(name: string): void {
  const plain = (text: string) => text.toLowerCase().replace(/[^a-z]|s$/g, "");
  // None of ORT's own session options begins so.
  const meant = /^max/i.test(name)
    ? "maxBytes"
    : OUR_OPTIONS.find((ours) => plain(ours) === plain(name));
  if (meant && meant !== name)
    throw invalid(`${describe(name)} is not an option; did you mean ${meant}?`);
}

export function checkedSettings(options: unknown): Settings {
  const {
    externalData,
    weights = "auto",
    lastLogits = false,
    ...sessionOptions
  } = checkedFields(options, "options");
  for (const name of FILE_OPTIONS) delete sessionOptions[name];
  Object.keys(sessionOptions).forEach(checkSpelling);
  const way = WEIGHTS.find((one) => one === weights);
  if (!way)
    throw invalid(`weights must be "auto", "resident" or "streamed"; got ${describe(weights)}`);
  return {
    ...checkedFileSettings(options),
    weights: way,
    lastLogits: lastLogits === "withPast" ? lastLogits : checkedFlag(lastLogits, "lastLogits"),
    externalData: checkedExternalData(externalData),
    sessionOptions,
  };
}
