//! Room that is set aside for a session.

use tensorheap::{Error, Limit, Session};

use super::{super::allocator::take_refusal, Account, Model, Rental};

impl Model {
    pub(super) fn unspent_bytes(&self, session: Session) -> u64 {
        let account = self.accounts.iter().find(|a| a.session == session);
        let used_bytes = self.charged_bytes(session);
        account.map_or(0, |account| {
            account.reserve_bytes.saturating_sub(used_bytes)
        })
    }

    pub(super) fn all_unspent_bytes(&self) -> u64 {
        (self.accounts.iter().map(|a| self.unspent_bytes(a.session))).sum()
    }

    /// A rental that changes sessions takes its part of a reservation with it.
    pub(super) fn transfer(&mut self, index: usize, session: Session) {
        let from = self.rentals[index].session;
        let unspent_bytes = from.map_or(0, |from| self.unspent_bytes(from));
        self.rentals[index].session = Some(session);
        if let Some(at) = self.accounts.iter().position(|a| Some(a.session) == from) {
            let regained = self.unspent_bytes(self.accounts[at].session) - unspent_bytes;
            self.accounts[at].reserve_bytes -= regained;
        }
    }

    pub(super) fn open_reserved(&mut self, bytes: u64, spare_bytes: Option<u64>) -> Option<()> {
        let max_bytes = spare_bytes.map(|spare| bytes + spare);
        let reserve_bytes = bytes.next_multiple_of(64);
        match self.call(|pool| pool.admit(bytes, max_bytes)) {
            Ok(session) => self.accounts.push(Account {
                session,
                max_bytes: max_bytes.unwrap_or(u64::MAX),
                reserve_bytes,
                peak_live_bytes: 0,
            }),
            Err(Error::OutOfMemory(shortage)) if shortage.limit == Limit::Bookkeeping => {
                self.tally.bookkeeping_refusals += 1;
                assert!(take_refusal(), "the bookkeeping had room");
            }
            Err(Error::OutOfMemory(shortage)) => {
                assert!(matches!(shortage.limit, Limit::Pool | Limit::Reserved));
                let is_first = self.accounts.iter().all(|it| it.reserve_bytes == 0);
                let kept_bytes = if is_first {
                    0
                } else {
                    self.most_kept_for_pins()
                };
                self.assert_all_is_promised(reserve_bytes + kept_bytes, 0, shortage.max_bytes);
            }
            Err(error) => panic!("{error}"),
        }
        self.has_reserved = true;
        Some(())
    }

    /// The heap could not hold `bytes` beside what is rented and what others have reserved.
    pub(super) fn assert_all_is_promised(&self, bytes: u64, own_bytes: u64, max_bytes: u64) {
        assert!(bytes > own_bytes, "refused within its reservation");
        let (stats, memory) = (self.pool.stats(), self.memory());
        let needed = stats.used_bytes + self.pinned_bytes(None) + bytes + self.all_unspent_bytes()
            - own_bytes;
        assert!(needed > stats.capacity_bytes, "the heap had room");
        let end = memory.pages * tensorheap::MEMORY_PAGE_BYTES + needed - stats.capacity_bytes;
        let would_not_grow = memory.refusals > self.before.1 || end + 128 > super::MAX_HEAP_BYTES;
        assert!(needed > max_bytes || would_not_grow, "it could have grown");
    }

    pub(super) fn audit_reservations(&self) {
        let charged_bytes: u64 = self.rentals.iter().map(Rental::charge_bytes).sum();
        let promised_bytes = charged_bytes + self.pinned_bytes(None) + self.all_unspent_bytes();
        assert!(
            promised_bytes <= self.pool.stats().capacity_bytes,
            "a reservation was taken"
        );
    }
}
