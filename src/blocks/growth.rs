//! How the heap comes by its pages.

use core::ops::Range;

use allocator_api2::alloc::Allocator;

use super::{GRANULE_BYTES, Heap, MAX_GRANULES, NIL, Need, NoRoom};
use crate::memory::{MEMORY_PAGE_BYTES, Memory};

const PAGE_GRANULES: u32 = (MEMORY_PAGE_BYTES / GRANULE_BYTES) as u32;

/// The part of [`Memory`] that the block manager uses.
pub(crate) trait Pages {
    fn page_count(&self) -> u64;
    /// Returns the index of the first new page.
    fn add_pages(&mut self, count: u64) -> Option<u64>;
}

impl<M: Memory> Pages for M {
    fn page_count(&self) -> u64 {
        self.size_bytes() / MEMORY_PAGE_BYTES
    }

    fn add_pages(&mut self, count: u64) -> Option<u64> {
        self.grow(count)
    }
}

fn page_start(page: u64) -> u32 {
    (page.saturating_mul(PAGE_GRANULES.into())).min(MAX_GRANULES.into()) as u32
}

/// What the heap holds, in granules.
pub(super) struct Territory {
    /// Where the pages above the last fence start.
    start: u32,
    /// Where the free tail ends.
    pub(super) end: u32,
    /// Where our last pages end: past `end` only once `capacity` has reached `max_size`.
    pages_end: u32,
    capacity: u32,
    max_size: u32,
    pub(super) high_water: u32,
    can_grow: bool,
    /// The least that the next growth takes.
    step: u32,
    grow_count: u64,
}

impl Territory {
    pub(super) fn new(max_size: u32) -> Self {
        Self {
            start: 0,
            end: 0,
            pages_end: 0,
            capacity: 0,
            max_size: max_size.min(MAX_GRANULES),
            high_water: 0,
            can_grow: true,
            step: PAGE_GRANULES,
            grow_count: 0,
        }
    }

    fn room(&self) -> u32 {
        self.max_size - self.capacity
    }

    /// How much to take when `missing` is needed. A run of small needs doubles the step, since
    /// each growth can cost the engine a garbage collection; a large need shrinks it again, since
    /// what is taken ahead counts toward the memory's limit.
    fn next_step(&mut self, missing: u32) -> u32 {
        let largest = self.capacity / 32 + 8 * PAGE_GRANULES;
        let taken = missing.max(self.step);
        self.step = if missing < largest / 4 {
            (taken + taken / 2).min(largest)
        } else {
            (self.step / 2).max(PAGE_GRANULES)
        };
        taken.min(self.room())
    }
}

impl<T: Default, A: Allocator + Clone> Heap<T, A> {
    pub(crate) fn capacity(&self) -> u32 {
        self.territory.capacity
    }

    pub(crate) fn max_size(&self) -> u32 {
        self.territory.max_size
    }

    /// How much of the heap was ever handed out.
    pub(crate) fn high_water(&self) -> u32 {
        self.territory.high_water
    }

    pub(crate) fn grow_count(&self) -> u64 {
        self.territory.grow_count
    }

    /// Gives an empty heap a range that already exists. With `can_grow` false, that is all of it.
    pub(crate) fn start_with(&mut self, range: Range<u32>, can_grow: bool) {
        self.annex(range);
        self.territory.can_grow = can_grow;
        if !can_grow {
            self.territory.max_size = self.territory.capacity;
        }
    }

    /// Grows until the free tail can serve `need`.
    pub(crate) fn grow_tail(&mut self, need: Need, pages: &mut impl Pages) -> Result<(), NoRoom> {
        let mut skips_padding = self.align_base(need);
        let mut raced = false;
        while need.end_from(self.top) > self.territory.end {
            self.reserve(4)?;
            let memory_end = page_start(pages.page_count()).max(self.territory.pages_end);
            let missing = if raced {
                // Enough wherever the pages turn out to lie, so that no thread can starve us.
                need.padded_size() + 1
            } else if memory_end == self.territory.end && self.top > 0 {
                need.end_from(self.top) - memory_end
            } else {
                need.end_from(memory_end.max(1)) - memory_end.max(1)
            };
            if !skips_padding && missing > self.territory.room() {
                return Err(NoRoom::Heap);
            }
            self.grow_by(missing, memory_end, pages)?;
            self.align_base(need);
            (raced, skips_padding) = (true, false);
        }
        Ok(())
    }

    /// Grows until the heap holds `size` granules in all, in one stretch or not.
    pub(crate) fn grow_to_hold(&mut self, size: u32, pages: &mut impl Pages) -> Result<(), NoRoom> {
        if size > self.territory.max_size {
            return Err(NoRoom::Heap);
        }
        while self.territory.capacity < size {
            self.reserve(4)?;
            let memory_end = page_start(pages.page_count()).max(self.territory.pages_end);
            self.grow_by(size - self.territory.capacity, memory_end, pages)?;
        }
        Ok(())
    }

