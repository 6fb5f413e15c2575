//! A plan that has passed the verifier.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Buffer, PlanError, input, table, verify};

/// Pieces start at multiples of this at least, so that moving one to any address that a pool hands
/// out leaves each of its buffers as aligned as it was.
const PIECE_ALIGNMENT: u64 = 64;

/// An offset for every buffer. Holding one is proof that no two live buffers share a byte, except
/// as [`Buffer::alias_of`] and [`Buffer::view_of`] declare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    buffers: Vec<Buffer>,
    pieces: Vec<Range<u64>>,
    taken_in_place: Vec<[usize; 2]>,
    size_bytes: u64,
    alignment: u64,
    lower_bound_bytes: u64,
    optimal: bool,
}

impl Plan {
    /// Checks a stored plan, in O(n log n). Every buffer must have an offset, which but for a view
    /// is a multiple of `alignment`. Each member of a `contiguous` list must start at the first such
    /// multiple after the member before it.
    ///
    /// # Errors
    /// The first fault that the verifier finds.
    pub fn verified(
        buffers: Vec<Buffer>,
        contiguous: &[&[usize]],
        alignment: u64,
        size_bytes: u64,
    ) -> Result<Self, PlanError> {
        input::check(&buffers, contiguous, alignment)?;
        verify::placement(&buffers, contiguous, alignment, size_bytes)?;
        let alignment = buffers
            .iter()
            .try_fold(alignment, |all, buffer| {
                input::common_alignment(all, buffer.alignment)
            })
            .ok_or(PlanError::TooLarge)?;
        let pieces = pieces(&buffers, contiguous, alignment)?;
        Ok(Self {
            buffers,
            pieces,
            taken_in_place: Vec::new(),
            size_bytes,
            alignment,
            lower_bound_bytes: 0,
            optimal: false,
        })
    }

    pub(super) fn with_bound(self, lower_bound_bytes: u64, optimal: bool) -> Self {
        Self {
            lower_bound_bytes,
            optimal,
            ..self
        }
    }

    pub(super) fn with_taken(self, taken_in_place: Vec<[usize; 2]>) -> Self {
        Self {
            taken_in_place,
            ..self
        }
    }

    /// The pairs of [`Op::may_in_place`](super::Op::may_in_place) that were taken, in the order of
    /// the ops. It is empty for a plan from [`verified`](Self::verified).
    #[must_use]
    pub fn taken_in_place(&self) -> &[[usize; 2]] {
        &self.taken_in_place
    }

    /// The bytes that the plan needs as one block.
    #[must_use]
    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// What the base address must be a multiple of: the least common multiple of the plan's
    /// alignment and every buffer's. It is a power of two if they all are.
    #[must_use]
    pub fn alignment(&self) -> u64 {
        self.alignment
    }

    /// Where a buffer starts, or `None` if there is no such buffer or it is external.
    #[must_use]
    pub fn offset(&self, index: usize) -> Option<u64> {
        self.buffers.get(index).filter(|b| !b.external)?.offset
    }

    /// A buffer's size as it was asked for, or `None` if there is no such buffer.
    #[must_use]
    pub fn buffer_bytes(&self, index: usize) -> Option<u64> {
        Some(self.buffers.get(index)?.size_bytes)
    }

    /// The buffers in input order, each with its offset: what to store.
    #[must_use]
    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    /// Sorted, disjoint, non-empty ranges that no buffer or contiguous list straddles, so that each
    /// can be moved on its own. Each starts at a multiple of 64 and of
    /// [`alignment`](Self::alignment). Every buffer lies in one, except that a buffer of 0 bytes
    /// or an external one need not.
    #[must_use]
    pub fn pieces(&self) -> &[Range<u64>] {
        &self.pieces
    }

    /// The most bytes that are live at once, each size rounded up to the alignment. No plan is
    /// smaller. It is 0 for a plan from [`verified`](Self::verified).
    #[must_use]
    pub fn lower_bound_bytes(&self) -> u64 {
        self.lower_bound_bytes
    }

    /// Whether the planner proved that no smaller plan exists.
    #[must_use]
    pub fn is_optimal(&self) -> bool {
        self.optimal
    }
}

fn pieces(
    buffers: &[Buffer],
    contiguous: &[&[usize]],
    alignment: u64,
) -> Result<Vec<Range<u64>>, PlanError> {
    let granule = input::common_alignment(alignment, PIECE_ALIGNMENT).unwrap_or(u64::MAX);
    let start = |index: usize| buffers[index].offset.unwrap_or(0);
    let mut ends = table::collect((0..buffers.len()).map(|i| start(i) + buffers[i].size_bytes))?;
    for list in contiguous {
        if let [first, .., last] = **list {
            ends[first] = ends[last];
        }
    }
    let mut pieces: Vec<Range<u64>> = Vec::new();
    for (offset, index) in table::sorted(buffers.len(), &start)? {
        let piece = offset - offset % granule..ends[index as usize];
        match pieces.last_mut() {
            _ if piece.end == offset || !buffers[index as usize].takes_room() => {}
            Some(last) if piece.start < last.end => last.end = last.end.max(piece.end),
            _ => table::push(&mut pieces, piece)?,
        }
    }
    Ok(pieces)
}
