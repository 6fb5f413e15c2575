import { byId, showMessage } from "../shared/dom.js";
import { messageOf } from "../shared/format.js";
import { showScene } from "./controls.js";
import { download, loadScene } from "./load.js";
import { shown } from "./words.js";

const page = byId("page", HTMLElement);
const picker = byId("file", HTMLInputElement);
const compact = byId("compact", HTMLInputElement);
const samples = byId("samples", HTMLSelectElement);

/** What is on screen. A file that cannot be read leaves it there. */
let current: { file: File; compact: boolean; sample: string } | undefined;
/** What the compaction switch applies to: the file that is loading, or else the one on screen. */
let latest: Parameters<typeof open> | undefined;
let loading: AbortController | undefined;

async function open(name: string, source: File | Promise<File>, sample = ""): Promise<void> {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  latest = [name, source, sample];
  page.ariaBusy = "true";
  showMessage(byId("error", HTMLElement), undefined);
  try {
    const request = { file: await source, compact: compact.checked };
    const scene = await loadScene(request, signal);
    showScene(request.file.name, scene, request.file === current?.file);
    current = { ...request, sample };
  } catch (error) {
    if (signal.aborted) return;
    showMessage(byId("error", HTMLElement), `Cannot show ${shown(name)}: ${messageOf(error)}`);
  }
  latest = current && [current.file.name, current.file, current.sample];
  compact.checked = current?.compact ?? false;
  samples.value = current?.sample ?? "";
  page.ariaBusy = "false";
}

byId("open", HTMLButtonElement).addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  const file = picker.files?.[0];
  if (file) void open(file.name, file);
  // Otherwise the same file, saved anew, could not be picked again.
  picker.value = "";
});

compact.addEventListener("change", () => latest && void open(...latest));

addEventListener("dragover", (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) document.body.classList.remove("dropping");
});
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  const file = event.dataTransfer?.files[0];
  if (file) void open(file.name, file);
});

if (import.meta.env.MODE === "viewer") {
  void open("the file", download("file"));
} else {
  void import("./samples.js").then(({ SAMPLES, FIRST_SAMPLE }) => {
    const openSample = (name: string) => void open(name, download(SAMPLES.get(name)!, name), name);
    for (const name of SAMPLES.keys()) samples.add(new Option(name.replace(".trace", ""), name));
    samples.addEventListener("change", () => openSample(samples.value));
    if (!loading) openSample(FIRST_SAMPLE);
  });
}
