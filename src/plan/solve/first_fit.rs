//! First fit: each block in turn takes the lowest offset at which all its parts are clear.
//!
//! Unlike the other searches it looks under what is placed, so it fills the room below fixed blocks,
//! in padding, and inside the rectangle of a block that is not solid.

use alloc::vec::Vec;

use super::budget::Budget;
use super::problem::{FREE, Part, Problem};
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

/// A binary tree over the sections, which spares listing the pairs that overlap in time. Node `n`
/// has two entries: `2n` for parts that are live throughout it, and `2n + 1` for parts that start
/// anywhere in it. Two parts meet exactly when one is live in the section where the other starts.
struct Occupancy {
    taken: Vec<Taken>,
    leaves: usize,
}

impl Occupancy {
    /// Lists the entries that a part must be added to or, with `flip` 1, checked against.
    fn entries(&self, part: &Part, flip: usize, visit: &mut dyn FnMut(usize)) {
        let (mut left, mut right) = (
            self.leaves + part.first as usize,
            self.leaves + part.end as usize,
        );
        let mut above = if left < right { left } else { 0 };
        while left < right {
            if left % 2 == 1 {
                visit(2 * left + flip);
            }
            if right % 2 == 1 {
                visit(2 * (right - 1) + flip);
            }
            (left, right) = (left.div_ceil(2), right / 2);
        }
        while above > 0 {
            visit(2 * above + 1 - flip);
            above /= 2;
        }
    }
}

/// Ranges that one part must avoid, from `next` on.
struct Obstacles {
    entry: usize,
    next: usize,
    rise: u64,
    size: u64,
}

/// Places the fixed blocks and then the others by rising `key`. `None` if the budget runs out.
pub fn place(
    problem: &Problem,
    key: &dyn Fn(usize) -> u64,
    budget: &mut Budget<'_>,
) -> Fallible<Option<Vec<u64>>> {
    let blocks = &problem.blocks;
    let order = table::sorted(blocks.len(), &|index| {
        if blocks[index].fixed == FREE {
            key(index).max(1)
        } else {
            0
        }
    })?;
    let leaves = problem.section_count;
    let mut tree = Occupancy {
        taken: table::filled(Taken::default(), 4 * leaves)?,
        leaves,
    };
    let mut offsets = table::filled(0, blocks.len())?;
    let mut obstacles = Vec::new();
    let mut entries = Vec::new();
    for (_, index) in order {
        let (block, parts) = (&blocks[index as usize], problem.parts(index as usize));
        let mut steps = 60;
        let mut offset = block.fixed;
        if offset == FREE {
            obstacles.clear();
            for part @ &Part { rise, size, .. } in parts {
                entries.clear();
                tree.entries(part, 1, &mut |entry| entries.push(entry));
                for &entry in entries
                    .iter()
                    .filter(|&&entry| !tree.taken[entry].0.is_empty())
                {
                    table::push(
                        &mut obstacles,
                        Obstacles {
                            entry,
                            next: 0,
                            rise,
                            size,
                        },
                    )?;
                }
            }
            offset = 0;
            loop {
                let before = offset;
                for list in &mut obstacles {
                    for &(start, end) in &tree.taken[list.entry].0[list.next..] {
                        if start >= offset + list.rise + list.size {
                            break;
                        }
                        offset = block.aligned(offset.max(end.saturating_sub(list.rise)));
                        list.next += 1;
                        steps += 1;
                    }
                }
                if !budget.spend(core::mem::take(&mut steps) + 2 * obstacles.len()) {
                    return Ok(None);
                }
                if offset == before {
                    break;
                }
            }
        }
        offsets[index as usize] = offset;
        for part in parts {
            entries.clear();
            tree.entries(part, 0, &mut |entry| entries.push(entry));
            for &entry in &entries {
                steps +=
                    tree.taken[entry].add(offset + part.rise, offset + part.rise + part.size)?;
            }
        }
        if !budget.spend(steps) {
            return Ok(None);
        }
    }
    Ok(Some(offsets))
}
