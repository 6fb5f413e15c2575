/** A model is one unit: a load gives all of its files in one version, or an error. */
import { TensorHeapError } from "../base/errors.js";
import { Attempt, urlOf, type Surroundings } from "./attempt.js";
import { Entry } from "./cache/entry.js";
import type { Manifest } from "./cache/manifest.js";
import { bytesOf } from "./data.js";
import { sha256 } from "./digests.js";
import { isFile, type OpenFile } from "./file.js";
import { Address } from "./http/send.js";
import { fileNameOf, isLocation } from "./locations.js";
import type { Member } from "./member.js";
import { Progress } from "./progress.js";
import type { FileSettings } from "./settings.js";

/** How often a load starts over because the model changed under it. */
const MAX_RESTARTS = 2;

/** Finds a file that the model names, unless the caller has `listed` a source for it. */
export type Beside<File> = (location: string, modelName: string, listed?: unknown) => File;

/** Whether a load's failure may be for what the files hold. ORT's own errors have no code. */
function isRefusal(error: unknown): boolean {
  const code = error instanceof TensorHeapError ? error.code : "INVALID_ARGUMENT";
  return code === "INVALID_ARGUMENT" || code === "READ_FAILED";
}

/** The files have loaded, and become the version that stands in. */
function accept(manifest: Manifest, { downloads }: Attempt): void {
  // Part of a version must not take the place of a whole one.
  if (!downloads.every(({ record, isAllCached }) => record && isAllCached)) return;
  const { whole, spare } = manifest;
  for (const { id } of downloads) delete spare[id];
  manifest.isSuspect = false;
  if (downloads.every(({ id, record }) => record === whole[id])) return;
  manifest.whole = Object.fromEntries(downloads.map(({ id, record }) => [id, record]));
  // Shards that another filter wanted may still hold, as long as nothing is known to have changed.
  const isUpdate = downloads.some(({ id, record }) => whole[id] && record !== whole[id]);
  const others = Object.entries({ ...whole, ...spare }).filter(([id]) => !manifest.whole[id]);
  manifest.spare = isUpdate ? {} : Object.fromEntries(others);
}

/** The files may be damaged, so the next load fetches them again. The working version stays. */
function refuse(manifest: Manifest, { downloads }: Attempt): void {
  for (const { id, record } of downloads) {
    if (record && record === manifest.whole[id]) manifest.isSuspect = true;
    delete manifest.spare[id];
  }
}

function keyOf({ url, credentials }: Address, { cacheKey }: FileSettings): string {
  // An app may give one key to each of a model's files that it opens.
  const names = cacheKey === undefined ? [url, credentials] : [cacheKey, fileNameOf(url)];
  return sha256(JSON.stringify(names)).slice(0, 32);
}

class Load<Opened, Result> implements Surroundings {
  readonly source: unknown;
  readonly settings: FileSettings;
  readonly #use: (main: Member, beside: Beside<Member>) => Promise<Opened>;
  readonly #finish: (opened: Opened) => Result | Promise<Result>;
  readonly #progress: Progress;
  #entry: Promise<Entry | undefined> | undefined;

