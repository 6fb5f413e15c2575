//! Sessions, counts, pins and guards: how rentals change hands and end.

use tensorheap::{Error, Limit, Session};

use super::{
    super::{
        allocator::take_refusal,
        script::{Block, Pick},
    },
    Account, Guards, Kind, Model, POISON, Pin, Rental, SCRIBBLE, len, pick,
    renting::Demand,
};

/// A rental's offset and size, and the first damaged byte counted from that offset.
pub type Damage = (u64, u64, i64);

impl Model {
    pub(super) fn open_session(&mut self, max_bytes: Option<u64>) -> Option<()> {
        match self.call(|pool| pool.open_session(max_bytes)) {
            Ok(session) => self.accounts.push(Account {
                session,
                max_bytes: max_bytes.unwrap_or(u64::MAX),
                reserve_bytes: 0,
                peak_live_bytes: 0,
            }),
            Err(Error::OutOfMemory(shortage)) if shortage.limit == Limit::Bookkeeping => {
                self.tally.bookkeeping_refusals += 1;
                assert!(take_refusal(), "the bookkeeping had room");
            }
            Err(error) => panic!("{error}"),
        }
        Some(())
    }

    pub(super) fn close_session(&mut self, which: Pick) -> Option<()> {
        let session: Session = self
            .accounts
            .remove(pick(1..self.accounts.len(), which)?)
            .session;
        let mut damages = Vec::new();
        // Holders end first. What that passes to the root has not ended, and is not checked.
        for holders in [true, false] {
            for index in 0..self.rentals.len() {
                let rental = &self.rentals[index];
                if rental.session == Some(session) && rental.holds.is_empty() != holders {
                    damages.extend(self.end(index));
                }
            }
        }
        // Until now a pinned holder has kept its blocks charged to the session.
        for rental in &mut self.rentals {
            rental.session.take_if(|own| *own == session);
        }
        for index in 0..self.rentals.len() {
            self.pass_on_charge(index);
        }
        self.end_mappings(|mapping| mapping.session == Some(session));
        let result = self.call(|pool| pool.close_session(session));
        self.dead.sessions.push(session);
        self.settle(result, &damages);
        Some(())
    }

    pub(super) fn retain(&mut self, which: Pick) -> Option<()> {
        let (index, handle) = self.pick_handle(which)?;
        let result = self.call(|pool| pool.retain(handle));
        assert_eq!(result.ok(), self.rentals[index].count.checked_add(1));
        self.rentals[index].count = result.ok()?;
        Some(())
    }

    pub(super) fn release(&mut self, which: Pick) -> Option<()> {
        let index = self.pick_rental(which, |_| true)?;
        let rental = &mut self.rentals[index];
        rental.count -= 1;
        let (handle, left, offset) = (rental.handle, rental.count, rental.data.first());
        let offset = offset.map(|data| data.range.start);
        let damages = if left == 0 {
            self.end(index)
        } else {
            Vec::new()
        };
        let result = self.call(|pool| match handle {
            Some(handle) => pool.release(handle).map(|count| assert_eq!(count, left)),
            None => pool.free(offset.unwrap()),
        });
        self.settle(result, &damages);
        Some(())
    }

    pub(super) fn set_ref_count(&mut self, which: Pick, count: u32) -> Option<()> {
        let (index, handle) = self.pick_handle(which)?;
        self.rentals[index].count = count;
        let damages = if count == 0 {
            self.end(index)
        } else {
            Vec::new()
        };
        let result = self.call(|pool| pool.set_ref_count(handle, count));
        self.settle(result, &damages);
        Some(())
    }

    pub(super) fn move_to(&mut self, which: Pick, owner: Pick) -> Option<()> {
        let (index, session) = (self.pick_rental(which, |_| true)?, self.session(owner));
        let rental = &self.rentals[index];
        let (handle, offset) = (rental.handle, rental.data.first().map(|d| d.range.start));
        let demand = Demand {
            session,
            requested_bytes: rental.bytes,
            block_bytes: rental.charge_bytes(),
            alignment: rental.alignment,
            paid_bytes: rental.charge_bytes() * u64::from(rental.session == Some(session)),
        };
        let result = self.call(|pool| match handle {
            Some(handle) => pool.move_to(handle, session),
            None => pool.move_malloc(offset.unwrap(), session),
        });
        if matches!(self.rentals[index].kind, Kind::Paged(_)) {
            assert!(matches!(result, Err(Error::InvalidArgument(_))));
            return None;
        }
        self.judge(&demand, result)?;
        self.transfer(index, session);
        if let Some(&source) = self.rentals[index].holds.first() {
            self.pass_on_charge(self.index_of(source));
        }
        Some(())
    }

