//! Bindings: the memory of a whole plan, as one block or else as its pieces in separate holes.

use alloc::vec::Vec;
use core::ops::Range;

use super::{
    Kind, Ledger, SessionId,
    record::{Extra, Record},
    rent::{checked_alignment, request_for},
};
use crate::{
    Error, Limit, Memory, RentOptions,
    blocks::{GRANULE_BYTES, Id, NIL, Need, NoRoom, to_bytes},
};

/// One block, holding the plan's bytes from `plan_offset` on.
#[derive(Clone, Copy)]
struct Placed {
    plan_offset: u64,
    bytes: u64,
    block: Id,
}

/// Ordered by `plan_offset`, and never empty.
pub(super) struct Binding(Vec<Placed>);

impl Binding {
    pub(super) fn block(&self, index: usize) -> Option<Id> {
        Some(self.0.get(index)?.block)
    }
}

/// A block for each piece. Pieces that share a granule stay together.
fn parts_of(pieces: &[Range<u64>]) -> Result<Vec<Placed>, NoRoom> {
    let mut parts: Vec<Placed> = Vec::new();
    parts
        .try_reserve_exact(pieces.len())
        .map_err(|_| NoRoom::Bookkeeping)?;
    for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
        let plan_offset = piece.start - piece.start % GRANULE_BYTES;
        match parts.last_mut() {
            Some(last) if plan_offset < last.plan_offset + last.bytes => {
                last.bytes = piece.end.saturating_sub(last.plan_offset).max(last.bytes);
            }
            _ => parts.push(Placed {
                plan_offset,
                bytes: piece.end - plan_offset,
                block: NIL,
            }),
        }
    }
    Ok(parts)
}

impl<M: Memory> Ledger<M> {
    /// `pieces` are those of a verified plan of `bytes`: sorted, disjoint and inside it.
    pub(crate) fn bind(
        &mut self,
        session: SessionId,
        bytes: u64,
        pieces: &[Range<u64>],
        options: RentOptions,
    ) -> Result<Id, Error> {
        let alignment = checked_alignment(options.alignment.unwrap_or(GRANULE_BYTES))?;
        let guarded = options.guard || self.debug;
        // The plan's offsets keep their remainder by the alignment, wherever a part lands.
        let request_of = |part: &Placed| {
            let need = request_for(part.bytes, alignment, guarded)?;
            let remainder = ((part.plan_offset % alignment) / GRANULE_BYTES) as u32;
            let skew = need.skew.wrapping_sub(remainder) & (need.align - 1);
            Some(Need { skew, ..need })
        };
        let whole = Placed {
            plan_offset: 0,
            bytes,
            block: NIL,
        };
        let need = request_of(&whole).ok_or_else(|| self.shortage(Limit::Pool, bytes))?;
        self.check_charge(session, 1, to_bytes(need.size), bytes)?;
        let mut parts = Vec::new();
        (parts.try_reserve_exact(1).map_err(|_| NoRoom::Bookkeeping))
            .and_then(|()| self.extras.reserve(1))
            .and_then(|()| self.heap.reserve(1))
            .map_err(|why| self.no_room(why, bytes))?;
        parts.push(whole);

        let zeroing_end = self.zeroing_end(options);
        let id = self.heap.take_record();
        let mut placed = self.place_parts(session, &mut parts, request_of);
        if placed == Err(NoRoom::Heap) && pieces.iter().any(|piece| !piece.is_empty()) {
            placed = parts_of(pieces).and_then(|separate| {
                parts = separate;
                self.place_parts(session, &mut parts, request_of)
            });
        }
        let charge_bytes = placed.map_err(|why| {
            self.heap.return_record(id);
            self.no_room(why, bytes)
        })?;
        for part in &parts {
            self.heap[part.block].data = Record::new(Kind::Tensor, part.bytes, 0, guarded);
        }
        // A piece counts with its padding, but whole granules between pieces get no block.
        let placed_bytes = (parts.iter())
            .map(|part| {
                part.bytes
                    .next_multiple_of(GRANULE_BYTES)
                    .min(bytes.saturating_sub(part.plan_offset))
            })
            .sum();
        let extra = self.extras.insert(Extra::Binding(Binding(parts)));
        self.enter(
            id,
            session,
            Record::new(Kind::Binding, placed_bytes, extra, guarded),
            charge_bytes,
        );
        self.prepare(id, zeroing_end);
        Ok(id)
    }

    /// Carves a block for every part, largest first, or none. Returns their cost.
    fn place_parts(
        &mut self,
        session: SessionId,
        parts: &mut [Placed],
        request_of: impl Fn(&Placed) -> Option<Need>,
    ) -> Result<u64, NoRoom> {
        let mut charge_bytes = 0_u64;
        for part in parts.iter() {
            charge_bytes += to_bytes(request_of(part).ok_or(NoRoom::Heap)?.size);
        }
        // Refusing here keeps a hopeless attempt from growing the memory.
        if charge_bytes > self.room_bytes() || self.check_budget(session, charge_bytes, 0).is_err()
        {
            return Err(NoRoom::Heap);
        }
        let sort_by =
            |parts: &mut [Placed], key: fn(&Placed) -> u64| parts.sort_unstable_by_key(key);
        sort_by(parts, |part| !part.bytes);
        for index in 0..parts.len() {
            match request_of(&parts[index]).map_or(Err(NoRoom::Heap), |need| self.carve(need)) {
                Ok(block) => parts[index].block = block,
                Err(why) => {
                    parts[..index]
                        .iter()
                        .for_each(|part| self.free_block(part.block));
                    return Err(why);
                }
            }
        }
        sort_by(parts, |part| part.plan_offset);
        Ok(charge_bytes)
    }

    /// Where `bytes` at `plan_offset` are in the memory, if they lie inside one of the blocks.
    /// Empty buffers lie in no piece, and get the first block's start.
    pub(crate) fn bound_offset(&self, id: Id, plan_offset: u64, bytes: u64) -> Option<u64> {
        let Extra::Binding(Binding(parts)) = self.extra(id) else {
            return None;
        };
        let after = parts.partition_point(|part| part.plan_offset <= plan_offset);
        let inside = parts[..after].last().and_then(|part| {
            let skipped = plan_offset - part.plan_offset;
            (skipped.checked_add(bytes)? <= part.bytes).then(|| self.offset(part.block) + skipped)
        });
        inside.or_else(|| (bytes == 0).then(|| self.offset(parts[0].block)))
    }

    pub(super) fn return_binding(&mut self, id: Id, binding: &Binding) {
        self.heap.return_record(id);
        binding
            .0
            .iter()
            .for_each(|part| self.free_block(part.block));
    }
}
