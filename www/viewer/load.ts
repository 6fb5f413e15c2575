import type { Scene } from "./scene.js";
import type { Reply, Request } from "./worker.js";
// Inside the page's own script, so that files still open once the server has stopped.
import SceneWorker from "./worker.js?worker&inline";

/**
 * Reads and replays a file off the main thread. Each file gets a worker of its own, since ending
 * it is the only way to stop a replay, and the quickest to give its memory back.
 */
export async function loadScene(request: Request, signal: AbortSignal): Promise<Scene> {
  signal.throwIfAborted();
  const worker = new SceneWorker();
  try {
    return await new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(new Error("another file was opened")));
      worker.addEventListener("error", () => reject(new Error("the viewer's worker failed")));
      worker.addEventListener("message", ({ data }: MessageEvent<Reply>) =>
        "scene" in data ? resolve(data.scene) : reject(new Error(data.error)),
      );
      worker.postMessage(request);
    });
  } finally {
    worker.terminate();
  }
}
