//! Who waits, and what each session holds. Only joining allocates.

use alloc::vec::Vec;

use super::{
    pace::Pace,
    ranking::{Entry, Ranking},
};
use crate::{
    blocks::NoRoom,
    ledger::{SessionId, slab::Slab},
};

/// Names a waiter until it leaves.
pub(crate) type Ticket = u32;

#[derive(Clone, Copy, Default)]
pub(super) struct Waiter {
    /// Rises with each that joins, and is 0 once it has left.
    pub(super) turn: u64,
    /// `None` for an arrival.
    pub(super) session: Option<SessionId>,
    pub(super) bytes: u64,
    /// Its neighbours among the waiters of its session.
    older: Option<Ticket>,
    newer: Option<Ticket>,
}

/// What the queue knows of a session.
#[derive(Clone, Copy, Default)]
struct Standing {
    /// The session's own, by which the newest is known.
    serial: u64,
    /// Renewed by every change, which so outdates the session's entries in the rankings.
    stamp: u64,
    /// Its grants, and one more if it was admitted.
    held_count: u32,
    oldest: Option<Ticket>,
    newest: Option<Ticket>,
    /// What it holds of [`Queue::passed_bytes`], if `era` is the queue's.
    passed_bytes: u64,
    era: u64,
}

impl Standing {
    fn is_running_holder(&self) -> bool {
        self.held_count > 0 && self.oldest.is_none()
    }
}

pub(in crate::ledger) struct Queue {
    waiters: Slab<Waiter>,
    /// By session.
    standings: Vec<Standing>,
    /// The last turn or stamp.
    clock: u64,
    /// Together, these two are the queue.
    arrivals: Ranking,
    renters: Ranking,
    /// Sessions that wait, and hold something that passed the front.
    finishers: Ranking,
    waiting_holders: Ranking,
    running_holder_count: u32,
    /// The ledger's serial number when the oldest arrival changed. Older grants did not pass it.
    pub(super) era: u64,
    passed_bytes: u64,
    pub(super) pace: Pace,
}

fn still_waits(waiters: &Slab<Waiter>) -> impl Fn(&Entry) -> bool {
    |entry| waiters[entry.index].turn == entry.stamp
}

fn is_unchanged(standings: &[Standing]) -> impl Fn(&Entry) -> bool {
    |entry| standings[entry.index as usize].stamp == entry.stamp
}

impl Queue {
    pub(in crate::ledger) fn new() -> Self {
        Self {
            waiters: Slab::new(),
            standings: Vec::new(),
            clock: 0,
            arrivals: Ranking::default(),
            renters: Ranking::default(),
            finishers: Ranking::default(),
            waiting_holders: Ranking::default(),
            running_holder_count: 0,
            era: 0,
            passed_bytes: 0,
            pace: Pace::default(),
        }
    }

    /// Makes sure that `session` can be told of without allocating.
    pub(in crate::ledger) fn make_room_for(&mut self, session: SessionId) -> Result<(), NoRoom> {
        let missing = (session as usize + 1).saturating_sub(self.standings.len());
        (self.standings.try_reserve(missing)).map_err(|_| NoRoom::Bookkeeping)?;
        let length = self.standings.len() + missing;
        self.standings.resize(length, Standing::default());
        Ok(())
    }

    /// `session` comes with its serial number.
    pub(super) fn join(
        &mut self,
        session: Option<(SessionId, u64)>,
        bytes: u64,
    ) -> Result<Ticket, NoRoom> {
        self.waiters.reserve(1)?;
        for ranking in [
            &mut self.arrivals,
            &mut self.renters,
            &mut self.finishers,
            &mut self.waiting_holders,
        ] {
            ranking.reserve(self.waiters.len() + 1)?;
        }
        if let Some((session, _)) = session {
            self.make_room_for(session)?;
        }
        self.clock += 1;
        let older = session.and_then(|(session, _)| self.standings[session as usize].newest);
        let ticket = self.waiters.insert(Waiter {
            turn: self.clock,
            session: session.map(|(session, _)| session),
            bytes,
            older,
            newer: None,
        });
        let line = match session {
            Some(_) => &mut self.renters,
            None => &mut self.arrivals,
        };
        let entry = Entry::oldest_first(self.clock, ticket);
        line.add(entry, &still_waits(&self.waiters));
        if let Some(older) = older {
            self.waiters[older].newer = Some(ticket);
        }
        if let Some((session, serial)) = session {
            self.change(session, &|standing| {
                standing.serial = serial;
                standing.oldest = standing.oldest.or(Some(ticket));
                standing.newest = Some(ticket);
            });
        }
        Ok(ticket)
    }

