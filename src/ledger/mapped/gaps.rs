//! Keeps rentals from cutting up the room that mapped bytes share.
//!
//! ```text
//!  | rentals | hole | mapped | hole | mapped | mapped | hole | rentals |
//!            |<----- edge              a gap    edge ------->|
//! ```
//!
//! A *gap* is a run of holes and mapped blocks. A rental inside one would split it for as long as
//! the rental lives. So in a *crowded* pool, where not all may stay resident, a rental goes only to
//! an end of a gap: beside another rental, or at the end of the heap. The mapped block nearest to
//! such an end is an *edge*.

use alloc::collections::BinaryHeap;

use super::{
    MappingId,
    lists::{List, Thread},
};
use crate::{
    Memory,
    blocks::{Id, NIL, Need, NoRoom, Side, Window, to_bytes},
    ledger::{Kind, Ledger},
};

/// How many holes, or ends of gaps, a rental compares.
const COMPARED_ENDS: usize = 8;

/// A gap of more nodes than this counts as larger than any other.
const MEASURED_NODES: usize = 32;

#[derive(Default)]
pub(super) struct Gaps {
    pub(super) is_crowded: bool,
    /// Whether the heap has reached its limit, or all that the memory would give.
    pub(super) is_fully_grown: bool,
    /// Every edge, and some blocks that no longer are.
    edges: List,
    /// Holes between two mapped blocks, set aside so that a rental's search for the best fit meets
    /// each only once: the size of each, and the block below it. Some are out of date.
    inner_holes: BinaryHeap<(u32, Id)>,
}

impl<M: Memory> Ledger<M> {
    /// What would be in the heap if nothing were evicted, with `size` granules more.
    pub(super) fn demand_bytes(&self, size: u32) -> u64 {
        self.mappings.wanted_bytes + to_bytes(self.used_size() + size)
    }

    /// Whether rentals must keep to the ends of gaps, with one more of `size` granules.
    pub(in crate::ledger) fn is_crowded(&mut self, size: u32) -> bool {
        if self.mappings.pinned_size + self.evictable_size() == 0 {
            return false;
        }
        self.review_crowding(size);
        self.mappings.gaps.is_crowded
    }

    pub(super) fn review_crowding(&mut self, size: u32) {
        if self.demand_bytes(size) > to_bytes(self.heap.max_size()) / 4 * 3 {
            self.become_crowded();
        }
    }

    /// Until now rentals have gone anywhere, and made edges that are not listed.
    pub(super) fn become_crowded(&mut self) {
        if core::mem::replace(&mut self.mappings.gaps.is_crowded, true) {
            return;
        }
        self.choose_paths();
        for id in 0..self.mappings.table.index_limit() {
            if self.mappings.table[id].block != NIL {
                self.note_edge(self.mappings.table[id].block);
            }
        }
    }

    /// For when less is mapped than before. The memory too may have refused only for a while.
    pub(super) fn reconsider_crowding(&mut self) {
        self.mappings.gaps.is_fully_grown = false;
        if self.mappings.is_empty() || self.demand_bytes(0) < to_bytes(self.heap.max_size()) / 2 {
            self.mappings.gaps.is_crowded = false;
            self.put_back_holes();
        }
        self.choose_paths();
    }

    fn is_mapped(&self, id: Option<Id>) -> bool {
        id.is_some_and(|id| self.heap[id].data.kind == Kind::Mapped)
    }

    /// The side on which a hole or a mapped block meets the end of its gap, if any does.
    pub(super) fn outer_side(&self, id: Id) -> Option<Side> {
        [Side::Below, Side::Above]
            .into_iter()
            .find(|&side| !self.is_mapped(self.heap.block_beside(id, side)))
    }

