/** The versions of onnxruntime-web that are tested. package.json declares the same. */
import { TensorHeapError } from "../../base/errors.js";
import { isOlder } from "../../base/versions.js";
import { inert } from "../../base/text.js";

const OLDEST = "1.22";

/** An older ORT fails in ways that do not name the cause. Before 1.16, it does not tell its version. */
export function checkVersion(ort: object): void {
  const { env } = ort as { env?: { versions?: { web?: string; common?: string } } };
  // An app's wrapper around ORT need not pass on `env`.
  if (!env) return;
  const version = env.versions?.web ?? env.versions?.common;
  if (version && !isOlder(version, OLDEST)) return;
  throw new TensorHeapError(
    "UNSUPPORTED",
    `tensorheap needs onnxruntime-web ${OLDEST} or newer; this is ${inert(version ?? "older than 1.16")}`,
  );
}
