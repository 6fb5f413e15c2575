/** What the page and its worker tell each other. */
export const TOKEN_COUNT = 40;

/** It replaces the job under way. */
export interface Job {
  id: number;
  text: string;
  maxBytes: number;
}

export interface Block {
  address: number;
  sizeBytes: number;
  /** A band of weights is fresh if it has been read since the last picture. */
  kind: "kept" | "fresh" | "rented";
}

export interface Token {
  /** The whole reply so far. */
  reply: string;
  readBytes: number;
  ms: number;
  memoryBytes: number;
  mappedBytes: number;
}

export type Report =
  | { type: "download"; loadedBytes: number; totalBytes: number }
  | { type: "heap"; blocks: Block[] }
  | ({ type: "token" } & Token)
  | { type: "done" }
  | { type: "failed"; message: string };

/** With the id of the job that it is about. The first message has none, and says that the worker runs. */
export type Message = { id: number; report: Report } | { id?: undefined };
