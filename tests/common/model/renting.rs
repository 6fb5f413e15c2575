//! Single blocks, and what every rental has in common: when it may be refused, and its first use.

use std::ops::Range;

use tensorheap::{Error, Handle, Limit, Session, Span};

use super::{
    super::{
        allocator::take_refusal,
        script::{Block, Extras, Pick, Size},
    },
    Data, GUARD_BYTES, Guards, Kind, MAX_HEAP_BYTES, Model, Rental, SCRIBBLE, len,
};

/// What a call asks of the pool.
pub struct Demand {
    pub session: Session,
    pub requested_bytes: u64,
    /// The one block that would serve it.
    pub block_bytes: u64,
    pub alignment: u64,
    /// What the session has already paid toward that block.
    pub paid_bytes: u64,
}

impl Demand {
    pub fn for_no_bytes(session: Session) -> Self {
        Self {
            session,
            requested_bytes: 0,
            block_bytes: 0,
            alignment: 64,
            paid_bytes: 0,
        }
    }
}

pub fn block_bytes(bytes: u64, guarded: bool) -> u64 {
    match guarded {
        true => bytes.next_multiple_of(GUARD_BYTES) + 2 * GUARD_BYTES,
        false => bytes.next_multiple_of(64).max(64),
    }
}

impl Rental {
    /// Adds the stretch that holds `data`.
    pub(super) fn take_block(&mut self, data: Range<u64>, guarded: bool) {
        let start = data.start - if guarded { GUARD_BYTES } else { 0 };
        self.take_stretch(
            start..start + block_bytes(len(&data), guarded),
            data,
            guarded,
        );
    }

    pub(super) fn take_stretch(&mut self, stretch: Range<u64>, data: Range<u64>, guarded: bool) {
        if guarded {
            self.guards.push(Guards {
                sides: [stretch.start..data.start, data.end..stretch.end],
                data,
                of_item: None,
            });
        }
        self.stretches.push(stretch);
    }
}

impl Model {
    pub(super) fn room_bytes(&self, session: Session) -> u64 {
        let account = self.accounts.iter().find(|a| a.session == session).unwrap();
        account.max_bytes - self.charged_bytes(session)
    }

    /// What the session cannot be made to give up.
    pub(super) fn charged_bytes(&self, session: Session) -> u64 {
        let rented_bytes: u64 = self.owned_by(session).map(Rental::charge_bytes).sum();
        rented_bytes + self.pinned_bytes(Some(session))
    }

    /// Passes on a result, if the pool was right to grant or to refuse the demand.
    pub(super) fn judge<T>(&mut self, demand: &Demand, result: Result<T, Error>) -> Option<T> {
        let charge_bytes = demand.block_bytes.saturating_sub(demand.paid_bytes);
        let is_over_budget = charge_bytes > self.room_bytes(demand.session);
        let stats = self.pool.stats();
        let shortage = match result {
            Ok(granted) => {
                assert!(!is_over_budget, "granted past the budget");
                if stats.high_water_bytes > self.before.0.high_water_bytes
                    && !self.has_reserved
                    && !self.files.were_read
                {
                    assert_eq!(stats.cached_bytes, 0, "the mark rose past cached pages");
                }
                return Some(granted);
            }
            Err(Error::OutOfMemory(shortage)) => shortage,
            Err(error) => panic!("{error}"),
        };
        self.tally.refusals += 1;
        if shortage.limit == Limit::Bookkeeping {
            self.tally.bookkeeping_refusals += 1;
            assert!(take_refusal(), "the bookkeeping had room");
            return None;
        }
        assert_eq!(shortage.requested_bytes, demand.requested_bytes);
        assert_eq!(shortage.largest_free_bytes, stats.largest_free_bytes);
        if shortage.limit == Limit::Session {
            assert!(is_over_budget, "the budget had room");
            let account = self.pool.session_stats(demand.session).unwrap();
            let max_bytes = self.charged_bytes(demand.session) + self.room_bytes(demand.session);
            assert_eq!(shortage.live_bytes, account.live_bytes);
            assert_eq!(shortage.max_bytes, max_bytes);
            return None;
        }
        if shortage.limit == Limit::Reserved {
            self.tally.reservations_defended += 1;
            let own_bytes = self.unspent_bytes(demand.session);
            assert!(
                self.all_unspent_bytes() > own_bytes,
                "no other has reserved"
            );
            self.assert_all_is_promised(charge_bytes, own_bytes, shortage.max_bytes);
            return None;
        }
        assert_eq!(shortage.limit, Limit::Pool);
        assert_eq!(shortage.live_bytes, stats.live_bytes);
        assert!((stats.capacity_bytes..=self.max_bytes).contains(&shortage.max_bytes));
        if demand.block_bytes <= shortage.max_bytes {
            self.assert_no_room(demand.block_bytes + demand.alignment - 64);
        }
        None
    }

