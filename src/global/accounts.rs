//! The statistics and the budget. They lie outside the lock, which a trap may leave held.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::MEMORY_PAGE_BYTES;

/// Rust needs the address just past an object to exist, so a memory's very last page stays unused.
pub(super) const MAX_PAGES: u64 = 65_535;

/// The accounts of a [`GlobalHeap`](crate::GlobalHeap).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GlobalStats {
    /// Bytes allocated now, as requested.
    pub live_bytes: u64,
    /// The most that `live_bytes` has been. A `realloc` counts once, even if it moves.
    pub peak_live_bytes: u64,
    /// Allocations now.
    pub live_count: u64,
    /// The pages that the heap holds, its bookkeeping included.
    pub capacity_bytes: u64,
    /// The budget: `capacity_bytes` does not grow past it.
    pub max_bytes: u64,
    /// How often the heap grew the memory.
    pub grow_count: u64,
    /// Requests that failed, those that the program recovered from too.
    pub failure_count: u64,
    /// The size of the last request that failed, or 0.
    pub failed_bytes: u64,
    /// The largest free block at that failure.
    pub failed_largest_free_bytes: u64,
    /// Whether it was the budget, and not the memory, that refused that request.
    pub failed_on_budget: bool,
}

/// Written only under the allocator's lock, so no update needs to be atomic as a whole.
struct Counter(AtomicUsize);

impl Counter {
    const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    #[inline]
    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline]
    fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    fn add(&self, amount: usize) {
        self.set(self.get().saturating_add(amount));
    }
}

pub(super) struct Accounts {
    live_bytes: Counter,
    peak_live_bytes: Counter,
    live_count: Counter,
    held_pages: Counter,
    max_pages: AtomicUsize,
    grow_count: Counter,
    failure_count: Counter,
    failed_bytes: Counter,
    failed_largest_free_bytes: Counter,
    failed_on_budget: AtomicBool,
}

const fn whole_pages(bytes: u64) -> usize {
    let pages = bytes / MEMORY_PAGE_BYTES;
    (if pages < MAX_PAGES { pages } else { MAX_PAGES }) as usize
}

impl Accounts {
    pub(super) const fn new(max_bytes: u64) -> Self {
        Self {
            live_bytes: Counter::new(),
            peak_live_bytes: Counter::new(),
            live_count: Counter::new(),
            held_pages: Counter::new(),
            max_pages: AtomicUsize::new(whole_pages(max_bytes)),
            grow_count: Counter::new(),
            failure_count: Counter::new(),
            failed_bytes: Counter::new(),
            failed_largest_free_bytes: Counter::new(),
            failed_on_budget: AtomicBool::new(false),
        }
    }

    pub(super) fn set_max_bytes(&self, max_bytes: u64) {
        self.max_pages.store(whole_pages(max_bytes), Relaxed);
    }

    /// The pages that the budget has left, or `None` if only the memory limits the heap.
    pub(super) fn pages_left(&self) -> Option<u64> {
        let max_pages = self.max_pages.load(Relaxed) as u64;
        (max_pages < MAX_PAGES).then(|| max_pages.saturating_sub(self.held_pages.get() as u64))
    }

    pub(super) fn note_growth(&self, pages: u64) {
        self.held_pages.add(pages as usize);
        self.grow_count.add(1);
    }

    /// An allocation went from one size to another. A size of 0 is one that does not exist.
    #[inline]
    pub(super) fn note_change(&self, old_bytes: usize, new_bytes: usize) {
        let live_bytes = self.live_bytes.get() - old_bytes + new_bytes;
        self.live_bytes.set(live_bytes);
        if new_bytes > 0 && live_bytes > self.peak_live_bytes.get() {
            self.peak_live_bytes.set(live_bytes);
        }
        let others = self.live_count.get() - usize::from(old_bytes > 0);
        self.live_count.set(others + usize::from(new_bytes > 0));
    }

    pub(super) fn note_failure(&self, bytes: usize, largest_free_bytes: usize, on_budget: bool) {
        self.failure_count.add(1);
        self.failed_bytes.set(bytes);
        self.failed_largest_free_bytes.set(largest_free_bytes);
        self.failed_on_budget.store(on_budget, Relaxed);
    }

    pub(super) fn stats(&self) -> GlobalStats {
        GlobalStats {
            live_bytes: self.live_bytes.get() as u64,
            peak_live_bytes: self.peak_live_bytes.get() as u64,
            live_count: self.live_count.get() as u64,
            capacity_bytes: self.held_pages.get() as u64 * MEMORY_PAGE_BYTES,
            max_bytes: self.max_pages.load(Relaxed) as u64 * MEMORY_PAGE_BYTES,
            grow_count: self.grow_count.get() as u64,
            failure_count: self.failure_count.get() as u64,
            failed_bytes: self.failed_bytes.get() as u64,
            failed_largest_free_bytes: self.failed_largest_free_bytes.get() as u64,
            failed_on_budget: self.failed_on_budget.load(Relaxed),
        }
    }
}
