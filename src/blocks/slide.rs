//! Joins holes by sliding the blocks between them down.

use core::ops::Range;

use allocator_api2::alloc::Allocator;

use super::{
    Heap,
    nodes::{Id, NIL},
};

/// Nodes that a search visits for nothing. With fewer than these, it finds the very cheapest run.
const FREE_VISITS: u64 = 64;

/// The work that sliding may cause, in granules moved. A node is as large as a granule, so to
/// visit one costs the same.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    limit: u64,
    visits: u64,
    moved: u64,
}

impl Effort {
    pub(crate) const UNLIMITED: Self = Self::up_to(u64::MAX);

    pub(crate) const fn up_to(limit: u64) -> Self {
        Self {
            limit,
            visits: 0,
            moved: 0,
        }
    }

    pub(crate) fn spent(&self) -> u64 {
        self.visits.saturating_sub(FREE_VISITS) + self.moved
    }

    /// Whether there is enough left to move `size` granules.
    pub(crate) fn covers(&self, size: u32) -> bool {
        self.spent() + u64::from(size) <= self.limit
    }

    pub(super) fn note_visit(&mut self) {
        self.visits += 1;
    }

    pub(super) fn note_move(&mut self, size: u32) {
        debug_assert!(size == 0 || self.covers(size));
        self.moved += u64::from(size);
    }
}

/// Neighbouring nodes from a hole up to another hole, or up to the free tail ([`NIL`]).
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(super) first: Id,
    pub(super) last: Id,
}

impl<T: Default, A: Allocator + Clone> Heap<T, A> {
    pub(super) fn blocks_sliding(&self, id: Id, can_move: &impl Fn(&T) -> bool) -> bool {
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

    /// A cheap run that holds `size` free granules, if `effort` covers finding and moving one. The
    /// free tail counts up to `tail_end`.
    ///
    /// The search goes once round the heap from the node `from`, with a window whose two ends only
    /// ever rise. It stops early once it has cost more than a cheaper run could save.
    pub(crate) fn cheap_run(
        &self,
        size: u32,
        tail_end: u32,
        from: Id,
        can_move: impl Fn(&T) -> bool,
        effort: &mut Effort,
    ) -> Option<Run> {
        let mut cheapest: Option<(u32, Run)> = None;
        let lowest = self.nodes[NIL].above;
        // The second lap tries the runs that start below `from`.
        let laps = [(from, u32::MAX), (lowest, self.start_of(from))];
        'search: for (lap_first, lap_end) in laps {
            let (mut first, mut last, mut free, mut cost) = (lap_first, lap_first, 0, 0);
            while self.start_of(first) < lap_end {
                let least = cheapest.map(|(least, _)| least);
                let is_good_enough = least.is_some_and(|least| {
                    effort.spent() >= least.into()
                        || effort.covers(least) && !effort.covers(least + 1)
                });
                if effort.visits >= FREE_VISITS && (is_good_enough || !effort.covers(1)) {
                    break 'search;
                }
                effort.note_visit();
                let node = &self.nodes[last];
                if last != NIL && self.blocks_sliding(last, &can_move) {
                    (first, free, cost) = (node.above, 0, 0);
                } else if last != NIL && !node.is_hole() {
                    cost += node.size;
                } else {
                    free += match last {
                        NIL => tail_end.saturating_sub(self.top),
                        _ => node.size,
                    };
                    while first != last {
                        let node = &self.nodes[first];
                        match node.is_hole() {
                            true if free - node.size < size => break,
                            true => free -= node.size,
                            false => cost -= node.size,
                        }
                        first = node.above;
                    }
                    if free >= size && least.is_none_or(|least| cost < least) {
                        cheapest = Some((cost, Run { first, last }));
                    }
                }
                if last == NIL {
                    break;
                }
                last = node.above;
            }
        }
        let (cost, run) = cheapest.filter(|&(cost, _)| effort.covers(cost))?;
        effort.note_move(cost);
        Some(run)
    }

    /// Gathers a run's free space at its upper end. `copy` gets each stretch and its new start.
    /// Returns the highest block that moved, or [`NIL`].
    pub(crate) fn slide(&mut self, run: Run, mut copy: impl FnMut(Range<u32>, u32)) -> Id {
        let (mut id, mut freed, mut highest) = (run.first, 0, NIL);
        while id != run.last {
            let (stretch_start, next) = (self.nodes[id].end(), self.nodes[id].above);
            freed += self.nodes[id].size;
            self.holes.remove(&mut self.nodes.table, id);
            self.nodes.edit().remove(id);
            id = next;
            while id != NIL && !self.nodes[id].is_hole() {
                debug_assert!(self.nodes[id].is_rented());
                self.nodes[id].start -= freed;
                (highest, id) = (id, self.nodes[id].above);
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
        highest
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
