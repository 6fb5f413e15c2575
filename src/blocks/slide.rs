//! Joins holes by sliding the blocks between them down.

use core::ops::Range;

use allocator_api2::alloc::Allocator;

use super::{
    Heap,
    nodes::{Id, NIL},
};

/// Neighbouring nodes from a hole up to another hole, or up to the free tail ([`NIL`]).
#[derive(Clone, Copy)]
pub(crate) struct Run {
    first: Id,
    last: Id,
}

impl<T: Default, A: Allocator + Clone> Heap<T, A> {
    fn blocks_sliding(&self, id: Id, can_move: &impl Fn(&T) -> bool) -> bool {
        let node = &self.nodes[id];
        !node.is_hole() && (node.is_fence() || !can_move(&node.data))
    }

    /// The end of the high-water mark, and where the free tail starts.
    pub(crate) fn touched_and_top(&self) -> (u32, u32) {
        (self.touched, self.top)
    }

    /// Where the free tail would start if everything that can slide did.
    pub(crate) fn lowest_top(&self, can_move: impl Fn(&T) -> bool) -> u32 {
        let (mut top, mut id) = (self.top, self.nodes[NIL].below);
        while id != NIL && !self.blocks_sliding(id, &can_move) {
            if self.nodes[id].is_hole() {
                top -= self.nodes[id].size;
            }
            id = self.nodes[id].below;
        }
        top
    }

    /// Of the runs that hold `size` free granules, the one with the least to move. The free tail
    /// counts up to `tail_end`. One pass, with a window whose two ends only ever rise.
    pub(crate) fn cheapest_run(
        &self,
        size: u32,
        tail_end: u32,
        can_move: impl Fn(&T) -> bool,
    ) -> Option<Run> {
        let mut cheapest: Option<(u32, Run)> = None;
        let (mut first, mut free, mut cost) = (self.nodes[NIL].above, 0, 0);
        for last in self.ring().chain([NIL]) {
            let node = &self.nodes[last];
            if last == NIL {
                free += tail_end.saturating_sub(self.top);
            } else if node.is_hole() {
                free += node.size;
            } else {
                (first, free, cost) = match self.blocks_sliding(last, &can_move) {
                    true => (node.above, 0, 0),
                    false => (first, free, cost + node.size),
                };
                continue;
            }
            while first != last {
                let node = &self.nodes[first];
                match node.is_hole() {
                    true if free - node.size < size => break,
                    true => free -= node.size,
                    false => cost -= node.size,
                }
                first = node.above;
            }
            if free >= size && cheapest.is_none_or(|(least, _)| cost < least) {
                cheapest = Some((cost, Run { first, last }));
            }
        }
        cheapest.map(|(_, run)| run)
    }

    /// Gathers a run's free space at its upper end. `copy` gets each stretch and its new start.
    pub(crate) fn slide(&mut self, run: Run, mut copy: impl FnMut(Range<u32>, u32)) {
        let (mut id, mut freed) = (run.first, 0);
        while id != run.last {
            let (stretch_start, next) = (self.nodes[id].end(), self.nodes[id].above);
            freed += self.nodes[id].size;
            self.holes.remove(&mut self.nodes.table, id);
            self.nodes.remove(id);
            id = next;
            while id != NIL && !self.nodes[id].is_hole() {
                self.nodes[id].start -= freed;
                id = self.nodes[id].above;
            }
            copy(stretch_start..self.start_of(id), stretch_start - freed);
        }
        if id == NIL {
            self.top -= freed;
        } else {
            self.holes.remove(&mut self.nodes.table, id);
            self.nodes[id].start -= freed;
            self.nodes[id].size += freed;
            self.holes.insert(&mut self.nodes.table, id);
        }
    }

    /// Slides every run, which leaves one hole at most between two blocks that cannot move.
    pub(crate) fn slide_all(
        &mut self,
        can_move: impl Fn(&T) -> bool,
        mut copy: impl FnMut(Range<u32>, u32),
    ) {
        let mut run: Option<Run> = None;
        let mut id = self.nodes[NIL].above;
        while id != NIL {
            if self.nodes[id].is_hole() {
                let first = run.map_or(id, |run| run.first);
                run = Some(Run { first, last: id });
            } else if self.blocks_sliding(id, &can_move)
                && let Some(run) = run.take()
            {
                self.slide(run, &mut copy);
            }
            id = self.nodes[id].above;
        }
        if let Some(run) = run {
            self.slide(Run { last: NIL, ..run }, copy);
        }
    }
}
