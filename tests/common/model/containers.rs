//! Groups, bindings and regions.

use std::ops::Range;

use tensorheap::{
    Error, Limit, Member,
    plan::{Buffer, Plan},
};

use super::{
    super::{
        allocator::take_refusal,
        script::{End, Extras, Part, Pick, Size},
    },
    GUARD_BYTES, Guards, Kind, Model, POISON, len,
    renting::{Demand, block_bytes},
};

const SLOT_BYTES: u64 = 512;
const SPARE_BYTES: u64 = 32;

/// The inside of a region.
#[derive(Clone, Debug)]
pub struct Room {
    pub start: u64,
    /// Between the dynamic items and the static ones.
    pub free: Range<u64>,
    /// A reset met a pin, so the dynamic end may be anywhere up to `free.start`.
    pub is_held_back: bool,
}

impl Model {
    pub(super) fn group(&mut self, owner: Pick, parts: impl Iterator<Item = Part>) -> Option<()> {
        let session = self.session(owner);
        let (mut members, mut places) = (Vec::new(), Vec::new());
        let (mut end, mut alignment, mut last_has_guard) = (0_u64, 64, false);
        // Positions count from one guard below the first member's data.
        for part in parts {
            let (bytes, guard) = (
                self.bytes(part.size),
                part.set_apart && members.len() % 3 != 1,
            );
            // Padding can be guard, which the pool reads byte by byte.
            let own_alignment = (part.alignment_bits).map_or(1, |n| self.alignment(n).min(1 << 17));
            let lead = GUARD_BYTES * u64::from(guard || (self.debug && members.is_empty()));
            let data = match members.is_empty() {
                true => 0,
                false => (end + lead).next_multiple_of(own_alignment),
            };
            end = data
                + if guard {
                    block_bytes(bytes, true) - GUARD_BYTES
                } else {
                    bytes
                };
            (alignment, last_has_guard) = (alignment.max(own_alignment), guard);
            members.push(Member::new(bytes).alignment(own_alignment).guard(guard));
            places.push((lead, data..data + bytes, guard || self.debug));
        }
        let result = self.call(|pool| pool.contiguous(session, &members));
        let Some(&(first_lead, ..)) = places.first() else {
            assert_eq!(result, Ok(Vec::new()));
            return None;
        };
        end += GUARD_BYTES * u64::from(self.debug && !last_has_guard);
        let demand = Demand {
            session,
            requested_bytes: places.iter().map(|(_, data, _)| len(data)).sum(),
            block_bytes: block_bytes(first_lead + end, false),
            alignment,
            paid_bytes: 0,
        };
        let handles = self.judge(&demand, result)?;
        assert_eq!(handles.len(), members.len());
        let base = self.pool.range(handles[0]).unwrap().start;
        assert_eq!(base % alignment, 0);
        for (index, (lead, data, guarded)) in places.iter().cloned().enumerate() {
            let (handle, data) = (handles[index], base + data.start..base + data.end);
            assert_eq!(self.pool.range(handle), Ok(data.clone()));
            let stretch_end = match places.get(index + 1) {
                Some((lead, next, _)) => base + next.start - lead,
                None => base - first_lead + demand.block_bytes,
            };
            let mut rental = self.new_rental(Kind::Member, Some(handle), &demand, len(&data));
            rental.take_stretch(data.start - lead..stretch_end, data.clone(), guarded);
            rental.data = vec![self.first_use(Some(handle.into()), data, false)];
            self.admit(rental);
        }
        Some(())
    }

    /// Buffers one after another, all live together.
    fn plan_of(&self, parts: impl Iterator<Item = Part>) -> Plan {
        let (mut buffers, mut end) = (Vec::new(), 0_u64);
        for part in parts {
            let mut buffer = Buffer::new(0..1, self.bytes(part.size));
            buffer.alignment = part.alignment_bits.map_or(1, |bits| self.alignment(bits));
            let gap_bytes = if part.set_apart && end > 0 { 200 } else { 0 };
            let offset = (end + gap_bytes).next_multiple_of(buffer.alignment);
            (buffer.offset, end) = (Some(offset), offset + buffer.size_bytes);
            buffers.push(buffer);
        }
        Plan::verified(buffers, &[], 1, end).unwrap()
    }

