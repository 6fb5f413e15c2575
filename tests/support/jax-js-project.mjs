// A user's project with jax-js, and small apps to run in it.
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT } from "./toolchain.mjs";

export const REGISTER = ["--import", "tensorheap/jax-js/register"];
export const IMPORTS = `import { numpy as np } from "@jax-js/jax"; import { getPool } from "tensorheap/jax-js";`;
export const REQUIRES = `const np = require("@jax-js/jax").numpy, { getPool } = require("tensorheap/jax-js");`;
export const RENT = "np.array(new Float32Array(1000));";
export const REPORT = `${RENT} process.stdout.write(String(getPool().stats().liveBytes));`;

/** A project with its own copy of jax-js. The space in its name is escaped in URLs. */
export function project(t) {
  const folder = fs.mkdtempSync(join(tmpdir(), "tensorheap jax-"));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  const scope = "node_modules/@jax-js";
  fs.cpSync(join(ROOT, scope), join(folder, scope), { recursive: true });
  for (const name of ["node_modules/@bufbuild", "node_modules/onnx-buf"]) {
    fs.symlinkSync(join(ROOT, name), join(folder, name));
  }
  fs.symlinkSync(ROOT, join(folder, "node_modules/tensorheap"));
  const distOf = (library) => join(folder, scope, library, "dist");
  return {
    folder,
    dist: distOf("jax"),
    editJax(edit, library = "jax") {
      const dist = distOf(library);
      for (const path of fs.readdirSync(dist).map((name) => join(dist, name))) {
        fs.writeFileSync(path, edit(fs.readFileSync(path, "utf8")));
      }
    },
    run(file, source, flags = REGISTER, program = process.execPath) {
      fs.writeFileSync(join(folder, file), source);
      const options = { cwd: folder, encoding: "utf8" };
      const { status, stdout, stderr } = spawnSync(program, [...flags, file], options);
      return { status, stdout, stderr };
    },
  };
}

export const prints = (stdout) => ({ status: 0, stdout, stderr: "" });
