//! Lets a block grow into the free space on both of its sides, sliding what lies between.
//!
//! ```text
//!  | hole | a | block | b | hole |   becomes   | a |      block      | b |
//! ```

use core::ops::Range;

use allocator_api2::alloc::Allocator;

use super::{Effort, Heap, Id, NIL, Need, NoRoom, Pages, slide::Run};

/// The holes on one side of a block.
#[derive(Clone, Copy, Default)]
struct Side {
    /// The furthest of them, or [`NIL`].
    last: Id,
    free: u32,
    /// The size of the blocks up to `last`.
    cost: u32,
    /// If the search reached the end of the heap: the size of the blocks up to there.
    cost_to_end: Option<u32>,
}

/// Where a block's growth comes from. It holds until the heap next changes.
pub(crate) struct Widening {
    id: Id,
    size: u32,
    /// The lowest hole to take from, and how far the block moves down.
    lowest: Id,
    down: u32,
    /// The highest hole to take from, or [`NIL`] for the free tail, and what is taken from it.
    highest: Id,
    taken: u32,
}

impl<T: Default, A: Allocator + Clone> Heap<T, A> {
    /// Walks away from the block `id` until it has passed `wanted` free granules.
    fn gather(
        &self,
        id: Id,
        wanted: u32,
        next: impl Fn(Id) -> Id,
        can_move: &impl Fn(&T) -> bool,
        effort: &mut Effort,
    ) -> Side {
        let (mut side, mut cost, mut id) = (Side::default(), 0, next(id));
        while side.free < wanted {
            let size = self.nodes[id].size;
            if id == NIL {
                side.cost_to_end = Some(cost);
                break;
            } else if self.nodes[id].is_hole() {
                (side.last, side.free, side.cost) = (id, side.free + size, cost);
            } else if self.blocks_sliding(id, can_move) || !effort.covers(cost + size + 2) {
                break;
            } else {
                cost += size;
            }
            effort.note_visit();
            id = next(id);
        }
        side
    }

    /// Finds the room to give the block `id` the larger size of `need`. It takes the holes
    /// above, then the free tail up to `tail_end`, then the holes below, and last more of the tail.
    /// `effort` pays for the other blocks that must slide.
    pub(crate) fn plan_widening(
        &self,
        id: Id,
        need: Need,
        tail_end: u32,
        can_move: impl Fn(&T) -> bool,
        effort: &mut Effort,
    ) -> Option<Widening> {
        let added = need.size - self.nodes[id].size;
        let above = self.gather(id, added, |id| self.nodes[id].above, &can_move, effort);
        let tail_size = (above.cost_to_end).map_or(0, |_| tail_end.saturating_sub(self.top));
        let missing = added.saturating_sub(above.free + tail_size);
        // The block is aligned, and stays so if it moves by a multiple of its alignment.
        let wanted = missing.next_multiple_of(need.align);
        let below = self.gather(id, wanted, |id| self.nodes[id].below, &can_move, effort);
        let down = below.free & !(need.align - 1);
        let up = added.saturating_sub(down);

        let (highest, taken, cost_above) = if up <= above.free {
            let above = self.gather(id, up, |id| self.nodes[id].above, &can_move, &mut {
                Effort::UNLIMITED
            });
            let last_size = self.nodes[above.last].size;
            (above.last, up + last_size - above.free, above.cost)
        } else {
            (NIL, up - above.free, above.cost_to_end?)
        };
        let cost = cost_above + if down > 0 { below.cost } else { 0 };
        if cost > 0 && !effort.covers(cost) {
            return None;
        }
        effort.note_move(cost);
        Some(Widening {
            id,
            size: need.size,
            lowest: below.last,
            down,
            highest,
            taken,
        })
    }

    /// Grows the memory and the bookkeeping as far as `plan` needs, which leaves it valid.
    pub(crate) fn make_room_for(
        &mut self,
        plan: &Widening,
        pages: &mut impl Pages,
    ) -> Result<(), NoRoom> {
        if plan.highest == NIL {
            self.extend_tail(self.top + plan.taken, pages)?;
        }
        self.reserve(2)
    }

    /// Carries out a plan that has its room. `copy` gets each stretch of other blocks and its new
    /// start. After that, the caller moves the block's own bytes, if it now starts lower.
    pub(crate) fn widen(&mut self, plan: Widening, mut copy: impl FnMut(Range<u32>, u32)) {
        let id = plan.id;
        if plan.taken > 0 {
            self.touch(plan.highest, self.start_of(plan.highest) + plan.taken);
            let piece = self.cut(plan.highest, plan.taken);
            self.absorb_above(id, piece, &mut copy);
        }
        if plan.down > 0 {
            self.absorb_below(id, plan.lowest, plan.down, &mut copy);
        }
        debug_assert!(self.nodes[id].size >= plan.size);
        if self.nodes[id].size > plan.size {
            let surplus = self.split(id, plan.size);
            self.take_back(surplus);
        }
    }

    /// Adds the rented block `piece` and the holes under it to the block `id` further down. The
    /// blocks between slide up.
    fn absorb_above(&mut self, id: Id, piece: Id, copy: &mut impl FnMut(Range<u32>, u32)) {
        let (mut gap, mut freed) = (piece, 0);
        while gap != id {
            let (stretch_end, mut next) = (self.nodes[gap].start, self.nodes[gap].below);
            freed += self.nodes[gap].size;
            self.nodes.edit().remove(gap);
            while next != id && !self.nodes[next].is_hole() {
                debug_assert!(next != NIL && self.nodes[next].is_rented());
                self.nodes[next].start += freed;
                next = self.nodes[next].below;
            }
            let stretch = self.nodes[next].end()..stretch_end;
            if !stretch.is_empty() {
                copy(stretch.clone(), stretch.start + freed);
            }
            gap = match next == id {
                true => id,
                false => self.cut(next, self.nodes[next].size),
            };
        }
        self.nodes[id].size += freed;
    }

    /// Extends the block `id` down by `size`, after gathering under it the holes from `lowest` up.
    fn absorb_below(&mut self, id: Id, lowest: Id, size: u32, copy: impl FnMut(Range<u32>, u32)) {
        let mut hole = self.nodes[id].below;
        if !self.nodes[hole].is_hole() {
            // An empty hole gives the run its upper end.
            let start = self.nodes[id].start;
            hole = self.nodes.edit().insert_below(id, start, 0);
            self.holes.insert(&mut self.nodes.table, hole);
        }
        self.slide(
            Run {
                first: lowest,
                last: hole,
            },
            copy,
        );
        let rest_size = self.nodes[hole].size - size;
        let rest = (rest_size > 0).then(|| self.cut(hole, rest_size));
        let piece = self.cut(hole, size);
        self.nodes.edit().remove(piece);
        self.nodes[id].start -= size;
        self.nodes[id].size += size;
        if let Some(rest) = rest {
            self.take_back(rest);
        }
    }
}
