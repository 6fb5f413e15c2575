//! Where page tables go while room is reserved.
//!
//! Reservations may add up to the whole pool, so a page must fit wherever another has left. A table
//! that took a bite out of such a hole would spoil it, and one that was freed among pages would
//! leave a sliver that no page can use. So a table takes no hole that could hold one of its pages,
//! and when it is let go it waits, unmerged, for the next table of its size. The spares count as
//! cached, and return to the heap as cached workspaces do, or with the last reservation.

use super::{Ledger, record::Record};
use crate::{
    Memory,
    blocks::{Id, NIL, Need, NoRoom},
};

/// Each doubling of a table has a stack, and guarded tables have stacks of their own.
const STACKS: usize = 64;

pub(super) struct SpareTables {
    /// The newest block of each stack.
    pub(super) stacks: [Id; STACKS],
    /// In granules. It is part of the cache's size.
    pub(super) size: u32,
    /// Set while a page or a table is carved, which must not undo what the spares are for.
    pub(super) are_kept: bool,
}

impl SpareTables {
    pub(super) const fn new() -> Self {
        Self {
            stacks: [NIL; STACKS],
            size: 0,
            are_kept: false,
        }
    }
}

/// Blocks of one stack have one size, since a table's is a power of two.
fn stack_of(table_bytes: u64, guarded: bool) -> usize {
    table_bytes.ilog2() as usize % (STACKS / 2) + usize::from(guarded) * (STACKS / 2)
}

impl<M: Memory> Ledger<M> {
    pub(super) fn carve_page(&mut self, need: Need) -> Result<Id, NoRoom> {
        self.cache.tables.are_kept = true;
        let carved = self.carve(need);
        self.cache.tables.are_kept = false;
        match carved {
            Err(NoRoom::Heap) if self.free_spare_tables() => self.carve(need),
            done => done,
        }
    }

    /// A block for a table of `bytes`, whose pages take `page_size` granules each.
    pub(super) fn carve_table(
        &mut self,
        need: Need,
        bytes: u64,
        page_size: u32,
    ) -> Result<Id, NoRoom> {
        if self.reservations.bytes == 0 {
            return self.carve(need);
        }
        let stack = &mut self.cache.tables.stacks[stack_of(bytes, need.skew > 0)];
        let spare = *stack;
        if spare != NIL && self.heap[spare].size() == need.size {
            *stack = self.heap[spare].data.next;
            self.cache.tables.size -= need.size;
            self.cache.size -= need.size;
            return Ok(spare);
        }
        if !self.mappings.is_empty() {
            // The free tail may lie among mapped bytes, where a table would be in the way.
            return self.carve_page(need);
        }
        match self
            .heap
            .allocate_sparing(need, page_size, &mut self.memory)
        {
            Err(NoRoom::Heap) => self.carve_page(need),
            done => done,
        }
    }

    /// Frees the block of a page or a table that has ended.
    #[inline]
    pub(super) fn free_page(&mut self, id: Id) {
        let record = self.heap[id].data;
        if record.flags & Record::TABLE == 0 || self.reservations.bytes == 0 {
            return self.free_block(id);
        }
        let stack = &mut self.cache.tables.stacks[stack_of(record.bytes, record.is_guarded())];
        self.heap[id].data.next = core::mem::replace(stack, id);
        self.cache.tables.size += self.heap[id].size();
        self.cache.size += self.heap[id].size();
    }

    /// Says whether there were any.
    pub(super) fn free_spare_tables(&mut self) -> bool {
        if self.cache.tables.size == 0 || self.cache.tables.are_kept {
            return false;
        }
        let spares = core::mem::replace(&mut self.cache.tables, SpareTables::new());
        self.cache.size -= spares.size;
        self.free_stacks(&spares.stacks);
        true
    }
}
