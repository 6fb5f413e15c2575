//! The verifier. It judges the solver's plans, so it uses none of the solver's code or reductions:
//! it sweeps through time with the buffers exactly as they were given.

use alloc::vec::Vec;

use super::table::{self, time_key};
use super::{Buffer, PlanError};

/// Bytes `start..end`, which `buffer` alone may hold during `lower..upper`. Neither range is empty.
struct Claim {
    lower: i64,
    upper: i64,
    start: u64,
    end: u64,
    buffer: usize,
}

/// Checks where the buffers lie. They must have passed `input::check`.
pub(super) fn placement(
    buffers: &[Buffer],
    contiguous: &[&[usize]],
    alignment: u64,
    size_bytes: u64,
) -> Result<(), PlanError> {
    for (index, buffer) in buffers.iter().enumerate() {
        let end = buffer
            .offset
            .and_then(|offset| offset.checked_add(buffer.size_bytes));
        if end.is_none_or(|end| end > size_bytes && !buffer.external) {
            return Err(PlanError::OutOfBounds { buffer: index });
        }
        if buffer
            .alias_of
            .is_some_and(|source| buffers[source].offset != buffer.offset)
        {
            return Err(PlanError::BadAlias { buffer: index });
        }
    }
    for pair in contiguous.iter().flat_map(|list| list.windows(2)) {
        let (before, member) = (&buffers[pair[0]], &buffers[pair[1]]);
        let end = before.offset.unwrap_or(0) + before.size_bytes;
        if member.offset != end.checked_next_multiple_of(alignment) {
            return Err(PlanError::BadList { buffer: pair[1] });
        }
    }
    no_overlap(buffers)
}

/// Checks that those buffers which have an offset share no byte while live.
pub(super) fn no_overlap(buffers: &[Buffer]) -> Result<(), PlanError> {
    let claims = claims(buffers)?;
    let count = claims.len();
    let by_start = table::sorted(count, &|claim| claims[claim].start)?;
    let mut position = table::filled(0, count)?;
    for (at, &(_, claim)) in by_start.iter().enumerate() {
        position[claim as usize] = at;
    }
    let mut live = LiveEnds(table::filled(0, 2 * count)?);
    let mut expiries = table::sorted(count, &|c| time_key(claims[c].upper))?
        .into_iter()
        .peekable();
    for (now, index) in table::sorted(count, &|claim| time_key(claims[claim].lower))? {
        while let Some((_, expired)) = expiries.next_if(|&(upper, _)| upper <= now) {
            live.set(position[expired as usize], 0);
        }
        let claim = &claims[index as usize];
        let starting_below = by_start.partition_point(|&(start, _)| start < claim.end);
        if live.highest_before(starting_below) > claim.start {
            let other = (0..starting_below)
                .find(|&at| live.get(at) > claim.start)
                .unwrap_or(0);
            let (a, b) = (claim.buffer, claims[by_start[other].1 as usize].buffer);
            return Err(PlanError::Overlap {
                first: a.min(b),
                second: a.max(b),
            });
        }
        live.set(position[index as usize], claim.end);
    }
    Ok(())
}

/// One claim a buffer, but none for a view, which its source's claim covers. In the step when a
/// buffer is replaced in place, it claims only the bytes that its replacement does not, so an alias
/// excuses that one overlap and no other.
fn claims(buffers: &[Buffer]) -> Result<Vec<Claim>, PlanError> {
    let mut handed_over_bytes = table::filled(0, buffers.len())?;
    for buffer in buffers {
        if let (Some(source), Some(_)) = (buffer.alias_of, buffer.offset) {
            handed_over_bytes[source] = buffer.size_bytes.min(buffers[source].size_bytes);
        }
    }
    let mut claims = table::with_capacity(buffers.len())?;
    for (
        buffer,
        &Buffer {
            lower,
            upper,
            size_bytes,
            offset,
            ..
        },
    ) in buffers.iter().enumerate()
    {
        let Some(start) = offset.filter(|_| buffers[buffer].takes_room()) else {
            continue;
        };
        let split = start.saturating_add(handed_over_bytes[buffer]);
        for claim in [
            Claim {
                lower,
                upper: upper.saturating_sub(1),
                start,
                end: split,
                buffer,
            },
            Claim {
                lower,
                upper,
                start: split,
                end: start.saturating_add(size_bytes),
                buffer,
            },
        ] {
            if claim.lower < claim.upper && claim.start < claim.end {
                table::push(&mut claims, claim)?;
            }
        }
    }
    Ok(claims)
}

/// The end address of each live claim (0 for the others) in order of start address, as the second
/// half of an array whose entry `i` is otherwise the larger of entries `2i` and `2i + 1`.
struct LiveEnds(Vec<u64>);

impl LiveEnds {
    fn get(&self, position: usize) -> u64 {
        self.0[self.0.len() / 2 + position]
    }

    fn set(&mut self, position: usize, end: u64) {
        let mut node = self.0.len() / 2 + position;
        self.0[node] = end;
        while node > 1 {
            node /= 2;
            self.0[node] = self.0[2 * node].max(self.0[2 * node + 1]);
        }
    }

    fn highest_before(&self, position: usize) -> u64 {
        let (mut left, mut right) = (self.0.len() / 2, self.0.len() / 2 + position);
        let mut highest = 0;
        while left < right {
            highest = highest.max(self.0[left]).max(self.0[right - 1]);
            (left, right) = (left.div_ceil(2), right / 2);
        }
        highest
    }
}
