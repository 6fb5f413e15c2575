/** One try at getting all of a model's files: from the stored version alone, or with the server. */
import { invalid, type TensorHeapError } from "../base/errors.js";
import { describe } from "../base/text.js";
import { takingTurns } from "../base/turns.js";
import type { Entry } from "./cache/entry.js";
import { checked } from "./checked-member.js";
import { sha256 } from "./digests.js";
import { Download, type DownloadContext } from "./download.js";
import { CHUNK_BYTES } from "./file.js";
import { Client, Tries } from "./http/client.js";
import { confirms } from "./http/remote.js";
import { Address } from "./http/send.js";
import { canCheck, ifChanged, versionOf } from "./http/version.js";
import { Local } from "./local.js";
import {
  absoluteUrl,
  fileNameOf,
  isLocation,
  locationBeside,
  pathOf,
  segmentsOf,
} from "./locations.js";
import type { Member, Report, TrackedMember } from "./member.js";
import type { FileSettings } from "./settings.js";
import { readFailed } from "./source.js";
import type { Scratch } from "./storage/part.js";
import { openScratch } from "./storage/scratch.js";

/** Why an attempt failed, where that was not for what the files hold. */
export type Mishap = "changed" | "unreachable" | "denied" | "lacking";

export interface Surroundings {
  readonly source: unknown;
  readonly settings: FileSettings;
  entry(address: Address): Promise<Entry | undefined>;
  /** Gives the next file its way to report progress. */
  nextReport(): Report;
}

/** The URL that is to be downloaded, if `source` is one. */
export function urlOf(source: unknown): string | undefined {
  if (!isLocation(source) || pathOf(source) !== undefined) return undefined;
  return absoluteUrl(source);
}

export class Attempt implements DownloadContext {
  readonly isOffline: boolean;
  readonly hasStandIn: boolean;
  readonly hasCacheKey: boolean;
  readonly signal: AbortSignal | undefined;
  readonly client: Client;
  readonly scratch: Scratch;
  readonly entry: Surroundings["entry"];
  readonly main: Member;
  /** The first one counts. A loader may wrap the error that it came with. */
  mishap: Mishap | undefined;
  /** Whether a file has failed its integrity check. */
  isDamaged = false;
  readonly #around: Surroundings;
  readonly #tracked: TrackedMember[] = [];
  readonly #handedOut = new Set<TrackedMember>();
  readonly #members = new Map<string, Member>();
  /** The model's own path or URL. */
  readonly #base: string | URL | undefined;
  #headersOrigin: string | undefined;
  #focused: Download | undefined;
  /** In the order in which their versions were settled. */
  readonly #downloads = new Set<Download>();
  #chunk: Uint8Array | undefined;
  #isClosed = false;
  /** The files share one connection and one buffer. */
  readonly #inTurn = takingTurns();

