//! The workspace pool: released workspaces wait, unmerged, for the next one of their size.

use super::{
    Ledger,
    record::{Record, chain_from},
    tables::SpareTables,
};
use crate::{
    Memory,
    blocks::{GRANULE_BYTES, Heap, Id, NIL},
};

/// Workspaces are whole pages of this size.
const PAGE_BYTES: u64 = 4096;

const PAGE_GRANULES: u32 = (PAGE_BYTES / GRANULE_BYTES) as u32;
const STACKS: usize = 64;

/// How deep a request looks into a stack that other sizes share.
const TRIES: usize = 4;

/// Rounds up to one page or more. Sizes that no pool can hold stay too large.
#[inline(always)]
pub(super) fn whole_pages(bytes: u64) -> u64 {
    (bytes.max(1).saturating_add(PAGE_BYTES - 1)) & !(PAGE_BYTES - 1)
}

pub(super) struct WorkspaceCache {
    /// All that is cached, in granules.
    pub(super) size: u32,
    /// The newest block of each stack. To the heap, cached blocks are still rented.
    stacks: [Id; STACKS],
    pub(super) tables: SpareTables,
}

impl WorkspaceCache {
    pub(super) const fn new() -> Self {
        Self {
            size: 0,
            stacks: [NIL; STACKS],
            tables: SpareTables::new(),
        }
    }

    pub(super) fn blocks(&self, heap: &Heap<Record>) -> impl Iterator<Item = Id> {
        (self.stacks.iter().chain(&self.tables.stacks)).flat_map(|&first| chain_from(heap, first))
    }
}

#[inline(always)]
fn stack_of(size: u32) -> usize {
    ((size / PAGE_GRANULES).wrapping_mul(0x9E37_79B9) >> (32 - STACKS.ilog2())) as usize
}

impl<M: Memory> Ledger<M> {
    /// A cached block of exactly `size` granules, or [`NIL`].
    #[inline(always)]
    pub(super) fn take_cached(&mut self, size: u32) -> Id {
        let stack = stack_of(size);
        let (mut previous, mut id) = (NIL, self.cache.stacks[stack]);
        for _ in 0..TRIES {
            if id == NIL {
                break;
            }
            let next = self.heap[id].data.next;
            if self.heap[id].size() == size {
                match previous {
                    NIL => self.cache.stacks[stack] = next,
                    _ => self.heap[previous].data.next = next,
                }
                self.cache.size -= size;
                return id;
            }
            (previous, id) = (id, next);
        }
        NIL
    }

    /// Declines a workspace that was resized to a size which no request could match.
    #[inline(always)]
    pub(super) fn cache_workspace(&mut self, id: Id) -> bool {
        let size = self.heap[id].size();
        if !size.is_multiple_of(PAGE_GRANULES) {
            return false;
        }
        self.heap[id].data.next = core::mem::replace(&mut self.cache.stacks[stack_of(size)], id);
        self.cache.size += size;
        true
    }

    /// Gives the cached blocks back to the heap, and says whether there were any.
    pub(crate) fn trim(&mut self) -> bool {
        let had_tables = self.free_spare_tables();
        if self.cache.size == self.cache.tables.size {
            return had_tables;
        }
        self.cache.size = self.cache.tables.size;
        let stacks = core::mem::replace(&mut self.cache.stacks, [NIL; STACKS]);
        self.free_stacks(&stacks);
        true
    }

    pub(super) fn free_stacks(&mut self, stacks: &[Id]) {
        for mut id in stacks.iter().copied() {
            while id != NIL {
                let next = self.heap[id].data.next;
                self.free_block(id);
                id = next;
            }
        }
    }
}
