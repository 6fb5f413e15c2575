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
        }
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
/// no alignment is 0, no buffer is listed twice, and aliases form chains without forks or cycles.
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
        if buffer
            .offset
            .is_some_and(|at| at % alignment != 0 || at % buffer.alignment != 0)
        {
            return Err(PlanError::Misaligned { buffer: index });
        }
        if let Some(source) = buffer.alias_of {
            if !buffers
                .get(source)
                .is_some_and(|from| hands_over(from, buffer))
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
            Some(listed) if !*listed => *listed = true,
            _ => return Err(PlanError::BadList { buffer: member }),
        }
    }
    Ok(())
}

fn hands_over(from: &Buffer, to: &Buffer) -> bool {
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
