import { byId, showMessage } from "../shared/dom.js";
import { messageOf } from "../shared/format.js";
import { onViewChange, showView } from "./controls.js";
import {
  currentLink,
  linkedView,
  onLinkChange,
  pushLink,
  replaceLink,
  settingsOf,
} from "./link.js";
import { loadScene } from "./load.js";
import { linkedSource, localSource, samples, sampleSource, type Source } from "./sources.js";
import type { View } from "./view.js";
import { shown } from "./words.js";

const page = byId("page", HTMLElement);
const picker = byId("file", HTMLInputElement);
const compact = byId("compact", HTMLInputElement);
const sampleList = byId("samples", HTMLSelectElement);

interface Shown {
  source: Source;
  compact: boolean;
  view: View;
}

/** What is on screen. A file that cannot be read leaves it there. */
let current: Shown | undefined;
let loading: { source: Source; controller: AbortController } | undefined;
/** The link that was followed last, until something is shown. It may ask for a file of the user's. */
let awaited: URLSearchParams | undefined;

function linkTo({ source, compact, view }: Shown): URLSearchParams {
  const replay = compact && view.scene.kind === "trace" && { compact: "1" };
  return new URLSearchParams({ ...source.link, ...replay, ...settingsOf(view) });
}

/** Shows a file with a link's settings or, without one, afresh and as a new entry in the history. */
async function open(source: Source, link?: URLSearchParams): Promise<void> {
  loading?.controller.abort();
  loading = { source, controller: new AbortController() };
  const { signal } = loading.controller;
  page.ariaBusy = "true";
  showMessage(byId("error", HTMLElement), undefined);
  try {
    const request = { compact: compact.checked, file: await source.read() };
    const view = linkedView(await loadScene(request, signal), link ?? new URLSearchParams());
    showView(request.file.name, view);
    current = { source, compact: request.compact, view };
    awaited = undefined;
    (link ? replaceLink : pushLink)(linkTo(current));
  } catch (error) {
    if (signal.aborted) return;
    const message = `Cannot show ${shown(source.name)}: ${messageOf(error)}`;
    showMessage(byId("error", HTMLElement), message);
  }
  loading = undefined;
  compact.checked = current?.compact ?? compact.checked;
  sampleList.value = current?.source.link.sample ?? "";
  page.ariaBusy = "false";
}

function openLinked(): void {
  const link = (awaited = currentLink());
  compact.checked = link.get("compact") === "1";
  void open(linkedSource(link), link);
}

function openLocal(file: File | undefined): void {
  if (!file) return;
  const link = awaited?.get("file") === file.name ? awaited : undefined;
  if (link) compact.checked = link.get("compact") === "1";
  void open(localSource(file), link);
}

byId("open", HTMLButtonElement).addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  openLocal(picker.files?.[0]);
  // Otherwise the same file, saved anew, could not be picked again.
  picker.value = "";
});

void samples.then((urls) => urls.forEach((_, name) => sampleList.add(new Option(name, name))));
sampleList.addEventListener("change", () => void open(sampleSource(sampleList.value)));

compact.addEventListener("change", () => {
  const source = (loading ?? current)?.source;
  if (source) void open(source, source === current?.source ? linkTo(current) : undefined);
});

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
  openLocal(event.dataTransfer?.files[0]);
});

onViewChange(() => current && !loading && !awaited && replaceLink(linkTo(current)));
onLinkChange(openLinked);
openLinked();
