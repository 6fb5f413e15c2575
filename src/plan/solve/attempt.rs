//! The work on one group: its best plan so far, and the searches that take turns to lower it.

use alloc::vec::Vec;

use super::budget::Budget;
use super::exact::{self, Experience};
use super::first_fit::Shapes;
use super::fusion::Fusion;
use super::group::{Group, Merit, RANKINGS, sort_by};
use super::peaks::Peaks;
use super::problem::{FREE, Placement};
use super::skyline::Skyline;
use crate::plan::table::{self, Fallible};

/// A block starts in the bottleneck if this many of it would overfill a section of its life.
const BOTTLENECK_COPIES: u64 = 4;

pub struct Attempt {
    pub group: Group,
    pub best: Placement,
    /// No plan for the group's rectangles is lower.
    pub bound: u64,
    /// How many of `RANKINGS` have had their pass.
    rankings_tried: usize,
    /// The ranking of the lowest skyline pass, and its height.
    ranking: (Vec<u32>, u64),
    /// Marks the blocks that are hard to place. Empty until it is first needed.
    in_bottleneck: Vec<bool>,
    experience: Experience,
}

impl Attempt {
    /// Makes a first plan, whatever the budget.
    pub fn new(group: Group, budget: &mut Budget<'_>) -> Fallible<Self> {
        let ranking = group.ranking(RANKINGS[0])?;
        let mut skyline = Skyline::new(&group)?;
        let height = skyline.pass(&ranking, true, budget)?;
        Ok(Self {
            best: Placement {
                offsets: skyline.offsets,
                height,
            },
            bound: group.lower_bound(),
            group,
            rankings_tried: 1,
            ranking: (ranking, height),
            in_bottleneck: Vec::new(),
            experience: Experience::default(),
        })
    }

    /// Whether `target` has been reached, or proved out of reach.
    pub fn is_decided(&self, target: u64) -> bool {
        self.best.height <= target || self.bound > target
    }

    /// Gives each search a turn of about `steps`, cheapest first, until `target` is decided.
    pub fn improve(&mut self, target: u64, steps: u64, budget: &mut Budget<'_>) -> Fallible<()> {
        let has_fixed = self.group.blocks.iter().any(|block| block.fixed != FREE);
        if !has_fixed {
            self.try_rankings(target, budget)?;
        }
        if self.in_bottleneck.is_empty() && !self.is_decided(target) {
            Shapes::rectangles(&self.group).try_by_size(&mut self.best, budget)?;
        }
        self.solve_bottleneck(target, steps, budget)?;
        if !self.is_decided(target) {
            // The skyline cannot use the room under fixed blocks.
            budget.start_turn(if has_fixed { steps } else { steps / 8 });
            Shapes::rectangles(&self.group).shake(&mut self.best, target, budget)?;
        }
        self.search(target, steps, budget)?;
        self.solve_fused(target, steps, budget)
    }

    /// Plans the group with some blocks fused, in a new way each time, until the turn ends.
    fn solve_fused(&mut self, target: u64, steps: u64, budget: &mut Budget<'_>) -> Fallible<()> {
        // Fusing can take quadratic time, as a run of the exact search does.
        if exact::least_steps(&self.group) > steps {
            return Ok(());
        }
        let stop = budget.spent().saturating_add(steps.saturating_mul(2));
        while !self.is_decided(target) && budget.spent() < stop && !budget.is_exhausted() {
            budget.start_turn(steps);
            let mut fusion = Fusion::new(&self.group, budget)?;
            // Too little has fused to make the search easier.
            if 8 * fusion.len() > 7 * self.group.blocks.len() {
                break;
            }
            let mut inner = Self::new(fusion.group(self.group.base)?, budget)?;
            inner.try_rankings(target, budget)?;
            // Many short tries do better than one long one, since a fusion may have no good plan.
            inner.search(
                target,
                steps.min(16 * exact::least_steps(&inner.group)),
                budget,
            )?;
            self.best
                .keep_lower(&fusion.unfold(&inner.best.offsets)?, inner.best.height);
        }
        Ok(())
    }

