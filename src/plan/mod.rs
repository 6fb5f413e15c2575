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
pub use graph::{Graph, Op};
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
/// # Errors
/// [`PlanError::Graph`] names the op and the tensor at fault. Otherwise as [`plan`].
pub fn plan_graph(graph: &Graph<'_>, options: &Options<'_>) -> Result<Plan, PlanError> {
    plan_owned(graph.buffers()?, graph.contiguous, options)
}

pub(crate) fn plan_owned(
    mut buffers: Vec<Buffer>,
    contiguous: &[&[usize]],
    options: &Options<'_>,
) -> Result<Plan, PlanError> {
    input::check(&buffers, contiguous, options.alignment)?;
    let outcome = solve::place(&mut buffers, contiguous, options)?;
    let plan = Plan::verified(buffers, contiguous, options.alignment, outcome.size_bytes)?;
    Ok(plan.with_bound(outcome.lower_bound_bytes, outcome.optimal))
}
