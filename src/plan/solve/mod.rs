//! The solver: it splits the problem into groups, and lowers the highest until the plan reaches its
//! goal, is proved unable to, or the budget ends. Its plans are checked by the verifier afterwards.

mod attempt;
mod budget;
mod exact;
mod first_fit;
mod fusion;
mod group;
mod occupancy;
mod peaks;
mod problem;
mod random;
mod skyline;
mod waiting;

use alloc::vec::Vec;

use super::table::{self, Fallible};
use super::{Buffer, Options, PlanError, Progress};
use attempt::Attempt;
use budget::Budget;
use first_fit::Shapes;
use problem::{Placement, Problem};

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
    let capacity = options
        .capacity_bytes
        .map(|bytes| bytes / problem.unit_bytes);
    let does_not_fit = |proved| PlanError::DoesNotFit {
        proved,
        lower_bound_bytes,
    };
    if capacity.is_some_and(|capacity| capacity < problem.plain_bound) {
        return Err(does_not_fit(true));
    }

    let steps = options
        .search_steps
        .unwrap_or(default_steps(buffers.len(), capacity.is_some()));
    let progress = Progress {
        size_bytes: 0,
        lower_bound_bytes,
    };
    let mut solver = Solver::new(
        &problem,
        capacity,
        Budget::new(steps, options.watch, progress),
    )?;
    solver.run()?;
    let (height, bound) = (solver.best.height, solver.bound());
    if let Some(capacity) = capacity.filter(|&capacity| capacity < height) {
        return Err(does_not_fit(capacity < bound));
    }
    problem.write_offsets(&solver.best.offsets, buffers);
    let size_bytes = height * problem.unit_bytes;
    Ok(Outcome {
        size_bytes,
        lower_bound_bytes,
        optimal: height <= bound,
    })
}

/// Enough for a second or two on a large graph, and less on a small one. A caller who names a
/// capacity gets nothing if the search fails, so that search is longer.
fn default_steps(buffer_count: usize, has_capacity: bool) -> u64 {
    const MILLION: u64 = 1_000_000;
    let count = buffer_count as u64;
    let quick = (10 * MILLION + count * MILLION / 2).min(170 * MILLION + count * 5000);
    if has_capacity {
        (25 * quick).min(2500 * MILLION)
    } else {
        quick.min(1500 * MILLION)
    }
}

struct Solver<'a> {
    problem: &'a Problem,
    capacity: Option<u64>,
    budget: Budget<'a>,
    /// The groups whose first plan missed the goal.
    attempts: Vec<Attempt>,
    /// The blocks' rectangles, as the groups have placed them.
    rectangles: Placement,
    /// No plan for the rectangles is lower.
    rectangle_bound: u64,
    /// The best plan. It beats `rectangles` where blocks that are not solid interlock.
    best: Placement,
}

impl<'a> Solver<'a> {
    fn new(problem: &'a Problem, capacity: Option<u64>, mut budget: Budget<'a>) -> Fallible<Self> {
        let mut offsets = table::filled(0, problem.blocks.len())?;
        let mut attempts = Vec::new();
        let mut rectangle_bound = problem.plain_bound;
        let stacked = group::split(problem, &mut offsets, &mut |group, offsets| {
            let attempt = Attempt::new(group, &mut budget)?;
            rectangle_bound = rectangle_bound.max(attempt.bound);
            copy_offsets(&attempt, offsets);
            let is_done = attempt.best.height <= capacity.unwrap_or(0).max(rectangle_bound);
            if is_done {
                Ok(())
            } else {
                table::push(&mut attempts, attempt)
            }
        })?;
        let best = Placement::new(&problem.blocks, table::collect(offsets.iter().copied())?);
        let rectangles = Placement {
            offsets,
            height: best.height,
        };
        let rectangle_bound = rectangle_bound.max(stacked);
        Ok(Self {
            problem,
            capacity,
            budget,
            attempts,
            rectangles,
            rectangle_bound,
            best,
        })
    }

    /// No plan is lower.
    fn bound(&self) -> u64 {
        if self.problem.is_solid {
            self.rectangle_bound
        } else {
            self.problem.plain_bound
        }
    }

    fn is_finished(&self) -> bool {
        let (bound, goal) = (self.bound(), self.capacity.unwrap_or(self.bound()));
        self.best.height <= goal || bound > goal || self.budget.is_exhausted()
    }

    /// Without a capacity it aims in turn at the bound, halfway to it, and just under the best
    /// plan, so that it gains something where the bound is out of reach. Turns grow while none
    /// succeeds.
    fn run(&mut self) -> Fallible<()> {
        let mut steps = 20_000 + 4000 * self.problem.blocks.len() as u64;
        let mut turn = 0u64;
        while !self.is_finished() {
            self.budget.progress.size_bytes = self.best.height * self.problem.unit_bytes;
            let (low, high) = (self.rectangle_bound, self.rectangles.height);
            let target = match self.capacity {
                Some(capacity) => capacity.max(low),
                None => {
                    [low, low.midpoint(high), high.saturating_sub(1).max(low)][turn as usize % 3]
                }
            };
            if !self.lower_rectangles(target, steps)? || target >= high {
                steps = steps.saturating_add(steps / 4);
            }
            if !self.problem.is_solid && !self.is_finished() {
                let (shapes, goal) = (Shapes::parts(self.problem), self.problem.plain_bound);
                if turn == 0 {
                    shapes.try_by_size(&mut self.best, &mut self.budget)?;
                }
                self.budget.start_turn(steps);
                shapes.shake(
                    &mut self.best,
                    self.capacity.unwrap_or(goal),
                    &mut self.budget,
                )?;
            }
            turn += 1;
        }
        Ok(())
    }

    /// Works on each group that passes `target`, until one resists. Returns whether that decided
    /// it.
    fn lower_rectangles(&mut self, target: u64, steps: u64) -> Fallible<bool> {
        let mut is_decided = true;
        for attempt in self
            .attempts
            .iter_mut()
            .filter(|attempt| attempt.best.height > target)
        {
            attempt.improve(target, steps, &mut self.budget)?;
            copy_offsets(attempt, &mut self.rectangles.offsets);
            self.rectangle_bound = self.rectangle_bound.max(attempt.bound);
            if attempt.best.height > target {
                is_decided = attempt.is_decided(target);
                break;
            }
        }
        let offsets = core::mem::take(&mut self.rectangles.offsets);
        self.rectangles = Placement::new(&self.problem.blocks, offsets);
        self.best
            .keep_lower(&self.rectangles.offsets, self.rectangles.height);
        self.budget.spend(100 + 4 * self.problem.blocks.len());
        Ok(is_decided)
    }
}

fn copy_offsets(attempt: &Attempt, offsets: &mut [u64]) {
    for (&index, &offset) in attempt.group.indices.iter().zip(&attempt.best.offsets) {
        offsets[index as usize] = offset;
    }
}
