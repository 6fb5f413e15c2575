import { once } from "node:events";
import { createServer } from "node:http";
import sirv from "sirv";
import { ROOT } from "../../scripts/setup/commands.mjs";

/** The response headers that make a page cross-origin isolated. */
export const ISOLATION_HEADERS = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

const imports = {
  tensorheap: "/pkg/esm/index.js",
  "tensorheap/slim": "/pkg/esm/slim.js",
  "tensorheap/files": "/pkg/esm/files.js",
  "tensorheap/safetensors": "/pkg/esm/safetensors.js",
  "tensorheap/jax-js": "/pkg/esm/jax-js.js",
  "tensorheap/tfjs": "/pkg/esm/tfjs.js",
};
const BLANK_PAGE = `<!doctype html><link rel="icon" href="data:,">
<script type="importmap">${JSON.stringify({ imports })}</script>`;

/**
 * Serves a folder on the loopback interface, and returns `{ url, close }`; `url` has no final
 * slash. /blank.html is an empty page whose import map names the built package. With `etag`,
 * a cache may keep the files.
 */
export async function serve({ folder = ROOT, isolated = false, etag = false } = {}) {
  const files = sirv(folder, { dev: true, etag });
  const server = createServer((request, response) => {
    if (isolated) response.setHeaders(new Headers(ISOLATION_HEADERS));
    if (request.url !== "/blank.html") return files(request, response);
    response.writeHead(200, { "Content-Type": "text/html" }).end(BLANK_PAGE);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
