/** A trace does not say what a request is. This counts them, and dates each rental by that count. */
import { STEP, type Trace } from "../../pkg-template/formats/trace.js";

export interface Requests {
  /** The number of the last one. What comes before the first has the number 0. */
  last: number;
  /** By rental, the request during which it was made. */
  rentedIn: Int32Array;
  /** The same for its release, or `NEVER`. */
  releasedIn: Int32Array;
}

export const NEVER = -1;

/**
 * A request starts with a session's first rental, or with the first after a step: a session that
 * is never closed writes no step. In a program that has no sessions to speak of, it starts with
 * the first rental after a release.
 */
export function countRequests(trace: Trace): Requests {
  const bySession = count(trace, false);
  return bySession.last > 2 ? bySession : count(trace, true);
}

function count({ events, rentals }: Trace, endsAtRelease: boolean): Requests {
  const rentedIn = new Int32Array(rentals.length);
  const releasedIn = new Int32Array(rentals.length).fill(NEVER);
  const sessions = new Set([0]);
  let [last, hasEnded] = [0, false];
  for (const event of events) {
    if (event === STEP) {
      hasEnded = true;
    } else if (event < 0) {
      releasedIn[~event] = last;
      hasEnded ||= endsAtRelease;
    } else {
      const { session } = rentals[event]!;
      if (hasEnded || !sessions.has(session)) last++;
      sessions.add(session);
      hasEnded = false;
      rentedIn[event] = last;
    }
  }
  return { last, rentedIn, releasedIn };
}
