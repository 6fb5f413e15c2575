// `track`, as both adapters offer it: which request the running code belongs to.
import { invalid, TensorHeapError } from "../../base/errors.js";
import { OWNER } from "../../pool/owners.js";
import type { Pool } from "../../pool/pool.js";
import type { Session } from "../../pool/session.js";
import { describe } from "../../base/text.js";
import { Account } from "./account.js";
import { Request, type Disposal } from "./request.js";

/** Carries a value to the code that `run` calls, as an `AsyncLocalStorage` does. */
export interface Context {
  run<T>(store: unknown, fn: () => T): T;
  getStore(): unknown;
}

/** A context that ends at the first `await`: all that a browser allows. */
class SyncContext implements Context {
  #store: unknown;

  getStore(): unknown {
    return this.#store;
  }

  run<T>(store: unknown, fn: () => T): T {
    const outer = this.#store;
    this.#store = store;
    try {
      return fn();
    } finally {
      this.#store = outer;
    }
  }
}

/** Refuses what no adapter can track. */
export function checkTracked(session: Session, fn: unknown): void {
  if (typeof session?.use !== "function") {
    throw invalid(`track() needs a session, not ${describe(session)}`);
  }
  if (typeof fn !== "function") throw invalid(`track() needs a function, not ${describe(fn)}`);
  if (session[OWNER]?.cancellation) throw session[OWNER].closedError();
  if (session.closed) throw new TensorHeapError("SESSION_CLOSED", "track() needs an open session");
}

/** What differs between the runtimes. */
export interface Runtime<Item> extends Disposal<Item> {
  /** Ends the error for an async function, which only a context can follow. */
  asyncAdvice: string;
}

export class Tracker<Item> {
  /** For the buffers of no request. */
  readonly rootAccount: Account;
  readonly #pool: Pool;
  readonly #runtime: Runtime<Item>;
  readonly #context: Context;
  readonly #requests = new WeakMap<Session, Request<Item>>();

  constructor(pool: Pool, runtime: Runtime<Item>, context: Context = new SyncContext()) {
    this.rootAccount = new Account(pool);
    this.#pool = pool;
    this.#runtime = runtime;
    this.#context = context;
  }

  /** For the buffers that the running code makes. */
  get account(): Account {
    return this.current?.account ?? this.rootAccount;
  }

  get current(): Request<Item> | undefined {
    const store = this.#context.getStore();
    return store instanceof Request ? store : undefined;
  }

  track<T>(session: Session, fn: () => T): T {
    const followsAwait = !(this.#context instanceof SyncContext);
    if (!followsAwait && Object.prototype.toString.call(fn) === "[object AsyncFunction]") {
      throw invalid(`track() cannot follow an async function: ${this.#runtime.asyncAdvice}`);
    }
    const request =
      this.#requests.get(session) ??
      session.use(new Request(new Account(this.#pool, session), this.#runtime));
    this.#requests.set(session, request);
    const result = this.#context.run(request, fn);
    return followsAwait && result instanceof Promise ? (request.follow(result) as T) : result;
  }
}