    /// `serial` is the ledger's last.
    pub(super) fn leave(&mut self, ticket: Ticket, serial: u64) {
        if self.oldest_arrival().is_some_and(|it| it.index == ticket) {
            (self.era, self.passed_bytes) = (serial, 0);
        }
        let Waiter {
            session,
            older,
            newer,
            ..
        } = self.waiters.remove(ticket);
        if let Some(older) = older {
            self.waiters[older].newer = newer;
        }
        if let Some(newer) = newer {
            self.waiters[newer].older = older;
        }
        if let Some(session) = session {
            self.change(session, &|standing| {
                standing.oldest = older.map_or(newer, |_| standing.oldest);
                standing.newest = newer.map_or(older, |_| standing.newest);
            });
        }
    }

    pub(super) fn has(&self, ticket: Ticket) -> bool {
        (self.waiters.get(ticket)).is_some_and(|waiter| waiter.turn != 0)
    }

    pub(super) fn waiter(&self, ticket: Ticket) -> Waiter {
        self.waiters[ticket]
    }

    fn oldest_arrival(&mut self) -> Option<Entry> {
        self.arrivals.top(&still_waits(&self.waiters))
    }

    fn oldest_renter(&mut self) -> Option<Entry> {
        self.renters.top(&still_waits(&self.waiters))
    }

    pub(super) fn front(&mut self) -> Option<Ticket> {
        Some(self.oldest_arrival().max(self.oldest_renter())?.index)
    }

    /// Whether an arrival has waited longer.
    pub(super) fn is_passing(&mut self, ticket: Ticket) -> bool {
        (self.oldest_arrival()).is_some_and(|arrival| arrival.stamp < self.waiters[ticket].turn)
    }

    /// Who may go ahead of an arrival that is `lacking_bytes` short.
    pub(super) fn passer(&mut self, lacking_bytes: u64) -> Option<Ticket> {
        if self.passed_bytes < lacking_bytes.max(1) {
            return Some(self.oldest_renter()?.index);
        }
        let (standings, era) = (&self.standings, self.era);
        let finisher = (self.finishers)
            .top(&|it| is_unchanged(standings)(it) && standings[it.index as usize].era == era)?;
        standings[finisher.index as usize].oldest
    }

    pub(super) fn deadlocked(&mut self) -> Option<Ticket> {
        if self.running_holder_count > 0 {
            return None;
        }
        let holder = self.waiting_holders.top(&is_unchanged(&self.standings))?;
        self.standings[holder.index as usize].newest
    }

    pub(super) fn add_grant(&mut self, session: SessionId, passed_bytes: u64) {
        self.change(session, &|standing| {
            standing.held_count += 1;
            standing.passed_bytes += passed_bytes;
        });
    }

    pub(super) fn remove_grant(&mut self, session: SessionId, passed_bytes: u64) {
        self.change(session, &|standing| {
            standing.held_count -= 1;
            standing.passed_bytes -= passed_bytes;
        });
    }

    /// The session holds nothing from now on. Its waiters stay until they leave.
    #[inline]
    pub(in crate::ledger) fn close(&mut self, session: SessionId) {
        if (self.standings.get(session as usize)).is_some_and(|standing| standing.held_count > 0) {
            self.change(session, &|it| (it.held_count, it.passed_bytes) = (0, 0));
        }
    }

    /// Edits a standing, and brings the sums and rankings in line with it.
    fn change(&mut self, session: SessionId, edit: &dyn Fn(&mut Standing)) {
        let standing = &mut self.standings[session as usize];
        if standing.era != self.era {
            (standing.era, standing.passed_bytes) = (self.era, 0);
        }
        self.running_holder_count -= u32::from(standing.is_running_holder());
        self.passed_bytes -= standing.passed_bytes;
        edit(standing);
        self.running_holder_count += u32::from(standing.is_running_holder());
        self.passed_bytes += standing.passed_bytes;
        self.clock += 1;
        standing.stamp = self.clock;

        let standing = *standing;
        let Some(oldest) = standing.oldest.filter(|_| standing.held_count > 0) else {
            return;
        };
        let entry = |rank| Entry {
            rank,
            stamp: standing.stamp,
            index: session,
        };
        let holds = is_unchanged(&self.standings);
        // The root's serial number is the highest, though it is the oldest session.
        (self.waiting_holders).add(entry(standing.serial.wrapping_add(1)), &holds);
        if standing.passed_bytes > 0 {
            (self.finishers).add(entry(!self.waiters[oldest].turn), &holds);
        }
    }
}
