//! Regions: one block, filled from both ends by bumping a pointer.
//!
//! ```text
//!  start      bottom                 top        end
//!    | dynamic → |        free        | ← static |
//! ```

use alloc::vec::Vec;
use core::ops::Range;

use super::{
    Kind, Ledger, SessionId,
    guard::{GUARD_BYTES, Guarded, POISON_BYTE, guarded_bytes},
    record::{Extra, Record},
    rent::{checked_alignment, request_for},
};
use crate::{
    Damage, Error, Limit, Memory, RentOptions, Shortage,
    blocks::{Id, to_bytes},
};

/// Items start at, and take, multiples of this.
const SLOT_BYTES: u64 = 512;

/// Follow every item's data, so that a vector kernel may run over by this much.
const SPARE_BYTES: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Dynamic = 0,
    Static = 1,
}

pub(super) struct Region {
    /// The bytes that items can take: what was asked for, rounded up to whole slots.
    pub(super) range: Range<u64>,
    /// The room that is left, from the dynamic items up to the static ones.
    pub(super) free: Range<u64>,
    /// How often the dynamic end was reset.
    epoch: u64,
    /// The items that have guards, by [`End`].
    guarded: [Vec<Guarded>; 2],
    /// Pins on dynamic items, and the end of the highest such item: a reset stops there.
    dynamic_pins: u32,
    pinned_end: u64,
    /// Where the last reset stopped.
    reset_end: u64,
}

impl Region {
    pub(super) fn first_damage(&self, memory: &impl Memory, id: Id) -> Option<Damage> {
        (self.guarded.iter().flatten()).find_map(|item| item.first_damage(memory, id))
    }

    /// Where `slot_bytes` would start, if the byte `lead_bytes` into them is to be aligned.
    fn slot_start(
        &self,
        end: End,
        slot_bytes: u64,
        lead_bytes: u64,
        alignment: u64,
    ) -> Option<u64> {
        let data = match end {
            End::Dynamic => (self.free.start + lead_bytes).next_multiple_of(alignment),
            End::Static => (self.free.end.checked_sub(slot_bytes)? + lead_bytes) & !(alignment - 1),
        };
        let start = data.checked_sub(lead_bytes)?;
        (start >= self.free.start && start.checked_add(slot_bytes)? <= self.free.end)
            .then_some(start)
    }

    fn shortage(&self, limit: Limit, requested_bytes: u64) -> Error {
        let (max_bytes, free_bytes) = (
            self.range.end - self.range.start,
            self.free.end - self.free.start,
        );
        Error::OutOfMemory(Shortage {
            limit,
            requested_bytes,
            live_bytes: max_bytes - free_bytes,
            largest_free_bytes: free_bytes,
            max_bytes,
        })
    }
}

const NOT_A_REGION: Error = Error::InvalidArgument("the rental is not a region");

impl<M: Memory> Ledger<M> {
    pub(crate) fn rent_region(
        &mut self,
        session: SessionId,
        bytes: u64,
        options: RentOptions,
    ) -> Result<Id, Error> {
        let alignment = checked_alignment(options.alignment.unwrap_or(SLOT_BYTES))?.max(SLOT_BYTES);
        let guarded = options.guard || self.debug;
        let (held_bytes, need) = (bytes.checked_next_multiple_of(SLOT_BYTES))
            .and_then(|held| Some((held, request_for(held, alignment, guarded)?)))
            .ok_or_else(|| self.shortage(Limit::Pool, bytes))?;
        self.check_charge(session, 1, to_bytes(need.size), bytes)?;
        let zeroing_end = self.zeroing_end(options);
        let id = (self.extras.reserve(1))
            .and_then(|()| self.carve(need))
            .map_err(|why| self.no_room(why, bytes))?;
        let start = to_bytes(self.heap[id].start() + need.skew);
        let extra = self.extras.insert(Extra::Region(Region {
            range: start..start + held_bytes,
            free: start..start + held_bytes,
            epoch: 0,
            guarded: [Vec::new(), Vec::new()],
            dynamic_pins: 0,
            pinned_end: start,
            reset_end: start,
        }));
        let record = Record::new(Kind::Region, bytes, extra, guarded);
        self.enter(id, session, record, to_bytes(need.size));
        self.prepare(id, zeroing_end);
        Ok(id)
    }

    #[inline(always)]
    fn region_mut(&mut self, id: Id) -> Option<(&mut Region, &mut M)> {
        let record = &self.heap[id].data;
        if record.kind == Kind::Region
            && let Extra::Region(region) = &mut self.extras[record.extra_index()]
        {
            return Some((region, &mut self.memory));
        }
        None
    }

