export interface Search {
  query: string;
  sentences: string[];
}

export interface Match {
  sentence: string;
  /** The cosine with the query. */
  score: number;
}

export interface Block {
  address: number;
  bytes: number;
  /** Rented while the model loaded, and not by a request. */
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
  liveBytes: number;
  peakLiveBytes: number;
}

/** What the worker tells the page. A search ends with `done` or `error`. */
export type Report =
  | { type: "download"; receivedBytes: number; totalBytes: number | undefined }
  | { type: "loading" }
  | { type: "usage"; usage: Usage }
  | { type: "matches"; matches: Match[] }
  | { type: "done"; requestCount: number }
  | { type: "error"; message: string };
