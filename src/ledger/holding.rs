//! Blocks that several sessions keep alive: shared tensors, and the pages of paged caches.
//!
//! A *holder* is a rental with no bytes of its own: a share, or a paged cache. It has a *hold* on
//! each block that it uses. A held block outlives its own handles and its session, and its bytes
//! return with the last hold.
//!
//! A block is charged once. Its *payer* is the session that rented it, for as long as that session
//! has a handle or a hold on it, and then the root. The root has no budget, so letting go never
//! fails, and never uses up another session's room.

use alloc::vec::Vec;
use core::ops::Range;

use super::{
    Kind, Ledger, ROOT, SessionId,
    record::{Extra, Record, chain_from},
    session::LIMBO,
};
use crate::{
    Error, Memory,
    blocks::{Id, NIL, NoRoom},
};

#[derive(Clone, Copy, Default)]
struct Count {
    all: u32,
    /// Not kept up once the root pays, since the charge then has nowhere to go.
    by_payer: u32,
}

/// The holds on each block, by its id. They are kept apart so that a record stays in one cache line.
#[derive(Default)]
pub(super) struct Holds(Vec<Count>);

impl Holds {
    /// Makes sure that `block` can be held.
    pub(super) fn reserve(&mut self, block: Id) -> Result<(), NoRoom> {
        let missing = (block as usize + 1).saturating_sub(self.0.len());
        (self.0.try_reserve(missing)).map_err(|_| NoRoom::Bookkeeping)?;
        self.0.resize(self.0.capacity(), Count::default());
        Ok(())
    }

    #[cfg(all(feature = "js", target_arch = "wasm32"))]
    pub(super) fn can_count(&self, block: Id) -> bool {
        (block as usize) < self.0.len()
    }

    pub(super) fn count_mut(&mut self, block: Id) -> &mut u32 {
        &mut self.0[block as usize].all
    }

    #[inline(always)]
    pub(super) fn on(&self, block: Id) -> u32 {
        self.0.get(block as usize).map_or(0, |count| count.all)
    }
}

/// Some bytes of another rental.
pub(super) struct Share {
    source: Id,
    /// From the source's offset, which compaction may change.
    skipped_bytes: u64,
    bytes: u64,
}

impl Extra {
    fn held_blocks(&self) -> impl Iterator<Item = Id> {
        let (first, rest) = match self {
            Self::Share(share) => (Some(share.source), &[][..]),
            Self::Paged(cache) => (Some(cache.table), cache.pages()),
            _ => (None, &[][..]),
        };
        first.into_iter().chain(rest.iter().copied())
    }
}

impl<M: Memory> Ledger<M> {
    /// A holder of the rental `id`, whose data is `range`. That lies within the data of `id`.
    pub(crate) fn share(
        &mut self,
        session: SessionId,
        id: Id,
        range: Range<u64>,
    ) -> Result<Id, Error> {
        if matches!(self.extra(id), Extra::Paged(_)) {
            return Err(Error::InvalidArgument(
                "a paged cache is shared by forking it",
            ));
        }
        let source = self.source_of(id).unwrap_or(id);
        self.check_charge(session, 1, 0, 0)?;
        (self.holds.reserve(source))
            .and_then(|()| self.reserve_holder())
            .map_err(|why| self.no_room(why, 0))?;
        self.hold(source, session);
        let share = Share {
            source,
            skipped_bytes: range.start - self.offset(source),
            bytes: range.end - range.start,
        };
        let holder = self.heap.take_record();
        self.enter_holder(holder, session, Extra::Share(share));
        Ok(holder)
    }

    /// The rental whose bytes `id` shares, if it is a share.
    pub(super) fn source_of(&self, id: Id) -> Option<Id> {
        match self.extra(id) {
            Extra::Share(share) => Some(share.source),
            _ => None,
        }
    }

