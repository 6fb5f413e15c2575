//! When to move tensors, and which.
//!
//! Tensors slide so that the high-water mark need not rise, but the work must be earned: each
//! granule that is rented pays for moving one granule, or for visiting one block in the search.
//! What is not paid for is left undone, and the heap grows. Only a heap that cannot grow slides
//! whatever it takes.

use core::ops::Range;

use super::{Kind, Ledger, mapped::is_evictable, record::Record};
use crate::{
    Error, Memory,
    blocks::{Effort, GRANULE_BYTES, Id, NIL, Need, NoRoom, Reach, to_bytes},
};

/// The heap may reach 1/200 past what it must. With no allowance, far more bytes move.
const ALLOWANCE_DIVISOR: u32 = 200;

#[derive(Clone, Copy, Default)]
pub(super) struct Compaction {
    /// The granule up to which the heap may be used without moving anything.
    allowance: u32,
    /// How much of what was rented has been spent as [`Effort`].
    spent: u64,
    /// The tensor that moved last. The next search starts there, above the holes that are closed.
    cursor: Id,
}

/// Sliding shifts by any number of granules, which would break a larger alignment.
pub(super) fn can_move(record: &Record) -> bool {
    let is_rented = record.serial != 0 || record.is_held();
    let is_loose_tensor = is_rented && record.kind == Kind::Tensor && record.pins == 0;
    is_loose_tensor && record.alignment_bytes() == GRANULE_BYTES || is_evictable(record)
}

pub(super) fn mover<M: Memory>(
    memory: &mut M,
    moved_bytes: &mut u64,
) -> impl FnMut(Range<u32>, u32) {
    |source, target| {
        *moved_bytes += to_bytes(source.end - source.start);
        memory.copy(
            to_bytes(source.start)..to_bytes(source.end),
            to_bytes(target),
        );
    }
}

impl<M: Memory> Ledger<M> {
    pub(crate) fn compact(&mut self) -> Result<(), Error> {
        if self.compaction.is_none() {
            return Err(Error::InvalidArgument(
                "the pool was not made with the compact option",
            ));
        }
        self.trim();
        self.slide_all(can_move);
        Ok(())
    }

    pub(super) fn slide_all(&mut self, can_move: fn(&Record) -> bool) {
        (self.heap).slide_all(can_move, mover(&mut self.memory, &mut self.moved_bytes));
    }

    pub(super) fn earned_effort(&self) -> Effort {
        let earned = self.heap.rented_size();
        Effort::up_to((self.compaction).map_or(0, |it| earned.saturating_sub(it.spent)))
    }

    pub(super) fn spend(&mut self, effort: Effort) {
        if let Some(compaction) = &mut self.compaction {
            compaction.spent += effort.spent();
        }
    }

    /// Lets the heap reach a little past `size` granules on top of `top`, or as far as it could
    /// before. Returns that end.
    fn allow(&mut self, top: u32, size: u32) -> u32 {
        let slack = (self.used_size() + self.evictable_size() + size) / ALLOWANCE_DIVISOR;
        let (touched, furthest) = (self.heap.touched_and_top().0, self.heap.tail_limits()[1]);
        self.compaction.as_mut().map_or(touched, |it| {
            it.allowance = it.allowance.max(touched).max(top + size + slack);
            it.allowance.min(furthest)
        })
    }

    /// How far the heap may reach for `size` more granules, if all its holes can be closed.
    pub(super) fn allowed_end(&mut self, size: u32) -> u32 {
        self.allow(self.heap.tail_limits()[0] - self.heap.free_size(), size)
    }

    /// Carves a block that does not fit below the high-water mark as things lie.
    pub(super) fn carve_compacting(&mut self, need: Need) -> Result<Id, NoRoom> {
        self.slide_as_earned(need);
        match self.heap.allocate(need, &mut self.memory) {
            Err(NoRoom::Heap) => self.slide_at_any_cost(need),
            done => return done,
        }
        self.heap.place(need, Reach::Owned)
    }

    /// Opens a hole for `need`. If that fails, the allowance rises, so that a heap which only
    /// grows searches once for every 0.5% of growth.
    fn slide_as_earned(&mut self, need: Need) {
        let (size, top) = (need.padded_size(), self.heap.touched_and_top().1);
        let mut effort = self.earned_effort();
        let has_room = |ledger: &mut Self, end, effort: &mut Effort| {
            top + size <= end || ledger.open_hole(size, end, effort)
        };
        let allowed_end = self.allowed_end(size);
        if !has_room(self, allowed_end, &mut effort) {
            // Some holes lie under what cannot move, so the heap must reach further.
            let further_end = match effort.covers(1) {
                true => self.allow(self.heap.lowest_top(can_move), size),
                false => allowed_end,
            };
            if further_end == allowed_end || !has_room(self, further_end, &mut effort) {
                self.allow(top, size);
            }
        }
        self.spend(effort);
    }

    /// For a heap that cannot grow by the whole request. Nothing moves unless that makes room.
    fn slide_at_any_cost(&mut self, need: Need) {
        let [owned_end, furthest_end] = self.heap.tail_limits();
        if need.size > self.heap.free_size() + (furthest_end - owned_end) {
            return;
        }
        if !self.open_hole(need.padded_size(), owned_end, &mut { Effort::UNLIMITED }) {
            let (top, lowest_top) = (
                self.heap.touched_and_top().1,
                self.heap.lowest_top(can_move),
            );
            let end = need.end_from(lowest_top);
            if lowest_top < top && self.heap.extend_tail(end, &mut self.memory).is_ok() {
                self.slide_all(can_move);
            }
        }
    }

    /// Slides a cheap run that opens `size` granules below `tail_end`, if `effort` covers one.
    fn open_hole(&mut self, size: u32, tail_end: u32, effort: &mut Effort) -> bool {
        let Some(Compaction { cursor, .. }) = &mut self.compaction else {
            return false;
        };
        // Its node may have been reused since, but any tensor is a place in the heap.
        let from = Some(*cursor).filter(|&id| can_move(&self.heap[id].data));
        let run = (self.heap).cheap_run(size, tail_end, from.unwrap_or(NIL), can_move, effort);
        if let Some(run) = run {
            *cursor = (self.heap).slide(run, mover(&mut self.memory, &mut self.moved_bytes));
        }
        run.is_some()
    }
}
