//! Static memory planning: an offset for every buffer of a graph, before the graph runs.
//!
//! Buffers that are live at the same time share no byte, and the whole is as small as the planner
//! can make it. Planning is a pure function: the same input gives the same plan on every machine.
//!
//! ```
//! use tensorheap::plan::{Buffer, Options, plan};
//!
//! // A chain of three buffers. Lifetimes are half-open, so the last can reuse the first.
//! let buffers = [Buffer::new(0..2, 4096), Buffer::new(1..3, 4096), Buffer::new(2..4, 4096)];
//! let plan = plan(&buffers, &Options::default())?;
//! assert_eq!(plan.size_bytes(), 8192);
//! assert_eq!(plan.offset(0), plan.offset(2));
//! # Ok::<(), tensorheap::plan::PlanError>(())
//! ```

mod checked;
mod error;
mod graph;
mod input;
mod solve;
pub(crate) mod table;
mod verify;

use alloc::vec::Vec;

pub use checked::Plan;
pub use error::{GraphFault, PlanError};
pub use graph::{Graph, Op, View};
pub use input::{Buffer, MAX_BUFFERS, Options, Progress};

/// Gives each buffer an offset.
///
/// # Errors
/// [`PlanError::DoesNotFit`] when no plan within [`Options::capacity_bytes`] was found. The other
/// variants name what is wrong with the input.
pub fn plan(buffers: &[Buffer], options: &Options<'_>) -> Result<Plan, PlanError> {
    input::check_count(buffers.len())?;
    plan_owned(table::collect(buffers.iter().copied())?, &[], options)
}

/// Derives each tensor's lifetime from the ops, and plans them. Buffer `i` of the plan is tensor
/// `i`, and op `t` runs at time `t`.
///
/// ```
/// use tensorheap::plan::{Graph, Op, Options, View, plan_graph};
///
/// // Tensor 1 is a weight, and 3 is the second half of 2.
/// let mut activate = Op::new(&[3], &[4]);
/// activate.may_in_place = &[[4, 3]];
/// let (ops, views) = ([Op::new(&[0, 1], &[2]), activate], [View::new(3, 2, 512)]);
/// let mut graph = Graph::new(&[512, 1 << 20, 1024, 512, 512], &ops);
/// (graph.inputs, graph.outputs, graph.external, graph.views) = (&[0], &[4], &[1], &views);
/// graph.element_bytes = &[4; 5];
///
/// let plan = plan_graph(&graph, &Options::default())?;
/// assert_eq!((plan.size_bytes(), plan.taken_in_place()), (1536, &[[4, 3]][..]));
/// # Ok::<(), tensorheap::plan::PlanError>(())
/// ```
///
/// # Errors
/// [`PlanError::Graph`] names the op and the tensor at fault. Otherwise as [`plan`].
pub fn plan_graph(graph: &Graph<'_>, options: &Options<'_>) -> Result<Plan, PlanError> {
    let attempt = |spared| {
        let lowered = graph.lower(options.alignment, spared)?;
        Ok(plan_owned(lowered.buffers, graph.contiguous, options)?.with_taken(lowered.taken))
    };
    match attempt(&[]) {
        // An optional pair may have tied a list into a knot. That shows before any search.
        Err(PlanError::BadList { .. } | PlanError::Overlap { .. }) => attempt(graph.contiguous),
        outcome => outcome,
    }
}

pub(crate) fn plan_owned(
    mut buffers: Vec<Buffer>,
    contiguous: &[&[usize]],
    options: &Options<'_>,
) -> Result<Plan, PlanError> {
    input::check(&buffers, contiguous, options.alignment)?;
    // The solver sees nothing of the buffers that take no room.
    let mut roomless = Vec::new();
    for (index, buffer) in buffers.iter_mut().enumerate() {
        if !buffer.takes_room() {
            let hidden = core::mem::replace(buffer, Buffer::new(0..0, 0));
            table::push(&mut roomless, (index, hidden))?;
        }
    }
    let outcome = solve::place(&mut buffers, contiguous, options)?;
    for (index, buffer) in roomless {
        let start = buffer.view_of.and_then(|source| buffers[source].offset);
        let offset = Some(start.unwrap_or(0) + buffer.byte_offset);
        buffers[index] = Buffer { offset, ..buffer };
    }
    let plan = Plan::verified(buffers, contiguous, options.alignment, outcome.size_bytes)?;
    Ok(plan.with_bound(outcome.lower_bound_bytes, outcome.optimal))
}
