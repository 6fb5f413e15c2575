// The edits to jax-js's source that the Node hook and the bundler plugin both make.
import { TensorHeapError } from "../../base/errors.js";

/** Patched code finds the adapter at `globalThis[Symbol.for(BRIDGE_KEY)]`. */
export const BRIDGE_KEY = "tensorheap/jax-js";
export const SUPPORTED = "@jax-js/jax 0.1.25, and later 0.1 releases whose allocator is unchanged";
export const SUPPORTED_ONNX =
  "@jax-js/onnx 0.1.2, and later 0.1 releases whose loader is unchanged";

const BRIDGE = `globalThis[Symbol.for("${BRIDGE_KEY}")]`;

/** Text that must occur exactly `count` times, or once, and what takes its place. No edit moves a line. */
type Edit = [found: string, replacement: string, count?: number];

const after = (found: string, code: string): Edit => [found, `${found} ${code}`];
const before = (found: string, code: string, count?: number): Edit => [
  found,
  `${code} ${found}`,
  count,
];
/** For code that the adapter relies on. */
const unchanged = (found: string, count?: number): Edit => [found, found, count];

function consumingOnFailure(read: string): Edit {
  const failed = `catch (error) { ${BRIDGE}.onFailedRead(this, error); throw error; }`;
  return [`const buf = ${read};`, `let buf; try { buf = ${read}; } ${failed}`];
}

const bytesOf = (slots: string) => `${slots}.map((slot) => this.#getBuffer(slot))`;
/** `#getBuffer` throws jax-js's own error for a slot that is gone. */
const BUFFER = "(this.slotOf(slot) ?? this.#getBuffer(slot)).ptr";
const STEP = `${BRIDGE}.stepFor(this, exe, inputs, outputs)`;
const RUN_HERE = `${STEP}.runHere();`;

