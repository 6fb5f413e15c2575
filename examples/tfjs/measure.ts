// The memory of ESRGAN on images of varied size, with and without a pool: npm run measure
// Memory never shrinks, so each run is a process of its own.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { attach } from "tensorheap/tfjs";
import { enlarge, loadModel, readImage, SAMPLE, tf, tiled, toTensor } from "./esrgan.js";

const MIB = 2 ** 20;
const { values } = parseArgs({
  options: {
    requests: { type: "string", default: "20" },
    "max-side": { type: "string", default: "384" },
    seed: { type: "string", default: "1" },
    // For one run: the size of its reservation, or 0 for none.
    "reserve-bytes": { type: "string" },
  },
});

async function runHere(maxBytes: number) {
  await tf.setBackend("wasm");
  const pool = maxBytes > 0 ? attach(tf, { maxBytes }) : undefined;
  const [model, sample] = [await loadModel(), await readImage(SAMPLE)];
  let state = Number(values.seed);
  const side = () => 16 + ((state = (state * 48_271) % 2_147_483_647) % (+values["max-side"] - 15));
  const digest = createHash("sha256");
  const start = process.cpuUsage();
  for (let request = 0; request < Number(values.requests); request++) {
    const image = tiled(sample, side(), side());
    digest.update(tf.tidy(() => enlarge(model, toTensor(image)).dataSync()));
  }
  const { user, system } = process.cpuUsage(start);
  return {
    memoryBytes: (tf.backend() as unknown as { wasm: { HEAPU8: Uint8Array } }).wasm.HEAPU8.length,
    residentBytes: process.resourceUsage().maxRSS * 1024,
    cpuMicroseconds: user + system,
    digest: digest.digest("hex"),
    stats: pool?.stats(),
  };
}

function runApart(maxBytes: number): Awaited<ReturnType<typeof runHere>> {
  const script = [...process.execArgv, fileURLToPath(import.meta.url), ...process.argv.slice(2)];
  const output = execFileSync(process.execPath, [...script, `--reserve-bytes=${maxBytes}`]);
  return JSON.parse(String(output));
}

if (values["reserve-bytes"] === undefined) {
  const inMiB = (bytes?: number) => bytes && Number((bytes / MIB).toFixed(1));
  const [stock, roomy] = [runApart(0), runApart(1024 * MIB)];
  const fitted = runApart(Math.ceil(roomy.stats!.highWaterBytes / MIB) * MIB);
  const rows = Object.entries({ stock, "fitted pool": fitted, "1 GiB pool": roomy });
  console.table(
    rows.map(([name, run]) => ({
      run: name,
      "wasm memory, MiB": inMiB(run.memoryBytes),
      "peak RSS, MiB": inMiB(run.residentBytes),
      "peak live, MiB": inMiB(run.stats?.peakLiveBytes),
      "high water, MiB": inMiB(run.stats?.highWaterBytes),
      "CPU time / stock": Number((run.cpuMicroseconds / stock.cpuMicroseconds).toFixed(2)),
      "same bits": run.digest === stock.digest,
    })),
  );
} else {
  console.log(JSON.stringify(await runHere(Number(values["reserve-bytes"]))));
}
