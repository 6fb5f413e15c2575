//! Why there is no plan.

use core::fmt;

use super::MAX_BUFFERS;

/// Why buffers could not be planned, or a stored plan was refused. Buffers are named by index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PlanError {
    /// There are more than [`MAX_BUFFERS`].
    TooManyBuffers,
    /// The sizes, with their padding and the highest fixed offset, add up to 2^62 or more; or the
    /// alignments have no common multiple in 64 bits.
    TooLarge,
    /// The planner's own tables could not be allocated.
    OutOfMemory,
    /// An alignment is 0.
    ZeroAlignment,
    /// `upper` is less than `lower`.
    BadLifetime {
        /// The buffer at fault.
        buffer: usize,
    },
    /// An offset is not a multiple of the plan's alignment and the buffer's.
    Misaligned {
        /// The buffer at fault.
        buffer: usize,
    },
    /// In a stored plan, a buffer has no offset or ends past the plan's size.
    OutOfBounds {
        /// The buffer at fault.
        buffer: usize,
    },
    /// [`Buffer::alias_of`](super::Buffer::alias_of) does not describe a replacement in place.
    BadAlias {
        /// The buffer that makes the claim.
        buffer: usize,
    },
    /// A buffer breaks the rules of [`Buffer::view_of`](super::Buffer::view_of) or of
    /// [`Buffer::external`](super::Buffer::external).
    BadView {
        /// The buffer at fault.
        buffer: usize,
    },
    /// A member of a contiguous list is unknown, is listed twice, takes no room of its own, or
    /// cannot directly follow the member before it.
    BadList {
        /// The member at fault.
        buffer: usize,
    },
    /// Two buffers share bytes while both are live: by their offsets, or because contiguous lists
    /// and aliases together force them to.
    Overlap {
        /// The one with the lower index.
        first: usize,
        /// The other.
        second: usize,
    },
    /// No plan within the capacity was found.
    #[non_exhaustive]
    DoesNotFit {
        /// Whether none exists. If not, a longer search may find one.
        proved: bool,
        /// The most bytes that are live at once.
        lower_bound_bytes: u64,
    },
    /// A graph is inconsistent.
    #[non_exhaustive]
    Graph {
        /// The op at fault, or `None` for the graph's own lists.
        op: Option<usize>,
        /// The tensor at fault.
        tensor: usize,
        /// What is wrong.
        fault: GraphFault,
        /// The other tensor, where the fault speaks of one.
        other: Option<usize>,
    },
}

/// What is wrong with a tensor of a [`Graph`](super::Graph).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GraphFault {
    /// There is no such tensor.
    Unknown,
    /// It is read, but no earlier op makes it or all of its bytes, and it is not a graph input,
    /// lifelong or external.
    ReadBeforeMade,
    /// It is an op's output, but already has a value or serves as a workspace.
    MadeTwice,
    /// It is a workspace, but also holds a value.
    WorkspaceHoldsValue,
    /// An in-place pair names it, but it is not that op's output or input, or is in two pairs.
    BadInPlacePair,
    /// It would be overwritten in place, but a later op reads it or it is a graph output.
    InPlaceStillNeeded,
    /// It is in an in-place pair, but is lifelong or external.
    InPlaceLifelong,
    /// An optional pair names it, but it is not that op's output or input.
    BadOptionalPair,
    /// It is a view that ends past the end of the other tensor, its source.
    ViewLeavesSource,
    /// It is a view of the other tensor, which is in turn a view of it.
    ViewCycle,
    /// Its offset in the other tensor is not a multiple of the size of its elements.
    ViewMisaligned,
    /// It is said to be a view of the other tensor, but is a view already.
    ViewedTwice,
    /// It is external, but is a view of the other tensor, which is not.
    ExternalView,
    /// It is written over bytes that the other tensor still needs.
    Overwrites,
    /// It would be overwritten in place, but the other tensor still needs those bytes.
    InPlaceViewStillNeeded,
    /// In place, it would lie where its output does, but the other tensor has those bytes first.
    InPlaceOccupied,
    /// It cannot take the offset of the other tensor, because views put the two elsewhere.
    InPlaceElsewhere,
}

impl fmt::Display for GraphFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown => "does not exist",
            Self::ReadBeforeMade => "is read before it is made",
            Self::MadeTwice => "is made twice",
            Self::WorkspaceHoldsValue => "is a workspace but also holds a value",
            Self::BadInPlacePair => "is not in exactly one [output, input] pair of this op",
            Self::InPlaceStillNeeded => "is overwritten in place but read later",
            Self::InPlaceLifelong => "is lifelong or external, so it cannot be in an in-place pair",
            Self::BadOptionalPair => "is in an optional pair, but not as this op's output or input",
            Self::ViewLeavesSource => "is a view that ends past its source",
            Self::ViewCycle => "is in a cycle of views with its source",
            Self::ViewMisaligned => "is not aligned for its elements inside its source",
            Self::ViewedTwice => "is a view already, and cannot have a second source",
            Self::ExternalView => "is external, unlike its source",
            Self::Overwrites => "is written over another that is still needed",
            Self::InPlaceViewStillNeeded => "is overwritten in place while another needs its bytes",
            Self::InPlaceOccupied => "would lie, in place, in the bytes of another",
            Self::InPlaceElsewhere => "is kept by views from the offset of its in-place input",
        })
    }
}

impl fmt::Display for PlanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TooManyBuffers => write!(f, "a plan holds at most {MAX_BUFFERS} buffers"),
            Self::TooLarge => f.write_str("the sizes or alignments are too large to plan"),
            Self::OutOfMemory => f.write_str("no memory for the planner's tables"),
            Self::ZeroAlignment => f.write_str("an alignment is 0"),
            Self::BadLifetime { buffer } => write!(f, "buffer {buffer} ends before it starts"),
            Self::Misaligned { buffer } => write!(f, "buffer {buffer} has a misaligned offset"),
            Self::OutOfBounds { buffer } => write!(f, "buffer {buffer} is not inside the plan"),
            Self::BadAlias { buffer } => {
                write!(f, "buffer {buffer} does not replace its alias in place")
            }
            Self::BadView { buffer } => {
                write!(f, "buffer {buffer} is not a valid view or external buffer")
            }
            Self::BadList { buffer } => {
                write!(
                    f,
                    "buffer {buffer} cannot lie where its contiguous list puts it"
                )
            }
            Self::Overlap { first, second } => {
                write!(
                    f,
                    "buffers {first} and {second} share bytes while both are live"
                )
            }
            Self::DoesNotFit {
                proved,
                lower_bound_bytes,
            } => {
                let verdict = if proved { "exists" } else { "was found" };
                write!(
                    f,
                    "no plan within the capacity {verdict} ({lower_bound_bytes} bytes live)"
                )
            }
            Self::Graph {
                op,
                tensor,
                fault,
                other,
            } => {
                if let Some(op) = op {
                    write!(f, "op {op}: ")?;
                }
                write!(f, "tensor {tensor} {fault}")?;
                other.map_or(Ok(()), |other| write!(f, ", tensor {other}"))
            }
        }
    }
}

impl core::error::Error for PlanError {}
