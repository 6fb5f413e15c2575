// Workers with a pool each on one shared memory. It runs in Node and in browsers, so the package
// and the way to start a worker are passed in.

const WORKER_COUNT = 4;
const RENTALS_EACH = 100_000;
const HAND_OFF_EVERY = 500;
const RING_SLOTS = 64;

function check(isTrue, message) {
  if (!isTrue) throw new Error(message);
}

function checkFill(data, length, value) {
  check(data.length === length, `${data.length} elements, not ${length}`);
  for (let index = 0; index < length; index++) {
    if (data[index] !== value) check(false, `element ${index} is ${data[index]}, not ${value}`);
  }
}

/**
 * A worker's job: rents, fills and checks `rentals` tensors. Now and then it keeps a large one,
 * which makes the memory grow, and hands it to the main thread at once.
 */
export function work({ createPool }, { memory, index, rentals, arrivals }, post) {
  const pool = createPool({ memory });
  // All start together, so that their growth races.
  const arrived = new Int32Array(arrivals);
  Atomics.add(arrived, 0, 1);
  Atomics.notify(arrived, 0);
  for (let seen; (seen = Atomics.load(arrived, 0)) <= WORKER_COUNT;) Atomics.wait(arrived, 0, seen);

  const session = pool.session();
  const ring = [];
  const retire = ({ tensor, value }) => {
    checkFill(tensor.data, tensor.shape[0], value);
    tensor.release();
  };
  for (let count = 0; count < rentals; count++) {
    const value = index * 2 ** 24 + (count % 2 ** 24);
    const slot = (count * 37) % RING_SLOTS;
    if (ring[slot]) retire(ring[slot]);
    const tensor = session.empty("uint32", [(count * 7919) % 200]);
    tensor.data.fill(value);
    ring[slot] = { tensor, value };
    if (count % HAND_OFF_EVERY === 0 && count < RENTALS_EACH) {
      const { ptr, dtype, shape, data } = pool.root.empty("uint32", [4000 + (count % 7) * 2000]);
      data.fill(value);
      post({ tensor: { ptr, dtype, shape }, value });
    }
  }
  ring.forEach(retire);
  session.close();
  post({ stats: pool.stats() });
}

/**
 * Runs four workers to their end, beside a fifth that never ends and is terminated in mid-work.
 * `start(onMessage, onError)` returns a worker that calls `work` with the first message it gets.
 */
export async function runWorkers({ createPool, viewOf }, start) {
  const memory = new WebAssembly.Memory({ initial: 1, maximum: 4096, shared: true });
  const arrivals = new SharedArrayBuffer(4);
  const [handOffs, workers] = [[], []];
  const checkHandOff = ({ tensor, value }) =>
    checkFill(viewOf(memory, tensor), tensor.shape[0], value);

  const runOne = (index) =>
    new Promise((resolve, reject) => {
      const isVictim = index === WORKER_COUNT;
      const worker = start((message) => {
        try {
          if (message.stats) return resolve(message.stats);
          checkHandOff(message);
          handOffs.push({ ...message, index });
          if (isVictim) resolve(worker.terminate());
        } catch (error) {
          reject(error);
        }
      }, reject);
      workers.push(worker);
      worker.postMessage({ memory, index, arrivals, rentals: isVictim ? Infinity : RENTALS_EACH });
    });
  let stats;
  try {
    stats = await Promise.all(Array.from({ length: WORKER_COUNT + 1 }, (_, n) => runOne(n)));
  } finally {
    await Promise.all(workers.map((worker) => worker.terminate()));
  }

  createPool({ memory }).root.zeros("uint8", [2 ** 20]);
  handOffs.forEach(checkHandOff);
  return stats.slice(0, WORKER_COUNT).map((own, index) => {
    const sizes = handOffs
      .filter((each) => each.index === index)
      .map(({ tensor }) => 4 * tensor.shape[0]);
    return {
      handOffs: sizes.length,
      lostBytes: own.liveBytes - sizes.reduce((sum, bytes) => sum + bytes, 0),
      balanced: own.usedBytes + own.cachedBytes + own.freeBytes === own.capacityBytes,
      grew: own.growCount > 5,
    };
  });
}

/** What `runWorkers` returns when all is well. */
export const ALL_WELL = Array(WORKER_COUNT).fill({
  handOffs: RENTALS_EACH / HAND_OFF_EVERY,
  lostBytes: 0,
  balanced: true,
  grew: true,
});
