export interface Search {
  /** The worker's reports repeat it, so that the page can tell those of an earlier search. */
  id: number;
  query: string;
  sentences: string[];
}

export interface Match {
  sentence: string;
  /** The cosine with the query. A sentence that the model cannot read has none. */
  score: number | undefined;
  /** What the model could not read of it. */
  caveat: string | undefined;
}

export interface Block {
  address: number;
  bytes: number;
  /** The model's, and not a request's. */
  weights: boolean;
}

/** One allocator's memory at an instant. */
export interface Heap {
  sizeBytes: number;
  blocks: Block[];
}

export interface Usage {
  pool: Heap;
  own: Heap;
  /** jax-js's allocator has reached 4 GiB, and would have thrown. */
  ownFailed: boolean;
  weightBytes: number;
  /** Those of the weights that are in the pool. The others are only in the file. */
  mappedBytes: number;
}

/** What the worker tells the page. A search that is not replaced ends with `done` or `refused`. */
export type Report =
  | { type: "started" }
  | { type: "download"; receivedBytes: number; totalBytes: number }
  | { type: "loading" }
  | { type: "usage"; usage: Usage }
  | { type: "matches"; id: number; matches: Match[]; queryCaveat: string | undefined }
  | { type: "done"; id: number; requestCount: number }
  | { type: "refused"; id: number; message: string }
  | { type: "error"; message: string };
