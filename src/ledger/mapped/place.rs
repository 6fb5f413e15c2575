//! Finding a block for bytes that are about to be read.
//!
//! Evicting in the [order](super::order) alone would free bytes all over the heap before any hole
//! was large enough. So the order only names a few candidates, and a cheap window of neighbours
//! around one of them goes.

use super::{MappingId, growth::Role, is_evictable, order::Class};
use crate::{
    Memory,
    blocks::{Effort, GRANULE_BYTES, Id, NIL, Need, NoRoom, Node, Side, Window, to_bytes},
    ledger::{Ledger, compaction::mover, record::Record},
};

/// How many are taken from each list of the order.
const CANDIDATES: usize = 6;

/// Reserved before a search, so that nothing is evicted for a block that then has no node.
pub(in crate::ledger) const SPARE_NODES: usize = 12;

/// One search for a block.
struct Search {
    need: Need,
    /// What was last used before this time is overdue.
    due: u64,
    /// Whether all that was used since its last use would be resident, if only the holes were one.
    would_fit: bool,
    /// The granules of overdue bytes that it has evicted, and the hole that the last has left.
    overdue_size: u32,
    freed: Option<Id>,
}

impl<M: Memory> Ledger<M> {
    /// Returns the block, and whether overdue bytes made most of the room for it.
    pub(super) fn place_mapped(&mut self, id: MappingId, size: u32) -> Result<(Id, bool), NoRoom> {
        if size > self.heap.max_size() - self.used_size() {
            return Err(NoRoom::Heap);
        }
        self.heap.reserve(SPARE_NODES)?;
        self.set_role(id, Role::Weight);
        let (due, mapping) = (self.mappings.due_time(id), &self.mappings.table[id]);
        let (session, is_first_use) = (mapping.session, mapping.last_use == 0);
        let missed_bytes = self.mappings.read_bytes - mapping.read_bytes_at_last_use;
        let is_often_displaced = mapping.displacements > 1;
        let evictable_size = self.evictable_size();
        let mut search = Search {
            need: Need::of(size),
            due,
            would_fit: self.has_all_fitted(0)
                || !is_first_use && missed_bytes <= to_bytes(self.heap.free_size() + size),
            overdue_size: self.evict_from(session, to_bytes(size), due),
            freed: None,
        };
        let mut placed = Err(NoRoom::Heap);
        if is_often_displaced {
            placed = self.place_clear_of_rentals(&mut search);
        }
        for way in [
            Self::place_in_room,
            Self::place_sparing,
            Self::place_evicting,
        ] {
            if placed == Err(NoRoom::Heap) {
                placed = way(self, &mut search);
            }
        }
        let is_deserving = search.overdue_size >= size.div_ceil(2);
        // Only a change of what is resident leaves holes behind, so only that pays for closing them.
        if is_deserving || is_first_use {
            let credit = self.mappings.slide_credit + 2 * u64::from(size);
            self.mappings.slide_credit = credit.min(2 * u64::from(self.heap.capacity()));
        }
        let block = placed?;
        self.mappings.table[id].class =
            self.class_at(block, self.evictable_size() < evictable_size);
        Ok((block, is_deserving))
    }

    /// The class of a new block. If others were evicted for it, the stream's place grows to hold it,
    /// or else moves there.
    fn class_at(&mut self, block: Id, has_evicted: bool) -> Class {
        let (span, stream) = (self.heap.span(block, block), &mut self.mappings.stream);
        if has_evicted {
            *stream = match span.start <= stream.end && stream.start <= span.end {
                true => span.start.min(stream.start)..span.end.max(stream.end),
                false => span.clone(),
            };
        }
        match span.start < stream.end && stream.start < span.end {
            true => Class::Streaming,
            false => Class::Settling,
        }
    }

    /// Takes a hole, or else grows the heap.
    fn place_in_room(&mut self, search: &mut Search) -> Result<Id, NoRoom> {
        match self.place_in_hole(search.need) {
            Err(NoRoom::Heap) => self.trim(),
            done => return done,
        };
        if self.heap.best_hole(search.need).is_some() {
            return self.place_in_hole(search.need);
        }
        self.grow_ahead(search.need);
        if !self.grow_tail_for(search.need)? {
            if self.evictable_size() == 0 {
                return self.carve_at_any_cost(search.need);
            }
            self.grow_fully();
        }
        self.place_in_hole_or_tail(search.need)
    }

    fn place_in_hole_or_tail(&mut self, need: Need) -> Result<Id, NoRoom> {
        (self.place_in_hole(need)).or_else(|_| self.place_far_from_rentals(NIL, need))
    }

    fn place_in_hole(&mut self, need: Need) -> Result<Id, NoRoom> {
        self.put_back_hole_for(need);
        let hole = self.heap.best_hole(need).ok_or(NoRoom::Heap)?;
        self.place_far_from_rentals(hole, need)
    }

