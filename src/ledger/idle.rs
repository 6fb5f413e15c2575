//! Zeroing the bytes that no rental's data covers.

use super::{Ledger, guard::Guarded, record::Extra};
use crate::{
    Memory,
    blocks::{NIL, to_bytes},
};

impl<M: Memory> Ledger<M> {
    /// Covers holes, cached workspaces, padding, and the room left in regions. Bytes that were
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
}