    /// Takes a block for mapped bytes from a hole, leaving the end that a rental would want.
    pub(super) fn place_far_from_rentals(&mut self, hole: Id, need: Need) -> Result<Id, NoRoom> {
        let [below, above] = [Side::Below, Side::Above].map(|it| self.heap.block_beside(hole, it));
        let side = match !self.is_mapped(below) && self.is_mapped(above) {
            true => Side::Above,
            false => Side::Below,
        };
        self.heap.place_at(hole, side, need)
    }

    /// Takes a hole between rentals if one of the best few is that, and else one at the end of a
    /// gap. Otherwise rentals that come and go would creep into the gap, and leave a hole behind.
    pub(in crate::ledger) fn place_at_end_of_gap(&mut self, need: Need) -> Result<Id, NoRoom> {
        let (mut beside_mapped, mut tries) = (None, 0);
        let mut next = self.heap.best_hole(need);
        while let Some(hole) = next.filter(|_| tries < COMPARED_ENDS) {
            next = self.heap.next_hole(hole);
            let Some(side) = self.outer_side(hole) else {
                self.set_inner_hole_aside(hole)?;
                continue;
            };
            tries += 1;
            if !self.heap.can_serve(hole, hole, need) {
                continue;
            }
            if side == Side::Below && !self.is_mapped(self.heap.block_beside(hole, Side::Above)) {
                return self.heap.place_at(hole, self.nearer_end(hole), need);
            }
            beside_mapped.get_or_insert((hole, side));
        }
        let is_above_rental = !self.is_mapped(self.heap.block_beside(NIL, Side::Below));
        let (hole, side) = match beside_mapped {
            _ if is_above_rental && self.heap.can_serve(NIL, NIL, need) => {
                (NIL, self.nearer_end(NIL))
            }
            Some(place) => place,
            None if is_above_rental && self.grow_tail_for(need)? => (NIL, Side::Below),
            None if self.mappings.gaps.is_fully_grown => (NIL, Side::Above),
            None => return Err(NoRoom::Heap),
        };
        self.heap.place_at(hole, side, need)
    }

    /// The end of the heap that the rentals around a hole keep to.
    fn nearer_end(&self, hole: Id) -> Side {
        let above_size = self.heap.tail_limits()[0] - self.heap.span(hole, hole).start;
        match self.mappings.gaps.is_fully_grown && above_size < self.heap.capacity() / 2 {
            true => Side::Above,
            false => Side::Below,
        }
    }

    /// Evicts at an end of the smallest gap that is large enough, which spares the largest.
    pub(in crate::ledger) fn displace_edge(&mut self, need: Need) -> Result<Id, NoRoom> {
        let mut best: Option<((u32, u64), Window, Side)> = None;
        let (mut next, mut compared) = (self.mappings.gaps.edges.newest(), 0);
        while let Some(id) = next.filter(|_| best.is_none() || compared < COMPARED_ENDS) {
            next = self.mappings.table[id].older(Thread::Edges);
            let block = self.mappings.table[id].block;
            if self.outer_side(block).is_none() {
                self.unlist_edge(id);
                continue;
            }
            for (outer, inner) in [(Side::Below, Side::Above), (Side::Above, Side::Below)] {
                if self.is_mapped(self.heap.block_beside(block, outer)) {
                    continue;
                }
                compared += 1;
                let hole = (self.heap.beside(block, outer)).filter(|&id| self.heap.is_free(id));
                let end = hole.unwrap_or(block);
                let price = self.eviction_price(0);
                if let Some(window) = self.heap.window_from(end, inner, need, &price) {
                    let rank = (self.gap_size(end, inner), window.cost);
                    if best.is_none_or(|(least, ..)| rank < least) {
                        best = Some((rank, window, outer));
                    }
                }
            }
        }
        let (_, window, side) = best.ok_or(NoRoom::Heap)?;
        let hole = self.clear(window, true);
        self.heap.place_at(hole, side, need)
    }

