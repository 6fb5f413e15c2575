//! A `malloc` block at an offset that a planner chose, in place of the best fit.

use super::{Kind, Ledger, Record, SessionId};
use crate::blocks::{Id, MAX_GRANULES, Need, to_bytes, to_granules};
use crate::{Error, Memory, RentOptions};

impl<M: Memory> Ledger<M> {
    /// The offset is only advice. If those bytes are not free, this is an ordinary `malloc`.
    pub(crate) fn malloc_aimed(
        &mut self,
        session: SessionId,
        bytes: u64,
        offset: u64,
    ) -> Result<Id, Error> {
        match self.carve_at(session, bytes, offset) {
            Some(id) => Ok(id),
            None => self.rent(session, Kind::Malloc, bytes, RentOptions::default()),
        }
    }

    fn carve_at(&mut self, session: SessionId, bytes: u64, offset: u64) -> Option<Id> {
        // A plan leaves no room for guards, and knows nothing of tensors that move.
        if self.debug || self.compaction.is_some() {
            return None;
        }
        let (size, start) = (to_granules(bytes)?, to_granules(offset)?);
        self.check_charge(session, 1, to_bytes(size), bytes).ok()?;
        // No heap is larger than this alignment, so `start` is the one place that meets it.
        let need = Need {
            size,
            align: MAX_GRANULES,
            skew: MAX_GRANULES - start,
        };
        self.put_back_holes();
        let id = self.carve_from_free(need).ok()?;
        self.note_edges_beside(id);
        self.heap.file_address(id, start);
        let record = Record::new(Kind::Malloc, bytes, 0, false);
        self.enter(id, session, record, to_bytes(size));
        Some(id)
    }
}