    /// Adds `missing` granules or more to a memory that ends at `memory_end`.
    fn grow_by(
        &mut self,
        missing: u32,
        memory_end: u32,
        pages: &mut impl Pages,
    ) -> Result<(), NoRoom> {
        // Granule 0 comes with the first page, but is never part of the heap.
        let lost = u32::from(memory_end == 0);
        if memory_end + missing + lost > MAX_GRANULES {
            return Err(NoRoom::Heap);
        }
        let pages_for = |size: u32| u64::from((size + lost).div_ceil(PAGE_GRANULES));
        let (least, wanted) = (
            pages_for(missing),
            pages_for(self.territory.next_step(missing).max(missing)),
        );
        let mut add = |count| Some((pages.add_pages(count)?, count));
        let (first, count) = add(wanted)
            .or_else(|| if least < wanted { add(least) } else { None })
            .ok_or(NoRoom::Heap)?;
        // A memory that hands out the same pages twice would make blocks overlap.
        if page_start(first) < self.territory.pages_end {
            return Err(NoRoom::Heap);
        }
        self.territory.grow_count += 1;
        self.annex(page_start(first)..page_start(first.saturating_add(count)));
        Ok(())
    }

    /// Lets a heap that was never used start at an aligned granule, so that a limit which equals
    /// the request is not exceeded by padding. Returns `true` if that must wait for more pages.
    fn align_base(&mut self, need: Need) -> bool {
        let start = self.top.max(1);
        let base = need.first_start_from(start);
        let Territory {
            max_size,
            pages_end,
            ..
        } = self.territory;
        let unused = self.territory.high_water == 0 && !self.fenced && self.territory.can_grow;
        let only_padding_exceeds = need.size <= max_size && base - start + need.size > max_size;
        if !unused || !only_padding_exceeds || need.align > PAGE_GRANULES {
            return false;
        }
        if base <= pages_end {
            self.territory.capacity = 0;
            self.annex(base..pages_end);
        }
        base > pages_end
    }

    /// Adds `range`, or as much of it as the limit allows. Needs two spare nodes unless the heap
    /// is empty.
    fn annex(&mut self, range: Range<u32>) {
        let start = range.start.max(1);
        if self.territory.capacity == 0 {
            (self.top, self.touched, self.territory.start) = (start, start, start);
        } else if start != self.territory.end {
            self.fence_off(start);
            self.territory.start = start;
        }
        let size = range.end.saturating_sub(start).min(self.territory.room());
        self.territory.capacity += size;
        self.territory.end = start + size;
        self.territory.pages_end = range.end;
    }

    /// Others have grown the memory up to `start`. The old free tail becomes a hole.
    fn fence_off(&mut self, start: u32) {
        let end = self.territory.end;
        debug_assert!(start > end);
        let old_tail = (self.top < end).then(|| self.cut_tail(end - self.top));
        let fence = self.nodes.edit().insert_below(NIL, end, start - end);
        self.nodes[fence].mark_fence(self.touched);
        (self.top, self.touched, self.fenced) = (start, start, true);
        if let Some(old_tail) = old_tail {
            self.take_back(old_tail);
        }
    }

    /// Makes the free tail reach `end` where it lies, which it cannot once others have grown.
    pub(crate) fn extend_tail(&mut self, end: u32, pages: &mut impl Pages) -> Result<(), NoRoom> {
        let top = self.top;
        if end > self.territory.end && page_start(pages.page_count()) <= self.territory.end {
            self.grow_tail(Need::of(end - top), pages)?;
        }
        match self.top == top && end <= self.territory.end {
            true => Ok(()),
            false => Err(NoRoom::Heap),
        }
    }

    /// Pages that the heap grows from now on will lie at or above this granule.
    pub(crate) fn pages_end(&self) -> u32 {
        self.territory.pages_end
    }

    /// Whether `need` would fit if every block were freed and the memory grew to the limit.
    #[cfg(any(test, all(feature = "js", target_arch = "wasm32")))]
    pub(crate) fn could_ever_fit(&self, need: Need) -> bool {
        let Territory {
            start,
            end,
            can_grow,
            ..
        } = self.territory;
        if self.high_water() == 0 && !self.fenced && can_grow && need.align <= PAGE_GRANULES {
            // The heap's base may yet be chosen to suit the request.
            return need.size <= self.max_size();
        }
        if need.end_from(start) <= end + self.territory.room() {
            return true;
        }
        let mut from = self.nodes[self.nodes[NIL].above].start;
        let nodes = self.ring().map(|id| &self.nodes[id]);
        self.fenced
            && nodes.filter(|node| node.is_fence()).any(|fence| {
                need.end_from(core::mem::replace(&mut from, fence.end())) <= fence.start
            })
    }

    /// The furthest that the free tail could reach without growing, and with.
    pub(crate) fn tail_limits(&self) -> [u32; 2] {
        let end = self.territory.end;
        [end, end + self.territory.room()]
    }
}