    /// Neither a hole, nor growth, nor compaction could have given `bytes`.
    fn assert_no_room(&self, bytes: u64) {
        let (stats, memory) = (self.pool.stats(), self.memory());
        if memory.refusals > self.before.1 && stats.grow_count > self.before.0.grow_count {
            // A binding's pieces got pages that the whole had been refused, and were rolled back.
            return;
        }
        assert!(stats.largest_free_bytes < bytes, "a hole had room");
        if stats.cached_bytes == 0 && self.holds_all_its_pages() {
            assert!(
                self.largest_gap_bytes() < bytes,
                "evicting would have made room"
            );
        }
        if stats.cached_bytes > 0 {
            assert!(
                stats.used_bytes + self.pinned_bytes(None) + bytes
                    > self.max_bytes.min(stats.capacity_bytes)
            );
        }
        let end = memory.pages * tensorheap::MEMORY_PAGE_BYTES;
        let could_grow = self.can_grow
            && memory.refusals == self.before.1
            && stats.capacity_bytes + bytes + 128 <= self.max_bytes
            && end + bytes + 128 <= MAX_HEAP_BYTES;
        assert!(!could_grow, "the memory could have grown");
        if self.can_join_all_holes() {
            assert!(
                stats.free_bytes + stats.mapped_bytes < bytes,
                "compaction would have made room"
            );
        }
    }

    fn can_join_all_holes(&self) -> bool {
        self.compact
            && !self.has_mapped_pins()
            && self.memory().estates.len() == 1
            && self.rentals.iter().all(|rental| self.can_slide(rental))
    }

    pub(super) fn new_rental(
        &mut self,
        kind: Kind,
        handle: Option<Handle>,
        demand: &Demand,
        bytes: u64,
    ) -> Rental {
        self.tally.rentals += 1;
        Rental {
            number: self.tally.rentals,
            kind,
            handle,
            session: Some(demand.session),
            bytes,
            alignment: demand.alignment,
            count: 1,
            holds: Vec::new(),
            stretches: Vec::new(),
            data: Vec::new(),
            guards: Vec::new(),
            damage_reported: false,
            room: None,
        }
    }

    /// Checks fresh bytes, and fills them with a tag of their own.
    pub(super) fn first_use(
        &mut self,
        span: Option<Span>,
        range: Range<u64>,
        zeroed: bool,
    ) -> Data {
        let contents = &mut self.pool.memory_mut().contents;
        assert!(!zeroed || contents.holds(range.clone(), 0), "not zeroed");
        self.last_tag += 1;
        contents.set(range.clone(), self.last_tag);
        Data {
            span,
            range,
            tag: self.last_tag,
            is_dynamic: false,
        }
    }

    pub(super) fn assert_armed(&self, guards: &[Guards]) {
        for side in guards.iter().flat_map(|guards| guards.sides.clone()) {
            let mut runs = self.memory().contents.within(side);
            assert!(runs.all(|(_, value)| (1..SCRIBBLE).contains(&value)));
        }
    }

    pub(super) fn admit(&mut self, rental: Rental) {
        self.assert_armed(&rental.guards);
        self.rentals.push(rental);
    }

