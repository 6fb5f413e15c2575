/** jax-js keeps its memory private, so it is caught while `load` imports jax-js, which creates it. */
export async function withJaxMemory<T>(load: () => Promise<T>): Promise<[T, WebAssembly.Memory]> {
  const { Memory } = WebAssembly;
  const memories: WebAssembly.Memory[] = [];
  WebAssembly.Memory = new Proxy(Memory, {
    construct: (_, [descriptor]) => (memories[0] = new Memory(descriptor)),
  });
  try {
    return [await load(), memories[0]];
  } finally {
    WebAssembly.Memory = Memory;
  }
}
