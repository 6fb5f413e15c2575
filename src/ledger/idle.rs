//! Zeroing bytes that hold no data, so that nobody sees what an earlier rental left in them.

use core::ops::Range;

use super::{Ledger, guard::Guarded, record::Extra};
use crate::{
    Memory,
    blocks::{NIL, to_bytes},
};

impl<M: Memory> Ledger<M> {
    /// Zeroes the part of `range` that lies below a [`Self::zeroing_end`].
    pub(super) fn zero_below(&mut self, range: Range<u64>, zeroing_end: u64) {
        let range = range.start..range.end.min(zeroing_end);
        if !range.is_empty() {
            self.memory.fill(range, 0);
        }
    }

    /// Covers holes, cached workspaces, padding, and the room left in regions and paged caches. Bytes that were
    /// never handed out are left alone, so that their pages do not become resident.
    pub(crate) fn clear_idle(&mut self) {
        for (range, touched_end) in self.heap.free_ranges() {
            if touched_end > range.start {
                self.memory
                    .fill(to_bytes(range.start)..to_bytes(touched_end), 0);
            }
        }
        for id in self.cache.blocks(&self.heap) {
            let range = self.block_range(id);
            self.memory.fill(range, 0);
        }
        self.clear_unused_rows();
        self.clear_mapped_padding();
        for session in 0..self.sessions.0.index_limit() {
            let mut id = self.sessions.0[session].first;
            while id != NIL {
                if let Extra::Region(region) = self.extra(id) {
                    let free = region.free.clone();
                    self.memory.fill(free, 0);
                }
                if !self.heap[id].data.is_guarded() {
                    self.fill_stretches(id, 0, |stretch, data| {
                        Guarded::within(stretch, data).guards
                    });
                }
                id = self.heap[id].data.next;
            }
        }
    }

    /// Caches that share a last page may use different numbers of its rows, and it is full if any
    /// holds it as an earlier page. To find out without allocating, each cache first lends its
    /// hold, and notes its rows in the page's `count`, which is otherwise 0.
    fn clear_unused_rows(&mut self) {
        for extra in 0..self.extras.index_limit() {
            if let Extra::Paged(cache) = &self.extras[extra]
                && let Some((page, row_count)) = cache.partial_page()
            {
                let count = &mut self.heap[page].data.count;
                *count = row_count.max(*count);
                *self.holds.count_mut(page) -= 1;
            }
        }
        for extra in 0..self.extras.index_limit() {
            let Extra::Paged(cache) = &self.extras[extra] else {
                continue;
            };
            let (table, listed) = (self.data_range(cache.table), cache.listed());
            let mut unused = [
                table.start..table.start + listed.start,
                table.start + listed.end..table.end,
                0..0,
            ];
            if let Some((page, _)) = cache.partial_page() {
                let row_count = core::mem::take(&mut self.heap[page].data.count);
                if self.holds.on(page) == 0 {
                    let data = self.data_range(page);
                    unused[2] = data.start + u64::from(row_count) * cache.row_bytes()..data.end;
                }
                *self.holds.count_mut(page) += 1;
            }
            for range in unused {
                self.zero_below(range, u64::MAX);
            }
        }
    }
}
