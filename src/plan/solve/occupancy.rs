//! Which addresses are taken in which sections, without listing the pairs that overlap in time.

use alloc::vec::Vec;

use super::budget::Budget;
use super::problem::{Block, Part};
use crate::plan::table::{self, Fallible, NoMemory};

/// Address ranges. Invariant: sorted and never touching.
#[derive(Clone, Default)]
struct Taken(Vec<(u64, u64)>);

impl Taken {
    /// Adds a range, and returns the steps that this took.
    fn add(&mut self, start: u64, end: u64) -> Fallible<usize> {
        let ranges = &mut self.0;
        let from = ranges.partition_point(|range| range.1 < start);
        let touched = ranges[from..]
            .iter()
            .take_while(|range| range.0 <= end)
            .count();
        if touched == 0 {
            ranges.try_reserve(1).map_err(|_| NoMemory)?;
            ranges.insert(from, (start, end));
        } else {
            ranges[from] = (
                start.min(ranges[from].0),
                end.max(ranges[from + touched - 1].1),
            );
            ranges.drain(from + 1..from + touched);
        }
        Ok(12 + (ranges.len() - from) / 4)
    }
}

/// A list of ranges that one part must avoid, from `next` on.
struct Obstacles {
    list: usize,
    next: usize,
    rise: u64,
    size: u64,
}

/// A binary tree over the sections. Node `n` has two lists: `2n` for parts that are live throughout
/// it, and `2n + 1` for parts that start anywhere in it. That is enough, since two parts meet
/// exactly when one is live in the section where the other starts.
pub struct Occupancy {
    lists: Vec<Taken>,
    obstacles: Vec<Obstacles>,
    /// Holds at most three entries for each level of the tree.
    found: Vec<usize>,
}

impl Occupancy {
    pub fn new(section_count: usize) -> Fallible<Self> {
        let lists = table::filled(Taken::default(), 4 * section_count)?;
        Ok(Self {
            lists,
            obstacles: Vec::new(),
            found: table::with_capacity(3 * 32)?,
        })
    }

    /// The lowest offset from `base` up at which all parts are clear, unless the budget runs out.
    pub fn lowest_fit(
        &mut self,
        block: &Block,
        parts: &[Part],
        base: u64,
        budget: &mut Budget<'_>,
    ) -> Fallible<u64> {
        self.obstacles.clear();
        for part @ &Part { rise, size, .. } in parts {
            self.find_lists(part, 1);
            for &list in self
                .found
                .iter()
                .filter(|&&list| !self.lists[list].0.is_empty())
            {
                table::push(
                    &mut self.obstacles,
                    Obstacles {
                        list,
                        next: 0,
                        rise,
                        size,
                    },
                )?;
            }
        }
        let mut offset = block.aligned(base);
        loop {
            let (before, mut steps) = (offset, 2 * self.obstacles.len());
            for obstacles in &mut self.obstacles {
                for &(start, end) in &self.lists[obstacles.list].0[obstacles.next..] {
                    if start >= offset + obstacles.rise + obstacles.size {
                        break;
                    }
                    offset = block.aligned(offset.max(end.saturating_sub(obstacles.rise)));
                    obstacles.next += 1;
                    steps += 1;
                }
            }
            budget.spend(steps);
            if offset == before || budget.is_exhausted() {
                return Ok(offset);
            }
        }
    }

    /// Marks a block's parts as taken, and returns the steps that this took.
    pub fn take(&mut self, parts: &[Part], offset: u64) -> Fallible<usize> {
        let mut steps = 0;
        for part in parts {
            self.find_lists(part, 0);
            for &list in &self.found {
                steps +=
                    self.lists[list].add(offset + part.rise, offset + part.rise + part.size)?;
            }
        }
        Ok(steps)
    }

    /// Finds the lists that a part must be added to or, with `flip` 1, checked against.
    fn find_lists(&mut self, part: &Part, flip: usize) {
        let leaves = self.lists.len() / 4;
        let (mut left, mut right) = (leaves + part.first as usize, leaves + part.end as usize);
        let mut above = if left < right { left } else { 0 };
        self.found.clear();
        while left < right {
            if left % 2 == 1 {
                self.found.push(2 * left + flip);
            }
            if right % 2 == 1 {
                self.found.push(2 * (right - 1) + flip);
            }
            (left, right) = (left.div_ceil(2), right / 2);
        }
        while above > 0 {
            self.found.push(2 * above + 1 - flip);
            above /= 2;
        }
    }
}
