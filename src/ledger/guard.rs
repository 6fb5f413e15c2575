//! Guards: known bytes around a rental's data, checked when it is released.

use core::ops::Range;

use super::{
    Ledger,
    record::{Extra, Record},
};
use crate::{
    Damage, Error, Memory,
    blocks::{GRANULE_BYTES, Id},
};

pub(super) const GUARD_BYTES: u64 = 512;
pub(super) const GUARD_GRANULES: u32 = (GUARD_BYTES / GRANULE_BYTES) as u32;

/// Neither is a byte that common values (0, -1, small integers, 1.0) are made of.
const GUARD_BYTE: u8 = 0xFD;
pub(super) const POISON_BYTE: u8 = 0xDD;

/// What `bytes` of data take with a guard on each side.
pub(super) fn guarded_bytes(bytes: u64) -> Option<u64> {
    (bytes.checked_next_multiple_of(GUARD_BYTES)?).checked_add(2 * GUARD_BYTES)
}

/// Some data, and the guards before and after it.
#[derive(Clone)]
pub(super) struct Guarded {
    pub(super) data: Range<u64>,
    pub(super) guards: [Range<u64>; 2],
}

impl Guarded {
    /// All of `stretch` that is not `data` is guard.
    pub(super) fn within(stretch: Range<u64>, data: Range<u64>) -> Self {
        let guards = [stretch.start..data.start, data.end..stretch.end];
        Self { data, guards }
    }

    pub(super) fn arm(&self, memory: &mut impl Memory) {
        for guard in &self.guards {
            memory.fill(guard.clone(), GUARD_BYTE);
        }
    }

    pub(super) fn first_damage(&self, memory: &impl Memory, id: Id) -> Option<Damage> {
        let mut buffer = [GUARD_BYTE; GUARD_BYTES as usize];
        for guard in &self.guards {
            for start in guard.clone().step_by(buffer.len()) {
                let chunk = &mut buffer[..(guard.end - start).min(GUARD_BYTES) as usize];
                memory.read(start, chunk);
                if let Some(index) = chunk.iter().position(|&byte| byte != GUARD_BYTE) {
                    return Some(Damage {
                        rental_offset: self.data.start,
                        rental_bytes: self.data.end - self.data.start,
                        offset: (start + index as u64) as i64 - self.data.start as i64,
                        id,
                    });
                }
            }
        }
        None
    }
}

impl<M: Memory> Ledger<M> {
    pub(super) fn arm_guards(&mut self, id: Id) {
        if self.heap[id].data.is_guarded() {
            self.fill_stretches(id, GUARD_BYTE, |stretch, data| {
                Guarded::within(stretch, data).guards
            });
        }
    }

    pub(super) fn first_damage(&self, id: Id) -> Option<Damage> {
        if let Extra::Region(region) = self.extra(id)
            && let Some(damage) = region.first_damage(&self.memory, id)
        {
            return Some(damage);
        }
        if !self.heap[id].data.is_guarded() {
            return None;
        }
        self.stretches(id).find_map(|(stretch, data)| {
            Guarded::within(stretch, data).first_damage(&self.memory, id)
        })
    }

    /// Keeps any damage for [`Self::damage_found`], so that the release can finish first.
    pub(super) fn check_guards(&mut self, id: Id) {
        if self.heap[id].data.flags & Record::REPORTED == 0
            && let Some(damage) = self.first_damage(id)
        {
            self.heap[id].data.flags |= Record::REPORTED;
            self.damage.get_or_insert(damage);
        }
    }

    pub(super) fn damage_found(&mut self) -> Result<(), Error> {
        (self.damage.take()).map_or(Ok(()), |damage| Err(Error::GuardCorrupted(damage)))
    }
}
