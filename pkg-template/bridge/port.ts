import type { Limit } from "#glue";
import type { Host } from "./host.js";

export interface Shortage {
  kind: "shortage";
  limit: Limit;
  liveBytes: number;
  largestFreeBytes: number;
  maxBytes: number;
  /** What the memory threw, if it refused to grow. */
  cause: unknown;
}

export interface Damage {
  kind: "damage";
  id: number;
  ptr: number;
  bytes: number;
  offset: number;
}

export type Failure =
  Shortage | Damage | { kind: "refusal"; why: string } | { kind: "unknown pointer" };

/**
 * What the wasm module calls (`src/bindings/host.rs`): a pool's memory, and the receiver of its
 * errors. The module holds this object until a finalizer runs, and finalizers wait for the event
 * loop. So it leads to the memory only during a call, and a forgotten pool's can go at once.
 */
export class Port {
  /** Set while a call is under way. */
  host: Host | undefined = undefined;
  #failure: Failure | undefined = undefined;
  #growError: unknown = undefined;

  /** Why the call that has just ended failed, if it did. */
  takeFailure(): Failure | undefined {
    const failure = this.#failure;
    // An error's stack can lead to the pool.
    this.#failure = this.#growError = undefined;
    return failure;
  }

  pageCount(): number | undefined {
    return this.host?.pageCount();
  }

  grow(pages: number): number | undefined {
    this.#growError = undefined;
    try {
      return this.host?.grow(pages);
    } catch (error) {
      this.#growError = error;
      return -1;
    }
  }

  fill(offset: number, length: number, byte: number): void {
    this.host?.bytes(offset, length).fill(byte);
  }

  copy(source: number, length: number, target: number): void {
    this.host?.copy(source, length, target);
  }

  read(offset: number, into: Uint8Array): void {
    if (this.host) into.set(this.host.bytes(offset, into.length));
  }

  write(offset: number, bytes: Uint8Array): void {
    this.host?.bytes(offset, bytes.length).set(bytes);
  }

  freed(id: number): void {
    this.host?.listener?.freed(id);
  }

  refused(why: string): void {
    this.#failure = { kind: "refusal", why };
  }

  ranOut(limit: Limit, liveBytes: number, largestFreeBytes: number, maxBytes: number): void {
    const cause = this.#growError;
    this.#failure = { kind: "shortage", limit, liveBytes, largestFreeBytes, maxBytes, cause };
  }

  damaged(id: number, ptr: number, bytes: number, offset: number): void {
    this.#failure = { kind: "damage", id, ptr, bytes, offset };
  }

  unknownPointer(): void {
    this.#failure = { kind: "unknown pointer" };
  }
}
