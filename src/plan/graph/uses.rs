//! Who used which bytes last, in O(log n) however the views overlap.

use alloc::vec::Vec;
use core::ops::Range;

use crate::plan::table::{self, Fallible};

/// A tensor is read or written. Time 0 stands for no use at all.
#[derive(Clone, Copy, Default)]
pub struct Use {
    pub time: usize,
    pub tensor: usize,
}

/// The last of some uses, and the last by another tensor than that one.
#[derive(Clone, Copy, Default)]
pub struct Latest([Use; 2]);

impl Latest {
    pub fn add(&mut self, new: Use) {
        let [first, second] = &mut self.0;
        if new.tensor == first.tensor {
            first.time = first.time.max(new.time);
        } else if new.time > first.time {
            (*first, *second) = (new, *first);
        } else if new.time > second.time {
            *second = new;
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|new| self.add(new));
    }

    pub fn other_than(self, tensor: usize) -> Use {
        self.0[usize::from(self.0[0].tensor == tensor)]
    }
}

/// The uses of a row of cells, as a tree in which node `i` has the children `2i` and `2i + 1`.
pub struct UseMap {
    /// For each node, the uses that cover all of its cells.
    covering: Vec<Latest>,
    /// For each node, the uses that were added at it or below it.
    touching: Vec<Latest>,
}

impl UseMap {
    pub fn new(cell_count: usize) -> Fallible<Self> {
        let node_count = 2 * cell_count.next_power_of_two();
        Ok(Self {
            covering: table::filled(Latest::default(), node_count)?,
            touching: table::filled(Latest::default(), node_count)?,
        })
    }

    pub fn add(&mut self, cells: Range<usize>, new: Use) {
        visit(self.covering.len(), cells, &mut |node, is_inside| {
            self.touching[node].add(new);
            if is_inside {
                self.covering[node].add(new);
            }
        });
    }

    pub fn latest(&self, cells: Range<usize>) -> Latest {
        let mut latest = Latest::default();
        visit(self.covering.len(), cells, &mut |node, is_inside| {
            latest.merge(if is_inside {
                self.touching[node]
            } else {
                self.covering[node]
            });
        });
        latest
    }
}

/// Visits the fewest nodes that make up `cells`, and all that lie over its first and last cell.
fn visit(node_count: usize, cells: Range<usize>, each: &mut dyn FnMut(usize, bool)) {
    if cells.is_empty() {
        return;
    }
    let (mut left, mut right) = (node_count / 2 + cells.start, node_count / 2 + cells.end);
    let (mut first, mut last) = (left, right - 1);
    while first > 0 {
        if left < right && left % 2 == 1 {
            each(left, true);
        }
        if left < right && right % 2 == 1 {
            each(right - 1, true);
        }
        each(first, false);
        each(last, false);
        (left, right, first, last) = (left.div_ceil(2), right / 2, first / 2, last / 2);
    }
}
