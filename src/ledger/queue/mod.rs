//! The one queue of those who wait for room: *arrivals*, who wait to be admitted, and sessions
//! that wait for a rental. The host makes the requests, and this decides whose turn it is.
//!
//! The oldest waiter is the *front*, and is served first. If it is an arrival, it waits for running
//! sessions to end, and they may need a rental to get there. So rentals may pass an arrival, in
//! their own order, until the room that it lacks is held by those who passed it. From then on only
//! they may pass, to finish their work. Nothing else overtakes, so nobody starves.
//!
//! A *grant* is a rental that was waited for. It is expected to come back some day, and so is the
//! reservation of an admitted session. A session with either is a *holder*. When every holder
//! waits, none will give anything back, and the newest must give up.
#![cfg_attr(not(all(feature = "js", target_arch = "wasm32")), allow(dead_code))]

mod line;
mod pace;
mod ranking;
#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests;

pub(super) use line::Queue;
pub(crate) use line::Ticket;

use super::{Ledger, ROOT, SessionId, record::Record};
use crate::{
    Error, Limit, Memory,
    blocks::{Id, to_bytes},
};

/// What to do about a waiter whose request has just been refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Wait,
    /// No release could help it.
    GiveUp,
}

impl<M: Memory> Ledger<M> {
    /// Joins the queue for `bytes` of the heap. Without a session, the waiter is an arrival.
    pub(crate) fn join_queue(
        &mut self,
        session: Option<SessionId>,
        bytes: u64,
    ) -> Result<Ticket, Error> {
        let session = session.map(|session| (session, self.session_serial(session).unwrap_or(0)));
        (self.queue.join(session, bytes)).map_err(|why| self.no_room(why, bytes))
    }

    pub(crate) fn leave_queue(&mut self, ticket: Ticket) {
        self.queue.leave(ticket, self.serial);
    }

    pub(crate) fn is_waiting(&self, ticket: Ticket) -> bool {
        self.queue.has(ticket)
    }

    /// Whether room is set aside for the request. It then need not wait for its turn.
    pub(crate) fn is_covered(&self, ticket: Ticket) -> bool {
        let waiter = self.queue.waiter(ticket);
        (waiter.session).is_some_and(|session| waiter.bytes <= self.unspent_bytes(session))
    }

    pub(crate) fn front(&mut self) -> Option<Ticket> {
        self.queue.front()
    }

    /// Who may go ahead of the front, which has just been refused.
    pub(crate) fn passer(&mut self) -> Option<Ticket> {
        let front = self.queue.front()?;
        let front = self.queue.waiter(front);
        if front.session.is_some() {
            return None;
        }
        let needed_bytes = self.promised_bytes() + self.room_kept_for_pins() + front.bytes;
        let reach_bytes = match to_bytes(self.heap.max_size()) {
            max_bytes if needed_bytes > max_bytes => max_bytes,
            _ => to_bytes(self.heap.capacity()),
        };
        self.queue.passer(needed_bytes.saturating_sub(reach_bytes))
    }

    /// If a rental has just been refused and every holder waits: the waiter that must give up.
    pub(crate) fn deadlocked(&mut self) -> Option<Ticket> {
        self.queue.deadlocked()
    }

    /// For how many milliseconds to put off trying the request again, unless more changes.
    pub(crate) fn delay_ms(&mut self, ticket: Ticket) -> u32 {
        let (waiter, largest_bytes) = (self.queue.waiter(ticket), self.largest_room_bytes());
        (self.queue.pace).delay_ms(waiter.turn, waiter.bytes, largest_bytes)
    }

    pub(crate) fn refused(&mut self, ticket: Ticket, limit: Limit) -> Verdict {
        let waiter = self.queue.waiter(ticket);
        if limit == Limit::Pool && waiter.session.is_some() && waiter.bytes <= self.room_bytes() {
            let (block_count, largest_bytes) = (self.live.count(), self.largest_room_bytes());
            (self.queue.pace).searched(waiter.turn, block_count, largest_bytes);
        }
        match limit {
            Limit::Session => Verdict::GiveUp,
            Limit::Reserved => Verdict::Wait,
            _ if self.live.count() > 0 || self.used_size() > 0 => Verdict::Wait,
            _ => Verdict::GiveUp,
        }
    }

    /// The waiter's request has just returned `outcome`: an arrival's session, or else a rental.
    pub(crate) fn served(&mut self, ticket: Ticket, outcome: u32) {
        if self.queue.waiter(ticket).session.is_some() {
            return self.granted(ticket, outcome);
        }
        self.leave_queue(ticket);
        self.queue.add_grant(outcome, 0);
    }

    fn granted(&mut self, ticket: Ticket, id: Id) {
        let owner = &self.sessions.0[self.heap[id].data.session];
        let has_passed = owner.used_bytes > owner.reserve_bytes && self.queue.is_passing(ticket);
        self.leave_queue(ticket);
        self.heap[id].data.flags |= Record::GRANT | if has_passed { Record::PASSED } else { 0 };
        self.count_grant(id);
    }

    /// To be called once a rental has joined a session or changed its size.
    pub(super) fn count_grant(&mut self, id: Id) {
        if let Some((session, passed_bytes)) = self.grant_of(id) {
            self.queue.add_grant(session, passed_bytes);
        }
    }

    /// To be called before a rental's handles die, or it leaves its session or changes its size.
    #[inline]
    pub(super) fn discount_grant(&mut self, id: Id) {
        if let Some((session, passed_bytes)) = self.grant_of(id) {
            self.queue.remove_grant(session, passed_bytes);
        }
    }

    /// Gives the live rental `id` to `session`, as [`Self::transfer`] does.
    pub(super) fn transfer_live(&mut self, id: Id, session: SessionId) -> Result<(), Error> {
        if self.grant_of(id).is_some() {
            (self.queue.make_room_for(session)).map_err(|why| self.no_room(why, 0))?;
        }
        self.discount_grant(id);
        self.transfer(id, session);
        if session == ROOT {
            // A result that is kept. Holding others back would not bring it back any sooner.
            self.heap[id].data.flags &= !Record::PASSED;
        }
        self.count_grant(id);
        Ok(())
    }

    /// If the rental is a grant: its session, and the bytes that it took ahead of the front.
    #[inline]
    fn grant_of(&self, id: Id) -> Option<(SessionId, u64)> {
        let record = &self.heap[id].data;
        (record.flags & Record::GRANT != 0 && record.serial != 0).then(|| {
            let has_passed = record.flags & Record::PASSED != 0 && record.serial > self.queue.era;
            let passed_bytes = if has_passed { self.charge_bytes(id) } else { 0 };
            (record.session, passed_bytes)
        })
    }

    /// The largest hole, or what the free tail may grow to.
    fn largest_room_bytes(&self) -> u64 {
        let tail_size = self.heap.tail_limits()[1] - self.heap.touched_and_top().1;
        to_bytes(self.heap.largest_free_size().max(tail_size))
    }
}
