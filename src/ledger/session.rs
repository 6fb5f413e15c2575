//! Sessions: each has a list of its rentals, and a budget.

use super::{
    Ledger, MAX_RENTALS, MAX_SESSIONS,
    record::{Extra, Record},
    slab::Slab,
    tally::Tally,
};
use crate::{
    Error, Limit, Memory, Shortage,
    blocks::{Id, NIL},
};

pub(crate) type SessionId = u32;

/// Open for as long as the pool exists.
pub(crate) const ROOT: SessionId = 0;

/// Holds what only a pin keeps after its session has closed. Callers never see it.
pub(super) const LIMBO: SessionId = 1;

/// A closed session's owner is the default, whose budget of 0 allows nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Owner {
    /// The newest rental.
    pub(super) first: Id,
    pub(super) live: Tally,
    /// Never above `max_bytes`.
    pub(super) used_bytes: u64,
    pub(super) max_bytes: u64,
    /// What is set aside for it, spent or not.
    pub(super) reserve_bytes: u64,
    /// 0 once closed.
    serial: u64,
    /// Without one, closing need not look for shares and paged caches.
    pub(super) has_had_holders: bool,
}

impl Owner {
    fn new(serial: u64, max_bytes: Option<u64>) -> Self {
        Self {
            max_bytes: max_bytes.unwrap_or(u64::MAX),
            serial,
            ..Self::default()
        }
    }

    #[inline(always)]
    pub(super) fn room_bytes(&self) -> u64 {
        self.max_bytes - self.used_bytes
    }

    #[inline(always)]
    pub(super) fn unspent_bytes(&self) -> u64 {
        self.reserve_bytes.saturating_sub(self.used_bytes)
    }
}

pub(super) struct Sessions(pub(super) Slab<Owner>);

impl Sessions {
    pub(super) fn new() -> Option<Self> {
        let mut owners = Slab::new();
        owners.reserve(2).ok()?;
        owners.insert(Owner::new(u64::MAX, None));
        owners.insert(Owner::new(0, None));
        Some(Self(owners))
    }

    pub(super) fn open_count(&self) -> u32 {
        self.0.len() as u32 - 2
    }
}

impl<M: Memory> Ledger<M> {
    pub(crate) fn open_session(&mut self, max_bytes: Option<u64>) -> Result<SessionId, Error> {
        if self.sessions.open_count() >= MAX_SESSIONS {
            return Err(self.shortage(Limit::Sessions, 0));
        }
        (self.sessions.0.reserve(1)).map_err(|why| self.no_room(why, 0))?;
        self.serial += 1;
        Ok(self.sessions.0.insert(Owner::new(self.serial, max_bytes)))
    }

    /// The serial number of the open session `session`, if that is one.
    #[inline(always)]
    pub(crate) fn session_serial(&self, session: SessionId) -> Option<u64> {
        Some(self.sessions.0.get(session)?.serial).filter(|&serial| serial != 0)
    }

    /// Releases all that the session owns, whatever the counts. The root stays open.
    pub(crate) fn close_session(&mut self, session: SessionId) -> Result<(), Error> {
        self.unmap_all(session);
        if self.sessions.0[session].has_had_holders {
            self.empty_holders(session);
        }
        if self.sessions.0[session].reserve_bytes > 0 {
            self.set_reservation(session, 0);
        }
        self.queue.close(session);
        self.end_all(self.sessions.0[session].first);
        if session == ROOT {
            let root = &mut self.sessions.0[ROOT];
            (root.first, root.used_bytes) = (NIL, 0);
            root.live.remove_all();
        } else {
            self.sessions.0.remove(session);
        }
        self.damage_found()
    }

    pub(crate) fn move_to(&mut self, id: Id, session: SessionId) -> Result<(), Error> {
        if matches!(self.extra(id), Extra::Paged(_)) {
            return Err(Error::InvalidArgument(
                "a paged cache goes to another session by being forked",
            ));
        }
        let from = self.heap[id].data.session;
        if from != session {
            self.check_cap(session, self.charge_bytes(id), self.len_bytes(id))?;
            self.evict_for_budget(session, self.charge_bytes(id));
            self.transfer_live(id, session)?;
            self.move_holds(id, from);
        }
        Ok(())
    }