  constructor(around: Surroundings, mode: { isOffline: boolean; hasStandIn: boolean }) {
    const { source, settings } = (this.#around = around);
    [this.isOffline, this.hasStandIn] = [mode.isOffline, mode.hasStandIn];
    [this.signal, this.hasCacheKey] = [settings.signal, settings.cacheKey !== undefined];
    [this.client, this.entry] = [new Client(settings), around.entry];
    this.scratch = openScratch(settings.forWorker ?? false);
    const base = isLocation(source) ? source : (source as Partial<Response> | null)?.url;
    this.#base = base && !/^(blob|data):/i.test(String(base)) ? base : undefined;
    const url = urlOf(this.#base);
    this.#headersOrigin = url && new URL(url).origin;
    const name = this.#base ? fileNameOf(this.#base) : (source as Partial<File> | null)?.name;
    this.main = this.#add(source, "", name);
  }

  get chunk(): Uint8Array {
    return (this.#chunk ??= new Uint8Array(CHUNK_BYTES));
  }

  get downloads(): Download[] {
    return [...this.#downloads].filter(({ hasBegun }) => hasBegun);
  }

  /** The file that named one which the server would not give. A flipped byte may be the cause. */
  get misleading(): Download | undefined {
    const [first] = this.#downloads;
    return this.mishap === "denied" && first !== this.#focused ? first : undefined;
  }

  /** The file that the model names `location`: `listed` if that is given, or else the one beside it. */
  beside(location: string, modelName: string, listed?: unknown): Member {
    const way = listed === undefined ? segmentsOf(location, modelName).join("/") : location;
    let member = this.#members.get(way);
    if (member) return member;
    if (listed === undefined && !this.#base) {
      throw invalid(
        `${modelName} needs the file ${describe(location)}, and has no folder to look in. Pass its path or URL, or for ONNX list the file in externalData`,
      );
    }
    const source = listed ?? locationBeside(this.#base!, location, modelName);
    // Only a key of the app's own says that another address has the same file.
    const id = listed === undefined || this.hasCacheKey ? way : `${way} ${urlOf(listed)}`;
    this.#members.set(way, (member = this.#add(source, id, way)));
    return member;
  }

  async focus(download: Download): Promise<void> {
    const earlier = this.#focused;
    this.#downloads.add((this.#focused = download));
    if (earlier !== download) await earlier?.pause();
  }

  failed(why: Mishap, error: TensorHeapError): TensorHeapError {
    this.mishap ??= why;
    return error;
  }

  changed(name: string): TensorHeapError {
    return this.failed("changed", readFailed(name, "it changed while it was being read"));
  }

  lacks(name: string): Error {
    return this.failed("lacking", readFailed(name, "it is not in the cache"));
  }

  /**
   * Throws unless all files are of one version. Each had its version when it was first asked for.
   * If it still has that, it had it at the moment when the last file was first asked for.
   */
  async confirm(stored: Entry["manifest"]["whole"] = {}): Promise<void> {
    await this.#focused?.pause();
    if (this.#tracked.length === 1) return;
    const { downloads } = this;
    const isKnownWhole = downloads.every(({ id, record }) => record && record === stored[id]);
    const local = this.#tracked.filter((member) => member instanceof Local);
    const doubtful = [...(isKnownWhole ? [] : downloads.slice(0, -1)), ...local];
    for (const member of doubtful) {
      if (!(await member.isCurrent())) throw this.changed("the model");
    }
    if (downloads.length > 0 && (await this.#isResponseStale())) throw this.changed("the model");
  }

  async close(alsoFiles: boolean): Promise<void> {
    // A loader that opens files side by side may have failed while others were still opening.
    this.#isClosed = true;
    await this.#inTurn(async () => {});
    for (const member of this.#tracked) {
      await member.close(alsoFiles || !this.#handedOut.has(member));
    }
  }

  /** A caller's response may have needed credentials that we lack, so a refusal says nothing. */
  async #isResponseStale(): Promise<boolean> {
    const { source, settings } = this.#around;
    if (isLocation(source) || !this.#base) return false;
    const version = versionOf(source as Response, false);
    if (!canCheck(version)) return false;
    const address = new Address(absoluteUrl(this.#base), settings.headers, this.#headersOrigin!);
    const question = { conditions: ifChanged(version) };
    const answer = await this.client.get(address, question, new Tries(this.signal)).catch(() => {});
    answer?.cancel();
    return answer !== undefined && !confirms(answer, version);
  }

  #add(source: unknown, id: string, name: string | undefined): Member {
    const { settings, nextReport } = this.#around;
    const [url, report] = [urlOf(source), nextReport()];
    let member: TrackedMember;
    if (url === undefined) {
      const { signal, scratch } = this;
      member = new Local(source, { signal, scratch, report, forWorker: !!settings.forWorker });
    } else {
      this.#headersOrigin ??= new URL(url).origin;
      const address = new Address(url, settings.headers, this.#headersOrigin);
      member = new Download(sha256(id).slice(0, 32), address, this, report);
    }
    this.#tracked.push(member);
    const inTurn = <T>(job: () => Promise<T>): Promise<T> =>
      this.#inTurn(async () => {
        this.signal?.throwIfAborted();
        if (this.#isClosed) throw readFailed("the model", "its load has ended");
        return job();
      });
    const onMismatch = () => void (this.isDamaged = true);
    const onOpen = () => void this.#handedOut.add(member);
    return checked(member, { settings, name, isMain: id === "", inTurn, onMismatch, onOpen });
  }
}
