//! The block manager: exact best fit over a heap of offsets. It never touches the bytes.
//!
//! ```text
//!  base                                        top       touched           end
//!   | block | hole | block | fence | block | block |  free tail  :             |
//!                            pages that
//!                            others grew
//! ```
//!
//! All positions and sizes count granules of 64 bytes, so they fit `u32` and are always aligned.
//!
//! Invariants:
//! - Blocks, holes and fences tile the heap up to `top`, in a ring ordered by address.
//! - No hole touches another hole or the free tail.
//! - The free tail is used only when no hole fits, which keeps the high-water mark low.

mod addresses;
mod growth;
mod holes;
mod nodes;
mod reshape;
mod slide;
#[cfg(test)]
mod tests;
mod tree;
mod widen;
mod windows;

use core::ops::{Index, IndexMut, Range};

use allocator_api2::{
    alloc::{Allocator, Global},
    collections::TryReserveError,
};

use addresses::Addresses;
pub(crate) use growth::Pages;
use growth::Territory;
use holes::Holes;
use nodes::Nodes;
pub(crate) use nodes::{Id, NIL, Node};
pub(crate) use slide::Effort;
pub(crate) use windows::{Side, Window};

pub(crate) const GRANULE_BYTES: u64 = 64;

/// No heap reaches past this granule (64 GiB), so that a sum of three positions fits `u32`.
pub(crate) const MAX_GRANULES: u32 = 1 << 30;

/// Holes that an aligned request tries before it settles for one that fits at any alignment, or
/// for growth. Each aligned block leaves a gap that the next cannot use, so trying them all at
/// every request would take quadratic time. They are all tried before a request is refused.
const ALIGNED_TRIES: usize = 16;

#[inline(always)]
pub(crate) const fn to_bytes(granules: u32) -> u64 {
    granules as u64 * GRANULE_BYTES
}

/// The granules that hold `bytes`: at least one, so that every block has an address of its own.
#[inline(always)]
pub(crate) fn to_granules(bytes: u64) -> Option<u32> {
    (bytes <= to_bytes(MAX_GRANULES)).then(|| (bytes.div_ceil(GRANULE_BYTES) as u32).max(1))
}

/// Why a request failed. The heap is as usable as before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoRoom {
    Heap,
    Bookkeeping,
}

impl From<TryReserveError> for NoRoom {
    fn from(_: TryReserveError) -> Self {
        Self::Bookkeeping
    }
}

/// `size` granules, placed so that `start + skew` is a multiple of `align`, a power of two.
/// `size` and `align` are from 1 to [`MAX_GRANULES`], and `skew` no more than that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    pub(crate) size: u32,
    pub(crate) align: u32,
    pub(crate) skew: u32,
}

impl Need {
    pub(crate) const fn of(size: u32) -> Self {
        Self {
            size,
            align: 1,
            skew: 0,
        }
    }

    fn first_start_from(self, position: u32) -> u32 {
        position + ((position + self.skew).wrapping_neg() & (self.align - 1))
    }

    pub(crate) fn end_from(self, position: u32) -> u32 {
        self.first_start_from(position) + self.size
    }

    /// A hole of this size serves the request wherever it lies.
    pub(crate) fn padded_size(self) -> u32 {
        self.size + (self.align - 1)
    }
}

/// How far into the heap a request may reach.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Only bytes that were handed out before, so that the high-water mark stays.
    Touched,
    /// Any byte of the heap.
    Owned,
}

/// A heap whose blocks each carry a `T`, with its tables allocated from `A`.
pub(crate) struct Heap<T, A: Allocator = Global> {
    nodes: Nodes<T, A>,
    /// Where the free tail starts.
    top: u32,
    /// The end of what was ever handed out above the last fence.
    touched: u32,
    /// The granules that were ever rented, and those of them that came back.
    rented: u64,
    returned: u64,
    /// Whether there is any fence. The hole below one may hold bytes that were never handed out.
    fenced: bool,
    territory: Territory,
    addresses: Addresses<A>,
    holes: Holes,
}

impl<T: Default, A: Allocator + Clone> Heap<T, A> {
    /// An empty heap that may come to hold `max_size` granules.
    pub(crate) fn new_in(allocator: A, max_size: u32) -> Result<Self, NoRoom> {
        Ok(Self {
            addresses: Addresses::new_in(allocator.clone(), 0)?,
            nodes: Nodes::new_in(allocator)?,
            top: 0,
            touched: 0,
            rented: 0,
            returned: 0,
            fenced: false,
            territory: Territory::new(max_size),
            holes: Holes::new(),
        })
    }

    /// Makes sure that the bookkeeping for `count` more blocks exists.
    pub(crate) fn reserve(&mut self, count: usize) -> Result<(), NoRoom> {
        self.nodes.reserve(count)?;
        self.addresses.keep_up_with(&mut self.nodes);
        Ok(())
    }