    /// What a holder's handle stands for: a share's bytes, or a cache's page table.
    #[inline(never)]
    pub(super) fn held_range(&self, id: Id) -> Range<u64> {
        let (start, bytes) = match self.extra(id) {
            Extra::Share(share) => (self.offset(share.source) + share.skipped_bytes, share.bytes),
            Extra::Paged(cache) => {
                let Range { start, end } = cache.listed();
                (self.offset(cache.table) + start, end - start)
            }
            _ => (0, 0),
        };
        start..start + bytes
    }

    pub(super) fn reserve_holder(&mut self) -> Result<(), NoRoom> {
        self.extras.reserve(1).and_then(|()| self.heap.reserve(1))
    }

    /// Makes the bare record `id` a rental. Its holds have been counted.
    pub(super) fn enter_holder(&mut self, id: Id, session: SessionId, holder: Extra) {
        let extra = self.extras.insert(holder);
        self.enter(id, session, Record::new(Kind::Holder, 0, extra, false), 0);
        self.sessions.0[session].has_had_holders = true;
    }

    fn pays_for(&self, session: SessionId, block: Id) -> bool {
        session > LIMBO && self.heap[block].data.session == session
    }

    pub(super) fn hold(&mut self, block: Id, session: SessionId) {
        let pays = self.pays_for(session, block);
        let count = &mut self.holds.0[block as usize];
        count.all += 1;
        count.by_payer += u32::from(pays);
        self.heap[block].data.flags |= Record::HELD;
    }

    /// Ends one hold. Damage is left for [`Self::damage_found`].
    pub(super) fn let_go(&mut self, block: Id, session: SessionId) {
        let pays = self.pays_for(session, block);
        let count = &mut self.holds.0[block as usize];
        count.all -= 1;
        count.by_payer -= u32::from(pays);
        let record = &mut self.heap[block].data;
        if count.all == 0 {
            count.by_payer = 0;
            record.flags &= !Record::HELD;
        }
        let has_handles = record.serial != 0 && record.count > 0;
        match (has_handles, record.is_held()) {
            (true, _) => {}
            (false, true) => self.pass_on_charge(block),
            (false, false) if record.kind == Kind::Page => self.end_page(block),
            (false, false) => self.end(block),
        }
    }

    /// For a held block whose handles are dead.
    pub(super) fn pass_on_charge(&mut self, block: Id) {
        if self.holds.0[block as usize].by_payer == 0 && self.heap[block].data.session > LIMBO {
            self.transfer(block, ROOT);
        }
    }

    pub(super) fn return_holder(&mut self, id: Id) {
        self.let_go_of_all(id);
        self.extras.remove(self.heap[id].data.extra_index());
        self.heap.return_record(id);
    }

    /// Ends all of a holder's holds, unless that has been done.
    fn let_go_of_all(&mut self, holder: Id) {
        let record = self.heap[holder].data;
        let (session, extra) = (record.session, record.extra_index());
        for block in core::mem::take(&mut self.extras[extra]).held_blocks() {
            self.let_go(block, session);
        }
    }

    /// The first step of closing. It comes first because it takes blocks out of the session's list.
    pub(super) fn empty_holders(&mut self, session: SessionId) {
        let mut id = self.sessions.0[session].first;
        while id != NIL {
            let record = &self.heap[id].data;
            if record.kind == Kind::Holder && record.pins == 0 {
                self.let_go_of_all(id);
            }
            id = self.heap[id].data.next;
        }
    }

    /// Brings the counts in line once the live rental `id` has left the session `from`.
    pub(super) fn move_holds(&mut self, id: Id, from: SessionId) {
        let record = self.heap[id].data;
        if let Some(source) = self.source_of(id) {
            self.sessions.0[record.session].has_had_holders = true;
            self.hold(source, record.session);
            self.let_go(source, from);
        } else if record.is_held() && record.session != ROOT {
            let rentals = chain_from(&self.heap, self.sessions.0[record.session].first);
            let shares = rentals.filter(|&other| self.source_of(other) == Some(id));
            self.holds.0[id as usize].by_payer = shares.count() as u32;
        }
    }
}
