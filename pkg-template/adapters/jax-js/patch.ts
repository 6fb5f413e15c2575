// The edits to jax-js's source that the Node hook and the bundler plugin both make.
import { TensorHeapError } from "../../base/errors.js";

/** Patched code finds the adapter at `globalThis[Symbol.for(BRIDGE_KEY)]`. */
export const BRIDGE_KEY = "tensorheap/jax-js";
export const SUPPORTED = "@jax-js/jax 0.1.25, and later 0.1 releases whose allocator is unchanged";

const BRIDGE = `globalThis[Symbol.for("${BRIDGE_KEY}")]`;

/** Text that must occur exactly `count` times, or once, and what takes its place. No edit moves a line. */
type Edit = [found: string, replacement: string, count?: number];

const after = (found: string, code: string): Edit => [found, `${found} ${code}`];
const before = (found: string, code: string, count?: number): Edit => [
  found,
  `${code} ${found}`,
  count,
];

function consumingOnFailure(read: string): Edit {
  const failed = `catch (error) { ${BRIDGE}.onFailedRead(this, error); throw error; }`;
  return [`const buf = ${read};`, `let buf; try { buf = ${read}; } ${failed}`];
}

/** After these, what the backend calls `ptr` is a `LateBuffer`. Only placed ones give addresses. */
const BACKEND_EDITS: Edit[] = [
  [
    "new WasmAllocator(this.#memory)",
    `(this.#memory = ${BRIDGE}.connect(this.#memory), ${BRIDGE})`,
  ],
  after("createWorkerPool(this.#memory);", "this.slotOf = (slot) => this.#buffers.get(slot);"),
  ["new Uint8Array(this.#memory.buffer, ptr, size).set(initialData)", "ptr.write(initialData)"],
  ["new Uint8Array(this.#memory.buffer, buffer.ptr, buffer.size)", "buffer.ptr.view()"],
  after(
    "const { sync } = exe.data;",
    "const lateOf = (slots) => slots.map((slot) => this.slotOf(slot).ptr); " +
      `const place = ${BRIDGE}.placerFor(exe.data.program, lateOf(inputs), lateOf(outputs)); ` +
      "if (this.#workerPool) this.#workerPool.placeNext = place;",
  ),

  // On this thread. The tab tells the call from that of the CPU backend.
  before("\trunCpuRoutine(exe.source,", "if (place())"),
  [
    "func(...ptrs, 0, program.workSize)",
    "if (place()) func(...ptrs.map((late) => late.address), 0, program.workSize)",
  ],

  // On workers. A whole request enters their queue at once, so a job is placed at the queue's head.
  after(
    "#enqueue(job) {",
    "const { placeNext } = this, run = job; job = () => placeNext() && run();",
  ),
  after(
    "async #dispatchNow(kernelHash, module, ptrs, size, chunkAlignment, minWorkPerWorker) {",
    "ptrs = ptrs.map((late) => late.address);",
  ),
  after(
    "async #dispatchRoutineNow(routine, inputs, outputs) {",
    "for (const part of [...inputs, ...outputs]) part.ptr = part.ptr.address;",
  ),
  // In V8 a worker's `memory.buffer` can be too short just after another thread grew the memory.
  before("const inputs = msg.inputs.map(", "memory.grow(0);"),
];

const FRONT_END_EDITS: Edit[] = [
  // Also proves, once the backend has run, that it was in a file that we patched.
  before("var PendingExecute = class", `${BRIDGE}.connectedMemory();`),
  [
    "implRules[primitive](tracers, params)",
    `${BRIDGE}.operate(() => implRules[primitive](tracers, params))`,
  ],
  after("#realize() {", `${BRIDGE}.realize(this, () => this.#realizeNow()); } #realizeNow() {`),
  before("for (const p of pending) p.submit();", `${BRIDGE}.onFlush(this.#backend, pending);`, 3),
  before("for (const p of this.#pending) {", `${BRIDGE}.onFlush(this.#backend, this.#pending);`, 2),
  consumingOnFailure("await this.#backend.read(this.#source, 0, byteCount)"),
  consumingOnFailure("this.#backend.readSync(this.#source, 0, byteCount)"),

  after("super(baseArrayTrace);", `${BRIDGE}.onArray(this);`),
  after("const jaxpr = builder.build(tracersIn, tracersOut);", `${BRIDGE}.onTraced(jaxpr.consts);`),
  before("for (const c of this.consts) c.dispose();", `${BRIDGE}.onTraceDisposed(this.consts);`),
];

const EDITS = { backend: BACKEND_EDITS, index: FRONT_END_EDITS };

const FILE = /@jax-js[\\/]jax[\\/]dist[\\/](backend|index)(?:-[\w-]+)?\.[cm]?js(?:[?#].*)?$/;

function editsFor(file: string): Edit[] | undefined {
  const kind = FILE.exec(file.replaceAll("%40", "@"))?.[1];
  return kind === undefined ? undefined : EDITS[kind as keyof typeof EDITS];
}

/** Whether this path, URL or bundler id is one of the files of jax-js that need edits. */
export function needsPatch(file: string): boolean {
  return editsFor(file) !== undefined;
}

/** Returns the file's source with the edits made, or throws if one of them has no place. */
export function patch(file: string, source: string): string {
  // The hook may be chained twice, and a plugin listed twice.
  if (source.includes(BRIDGE)) return source;
  for (const [found, replacement, count = 1] of editsFor(file) ?? []) {
    const parts = source.split(found);
    if (parts.length - 1 !== count) {
      throw new TensorHeapError(
        "UNSUPPORTED",
        `tensorheap/jax-js supports ${SUPPORTED}. ` +
          `${file} has \`${found.trim()}\` in ${parts.length - 1} places instead of ${count}`,
      );
    }
    source = parts.join(replacement);
  }
  return source;
}
