//! What the pool writes and copies, counted on a memory that has no bytes.

use std::ops::Range;

use tensorheap::{Handle, MEMORY_PAGE_BYTES, Memory, Pool, PoolOptions, RentOptions};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

#[derive(Default)]
struct Meter {
    pages: u64,
    grows_zeroed: bool,
    filled: Vec<Range<u64>>,
    copied_bytes: u64,
}

impl Memory for Meter {
    fn size_bytes(&self) -> u64 {
        self.pages * MEMORY_PAGE_BYTES
    }

    fn grow(&mut self, pages: u64) -> Option<u64> {
        self.pages += pages;
        Some(self.pages - pages)
    }

    fn grows_zeroed(&self) -> bool {
        self.grows_zeroed
    }

    fn fill(&mut self, range: Range<u64>, _: u8) {
        self.filled.push(range);
    }

    fn copy(&mut self, source: Range<u64>, _: u64) {
        self.copied_bytes += source.end - source.start;
    }

    fn read(&self, _: u64, _: &mut [u8]) {}
}

fn pool_with(options: PoolOptions) -> Pool<Meter> {
    Pool::new(Meter::default(), options).unwrap()
}

fn compacting() -> PoolOptions {
    PoolOptions::default().compact(true)
}

fn rent(pool: &mut Pool<Meter>, bytes: u64) -> Handle {
    pool.rent(pool.root(), bytes).unwrap()
}

/// Gives 24 tensors a row each per step. Returns the pool, and the sum of the sizes they have had.
fn grown_by_rows(grow: impl Fn(&mut Pool<Meter>, Handle, u64) -> Handle) -> (Pool<Meter>, u64) {
    let mut pool = pool_with(compacting());
    let (mut tensors, mut rented_bytes) = ([(); 24].map(|()| rent(&mut pool, 256)), 24 * 256);
    for rows in 2..=2000 {
        for tensor in &mut tensors {
            *tensor = grow(&mut pool, *tensor, 256 * rows);
            rented_bytes += 256 * rows;
            assert!(pool.stats().moved_bytes <= rented_bytes);
        }
    }
    (pool, rented_bytes)
}

#[test]
fn compaction_moves_no_more_than_is_rented() {
    let (pool, _) = grown_by_rows(|pool, old, bytes| {
        let new = rent(pool, bytes);
        pool.release(old).map(|_| new).unwrap()
    });
    let stats = pool.stats();
    assert!(
        stats.high_water_bytes < stats.live_bytes * 11 / 10,
        "{stats:?}"
    );
}

#[test]
fn a_resize_earns_only_its_growth() {
    let (pool, sizes_bytes) =
        grown_by_rows(|pool, tensor, bytes| pool.resize(tensor, bytes).map(|()| tensor).unwrap());
    let stats = pool.stats();
    assert!(stats.moved_bytes <= stats.live_bytes);
    assert!(
        stats.high_water_bytes < stats.live_bytes * 3 / 2,
        "{stats:?}"
    );
    assert!(pool.memory().copied_bytes <= sizes_bytes / 10);
}

#[test]
fn a_pool_at_its_limit_moves_what_it_has_not_earned() {
    let mut pool = pool_with(compacting().max_bytes(MIB));
    let (lower, upper) = (rent(&mut pool, 500 * KIB), rent(&mut pool, 524 * KIB));
    // Each row that the lower tensor gains must come from the far end of the upper one.
    for rows in 1..=10 {
        pool.resize(upper, (524 - rows) * KIB).unwrap();
        pool.resize(lower, (500 + rows) * KIB).unwrap();
    }
    assert!(pool.stats().moved_bytes > 5_000 * KIB);
    pool.resize(lower, 509 * KIB).unwrap();
    pool.resize(upper, 513 * KIB).unwrap();
    rent(&mut pool, 2 * KIB);
    assert_eq!(pool.stats().free_bytes, 0);
}

#[test]
fn small_holes_are_joined_at_a_cost_in_proportion() {
    let mut pool = pool_with(compacting());
    let tensors: Vec<Handle> = (0..40_000).map(|_| rent(&mut pool, 64)).collect();
    for tensor in tensors.into_iter().step_by(2) {
        pool.release(tensor).unwrap();
    }
    (0..10_000).for_each(|_| _ = rent(&mut pool, 128));
    // A search of every block at each miss would use up what was earned, and the mark would rise.
    let stats = pool.stats();
    assert!(stats.high_water_bytes <= stats.used_bytes + stats.used_bytes / 200);
    assert!(stats.moved_bytes <= 10_000 * 64, "{stats:?}");
}

#[test]
fn a_tensor_grows_by_pushing_its_neighbour_up() {
    for options in [compacting(), compacting().max_bytes(MIB)] {
        let mut pool = pool_with(options);
        let (large, small) = (rent(&mut pool, 600_000), rent(&mut pool, 64));
        pool.resize(large, 600_064).unwrap();
        assert_eq!(
            pool.range(small).unwrap().start,
            pool.range(large).unwrap().end
        );
        assert_eq!(
            (pool.memory().copied_bytes, pool.stats().high_water_bytes),
            (64, 600_128)
        );
    }
}

#[test]
fn a_tensor_grows_into_the_hole_below_it() {
    for is_last in [false, true] {
        let mut pool = pool_with(PoolOptions::default().max_bytes(MIB));
        let (below, tensor) = (rent(&mut pool, 300 * KIB), rent(&mut pool, 600 * KIB));
        let above = (!is_last).then(|| rent(&mut pool, 124 * KIB));
        pool.release(below).unwrap();
        let most_bytes = if above.is_some() { 900 * KIB } else { MIB };
        assert!(pool.resize(tensor, most_bytes + 1).is_err());
        pool.resize(tensor, most_bytes).unwrap();
        assert_eq!(pool.range(tensor), Ok(64..64 + most_bytes));
        assert_eq!(
            (pool.memory().copied_bytes, pool.stats().moved_bytes),
            (600 * KIB, 0)
        );
    }
}

#[test]
fn zeroing_leaves_out_the_pages_that_the_rental_grew() {
    for (grows_zeroed, filled_end) in [(true, 2 * MEMORY_PAGE_BYTES), (false, 128 + 256 * MIB)] {
        let memory = Meter {
            grows_zeroed,
            ..Meter::default()
        };
        let mut pool = Pool::new(memory, PoolOptions::default()).unwrap();
        rent(&mut pool, 64);
        let zeroed = RentOptions::default().zeroed(true);
        for _ in 0..2 {
            let tensor = pool.rent_with(pool.root(), 256 * MIB, zeroed).unwrap();
            pool.release(tensor).unwrap();
        }
        assert_eq!(
            pool.memory().filled,
            [128..filled_end, 128..128 + 256 * MIB]
        );
    }
}
