use alloc::vec::Vec;

use super::{Ticket, Verdict};
use crate::{
    Error, NativeMemory, PoolOptions, RentOptions,
    blocks::Id,
    ledger::{Kind, Ledger, SessionId},
};

const PAGE_BYTES: u64 = 4096;
const POOL_PAGES: u64 = 16;

/// A loop that asks for room, holds it for a while, and gives it back.
#[derive(Default)]
struct Client {
    /// With none, each request is for a new one.
    session: Option<SessionId>,
    pages: u64,
    ticket: Option<Ticket>,
    held: Option<(Id, u32)>,
    waited_steps: u32,
}

struct Host {
    ledger: Ledger<NativeMemory>,
    clients: Vec<Client>,
    rng: fastrand::Rng,
}

impl Host {
    /// Does as `waiting.ts` does, and says whether the waiter was served.
    fn try_out(&mut self, ticket: Ticket) -> bool {
        let client = (self.clients.iter_mut().find(|it| it.ticket == Some(ticket))).unwrap();
        let bytes = client.pages * PAGE_BYTES;
        let outcome = match client.session {
            Some(it) => (self.ledger).rent(it, Kind::Workspace, bytes, RentOptions::default()),
            None => self.ledger.open_reserved_session(bytes, None),
        };
        match outcome {
            Ok(outcome) => {
                self.ledger.served(ticket, outcome);
                (client.ticket, client.held) = (None, Some((outcome, self.rng.u32(1..4))));
            }
            Err(Error::OutOfMemory(shortage)) => {
                assert_eq!(self.ledger.refused(ticket, shortage.limit), Verdict::Wait);
            }
            Err(error) => panic!("{error}"),
        }
        outcome.is_ok()
    }

    fn step(&mut self, index: usize) {
        let client = &mut self.clients[index];
        match (client.held, client.session) {
            _ if client.ticket.is_some() => client.waited_steps += 1,
            (Some((id, 0)), Some(_)) => self.ledger.set_ref_count(id, 0).unwrap(),
            (Some((session, 0)), None) => self.ledger.close_session(session).unwrap(),
            _ => {}
        }
        client.held = (client.held).and_then(|(id, steps)| Some((id, steps.checked_sub(1)?)));
        if client.held.is_none() && client.ticket.is_none() {
            (client.pages, client.waited_steps) = (self.rng.u64(1..=POOL_PAGES), 0);
            let ticket = (self.ledger).join_queue(client.session, client.pages * PAGE_BYTES);
            client.ticket = Some(ticket.unwrap());
        }
        while self.ledger.front().is_some_and(|it| self.try_out(it)) {}
        while self.ledger.passer().is_some_and(|it| self.try_out(it)) {}
    }
}

#[test]
fn nobody_waits_for_long_however_arrivals_and_renters_mix() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let options = PoolOptions::default().max_bytes(POOL_PAGES * PAGE_BYTES);
        let mut ledger = Ledger::new(NativeMemory::new(1 << 20).unwrap(), options).unwrap();
        let count = rng.usize(2..8);
        let clients = (0..count).map(|_| Client {
            session: rng.bool().then(|| ledger.open_session(None).unwrap()),
            ..Client::default()
        });
        let clients = clients.collect();
        let mut host = Host {
            ledger,
            clients,
            rng,
        };
        for step in 0..300 * count {
            host.step(step % count);
            // Each that is ahead holds its room for 4 steps at most, and may be passed as long.
            let longest = host.clients.iter().map(|it| it.waited_steps).max();
            assert!(longest <= Some(8 * count as u32), "seed {seed}");
        }
    }
}

#[test]
fn searches_that_visit_every_block_take_linear_time_in_all() {
    let (block_count, mut pace) = (100_000, super::pace::Pace::default());
    let mut search_count = 0;
    for _ in 0..block_count {
        if pace.delay_ms(1, 4096, 64) == 0 {
            pace.searched(1, block_count, 64);
            search_count += 1;
        }
    }
    assert!((100..200).contains(&search_count), "{search_count}");
    assert_eq!(pace.delay_ms(1, 4096, 4096), 0);
}
