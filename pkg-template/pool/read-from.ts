import { checkedOptions } from "../base/arguments.js";
import type { Lease } from "../bridge/core.js";
import { nameOf } from "../bridge/failures.js";
import { checkedSignal } from "../base/signals.js";
import { invalid } from "../base/errors.js";
import { bytesOf, openData } from "../io/data.js";

export interface ReadOptions {
  /** Ends the read, with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** @internal */
export async function readInto(
  tensor: {
    byteLength: number;
    label: string | undefined;
    data: ArrayBufferView;
    released: boolean;
  },
  lease: Lease,
  data: unknown,
  options: unknown,
): Promise<void> {
  const signal = checkedSignal(checkedOptions(options, ["signal"]).signal);
  const source = openData(data, signal);
  const { byteLength } = tensor;
  const name = nameOf("tensor", tensor.label);
  const wrongSize = (has: number | string) =>
    invalid(`${source.name} has ${has} bytes, but ${name} has ${byteLength}`);
  /** Throws if the tensor is dead. */
  function target(): Uint8Array {
    const bytes = bytesOf(tensor.data)!;
    if (bytes.length !== byteLength) throw invalid(`${name} was resized while it was being read`);
    return bytes;
  }

  // A stalled source would otherwise keep its connection, and this promise, after the tensor has gone.
  const closeIfDead = (): void => {
    if (tensor.released) source.close();
  };
  // The tensor dies later in the call that tells of it.
  const watch = { dispose: () => void Promise.resolve().then(closeIfDead) };
  let { owner } = lease;
  const follow = (): void => {
    owner.adopted?.delete(watch);
    ({ owner } = lease);
    (owner.adopted ??= new Set()).add(watch);
    watch.dispose();
  };
  follow();
  (lease.followers ??= new Set()).add(follow);
  try {
    target();
    if ((source.sizeBytes ?? byteLength) !== byteLength) throw wrongSize(source.sizeBytes!);
    const readBytes = await source.read(byteLength, target);
    if (readBytes < byteLength) throw wrongSize(readBytes);
    if (await source.hasMore()) throw wrongSize(`more than ${byteLength}`);
    target();
  } catch (error) {
    if (signal?.aborted) throw signal.reason;
    if (tensor.released) target();
    throw error;
  } finally {
    lease.followers.delete(follow);
    owner.adopted?.delete(watch);
    source.close();
  }
}
