import { openFile } from "/pkg/esm/files.js";

/** Two files at once, since only Chromium lets two handles share one. */
self.onmessage = async ({ data: { url, offset } }) => {
  try {
    const files = [await openFile(url), await openFile(url), await openFile(new Blob(["abc"]))];
    const bytes = files.map((file, index) => {
      const target = new Uint8Array(new WebAssembly.Memory({ initial: 1 }).buffer, 64, 2);
      file.readSync(target, index < 2 ? offset : 1);
      return [...target];
    });
    await Promise.all(files.map((file) => file.close()));
    self.postMessage({ bytes, isFast: files.every((file) => !file.prefersAsync) });
  } catch (error) {
    self.postMessage(String(error));
  }
};
