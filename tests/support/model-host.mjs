// A server of model files, whose manners and faults a test sets. Any origin may ask it.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { save } from "./safetensors.mjs";

const tagOf = (body) => `"${createHash("sha1").update(body).digest("hex")}"`;

const VALIDATORS = {
  strong: ({ body }) => ({ etag: tagOf(body) }),
  weak: ({ body }) => ({ etag: `W/${tagOf(body)}` }),
  date: ({ modified }) => ({ "last-modified": modified }),
  none: () => ({}),
};

/** What `fault` may return: a status, `{ cutAt }`, `{ stallAt }`, "silent", "reset", or a handler. */
function answer(host, request, response, entry) {
  const fault = host.fault?.(entry);
  if (typeof fault === "function") return fault(response);
  if (fault === "silent") return;
  if (fault === "reset") return response.destroy();
  const file = host.files.get(`${entry.path}${entry.query}`) ?? host.files.get(entry.path);
  if (typeof fault === "number" || !file) return response.writeHead(fault ?? 404).end();

  const validators = VALIDATORS[host.validators](file);
  response.setHeaders(new Headers({ ...validators, ...host.headers }));
  const { "if-none-match": tag, "if-modified-since": since, "if-range": ifRange } = request.headers;
  const holds = (value) => Object.values(validators).includes(value);
  if (holds(tag ?? since)) return response.writeHead(304).end();

  let { body } = file;
  const [, from, to] = /^bytes=(\d+)-(\d*)$/.exec(request.headers.range ?? "") ?? [];
  if (host.hasRanges && from !== undefined && (ifRange === undefined || holds(ifRange))) {
    if (Number(from) >= body.length) return response.writeHead(416).end();
    const end = Math.min(body.length, to ? Number(to) + 1 : Infinity);
    response.setHeader("content-range", `bytes ${from}-${end - 1}/${body.length}`).statusCode = 206;
    body = body.subarray(Number(from), end);
  }
  response.setHeader("content-length", body.length);
  const sent = body.subarray(0, fault?.cutAt ?? fault?.stallAt);
  entry.sentBytes = sent.length;
  if (sent.length === body.length) return response.end(body);
  // A client drops what it has not read when the connection breaks.
  const cut = () => setTimeout(() => response.destroy(), host.cutAfterMs);
  response.flushHeaders();
  response.write(sent, () => "cutAt" in fault && cut());
}

export async function startHost(settings = {}) {
  let deployCount = 0;
  const server = createServer((request, response) => {
    const { pathname: path, search: query } = new URL(request.url, host.url);
    response.setHeader("access-control-allow-origin", "*");
    if (host.exposesHeaders) response.setHeader("access-control-expose-headers", "*");
    if (request.method === "OPTIONS") {
      const allowed = { "access-control-allow-headers": "*, authorization" };
      return response.writeHead(host.allowsPreflight ? 204 : 403, allowed).end();
    }
    if (host.control?.(path, response)) return;
    const entry = { path, query, headers: request.headers, sentBytes: 0, response };
    host.log.push(entry);
    answer(host, request, response, entry);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const host = {
    url: `http://127.0.0.1:${server.address().port}`,
    files: new Map(),
    log: [],
    validators: "strong",
    hasRanges: true,
    exposesHeaders: true,
    allowsPreflight: true,
    headers: {},
    cutAfterMs: 300,
    ...settings,
    /** Replaces the files at once. One that stays the same keeps its date. */
    deploy(files) {
      const modified = new Date(Date.UTC(2020, 0, 1, 0, ++deployCount)).toUTCString();
      for (const [path, content] of Object.entries(files)) {
        const body = Buffer.from(content);
        if (!host.files.get(path)?.body.equals(body)) host.files.set(path, { body, modified });
      }
    },
    /** The bytes of bodies since the last call. */
    takeSentBytes: () => host.log.splice(0).reduce((sum, { sentBytes }) => sum + sentBytes, 0),
    close: () => server.close().closeAllConnections(),
  };
  return host;
}

/** Three shards of two tensors, whose every byte is `version`. The index never changes. */
export function shardedModel(version, folder = "", tensorBytes = 40_000) {
  const files = {};
  const weight_map = {};
  for (const shard of ["a", "b", "c"]) {
    const names = [`${shard}1`, `${shard}2`];
    const bytes = Buffer.alloc(tensorBytes, version);
    files[`${folder}/${shard}.safetensors`] = save(
      names.map((n) => [n, "U8", [tensorBytes], bytes]),
    );
    for (const name of names) weight_map[name] = `${shard}.safetensors`;
  }
  return { ...files, [`${folder}/index.json`]: JSON.stringify({ weight_map }) };
}
