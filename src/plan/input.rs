//! What the planner is given, and the checks that all of it must pass.

use core::ops::{ControlFlow, Range};

use super::{PlanError, table};

/// The most buffers or tensors that one plan may hold.
pub const MAX_BUFFERS: usize = 1 << 20;

/// Bytes that are needed for a span of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Buffer {
    /// The first time at which the buffer is live.
    pub lower: i64,
    /// The first time at which it no longer is. If this equals `lower`, it never is.
    pub upper: i64,
    /// May be 0.
    pub size_bytes: u64,
    /// The offset is a multiple of this, as well as of the plan's alignment.
    pub alignment: u64,
    /// In the input, a fixed offset. In a [`Plan`](super::Plan), every buffer has one.
    pub offset: Option<u64>,
    /// The buffer that this one replaces in place. The two have the same offset, and are live
    /// together for exactly one step: the other's last, and this one's first.
    pub alias_of: Option<usize>,
    /// The buffer that this one lies inside, in bytes and in time, and which takes room of its own.
    /// A view has no alignment or alias, and a fixed offset only if its source has.
    pub view_of: Option<usize>,
    /// A view's distance from the start of its source. For any other buffer it is 0.
    pub byte_offset: u64,
    /// Whether it lives elsewhere. It then takes no room, and its offset is 0.
    pub external: bool,
}

impl Buffer {
    /// A buffer that the planner may put anywhere.
    #[must_use]
    pub const fn new(lifetime: Range<i64>, size_bytes: u64) -> Self {
        let Range {
            start: lower,
            end: upper,
        } = lifetime;
        Self {
            lower,
            upper,
            size_bytes,
            alignment: 1,
            offset: None,
            alias_of: None,
            view_of: None,
            byte_offset: 0,
            external: false,
        }
    }

    pub(super) fn takes_room(&self) -> bool {
        self.view_of.is_none() && !self.external
    }
}

/// How to plan. Start from [`Options::default`].
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Options<'a> {
    /// Every offset, and the plan's size, is a multiple of this. The default is 64.
    pub alignment: u64,
    /// Stop at the first plan that is no larger, and fail if none is found.
    pub capacity_bytes: Option<u64>,
    /// How long to search, in steps of a few nanoseconds. The default depends on the number of
    /// buffers, and is larger with a capacity. A first plan is made whatever this says.
    pub search_steps: Option<u64>,
    /// Called every few milliseconds of search. `Break` ends it with the best plan so far, which is
    /// how to set a time limit.
    pub watch: Option<&'a dyn Fn(Progress) -> ControlFlow<()>>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            alignment: 64,
            capacity_bytes: None,
            search_steps: None,
            watch: None,
        }
    }
}

impl core::fmt::Debug for Options<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Options")
            .field("alignment", &self.alignment)
            .field("capacity_bytes", &self.capacity_bytes)
            .field("search_steps", &self.search_steps)
            .finish_non_exhaustive()
    }
}

/// Where a search stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The size of the best plan so far; 0 while the first is being made.
    pub size_bytes: u64,
    /// The most bytes that are live at once.
    pub lower_bound_bytes: u64,
}

pub(super) fn check_count(buffers: usize) -> Result<(), PlanError> {
    if buffers > MAX_BUFFERS {
        Err(PlanError::TooManyBuffers)
    } else {
        Ok(())
    }
}

/// Checks all that does not depend on where the buffers lie. Afterwards every index is in range,
/// no alignment is 0, no buffer is listed twice, aliases form chains without forks or cycles, and
/// each view lies in a buffer that takes room. Lists and aliases name only such buffers.
pub(super) fn check(
    buffers: &[Buffer],
    contiguous: &[&[usize]],
    alignment: u64,
) -> Result<(), PlanError> {
    check_count(buffers.len())?;
    if alignment == 0 {
        return Err(PlanError::ZeroAlignment);
    }
    let mut taken = table::filled(false, buffers.len())?;
    for (index, buffer) in buffers.iter().enumerate() {
        if buffer.alignment == 0 {
            return Err(PlanError::ZeroAlignment);
        }
        if buffer.upper < buffer.lower {
            return Err(PlanError::BadLifetime { buffer: index });
        }
        if !buffer.takes_room() || buffer.byte_offset != 0 {
            if !is_well_hosted(buffer, buffers) {
                return Err(PlanError::BadView { buffer: index });
            }
        } else if buffer
            .offset
            .is_some_and(|at| at % alignment != 0 || at % buffer.alignment != 0)
        {
            return Err(PlanError::Misaligned { buffer: index });
        }
        if let Some(source) = buffer.alias_of {
            if !buffers
                .get(source)
                .is_some_and(|from| from.takes_room() && hands_over(from, buffer))
                || taken[source]
            {
                return Err(PlanError::BadAlias { buffer: index });
            }
            taken[source] = true;
        }
    }
    taken.fill(false);
    for &member in contiguous.iter().copied().flatten() {
        match taken.get_mut(member) {
            Some(listed) if !*listed && buffers[member].takes_room() => *listed = true,
            _ => return Err(PlanError::BadList { buffer: member }),
        }
    }
    Ok(())
}

/// Whether a view lies where it says, or an external buffer makes no claim on the plan.
fn is_well_hosted(buffer: &Buffer, buffers: &[Buffer]) -> bool {
    if buffer.alias_of.is_some() || buffer.alignment != 1 {
        return false;
    }
    if buffer.external {
        return (
            buffer.view_of,
            buffer.byte_offset,
            buffer.offset.unwrap_or(0),
        ) == (None, 0, 0);
    }
    let Some(source) = buffer.view_of.and_then(|source| buffers.get(source)) else {
        return false;
    };
    let end = buffer.byte_offset.checked_add(buffer.size_bytes);
    let offset = (source.offset).and_then(|start| start.checked_add(buffer.byte_offset));
    let is_never_live = buffer.lower == buffer.upper;
    source.takes_room()
        && end.is_some_and(|end| end <= source.size_bytes)
        && (is_never_live || (source.lower <= buffer.lower && buffer.upper <= source.upper))
        && (buffer.offset.is_none() || buffer.offset == offset)
}

pub(super) fn hands_over(from: &Buffer, to: &Buffer) -> bool {
    // Bytes change hands once a step at most, which also rules out cycles.
    let is_earlier = from.lower < to.lower || (from.lower == to.lower && from.alias_of.is_none());
    is_earlier && to.lower < to.upper && from.upper == to.lower + 1
}

pub(super) fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// The least alignment that satisfies both. Neither may be 0.
pub(super) fn common_alignment(a: u64, b: u64) -> Option<u64> {
    (a / gcd(a, b)).checked_mul(b)
}
