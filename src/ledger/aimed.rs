//! For a caller that knows which rentals are to come: where best fit would put them, and a `malloc`
//! block at an offset that a planner chose in its place.

use alloc::vec::Vec;

use allocator_api2::alloc::Global;

use super::{Kind, Ledger, Record, SessionId};
use crate::blocks::{Heap, Id, MAX_GRANULES, NIL, Need, Reach, to_bytes, to_granules};
use crate::{Error, Limit, Memory, RentOptions};

/// One step of [`Ledger::rehearse`].
pub(crate) enum Move {
    /// So many bytes.
    Rent(u64),
    /// The block of the move with this index.
    Release(usize),
}

impl<M: Memory> Ledger<M> {
    /// Makes `moves` on an empty heap, and reports each rental's index and its offset in that heap.
    pub(crate) fn rehearse(
        &self,
        moves: impl ExactSizeIterator<Item = Move>,
        mut report: impl FnMut(usize, u64),
    ) -> Result<(), Error> {
        let no_table = || self.shortage(Limit::Bookkeeping, 0);
        let mut heap = Heap::<Record>::new_in(Global, MAX_GRANULES).map_err(|_| no_table())?;
        // Granule 0 is never handed out.
        heap.start_with(1..MAX_GRANULES, false);
        let mut ids = Vec::new();
        ids.try_reserve_exact(moves.len()).map_err(|_| no_table())?;
        for (index, step) in moves.enumerate() {
            let id = match step {
                Move::Rent(bytes) => {
                    let id = to_granules(bytes)
                        .and_then(|size| heap.place(Need::of(size), Reach::Owned).ok())
                        .ok_or_else(|| self.shortage(Limit::Pool, bytes))?;
                    report(index, to_bytes(heap[id].start() - 1));
                    id
                }
                Move::Release(earlier) => match ids.get_mut(earlier).map(core::mem::take) {
                    None | Some(NIL) => return Err(Error::InvalidArgument("no such block")),
                    Some(id) => {
                        heap.free(id);
                        NIL
                    }
                },
            };
            ids.push(id);
        }
        Ok(())
    }

    /// The offset is only advice. If those bytes are rented, this is an ordinary `malloc`.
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
        let id = match self.carve_from_free(need) {
            Ok(id) => {
                self.note_edges_beside(id);
                id
            }
            // Mapped bytes that lie there make way.
            Err(_) if self.evictable_size() > 0 => self.carve(need).ok()?,
            Err(_) => return None,
        };
        self.heap.file_address(id, start);
        let record = Record::new(Kind::Malloc, bytes, 0, false);
        self.enter(id, session, record, to_bytes(size));
        Some(id)
    }
}
