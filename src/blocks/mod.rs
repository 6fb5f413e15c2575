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

use core::ops::{Index, IndexMut, Range};

use allocator_api2::{
    alloc::{Allocator, Global},
    collections::TryReserveError,
};

use addresses::Addresses;
pub(crate) use growth::Pages;
use growth::Territory;
use holes::Holes;
pub(crate) use nodes::{Id, NIL, Node};
use nodes::{Nodes, TAKEN};

pub(crate) const GRANULE_BYTES: u64 = 64;

/// No heap reaches past this granule (64 GiB), so that a sum of three positions fits `u32`.
pub(crate) const MAX_GRANULES: u32 = 1 << 30;

/// Holes that an aligned request tries before it settles for one that fits at any alignment.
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
pub(crate) struct Request {
    pub(crate) size: u32,
    pub(crate) align: u32,
    pub(crate) skew: u32,
}

impl Request {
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

    fn end_from(self, position: u32) -> u32 {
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
    /// The granules that are rented.
    taken: u32,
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
            taken: 0,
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

    /// The common case of [`Self::place`] with [`Reach::Touched`]. On [`NIL`], call that.
    #[inline(always)]
    pub(crate) fn reuse(&mut self, size: u32) -> Id {
        if !self.nodes.has_spare() {
            return NIL;
        }
        let hole = self.best_hole_from(u64::from(size) << 32);
        if hole == NIL {
            if size > self.touched - self.top {
                return NIL;
            }
            return self.cut_tail(size);
        }
        if self.fenced && self.nodes[hole].start + size > self.touched_end_in(hole) {
            return NIL;
        }
        self.cut_hole(hole, size)
    }

    /// Rents the best fit without growing the memory.
    pub(crate) fn place(&mut self, request: Request, reach: Reach) -> Result<Id, NoRoom> {
        self.reserve(2)?;
        let hole = self.fitting_hole(request);
        let from = self.start_of(hole);
        let end = request.end_from(from);
        if end > self.limit_in(hole, reach) {
            return Err(NoRoom::Heap);
        }
        self.touch(hole, end);
        let gap_size = end - request.size - from;
        let gap = (gap_size > 0).then(|| self.cut(hole, gap_size));
        let id = self.cut(hole, request.size);
        if let Some(gap) = gap {
            self.free(gap);
        }
        Ok(id)
    }

    /// Rents the best fit, growing the memory if nothing fits.
    pub(crate) fn allocate(
        &mut self,
        request: Request,
        pages: &mut impl Pages,
    ) -> Result<Id, NoRoom> {
        match self.place(request, Reach::Owned) {
            Err(NoRoom::Heap) => self.grow_tail(request, pages)?,
            done => return done,
        }
        self.place(request, Reach::Owned)
    }

    /// Returns a block, merging it with the free space on both sides.
    #[inline(always)]
    pub(crate) fn free(&mut self, id: Id) {
        let Node {
            mut start,
            mut size,
            below,
            above,
            ..
        } = self.nodes[id];
        self.taken -= size;
        if self.nodes[below].is_hole() {
            self.holes.remove(&mut self.nodes.table, below);
            start = self.nodes[below].start;
            size += self.nodes[below].size;
            self.nodes.remove(below);
        }
        if above == NIL {
            self.top = start;
            return self.nodes.remove(id);
        }
        if self.nodes[above].is_hole() {
            self.holes.remove(&mut self.nodes.table, above);
            size += self.nodes[above].size;
            self.nodes.remove(above);
        }
        let node = &mut self.nodes[id];
        (node.start, node.size) = (start, size);
        self.holes.insert(&mut self.nodes.table, id);
    }

    #[inline(always)]
    fn best_hole_from(&mut self, rank: u64) -> Id {
        self.holes.first_from(&mut self.nodes.table, rank)
    }

    /// The best hole for `request`, or [`NIL`] for the free tail.
    fn fitting_hole(&mut self, request: Request) -> Id {
        let mut rank = u64::from(request.size) << 32;
        for _ in 0..ALIGNED_TRIES {
            let hole = self.best_hole_from(rank);
            let node = &self.nodes[hole];
            if hole == NIL || request.end_from(node.start) <= node.end() {
                return hole;
            }
            rank = node.rank() + 1;
        }
        self.best_hole_from(u64::from(request.padded_size()) << 32)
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
    fn touched_end_in(&self, hole: Id) -> u32 {
        let node = &self.nodes[hole];
        match &self.nodes[node.above] {
            _ if hole == NIL => self.touched,
            fence if fence.is_fence() => fence.links[0],
            _ => node.end(),
        }
    }

    /// Notes that the bytes up to `end` are about to be handed out.
    fn touch(&mut self, hole: Id, end: u32) {
        let fresh = end.saturating_sub(self.touched_end_in(hole));
        self.territory.high_water += fresh;
        if hole == NIL {
            self.touched += fresh;
        } else if fresh > 0 {
            let fence = self.nodes[hole].above;
            self.nodes[fence].links[0] = end;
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
        self.taken += size;
        self.nodes.insert_below(NIL, self.top - size, size)
    }

    #[inline(always)]
    fn cut_hole(&mut self, hole: Id, size: u32) -> Id {
        self.holes.remove(&mut self.nodes.table, hole);
        self.taken += size;
        let node = &mut self.nodes[hole];
        if node.size == size {
            node.links[1] = TAKEN;
            return hole;
        }
        let start = node.start;
        node.start += size;
        node.size -= size;
        self.holes.insert(&mut self.nodes.table, hole);
        self.nodes.insert_below(hole, start, size)
    }

    /// The node `id`, if there is one. It may be a hole or unused: only its `data` can tell.
    #[inline(always)]
    pub(crate) fn get(&self, id: Id) -> Option<&Node<T>> {
        self.nodes.get(id)
    }

    pub(crate) fn free_size(&self) -> u32 {
        self.capacity() - self.taken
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
