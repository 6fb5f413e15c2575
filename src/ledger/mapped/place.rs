//! Finding a block for bytes that are about to be read.
//!
//! Evicting in the [order](super::order) alone would free bytes all over the heap before any hole
//! was large enough. So the order only names a few candidates, and the cheapest window of
//! neighbours around one of them goes.

use super::{MappingId, is_evictable};
use crate::{
    Memory,
    blocks::{Effort, Id, NIL, Need, NoRoom, Node, Window, to_bytes},
    ledger::{Ledger, compaction::mover},
};

const CANDIDATES: usize = 8;

impl<M: Memory> Ledger<M> {
    /// Returns the block, and whether overdue bytes made most of the room for it.
    pub(super) fn place_mapped(&mut self, id: MappingId, size: u32) -> Result<(Id, bool), NoRoom> {
        if size > self.heap.max_size() - self.used_size() {
            return Err(NoRoom::Heap);
        }
        let (need, due) = (Need::of(size), self.mappings.due_time(id));
        let mapping = &self.mappings.table[id];
        let (session, is_first_use) = (mapping.session, mapping.last_use == 0);
        let mut overdue_size = self.evict_from(session, to_bytes(size), due);
        let block = match self.place_in_free_room(id, need, due) {
            Err(NoRoom::Heap) => self.place_evicting(need, due, is_first_use, &mut overdue_size),
            done => done,
        }?;
        self.mappings.table[id].was_displaced = false;
        let is_deserving = overdue_size >= size.div_ceil(2);
        // Only a change of what is resident leaves holes behind, so only that pays for closing them.
        if is_deserving || is_first_use {
            let credit = self.mappings.slide_credit + 2 * u64::from(size);
            self.mappings.slide_credit = credit.min(2 * u64::from(self.heap.capacity()));
        }
        Ok((block, is_deserving))
    }

    fn place_in_free_room(&mut self, id: MappingId, need: Need, due: u64) -> Result<Id, NoRoom> {
        let mut hole = self.hole_for(need);
        if hole.is_none() && self.trim() {
            hole = self.hole_for(need);
        }
        // Rentals that come and go would take the same place from it in every pass.
        let would_be_displaced = self.mappings.table[id].was_displaced
            && hole.is_some_and(|hole| self.outer_side(hole).is_some());
        if hole.is_none() && !self.grow_tail_for(need) {
            if self.evictable_size() == 0 {
                return self.carve_from_free(need);
            }
            self.grow_fully();
        }
        if would_be_displaced && self.overdue_window(need, due).is_some() {
            return Err(NoRoom::Heap);
        }
        self.place_far_from_rentals(hole.unwrap_or(NIL), need)
    }

    fn hole_for(&mut self, need: Need) -> Option<Id> {
        self.put_back_hole_for(need);
        self.heap.best_hole(need)
    }

    fn place_evicting(
        &mut self,
        need: Need,
        due: u64,
        is_first_use: bool,
        overdue_size: &mut u32,
    ) -> Result<Id, NoRoom> {
        if let Some(window) = self.overdue_window(need, due) {
            *overdue_size += need.size;
            let hole = self.clear(window, false);
            return self.place_far_from_rentals(hole, need);
        }
        // The overdue bytes lie scattered. They go all the same, or they would be asked for ever.
        let mut freed = None;
        while *overdue_size < need.size
            && let Some(id) = { self.mappings.overdue(None, due).next() }
        {
            *overdue_size += self.heap[self.mappings.table[id].block].size();
            freed = Some(self.evict(id));
        }
        if !is_first_use && self.join_holes(need) {
            let hole = self.hole_for(need);
            return self.place_far_from_rentals(hole.unwrap_or(NIL), need);
        }
        match self.least_valuable_window(need, due, freed) {
            Some(window) => {
                let hole = self.clear(window, false);
                self.place_far_from_rentals(hole, need)
            }
            None => self.carve_at_any_cost(need),
        }
    }

    /// A window that holds nothing but holes and overdue bytes.
    fn overdue_window(&self, need: Need, due: u64) -> Option<Window> {
        let price = self.eviction_price(due);
        let if_overdue =
            |node: &Node<_>| price(node).filter(|&cost| cost == u64::from(node.size()));
        (self.mappings.overdue(None, due).take(CANDIDATES))
            .map(|id| self.mappings.table[id].block)
            .filter_map(|block| self.heap.window_around(block, need, &if_overdue))
            .min_by_key(|window| window.cost)
    }

    /// The cheapest window around the hole `freed`, or around the bytes that are worth least.
    fn least_valuable_window(&self, need: Need, due: u64, freed: Option<Id>) -> Option<Window> {
        let price = self.eviction_price(due);
        let cheapest_around = |ids: &mut dyn Iterator<Item = MappingId>| {
            let blocks = ids.take(CANDIDATES).map(|id| self.mappings.table[id].block);
            (blocks.chain(freed))
                .filter_map(|id| self.heap.window_around(id, need, &price))
                .min_by_key(|window| window.cost)
        };
        cheapest_around(&mut self.mappings.spare(None))
            .or_else(|| cheapest_around(&mut self.mappings.oldest(None)))
    }

    /// Slides resident bytes until a hole serves `need`, if the credit covers that.
    fn join_holes(&mut self, need: Need) -> bool {
        let mut effort = Effort::up_to(self.mappings.slide_credit);
        if self.heap.free_size() < need.size || !effort.covers(need.size) {
            return false;
        }
        let [tail_end, _] = self.heap.tail_limits();
        let run = (self.heap).cheap_run(need.size, tail_end, NIL, is_evictable, &mut effort);
        self.mappings.slide_credit = self.mappings.slide_credit.saturating_sub(effort.spent());
        if let Some(run) = run {
            (self.heap).slide(run, mover(&mut self.memory, &mut self.moved_bytes));
        }
        run.is_some()
    }

    /// The last resort, for a rental too. It may split a gap, and may look at the whole heap.
    pub(in crate::ledger) fn carve_at_any_cost(&mut self, need: Need) -> Result<Id, NoRoom> {
        self.put_back_holes();
        match self.carve_from_free(need) {
            Err(NoRoom::Heap) if self.evictable_size() > 0 => {}
            done => return done,
        }
        let window = (self.least_valuable_window(need, 0, None))
            .or_else(|| self.heap.window_anywhere(need, &self.eviction_price(0)));
        match window {
            Some(window) => {
                let hole = self.clear(window, false);
                self.place_far_from_rentals(hole, need)
            }
            None if self.compaction.is_some() && self.evict_all() => self.carve_from_free(need),
            None => Err(NoRoom::Heap),
        }
    }
}
