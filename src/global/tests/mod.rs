//! The policy that runs in wasm, over a memory that the tests control.
#![allow(unsafe_code)]

mod model;
mod placement;
mod stress;

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    vec::Vec,
};

use super::{GlobalStats, growth::LinearMemory, raw::Locked};
use model::PAGE;

struct TestMemory {
    /// Zeroed, and committed only as it is touched.
    _reservation: Vec<u8>,
    origin: usize,
    max_pages: u64,
    pages: AtomicU64,
    /// Bit `n` makes the `n`th growth from now fail.
    refusals: AtomicU64,
    /// Bit `n` lets another thread take a page just before the `n`th growth from now.
    races: AtomicU64,
}

fn next_bit(bits: &AtomicU64) -> bool {
    bits.fetch_update(Relaxed, Relaxed, |bits| Some(bits >> 1))
        .unwrap()
        & 1
        == 1
}

impl TestMemory {
    /// Grows as other code would, and returns the first new byte.
    fn take(&self, count: u64) -> Option<*mut u8> {
        let grown = |pages| Some(pages + count).filter(|&pages| pages <= self.max_pages);
        let first = self.pages.fetch_update(Relaxed, Relaxed, grown).ok()?;
        Some(std::ptr::with_exposed_provenance_mut(
            self.origin + first as usize * PAGE,
        ))
    }
}

impl LinearMemory for TestMemory {
    fn origin(&self) -> usize {
        self.origin
    }

    fn page_count(&self) -> u64 {
        self.pages.load(Relaxed)
    }

    fn add_pages(&self, count: u64) -> Option<u64> {
        if next_bit(&self.races) {
            self.take(1);
        }
        if next_bit(&self.refusals) {
            return None;
        }
        Some(((self.take(count)?.addr() - self.origin) / PAGE) as u64)
    }
}

/// An allocator with no budget, over an empty memory that can grow to `max_bytes`.
fn heap_in(max_bytes: usize) -> Locked<TestMemory> {
    let mut reservation = std::vec![0; max_bytes + PAGE];
    let memory = TestMemory {
        origin: (reservation.as_mut_ptr().expose_provenance()).next_multiple_of(PAGE),
        _reservation: reservation,
        max_pages: (max_bytes / PAGE) as u64,
        pages: AtomicU64::new(0),
        refusals: AtomicU64::new(0),
        races: AtomicU64::new(0),
    };
    // SAFETY: the reservation is zeroed and exposed, and each of its pages is given out once.
    unsafe { Locked::over(memory, u64::MAX) }
}