    /// The common case of [`Self::place`]. On [`NIL`], call that.
    #[inline(always)]
    pub(crate) fn place_quickly(&mut self, size: u32, may_raise_mark: impl Fn() -> bool) -> Id {
        if !self.nodes.has_spare() {
            return NIL;
        }
        let hole = self.best_hole_for(size);
        if hole == NIL {
            let end = self.top + size;
            if end > self.touched {
                if end > self.territory.end || !may_raise_mark() {
                    return NIL;
                }
                self.territory.high_water += end - core::mem::replace(&mut self.touched, end);
            }
            return self.cut_tail(size);
        }
        if self.fenced && self.nodes[hole].start + size > self.touched_end_in(hole) {
            return NIL;
        }
        self.cut_hole(hole, size)
    }

    /// Rents the best fit without growing the memory.
    pub(crate) fn place(&mut self, need: Need, reach: Reach) -> Result<Id, NoRoom> {
        self.reserve(2)?;
        let hole = self.fitting_hole(need, ALIGNED_TRIES);
        self.place_in(hole, need, reach)
    }

    /// Takes a hole, or [`NIL`] for the free tail. Two nodes must have been reserved.
    fn place_in(&mut self, hole: Id, need: Need, reach: Reach) -> Result<Id, NoRoom> {
        debug_assert!(need.size > 0 && need.align.is_power_of_two());
        let from = self.start_of(hole);
        let end = need.end_from(from);
        if end > self.limit_in(hole, reach) {
            return Err(NoRoom::Heap);
        }
        self.touch(hole, end);
        let gap_size = end - need.size - from;
        let gap = (gap_size > 0).then(|| self.cut(hole, gap_size));
        let id = self.cut(hole, need.size);
        if let Some(gap) = gap {
            self.take_back(gap);
        }
        Ok(id)
    }

    /// Rents the best fit, growing the memory if nothing fits.
    pub(crate) fn allocate(&mut self, need: Need, pages: &mut impl Pages) -> Result<Id, NoRoom> {
        match self.place(need, Reach::Owned) {
            Err(NoRoom::Heap) => {}
            done => return done,
        }
        match self.grow_tail(need, pages) {
            Ok(()) => self.place(need, Reach::Owned),
            Err(NoRoom::Heap) => {
                self.reserve(2)?;
                let hole = self.fitting_hole(need, usize::MAX);
                self.place_in(hole, need, Reach::Owned)
            }
            Err(why) => Err(why),
        }
    }

    /// As [`Self::allocate`], but takes the free tail sooner than a hole of `spared_size` or more.
    pub(crate) fn allocate_sparing(
        &mut self,
        need: Need,
        spared_size: u32,
        pages: &mut impl Pages,
    ) -> Result<Id, NoRoom> {
        self.reserve(2)?;
        let mut hole = self.best_hole_for(need.padded_size());
        if hole == NIL || self.nodes[hole].size >= spared_size {
            self.grow_tail(need, pages)?;
            self.reserve(2)?;
            hole = NIL;
        }
        self.place_in(hole, need, Reach::Owned)
    }

    /// Frees a block that is not to count in [`Self::rented_size`].
    #[inline(never)]
    pub(crate) fn take_back(&mut self, id: Id) {
        let size = u64::from(self.nodes[id].size);
        self.free(id);
        self.rented -= size;
        self.returned -= size;
    }

    /// Returns a block, merging it with the free space on both sides.
    #[inline(always)]
    pub(crate) fn free(&mut self, id: Id) {
        let mut nodes = self.nodes.edit();
        let Node {
            mut start,
            size,
            below,
            above,
            ..
        } = nodes[id];
        let mut end = start + size;
        debug_assert!(nodes[id].is_rented() && size > 0);
        debug_assert_eq!(
            end,
            if above == NIL {
                self.top
            } else {
                nodes[above].start
            }
        );
        self.returned += u64::from(size);
        if nodes[below].is_hole() {
            start = nodes[below].start;
            self.holes.remove(nodes.table, below);
            nodes.link(nodes[below].below, id);
            nodes.recycle(below);
        }
        if above == NIL {
            self.top = start;
            return nodes.remove(id);
        }
        if nodes[above].is_hole() {
            end = nodes[above].end();
            self.holes.remove(nodes.table, above);
            nodes.link(id, nodes[above].above);
            nodes.recycle(above);
        }
        (nodes[id].start, nodes[id].size) = (start, end - start);
        self.holes.insert(nodes.table, id);
    }

    #[inline(always)]
    fn best_hole_for(&self, size: u32) -> Id {
        self.holes.best_for(&self.nodes.table, size)
    }

