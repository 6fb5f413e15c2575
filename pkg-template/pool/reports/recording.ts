import { checkedOptions, optionalBytes } from "../../base/arguments.js";
import { rentalVisitor, type RentedBlock } from "../../bridge/blocks.js";
import type { Core, Owner, Watcher } from "../../bridge/core.js";
import { invalid } from "../../base/errors.js";
import { TraceWriter } from "../../formats/trace-writer.js";
import { MAX_TRACE_BYTES } from "../../formats/trace.js";

export interface RecordOptions {
  /** The longest that the trace may get. By default and at most 64 MiB: five million events. */
  maxBytes?: number | undefined;
}

export interface Recording {
  /** Whether the limit was reached. The trace then ends there, and says so. */
  readonly cutShort: boolean;
  /** Ends the recording and returns the trace, also after the pool was disposed. */
  stop(): string;
}

/** @internal */
export function startRecording(core: Core, options: unknown): Recording {
  const maxBytes =
    optionalBytes(checkedOptions(options, ["maxBytes"]).maxBytes, "maxBytes") ?? MAX_TRACE_BYTES;
  if (maxBytes > MAX_TRACE_BYTES) {
    throw invalid(
      `maxBytes is ${maxBytes}, but a trace of more than ${MAX_TRACE_BYTES} could not be read back`,
    );
  }
  core.checkUsable();
  const writer = new TraceWriter(maxBytes);
  const recorder = new Recorder(core, writer);
  return {
    get cutShort(): boolean {
      return writer.full;
    },
    stop(): string {
      core.watch(recorder, false);
      return writer.text();
    },
  };
}

/** The first stretch of each listed rental, with the bytes of all its stretches. */
function wholeRentals(list: (visit: (block: RentedBlock) => void) => void): RentedBlock[] {
  const rentals: RentedBlock[] = [];
  list((block) => {
    if (block.isFirst) rentals.push(block);
    else (rentals.at(-1) as RentedBlock).bytes += block.bytes;
  });
  return rentals;
}

class Recorder implements Watcher {
  readonly #core: Core;
  readonly #writer: TraceWriter;
  /** The trace's id for each live rental, by the ledger's. */
  readonly #traceIds = new Map<number, number>();
  /** Open sessions that the trace has introduced. */
  readonly #named = new Set<Owner>();

  constructor(core: Core, writer: TraceWriter) {
    this.#core = core;
    this.#writer = writer;
    const live = [...core.owners.values(), undefined].flatMap((owner) =>
      wholeRentals((visit) => core.visit(owner, visit)).map((block) => ({ block, owner })),
    );
    core.visitMapped((block, owner) => live.push({ block, owner }));
    // In address order, a replay lays them out much as they are.
    for (const { block, owner } of live.sort((a, b) => a.block.address - b.block.address)) {
      this.#write(block, owner ?? core.root, core.noteOf(block)?.label);
    }
    core.watch(this, true);
  }

  rented(id: number, owner: Owner, label: string | undefined): void {
    if (this.#writer.full) return this.#core.watch(this, false);
    const { gateway } = this.#core;
    const rentals = wholeRentals((visit) =>
      gateway.call((raw) => raw.visitRental(id, rentalVisitor(visit))),
    );
    for (const block of rentals) this.#write(block, owner, label);
  }

  freed(id: number): void {
    const traceId = this.#traceIds.get(id);
    this.#traceIds.delete(id);
    if (traceId !== undefined) this.#writer.free(traceId);
  }

  closed(owner: Owner): void {
    if (this.#named.delete(owner)) this.#writer.step();
  }

  #write(block: RentedBlock, owner: Owner, label: string | undefined): void {
    if (this.#writer.full) return;
    if (!this.#named.has(owner)) this.#writer.session(owner.id, owner.label);
    this.#named.add(owner);
    const { kind, alignment, guarded } = block;
    const details = { label, kind, alignment, guard: guarded };
    this.#traceIds.set(block.id, this.#writer.rent(block.bytes, owner.id, details));
  }
}