    pub(super) fn pin(&mut self, which: Pick, part: Pick) -> Option<()> {
        let rental = &self.rentals[self.pick_handle(which)?.0];
        let (span, tag) = match rental.kind {
            Kind::Paged(_) => (rental.handle?.into(), 0),
            _ => pick(
                rental.data.iter().filter_map(|d| Some((d.span?, d.tag))),
                part,
            )?,
        };
        let rental = rental.number;
        let pinned = self.call(|pool| pool.pin(span)).unwrap();
        assert_eq!(pinned.offset(), self.pool.range(span).unwrap().start);
        self.pins.push(Pin {
            pinned,
            rental,
            tag,
        });
        Some(())
    }

    pub(super) fn unpin(&mut self, which: Pick) -> Option<()> {
        let pin = self.pins.remove(pick(0..self.pins.len(), which)?);
        let index = self.index_of(pin.rental);
        let is_dead = self.rentals[index].count == 0;
        let damages = if is_dead { self.end(index) } else { Vec::new() };
        let result = self.call(|pool| pool.unpin(pin.pinned));
        let is_pinned = |tag| self.pins.iter().any(|pin| pin.tag == tag);
        (self.rentals[index].data).retain(|data| data.span.is_some() || is_pinned(data.tag));
        self.settle(result, &damages);
        Some(())
    }

    /// Kills a rental's handles, and returns the damage that the pool must now report.
    pub(super) fn end(&mut self, index: usize) -> Vec<Damage> {
        let damage = self.damage_in(&self.rentals[index].guards);
        let rental = &mut self.rentals[index];
        rental.count = 0;
        self.dead.handles.extend(rental.handle);
        (self.dead.spans).extend(rental.data.iter().filter_map(|data| data.span));
        if rental.kind == Kind::Block(Block::Malloc) {
            self.dead.offsets.push(rental.data[0].range.start);
        }
        let damage = damage.filter(|_| !std::mem::replace(&mut rental.damage_reported, true));
        let mut damages = Vec::from_iter(damage);
        self.pass_on_charge(index);
        if !self.is_kept(&self.rentals[index]) {
            damages.extend(self.let_go(index, 0));
            self.rentals[index].session = None;
        }
        damages
    }

    fn is_kept(&self, rental: &Rental) -> bool {
        rental.count > 0 || self.is_pinned(rental) || self.is_held(rental)
    }

    /// Judges a call that may have ended rentals, and forgets those whose bytes have come back.
    pub(super) fn settle(&mut self, result: Result<(), Error>, damages: &[Damage]) {
        self.expect_damage(result, damages);
        let kept: Vec<_> = self.rentals.iter().map(|r| self.is_kept(r)).collect();
        for (rental, is_kept) in std::mem::take(&mut self.rentals).into_iter().zip(kept) {
            if is_kept {
                self.rentals.push(rental);
            } else if self.debug {
                let is_poisoned = |stretch| self.memory().contents.holds(stretch, POISON);
                assert!(rental.stretches.into_iter().all(is_poisoned));
            }
        }
    }

    pub(super) fn damage(&mut self, which: Pick, side: Pick, position: u16) -> Option<()> {
        let guarded = self.rentals.iter().filter(|r| !r.guards.is_empty());
        let sides = (pick(guarded, which)?.guards.iter()).flat_map(|guards| guards.sides.clone());
        let side = pick(sides.filter(|side| !side.is_empty()), side)?;
        let offset = match position % 4 {
            0 => side.start,
            1 => side.end - 1,
            _ => side.start + u64::from(position / 4) % len(&side),
        };
        (self.pool.memory_mut().contents).set(offset..offset + 1, SCRIBBLE);
        Some(())
    }

    /// The first damage: of a dynamic item, else of a static one, else of the rental itself.
    pub(super) fn damage_in(&self, guards: &[Guards]) -> Option<Damage> {
        let mut guards: Vec<_> = guards.iter().collect();
        guards.sort_by_key(|guards| guards.of_item.map_or(2, |end| end as u8));
        guards.into_iter().find_map(|Guards { data, sides, .. }| {
            let mut runs =
                (sides.iter()).flat_map(|side| self.memory().contents.within(side.clone()));
            let (run, _) = runs.find(|&(_, value)| value == SCRIBBLE)?;
            Some((data.start, len(data), run.start as i64 - data.start as i64))
        })
    }

    /// The call must report one of `damages`, or succeed if there are none.
    pub(super) fn expect_damage(&mut self, result: Result<(), Error>, damages: &[Damage]) {
        match result {
            Ok(()) => assert_eq!(damages, [], "damage went unreported"),
            Err(Error::GuardCorrupted(damage)) => {
                self.tally.damage_reports += 1;
                let found = (damage.rental_offset, damage.rental_bytes, damage.offset);
                assert!(damages.contains(&found), "{found:?} is not in {damages:?}");
            }
            Err(error) => panic!("{error}"),
        }
    }
}