    /// The best hole for `need`, or [`NIL`] for the free tail.
    fn fitting_hole(&mut self, need: Need, tries: usize) -> Id {
        let mut hole = self.best_hole_for(need.size);
        for _ in 0..tries {
            let node = &self.nodes[hole];
            if hole == NIL || need.end_from(node.start) <= node.end() {
                return hole;
            }
            hole = self.holes.next_after(&mut self.nodes.table, hole);
        }
        self.best_hole_for(need.padded_size())
    }

    // The functions below take a hole, or NIL for the free tail.

    fn start_of(&self, hole: Id) -> u32 {
        match hole {
            NIL => self.top,
            _ => self.nodes[hole].start,
        }
    }

    fn limit_in(&self, hole: Id, reach: Reach) -> u32 {
        match (reach, hole) {
            (Reach::Touched, _) => self.touched_end_in(hole),
            (Reach::Owned, NIL) => self.territory.end,
            (Reach::Owned, _) => self.nodes[hole].end(),
        }
    }

    /// The end of the part that was handed out before.
    #[inline(always)]
    fn touched_end_in(&self, hole: Id) -> u32 {
        let node = &self.nodes[hole];
        match &self.nodes[node.above] {
            _ if hole == NIL => self.touched,
            fence if fence.is_fence() => fence.touched_end_below(),
            _ => node.end(),
        }
    }

    /// Notes that the bytes up to `end` are about to be handed out.
    fn touch(&mut self, hole: Id, end: u32) {
        debug_assert!(end <= self.limit_in(hole, Reach::Owned));
        let fresh = end.saturating_sub(self.touched_end_in(hole));
        self.territory.high_water += fresh;
        if hole == NIL {
            self.touched += fresh;
        } else if fresh > 0 {
            let fence = self.nodes[hole].above;
            self.nodes[fence].mark_fence(end);
        }
    }

    /// Rents the lowest `size` granules.
    fn cut(&mut self, hole: Id, size: u32) -> Id {
        match hole {
            NIL => self.cut_tail(size),
            _ => self.cut_hole(hole, size),
        }
    }

    #[inline(always)]
    fn cut_tail(&mut self, size: u32) -> Id {
        self.top += size;
        debug_assert!(self.top <= self.territory.end);
        self.rented += u64::from(size);
        self.nodes.edit().insert_below(NIL, self.top - size, size)
    }

    #[inline(always)]
    fn cut_hole(&mut self, hole: Id, size: u32) -> Id {
        let mut nodes = self.nodes.edit();
        let (start, hole_size) = (nodes[hole].start, nodes[hole].size);
        debug_assert!(size <= hole_size);
        self.holes.remove(nodes.table, hole);
        self.rented += u64::from(size);
        if hole_size == size {
            nodes[hole].mark_rented();
            return hole;
        }
        (nodes[hole].start, nodes[hole].size) = (start + size, hole_size - size);
        let id = nodes.insert_below(hole, start, size);
        self.holes.insert(nodes.table, hole);
        id
    }

    /// Every node by its id, for a renter that changes several records at once.
    #[inline(always)]
    pub(crate) fn nodes_mut(&mut self) -> &mut [Node<T>] {
        &mut self.nodes.table
    }

    /// The node `id`, if there is one. It may be a hole or unused: only its `data` can tell.
    #[inline(always)]
    pub(crate) fn get(&self, id: Id) -> Option<&Node<T>> {
        self.nodes.get(id)
    }

    pub(crate) fn free_size(&self) -> u32 {
        self.capacity() - (self.rented - self.returned) as u32
    }

    /// All the granules that were ever rented. A block that is resized adds only its growth.
    pub(crate) fn rented_size(&self) -> u64 {
        self.rented
    }

    pub(crate) fn largest_free_size(&self) -> u32 {
        (self.holes.largest_size(&self.nodes.table)).max(self.territory.end - self.top)
    }

    /// Each free stretch in address order, with the end of its part that was handed out before.
    pub(crate) fn free_ranges(&self) -> impl Iterator<Item = (Range<u32>, u32)> {
        let holes = self.ring().filter(|&id| self.nodes[id].is_hole());
        holes
            .chain((self.top < self.territory.end).then_some(NIL))
            .map(|id| {
                let range = self.start_of(id)..self.limit_in(id, Reach::Owned);
                (range, self.touched_end_in(id))
            })
    }

    fn ring(&self) -> impl Iterator<Item = Id> {
        core::iter::successors(Some(self.nodes[NIL].above), |&id| {
            Some(self.nodes[id].above)
        })
        .take_while(|&id| id != NIL)
    }
}

impl<T, A: Allocator> Index<Id> for Heap<T, A> {
    type Output = Node<T>;

    #[inline(always)]
    fn index(&self, id: Id) -> &Node<T> {
        &self.nodes[id]
    }
}

impl<T, A: Allocator> IndexMut<Id> for Heap<T, A> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut Node<T> {
        &mut self.nodes[id]
    }
}
