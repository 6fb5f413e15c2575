/** What the hosts' storage has in common. A part is written once, and then only read. */

/** What another process or worker needs to open the same part. */
export type PartHandle =
  | { readonly blob: Blob }
  | { readonly opfsName: string }
  | {
      /** An inherited descriptor, which still works after the file was deleted. Otherwise a path. */
      readonly place: number | string;
      readonly stamp: Stamp | undefined;
      readonly baseBytes: number;
    };

/** What `stat` says of a file, and would say otherwise after a write. */
export interface Stamp {
  readonly identity: string;
  readonly sizeBytes: number;
  readonly modifiedMs: number;
  changedMs: number;
  linkCount: number;
}

/** Its reads fill the target or throw, and are always within its size. */
export interface Part {
  readonly sizeBytes: number;
  read(target: Uint8Array, offsetBytes: number): Promise<void>;
  readonly readSync?: ((target: Uint8Array, offsetBytes: number) => void) | undefined;
  readonly prefersAsync?: boolean;
  /** `inherit` gives the number that a descriptor will have in the child, if it has room for one. */
  handle?(inherit: (descriptor: number) => number | undefined): PartHandle;
  close(): void | Promise<void>;
}

export interface PartWriter {
  /** Appends. If it throws, the part may be finished without these bytes. */
  write(bytes: Uint8Array): Promise<void>;
  /** If it throws, all that was written is lost. */
  finish(): Promise<Part>;
}

/** Room for the bytes of one load that the cache does not take. They go when their part is closed. */
export interface Scratch {
  /** Whether a blob is worth copying here, to be read ten times as fast and without waiting. */
  beatsBlob(): Promise<boolean>;
  create(capacityBytes: number): Promise<PartWriter>;
}

/** The download cache's folder. It is flat, and other processes or tabs use it at the same time. */
export interface Disk {
  /** The most that the cache should take of it. */
  readonly shareBytes: number;
  names(): Promise<string[]>;
  sizeBytesOf(name: string): Promise<number>;
  /** Undefined if there is no such file. */
  readText(name: string): Promise<string | undefined>;
  /** Others see the old text or the new, and never a mix. */
  writeText(name: string, text: string): Promise<void>;
  create(name: string, capacityBytes: number): Promise<PartWriter>;
  open(name: string): Promise<Part>;
  remove(name: string): Promise<void>;
  /** Marks `key` as in use, until the result is called or this process or tab ends. */
  hold(key: string): Promise<() => Promise<void>>;
  heldKeys(): Promise<Set<string>>;
}
