/** Finds likely leaks in a trace: rentals that one request after another leaves behind. */
import type { Trace, TraceRental } from "../../pkg-template/formats/trace.js";
import { countRequests, NEVER, type Requests } from "./requests.js";
import type { Growth } from "./scene.js";

/** Fewer rises than this are as likely to be a warm-up. */
const LEAST_RISES = 3;
/** A family is still taken to be kept for good if one of its rentals is released for so many kept. */
const KEPT_PER_RELEASED = 5;

/** The rentals whose labels differ only in their numbers, by their index in the trace. */
interface Family {
  kept: number[];
  /** For how many requests each released one lived. */
  lives: number[];
}

/** `kv 7` and `kv 8` are one family, and so are labels that end in hexadecimal ids. */
function familyOf({ label, kind }: TraceRental): string {
  if (label === undefined) return kind ?? "tensor";
  return `:${label.replace(/[\da-f-]+/gi, (run) => (/\d/.test(run) ? "#" : run))}`;
}

/** The families that keep growing, fastest first. `holderOf` gives each rental's holder. */
export function growingLabels(trace: Trace, holderOf: number[]): Growth[] {
  const requests = countRequests(trace);
  const { rentedIn, releasedIn } = requests;
  const names = trace.rentals.map(familyOf);
  const firstRequest = endOfLoading(trace, names, requests);
  const families = new Map<string, Family>();
  names.forEach((name, rental) => {
    // Mapped bytes stay only for as long as nothing else needs their room.
    if (rentedIn[rental]! < firstRequest || trace.rentals[rental]!.kind === "mapped") return;
    let family = families.get(name);
    if (!family) families.set(name, (family = { kept: [], lives: [] }));
    if (releasedIn[rental] === NEVER) family.kept.push(rental);
    else family.lives.push(releasedIn[rental]! - rentedIn[rental]!);
  });

  const allLives = [...families.values()].flatMap(({ lives }) => lives);
  const inFlight = quantile(allLives, 0.9);
  // The first request may set up tables that all later ones use.
  const recurs = ({ kept }: Family) =>
    new Set(kept.map((one) => rentedIn[one]).filter((at) => at !== firstRequest)).size >=
    LEAST_RISES;
  return [...families.values()]
    .filter(recurs)
    .filter((family) => isKept(family, requests) && stillRises(family, requests, inFlight))
    .map(({ kept }) => growthOf(kept, trace, holderOf))
    .sort((a, b) => b.endBytes - a.endBytes);
}

/**
 * The first request that does a request's work: it rents something that is released again, or
 * something like what the last request rents. The sessions before it hold the weights.
 */
function endOfLoading({ rentals }: Trace, names: string[], requests: Requests): number {
  const { last, rentedIn, releasedIn } = requests;
  const likeness = ({ label, bytes }: TraceRental, rental: number) =>
    label === undefined ? bytes : names[rental];
  const lastWork = new Set(rentals.map((one, i) => rentedIn[i] === last && likeness(one, i)));
  const first = rentals.findIndex(
    (one, i) => rentedIn[i]! > 0 && (releasedIn[i] !== NEVER || lastWork.has(likeness(one, i))),
  );
  return rentedIn[first] ?? Infinity;
}

/** Not if the rentals that are left only wait their turn, as in a cache that evicts. */
function isKept({ kept, lives }: Family, { last, rentedIn }: Requests): boolean {
  if (kept.length >= KEPT_PER_RELEASED * lives.length) return true;
  const longLife = quantile(lives, 0.95);
  const overdue = kept.filter((rental) => last - rentedIn[rental]! > longLife);
  return new Set(overdue.map((rental) => rentedIn[rental])).size >= LEAST_RISES;
}

/** Not if the rises stopped well before the end, as in a cache that has filled up. */
function stillRises({ kept }: Family, { last, rentedIn }: Requests, inFlight: number): boolean {
  const rises = [...new Set(kept.map((rental) => rentedIn[rental]!))];
  const pauses = rises.slice(1).map((request, index) => request - rises[index]!);
  return last - rises.at(-1)! <= Math.max(2 * quantile(pauses, 0.9), inFlight, last / 10);
}

/** Requests may overlap, so a rise is what one session left, or else one rental. */
function growthOf(kept: number[], { rentals }: Trace, holderOf: number[]): Growth {
  const bySession = new Map<number, number>();
  for (const rental of kept) {
    const { session, bytes } = rentals[rental]!;
    bySession.set(session, (bySession.get(session) ?? 0) + bytes);
  }
  const isByRequest = bySession.size >= LEAST_RISES;
  const rises = isByRequest ? [...bySession.values()] : kept.map((one) => rentals[one]!.bytes);
  const byLabel = new Map(kept.map((rental) => [rentals[rental]!.label, holderOf[rental]!]));
  return {
    holders: [...byLabel.values()],
    isByRequest,
    riseCount: rises.length,
    usualRiseBytes: quantile(rises, 0.5),
    endBytes: rises.reduce((sum, bytes) => sum + bytes),
  };
}

function quantile(values: number[], share: number): number {
  return Float64Array.from(values).sort()[Math.floor(values.length * share)] ?? 0;
}
