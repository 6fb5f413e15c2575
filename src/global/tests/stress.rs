//! Seeded random calls, with faults.

use std::sync::atomic::Ordering::Relaxed;

use super::{
    heap_in,
    model::{KIB, MIB, Model, PAGE},
};

#[test]
fn contents_survive_random_calls() {
    for (seed, count, max_bytes) in [(1, 4000, 5 * KIB), (2, 300, MIB), (3, 30, 32 * MIB)] {
        let heap = heap_in(1024 * MIB);
        let mut model = Model::new(&heap, seed);
        for _ in 0..2000 + 5 * count {
            model.step(count, max_bytes);
            model.audit(heap.accounts.stats());
        }
        model.drain();
        model.audit(heap.accounts.stats());
        let seen = &model.seen;
        assert_eq!(seen.failures, 0);
        assert!(seen.small_to_large > 0 && seen.large_to_small > 0 && seen.grown_in_place > 0);
    }
}

#[test]
fn growth_may_fail_race_or_be_foreign_at_any_time() {
    for seed in 0..20 {
        let heap = heap_in(256 * MIB);
        let mut model = Model::new(&heap, seed);
        for step in 0..1000 {
            heap.memory.refusals.store(model.rng.u64(..), Relaxed);
            heap.memory.races.store(model.rng.u64(..4), Relaxed);
            if step % 50 == seed {
                model.add_foreign(heap.memory.take(1).unwrap(), PAGE);
            }
            model.step(10 + step as usize / 4, MIB);
            model.audit(heap.accounts.stats());
        }
        assert!(model.seen.failures > 0);
        assert!(!heap.accounts.stats().failed_on_budget);
        heap.memory.refusals.store(0, Relaxed);
        model.alloc(64 * MIB, 1, true).unwrap();
        model.drain();
    }
}

#[test]
fn no_budget_is_exceeded() {
    for budget in [0, PAGE - 1, PAGE, 3 * PAGE + 1, MIB, 5 * MIB] {
        let heap = heap_in(64 * MIB);
        heap.accounts.set_max_bytes(budget as u64);
        let mut model = Model::new(&heap, budget as u64);
        for _ in 0..5000 {
            model.step(1000, 256 * KIB);
            model.audit(heap.accounts.stats());
        }
        let stats = heap.accounts.stats();
        let grown_bytes = heap.memory.pages.load(Relaxed) * PAGE as u64;
        assert_eq!(stats.capacity_bytes, grown_bytes);
        assert_eq!(stats.max_bytes, (budget / PAGE * PAGE) as u64);
        assert!(grown_bytes <= stats.max_bytes && stats.failed_on_budget);
        assert!(stats.peak_live_bytes >= stats.max_bytes / 2, "{stats:?}");
        model.drain();
    }
}

#[test]
fn threads_share_one_heap() {
    let heap = &heap_in(256 * MIB);
    std::thread::scope(|scope| {
        for seed in 0..3 {
            scope.spawn(move || {
                let mut model = Model::new(heap, seed);
                (0..5000).for_each(|_| model.step(500, 16 * KIB));
                model.drain();
            });
        }
    });
    let stats = heap.accounts.stats();
    assert_eq!(
        (stats.live_bytes, stats.live_count, stats.failure_count),
        (0, 0, 0)
    );
}