    /// Rentals that come and go would take a place at the end of a gap away again in every pass. So
    /// the holes there are rented for the time of the search.
    fn place_clear_of_rentals(&mut self, search: &mut Search) -> Result<Id, NoRoom> {
        let mut stand_ins = [NIL; 4];
        for stand_in in &mut stand_ins {
            let hole = self.heap.best_hole(search.need).unwrap_or(NIL);
            let all = Need::of(self.heap.span(hole, hole).len() as u32);
            if all.size >= search.need.size
                && self.outer_side(hole).is_some()
                && let Ok(block) = self.heap.place_at(hole, Side::Below, all)
            {
                self.heap[block].data = Record::default();
                *stand_in = block;
            }
        }
        let placed = (self.place_in_hole(search.need)).or_else(|_| self.place_sparing(search));
        for block in stand_ins.into_iter().filter(|&block| block != NIL) {
            self.heap.take_back(block);
        }
        search.freed = None;
        placed
    }

    /// Evicts nothing but overdue bytes.
    fn place_sparing(&mut self, search: &mut Search) -> Result<Id, NoRoom> {
        let Search { need, due, .. } = *search;
        let overdue = self.mappings.overdue(None, due).take(CANDIDATES);
        let windows = overdue.filter_map(|id| self.window_of_class(id, need, due, Class::Overdue));
        if let Some(window) = windows.min_by_key(|window| window.cost) {
            search.overdue_size += need.size;
            return self.place_over(window, need);
        }
        // The overdue bytes lie scattered. They go all the same, or they would be asked for ever.
        while search.overdue_size < need.size
            && let Some(id) = { self.mappings.overdue(None, due).next() }
        {
            search.overdue_size += self.heap[self.mappings.table[id].block].size();
            search.freed = Some(self.evict(id));
        }
        if (search.would_fit || search.freed.is_some()) && self.join_holes(need) {
            search.freed = None;
            return self.place_in_hole_or_tail(need);
        }
        Err(NoRoom::Heap)
    }

    fn place_evicting(&mut self, search: &mut Search) -> Result<Id, NoRoom> {
        let Search { need, due, .. } = *search;
        // The newest place that will do, and not the best fit: the others then stay to be used.
        let window = (self
            .mappings
            .newest(None, Class::Streaming)
            .take(CANDIDATES))
        .find_map(|id| self.window_of_class(id, need, due, Class::Streaming))
        .or_else(|| self.least_valuable_window(need, due, search.freed));
        match window {
            Some(window) => self.place_over(window, need),
            None => self.carve_at_any_cost(need),
        }
    }

    fn place_over(&mut self, window: Window, need: Need) -> Result<Id, NoRoom> {
        let hole = self.clear(window, false);
        self.place_far_from_rentals(hole, need)
    }

    /// A window around a resident mapping that holds nothing of a class above `highest`.
    fn window_of_class(
        &self,
        id: MappingId,
        need: Need,
        due: u64,
        highest: Class,
    ) -> Option<Window> {
        let price = self.eviction_price(due);
        let capped = |node: &Node<Record>| {
            price(node).filter(|&cost| cost <= u64::from(node.size()) * highest.worth())
        };
        (self.heap).window_around(self.mappings.table[id].block, need, &capped)
    }

    /// The cheapest window around the hole `freed`, or around the bytes that are worth least.
    fn least_valuable_window(&self, need: Need, due: u64, freed: Option<Id>) -> Option<Window> {
        let (mappings, price) = (&self.mappings, self.eviction_price(due));
        (Class::SPARE.into_iter())
            .flat_map(|class| mappings.newest(None, class).take(CANDIDATES))
            .chain(mappings.oldest(None).take(CANDIDATES))
            .map(|id| mappings.table[id].block)
            .chain(freed)
            .filter_map(|id| self.heap.window_around(id, need, &price))
            .min_by_key(|window| window.cost)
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

    /// Whether nothing has had to stream yet, or all that is mapped fits beside `size` granules more.
    /// Only holes that lie apart can then be in the way.
    fn has_all_fitted(&self, size: u32) -> bool {
        self.mappings.stream.is_empty() || self.demand_bytes(size) <= to_bytes(self.heap.capacity())
    }

    /// Gathers the holes of every gap at its upper end, and gives one to a rental.
    pub(in crate::ledger) fn place_after_joining(&mut self, need: Need) -> Result<Id, NoRoom> {
        let may_help = self.heap.free_size() >= need.size && self.has_all_fitted(need.size);
        if !may_help || self.mappings.slide_credit == 0 {
            return Err(NoRoom::Heap);
        }
        let moved_before = self.moved_bytes;
        self.slide_all(is_evictable);
        let node_count = self.mappings.table.len() as u64 + u64::from(self.live.count());
        let spent = (self.moved_bytes - moved_before) / GRANULE_BYTES + node_count;
        self.mappings.slide_credit = self.mappings.slide_credit.saturating_sub(spent);
        self.place_at_end_of_gap(need)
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
            Some(window) => self.place_over(window, need),
            None if self.compaction.is_some() && self.evict_all() => self.carve_from_free(need),
            None => Err(NoRoom::Heap),
        }
    }
}
