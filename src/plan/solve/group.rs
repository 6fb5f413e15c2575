//! Splits a problem into groups of blocks that can be planned apart, and ranks a group's blocks.

use alloc::vec::Vec;

use super::peaks::Peaks;
use super::problem::{Block, FREE, Problem};
use crate::plan::table::{self, Fallible};

/// Deeply nested lifetimes could be split once for each block, at quadratic cost.
const MAX_SPLIT_DEPTH: u32 = 24;

/// Blocks that overlap no others in time, except those that lie under `base`.
pub struct Group {
    /// Each block's index among those that the group was drawn from.
    pub indices: Vec<u32>,
    /// With sections counted from the group's first.
    pub blocks: Vec<Block>,
    /// The units that are live in each section.
    pub loads: Vec<u64>,
    /// The lowest offset that its blocks may take.
    pub base: u64,
}

/// Hands each group to `visit`, and writes the offsets of the blocks that are in none: those that
/// are never live, and those that span a whole group, which lose nothing by lying at its bottom.
/// Returns the highest top among the latter.
pub fn split(
    problem: &Problem,
    offsets: &mut [u64],
    visit: &mut dyn FnMut(Group, &mut [u64]) -> Fallible<()>,
) -> Fallible<u64> {
    let blocks = &problem.blocks;
    // Ties are broken by shape, so that the order of the caller's rows does not matter.
    let mut order = table::collect(0..blocks.len() as u32)?;
    sort_by(&mut order, &|index| !blocks[index].size)?;
    sort_by(&mut order, &|index| {
        u64::from(blocks[index].first) << 32 | u64::from(!blocks[index].end)
    })?;
    order.retain(|&index| {
        let block = &blocks[index as usize];
        offsets[index as usize] = if block.fixed == FREE { 0 } else { block.fixed };
        block.first < block.end
    });

    let mut stacked = 0;
    let mut pending = table::filled((0, order.len(), 0, 0), 1)?;
    while let Some((start, limit, base, depth)) = pending.pop() {
        let mut members = order[start..limit]
            .iter()
            .map(|&index| &blocks[index as usize]);
        let Some(leader) = members.next() else {
            continue;
        };
        let (mut stop, mut end, mut is_plain) = (start + 1, leader.end, leader.is_plain());
        for block in members {
            if block.first >= end {
                break;
            }
            (stop, end, is_plain) = (stop + 1, end.max(block.end), is_plain && block.is_plain());
        }
        table::push(&mut pending, (stop, limit, base, depth))?;

        let (mut rest, mut top) = (start, base);
        for &index in &order[start..stop] {
            let block = &blocks[index as usize];
            if !is_plain || (block.first, block.end) != (leader.first, end) {
                break;
            }
            offsets[index as usize] = top;
            (rest, top) = (rest + 1, top + block.size);
        }
        stacked = stacked.max(top);
        if rest > start && depth < MAX_SPLIT_DEPTH {
            table::push(&mut pending, (rest, stop, top, depth + 1))?;
        } else if rest < stop {
            visit(Group::new(blocks, &order[rest..stop], top)?, offsets)?;
        }
    }
    Ok(stacked)
}

/// Sorts indices by rising key, keeping the order of ties.
#[inline(never)]
pub fn sort_by(order: &mut Vec<u32>, key: &dyn Fn(usize) -> u64) -> Fallible<()> {
    let pairs = table::sorted(order.len(), &|at| key(order[at] as usize))?;
    *order = table::collect(pairs.iter().map(|&(_, at)| order[at as usize]))?;
    Ok(())
}

/// What puts a block early in a ranking.
#[derive(Clone, Copy)]
pub enum Merit {
    Size,
    Area,
    Duration,
    Sections,
    EarlyStart,
    LateEnd,
    /// The highest load during its life.
    Crowding,
}

/// No ranking wins everywhere. The second merit of each breaks the first one's ties.
pub const RANKINGS: [[Merit; 2]; 8] = [
    [Merit::Duration, Merit::Size],
    [Merit::Crowding, Merit::Area],
    [Merit::Crowding, Merit::Duration],
    [Merit::Area, Merit::Size],
    [Merit::Sections, Merit::Size],
    [Merit::Size, Merit::Duration],
    [Merit::EarlyStart, Merit::Duration],
    [Merit::LateEnd, Merit::Duration],
];

impl Group {
    /// The blocks at `indices`, which must be in order of their first sections, and not none.
    pub fn new(all: &[Block], indices: &[u32], base: u64) -> Fallible<Self> {
        let mut blocks = table::collect(indices.iter().map(|&index| all[index as usize]))?;
        let origin = blocks[0].first;
        let end = blocks.iter().map(|block| block.end).max().unwrap_or(origin);
        let mut loads = table::filled(0u64, (end - origin) as usize + 1)?;
        for block in &mut blocks {
            (block.first, block.end) = (block.first - origin, block.end - origin);
            let (first, end) = (block.first as usize, block.end as usize);
            loads[first] = loads[first].wrapping_add(block.size);
            loads[end] = loads[end].wrapping_sub(block.size);
        }
        loads.pop();
        for section in 1..loads.len() {
            loads[section] = loads[section].wrapping_add(loads[section - 1]);
        }
        Ok(Self {
            indices: table::collect(indices.iter().copied())?,
            blocks,
            loads,
            base,
        })
    }

    /// No plan for the group's rectangles is lower.
    pub fn lower_bound(&self) -> u64 {
        let fixed = self.blocks.iter().filter(|block| block.fixed != FREE);
        let load = self.base + self.loads.iter().max().unwrap_or(&0);
        fixed
            .map(|block| block.fixed + block.size)
            .fold(load, u64::max)
    }

    /// The blocks, best first.
    pub fn ranking(&self, merits: [Merit; 2]) -> Fallible<Vec<u32>> {
        let peaks = Peaks::new(&self.loads)?;
        let mut order = table::collect(0..self.blocks.len() as u32)?;
        for merit in merits.into_iter().rev() {
            sort_by(&mut order, &|index| {
                let block = &self.blocks[index];
                !match merit {
                    Merit::Size => block.size,
                    // Positive floats sort as their bits do.
                    Merit::Area => (block.size as f64 * block.duration as f64).to_bits(),
                    Merit::Duration => block.duration,
                    Merit::Sections => u64::from(block.end - block.first),
                    Merit::EarlyStart => u64::from(!block.first),
                    Merit::LateEnd => u64::from(block.end),
                    Merit::Crowding => peaks.initial_highest_in(block.sections()),
                }
            })?;
        }
        Ok(order)
    }
}
