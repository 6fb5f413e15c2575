//! Blocks by address, and the pages and tables that the block manager needs for them.

use core::{alloc::Layout, ops::Range};

use allocator_api2::alloc::Allocator;

use super::accounts::{Accounts, MAX_PAGES};
use crate::{
    MEMORY_PAGE_BYTES,
    blocks::{
        GRANULE_BYTES, Heap, Id, MAX_GRANULES, NIL, Pages, Reach, Request, to_bytes, to_granules,
    },
};

/// The first pages, for the tables and the first small heap. Untouched, they are not resident.
const FIRST_PAGES: u64 = 32;

/// The first pages take no more than this part of a budget, and the tables this part of them.
const SHARE: u64 = 8;

/// Enough nodes for one request, and then for the block that lets the tables grow.
const SPARE_NODES: usize = 10;

/// One request's access to the memory, within the budget.
pub(super) struct Growth<'a> {
    memory: &'a dyn LinearMemory,
    accounts: &'a Accounts,
    /// Whether the last refusal was the budget's.
    pub(super) hit_budget: bool,
}

/// [`Pages`] that are shared, and lie in this program's address space.
pub(super) trait LinearMemory {
    /// The address of page 0: a multiple of the page size.
    fn origin(&self) -> usize;
    fn page_count(&self) -> u64;
    /// Returns the index of the first new page.
    fn add_pages(&self, count: u64) -> Option<u64>;
}

impl<'a> Growth<'a> {
    #[inline]
    pub(super) fn new(memory: &'a dyn LinearMemory, accounts: &'a Accounts) -> Self {
        Self {
            memory,
            accounts,
            hit_budget: false,
        }
    }
}

impl Pages for Growth<'_> {
    fn page_count(&self) -> u64 {
        self.memory.page_count()
    }

    fn add_pages(&mut self, count: u64) -> Option<u64> {
        self.hit_budget = self.accounts.pages_left().is_some_and(|left| count > left);
        let fits = |first_page: u64| first_page.saturating_add(count) <= MAX_PAGES;
        if self.hit_budget || !fits(self.page_count()) {
            return None;
        }
        // Another thread may have grown the memory since it was measured.
        let first_page = self.memory.add_pages(count).filter(|&page| fits(page))?;
        self.accounts.note_growth(count);
        Some(first_page)
    }
}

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
    heap: Heap<(), A>,
    origin: usize,
    tables: A,
    /// The size of the tables' newest area, in granules.
    area_size: u32,
}

impl<A: Tables> Blocks<A> {
    /// Takes the first pages. What the tables leave of them is the only free block.
    pub(super) fn new(growth: &mut Growth) -> Option<Self> {
        let budget_pages = growth.accounts.pages_left().unwrap_or(MAX_PAGES);
        let wanted = (budget_pages / SHARE).clamp(1, FIRST_PAGES);
        let (first_page, count) = [wanted, 1]
            .into_iter()
            .find_map(|count| Some((growth.add_pages(count)?, count)))?;
        let granules = |pages| (pages * MEMORY_PAGE_BYTES / GRANULE_BYTES) as u32;
        let (origin, area_size) = (growth.memory.origin(), granules(count) / SHARE as u32);
        // A module without stack or data starts with no page, and address 0 is never handed out.
        let start = granules(first_page).max(1);
        let tables = A::new(Area(addresses(origin, start, area_size)));
        let mut heap = Heap::new_in(tables, MAX_GRANULES).ok()?;
        heap.start_with(start + area_size..granules(first_page + count), true);
        Some(Self {
            heap,
            origin,
            tables,
            area_size,
        })
    }

    pub(super) fn largest_free_bytes(&self) -> usize {
        to_bytes(self.heap.largest_free_size()) as usize
    }

    pub(super) fn allocate(&mut self, layout: Layout, growth: &mut Growth) -> Option<Grant> {
        let request = self.request(layout)?;
        self.reserve_nodes(growth)?;
        let high_water = self.heap.high_water();
        let id = match request.align {
            1 => self.heap.reuse(request.size),
            _ => NIL,
        };
        let id = match id {
            NIL => self.heap.allocate(request, growth).ok()?,
            _ => id,
        };
        // What was never handed out is the block's end, or all of it and its alignment gap.
        let used_size = (request.size).saturating_sub(self.heap.high_water() - high_water);
        Some(Grant {
            address: self.file(id),
            used_bytes: layout.size().min(to_bytes(used_size) as usize),
        })
    }

    pub(super) fn free(&mut self, address: usize) {
        let id = self.heap.withdraw_address(self.granule_at(address));
        if id != NIL {
            self.heap.free(id);
        }
    }

    /// Fits the block at `address` to `layout` and returns `address`, or leaves it as it is and
    /// returns a new block. Shrinking never fails and never moves.
    pub(super) fn reallocate(
        &mut self,
        address: usize,
        layout: Layout,
        growth: &mut Growth,
    ) -> Option<usize> {
        let request = self.request(layout)?;
        let id = self.heap.find_address(self.granule_at(address));
        if id == NIL {
            return None;
        }
        let fits_already = request.size <= self.heap[id].size();
        if self.reserve_nodes(growth).is_none() {
            return fits_already.then_some(address);
        }
        if self.heap.resize(id, request.size, Reach::Touched).is_ok() {
            return Some(address);
        }
        // A copy is paid for once, but a memory that has grown never shrinks.
        if let Ok(moved) = self.heap.place(request, Reach::Touched) {
            return Some(self.file(moved));
        }
        if self.heap.resize_growing(id, request.size, growth).is_ok() {
            return Some(address);
        }
        Some(self.allocate(layout, growth)?.address)
    }

    fn request(&self, layout: Layout) -> Option<Request> {
        let align = to_granules(layout.align() as u64)?;
        Some(Request {
            size: to_granules(layout.size() as u64)?,
            align,
            skew: (self.origin as u64 / GRANULE_BYTES) as u32 & (align - 1),
        })
    }

    /// Makes sure that a request has its nodes. The tables grow into blocks of the heap itself, so
    /// that they need no new page while any large hole is left.
    fn reserve_nodes(&mut self, growth: &mut Growth) -> Option<()> {
        while self.heap.reserve(SPARE_NODES).is_err() {
            let size = (2 * self.area_size).min(MAX_GRANULES);
            let id = self.heap.allocate(Request::of(size), growth).ok()?;
            let area = addresses(self.origin, self.heap[id].start(), size);
            self.tables.add(Area(area));
            self.area_size = size;
        }
        Some(())
    }

    fn file(&mut self, id: Id) -> usize {
        let start = self.heap[id].start();
        self.heap.file_address(id, start);
        self.origin + to_bytes(start) as usize
    }

    fn granule_at(&self, address: usize) -> u32 {
        ((address - self.origin) as u64 / GRANULE_BYTES) as u32
    }
}

fn addresses(origin: usize, start: u32, size: u32) -> Range<usize> {
    origin + to_bytes(start) as usize..origin + to_bytes(start + size) as usize
}
