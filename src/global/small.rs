//! Which heap a small object goes to.
//!
//! Each heap has an allocator of its own, and the oldest heap with room is chosen. So the later
//! ones, which lie among the blocks, hold only what the first could not. They drain when the
//! crowd is gone, and are then given back.

use core::{alloc::Layout, ops::Range};

/// From this size on, the block manager's record and rounding cost under 3% of a block.
const LARGE_BYTES: usize = 4096;

/// A heap adds a quarter to the ones before it, so fewer than 40 fill a memory. The rest are for
/// the smaller ones that a nearly full memory allows.
const MAX_HEAPS: usize = 64;
const USUAL_MIN_HEAP_BYTES: usize = 256 << 10;
const MIN_HEAP_BYTES: usize = 4 * LARGE_BYTES;

#[inline]
pub(super) fn is_small(layout: Layout) -> bool {
    layout.size() < LARGE_BYTES && layout.align() < LARGE_BYTES
}

struct SmallHeap<T> {
    allocator: T,
    range: Range<usize>,
    live_count: usize,
    /// The least size plus alignment that was refused. A refusal can cost a walk over all gaps, so
    /// no such request is tried again until `bytes_until_retry` more have been freed.
    refused_bytes: usize,
    bytes_until_retry: usize,
}

/// Heaps, each managed by a `T`.
pub(super) struct SmallHeaps<T> {
    /// Oldest first, with no gap.
    heaps: [Option<SmallHeap<T>>; MAX_HEAPS],
}

impl<T> SmallHeaps<T> {
    pub(super) fn new() -> Self {
        Self {
            heaps: [const { None }; MAX_HEAPS],
        }
    }

    #[inline]
    fn iter_mut(&mut self) -> impl Iterator<Item = &mut SmallHeap<T>> {
        self.heaps.iter_mut().map_while(Option::as_mut)
    }

    /// Offers `layout` to the heaps in turn, until `allocate` returns an address.
    #[inline]
    pub(super) fn allocate(
        &mut self,
        layout: Layout,
        allocate: impl Fn(&mut T) -> Option<usize>,
    ) -> Option<usize> {
        let needed_bytes = layout.size() + layout.align();
        for heap in self.iter_mut() {
            if needed_bytes >= heap.refused_bytes {
                continue;
            }
            if let Some(address) = allocate(&mut heap.allocator) {
                heap.live_count += 1;
                return Some(address);
            }
            heap.refused_bytes = needed_bytes;
            heap.bytes_until_retry = heap.range.len() / 16;
        }
        None
    }

    /// Lets the next request try every heap.
    pub(super) fn forget_refusals(&mut self) {
        for heap in self.iter_mut() {
            heap.refused_bytes = usize::MAX;
        }
    }

    /// The index and allocator of the heap that holds an allocation. A small one is in none when
    /// it had to be given a block.
    #[inline]
    pub(super) fn holding(&mut self, address: usize, layout: Layout) -> Option<(usize, &mut T)> {
        if !is_small(layout) {
            return None;
        }
        let mut heaps = self.iter_mut().enumerate();
        let (index, heap) = heaps.find(|(_, heap)| heap.range.contains(&address))?;
        Some((index, &mut heap.allocator))
    }

    /// Notes a free in heap `index`. If that ends the heap, returns the address of its block.
    #[inline]
    pub(super) fn note_free(&mut self, index: usize, layout: Layout) -> Option<usize> {
        let heap = self.heaps.get_mut(index)?.as_mut()?;
        heap.live_count -= 1;
        heap.bytes_until_retry = heap.bytes_until_retry.saturating_sub(layout.size());
        if heap.bytes_until_retry == 0 || heap.live_count == 0 {
            heap.refused_bytes = usize::MAX;
        }
        if heap.live_count > 0 || index == 0 {
            return None;
        }
        self.remove(index)
    }

    #[cold]
    fn remove(&mut self, index: usize) -> Option<usize> {
        let heap = self.heaps[index].take()?;
        for later in index + 1..MAX_HEAPS {
            self.heaps.swap(later - 1, later);
        }
        Some(heap.range.start)
    }

    /// The sizes to try for another heap, best first. There are none if it could not be listed.
    pub(super) fn next_sizes(&self) -> impl Iterator<Item = usize> + use<T> {
        let heaps = self.heaps.iter().flatten();
        let total_bytes: usize = heaps.map(|heap| heap.range.len()).sum();
        let has_slot = self.heaps[MAX_HEAPS - 1].is_none();
        let best = has_slot.then_some((total_bytes / 4).max(USUAL_MIN_HEAP_BYTES));
        core::iter::successors(best, |bytes| Some(bytes / 2))
            .take_while(|&bytes| bytes >= MIN_HEAP_BYTES)
    }

    /// Lists the first heap, or one of a size from [`Self::next_sizes`].
    pub(super) fn add(&mut self, range: Range<usize>, allocator: T) {
        if let Some(slot) = self.heaps.iter_mut().find(|slot| slot.is_none()) {
            *slot = Some(SmallHeap {
                allocator,
                range,
                live_count: 0,
                refused_bytes: usize::MAX,
                bytes_until_retry: 0,
            });
        }
    }
}
