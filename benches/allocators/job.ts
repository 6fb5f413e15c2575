/** The entry of the bundle that each engine runs. */
import { patternField } from "./patterns.js";
import { race } from "./race.js";
import { replayField } from "./replays.js";
import type { Job, Results } from "./types.js";

export default function run(job: Job): Promise<Results> {
  return race(job.workload ? replayField(job, job.workload) : patternField(job), job);
}
