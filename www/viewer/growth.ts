import { STEP, type Trace } from "../../pkg-template/formats/trace.js";
import { labelKey } from "./grouping.js";
import type { Growth, Holder } from "./scene.js";

/** Fewer rises than this are as likely to be a warm-up. */
const LEAST_RISES = 3;

/** One label's live bytes, as they were between requests. */
interface Series {
  holder: number;
  liveBytes: number;
  sampledBytes: number;
  risesBytes: number[];
  lastRiseSample: number;
  shrank: boolean;
}

/**
 * The labels whose live bytes only grow from request to request, fastest first. A request starts
 * with a session's first rental, or with the first after a step: a session that is never closed
 * writes no step. `holderOf` gives each rental's index in `holders`.
 */
export function growingLabels(trace: Trace, holders: Holder[], holderOf: number[]): Growth[] {
  const byLabel = new Map<string, Series>();
  const byHolder = holders.map((holder, index) => {
    const key = labelKey(holder);
    if (!byLabel.has(key)) byLabel.set(key, newSeries(index));
    return byLabel.get(key)!;
  });

  const changed = new Set<Series>();
  let sampleCount = 0;
  const sample = () => {
    for (const series of changed) {
      const riseBytes = series.liveBytes - series.sampledBytes;
      series.sampledBytes = series.liveBytes;
      series.shrank ||= riseBytes < 0;
      // What is there before the first request, such as the weights, is no rise.
      if (riseBytes <= 0 || sampleCount === 0) continue;
      series.risesBytes.push(riseBytes);
      series.lastRiseSample = sampleCount;
    }
    changed.clear();
    sampleCount++;
  };

  const sessions = new Set([0]);
  let stepped = false;
  for (const event of trace.events) {
    if (event === STEP) {
      stepped = true;
      continue;
    }
    const rental = event >= 0 ? event : ~event;
    const { bytes, session } = trace.rentals[rental]!;
    if (event >= 0 && (stepped || !sessions.has(session))) {
      sample();
      sessions.add(session);
      stepped = false;
    }
    const series = byHolder[holderOf[rental]!]!;
    series.liveBytes += event >= 0 ? bytes : -bytes;
    changed.add(series);
  }
  sample();

  // A cache that filled up in the first half of the run has stopped growing.
  const grows = ({ shrank, risesBytes, lastRiseSample }: Series) =>
    !shrank && risesBytes.length >= LEAST_RISES && lastRiseSample >= sampleCount / 2;
  const pace = ({ riseCount, usualRiseBytes }: Growth) => riseCount * usualRiseBytes;
  return [...byLabel.values()]
    .filter(grows)
    .map(({ holder, risesBytes, liveBytes }) => ({
      holder,
      riseCount: risesBytes.length,
      usualRiseBytes: risesBytes.sort((a, b) => a - b)[risesBytes.length >> 1]!,
      endBytes: liveBytes,
    }))
    .sort((a, b) => pace(b) - pace(a));
}

function newSeries(holder: number): Series {
  return {
    holder,
    liveBytes: 0,
    sampledBytes: 0,
    risesBytes: [],
    lastRiseSample: 0,
    shrank: false,
  };
}
