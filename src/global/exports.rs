/// Lets JavaScript read a [`GlobalHeap`](crate::GlobalHeap)'s accounts and set its budget, also
/// after a trap. It needs no wasm-bindgen, and exports nothing on other targets than `wasm32`.
///
/// ```
/// #[global_allocator]
/// static HEAP: tensorheap::GlobalHeap = tensorheap::GlobalHeap::new();
/// tensorheap::export_heap!(HEAP);
/// # fn main() {}
/// ```
///
/// Each field of [`GlobalStats`](crate::GlobalStats) becomes an export of the module, such as
/// `tensorheap_live_bytes()`. They return `f64`, since JavaScript would read a `u32` of 2 GiB or
/// more as negative. `tensorheap_set_max_bytes(bytes)` returns 1, or 0 if it refuses a value that
/// is negative or not a number; `Infinity` lifts the budget.
#[macro_export]
macro_rules! export_heap {
    ($heap:path) => {
        $crate::export_heap!(
            @fields $heap: live_bytes peak_live_bytes live_count capacity_bytes max_bytes grow_count
            failure_count failed_bytes failed_largest_free_bytes failed_on_budget
        );
        const _: () = {
            #[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
            #[allow(dead_code)]
            extern "C" fn tensorheap_set_max_bytes(max_bytes: f64) -> bool {
                let is_size = max_bytes >= 0.0;
                if is_size {
                    $crate::GlobalHeap::set_max_bytes(&$heap, max_bytes as u64);
                }
                is_size
            }
        };
    };
    (@fields $heap:path: $($field:ident)*) => {$(
        const _: () = {
            #[cfg_attr(
                target_arch = "wasm32",
                unsafe(export_name = concat!("tensorheap_", stringify!($field)))
            )]
            #[allow(dead_code)]
            extern "C" fn read() -> f64 {
                u64::from($crate::GlobalHeap::stats(&$heap).$field) as f64
            }
        };
    )*};
}