    /// The size of the gap that stretches from the node `end` toward `side`.
    fn gap_size(&self, end: Id, side: Side) -> u32 {
        let (mut size, mut next) = (0, Some(end));
        for _ in 0..MEASURED_NODES {
            let Some(id) = next.filter(|&id| self.heap.is_free(id) || self.is_mapped(Some(id)))
            else {
                return size;
            };
            size += self.heap.span(id, id).len() as u32;
            next = self.heap.beside(id, side);
        }
        u32::MAX
    }

    /// Lists a mapped block that may have become an edge.
    pub(super) fn note_edge(&mut self, block: Id) {
        let (id, mappings) = (self.heap[block].data.mapping(), &mut self.mappings);
        if !core::mem::replace(&mut mappings.table[id].is_listed_as_edge, true) {
            (mappings.gaps.edges).push(&mut mappings.table, Thread::Edges, id);
        }
        if self.outer_side(block).is_none() {
            self.unlist_edge(id);
        }
    }

    /// For the neighbours of a block that is not mapped, or is about to become a hole.
    pub(in crate::ledger) fn note_edges_beside(&mut self, block: Id) {
        for side in [Side::Below, Side::Above] {
            if let Some(next) = self.heap.block_beside(block, side)
                && self.is_mapped(Some(next))
            {
                self.note_edge(next);
            }
        }
    }

    pub(super) fn unlist_edge(&mut self, id: MappingId) {
        let mappings = &mut self.mappings;
        if core::mem::take(&mut mappings.table[id].is_listed_as_edge) {
            (mappings.gaps.edges).remove(&mut mappings.table, Thread::Edges, id);
        }
    }

    fn set_inner_hole_aside(&mut self, hole: Id) -> Result<(), NoRoom> {
        // Starting afresh drops the entries that are out of date.
        if self.mappings.gaps.inner_holes.len() > 2 * self.mappings.table.len() {
            self.put_back_holes();
        }
        let below = self.heap.beside(hole, Side::Below).unwrap_or(NIL);
        let holes = &mut self.mappings.gaps.inner_holes;
        holes.try_reserve(1).map_err(|_| NoRoom::Bookkeeping)?;
        holes.push((self.heap[hole].size(), below));
        self.heap.set_aside(hole);
        Ok(())
    }

    /// The hole of an entry of `inner_holes`, unless that is out of date.
    fn inner_hole(&self, &(size, below): &(u32, Id)) -> Option<Id> {
        let hole = self
            .is_mapped(Some(below))
            .then(|| self.heap[below].above());
        hole.filter(|&hole| self.heap.is_set_aside(hole) && self.heap[hole].size() == size)
    }

    /// Lets searches find the largest inner hole again, if it has the size of `need`.
    pub(super) fn put_back_hole_for(&mut self, need: Need) {
        while let Some(&entry) = self.mappings.gaps.inner_holes.peek() {
            let hole = self.inner_hole(&entry);
            if hole.is_some() && entry.0 < need.size {
                return;
            }
            self.mappings.gaps.inner_holes.pop();
            if let Some(hole) = hole {
                return self.heap.put_back(hole);
            }
        }
    }

    /// Lets searches find every hole.
    pub(in crate::ledger) fn put_back_holes(&mut self) {
        while let Some(entry) = self.mappings.gaps.inner_holes.pop() {
            if let Some(hole) = self.inner_hole(&entry) {
                self.heap.put_back(hole);
            }
        }
    }

    /// The largest hole, whether or not it is set aside, or the free tail.
    pub(in crate::ledger) fn largest_free_bytes(&self) -> u64 {
        let holes = &self.mappings.gaps.inner_holes;
        let is_current = |entry: &&(u32, Id)| self.inner_hole(entry).is_some();
        let largest =
            (holes.peek().filter(is_current)).or_else(|| holes.iter().filter(is_current).max());
        to_bytes(
            self.heap
                .largest_free_size()
                .max(largest.map_or(0, |it| it.0)),
        )
    }
}
