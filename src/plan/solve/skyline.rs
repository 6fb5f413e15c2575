//! The skyline heuristic, and the re-ordering that learns from its waste.
//!
//! A pass takes a valley of the outline and lays in it the best-ranked block that fits between its
//! walls. If none does, it wastes the valley up to its lower wall.

use alloc::vec::Vec;

use super::budget::Budget;
use super::group::Group;
use super::peaks::Peaks;
use super::problem::FREE;
use super::waiting::Waiting;
use crate::plan::table::{self, Fallible};

/// A flat stretch of the outline, which ends where the next one starts.
#[derive(Clone, Copy)]
struct Stretch {
    first: u32,
    height: u64,
}

/// Room left empty in sections `first..end`, from `floor` up.
struct Waste {
    first: u32,
    end: u32,
    floor: u64,
    size: u64,
}

pub struct Skyline<'a> {
    group: &'a Group,
    waiting: Waiting,
    /// The outline, cut at the valley being filled. `behind` falls towards it and ends with it;
    /// `ahead` is the rest, reversed. Each starts with a wall.
    behind: Vec<Stretch>,
    ahead: Vec<Stretch>,
    /// Of the last pass, bottom up in any one section.
    waste: Vec<Waste>,
    /// Of the last pass.
    pub offsets: Vec<u64>,
}

impl<'a> Skyline<'a> {
    pub fn new(group: &'a Group) -> Fallible<Self> {
        Ok(Self {
            group,
            waiting: Waiting::new(&group.blocks)?,
            behind: table::with_capacity(group.loads.len() + 2)?,
            ahead: table::with_capacity(group.loads.len() + 2)?,
            waste: Vec::new(),
            offsets: table::collect(group.blocks.iter().map(|block| block.fixed))?,
        })
    }

    /// Places every block, above all fixed ones, and returns the height. Unless it must finish, it
    /// returns `u64::MAX` when the whole budget runs out.
    pub fn pass(
        &mut self,
        ranking: &[u32],
        must_finish: bool,
        budget: &mut Budget<'_>,
    ) -> Fallible<u64> {
        let blocks = &self.group.blocks;
        let fixed = blocks.iter().filter(|block| block.fixed != FREE);
        let mut top = fixed
            .map(|block| block.fixed + block.size)
            .fold(self.group.base, u64::max);
        let wall = |first| Stretch {
            first,
            height: u64::MAX,
        };
        let (behind, ahead) = (&mut self.behind, &mut self.ahead);
        behind.clear();
        behind.push(wall(0));
        ahead.clear();
        ahead.extend([
            wall(self.group.loads.len() as u32),
            Stretch {
                first: 0,
                height: top,
            },
        ]);
        self.waste.clear();

        let mut unplaced = self.waiting.fill(blocks, ranking);
        while unplaced > 0 {
            if !must_finish && budget.is_exhausted() {
                return Ok(u64::MAX);
            }
            let (here, next) = (behind[behind.len() - 1], ahead[ahead.len() - 1]);
            if next.height <= here.height {
                ahead.pop();
                if next.height < here.height {
                    behind.push(next);
                }
                continue;
            }
            behind.pop();
            let (first, end, height);
            let mut floor = behind[behind.len() - 1].height.min(next.height);
            if let Some(rank) = self.waiting.best_within(here.first, next.first) {
                let index = ranking[rank] as usize;
                let block = &blocks[index];
                floor = block.aligned(here.height);
                (first, end, height) = (block.first, block.end, floor + block.size);
                self.offsets[index] = floor;
                self.waiting.remove(index);
                (unplaced, top) = (unplaced - 1, top.max(height));
            } else {
                (first, end, height) = (here.first, next.first, floor);
            }
            if floor > here.height {
                let size = floor - here.height;
                table::push(
                    &mut self.waste,
                    Waste {
                        first,
                        end,
                        floor: here.height,
                        size,
                    },
                )?;
            }
            if end < next.first {
                ahead.push(Stretch { first: end, ..here });
            }
            ahead.push(Stretch { first, height });
            if first > here.first {
                ahead.push(here);
            }
            budget.spend(20 + 3 * core::mem::take(&mut self.waiting.steps));
        }
        Ok(top)
    }

    /// Finds the places where the last pass's waste first made `target` unreachable, and moves the
    /// blocks that were still unplaced there forward in the ranking, by random amounts.
    pub fn promote(
        &self,
        ranking: &mut Vec<u32>,
        target: u64,
        budget: &mut Budget<'_>,
    ) -> Fallible<()> {
        const TOP: u64 = i64::MAX as u64;
        let Group {
            blocks,
            loads,
            base,
            ..
        } = self.group;
        let mut needs = Peaks::new(loads)?;
        // For each section, how far below `TOP` it failed, so that the lowest failure is a peak.
        let mut failures = table::filled(0, loads.len())?;
        for waste in &self.waste {
            let sections = waste.first as usize..waste.end as usize;
            needs.add(sections.clone(), waste.size as i64);
            if base + needs.highest() > target {
                failures[needs.highest_section()] = TOP - waste.floor;
                // Further failures here would only be consequences of this one.
                needs.add(sections, -(needs.highest() as i64));
            }
        }
        let failures = Peaks::new(&failures)?;
        budget.spend(40 * self.waste.len() + 50 * blocks.len());
        let is_late = |index: usize| {
            self.offsets[index] >= TOP - failures.initial_highest_in(blocks[index].sections())
        };
        budget.random.promote(ranking, &is_late)
    }
}
