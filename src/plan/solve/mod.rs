//! The solver.

mod budget;
mod first_fit;
mod problem;

use super::{Buffer, Options, PlanError, Progress};
use budget::Budget;
use problem::Problem;

pub struct Outcome {
    pub size_bytes: u64,
    pub lower_bound_bytes: u64,
    pub optimal: bool,
}

/// Gives every buffer an offset. They must have passed `input::check`.
pub fn place(
    buffers: &mut [Buffer],
    contiguous: &[&[usize]],
    options: &Options<'_>,
) -> Result<Outcome, PlanError> {
    let problem = Problem::new(buffers, contiguous, options.alignment)?;
    let lower_bound_bytes = problem.peak_load * problem.unit_bytes;
    let mut budget = Budget::new(
        u64::MAX,
        None,
        Progress {
            size_bytes: 0,
            lower_bound_bytes,
        },
    );
    let offsets = first_fit::place(&problem, &|block| !problem.blocks[block].size, &mut budget)?
        .ok_or(PlanError::TooLarge)?;
    let size_bytes = problem.height(&offsets) * problem.unit_bytes;
    if let Some(capacity) = options
        .capacity_bytes
        .filter(|&capacity| capacity < size_bytes)
    {
        let proved = capacity < lower_bound_bytes;
        return Err(PlanError::DoesNotFit {
            proved,
            lower_bound_bytes,
        });
    }
    problem.write_offsets(&offsets, buffers);
    Ok(Outcome {
        size_bytes,
        lower_bound_bytes,
        optimal: size_bytes == lower_bound_bytes,
    })
}
