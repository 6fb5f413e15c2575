import "../../pkg-template/index.js";
import { readMemoryFile } from "../../pkg-template/inspect/read-file.js";
import { messageOf } from "../shared/format.js";
import { planScene } from "./plan-scene.js";
import type { Scene } from "./scene.js";
import { snapshotScene } from "./snapshot-scene.js";
import { traceScene } from "./trace-scene.js";

export interface Request {
  file: Blob;
  compact: boolean;
}
export type Reply = { scene: Scene } | { error: string };

async function sceneOf({ file, compact }: Request): Promise<Scene> {
  const read = readMemoryFile(new Uint8Array(await file.arrayBuffer()));
  switch (read.kind) {
    case "trace":
      return traceScene(read.trace, compact);
    case "snapshot":
      return snapshotScene(read.snapshot);
    case "plan":
      return planScene(read.plan);
  }
}

addEventListener("message", ({ data }: MessageEvent<Request>) => {
  const reply = (message: Reply) => postMessage(message);
  sceneOf(data).then(
    (scene) => reply({ scene }),
    (error) => reply({ error: messageOf(error) }),
  );
});
