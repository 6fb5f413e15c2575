//! Where things go, and what that costs.

use std::{
    alloc::{GlobalAlloc, Layout},
    sync::atomic::Ordering::Relaxed,
};

use super::{
    heap_in,
    model::{KIB, MIB, Model, PAGE},
};

#[test]
fn small_survivors_do_not_split_the_hole_that_a_model_leaves() {
    let heap = heap_in(256 * MIB);
    let mut model = Model::new(&heap, 0);
    // Far more small objects than the first heap holds, made between the weights.
    for _ in 0..8 {
        model.alloc(8 * MIB, 4, false).unwrap();
        (0..1000).for_each(|_| _ = model.alloc(1000, 8, false).unwrap());
    }
    for index in (0..model.live.len()).rev() {
        if model.live[index].layout.size() < MIB && model.rng.bool() {
            model.free(index);
        }
    }
    let mut survivors = Model::new(&heap, 1);
    (0..200).for_each(|_| _ = survivors.alloc(700, 8, false).unwrap());
    model.drain();

    let capacity_bytes = heap.accounts.stats().capacity_bytes;
    model
        .alloc(capacity_bytes as usize - 4 * MIB, 1, false)
        .unwrap();
    assert_eq!(heap.accounts.stats().capacity_bytes, capacity_bytes);
    survivors.drain();
}

#[test]
fn short_blocks_of_one_model_do_not_split_the_hole_that_another_leaves() {
    let heap = heap_in(256 * MIB);
    let mut models = [Model::new(&heap, 0), Model::new(&heap, 1)];
    for model in &mut models {
        model.alloc(40 * KIB, 4, false).unwrap();
        // A loader's scratch space leaves a gap between the weights, which fits the block above.
        for bytes in [16 * MIB, 50 * KIB, 16 * MIB] {
            model.alloc(bytes, 4, false).unwrap();
        }
        model.free(2);
    }
    models[0].drain();
    let capacity_bytes = heap.accounts.stats().capacity_bytes;
    models[0].alloc(32 * MIB, 4, false).unwrap();
    assert_eq!(heap.accounts.stats().capacity_bytes, capacity_bytes);
}

#[test]
fn small_objects_fill_a_budget_and_give_it_back() {
    let heap = heap_in(64 * MIB);
    heap.accounts.set_max_bytes(32 * MIB as u64);
    let mut model = Model::new(&heap, 0);
    while model.alloc(1000, 8, false).is_some() {}
    assert!(model.live_bytes > 30 * MIB as u64);
    model.free(0);
    model.alloc(1000, 8, false).expect("the room just freed");
    model.drain();
    model.alloc(28 * MIB, 1, true).unwrap();
}

#[test]
fn a_small_object_takes_a_block_when_no_heap_fits() {
    let heap = heap_in(8 * MIB);
    let mut model = Model::new(&heap, 0);
    while model.alloc(4096, 1, false).is_some() {}
    let hole = model.live[7].start.addr();
    while model.alloc(2000, 1, false).is_some() {}
    // With no room in any small heap, a block shrinks where it is.
    assert_eq!(model.realloc(7, 2000), Some(hole));
    assert_eq!(model.alloc(2000, 1, true), Some(hole + 2048));
    model.drain();
    model.audit(heap.accounts.stats());
}

#[test]
fn the_tables_grow_into_holes_when_the_memory_is_full() {
    let heap = heap_in(132 * MIB);
    let mut model = Model::new(&heap, 0);
    model.alloc(128 * MIB, 1, false).unwrap();
    model.drain();
    while model.alloc(4096, 1, false).is_some() {}
    assert!(model.live_bytes > 120 * MIB as u64, "{}", model.live_bytes);
    model.drain();
}

#[test]
fn realloc_stays_in_place_unless_moving_saves_memory() {
    let heap = heap_in(64 * MIB);
    let mut model = Model::new(&heap, 0);
    let small = model.alloc(100, 4, false);
    assert_eq!(model.realloc(0, 4095), small);
    assert_eq!(model.realloc(0, 1), small);
    model.drain();

    let short = model.alloc(4096, 4, false);
    assert_eq!(model.realloc(0, 100 * KIB), short);
    let first = model.realloc(0, 500 * KIB);
    for bytes in [MIB, 20 * MIB, 8 * KIB, 20 * MIB] {
        assert_eq!(model.realloc(0, bytes), first);
    }
    model.alloc(MIB, 4, false).unwrap();
    model.free(0);
    let capacity_bytes = heap.accounts.stats().capacity_bytes;
    assert_eq!(model.realloc(0, 15 * MIB), first);
    assert_eq!(heap.accounts.stats().capacity_bytes, capacity_bytes);
    model.drain();
}

