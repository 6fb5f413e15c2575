//! First fit: each block in turn takes the lowest offset at which all its parts are clear.
//!
//! Unlike the other searches it looks under what is placed, so it fills the room below fixed
//! blocks, in padding, and inside the rectangle of a block that is not solid.

use alloc::vec::Vec;

use super::budget::Budget;
use super::group::{Group, sort_by};
use super::occupancy::Occupancy;
use super::problem::{Block, FREE, Part, Placement, Problem};
use crate::plan::table::{self, Fallible};

/// What first fit places.
pub struct Shapes<'a> {
    blocks: &'a [Block],
    section_count: usize,
    base: u64,
    /// Where the blocks' parts are. Without it, each block is its rectangle.
    problem: Option<&'a Problem>,
}

impl<'a> Shapes<'a> {
    pub fn rectangles(group: &'a Group) -> Self {
        let section_count = group.loads.len();
        Self {
            blocks: &group.blocks,
            section_count,
            base: group.base,
            problem: None,
        }
    }

    pub fn parts(problem: &'a Problem) -> Self {
        let section_count = problem.section_count;
        Self {
            blocks: &problem.blocks,
            section_count,
            base: 0,
            problem: Some(problem),
        }
    }

    /// Places the blocks largest first, and keeps the result if it is better.
    pub fn try_by_size(&self, best: &mut Placement, budget: &mut Budget<'_>) -> Fallible<()> {
        let mut order = table::collect(0..self.blocks.len() as u32)?;
        sort_by(&mut order, &|index| !self.blocks[index].size)?;
        self.place(order, best, budget).map(drop)
    }

    /// Until the turn ends, places the blocks again in the order of the last plan's offsets,
    /// upwards or downwards, which squeezes out gaps. Every other time, those that pass `target` go
    /// earlier.
    pub fn shake(
        &self,
        best: &mut Placement,
        target: u64,
        budget: &mut Budget<'_>,
    ) -> Fallible<()> {
        let mut offsets = table::collect(best.offsets.iter().copied())?;
        while best.height > target && !budget.is_turn_over() {
            let top = |index: usize| offsets[index] + self.blocks[index].size;
            let mut order = table::collect(0..self.blocks.len() as u32)?;
            let draw = budget.random.below(8);
            sort_by(&mut order, &|index| {
                if draw < 2 {
                    offsets[index]
                } else {
                    !top(index)
                }
            })?;
            if draw % 2 == 1 {
                budget
                    .random
                    .promote(&mut order, &|index| top(index) > target)?;
            } else if draw == 6 {
                budget.random.stir(&mut order)?;
            }
            let Some(next) = self.place(order, best, budget)? else {
                break;
            };
            offsets = next;
        }
        Ok(())
    }

    /// Places the fixed blocks and then the others in order, and keeps the result if it is better.
    /// It may outlast the turn, and returns `None` only if the whole budget runs out.
    pub fn place(
        &self,
        mut order: Vec<u32>,
        best: &mut Placement,
        budget: &mut Budget<'_>,
    ) -> Fallible<Option<Vec<u64>>> {
        sort_by(&mut order, &|index| {
            u64::from(self.blocks[index].fixed == FREE)
        })?;
        let mut tree = Occupancy::new(self.section_count)?;
        let mut offsets = table::filled(0, self.blocks.len())?;
        for index in order {
            let block @ &Block {
                first, end, size, ..
            } = &self.blocks[index as usize];
            let whole = [Part {
                first,
                end,
                size,
                ..Part::default()
            }];
            let parts = self
                .problem
                .map_or(&whole[..], |problem| problem.parts(index as usize));
            let mut offset = block.fixed;
            if offset == FREE {
                offset = tree.lowest_fit(block, parts, self.base, budget)?;
            }
            offsets[index as usize] = offset;
            budget.spend(100 + tree.take(parts, offset)?);
            if budget.is_exhausted() {
                return Ok(None);
            }
        }
        let placement = Placement::new(self.blocks, offsets);
        best.keep_lower(&placement.offsets, placement.height);
        Ok(Some(placement.offsets))
    }
}
