//! `GlobalHeap` as a runtime installs it, on every target.
// The npm package's module has a global allocator of its own.
#![cfg(all(feature = "global", not(feature = "js")))]

use std::{collections::BTreeMap, hint::black_box};

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

#[global_allocator]
static HEAP: tensorheap::GlobalHeap = tensorheap::GlobalHeap::new();
tensorheap::export_heap!(HEAP);

#[test]
fn collections_keep_their_contents() {
    let before = HEAP.stats();
    let mut rows: BTreeMap<String, Vec<u32>> = BTreeMap::new();
    for value in 0..200_000_u32 {
        let row = rows.entry(value.trailing_zeros().to_string());
        row.or_default().push(value);
    }
    for (key, row) in &mut rows {
        row.truncate(row.len().div_ceil(3));
        row.shrink_to_fit();
        assert!(row.is_sorted());
        assert!(row.iter().all(|x| x.trailing_zeros().to_string() == *key));
    }
    assert_eq!(rows["0"].len(), 33_334);
    drop(rows);
    assert!(black_box(vec![0_u8; 1 << 20]).iter().all(|&byte| byte == 0));
    assert_eq!(HEAP.stats().live_bytes, before.live_bytes);
}

#[test]
#[cfg(target_arch = "wasm32")]
fn a_refusal_can_be_handled() {
    HEAP.set_max_bytes(64 << 20);
    let mut tensor = black_box(vec![1.5_f32; 1 << 20]);
    assert_eq!(tensor.as_ptr().addr() % 64, 0);
    assert!(tensor.try_reserve_exact(15 << 20).is_err());
    let stats = HEAP.stats();
    assert_eq!(
        (stats.failed_bytes, stats.failed_on_budget),
        (64 << 20, true)
    );
    HEAP.set_max_bytes(u64::MAX);
    tensor.try_reserve_exact(15 << 20).unwrap();
    assert!(black_box(tensor).iter().all(|&x| x == 1.5));
}

#[test]
#[cfg(not(target_arch = "wasm32"))]
fn a_native_build_is_neither_counted_nor_limited() {
    HEAP.set_max_bytes(0);
    assert_eq!(black_box(vec![1_u8; 1 << 20]).len(), 1 << 20);
    assert_eq!(HEAP.stats(), tensorheap::GlobalStats::default());
}
