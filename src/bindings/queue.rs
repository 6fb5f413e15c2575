//! The [queue](crate::ledger) of `acquire` and `admit`, for `pkg-template/pool/waiting.ts`. Calls
//! fail as [`super::pool`] describes, and a negative ticket or session stands for none.

use wasm_bindgen::prelude::*;

use super::{host::Host, pool::RawPool};
use crate::{
    Error, Limit,
    ledger::{Ledger, Ticket, Verdict},
};

impl RawPool {
    fn on_waiter<T: Default>(
        &self,
        ticket: Ticket,
        action: impl FnOnce(&mut Ledger<Host>) -> T,
    ) -> T {
        self.with(|ledger| match ledger.is_waiting(ticket) {
            true => Ok(action(ledger)),
            false => Err(Error::InvalidArgument("nobody waits under that ticket")),
        })
    }

    fn ticket(&self, choose: fn(&mut Ledger<Host>) -> Option<Ticket>) -> i32 {
        self.with(|ledger| Ok(choose(ledger).map_or(-1, |ticket| ticket as i32)))
    }
}

#[wasm_bindgen]
impl RawPool {
    #[wasm_bindgen(js_name = joinQueue)]
    pub fn join_queue(&self, session: i32, bytes: f64) -> u32 {
        self.with(|ledger| ledger.join_queue(session.try_into().ok(), bytes as u64))
    }

    #[wasm_bindgen(js_name = leaveQueue)]
    pub fn leave_queue(&self, ticket: u32) {
        self.on_waiter(ticket, |ledger| ledger.leave_queue(ticket));
    }

    #[wasm_bindgen(js_name = isCovered)]
    pub fn is_covered(&self, ticket: u32) -> bool {
        self.on_waiter(ticket, |ledger| ledger.is_covered(ticket))
    }

    pub fn front(&self) -> i32 {
        self.ticket(Ledger::front)
    }

    pub fn passer(&self) -> i32 {
        self.ticket(Ledger::passer)
    }

    pub fn deadlocked(&self) -> i32 {
        self.ticket(Ledger::deadlocked)
    }

    #[wasm_bindgen(js_name = delayMs)]
    pub fn delay_ms(&self, ticket: u32) -> u32 {
        self.on_waiter(ticket, |ledger| ledger.delay_ms(ticket))
    }

    /// Returns whether the waiter should go on waiting.
    pub fn refused(&self, ticket: u32, limit: Limit) -> bool {
        self.on_waiter(ticket, |it| it.refused(ticket, limit) == Verdict::Wait)
    }

    /// `outcome` is what the waiter's request has just returned: a session, or a rental.
    pub fn served(&self, ticket: u32, outcome: u32) {
        self.on_waiter(ticket, |ledger| ledger.served(ticket, outcome));
    }
}