    /// Charges the rental to `session`. It takes its part of a reservation with it: its bytes are
    /// still in use, so they cannot be promised to its old session again.
    pub(super) fn transfer(&mut self, id: Id, session: SessionId) {
        let (from, charge_bytes) = (self.heap[id].data.session, self.charge_bytes(id));
        let unspent_bytes = self.unspent_bytes(from);
        self.leave_session(id, charge_bytes);
        self.join_session(id, session, charge_bytes);
        self.limit_unspent(from, unspent_bytes);
    }

    /// Lowers the session's reservation until `unspent_bytes` of it are left at most.
    pub(super) fn limit_unspent(&mut self, session: SessionId, unspent_bytes: u64) {
        if self.unspent_bytes(session) > unspent_bytes {
            self.set_reservation(session, self.sessions.0[session].used_bytes + unspent_bytes);
        }
    }

    /// Checks that `count` more rentals may be made, which cost `charge_bytes` together.
    pub(super) fn check_charge(
        &mut self,
        session: SessionId,
        count: usize,
        charge_bytes: u64,
        requested_bytes: u64,
    ) -> Result<(), Error> {
        if count > (MAX_RENTALS - self.live.count()) as usize {
            return Err(self.shortage(Limit::Rentals, requested_bytes));
        }
        self.check_budget(session, charge_bytes, requested_bytes)
    }

    /// Checks that the session may take `charge_bytes` more of the heap, and evicts its mapped bytes
    /// as far as its budget requires.
    pub(super) fn check_budget(
        &mut self,
        session: SessionId,
        charge_bytes: u64,
        requested_bytes: u64,
    ) -> Result<(), Error> {
        self.check_cap(session, charge_bytes, requested_bytes)?;
        self.respect_reservations(session, charge_bytes, requested_bytes)?;
        self.evict_for_budget(session, charge_bytes);
        Ok(())
    }

    pub(super) fn check_cap(
        &self,
        session: SessionId,
        charge_bytes: u64,
        requested_bytes: u64,
    ) -> Result<(), Error> {
        let owner = &self.sessions.0[session];
        if charge_bytes <= owner.room_bytes() {
            return Ok(());
        }
        Err(Error::OutOfMemory(Shortage {
            limit: Limit::Session,
            requested_bytes,
            live_bytes: owner.live.bytes(),
            largest_free_bytes: self.largest_free_bytes(),
            max_bytes: owner.max_bytes,
        }))
    }

    /// Makes the node `id` a live rental.
    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        id: Id,
        session: SessionId,
        mut record: Record,
        charge_bytes: u64,
    ) {
        self.serial += 1;
        record.serial = self.serial;
        self.heap[id].data = record;
        self.live.add(record.bytes);
        self.join_session(id, session, charge_bytes);
    }

    #[inline(always)]
    pub(super) fn join_session(&mut self, id: Id, session: SessionId, charge_bytes: u64) {
        let owner = &mut self.sessions.0[session];
        let nodes = self.heap.nodes_mut();
        let record = &mut nodes[id as usize].data;
        let next = core::mem::replace(&mut owner.first, id);
        (record.session, record.previous, record.next) = (session, NIL, next);
        if !self.plain {
            self.reservations.unspent_bytes -= owner.unspent_bytes().min(charge_bytes);
        }
        owner.used_bytes += charge_bytes;
        owner.live.add(record.bytes);
        // Nothing reads the record of NIL, so writing to it saves a branch.
        nodes[next as usize].data.previous = id;
    }

    #[inline(always)]
    pub(super) fn leave_session(&mut self, id: Id, charge_bytes: u64) {
        let nodes = self.heap.nodes_mut();
        let Record {
            session,
            previous,
            next,
            bytes,
            ..
        } = nodes[id as usize].data;
        let owner = &mut self.sessions.0[session];
        owner.used_bytes -= charge_bytes;
        owner.live.remove(bytes);
        if !self.plain {
            self.reservations.unspent_bytes += owner.unspent_bytes().min(charge_bytes);
        }
        owner.first = if previous == NIL { next } else { owner.first };
        nodes[previous as usize].data.next = next;
        nodes[next as usize].data.previous = previous;
    }
}
