//! Exact search: is there a plan no higher than a target?
//!
//! Any plan can be pushed down until each block rests on another, so the search builds only such
//! plans, from the bottom. Each choice takes one section of a valley of the outline, and tries each
//! block that could cover it there, and then none.
//!
//! Every failure is blamed on a span of sections whose state alone causes it. Choices that changed
//! nothing in that span are dropped untried, so a failure never re-explores another part of time.
//! Sections gain weight when they fail, which draws later choices, and later runs, to them first.

mod choice;
mod state;
#[cfg(test)]
mod tests;

use alloc::vec::Vec;

use super::budget::Budget;
use super::group::{Group, RANKINGS};
use super::problem::Placement;
use crate::plan::table::{self, Fallible};
use choice::{Choice, Chooser};
use state::{Span, State};

/// A run gives up once it holds this many entries for undoing, 16 bytes each.
const MAX_TRAIL_LEN: usize = 1 << 21;
/// The failures that the shortest runs may meet.
const FAILURES_PER_RUN: u64 = 300;

/// What one run leaves for the next.
#[derive(Default)]
pub struct Experience {
    weights: Vec<f32>,
    /// Knuth's pair for the Luby sequence (1, 1, 2, 1, 1, 2, 4, …) of run lengths.
    luby: (u64, u64),
}

impl Experience {
    fn next_run_length(&mut self) -> u64 {
        let (count, length) = self.luby;
        let is_last = count & count.wrapping_neg() == length;
        self.luby = if is_last {
            (count + 1, 1)
        } else {
            (count, 2 * length)
        };
        self.luby.1
    }
}

/// About the steps that a run needs if it never backtracks.
pub fn least_steps(group: &Group) -> u64 {
    4 * group.blocks.len() as u64 * (group.blocks.len() + group.loads.len()) as u64
}

/// Searches until `best` is within `target` or the turn ends. Returns true if it proves that no
/// plan is. One unlucky early choice can stall a run for ever, so it makes many, each in another
/// style.
pub fn search(
    group: &Group,
    experience: &mut Experience,
    best: &mut Placement,
    target: u64,
    budget: &mut Budget<'_>,
) -> Fallible<bool> {
    if experience.weights.is_empty() {
        experience.weights = table::filled(1.0, group.loads.len())?;
    }
    while best.height > target && !budget.is_turn_over() {
        // Ranking by position in time suits only the skyline.
        let mut ranking = group.ranking(RANKINGS[budget.random.below(6) as usize])?;
        budget.random.stir(&mut ranking)?;
        for weight in &mut experience.weights {
            *weight = (1.0 + *weight) / 2.0 + budget.random.below(100) as f32 / 1000.0;
        }
        budget.spend(150 * ranking.len());
        let mut run = Run {
            state: State::new(group, target)?,
            chooser: Chooser::new(group, &ranking, &mut budget.random)?,
            choices: Vec::new(),
            failures_left: FAILURES_PER_RUN * experience.next_run_length(),
            weights: &mut experience.weights,
        };
        if run.explore(budget)? {
            return Ok(true);
        }
        if run.state.open.is_empty() {
            *best = Placement::new(&group.blocks, run.state.offsets);
        }
    }
    Ok(false)
}

struct Run<'a> {
    state: State<'a>,
    chooser: Chooser,
    choices: Vec<Choice>,
    failures_left: u64,
    weights: &'a mut [f32],
}

impl Run<'_> {
    /// Goes on until all blocks are placed or it gives up. Returns true if it ran out of choices.
    fn explore(&mut self, budget: &mut Budget<'_>) -> Fallible<bool> {
        while !self.state.open.is_empty() {
            let near = self.choices.last().map(|choice| choice.section);
            let choice = self.chooser.choose(&self.state, self.weights, near)?;
            table::push(&mut self.choices, choice)?;
            while let Some(blame) = self.try_next()? {
                self.failures_left = self.failures_left.saturating_sub(1);
                if !self.retreat(blame) {
                    return Ok(true);
                }
            }
            let choosing_steps = 50 + 3 * self.state.open.len() + 2 * self.weights.len();
            let goes_on = budget.spend(choosing_steps + core::mem::take(&mut self.state.steps));
            let held = self.state.trail.len() + self.chooser.candidates.len();
            if !goes_on || self.failures_left == 0 || held > MAX_TRAIL_LEN {
                break;
            }
        }
        Ok(false)
    }

    /// Takes the newest choice's next alternative. If that fails, or none is left, returns the
    /// blame.
    fn try_next(&mut self) -> Fallible<Option<Span>> {
        let Some(choice) = self.choices.last_mut() else {
            return Ok(None);
        };
        let candidates = &mut self.chooser.candidates;
        let (undo, floor) = if let Some(&(_, at)) = candidates[choice.candidates_start..].last() {
            candidates.pop();
            self.state.place(at as usize)
        } else if let Some((span, floor)) = choice.waste.take() {
            (self.state.mark(span), floor)
        } else {
            self.weights[choice.section] += 1.0;
            return Ok(self.choices.pop().map(|choice| choice.blame));
        };
        choice.taken = Some(undo);
        Ok(self.state.raise(undo.span, floor)?.map(|(section, blame)| {
            self.weights[section] += 1.0;
            blame
        }))
    }

    /// Undoes up to the newest choice that shares the blame. Returns false if none does.
    fn retreat(&mut self, blame: Span) -> bool {
        while let Some(choice) = self.choices.last_mut() {
            if let Some(undo) = choice.taken.take() {
                self.state.undo(&undo);
                if undo.span.meets(blame) {
                    choice.blame = choice.blame.join(blame);
                    return true;
                }
            }
            self.chooser.candidates.truncate(choice.candidates_start);
            self.choices.pop();
        }
        false
    }
}
