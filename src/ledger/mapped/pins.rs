//! Pinning mapped bytes, which makes them resident.

use super::MappingId;
use crate::{
    Error, Limit, Memory,
    blocks::{Id, NIL, to_bytes, to_granules},
    ledger::{Kind, Ledger, record::Record, session::LIMBO},
};

impl<M: Memory> Ledger<M> {
    /// Pins a live mapping, and returns its block. Unless the mapping [is
    /// resident](Self::is_resident), the caller must fill the block and call [`Self::mark_filled`],
    /// or else unpin it.
    pub(crate) fn pin_mapped(&mut self, id: MappingId) -> Result<Id, Error> {
        let mapping = &self.mappings.table[id];
        let (session, bytes, mut block) = (mapping.session, mapping.bytes, mapping.block);
        if self.is_mapping_pinned(id) {
            return self.pin(block).map(|()| block);
        }
        let size = to_granules(bytes).ok_or_else(|| self.shortage(Limit::Pool, bytes))?;
        self.check_cap(session, to_bytes(size), bytes)?;
        self.respect_reservations(session, to_bytes(size), bytes)?;
        if block == NIL {
            let is_deserving;
            (block, is_deserving) =
                (self.place_mapped(id, size)).map_err(|why| self.no_room(why, bytes))?;
            self.heap[block].data = Record::new(Kind::Mapped, bytes, id, false);
            self.mappings.table[id].block = block;
            self.note_edge(block);
            self.mappings.note_use(id, is_deserving);
        } else {
            self.mappings.set_evictable(id, size, false);
            self.mappings.note_use(id, true);
            self.mappings.table[id].displacements = 0;
        }
        self.heap[block].data.pins = 1;
        self.set_charged(id, true);
        self.review_crowding(0);
        if self.sessions.0[session].reserve_bytes == 0 {
            let mappings = &mut self.mappings;
            mappings.peak_pinned_size = mappings.peak_pinned_size.max(mappings.pinned_size);
        }
        Ok(block)
    }

    /// What a new reservation must leave free, so that admitted requests can still pin the weights
    /// that they share: the most that was pinned at once, and an eighth of the pool for pins that
    /// have not been seen yet. The first reservation leaves nothing, or it might wait for ever.
    pub(in crate::ledger) fn room_kept_for_pins(&self) -> u64 {
        if self.reservations.bytes == 0 {
            return 0;
        }
        let mappings = &self.mappings;
        let unseen_bytes = mappings
            .wanted_bytes
            .min(to_bytes(self.heap.max_size()) / 8);
        (to_bytes(mappings.peak_pinned_size).max(unseen_bytes))
            .saturating_sub(to_bytes(mappings.pinned_size))
    }

    pub(crate) fn is_mapping_pinned(&self, id: MappingId) -> bool {
        let block = self.mappings.table.get(id).map_or(NIL, |it| it.block);
        block != NIL && self.heap[block].data.pins > 0
    }

    /// The block of a pinned mapping now holds the file's bytes.
    pub(crate) fn mark_filled(&mut self, id: MappingId) {
        let checksum = self.checksum(id);
        let mapping = &mut self.mappings.table[id];
        (mapping.is_filled, mapping.checksum) = (true, checksum);
    }

    /// Ends a pin. `was_used` is false if the bytes were only read ahead. It returns `false` if
    /// `debug` finds that they were written to; the next pin then reads them again.
    #[must_use]
    pub(crate) fn unpin_mapped(&mut self, id: MappingId, was_used: bool) -> bool {
        let mapping = &self.mappings.table[id];
        let is_intact = !mapping.is_filled || mapping.checksum == self.checksum(id);
        let mapping = &mut self.mappings.table[id];
        mapping.is_filled &= is_intact;
        let (block, is_filled, is_live) = (mapping.block, mapping.is_filled, mapping.is_live);
        self.heap[block].data.pins -= 1;
        if self.heap[block].data.pins > 0 {
            return is_intact;
        }
        self.set_charged(id, false);
        if is_filled && is_live {
            self.mappings.note_end_of_use(id, was_used);
            (self.mappings).set_evictable(id, self.heap[block].size(), true);
        } else {
            self.drop_block(id);
        }
        if !is_live {
            self.forget_mapping(id);
        }
        is_intact
    }

    /// Takes a pinned mapping that was released off its session's accounts.
    pub(super) fn orphan(&mut self, id: MappingId) {
        let session = self.mappings.table[id].session;
        let unspent_bytes = self.unspent_bytes(session);
        self.set_charged(id, false);
        self.mappings.table[id].session = LIMBO;
        self.set_charged(id, true);
        self.limit_unspent(session, unspent_bytes);
    }

    /// Pinned bytes use up their session's budget and reservation, as a rental does.
    fn set_charged(&mut self, id: MappingId, is_charged: bool) {
        let mappings = &mut self.mappings;
        let (session, block) = (mappings.table[id].session, mappings.table[id].block);
        let (tenant, owner) = (
            &mut mappings.tenants[session as usize],
            &mut self.sessions.0[session],
        );
        let size = self.heap[block].size();
        self.heap[block].data.session = session;
        self.reservations.unspent_bytes -= owner.unspent_bytes();
        if is_charged {
            owner.used_bytes += to_bytes(size);
            tenant.pinned_size += size;
            mappings.pinned_size += size;
        } else {
            owner.used_bytes -= to_bytes(size);
            tenant.pinned_size -= size;
            mappings.pinned_size -= size;
        }
        self.reservations.unspent_bytes += owner.unspent_bytes();
    }

    /// 0 without `debug`. Each step is one to one, so a change to one word always shows.
    fn checksum(&self, id: MappingId) -> u64 {
        const CHUNK_BYTES: usize = 2048;
        if !self.debug {
            return 0;
        }
        let (range, mut sum) = (self.mapped_range(id), 0_u64);
        for start in range.clone().step_by(CHUNK_BYTES) {
            let mut chunk = [0; CHUNK_BYTES];
            let len = (range.end - start).min(CHUNK_BYTES as u64) as usize;
            self.memory.read(start, &mut chunk[..len]);
            for word in chunk.as_chunks().0 {
                sum = (sum ^ u64::from_le_bytes(*word)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
                sum ^= sum >> 32;
            }
        }
        sum
    }
}