    fn try_rankings(&mut self, target: u64, budget: &mut Budget<'_>) -> Fallible<()> {
        if self.rankings_tried == RANKINGS.len() || self.is_decided(target) {
            return Ok(());
        }
        let mut skyline = Skyline::new(&self.group)?;
        for &merits in &RANKINGS[self.rankings_tried..] {
            if self.is_decided(target) || budget.is_exhausted() {
                break;
            }
            self.rankings_tried += 1;
            let ranking = self.group.ranking(merits)?;
            budget.spend(100 * ranking.len());
            let height = skyline.pass(&ranking, false, budget)?;
            self.best.keep_lower(&skyline.offsets, height);
            if height < self.ranking.1 {
                self.ranking = (ranking, height);
            }
        }
        Ok(())
    }

    /// Re-ordering, then exact search.
    fn search(&mut self, target: u64, steps: u64, budget: &mut Budget<'_>) -> Fallible<()> {
        let can_be_exact = exact::least_steps(&self.group) <= steps;
        budget.start_turn(if can_be_exact { steps / 3 } else { steps });
        if !self.is_decided(target) && !budget.is_turn_over() {
            let mut skyline = Skyline::new(&self.group)?;
            let mut ranking = table::collect(self.ranking.0.iter().copied())?;
            loop {
                let height = skyline.pass(&ranking, false, budget)?;
                self.best.keep_lower(&skyline.offsets, height);
                if height <= self.ranking.1 {
                    self.ranking.0.copy_from_slice(&ranking);
                    self.ranking.1 = height;
                }
                if height <= target || budget.is_turn_over() {
                    break;
                }
                skyline.promote(&mut ranking, target, budget)?;
            }
        }
        budget.start_turn(steps);
        if can_be_exact
            && !self.is_decided(target)
            && exact::search(
                &self.group,
                &mut self.experience,
                &mut self.best,
                target,
                budget,
            )?
        {
            self.bound = target + 1;
        }
        Ok(())
    }

    /// In a large graph most blocks are small beside the room that is free in their time. This
    /// plans the others alone, which is far quicker, and then fits the small ones around them. Any
    /// that stick out join the bottleneck, and it is planned again.
    fn solve_bottleneck(
        &mut self,
        target: u64,
        steps: u64,
        budget: &mut Budget<'_>,
    ) -> Fallible<()> {
        if self.is_decided(target) {
            return Ok(());
        }
        if self.in_bottleneck.is_empty() {
            let Group {
                blocks,
                loads,
                base,
                ..
            } = &self.group;
            let peaks = Peaks::new(loads)?;
            self.in_bottleneck = table::collect(blocks.iter().map(|block| {
                let slack = target - base - peaks.initial_highest_in(block.sections());
                block.size >= slack / BOTTLENECK_COPIES || block.fixed != FREE
            }))?;
        }
        let stop = budget.spent().saturating_add(steps.saturating_mul(2));
        while !self.is_decided(target) && budget.spent() < stop && !budget.is_exhausted() {
            let blocks = &self.group.blocks;
            let mut members = table::collect(0..blocks.len() as u32)?;
            members.retain(|&index| self.in_bottleneck[index as usize]);
            if members.is_empty() || members.len() > blocks.len() / 2 {
                break;
            }
            let mut inner = Self::new(Group::new(blocks, &members, self.group.base)?, budget)?;
            inner.try_rankings(target, budget)?;
            inner.search(target, steps, budget)?;
            self.bound = self.bound.max(inner.bound);

            let mut turns = table::filled(u64::MAX, blocks.len())?;
            for (&index, &offset) in members.iter().zip(&inner.best.offsets) {
                turns[index as usize] = offset;
            }
            let mut order = self.group.ranking([Merit::Size, Merit::Duration])?;
            sort_by(&mut order, &|index| turns[index])?;
            let placed = Shapes::rectangles(&self.group).place(order, &mut self.best, budget)?;
            for (index, offset) in placed.iter().flatten().enumerate() {
                self.in_bottleneck[index] |=
                    offset + blocks[index].size > inner.best.height.max(target);
            }
        }
        Ok(())
    }
}
