// The JavaScript side of `tensorheap::export_heap!`.

export interface HeapExports {
  tensorheap_live_bytes(): number;
  tensorheap_peak_live_bytes(): number;
  tensorheap_live_count(): number;
  tensorheap_capacity_bytes(): number;
  tensorheap_max_bytes(): number;
  tensorheap_grow_count(): number;
  tensorheap_failure_count(): number;
  tensorheap_failed_bytes(): number;
  tensorheap_failed_largest_free_bytes(): number;
  tensorheap_failed_on_budget(): number;
  tensorheap_set_max_bytes(bytes: number): number;
}

export const mib = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

/** Runs a call into the module. If that traps for lack of memory, the error says so. */
export function explained<T>(heap: HeapExports, call: () => T): T {
  const failures = heap.tensorheap_failure_count();
  try {
    return call();
  } catch (cause) {
    if (heap.tensorheap_failure_count() === failures) throw cause;
    const limit = heap.tensorheap_failed_on_budget()
      ? `the budget is ${mib(heap.tensorheap_max_bytes())}`
      : "the memory would not grow";
    throw new RangeError(
      `Out of memory: ${heap.tensorheap_failed_bytes()} bytes were asked for with ` +
        `${mib(heap.tensorheap_live_bytes())} live, and ${limit}`,
      { cause },
    );
  }
}