/** After these, what the backend calls `ptr` is a `LateBuffer`, and a `Step` runs each kernel. */
const BACKEND_EDITS: Edit[] = [
  [
    "new WasmAllocator(this.#memory)",
    `(this.#memory = ${BRIDGE}.connect(this.#memory), ${BRIDGE})`,
  ],
  after(
    "createWorkerPool(this.#memory);",
    "this.slotOf = (slot) => this.#buffers.get(slot); this.runRoutine = runCpuRoutine; " +
      "this.expressionOf = (kernel) => tuneNullopt(kernel).exp; " +
      "this.compileLike = ({ nargs, size }, exp) => " +
      "this.prepareKernelSync(new Kernel(nargs, size, exp)).data.program;",
  ),
  ["new Uint8Array(this.#memory.buffer, ptr, size).set(initialData)", "ptr.write(initialData)"],
  after(
    "if (epoch) await this.#workerPool.waitForEpoch(epoch);",
    `return ${BRIDGE}.read(${BUFFER}, start, count);`,
  ),
  after("#readData(slot, start, count) {", `return ${BRIDGE}.readSync(${BUFFER}, start, count);`),
  // How a kernel loads an element, which `rows.ts` does in its place.
  unchanged('new AluExp("GlobalIndex", dtype, [bufidx], [gid, len])'),
  unchanged("cg.local.get(local), cg.i32.const(len), cg.i32.lt_u();", 2),

  // On this thread. The tab tells the call from that of the CPU backend.
  [`\trunCpuRoutine(exe.source, ${bytesOf("inputs")}, ${bytesOf("outputs")});`, `\t${RUN_HERE}`],
  [
    "const func = new WebAssembly.Instance(program.module, { env: { memory: this.#memory } }).exports.kernel;",
    "",
  ],
  ["func(...ptrs, 0, program.workSize);", RUN_HERE],

  // On workers. A whole request enters their queue at once, so a job is placed at the queue's head.
  before(
    "for (const slot of retainedSlots) this.incRef(slot);",
    `this.#workerPool.nextStep = ${STEP};`,
    2,
  ),
  after(
    "#enqueue(job) {",
    "const { nextStep } = this, run = job; this.nextStep = undefined; " +
      // As in jax-js, an error on a worker does not fail the kernel.
      "job = () => nextStep.runOnWorkers((placed) => (this.placed = placed, run().catch(() => {})));",
  ),
  after(
    "async #dispatchNow(kernelHash, module, ptrs, size, chunkAlignment, minWorkPerWorker) {",
    "ptrs = this.placed;",
  ),
  after(
    "async #dispatchRoutineNow(routine, inputs, outputs) {",
    "[...inputs, ...outputs].forEach((part, index) => (part.ptr = this.placed[index]));",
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
  before(
    "#dataInline() {",
    "giveBuffer(bytes) { return this.#backend.slotOf((this.#source = this.#backend.malloc(bytes))).ptr; }",
  ),
  before("for (const p of pending) p.submit();", `${BRIDGE}.onFlush(this.#backend, pending);`, 3),
  before("for (const p of this.#pending) {", `${BRIDGE}.onFlush(this.#backend, this.#pending);`, 2),
  consumingOnFailure("await this.#backend.read(this.#source, 0, byteCount)"),
  consumingOnFailure("this.#backend.readSync(this.#source, 0, byteCount)"),

  after("super(baseArrayTrace);", `${BRIDGE}.onArray(this);`),
  after("const jaxpr = builder.build(tracersIn, tracersOut);", `${BRIDGE}.onTraced(jaxpr.consts);`),
  before("for (const c of this.consts) c.dispose();", `${BRIDGE}.onTraceDisposed(this.consts);`),
];

/** `numpy` is how the file names jax-js's. `onnx-loading.ts` has the other side. */
const onnxEdits = (numpy: string): Edit[] => [
  after(
    "constructor(modelBytes) {",
    `const loading = ${BRIDGE}.startLoading(modelBytes); modelBytes = loading.bytes; try {`,
  ),
  before("this.#initializers = parseInitializers(", "loading.onParsed(this.model);"),
  after(
    "this.run = modelAsJaxFunction(this.model, this.#initializers);",
    "} catch (error) { loading.onFailed(); throw error; } loading.onLoaded();",
  ),
  after("this.#initializers.clear();", `${BRIDGE}.onModelDisposed(this.model);`),
  after(
    "const dtype = onnxDtypeToJax(tensor.dataType);",
    `const weight = ${BRIDGE}.weightFor(tensor, shape, ${numpy}); if (weight) return weight;`,
  ),
  // Those arrays must be what it would have made.
  unchanged("const shape = tensor.dims.map(Number);"),
  unchanged("if (tensor.rawData.length > 0) data = parseRawData(tensor.rawData, tensor.dataType);"),
  unchanged(`return ${numpy}.array(data, {\n\t\tshape,\n\t\tdtype\n\t});`),
  ...[
    ["FLOAT", "float32", "Float32Array"],
    ["DOUBLE", "float64", "Float64Array"],
    ["INT32", "int32", "Int32Array"],
    ["UINT32", "uint32", "Uint32Array"],
  ].flatMap(([type, dtype, array]) => [
    unchanged(`.${type}: return ${numpy}.${dtype};`),
    unchanged(`.${type}: return new ${array}(buffer);`),
  ]),
];

const FILE =
  /@jax-js[\\/](jax|onnx)[\\/]dist[\\/](backend|index)(?:-[\w-]+)?\.([cm]?js)(?:[?#].*)?$/;

const partsOf = (file: string) => FILE.exec(file.replaceAll("%40", "@"));

/** Whether this path, URL or bundler id is one of the files of jax-js that need edits. */
export function needsPatch(file: string): boolean {
  return partsOf(file) !== null;
}

/** Returns the file's source with the edits made. For jax-js itself, throws if one has no place. */
export function patch(file: string, source: string): string {
  const [, library, kind, extension] = partsOf(file) ?? [];
  // The hook may be chained twice, and a plugin listed twice.
  if (library === undefined || source.includes(BRIDGE)) return source;
  const jaxEdits = kind === "backend" ? BACKEND_EDITS : FRONT_END_EDITS;
  const numpy = extension === "cjs" ? "_jax_js_jax.numpy" : "numpy";
  let patched = source;
  for (const [found, replacement, count = 1] of library === "jax" ? jaxEdits : onnxEdits(numpy)) {
    const parts = patched.split(found);
    patched = parts.join(replacement);
    if (parts.length - 1 === count) continue;
    // Left as it is, @jax-js/onnx still loads a file's bytes, and what `mapOnnx` gives it throws.
    if (library === "onnx") return source;
    throw new TensorHeapError(
      "UNSUPPORTED",
      `tensorheap/jax-js supports ${SUPPORTED}. ` +
        `${file} has \`${found.trim()}\` in ${parts.length - 1} places instead of ${count}`,
    );
  }
  return patched;
}
