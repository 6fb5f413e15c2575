//! Blocks by address, and the tables that the block manager needs for them.

use core::{alloc::Layout, ops::Range};

use allocator_api2::alloc::Allocator;

use super::{accounts::MAX_PAGES, growth::Growth};
use crate::{
    MEMORY_PAGE_BYTES,
    blocks::{
        GRANULE_BYTES, Heap, Id, MAX_GRANULES, NIL, Need, NoRoom, Pages, Reach, to_bytes,
        to_granules,
    },
};

/// The first pages, for what may outlive a model. Untouched, they are not resident.
const FIRST_PAGES: u64 = 64;

/// The first pages take no more than this part of a budget.
const BUDGET_SHARE: u64 = 8;

/// A short block takes no more than this part of the low heap.
const LOW_SHARE: u32 = 8;

/// A block that moves to grow by less than this part of its size takes that much more.
const HEADROOM_SHARE: u32 = 16;

/// Granules that hold the first tables of both heaps.
const MIN_AREA_SIZE: u32 = 128;

/// Enough nodes for one request, and then for the block that lets the tables grow.
const SPARE_NODES: usize = 10;

/// Addresses that are given away for ever. Only this file makes one, and never twice.
pub(super) struct Area(Range<usize>);

impl Area {
    pub(super) fn into_range(self) -> Range<usize> {
        self.0
    }
}

/// The allocator of the block manager's tables. It has only the areas that it is given, so it
/// never calls back into the heap.
pub(super) trait Tables: Allocator + Copy {
    fn new(area: Area) -> Self;
    fn add(self, area: Area);
}

/// A new allocation.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) address: usize,
    /// How many of the requested bytes, from the first, may have been written before. The rest
    /// are still zero.
    pub(super) used_bytes: usize,
}

pub(super) struct Blocks<A: Tables> {
    /// A fixed range in the first pages, for short blocks while it has room. In `main` they would
    /// fill the gaps between one model's weights, and split the hole when that model goes.
    low: Heap<(), A>,
    main: Heap<(), A>,
    /// The granule at which `main` starts.
    main_start: u32,
    origin: usize,
    tables: A,
    /// The size of the tables' newest area, in granules.
    area_size: u32,
}

impl<A: Tables> Blocks<A> {
    /// Takes the first pages: a sixteenth for the tables and half for `low`. The rest is the only
    /// free block of `main`.
    pub(super) fn new(growth: &mut Growth) -> Option<Self> {
        let budget_pages = growth.accounts.pages_left().unwrap_or(MAX_PAGES);
        let wanted = (budget_pages / BUDGET_SHARE).clamp(1, FIRST_PAGES);
        let (first_page, count) = [wanted, 1]
            .into_iter()
            .find_map(|count| Some((growth.add_pages(count)?, count)))?;
        let granules = |pages| (pages * MEMORY_PAGE_BYTES / GRANULE_BYTES) as u32;
        let origin = growth.memory.origin();
        let area_size = (granules(count) / 16).max(MIN_AREA_SIZE);
        // A module without stack or data starts with no page, and address 0 is never handed out.
        let start = granules(first_page).max(1);
        let tables = A::new(Area(addresses(origin, start, area_size)));
        let heap_over = |range, can_grow| {
            let mut heap = Heap::new_in(tables, MAX_GRANULES).ok()?;
            heap.start_with(range, can_grow);
            Some(heap)
        };
        let main_start = granules(first_page) + area_size + granules(count) / 2;
        Some(Self {
            low: heap_over(start + area_size..main_start, false)?,
            main: heap_over(main_start..granules(first_page + count), true)?,
            main_start,
            origin,
            tables,
            area_size,
        })
    }

    pub(super) fn largest_free_bytes(&self) -> usize {
        to_bytes(self.main.largest_free_size()) as usize
    }

    fn is_short(&self, need: Need) -> bool {
        need.padded_size() <= self.low.capacity() / LOW_SHARE
    }

    pub(super) fn allocate(&mut self, layout: Layout, growth: &mut Growth) -> Option<Grant> {
        let (start, used_size) = self.rent(self.need(layout)?, growth)?;
        Some(Grant {
            address: self.address_of(start),
            used_bytes: layout.size().min(to_bytes(used_size) as usize),
        })
    }

