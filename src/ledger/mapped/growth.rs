//! Growing the heap for mapped bytes. Each growth, and each refusal, can cost the engine a garbage
//! collection, while pages that are grown and not touched cost next to nothing.

use super::MappingId;
use crate::{
    Memory,
    blocks::{GRANULE_BYTES, NIL, Need, NoRoom, to_bytes},
    ledger::Ledger,
    memory::MEMORY_PAGE_BYTES,
};

/// A pin grows the heap to this many times its size at most.
const AHEAD_FACTOR: u64 = 4;

/// What a whole mapping has been used for, itself or in parts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    Unused,
    /// Rows were copied out of it and nothing was pinned, so it may never be resident.
    Table,
    Weight,
}

impl<M: Memory> Ledger<M> {
    pub(super) fn set_role(&mut self, id: MappingId, role: Role) {
        let mappings = &mut self.mappings;
        let whole = mappings.table[id].whole.unwrap_or(id);
        let mapping = &mut mappings.table[whole];
        if mapping.role == Role::Table {
            mappings.table_bytes -= mapping.counted_bytes();
        }
        if mapping.role != Role::Weight {
            mapping.role = role;
        }
        if mapping.role == Role::Table {
            mappings.table_bytes += mapping.counted_bytes();
        }
    }

    /// Before a pin grows the heap: takes room for the pins that are likely to follow.
    pub(super) fn grow_ahead(&mut self, need: Need) {
        if self.mappings.gaps.is_fully_grown || self.heap.can_serve(NIL, NIL, need) {
            return;
        }
        let rented_bytes = to_bytes(self.used_size() - self.mappings.pinned_size);
        let weight_bytes = (self.mappings.wanted_bytes).saturating_sub(self.mappings.table_bytes);
        let bytes = (rented_bytes + weight_bytes + weight_bytes / 64)
            .min(AHEAD_FACTOR * to_bytes(self.heap.capacity() + need.size))
            .min(to_bytes(self.heap.max_size()));
        // If the memory refuses, it may still give what is needed now.
        let _ = (self.heap).grow_to_hold((bytes / GRANULE_BYTES) as u32, &mut self.memory);
    }

    /// Grows the free tail to serve `need`, unless that is known to fail.
    pub(super) fn grow_tail_for(&mut self, need: Need) -> Result<bool, NoRoom> {
        if self.mappings.gaps.is_fully_grown {
            return Ok(self.heap.can_serve(NIL, NIL, need));
        }
        match self.heap.grow_tail(need, &mut self.memory) {
            Err(NoRoom::Heap) => Ok(false),
            grown => grown.map(|()| true),
        }
    }

    /// Takes all the pages that the limit and the memory allow.
    pub(in crate::ledger) fn grow_fully(&mut self) {
        if core::mem::replace(&mut self.mappings.gaps.is_fully_grown, true) {
            return;
        }
        self.become_crowded();
        let mut step = self.heap.max_size();
        while self.heap.capacity() < self.heap.max_size() {
            step = step.min(self.heap.max_size() - self.heap.capacity());
            let size = self.heap.capacity() + step;
            if self.heap.grow_to_hold(size, &mut self.memory).is_err() {
                if u64::from(step) <= MEMORY_PAGE_BYTES / GRANULE_BYTES {
                    break;
                }
                step /= 2;
            }
        }
    }
}
