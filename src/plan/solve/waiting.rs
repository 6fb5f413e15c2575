//! The unplaced blocks of a skyline pass: which is the best-ranked that lies within these sections?
//!
//! Blocks are points (first, end), and the question asks for the best in a corner of that plane.
//! They are the leaves of a binary tree in Z-order, so that each subtree covers a compact patch.

use alloc::vec::Vec;

use super::problem::{Block, FREE};
use crate::plan::table::{self, Fallible};

const NO_RANK: u32 = u32::MAX;

/// A summary of the waiting blocks in a subtree.
#[derive(Clone, Copy, PartialEq)]
struct Node {
    best_rank: u32,
    best_first: u32,
    best_end: u32,
    latest_first: u32,
    earliest_end: u32,
}

const EMPTY: Node = Node {
    best_rank: NO_RANK,
    best_first: 0,
    best_end: 0,
    latest_first: 0,
    earliest_end: u32::MAX,
};

pub struct Waiting {
    nodes: Vec<Node>,
    /// Each block's node.
    leaves: Vec<u32>,
    /// Nodes visited, for the caller to take.
    pub steps: usize,
}

impl Waiting {
    pub fn new(blocks: &[Block]) -> Fallible<Self> {
        let width = blocks.len().next_power_of_two();
        let mut leaves = table::filled(0, blocks.len())?;
        let z_order = |index: usize| spread(blocks[index].first) << 1 | spread(blocks[index].end);
        for (at, (_, index)) in table::sorted(blocks.len(), &z_order)?
            .into_iter()
            .enumerate()
        {
            leaves[index as usize] = (width + at) as u32;
        }
        Ok(Self {
            nodes: table::filled(EMPTY, 2 * width)?,
            leaves,
            steps: 0,
        })
    }

    /// Makes all blocks wait, except the fixed ones. Returns how many do.
    pub fn fill(&mut self, blocks: &[Block], ranking: &[u32]) -> usize {
        let mut count = 0;
        for (rank, &index) in ranking.iter().enumerate() {
            let Block {
                first, end, fixed, ..
            } = blocks[index as usize];
            if fixed == FREE {
                count += 1;
                self.nodes[self.leaves[index as usize] as usize] = Node {
                    best_rank: rank as u32,
                    best_first: first,
                    best_end: end,
                    latest_first: first,
                    earliest_end: end,
                };
            }
        }
        for node in (1..self.nodes.len() / 2).rev() {
            self.update(node);
        }
        count
    }

    pub fn remove(&mut self, index: usize) {
        let mut node = self.leaves[index] as usize;
        self.nodes[node] = EMPTY;
        while node > 1 && self.update(node / 2) {
            node /= 2;
            self.steps += 1;
        }
    }

    /// The rank of the best block that lies within `first..end`.
    pub fn best_within(&mut self, first: u32, end: u32) -> Option<usize> {
        let rank = self.search(1, first, end, NO_RANK);
        (rank != NO_RANK).then_some(rank as usize)
    }

    fn search(&mut self, at: usize, first: u32, end: u32, to_beat: u32) -> u32 {
        self.steps += 1;
        let node = &self.nodes[at];
        if node.best_rank >= to_beat || node.latest_first < first || node.earliest_end > end {
            return to_beat;
        }
        // A leaf that passed the test above passes this one too.
        if node.best_first >= first && node.best_end <= end {
            return node.best_rank;
        }
        let better = 2 * at + usize::from(self.nodes[2 * at].best_rank != node.best_rank);
        let found = self.search(better, first, end, to_beat);
        self.search(better ^ 1, first, end, found)
    }

    /// Sums up a node's children, and says whether that changed it.
    fn update(&mut self, at: usize) -> bool {
        let (left, right) = (self.nodes[2 * at], self.nodes[2 * at + 1]);
        let node = Node {
            latest_first: left.latest_first.max(right.latest_first),
            earliest_end: left.earliest_end.min(right.earliest_end),
            ..if left.best_rank < right.best_rank {
                left
            } else {
                right
            }
        };
        core::mem::replace(&mut self.nodes[at], node) != node
    }
}

/// Moves bit `k` to bit `2k`.
fn spread(bits: u32) -> u64 {
    let mut spread = u64::from(bits);
    for shift in [16, 8, 4, 2, 1] {
        spread = (spread | spread << shift) & (u64::MAX / ((1 << shift) + 1));
    }
    spread
}
