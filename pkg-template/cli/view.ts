import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { basename, extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { InvalidArgumentError, type Command } from "commander";
import "../index.js";
import { invalid, TensorHeapError } from "../base/errors.js";
import { inert } from "../base/text.js";
import { openMemoryFile } from "./input.js";

const LOOPBACK = "127.0.0.1";
/** Any port: a tunnel may forward from another one. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

const HEADERS = {
  "Content-Security-Policy":
    "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; worker-src blob:; img-src 'self' data:; frame-ancestors 'none'",
  "Cross-Origin-Resource-Policy": "same-origin",
  "X-Content-Type-Options": "nosniff",
  "Cache-Control": "no-store",
};

/** All that the viewer's build holds. */
const MEDIA_TYPES: Record<string, string> = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".svg": "image/svg+xml",
};

interface Page {
  body: Uint8Array;
  headers: Record<string, string>;
}

export function addViewCommand(program: Command): void {
  program
    .command("view")
    .description("show a trace, snapshot or plan in the browser")
    .argument("<file>", "the file to show")
    .option("--port <number>", `the port on ${LOOPBACK} (default: any free one)`, parsePort)
    .action(run);
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) < 2 ** 16) return Number(text);
  throw new InvalidArgumentError("A port is a whole number from 0 to 65535.");
}

async function run(path: string, { port = 0 }): Promise<void> {
  const { kind, bytes } = await openMemoryFile(path);
  const headers = {
    "Content-Type": "text/plain; charset=utf-8",
    "X-File-Name": encodeURIComponent(basename(path)),
  };
  const server = createServer(serving(viewerPages().set("/file", { body: bytes, headers })));
  try {
    await once(server.listen(port, LOOPBACK), "listening");
  } catch (error) {
    throw invalid(`cannot use port ${port}; choose another with --port (${String(error)})`);
  }
  const url = `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/`;
  console.log(`Showing the ${kind} ${inert(path)} at ${url}\nPress Ctrl+C to stop.`);
}

/** Read in advance, so that no request is ever turned into a path. */
function viewerPages(): Map<string, Page> {
  // This module is bundled into pkg/cli.js.
  const folder = fileURLToPath(new URL("viewer", import.meta.url));
  if (!existsSync(folder)) {
    throw new TensorHeapError("UNSUPPORTED", 'the viewer is not built; run "npm run build"');
  }
  return new Map(
    readdirSync(folder).map((name) => {
      const headers = { "Content-Type": MEDIA_TYPES[extname(name)] ?? "text/plain" };
      const body = readFileSync(join(folder, name));
      return [name === "index.html" ? "/" : `/${name}`, { body, headers }];
    }),
  );
}

function serving(pages: Map<string, Page>): RequestListener {
  return ({ headers, method, url = "" }, response) => {
    const page = pages.get(url.split("?")[0]!);
    // Another site can point its own name at this address, and then read as if it were us.
    if (!LOOPBACK_HOST.test(headers.host ?? "")) {
      response.writeHead(403, HEADERS).end(`Open this page at ${LOOPBACK} or localhost.\n`);
    } else if (method !== "GET" && method !== "HEAD") {
      response.writeHead(405, { ...HEADERS, Allow: "GET, HEAD" }).end();
    } else if (page) {
      response.writeHead(200, { ...HEADERS, ...page.headers }).end(page.body);
    } else {
      response.writeHead(404, HEADERS).end();
    }
  };
}
