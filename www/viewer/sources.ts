/** Where the viewer's files come from: the site's samples, `tensorheap view`, or the user. */
import { checkFileSize } from "../../pkg-template/inspect/read-text.js";

export interface Source {
  name: string;
  /** What stands for it in the page's address. */
  link: { sample?: string; file?: string; copy?: string };
  /** Gives the same bytes at each call. */
  read(): Promise<File>;
}

const FIRST_SAMPLE = "model-swap";

/** The package's own viewer has none, and its build must not so much as import them. */
export const samples: Promise<Map<string, string>> =
  import.meta.env.MODE === "viewer"
    ? Promise.resolve(new Map())
    : import("./samples.js").then(({ SAMPLES }) => SAMPLES);

/** Copies of the user's files are kept for Back, the newest first, up to this size together. */
const KEPT_BYTES = 128 * 2 ** 20;
/** By an id of their own, since two files may have one name. */
const copies = new Map<string, { source: Source; sizeBytes: number }>();

function keep(id: string, source: Source, sizeBytes: number): void {
  copies.set(id, { source, sizeBytes });
  let totalBytes = 0;
  for (const [key, copy] of [...copies].reverse()) {
    if ((totalBytes += copy.sizeBytes) > KEPT_BYTES) copies.delete(key);
  }
}

function source(name: string, link: Source["link"], read: () => Promise<File>): Source {
  let file: Promise<File> | undefined;
  return { name, link, read: () => (file ??= read()) };
}

export function localSource(file: File): Source {
  // The history outlives a reload, so a counter would give the same id twice.
  const id = crypto.getRandomValues(new Uint32Array(1))[0]!.toString(36);
  // A browser refuses to read a file that has changed since it was picked, so this takes a copy.
  const local = source(file.name, { file: file.name, copy: id }, async () => {
    checkFileSize(file.size);
    keep(id, local, file.size);
    return new File([await file.arrayBuffer()], file.name);
  });
  return local;
}

export function sampleSource(sample: string): Source {
  return source(sample, { sample }, async () => {
    const url = (await samples).get(sample);
    if (url === undefined) throw new Error("there is no sample of that name");
    return download(url, `${sample}.trace`);
  });
}

export function linkedSource(link: URLSearchParams): Source {
  const file = link.get("file");
  const kept = copies.get(link.get("copy") ?? "");
  if (kept) return kept.source;
  if (file !== null) {
    const cause = "a link does not hold your file. Open it again to get this view back.";
    return source(file, { file }, () => Promise.reject(new Error(cause)));
  }
  if (import.meta.env.MODE === "viewer") return source("the file", {}, () => download("file"));
  return sampleSource(link.get("sample") ?? FIRST_SAMPLE);
}

async function download(url: string, name?: string): Promise<File> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  // `tensorheap view` gives the file's name in this header.
  const served = decodeURIComponent(response.headers.get("X-File-Name") ?? url);
  return new File([await response.blob()], name ?? served);
}