  constructor(
    source: unknown,
    settings: FileSettings,
    use: (main: Member, beside: Beside<Member>) => Promise<Opened>,
    finish: (opened: Opened) => Result | Promise<Result>,
  ) {
    [this.source, this.settings, this.#use, this.#finish] = [source, settings, use, finish];
    this.#progress = new Progress(settings.onProgress);
  }

  /** The model's first URL names it in the cache. */
  readonly entry = async (address: Address): Promise<Entry | undefined> => {
    const { cache, forWorker } = this.settings;
    if (!cache || !/^https?:/.test(address.url)) return undefined;
    return (this.#entry ??= Entry.open(keyOf(address, this.settings), { ...cache, forWorker }));
  };

  readonly nextReport = () => this.#progress.nextFile();

  async run(): Promise<Result> {
    try {
      return await this.#choose();
    } finally {
      const entry = await this.#entry;
      await entry?.save();
      await entry?.release();
    }
  }

  async #choose(): Promise<Result> {
    const { source, settings } = this;
    // Stored files can stand in only for a whole model. With a main file of the caller's they could mix.
    const url = urlOf(source);
    const entry =
      url && (await this.entry(new Address(url, settings.headers, new URL(url).origin)));
    const manifest = entry ? entry.manifest : undefined;
    const stored = () => Object.values(manifest?.whole ?? {});
    const isFresh = stored().every((record) => record!.freshUntilMs > Date.now());
    const canRepeat =
      isLocation(source) || source instanceof Blob || isFile(source) || !!bytesOf(source);

    let isOffline = stored().length > 0 && isFresh && !manifest?.isSuspect;
    let unreachable: { error: unknown } | undefined;
    for (let restartCount = 0; ;) {
      const wasSuspect = manifest?.isSuspect;
      const attempt = new Attempt(this, { isOffline, hasStandIn: stored().length > 0 });
      try {
        return await this.#try(attempt);
      } catch (error) {
        settings.signal?.throwIfAborted();
        const { mishap, isDamaged } = attempt;
        if (unreachable) throw mishap === "lacking" ? unreachable.error : error;
        if (mishap === "unreachable" && stored().length > 0) {
          [isOffline, unreachable] = [true, { error }];
          continue;
        }
        const wasStale = mishap === "lacking" || (isDamaged && manifest?.isSuspect && !wasSuspect);
        const mayRestart = mishap === "changed" && canRepeat && restartCount++ < MAX_RESTARTS;
        if (!wasStale && !mayRestart) throw error;
        isOffline = false;
      }
    }
  }

  async #try(attempt: Attempt): Promise<Result> {
    const manifest = async () => (await this.#entry)?.manifest;
    try {
      const opened = await this.#use(attempt.main, (...args) => attempt.beside(...args));
      await attempt.confirm((await manifest())?.whole);
      this.settings.signal?.throwIfAborted();
      this.#progress.end();
      const result = await this.#finish(opened);
      await attempt.close(false);
      const stored = await manifest();
      if (stored && !attempt.isOffline) accept(stored, attempt);
      return result;
    } catch (error) {
      await attempt.close(true);
      const isOfFiles = !attempt.mishap && !this.settings.signal?.aborted && isRefusal(error);
      const stored = await manifest();
      if (stored && isOfFiles) refuse(stored, attempt);
      if (stored && attempt.misleading) delete stored.spare[attempt.misleading.id];
      this.#progress.startOver();
      throw error;
    }
  }
}

/**
 * Calls `use` to read a model's files, and again if they change meanwhile. `finish` runs once, when
 * they are known to be of one version. Only if it succeeds do they become the cache's working copy.
 * The caller closes the files that it opened, unless the load fails.
 */
export function loadTogether<Opened, Result = Opened>(
  source: unknown,
  settings: FileSettings,
  use: (main: Member, beside: Beside<Member>) => Promise<Opened>,
  finish = (opened: Opened): Result | Promise<Result> => opened as unknown as Result,
): Promise<Result> {
  return new Load(source, settings, use, finish).run();
}

/** `loadTogether`, for a loader that wants each file whole. */
export function openTogether<Opened, Result = Opened>(
  source: unknown,
  settings: FileSettings,
  use: (
    main: OpenFile,
    beside: (location: string, listed?: unknown) => Promise<OpenFile>,
  ) => Promise<Opened>,
  finish?: (opened: Opened) => Result | Promise<Result>,
): Promise<Result> {
  const useWhole = async (main: Member, beside: Beside<Member>) => {
    const file = await main.open();
    return use(file, async (location, listed) => beside(location, file.name, listed).open());
  };
  return loadTogether(source, settings, useWhole, finish);
}
