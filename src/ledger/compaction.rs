//! When to move tensors, and which.

use core::ops::Range;

use super::{Kind, Ledger, record::Record};
use crate::{
    Error, Memory,
    blocks::{Id, NoRoom, Reach, Request, to_bytes},
};

/// The heap may reach 1/200 past what it must. With no allowance, far more bytes move.
const ALLOWANCE_DIVISOR: u32 = 200;

/// Sliding shifts by any number of granules, which would break a larger alignment.
fn can_move(record: &Record) -> bool {
    record.serial != 0 && record.kind == Kind::Tensor && record.pins == 0 && record.extra == 0
}

fn mover<M: Memory>(memory: &mut M, moved_bytes: &mut u64) -> impl FnMut(Range<u32>, u32) {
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
        if self.allowance.is_none() {
            return Err(Error::InvalidArgument(
                "the pool was not made with the compact option",
            ));
        }
        self.trim();
        self.slide_all();
        Ok(())
    }

    pub(super) fn slide_all(&mut self) {
        (self.heap).slide_all(can_move, mover(&mut self.memory, &mut self.moved_bytes));
    }

    /// How far the heap may reach for `size` more granules at its top.
    ///
    /// Finding the least that it must reach takes a pass over the blocks. The answer is kept, so
    /// that a heap which only grows makes one pass for every 0.5% of growth.
    pub(super) fn allowed_end(&mut self, size: u32) -> u32 {
        let (touched, top) = self.heap.touched_and_top();
        let mut allowed = self.allowance.unwrap_or(u32::MAX).max(touched);
        if top + size > allowed {
            let least = self.heap.lowest_top(can_move) + size;
            let used = self.used_size() + size;
            allowed = allowed.max(least + used / ALLOWANCE_DIVISOR);
            self.allowance = Some(allowed);
        }
        allowed
    }

    /// Carves a block that does not fit below the high-water mark as things lie.
    pub(super) fn carve_compacting(&mut self, request: Request) -> Result<Id, NoRoom> {
        let size = request.padded_size();
        let [owned_end, furthest_end] = self.heap.tail_limits();
        let allowed_end = self.allowed_end(size).min(furthest_end);
        if self.heap.touched_and_top().1 + size > allowed_end {
            self.open_hole(size, allowed_end);
        }
        match self.heap.allocate(request, &mut self.memory) {
            // The memory would not grow, so only what the heap already holds can help.
            Err(NoRoom::Heap) if self.open_hole(size, owned_end) => {
                self.heap.place(request, Reach::Owned)
            }
            done => done,
        }
    }

    /// Slides the cheapest run that opens `size` granules below `tail_end`, if there is one.
    fn open_hole(&mut self, size: u32, tail_end: u32) -> bool {
        let run = self.heap.cheapest_run(size, tail_end, can_move);
        if let Some(run) = run {
            (self.heap).slide(run, mover(&mut self.memory, &mut self.moved_bytes));
        }
        run.is_some()
    }
}