    /// Returns the block's start, and how much of it was handed out before.
    fn rent(&mut self, need: Need, growth: &mut Growth) -> Option<(u32, u32)> {
        let mut rented = None;
        if self.is_short(need) {
            rented = rent(&mut self.low, |low| low.place(need, Reach::Owned));
        }
        if rented.is_none() {
            self.reserve_nodes(growth)?;
            rented = rent(&mut self.main, |main| main.allocate(need, growth));
        }
        rented
    }

    pub(super) fn free(&mut self, address: usize) {
        let start = self.granule_at(address);
        let heap = self.heap_at(start);
        let id = heap.withdraw_address(start);
        if id != NIL {
            heap.free(id);
        }
    }

    /// Fits the block at `address` to `new` and returns `address`, or leaves it as it is and
    /// returns a new block. Shrinking never fails and never moves.
    pub(super) fn reallocate(
        &mut self,
        address: usize,
        [old, new]: [Layout; 2],
        growth: &mut Growth,
    ) -> Option<usize> {
        let (start, need) = (self.granule_at(address), self.need(new)?);
        let heap = self.heap_at(start);
        let id = Some(heap.find_address(start)).filter(|&id| id != NIL)?;
        let (held_size, headroom) = (heap[id].size(), need.size / HEADROOM_SHARE);
        let fits_already = need.size <= held_size;
        if fits_already && new.size() >= old.size() {
            return Some(address);
        }
        // Blocks that creep up in turn would otherwise be copied whole at every step.
        let roomy = match !fits_already && need.size - held_size < headroom {
            true => Need {
                size: (need.size + headroom).min(MAX_GRANULES),
                ..need
            },
            false => need,
        };
        let stays = if start < self.main_start {
            self.is_short(need) && self.low.resize(id, need.size, Reach::Owned).is_ok()
        } else if self.reserve_nodes(growth).is_none() {
            false
        } else if self.main.resize(id, need.size, Reach::Touched).is_ok() {
            true
        } else {
            // A copy is paid for once, but a memory that has grown never shrinks.
            let moved = rent(&mut self.main, |main| main.place(roomy, Reach::Touched));
            if let Some((start, _)) = moved {
                return Some(self.address_of(start));
            }
            self.main.resize_growing(id, need.size, growth).is_ok()
        };
        if stays || fits_already {
            return Some(address);
        }
        let (start, _) = (self.rent(roomy, growth)).or_else(|| self.rent(need, growth))?;
        Some(self.address_of(start))
    }

    fn heap_at(&mut self, start: u32) -> &mut Heap<(), A> {
        if start < self.main_start {
            &mut self.low
        } else {
            &mut self.main
        }
    }

    fn need(&self, layout: Layout) -> Option<Need> {
        let align = to_granules(layout.align() as u64)?;
        Some(Need {
            size: to_granules(layout.size() as u64)?,
            align,
            skew: (self.origin as u64 / GRANULE_BYTES) as u32 & (align - 1),
        })
    }

    /// Makes sure that a request has its nodes. The tables grow into blocks of the heap itself, so
    /// that they need no new page while any large hole is left.
    fn reserve_nodes(&mut self, growth: &mut Growth) -> Option<()> {
        while self.main.reserve(SPARE_NODES).is_err() {
            let size = (2 * self.area_size).min(MAX_GRANULES);
            let id = self.main.allocate(Need::of(size), growth).ok()?;
            let area = addresses(self.origin, self.main[id].start(), size);
            self.tables.add(Area(area));
            self.area_size = size;
        }
        Some(())
    }

    fn address_of(&self, granule: u32) -> usize {
        self.origin + to_bytes(granule) as usize
    }

    fn granule_at(&self, address: usize) -> u32 {
        ((address - self.origin) as u64 / GRANULE_BYTES) as u32
    }
}

/// Files the block that `take` rents. Returns its start, and how much of it was handed out before.
fn rent<A: Tables>(
    heap: &mut Heap<(), A>,
    take: impl FnOnce(&mut Heap<(), A>) -> Result<Id, NoRoom>,
) -> Option<(u32, u32)> {
    let high_water = heap.high_water();
    let id = take(heap).ok()?;
    let (start, size) = (heap[id].start(), heap[id].size());
    heap.file_address(id, start);
    // What was never handed out is the block's end, or all of it and its alignment gap.
    Some((start, size.saturating_sub(heap.high_water() - high_water)))
}

fn addresses(origin: usize, start: u32, size: u32) -> Range<usize> {
    origin + to_bytes(start) as usize..origin + to_bytes(start + size) as usize
}