    pub(super) fn bind(
        &mut self,
        owner: Pick,
        parts: impl Iterator<Item = Part>,
        extras: Option<Extras>,
    ) -> Option<()> {
        let (session, plan) = (self.session(owner), self.plan_of(parts));
        let (options, alignment, guard) = self.options(extras);
        let (bytes, guarded) = (plan.size_bytes(), guard || self.debug);
        let demand = Demand {
            session,
            requested_bytes: bytes,
            block_bytes: block_bytes(bytes, guarded),
            alignment: alignment.max(plan.alignment()).max(64),
            paid_bytes: 0,
        };
        let result = self.call(|pool| pool.bind(session, &plan, options));
        let after = self.pool.stats();
        if result.is_err() {
            self.rolled_back_bytes += after.high_water_bytes - self.before.0.high_water_bytes;
        }
        let binding = self.judge(&demand, result)?;
        let mut rental = self.new_rental(Kind::Binding, Some(binding), &demand, bytes);
        // How far each buffer lies from its place in the plan.
        let mut shifts = Vec::new();
        for (index, buffer) in plan.buffers().iter().enumerate() {
            let span = self.pool.buffer(binding, &plan, index).unwrap();
            let (range, offset) = (self.pool.range(span).unwrap(), buffer.offset?);
            assert_eq!(len(&range), buffer.size_bytes);
            if !range.is_empty() || bytes == 0 {
                assert_eq!(range.start % demand.alignment, offset % demand.alignment);
                shifts.push((offset, range.start.wrapping_sub(offset)));
            }
            let zeroed = extras.is_some_and(|extras| extras.zeroed);
            rental.data.push(self.first_use(Some(span), range, zeroed));
        }
        assert!(
            self.pool
                .buffer(binding, &plan, plan.buffers().len())
                .is_err()
        );
        let is_whole = after.used_bytes - self.before.0.used_bytes == demand.block_bytes
            && after.live_bytes - self.before.0.live_bytes == bytes
            && shifts.iter().all(|&(_, shift)| shift == shifts[0].1);
        let whole = 0..bytes;
        let pieces = if is_whole { &[whole] } else { plan.pieces() };
        let padded = |piece: &Range<u64>| piece.end.next_multiple_of(64).min(bytes) - piece.start;
        rental.bytes = pieces.iter().map(padded).sum();
        for piece in pieces {
            let (_, shift) = shifts.iter().find(|&&(at, _)| at >= piece.start).unwrap();
            let data = shift.wrapping_add(piece.start)..shift.wrapping_add(piece.end);
            rental.take_block(data, guarded);
        }
        self.tally.split_bindings += u32::from(pieces.len() > 1);
        self.admit(rental);
        Some(())
    }

    pub(super) fn region(&mut self, owner: Pick, size: Size, extras: Option<Extras>) -> Option<()> {
        let (session, bytes) = (self.session(owner), self.bytes(size));
        let (options, alignment, guard) = self.options(extras);
        let (held_bytes, guarded) = (bytes.next_multiple_of(SLOT_BYTES), guard || self.debug);
        let demand = Demand {
            session,
            requested_bytes: bytes,
            block_bytes: block_bytes(held_bytes, guarded),
            alignment: alignment.max(SLOT_BYTES),
            paid_bytes: 0,
        };
        let result = self.call(|pool| pool.region(session, bytes, options));
        let handle = self.judge(&demand, result)?;
        let range = self.pool.range(handle).unwrap();
        let (start, free) = (range.start, range.start..range.start + held_bytes);
        assert_eq!((start % demand.alignment, len(&range)), (0, bytes));
        self.first_use(None, free.clone(), extras.is_some_and(|e| e.zeroed));
        let mut rental = self.new_rental(Kind::Region, Some(handle), &demand, bytes);
        rental.take_block(free.clone(), guarded);
        rental.room = Some(Room {
            start,
            free,
            is_held_back: false,
        });
        self.admit(rental);
        Some(())
    }

