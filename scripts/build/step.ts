import { createHash, type Hash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { say } from "../setup/commands.mjs";
import { at } from "./layout.js";

function digest(hash: Hash, path: string): void {
  if (fs.statSync(path).isFile()) return void hash.update(path).update(fs.readFileSync(path));
  for (const name of fs.readdirSync(path).sort()) {
    if (name !== "node_modules" && name !== "dist") digest(hash, join(path, name));
  }
}

/** Remakes `outputs` from nothing, unless they were last made from the same `inputs`. */
export async function step(
  title: string,
  inputs: string[],
  outputs: string[],
  make: () => unknown,
): Promise<void> {
  const hash = createHash("sha256");
  for (const input of inputs) digest(hash, at(input));
  const stamp = at("build/stamps", title.toLowerCase().replaceAll(" ", "-"));
  const fingerprint = hash.digest("hex");
  const complete = [stamp, ...outputs].every((path) => fs.existsSync(at(path)));
  if (complete && fs.readFileSync(stamp, "utf8") === fingerprint) return;

  say(title);
  for (const path of [stamp, ...outputs]) fs.rmSync(at(path), { recursive: true, force: true });
  await make();
  write(stamp, fingerprint);
}

export function write(path: string, text: string): void {
  fs.mkdirSync(at(path, ".."), { recursive: true });
  fs.writeFileSync(at(path), text);
}
