use alloc::collections::BinaryHeap;

use crate::blocks::NoRoom;

/// An index under a rank. `stamp` tells it from later entries for the same index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) rank: u64,
    pub(super) stamp: u64,
    pub(super) index: u32,
}

impl Entry {
    pub(super) fn oldest_first(stamp: u64, index: u32) -> Self {
        Self {
            rank: !stamp,
            stamp,
            index,
        }
    }
}

/// Finds the highest entry that still holds, in amortised logarithmic time. Nobody has to say when
/// one stops holding: it is dropped once that is noticed, and must then never hold again.
#[derive(Default)]
pub(super) struct Ranking(BinaryHeap<Entry>);

impl Ranking {
    /// Makes sure that adding does not allocate while at most `count` entries hold.
    pub(super) fn reserve(&mut self, count: usize) -> Result<(), NoRoom> {
        let missing = (2 * count).saturating_sub(self.0.len());
        self.0.try_reserve(missing).map_err(|_| NoRoom::Bookkeeping)
    }

    pub(super) fn add(&mut self, entry: Entry, holds: &dyn Fn(&Entry) -> bool) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(holds);
        }
        debug_assert!(self.0.len() < self.0.capacity());
        self.0.push(entry);
    }

    pub(super) fn top(&mut self, holds: &dyn Fn(&Entry) -> bool) -> Option<Entry> {
        while !holds(self.0.peek()?) {
            self.0.pop();
        }
        self.0.peek().copied()
    }
}
