// Where the model's files come from in Node: the cache, the hub, or a folder of the user's.
import { readFile } from "node:fs/promises";
import * as hub from "../shared/hub.js";
import { FILES, MODEL, readFolder } from "./folder.js";

export { MODEL };

/** Downloads what the cache lacks of the model, and returns its folder. */
export const fetchModel = (): Promise<string> => hub.fetchModel(MODEL, FILES);

/** Reads all of a copy of the model's repository. */
export async function readModel(folder: string) {
  const { onnxPath, ...tokenizer } = await readFolder(folder);
  return { ...tokenizer, onnx: await readFile(onnxPath) };
}
