//! Reservations: room that is set aside for a session, and that no other may take.
//!
//! A reservation is a number of bytes, not a place. The invariant is that what is rented, plus the
//! *unspent* part of every reservation, fits in the heap that the pool already holds. The quick
//! paths know nothing of it, so they are off while there is a reservation.

use super::{Ledger, SessionId};
use crate::{
    Error, Limit, Memory,
    blocks::{GRANULE_BYTES, NoRoom, to_bytes, to_granules},
};

/// Sums over all sessions.
#[derive(Default)]
pub(super) struct Reservations {
    pub(super) bytes: u64,
    pub(super) unspent_bytes: u64,
}

impl<M: Memory> Ledger<M> {
    /// A session that has `reserve_bytes` set aside for it.
    pub(crate) fn open_reserved_session(
        &mut self,
        reserve_bytes: u64,
        max_bytes: Option<u64>,
    ) -> Result<SessionId, Error> {
        let bytes = self.reservable_bytes(reserve_bytes, max_bytes)?;
        self.claim(bytes, 0, self.room_kept_for_pins(), reserve_bytes)?;
        // The new session's place is a vacant one, or else the next.
        (self.queue.make_room_for(self.sessions.0.index_limit()))
            .map_err(|why| self.no_room(why, reserve_bytes))?;
        let session = self.open_session(max_bytes)?;
        self.set_reservation(session, bytes);
        Ok(session)
    }

    /// What would be set aside: whole granules. It is an error if an empty pool had no room.
    pub(crate) fn reservable_bytes(
        &self,
        reserve_bytes: u64,
        max_bytes: Option<u64>,
    ) -> Result<u64, Error> {
        if max_bytes.is_some_and(|max_bytes| max_bytes < reserve_bytes) {
            return Err(Error::InvalidArgument(
                "a reservation cannot exceed its session's budget",
            ));
        }
        (reserve_bytes.checked_next_multiple_of(GRANULE_BYTES))
            .filter(|&bytes| bytes <= to_bytes(self.heap.max_size()))
            .ok_or_else(|| self.shortage(Limit::Pool, reserve_bytes))
    }

    pub(crate) fn unspent_bytes(&self, session: SessionId) -> u64 {
        self.sessions.0[session].unspent_bytes()
    }

    pub(super) fn set_reservation(&mut self, session: SessionId, bytes: u64) {
        let (owner, sums) = (&mut self.sessions.0[session], &mut self.reservations);
        sums.bytes -= owner.reserve_bytes;
        sums.unspent_bytes -= owner.unspent_bytes();
        owner.reserve_bytes = bytes;
        sums.bytes += bytes;
        sums.unspent_bytes += owner.unspent_bytes();
        if sums.bytes == 0 {
            self.free_spare_tables();
        }
        self.choose_paths();
    }

    /// What is rented, and what is reserved beyond that.
    pub(super) fn promised_bytes(&self) -> u64 {
        to_bytes(self.used_size()) + self.reservations.unspent_bytes
    }

    /// Checks that the session can rent `charge_bytes` more and leave the others' reservations whole.
    pub(super) fn respect_reservations(
        &mut self,
        session: SessionId,
        charge_bytes: u64,
        requested_bytes: u64,
    ) -> Result<(), Error> {
        let own_bytes = self.unspent_bytes(session);
        if own_bytes == self.reservations.unspent_bytes {
            return Ok(());
        }
        self.claim(charge_bytes, own_bytes, 0, requested_bytes)
    }

    /// Checks that the session may rent `charge_bytes` more, and grows the heap to hold them.
    #[cfg(all(feature = "js", target_arch = "wasm32"))]
    pub(crate) fn make_room(
        &mut self,
        session: SessionId,
        charge_bytes: u64,
        requested_bytes: u64,
    ) -> Result<(), Error> {
        self.check_cap(session, charge_bytes, requested_bytes)?;
        self.claim(
            charge_bytes,
            self.unspent_bytes(session),
            0,
            requested_bytes,
        )
    }

    /// Makes sure that the heap has `bytes` which are neither rented nor reserved, counting
    /// `own_bytes` of the reserved ones, and `kept_bytes` beside them. Growing now is the only proof
    /// that the memory will.
    fn claim(
        &mut self,
        bytes: u64,
        own_bytes: u64,
        kept_bytes: u64,
        requested_bytes: u64,
    ) -> Result<(), Error> {
        if bytes <= own_bytes {
            return Ok(());
        }
        let alone_bytes = to_bytes(self.used_size()).saturating_add(bytes);
        let needed_bytes =
            alone_bytes.saturating_add(self.reservations.unspent_bytes - own_bytes + kept_bytes);
        let size = to_granules(needed_bytes).unwrap_or(u32::MAX);
        let reach = match self.heap.grow_to_hold(size, &mut self.memory) {
            Ok(()) => return Ok(()),
            Err(NoRoom::Heap) if size > self.heap.max_size() => self.heap.max_size(),
            Err(NoRoom::Heap) => self.heap.capacity(),
            Err(why) => return Err(self.no_room(why, requested_bytes)),
        };
        let limit = match alone_bytes <= to_bytes(reach) {
            true => Limit::Reserved,
            false => Limit::Pool,
        };
        Err(self.shortage(limit, requested_bytes))
    }
}
