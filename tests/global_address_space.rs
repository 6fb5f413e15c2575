//! `GlobalHeap` over a real memory, from its first pages to its last, with contents checked.
//! A memory never shrinks, so this is one test in a module of its own.
#![cfg(all(feature = "global", target_arch = "wasm32"))]

#[path = "../src/global/tests/model.rs"]
mod model;

use std::{arch::wasm32, ptr};

use model::{KIB, MIB, Model, PAGE};
use tensorheap::{GlobalHeap, GlobalStats};
use wasm_bindgen_test::wasm_bindgen_test;

/// Grows the memory as other code would. The test's own allocator, dlmalloc, does so too.
fn grow_foreign(model: &mut Model<GlobalHeap>, pages: usize) {
    let first_page = wasm32::memory_grow(0, pages);
    assert_ne!(first_page, usize::MAX);
    model.add_foreign(
        ptr::with_exposed_provenance_mut(first_page * PAGE),
        pages * PAGE,
    );
}

fn grow_foreign_to(model: &mut Model<GlobalHeap>, end_mib: usize) {
    grow_foreign(model, end_mib * (MIB / PAGE) - wasm32::memory_size(0));
}

fn run(heap: &GlobalHeap, model: &mut Model<GlobalHeap>, [steps, count, max_bytes]: [usize; 3]) {
    for _ in 0..steps {
        model.step(count, max_bytes);
        model.audit(heap.stats());
    }
}

fn within_a_budget() {
    let heap = GlobalHeap::with_max_bytes(8 * MIB as u64);
    let mut model = Model::new(&heap, 1);
    run(&heap, &mut model, [5000, 500, MIB]);
    let stats = heap.stats();
    assert!(stats.failed_on_budget && stats.capacity_bytes <= 8 * MIB as u64);
    assert!(stats.peak_live_bytes > 5 * MIB as u64);
    model.drain();
}

fn beside_other_growth(heap: &GlobalHeap, model: &mut Model<GlobalHeap>) {
    for round in 1..=20 {
        run(heap, model, [1500, 400 * round, 6 * KIB]);
        grow_foreign(model, 1);
    }
    model.drain();
    for round in 1..=20 {
        run(heap, model, [200, 10 * round, 4 * MIB]);
        grow_foreign(model, round);
    }
    model.drain();
    let seen = &model.seen;
    assert!(seen.small_to_large > 0 && seen.large_to_small > 0 && seen.grown_in_place > 0);
}

fn across_2_gib(heap: &GlobalHeap, model: &mut Model<GlobalHeap>) {
    grow_foreign_to(model, 1950);
    let start = model.alloc(90 * MIB, 4, true).unwrap();
    assert_eq!(model.realloc(0, 400 * MIB), Some(start));
    assert_eq!(model.seen.across_2_gib, 1);
    model.drain();
    run(heap, model, [800, 16, 400 * MIB]);
    assert!(model.seen.across_2_gib > 2, "{:?}", model.seen);
    assert_eq!(model.seen.failures, 0);
    model.drain();
}

fn at_the_end_of_the_memory(heap: &GlobalHeap, model: &mut Model<GlobalHeap>) {
    // The model and the test runner need room once the memory is full.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(32 * MIB)));
    assert_eq!(model.alloc(isize::MAX as usize, 1, false), None);
    for bytes in [256 * MIB, 16 * MIB, MIB, PAGE, 4 * KIB] {
        while model.alloc(bytes, 1, false).is_some() {}
    }
    let highest = model.live.iter().map(|live| live.range().end).max();
    assert!(highest > Some(usize::MAX - 2 * PAGE), "{highest:?}");
    assert_eq!(wasm32::memory_size(0), 65_535);
    assert!(!heap.stats().failed_on_budget);

    // What is left live lies all over the address space, and no growth succeeds.
    let failures = model.seen.failures;
    let count = model.live.len();
    run(heap, model, [1000, count, 8 * MIB]);
    assert!(model.seen.failures > failures);
    model.drain();
    model.alloc(400 * MIB, 64, true).unwrap();
    model.drain();
}

#[wasm_bindgen_test]
fn contents_survive_over_the_whole_address_space() {
    within_a_budget();
    let heap = GlobalHeap::new();
    let mut model = Model::new(&heap, 2);
    beside_other_growth(&heap, &mut model);
    across_2_gib(&heap, &mut model);
    at_the_end_of_the_memory(&heap, &mut model);
    model.audit(heap.stats());
}
