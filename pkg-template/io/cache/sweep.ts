/**
 * Removing what no model needs, and evicting whole models. Nothing of a model in use is touched.
 * A user holds a model's key before it makes a file, so the files are listed before the keys.
 */
import { keyOf, manifestName } from "../storage/names.js";
import type { Disk } from "../storage/part.js";
import { partNamesOf, readManifest } from "./manifest.js";

export interface StoredModel {
  readonly key: string;
  readonly names: string[];
  readonly sizeBytes: number;
  readonly usedAtMs: number;
  readonly isHeld: boolean;
}

async function namesByKey(disk: Disk): Promise<Map<string, string[]>> {
  const byKey = new Map<string, string[]>();
  for (const name of await disk.names()) {
    const key = keyOf(name);
    if (key === undefined) continue;
    if (!byKey.has(key)) byKey.set(key, []);
    byKey.get(key)!.push(name);
  }
  return byKey;
}

async function removeAll(disk: Disk, names: string[]): Promise<void> {
  await Promise.allSettled(names.map(disk.remove));
}

/** Removes the files that no manifest names, of one model or of all, and lists what stays. */
export async function sweep(disk: Disk, onlyKey?: string): Promise<StoredModel[]> {
  const byKey = await namesByKey(disk);
  const held = await disk.heldKeys();
  const models: StoredModel[] = [];
  for (const [key, found] of byKey) {
    if (key !== (onlyKey ?? key)) continue;
    const [manifest, isHeld] = [await readManifest(disk, key), held.has(key)];
    if (!manifest) continue;
    const needed = partNamesOf(manifest);
    if (needed.size > 0) needed.add(manifestName(key));
    const stays = (name: string) => isHeld || needed.has(name);
    const [names, stray] = [found.filter(stays), found.filter((name) => !stays(name))];
    await removeAll(disk, stray);
    const sizes = await Promise.all(names.map((name) => disk.sizeBytesOf(name).catch(() => 0)));
    const sizeBytes = sizes.reduce((sum, size) => sum + size, 0);
    models.push({ key, names, sizeBytes, usedAtMs: manifest.usedAtMs, isHeld });
  }
  return models;
}

export function totalBytesOf(models: StoredModel[]): number {
  return models.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
}

/** Evicts from the least recently used until `wantedBytes` are freed. Gives the bytes freed. */
export async function evict(
  disk: Disk,
  models: StoredModel[],
  wantedBytes: number,
): Promise<number> {
  let freedBytes = 0;
  const idle = models.filter(({ isHeld }) => !isHeld).sort((a, b) => a.usedAtMs - b.usedAtMs);
  for (const { key, names, sizeBytes } of idle) {
    if (freedBytes >= wantedBytes) break;
    // First, so that nobody starts to use what is about to go.
    await removeAll(disk, [manifestName(key)]);
    await removeAll(disk, names);
    freedBytes += sizeBytes;
  }
  return freedBytes;
}

/** Forgets every model. The parts of one in use go when it is closed. */
export async function clear(disk: Disk): Promise<void> {
  await removeAll(disk, [...(await namesByKey(disk)).keys()].map(manifestName));
  await sweep(disk);
}
