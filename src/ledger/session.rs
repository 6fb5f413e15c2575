//! Sessions: each has a list of its rentals, and a budget.

use super::{Ledger, MAX_RENTALS, MAX_SESSIONS, record::Record, slab::Slab};
use crate::{
    Error, Limit, Memory, Shortage,
    blocks::{Id, NIL, to_bytes},
};

pub(crate) type SessionId = u32;

/// Open for as long as the pool exists.
pub(crate) const ROOT: SessionId = 0;

/// Holds what only a pin keeps after its session has closed. Callers never see it.
pub(super) const LIMBO: SessionId = 1;

/// A closed session's account is the default, whose budget of 0 admits nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    /// The newest rental.
    pub(super) first: Id,
    pub(super) live_count: u32,
    pub(super) live_bytes: u64,
    pub(super) peak_live_bytes: u64,
    /// Never above `max_bytes`.
    pub(super) used_bytes: u64,
    pub(super) max_bytes: u64,
    /// 0 once closed.
    serial: u64,
}

impl Account {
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
}

pub(super) struct Sessions(pub(super) Slab<Account>);

impl Sessions {
    pub(super) fn new() -> Option<Self> {
        let mut accounts = Slab::new();
        accounts.reserve(2).ok()?;
        accounts.insert(Account::new(u64::MAX, None));
        accounts.insert(Account::new(0, None));
        Some(Self(accounts))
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
        Ok(self.sessions.0.insert(Account::new(self.serial, max_bytes)))
    }

    /// The serial number of the open session `session`, if that is one.
    #[inline(always)]
    pub(crate) fn session_serial(&self, session: SessionId) -> Option<u64> {
        Some(self.sessions.0.get(session)?.serial).filter(|&serial| serial != 0)
    }

    /// Releases all that the session owns, whatever the counts. The root stays open.
    pub(crate) fn close_session(&mut self, session: SessionId) -> Result<(), Error> {
        self.end_all(self.sessions.0[session].first);
        if session == ROOT {
            let root = &mut self.sessions.0[ROOT];
            (
                root.first,
                root.live_count,
                root.live_bytes,
                root.used_bytes,
            ) = (NIL, 0, 0, 0);
        } else {
            self.sessions.0.remove(session);
        }
        self.damage_found()
    }

    pub(crate) fn move_to(&mut self, id: Id, session: SessionId) -> Result<(), Error> {
        if self.heap[id].data.session != session {
            let charge_bytes = self.charge_bytes(id);
            self.check_budget(session, charge_bytes, self.len_bytes(id))?;
            self.leave_session(id, charge_bytes);
            self.join_session(id, session, charge_bytes);
        }
        Ok(())
    }

    /// Checks that `count` more rentals may be made, which cost `charge_bytes` together.
    pub(super) fn admit(
        &self,
        session: SessionId,
        count: usize,
        charge_bytes: u64,
        requested_bytes: u64,
    ) -> Result<(), Error> {
        if count > (MAX_RENTALS - self.live_count) as usize {
            return Err(self.shortage(Limit::Rentals, requested_bytes));
        }
        self.check_budget(session, charge_bytes, requested_bytes)
    }

    pub(super) fn check_budget(
        &self,
        session: SessionId,
        charge_bytes: u64,
        requested_bytes: u64,
    ) -> Result<(), Error> {
        let account = &self.sessions.0[session];
        if charge_bytes <= account.room_bytes() {
            return Ok(());
        }
        Err(Error::OutOfMemory(Shortage {
            limit: Limit::Session,
            requested_bytes,
            live_bytes: account.live_bytes,
            largest_free_bytes: to_bytes(self.heap.largest_free_size()),
            max_bytes: account.max_bytes,
        }))
    }

    /// Makes the node `id` a live rental.
    #[inline(always)]
    pub(super) fn enter(&mut self, id: Id, session: SessionId, record: Record, charge_bytes: u64) {
        self.serial += 1;
        self.heap[id].data = Record {
            serial: self.serial,
            ..record
        };
        self.live_count += 1;
        self.add_live_bytes(record.bytes);
        self.join_session(id, session, charge_bytes);
    }

    #[inline(always)]
    pub(super) fn add_live_bytes(&mut self, bytes: u64) {
        self.live_bytes += bytes;
        if self.live_bytes > self.peak_live_bytes {
            self.peak_live_bytes = self.live_bytes;
        }
    }

    #[inline(always)]
    pub(super) fn join_session(&mut self, id: Id, session: SessionId, charge_bytes: u64) {
        let account = &mut self.sessions.0[session];
        let record = &mut self.heap[id].data;
        let next = core::mem::replace(&mut account.first, id);
        (record.session, record.previous, record.next) = (session, NIL, next);
        account.live_count += 1;
        account.used_bytes += charge_bytes;
        account.live_bytes += record.bytes;
        if account.live_bytes > account.peak_live_bytes {
            account.peak_live_bytes = account.live_bytes;
        }
        // Nothing reads the record of NIL, so writing to it saves a branch.
        self.heap[next].data.previous = id;
    }

    #[inline(always)]
    pub(super) fn leave_session(&mut self, id: Id, charge_bytes: u64) {
        let Record {
            session,
            previous,
            next,
            bytes,
            ..
        } = self.heap[id].data;
        let account = &mut self.sessions.0[session];
        account.live_count -= 1;
        account.used_bytes -= charge_bytes;
        account.live_bytes -= bytes;
        account.first = if previous == NIL { next } else { account.first };
        self.heap[previous].data.next = next;
        self.heap[next].data.previous = previous;
    }
}
