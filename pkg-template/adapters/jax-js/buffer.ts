// A buffer of jax-js's wasm backend, which has no address until something uses its bytes.
import type { Account, Advice } from "../tracking/account.js";
import { connectedMemory } from "./backend.js";

/** How to make a buffer's contents, once it and `inputs` have addresses. */
interface Recipe {
  inputs: LateBuffer[];
  write(): void;
}

export class LateBuffer implements Advice {
  readonly #account: Account;
  readonly bytes: number;
  readonly site: string | undefined;
  /**
   * Whether it only spells out an array that exists already, such as a constant or a transposed
   * weight. That array may serve other requests, so one request's failure must not stick to it.
   */
  readonly isCopy: boolean;
  /** 0 until it is placed, and always if it is empty. */
  address = 0;
  aim: number | undefined;
  /** One for jax-js, and one for each recipe that reads it. */
  #holdCount = 1;
  #failure: { error: unknown } | undefined;
  #recipe: Recipe | undefined;

  constructor(account: Account, bytes: number, isCopy: boolean, site: string | undefined) {
    this.site = site;
    this.#account = account;
    this.bytes = bytes;
    this.isCopy = isCopy;
  }

  /** Gives it an address, which may grow the memory. Throws if it cannot have one, or has failed. */
  place(): void {
    if (this.#failure) throw this.#failure.error;
    for (const input of this.#recipe?.inputs ?? []) input.place();
    if (this.address === 0 && this.bytes > 0) this.address = this.#account.malloc(this.bytes, this);
    this.#recipe?.write();
    this.#dropRecipe();
  }

  view(): Uint8Array {
    this.place();
    return this.#placedView();
  }

  /** Sets its first contents. The app's own data is copied at once, since the app may change it. */
  write(data: Uint8Array): void {
    if (this.isCopy) this.postpone({ inputs: [], write: () => this.#placedView().set(data) });
    else this.view().set(data);
  }

  /** Leaves making its contents to whatever next uses it. */
  postpone(recipe: Recipe): void {
    for (const input of recipe.inputs) input.#holdCount += 1;
    this.#recipe = recipe;
  }

  /** Its contents will never exist, so each use throws `error`. */
  fail(error: unknown): void {
    this.#failure = { error };
    this.#vacate();
  }

  release(): void {
    this.#holdCount -= 1;
    if (this.#holdCount > 0) return;
    this.#dropRecipe();
    this.#vacate();
  }

  #placedView(): Uint8Array {
    return new Uint8Array(connectedMemory().buffer, this.address, this.bytes);
  }

  #dropRecipe(): void {
    const inputs = this.#recipe?.inputs ?? [];
    this.#recipe = undefined;
    for (const input of inputs) input.release();
  }

  #vacate(): void {
    const { address } = this;
    this.address = 0;
    if (address !== 0) this.#account.free(address);
  }
}