    /// The offset of a dynamic item with default options. On `None`, call [`Self::rent_item`].
    #[inline(always)]
    pub(crate) fn rent_dynamic_quickly(&mut self, id: Id, bytes: u32) -> Option<u64> {
        let debug = self.debug;
        let (region, _) = self.region_mut(id).filter(|_| !debug)?;
        let start = region.free.start;
        let end = start + (u64::from(bytes) + SPARE_BYTES).next_multiple_of(SLOT_BYTES);
        (end <= region.free.end).then(|| {
            region.free.start = end;
            start
        })
    }

    /// Returns the offset of the item's data.
    #[inline(never)]
    pub(crate) fn rent_item(
        &mut self,
        id: Id,
        end: End,
        bytes: u64,
        options: RentOptions,
    ) -> Result<u64, Error> {
        let alignment = checked_alignment(options.alignment.unwrap_or(SLOT_BYTES))?.max(SLOT_BYTES);
        // `debug` guards the padding that an item has anyway, so that the layout stays the same.
        let has_guards = options.guard || self.debug;
        let (region, memory) = self.region_mut(id).ok_or(NOT_A_REGION)?;
        let (slot_bytes, lead_bytes) = match options.guard {
            true => (guarded_bytes(bytes), GUARD_BYTES),
            false => (
                bytes
                    .saturating_add(SPARE_BYTES)
                    .checked_next_multiple_of(SLOT_BYTES),
                0,
            ),
        };
        let slot = slot_bytes
            .and_then(|len| {
                region
                    .slot_start(end, len, lead_bytes, alignment)
                    .map(|start| start..start + len)
            })
            .ok_or_else(|| region.shortage(Limit::Region, bytes))?;
        let data = slot.start + lead_bytes..slot.start + lead_bytes + bytes;
        if has_guards {
            if region.guarded[end as usize].try_reserve(1).is_err() {
                return Err(region.shortage(Limit::Bookkeeping, bytes));
            }
            let item = Guarded {
                guards: [slot.start..data.start, data.end + SPARE_BYTES..slot.end],
                data: data.clone(),
            };
            item.arm(memory);
            region.guarded[end as usize].push(item);
        }
        match end {
            End::Dynamic => region.free.start = slot.end,
            End::Static => region.free.end = slot.start,
        }
        if options.zeroed {
            memory.fill(data.clone(), 0);
        }
        Ok(data.start)
    }

    pub(crate) fn region_epoch(&self, id: Id) -> Option<u64> {
        match self.extra(id) {
            Extra::Region(region) => Some(region.epoch),
            _ => None,
        }
    }

    pub(crate) fn reset_dynamic(&mut self, id: Id) -> Result<(), Error> {
        let debug = self.debug;
        let (region, memory) = self.region_mut(id).ok_or(NOT_A_REGION)?;
        let guarded = &mut region.guarded[End::Dynamic as usize];
        let damage = guarded
            .iter()
            .find_map(|item| item.first_damage(memory, id));
        guarded.clear();
        if debug {
            memory.fill(region.pinned_end..region.free.start, POISON_BYTE);
        }
        (region.free.start, region.reset_end) = (region.pinned_end, region.pinned_end);
        region.epoch += 1;
        damage.map_or(Ok(()), |damage| Err(Error::GuardCorrupted(damage)))
    }

    /// Pins a region, and keeps resets from reusing the dynamic item whose data ends at `data_end`.
    pub(crate) fn pin_dynamic(&mut self, id: Id, data_end: u64) -> Result<(), Error> {
        self.region_mut(id).ok_or(NOT_A_REGION)?;
        self.pin(id)?;
        if let Some((region, _)) = self.region_mut(id) {
            let slot_end = data_end.saturating_add(SPARE_BYTES).min(region.free.start);
            region.dynamic_pins += 1;
            region.pinned_end = region.pinned_end.max(slot_end.next_multiple_of(SLOT_BYTES));
        }
        Ok(())
    }

    pub(crate) fn unpin_dynamic(&mut self, id: Id) -> Result<(), Error> {
        if let Some((region, _)) = self.region_mut(id) {
            region.dynamic_pins = region.dynamic_pins.saturating_sub(1);
            if region.dynamic_pins == 0 {
                region.pinned_end = region.range.start;
                if region.free.start == region.reset_end {
                    // No item was made since the reset, so it can finish now.
                    (region.free.start, region.reset_end) =
                        (region.range.start, region.range.start);
                }
            }
        }
        self.unpin(id)
    }
}
