//! From a graph of ops to buffers, in four steps.
//!
//! 1. `families`: where each view lies in the tensor that holds its bytes.
//! 2. `lifetimes`: when each tensor is made, and when it is last read.
//! 3. `traffic`: which bytes of a family are written and read when, and that no value is lost.
//! 4. `in_place`: which families share bytes because an op works in place.

mod families;
mod in_place;
mod lifetimes;
mod traffic;
mod uses;

use alloc::vec::Vec;

use super::{Buffer, GraphFault, PlanError, input};
use families::Families;
use in_place::Sharing;
use traffic::Traffic;

/// One step of a [`Graph`]. Tensors are named by index. Its inputs, outputs and workspaces share no
/// bytes unless an in-place pair or a [`View`] says so.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Op<'a> {
    /// The tensors that it reads.
    pub inputs: &'a [usize],
    /// The tensors that it makes. Where views make an output share bytes with an input, the op is
    /// taken to leave those bytes as they are, unless an in-place pair names that output.
    pub outputs: &'a [usize],
    /// Scratch tensors. One that several ops name is live from the first of them to the last.
    pub workspaces: &'a [usize],
    /// `[output, input]` pairs: the output takes the input's offset.
    pub in_place: &'a [[usize; 2]],
    /// Pairs like those of `in_place`, which are taken in order where that is safe, and otherwise
    /// skipped. [`Plan::taken_in_place`](super::Plan::taken_in_place) says which were.
    pub may_in_place: &'a [[usize; 2]],
}

impl<'a> Op<'a> {
    /// An op with no workspace that works on nothing in place.
    #[must_use]
    pub fn new(inputs: &'a [usize], outputs: &'a [usize]) -> Self {
        Self {
            inputs,
            outputs,
            ..Self::default()
        }
    }
}

/// Says that a tensor lies inside another, as a reshape, a slice or a part of a concatenation does.
/// The source's bytes stay reserved while it or any view of it is live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct View {
    /// The view.
    pub tensor: usize,
    /// The tensor that it lies in, which may be a view too.
    pub source: usize,
    /// Its distance from the start of `source`.
    pub byte_offset: u64,
}

impl View {
    /// `tensor` starts `byte_offset` bytes into `source`.
    #[must_use]
    pub const fn new(tensor: usize, source: usize, byte_offset: u64) -> Self {
        Self {
            tensor,
            source,
            byte_offset,
        }
    }
}

/// Tensors, and the ops that use them. A tensor that nothing names is never live.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Graph<'a> {
    /// The size of each tensor.
    pub tensor_bytes: &'a [u64],
    /// The size of each tensor's elements, which is all the alignment that a view needs. A tensor
    /// past the end of this list has elements of one byte.
    pub element_bytes: &'a [u64],
    /// The ops, in the order in which they run.
    pub ops: &'a [Op<'a>],
    /// Tensors that are live from the start.
    pub inputs: &'a [usize],
    /// Tensors that are live to the end.
    pub outputs: &'a [usize],
    /// Tensors that are always live, such as weights and state. Any op may read or write them.
    pub lifelong: &'a [usize],
    /// Tensors that live elsewhere. Any op may read or write them, and neither they nor their views
    /// take room.
    pub external: &'a [usize],
    /// Tensors that lie inside others.
    pub views: &'a [View],
    /// Lists of tensors that must lie one after another, each padded to the plan's alignment.
    pub contiguous: &'a [&'a [usize]],
}

/// What the solver needs of a graph.
pub(super) struct Lowered {
    pub buffers: Vec<Buffer>,
    /// The pairs of `may_in_place` that the buffers reflect.
    pub taken: Vec<[usize; 2]>,
}

impl<'a> Graph<'a> {
    /// A graph whose lists of tensors are all empty.
    #[must_use]
    pub fn new(tensor_bytes: &'a [u64], ops: &'a [Op<'a>]) -> Self {
        Self {
            tensor_bytes,
            ops,
            ..Self::default()
        }
    }

    /// No optional pair is taken that would share bytes with a member of the lists `spared`.
    pub(super) fn lower(&self, alignment: u64, spared: &[&[usize]]) -> Result<Lowered, PlanError> {
        input::check_count(self.tensor_bytes.len())?;
        if alignment == 0 || self.element_bytes.contains(&0) {
            return Err(PlanError::ZeroAlignment);
        }
        let families = Families::new(self)?;
        let mut buffers = lifetimes::of(self, &families)?;
        let traffic = Traffic::new(self, &families)?;
        let mut sharing = Sharing::new(self, &families, traffic)?;
        sharing.join_required()?;
        let taken = sharing.join_optional(alignment, spared)?;
        sharing.describe(&mut buffers)?;
        Ok(Lowered { buffers, taken })
    }

    fn known(&self, op: Option<usize>, tensor: usize) -> Result<usize, PlanError> {
        if tensor < self.tensor_bytes.len() {
            Ok(tensor)
        } else {
            fault(op, tensor, GraphFault::Unknown, None)
        }
    }
}

fn fault<T>(
    op: Option<usize>,
    tensor: usize,
    fault: GraphFault,
    other: Option<usize>,
) -> Result<T, PlanError> {
    Err(PlanError::Graph {
        op,
        tensor,
        fault,
        other,
    })
}