    pub(super) fn item(
        &mut self,
        which: Pick,
        end: End,
        size: Size,
        extras: Option<Extras>,
    ) -> Option<()> {
        let index = self.pick_rental(which, |rental| rental.kind == Kind::Region)?;
        let (handle, mut room) = (
            self.rentals[index].handle?,
            self.rentals[index].room.clone()?,
        );
        let bytes = size.bytes(self.size_bits.saturating_sub(3), len(&room.free));
        let (options, alignment, guard) = self.options(extras);
        let alignment = alignment.max(SLOT_BYTES);
        let (lead, slot_bytes) = match guard {
            true => (GUARD_BYTES, block_bytes(bytes, true)),
            false => (0, (bytes + SPARE_BYTES).next_multiple_of(SLOT_BYTES)),
        };
        let expected = match end {
            End::Dynamic => (room.free.start + lead).next_multiple_of(alignment),
            End::Static => {
                (room.free.end + lead).saturating_sub(slot_bytes) / alignment * alignment
            }
        };
        let fits =
            expected >= room.free.start + lead && expected - lead + slot_bytes <= room.free.end;
        let result = self.call(|pool| match end {
            End::Dynamic => pool.dynamic_item(handle, bytes, options),
            End::Static => pool.static_item(handle, bytes, options),
        });
        let span = match result {
            Ok(span) => span,
            Err(Error::OutOfMemory(shortage)) if shortage.limit == Limit::Bookkeeping => {
                self.tally.bookkeeping_refusals += 1;
                assert!(take_refusal(), "the bookkeeping had room");
                return None;
            }
            Err(Error::OutOfMemory(shortage)) if shortage.limit == Limit::Region => {
                assert!(!fits, "the region had room");
                assert!(room.is_held_back || shortage.largest_free_bytes == len(&room.free));
                return None;
            }
            Err(error) => panic!("{error}"),
        };
        let range = self.pool.range(span).unwrap();
        let slot = range.start - lead..range.start - lead + slot_bytes;
        assert_eq!((range.start % alignment, len(&range)), (0, bytes));
        assert!(room.is_held_back || (fits && range.start == expected));
        assert!(room.start <= slot.start && slot.end <= room.free.end);
        for other in &self.rentals[index].data {
            assert!(other.range.end + SPARE_BYTES <= slot.start || slot.end <= other.range.start);
        }
        match end {
            End::Dynamic => (room.free.start, room.is_held_back) = (slot.end, false),
            End::Static => room.free = room.free.start.min(slot.start)..slot.start,
        }
        if guard || self.debug {
            let guards = [Guards {
                sides: [slot.start..range.start, range.end + SPARE_BYTES..slot.end],
                data: range.clone(),
                of_item: Some(end),
            }];
            self.assert_armed(&guards);
            self.rentals[index].guards.extend(guards);
        }
        // A vector kernel runs over, and may.
        self.first_use(None, range.end..range.end + SPARE_BYTES, false);
        let mut data = self.first_use(Some(span), range, extras.is_some_and(|e| e.zeroed));
        data.is_dynamic = end == End::Dynamic;
        self.rentals[index].data.push(data);
        self.rentals[index].room = Some(room);
        Some(())
    }

    pub(super) fn reset_dynamic(&mut self, which: Pick) -> Option<()> {
        let index = self.pick_rental(which, |rental| rental.kind == Kind::Region)?;
        let rental = &mut self.rentals[index];
        let is_dynamic = |guards: &mut Guards| guards.of_item == Some(End::Dynamic);
        let guards: Vec<_> = rental.guards.extract_if(.., is_dynamic).collect();
        let (handle, damage) = (rental.handle?, self.damage_in(&guards));
        let result = self.call(|pool| pool.reset_dynamic(handle));
        self.expect_damage(result, damage.as_slice());

        let rental = &mut self.rentals[index];
        let dynamic = rental.data.iter_mut().filter(|data| data.is_dynamic);
        (self.dead.spans).extend(dynamic.filter_map(|data| data.span.take()));
        let is_pinned = |tag| self.pins.iter().any(|pin| pin.tag == tag);
        rental
            .data
            .retain(|data| !data.is_dynamic || is_pinned(data.tag));
        let room = rental.room.as_mut()?;
        room.is_held_back = rental.data.iter().any(|data| data.is_dynamic);
        if !room.is_held_back {
            room.free.start = room.start;
            let contents = &self.pool.memory().contents;
            let is_poisoned = |guards: &Guards| contents.holds(guards.data.clone(), POISON);
            assert!(!self.debug || guards.iter().all(is_poisoned));
        }
        Some(())
    }
}
