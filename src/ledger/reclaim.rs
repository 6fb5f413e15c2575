//! The one step by which every kind of rental gets its block, taking back what it must.

use super::{Ledger, mapped::SPARE_NODES};
use crate::{
    Memory,
    blocks::{Id, MAX_GRANULES, Need, NoRoom, Reach},
};

impl<M: Memory> Ledger<M> {
    /// Takes a block from the heap. Cached workspaces go back before the high-water mark rises,
    /// tensors move if they may, and mapped bytes are evicted once the heap cannot grow.
    #[inline]
    pub(super) fn carve(&mut self, need: Need) -> Result<Id, NoRoom> {
        if self.mappings.is_empty() {
            return self.carve_from_free(need);
        }
        let block = self.carve_among_mapped(need)?;
        self.heap[block].data = Default::default();
        self.note_edges_beside(block);
        Ok(block)
    }

    /// [`Self::carve`], leaving mapped bytes resident.
    #[inline(never)]
    pub(super) fn carve_from_free(&mut self, need: Need) -> Result<Id, NoRoom> {
        if need.size > self.heap.max_size() {
            return Err(NoRoom::Heap);
        }
        loop {
            match self.heap.place(need, Reach::Touched) {
                Err(NoRoom::Heap) if self.trim() => {}
                Err(NoRoom::Heap) => break,
                done => return done,
            }
        }
        match self.compaction {
            Some(_) => self.carve_compacting(need),
            None => self.heap.allocate(need, &mut self.memory),
        }
    }

    #[inline(never)]
    fn carve_among_mapped(&mut self, need: Need) -> Result<Id, NoRoom> {
        if need.size > self.heap.max_size() - self.used_size() {
            return Err(NoRoom::Heap);
        }
        self.heap.reserve(SPARE_NODES)?;
        if !self.is_crowded(need.size) {
            self.put_back_holes();
            match self.carve_from_free(need) {
                Err(NoRoom::Heap) if self.evictable_size() > 0 => {}
                done => return done,
            }
        }
        let ways: [fn(&mut Self, Need) -> _; 5] = [
            Self::place_at_end_of_gap,
            |ledger, need| {
                ledger.trim();
                // Growth cannot help a request for one exact place.
                if need.align < MAX_GRANULES {
                    ledger.grow_fully();
                }
                ledger.place_at_end_of_gap(need)
            },
            Self::place_after_joining,
            Self::displace_edge,
            Self::carve_at_any_cost,
        ];
        (ways.into_iter().map(|way| way(self, need)))
            .find(|result| *result != Err(NoRoom::Heap))
            .unwrap_or(Err(NoRoom::Heap))
    }

    /// Gives back all that can be had again: cached workspaces, and mapped bytes that are not pinned.
    pub(crate) fn reclaim_all(&mut self) {
        self.trim();
        self.evict_all();
    }
}
