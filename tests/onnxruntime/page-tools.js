// What the pages of these tests share.

/** Calls the default export of `module` in a new worker. */
export async function inWorker(module, ...args) {
  const worker = new Worker("/tests/onnxruntime/call.worker.js", { type: "module" });
  try {
    return await new Promise((resolve, reject) => {
      worker.onmessage = ({ data }) =>
        "error" in data ? reject(new Error(data.error)) : resolve(data.value);
      worker.onerror = reject;
      worker.postMessage({ module, args });
    });
  } finally {
    worker.terminate();
  }
}

/** Makes `owner.fetch` list the paths of the models' files that it gets whole. */
export function countDownloads(owner) {
  const [downloads, { fetch }] = [[], owner];
  owner.fetch = (url, init) => {
    const asksLess = [...new Headers(init?.headers).keys()].some((n) => /^(range|if-)/.test(n));
    const isWhole = init?.method !== "HEAD" && !asksLess;
    if (isWhole && /\.(onnx|bin)$/.test(url)) downloads.push(new URL(url, location.href).pathname);
    return fetch(url, init);
  };
  return downloads;
}

export async function keptIn(cacheName) {
  const requests = await (await caches.open(cacheName)).keys();
  return requests.map(({ url }) => new URL(url).pathname).sort();
}

export const failureOf = (promise) =>
  promise.then(
    () => "none",
    (error) => `${error.code ?? error.name}: ${error.message}`,
  );
