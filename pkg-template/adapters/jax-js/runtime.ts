// What the adapter sees of jax-js's wasm backend. `patch.ts` adds `Backend`'s own members.

/** A node of a kernel's expression. */
export interface Expression {
  readonly op: string;
  readonly src: readonly Expression[];
  readonly arg: unknown;
  collect(predicate: (node: Expression) => boolean): Expression[];
}

/** A kernel, or else a routine, which has none of these fields. */
export interface Source {
  /** The number of output elements. */
  readonly size?: number;
  readonly bytes?: number;
  readonly reduction?: object;
}

/** A compiled kernel. */
export interface Program {
  module: WebAssembly.Module;
  workSize: number;
}

export interface Executable {
  readonly source: Source;
  readonly data: { program: Program | undefined; sync: boolean };
}

/** A kernel or routine that waits to be submitted, by the backend's numbers for its buffers. */
export interface Pending {
  readonly source: Source;
  readonly submitted: boolean;
  readonly inputs: number[];
  readonly outputs: number[];
}

export interface Backend<Buffer> {
  /** The backend's record of a buffer. */
  slotOf(id: number): { readonly ptr: Buffer; readonly ref: number } | undefined;
  runRoutine(routine: Source, inputs: Uint8Array[], outputs: Uint8Array[]): void;
  /** What a kernel computes for each element, as its code generator sees it. */
  expressionOf(kernel: Source): Expression;
  /** A kernel with the same inputs and size, that computes `expression`. */
  compileLike(kernel: Source, expression: Expression): Program;
}

/** Runs a kernel on this thread. */
export function runProgram(program: Program, memory: WebAssembly.Memory, addresses: number[]) {
  const { exports } = new WebAssembly.Instance(program.module, { env: { memory } });
  (exports.kernel as (...parameters: number[]) => void)(...addresses, 0, program.workSize);
}
