//! Contiguous groups: one run of the heap, whose members are released one by one.
//!
//! Each member owns an extent of the run, exact to the byte. The run is cut into pieces, which are
//! ordinary blocks, at the granule boundaries around every extent. Packed members can share a
//! piece, so a piece counts its users and goes back to the heap with the last.

use core::ops::Range;

use super::{
    Kind, Ledger, SessionId,
    guard::{GUARD_BYTES, guarded_bytes},
    record::{Extra, Record},
    rent::checked_alignment,
};
use crate::{
    Error, Limit, Member, Memory,
    blocks::{GRANULE_BYTES, Id, NIL, Need, to_bytes, to_granules},
};

pub(super) struct Extent {
    /// The member's guards, data and the padding up to the next member.
    pub(super) range: Range<u64>,
    pub(super) data_offset: u64,
    /// [`NIL`] if the range is empty.
    first_piece: Id,
}

/// Lays members out in order. Positions count from [`Self::origin`] below the first member's data.
#[derive(Clone, Copy)]
struct Layout {
    /// A multiple of every member's alignment, with room below it for a guard.
    origin: u64,
    debug: bool,
}

impl Layout {
    /// The start of the member's extent and of its data, and the end of what it needs. `debug`
    /// guards the run's two ends and the padding, which leaves the members where they would be.
    fn place(self, member: &Member, previous_end: Option<u64>) -> Option<[u64; 3]> {
        let has_front_guard = member.guard || (self.debug && previous_end.is_none());
        let lead_bytes = if has_front_guard { GUARD_BYTES } else { 0 };
        let data = match previous_end {
            Some(end) => end
                .checked_add(lead_bytes)?
                .checked_next_multiple_of(member.alignment)?,
            None => self.origin,
        };
        let held_bytes = match member.guard {
            true => guarded_bytes(member.bytes)? - GUARD_BYTES,
            false => member.bytes,
        };
        Some([data - lead_bytes, data, data.checked_add(held_bytes)?])
    }

    fn run(self, members: &[Member]) -> Option<Range<u64>> {
        let [start, _, mut end] = self.place(members.first()?, None)?;
        for member in &members[1..] {
            end = self.place(member, Some(end))?[2];
        }
        let has_outer_guard = self.debug && !members.last()?.guard;
        Some(start..end.checked_add(if has_outer_guard { GUARD_BYTES } else { 0 })?)
    }
}

impl<M: Memory> Ledger<M> {
    /// Rents all of `members` or none, and calls `rented` with each one's id and serial number.
    pub(crate) fn rent_group(
        &mut self,
        session: SessionId,
        members: &[Member],
        mut rented: impl FnMut(Id, u64),
    ) -> Result<(), Error> {
        if members.is_empty() {
            return Ok(());
        }
        let (mut alignment, mut requested_bytes) = (GRANULE_BYTES, 0_u64);
        for member in members {
            alignment = alignment.max(checked_alignment(member.alignment)?);
            requested_bytes = requested_bytes.saturating_add(member.bytes);
        }
        let layout = Layout {
            origin: alignment.max(GUARD_BYTES),
            debug: self.debug,
        };
        let (run, size) = (layout.run(members))
            .and_then(|run| Some((run.clone(), to_granules(run.end - run.start)?)))
            .ok_or_else(|| self.shortage(Limit::Pool, requested_bytes))?;
        self.check_charge(session, members.len(), to_bytes(size), requested_bytes)?;
        let need = Need {
            size,
            align: (alignment / GRANULE_BYTES) as u32,
            skew: ((layout.origin - run.start) / GRANULE_BYTES) as u32,
        };
        // A record and at most two cuts for each member, and what carving itself takes.
        let mut piece = (self.extras.reserve(members.len()))
            .and_then(|()| self.heap.reserve(3 * members.len() + 8))
            .and_then(|()| self.carve(need))
            .map_err(|why| self.no_room(why, requested_bytes))?;
        self.heap[piece].data.count = 0;

        let block = self.block_range(piece);
        let absolute = |position: u64| block.start + (position - run.start);
        let mut place = layout.place(&members[0], None);
        for (index, member) in members.iter().enumerate() {
            let Some([start, data, end]) = place else {
                break;
            };
            place = (members.get(index + 1)).and_then(|next| layout.place(next, Some(end)));
            let range = absolute(start)..place.map_or(block.end, |[next, ..]| absolute(next));
            let first_piece = self.claim_pieces(&mut piece, &range);
            let charge_bytes = range.end - range.start;
            let extra = self.extras.insert(Extra::Member(Extent {
                range,
                data_offset: absolute(data),
                first_piece,
            }));
            let id = self.heap.take_record();
            let record = Record::new(
                Kind::Member,
                member.bytes,
                extra,
                member.guard || self.debug,
            );
            self.enter(id, session, record, charge_bytes);
            self.arm_guards(id);
            rented(id, self.serial);
        }
        Ok(())
    }

    /// Counts a member in the pieces under `range`, and returns the first. `piece` is the one that
    /// holds `range.start`, and afterwards the one that holds `range.end`.
    fn claim_pieces(&mut self, piece: &mut Id, range: &Range<u64>) -> Id {
        if range.is_empty() {
            return NIL;
        }
        let first = *piece;
        let whole_end = (range.end / GRANULE_BYTES) as u32;
        while self.heap[*piece].start() < whole_end {
            let claimed = *piece;
            self.cut_piece(claimed, whole_end);
            self.heap[claimed].data.count += 1;
            *piece = self.heap[claimed].above();
            // The piece above may belong to someone else, or be the top of the heap.
            if to_bytes(self.heap[claimed].end()) == range.end {
                return first;
            }
        }
        // The range ends inside a granule, which the next member shares.
        self.cut_piece(*piece, whole_end + 1);
        self.heap[*piece].data.count += 1;
        first
    }

    /// Makes the piece end at the granule `end`, if it reaches further.
    fn cut_piece(&mut self, piece: Id, end: u32) {
        let node = &self.heap[piece];
        if node.end() > end {
            let rest = self.heap.split(piece, end - node.start());
            self.heap[rest].data.count = 0;
        }
    }

    pub(super) fn return_member(&mut self, id: Id, extent: &Extent) {
        self.heap.return_record(id);
        let mut piece = extent.first_piece;
        while piece != NIL {
            let block = self.block_range(piece);
            let next = if block.end < extent.range.end {
                self.heap[piece].above()
            } else {
                NIL
            };
            self.heap[piece].data.count -= 1;
            if self.heap[piece].data.count == 0 {
                self.free_block(piece);
            } else if !self.debug {
                // `clear_idle` sees whole blocks only, so these few bytes are cleared now.
                let ours = block.start.max(extent.range.start)..block.end.min(extent.range.end);
                self.memory.fill(ours, 0);
            }
            piece = next;
        }
    }
}
