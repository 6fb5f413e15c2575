//! A number for each section, with the largest always at hand.

use alloc::vec::Vec;
use core::ops::Range;

use crate::plan::table::{self, Fallible};

/// A binary tree with its leaves in the second half. Invariant: a node's `highest` is the larger of
/// its children's plus its own `added`.
pub struct Peaks(Vec<Node>);

#[derive(Clone, Copy, Default)]
struct Node {
    highest: i64,
    added: i64,
}

impl Peaks {
    pub fn new(values: &[u64]) -> Fallible<Self> {
        let leaves = values.len().next_power_of_two();
        let mut tree = Self(table::filled(Node::default(), 2 * leaves)?);
        for (node, &value) in tree.0[leaves..].iter_mut().zip(values) {
            node.highest = value as i64;
        }
        (1..leaves).rev().for_each(|node| tree.update(node));
        Ok(tree)
    }

    pub fn highest(&self) -> u64 {
        self.0[1].highest.max(0) as u64
    }

    pub fn highest_section(&self) -> usize {
        let (mut node, leaves) = (1, self.0.len() / 2);
        while node < leaves {
            node = 2 * node + usize::from(self.0[2 * node + 1].highest > self.0[2 * node].highest);
        }
        node - leaves
    }

    /// The largest value in some sections. Only right before the first `add`.
    pub fn initial_highest_in(&self, sections: Range<usize>) -> u64 {
        let leaves = self.0.len() / 2;
        let (mut left, mut right) = (leaves + sections.start, leaves + sections.end);
        let mut highest = 0;
        while left < right {
            highest = highest
                .max(self.0[left].highest)
                .max(self.0[right - 1].highest);
            (left, right) = (left.div_ceil(2), right / 2);
        }
        highest as u64
    }

    /// Adds to some sections, of which there must be at least one.
    pub fn add(&mut self, sections: Range<usize>, amount: i64) {
        let leaves = self.0.len() / 2;
        let (mut left, mut right) = (leaves + sections.start, leaves + sections.end);
        let (mut above_first, mut above_last) = (left / 2, (right - 1) / 2);
        while left < right {
            for (node, is_inside) in [(left, left % 2 == 1), (right - 1, right % 2 == 1)] {
                if is_inside {
                    self.0[node].highest = self.0[node].highest.saturating_add(amount);
                    self.0[node].added = self.0[node].added.saturating_add(amount);
                }
            }
            (left, right) = (left.div_ceil(2), right / 2);
        }
        while above_first > 0 {
            self.update(above_first);
            self.update(above_last);
            (above_first, above_last) = (above_first / 2, above_last / 2);
        }
    }

    fn update(&mut self, node: usize) {
        let children = self.0[2 * node].highest.max(self.0[2 * node + 1].highest);
        self.0[node].highest = children.saturating_add(self.0[node].added);
    }
}