#[test]
fn alloc_zeroed_writes_only_bytes_that_were_used() {
    let heap = heap_in(64 * MIB);
    let [used, longer] = [MIB + 64, 2 * MIB].map(|bytes| Layout::array::<u8>(bytes).unwrap());
    // SAFETY: all accesses lie inside the memory, and nothing else is live there.
    let bytes = unsafe {
        let start = heap.alloc(used);
        // Marking bytes that were never handed out shows whether they are written.
        start.write_bytes(7, longer.size());
        heap.dealloc(start, used);
        assert_eq!(heap.alloc_zeroed(longer), start);
        std::slice::from_raw_parts(start, longer.size())
    };
    assert!(bytes[..used.size()].iter().all(|&byte| byte == 0));
    assert!(bytes[used.size()..].iter().all(|&byte| byte == 7));
}

#[test]
fn a_failure_says_what_refused_it() {
    let heap = heap_in(64 * MIB);
    let mut model = Model::new(&heap, 0);
    let mut failure_of = |bytes, align| {
        assert_eq!(model.alloc(bytes, align, false), None);
        let stats = heap.accounts.stats();
        model.audit(stats);
        (stats.failed_on_budget, stats.failed_largest_free_bytes)
    };
    for (bytes, align) in [(64 * MIB, 1), (isize::MAX as usize, 1), (1, 1 << 62)] {
        assert_eq!(failure_of(bytes, align), (false, 0));
    }
    heap.accounts.set_max_bytes(16 * MIB as u64);
    assert_eq!(failure_of(15 * MIB, 1), (true, 0));

    model.alloc(6 * MIB, 1, false).unwrap();
    model.alloc(6 * MIB, 1, false).unwrap();
    model.free(0);
    assert_eq!(model.alloc(7 * MIB, 1, false), None);
    assert_eq!(
        heap.accounts.stats().failed_largest_free_bytes,
        6 * MIB as u64
    );

    // Below what is held, a budget stops growth and nothing else.
    heap.accounts.set_max_bytes(0);
    model.alloc(6 * MIB, 1, false).unwrap();
    heap.accounts.set_max_bytes(u64::MAX);
    model.alloc(30 * MIB, 1, false).unwrap();
    model.drain();
}

#[test]
fn it_starts_in_a_memory_of_one_page_and_after_a_failed_start() {
    let heap = heap_in(PAGE);
    let mut model = Model::new(&heap, 0);
    heap.memory.refusals.store(u64::MAX, Relaxed);
    assert_eq!(model.alloc(1, 1, false), None);
    heap.memory.refusals.store(0, Relaxed);
    assert!(model.alloc(1, 1, true).unwrap() > heap.memory.origin);
    model.drain();
}

#[test]
fn vectors_that_creep_up_in_turn_are_seldom_copied() {
    const STEPS: usize = 2000;
    let heap = heap_in(64 * MIB);
    let layout = |step: usize| Layout::array::<u8>(256 * step).unwrap();
    // SAFETY: each vector is passed with the layout that it last got, and none is used.
    let mut vectors = [(); 24].map(|()| unsafe { heap.alloc(layout(1)) });
    let mut copied_bytes = 0;
    for step in 1..STEPS {
        for vector in &mut vectors {
            // SAFETY: as above.
            let grown = unsafe { heap.realloc(*vector, layout(step), layout(step + 1).size()) };
            assert!(!grown.is_null());
            copied_bytes += usize::from(grown != *vector) * layout(step).size();
            *vector = grown;
        }
    }
    // Copying each at every step would come to 1,000 times the live bytes.
    let live_bytes = vectors.len() * layout(STEPS).size();
    assert!(copied_bytes < 20 * live_bytes, "{copied_bytes}");
    let capacity_bytes = heap.accounts.stats().capacity_bytes as usize;
    assert!(
        capacity_bytes < live_bytes + live_bytes / 2 + 4 * MIB,
        "{capacity_bytes}"
    );
}

#[test]
fn a_vector_does_without_headroom_when_the_budget_has_none() {
    let heap = heap_in(69 * MIB);
    let mut model = Model::new(&heap, 0);
    model.alloc(32 * MIB, 1, false).unwrap();
    model.alloc(512 * KIB, 1, false).unwrap();
    model.realloc(0, 32 * MIB + 64).unwrap();
    model.drain();
}
