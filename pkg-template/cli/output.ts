/** Writes a command's result without losing what is there. */
import { randomUUID } from "node:crypto";
import { constants, fstatSync, statSync } from "node:fs";
import { access, chmod, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { invalid } from "../base/errors.js";

/** Whether `output` is the file that `input` names, by any path or link, or as standard input. */
function isInput(output: string, input: string): boolean {
  const target = statSync(output, { bigint: true, throwIfNoEntry: false });
  const source = input === "-" ? fstatSync(0, { bigint: true }) : statSync(input, { bigint: true });
  return target?.isFile() === true && target.dev === source.dev && target.ino === source.ino;
}

/** Refuses to replace the input if the output leaves out `dropped`, or a file that is read-only. */
export async function checkOutput(path: string, input: string, dropped?: string): Promise<void> {
  if (dropped !== undefined && isInput(path, input)) {
    throw invalid(`this is the input, and replacing it would lose ${dropped}; name another file`);
  }
  const existing = await stat(path).catch(() => undefined);
  if (!existing?.isFile()) return;
  // Neither a rename nor the superuser is stopped by the file's mode.
  if ((existing.mode & 0o222) === 0) throw invalid("the file is read-only");
  await access(path, constants.W_OK).catch(() => {
    throw invalid("the file is read-only for this user");
  });
}

/** Writes all of the text, or leaves the file as it was. */
export async function writeWhole(path: string, text: string): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  // A device or a pipe cannot be replaced.
  if (existing && !existing.isFile()) return writeFile(path, text);
  const target = existing ? await realpath(path) : path;
  const draft = `${target}.${randomUUID()}.tmp`;
  try {
    await writeFile(draft, text, { flag: "wx", mode: existing?.mode, flush: true });
    // The umask has masked the mode above.
    if (existing) await chmod(draft, existing.mode);
    await rename(draft, target);
  } catch (error) {
    await rm(draft, { force: true });
    throw invalid((error as Error).message.replace(draft, path));
  }
}
