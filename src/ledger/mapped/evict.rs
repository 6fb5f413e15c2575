//! Taking resident bytes out of the heap.

use core::ops::Range;

use super::{MappingId, order::Class};
use crate::{
    Memory,
    blocks::{GRANULE_BYTES, Id, NIL, Need, Node, Side, Window},
    ledger::{Kind, Ledger, SessionId, compaction::mover, record::Record},
};

/// The holes that are tried for a block that is in a rental's way.
const RELOCATION_TRIES: usize = 4;

pub(in crate::ledger) fn is_evictable(record: &Record) -> bool {
    record.kind == Kind::Mapped && record.pins == 0
}

impl<M: Memory> Ledger<M> {
    /// What a window pays for a block, when bytes last used before `due` are overdue.
    pub(super) fn eviction_price(&self, due: u64) -> impl Fn(&Node<Record>) -> Option<u64> {
        move |node| {
            is_evictable(&node.data).then(|| {
                u64::from(node.size()) * self.mappings.class_of(node.data.mapping(), due).worth()
            })
        }
    }

    /// Evicts a resident mapping that is not pinned. Returns the hole that its bytes have joined.
    pub(super) fn evict(&mut self, id: MappingId) -> Id {
        let size = self.heap[self.mappings.table[id].block].size();
        self.mappings.set_evictable(id, size, false);
        self.drop_block(id)
    }

    /// The same for one that is in no order.
    pub(super) fn drop_block(&mut self, id: MappingId) -> Id {
        self.unlist_edge(id);
        let mapping = &mut self.mappings.table[id];
        let block = core::mem::replace(&mut mapping.block, NIL);
        mapping.is_filled = false;
        self.notify_freed(block);
        self.vacate(block)
    }

    fn vacate(&mut self, block: Id) -> Id {
        self.heap[block].data = Record::default();
        self.poison(self.block_range(block));
        self.note_edges_beside(block);
        let is_last = self.heap[block].above() == NIL;
        self.free_block(block);
        if is_last { NIL } else { block }
    }

    /// Evicts all that is not pinned, and says whether there was any.
    pub(crate) fn evict_all(&mut self) -> bool {
        let had_any = self.evictable_size() > 0;
        while let Some(id) = { self.mappings.oldest(None).next() } {
            self.evict(id);
        }
        had_any
    }

    /// Evicts until the session's budget holds `charge_bytes` more, which it would with nothing
    /// resident.
    #[inline]
    pub(in crate::ledger) fn evict_for_budget(&mut self, session: SessionId, charge_bytes: u64) {
        if !self.mappings.is_empty() {
            self.evict_from(session, charge_bytes, 0);
        }
    }

    /// The same, starting with what is overdue. Returns the size of that.
    pub(super) fn evict_from(&mut self, session: SessionId, charge_bytes: u64, due: u64) -> u32 {
        let left_bytes = (self.sessions.0[session].room_bytes()).saturating_sub(charge_bytes);
        let (scope, mut overdue_size) = (Some(session), 0);
        while u64::from(self.mappings.order(scope).size) > left_bytes / GRANULE_BYTES {
            let mappings = &self.mappings;
            let overdue = mappings.overdue(scope, due).next();
            let Some(id) = (overdue.or_else(|| {
                Class::SPARE
                    .iter()
                    .find_map(|&it| mappings.newest(scope, it).next())
            }))
            .or_else(|| mappings.oldest(scope).next()) else {
                break;
            };
            if overdue.is_some() {
                overdue_size += self.heap[mappings.table[id].block].size();
            }
            self.evict(id);
        }
        overdue_size
    }

    /// Evicts the neighbours of a block that is to grow by `added` granules, and says whether
    /// there were any.
    pub(in crate::ledger) fn evict_beside(&mut self, block: Id, added: u32) -> bool {
        let before = self.evictable_size();
        let free_beside = |ledger: &Self, side| {
            let free = (ledger.heap.beside(block, side)).filter(|&id| ledger.heap.is_free(id));
            free.map_or(0, |id| ledger.heap.span(id, id).len() as u32)
        };
        for side in [Side::Above, Side::Below] {
            while free_beside(self, Side::Above) + free_beside(self, Side::Below) < added
                && let Some(next) = self.heap.block_beside(block, side)
                && is_evictable(&self.heap[next].data)
            {
                self.evict(self.heap[next].data.mapping());
            }
        }
        self.evictable_size() < before
    }

    /// Makes a window one hole, and returns that. For a rental, what is in the way moves to another
    /// hole if there is one.
    pub(super) fn clear(&mut self, window: Window, is_for_rental: bool) -> Id {
        let span = self.heap.span(window.first, window.last);
        let mut hole = window.first;
        let mut next = match self.heap.is_free(hole) {
            true => self.heap.beside(hole, Side::Above),
            false => Some(hole),
        };
        while let Some(block) = next.filter(|&id| id != NIL && self.heap[id].start() < span.end) {
            next = self.heap.block_beside(block, Side::Above);
            let id = self.heap[block].data.mapping();
            let moved = is_for_rental.then(|| self.relocate(block, &span)).flatten();
            let count = &mut self.mappings.table[id].displacements;
            *count = count.saturating_add(u8::from(is_for_rental && moved.is_none()));
            hole = moved.unwrap_or_else(|| self.evict(id));
        }
        hole
    }

    /// Moves a block to a hole outside `window`. Returns the hole that its old place has joined.
    fn relocate(&mut self, block: Id, window: &Range<u32>) -> Option<Id> {
        let need = Need::of(self.heap[block].size());
        self.put_back_hole_for(need);
        let mut hole = self.heap.best_hole(need)?;
        for _ in 0..RELOCATION_TRIES {
            let span = self.heap.span(hole, hole);
            if span.end <= window.start || window.end <= span.start {
                let other = self.place_far_from_rentals(hole, need).ok()?;
                let source = self.heap[block].start()..self.heap[block].end();
                self.heap.exchange(block, other);
                mover(&mut self.memory, &mut self.moved_bytes)(source, self.heap[block].start());
                self.note_edge(block);
                return Some(self.vacate(other));
            }
            hole = self.heap.next_hole(hole)?;
        }
        None
    }
}