    pub(super) fn rent(
        &mut self,
        owner: Pick,
        block: Block,
        size: Size,
        extras: Option<Extras>,
    ) -> Option<()> {
        let (session, asked) = (self.session(owner), self.bytes(size));
        let (options, alignment, guard) = self.options(extras);
        let guarded = guard || self.debug;
        let bytes = match block {
            Block::Workspace => asked.next_multiple_of(4096).max(4096),
            _ => asked,
        };
        let demand = Demand {
            session,
            requested_bytes: asked,
            block_bytes: block_bytes(bytes, guarded),
            alignment: alignment.max(64),
            paid_bytes: 0,
        };
        let (handle, range) = if block == Block::Malloc {
            let result = self.call(|pool| match extras {
                None => pool.malloc(session, asked),
                Some(_) => pool.malloc_with(session, asked, options),
            });
            let offset = self.judge(&demand, result)?;
            (None, offset..offset + bytes)
        } else {
            let result = self.call(|pool| match (block, extras) {
                (Block::Tensor, None) => pool.rent(session, asked),
                (Block::Tensor, Some(_)) => pool.rent_with(session, asked, options),
                (_, None) => pool.workspace(session, asked),
                (_, Some(_)) => pool.workspace_with(session, asked, options),
            });
            let handle = self.judge(&demand, result)?;
            (Some(handle), self.pool.range(handle).unwrap())
        };
        assert_eq!((range.start % demand.alignment, len(&range)), (0, bytes));
        let mut rental = self.new_rental(Kind::Block(block), handle, &demand, bytes);
        rental.take_block(range.clone(), guarded);
        let zeroed = extras.is_some_and(|extras| extras.zeroed);
        rental.data = vec![self.first_use(handle.map(Span::from), range, zeroed)];
        self.admit(rental);
        Some(())
    }

    pub(super) fn resize(&mut self, which: Pick, size: Size) -> Option<()> {
        let ((index, handle), bytes) = (self.pick_handle(which)?, self.bytes(size));
        let damage = self.damage_in(&self.rentals[index].guards);
        let result = self.call(|pool| pool.resize(handle, bytes));
        let rental = &self.rentals[index];
        if !self.can_resize(rental) {
            assert!(matches!(result, Err(Error::InvalidArgument(_))));
            return None;
        }
        let (guarded, old) = (!rental.guards.is_empty(), rental.data[0].clone());
        let demand = Demand {
            session: rental.session?,
            requested_bytes: bytes,
            block_bytes: block_bytes(bytes, guarded),
            alignment: rental.alignment,
            paid_bytes: rental.charge_bytes(),
        };
        if matches!(result, Err(Error::OutOfMemory(shortage)) if shortage.limit == Limit::Pool) {
            let stats = self.pool.stats();
            let reachable_bytes = stats.free_bytes + stats.mapped_bytes + demand.paid_bytes;
            let had_room = self.can_join_all_holes() && demand.block_bytes <= reachable_bytes;
            assert!(!had_room, "the block could have widened");
        }
        self.judge(&demand, super::unless_damage(result))?;
        self.expect_damage(result, damage.as_slice());

        let range = self.pool.range(handle).unwrap();
        assert_eq!((range.start % demand.alignment, len(&range)), (0, bytes));
        if demand.block_bytes <= demand.paid_bytes {
            assert_eq!(range.start, old.range.start, "moved to shrink");
        }
        let kept = range.start..range.start + bytes.min(len(&old.range));
        assert!(self.memory().contents.holds(kept, old.tag), "bytes lost");
        let added = (range.start + len(&old.range)).min(range.end)..range.end;
        assert!(self.memory().contents.holds(added, 0), "not zeroed");
        let mut rental = self.rentals.remove(index);
        (rental.bytes, rental.stretches, rental.guards) = (bytes, Vec::new(), Vec::new());
        rental.take_block(range.clone(), guarded);
        rental.data = vec![self.first_use(old.span, range, false)];
        self.admit(rental);
        Some(())
    }
}
