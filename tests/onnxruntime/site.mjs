// A folder to serve to browsers: the built package, these helpers, the runtimes and some models.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { temporaryFolder } from "../packaging/project.mjs";
import { ROOT } from "../support/toolchain.mjs";
import { PACKAGES } from "./onnx.mjs";
import { writeFiles } from "./samples.mjs";

export function site(files) {
  const folder = writeFiles(temporaryFolder(), files);
  for (const name of ["pkg", "tests"]) symlinkSync(join(ROOT, name), join(folder, name));
  symlinkSync(PACKAGES, join(folder, "packages"));
  return folder;
}
