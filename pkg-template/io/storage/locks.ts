/** Which keys of the cache are in use, in any tab or worker. A lock ends with whoever holds it. */

const PREFIX = "tensorheap-download-";

export function hold(key: string): Promise<() => Promise<void>> {
  return new Promise((resolve, reject) => {
    const released: Promise<unknown> = navigator.locks.request(
      PREFIX + key,
      { mode: "shared" },
      () =>
        new Promise<void>((release) => {
          resolve(async () => {
            release();
            await released;
          });
        }),
    );
    released.catch(reject);
  });
}

export async function heldKeys(): Promise<Set<string>> {
  const { held = [] } = await navigator.locks.query();
  const ours = held.filter(({ name }) => name?.startsWith(PREFIX));
  return new Set(ours.map(({ name }) => name!.slice(PREFIX.length)));
}
