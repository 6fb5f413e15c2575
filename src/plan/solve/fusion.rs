//! Fuses blocks that fit together exactly, so that the searches have fewer to place.
//!
//! Two blocks with the same life can be stacked, and one can follow another of its size at the same
//! offset. Either makes a rectangle, which may fuse again. That wastes no room, but it can rule out
//! every good plan, so what is proved of the fused blocks says nothing about the group.

use alloc::vec::Vec;

use super::budget::Budget;
use super::group::{Group, sort_by};
use super::problem::Block;
use crate::plan::table::{self, Fallible};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Free,
    /// Left alone: it has an alignment or a fixed offset, or chance spared it.
    Spared,
    /// Taken in by another.
    Inner,
}

pub struct Fusion {
    /// A block that has taken in others has grown to their common rectangle.
    blocks: Vec<Block>,
    /// The blocks that no other has taken in.
    outer: Vec<u32>,
    /// A block, the one that took it in, and its height in that one.
    joints: Vec<(u32, u32, u64)>,
    states: Vec<State>,
}

impl Fusion {
    /// Fuses what is sure to fit, and takes chances only when no more is. Each call takes others.
    pub fn new(group: &Group, budget: &mut Budget<'_>) -> Fallible<Self> {
        let count = group.blocks.len();
        // One wrong joint can spoil all, so each try spares other blocks.
        let spared_in_64 = [0, 2, 6, 16][budget.random.below(4) as usize];
        let mut fusion = Self {
            blocks: table::collect(group.blocks.iter().copied())?,
            outer: table::collect(0..count as u32)?,
            joints: table::with_capacity(count)?,
            states: table::collect(group.blocks.iter().map(|block| {
                let is_free = block.is_plain() && budget.random.below(64) >= spared_in_64;
                if is_free { State::Free } else { State::Spared }
            }))?,
        };
        let boldness = budget.random.below(8);
        let mut is_stuck = false;
        while budget.spend(200 * fusion.outer.len()) {
            let before = fusion.outer.len();
            fusion.stack()?;
            fusion.chain(if is_stuck { boldness } else { 0 }, budget)?;
            if fusion.outer.len() == before && is_stuck {
                break;
            }
            is_stuck = fusion.outer.len() == before;
        }
        Ok(fusion)
    }

    pub fn len(&self) -> usize {
        self.outer.len()
    }

    /// The blocks that are left.
    pub fn group(&mut self, base: u64) -> Fallible<Group> {
        self.sort_by_life()?;
        Group::new(&self.blocks, &self.outer, base)
    }

    /// The offsets of all blocks, from those of `group`'s.
    pub fn unfold(&self, outer_offsets: &[u64]) -> Fallible<Vec<u64>> {
        let mut offsets = table::filled(0, self.blocks.len())?;
        for (&index, &offset) in self.outer.iter().zip(outer_offsets) {
            offsets[index as usize] = offset;
        }
        for &(inner, outer, rise) in self.joints.iter().rev() {
            offsets[inner as usize] = offsets[outer as usize] + rise;
        }
        Ok(offsets)
    }

    fn sort_by_life(&mut self) -> Fallible<()> {
        let blocks = &self.blocks;
        sort_by(&mut self.outer, &|index| {
            u64::from(blocks[index].first) << 32 | u64::from(!blocks[index].end)
        })
    }

    fn are_free(&self, a: u32, b: u32) -> bool {
        [a, b].map(|index| self.states[index as usize]) == [State::Free; 2]
    }

    fn join(&mut self, inner: u32, outer: u32, rise: u64) {
        let (part, whole) = (
            self.blocks[inner as usize],
            &mut self.blocks[outer as usize],
        );
        if part.end > whole.end {
            whole.duration = whole.duration.saturating_add(part.duration);
        }
        (whole.size, whole.end) = (rise + part.size, part.end);
        self.joints.push((inner, outer, rise));
        self.states[inner as usize] = State::Inner;
    }

    fn drop_inner(&mut self) {
        self.outer
            .retain(|&index| self.states[index as usize] != State::Inner);
    }

    /// Stacks the blocks that have the same life.
    fn stack(&mut self) -> Fallible<()> {
        self.sort_by_life()?;
        for at in (1..self.outer.len()).rev() {
            let (lower, upper) = (self.outer[at - 1], self.outer[at]);
            let [a, b] = [lower, upper].map(|index| self.blocks[index as usize]);
            if a.sections() == b.sections() && self.are_free(lower, upper) {
                self.join(upper, lower, a.size);
            }
        }
        self.drop_inner();
        Ok(())
    }

    /// Lets blocks take in one of their size that starts as they end. Where others start or end then
    /// too, the match may be chance, and is taken `boldness` times in 8. `outer` must be in order of
    /// the first sections.
    fn chain(&mut self, boldness: u32, budget: &mut Budget<'_>) -> Fallible<()> {
        let ends = table::sorted(self.outer.len(), &|at| {
            self.blocks[self.outer[at] as usize].end.into()
        })?;
        let starts = table::collect(self.outer.iter().copied())?;
        for enders in ends.chunk_by(|a, b| a.0 == b.0).rev() {
            let section = enders[0].0 as u32;
            let before =
                |end: u32| starts.partition_point(|&i| self.blocks[i as usize].first < end);
            let starters = &starts[before(section)..before(section + 1)];
            let is_sure = enders.len() == 1 && starters.len() == 1;
            if !is_sure && budget.random.below(8) >= boldness {
                continue;
            }
            for &(_, at) in enders {
                let earlier = starts[at as usize];
                let a = self.blocks[earlier as usize];
                let later = starters.iter().find(|&&i| {
                    self.blocks[i as usize].size == a.size && self.are_free(earlier, i)
                });
                if let Some(&later) = later {
                    self.join(later, earlier, 0);
                }
            }
        }
        self.drop_inner();
        Ok(())
    }
}
