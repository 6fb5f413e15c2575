//! A value for every byte of a 64-bit address space, stored as runs.

use std::{collections::BTreeMap, ops::Range};

/// Each entry holds from its key up to the next key. Bytes below the first hold 0.
#[derive(Default)]
pub struct Runs(BTreeMap<u64, u32>);

impl Runs {
    fn at(&self, offset: u64) -> u32 {
        self.0.range(..=offset).next_back().map_or(0, |run| *run.1)
    }

    pub fn set(&mut self, range: Range<u64>, value: u32) {
        if range.is_empty() {
            return;
        }
        let after = self.at(range.end);
        while let Some((&start, _)) = self.0.range(range.start..=range.end).next() {
            self.0.remove(&start);
        }
        if self.at(range.start) != value {
            self.0.insert(range.start, value);
        }
        if after != value {
            self.0.insert(range.end, after);
        }
    }

    /// The runs that make up `range`, in order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, u32)> {
        let mut start = range.start;
        std::iter::from_fn(move || {
            (start < range.end).then(|| {
                let next = self.0.range(start + 1..range.end).next();
                let run = start..next.map_or(range.end, |(&end, _)| end);
                start = run.end;
                (run.clone(), self.at(run.start))
            })
        })
    }

    pub fn holds(&self, range: Range<u64>, value: u32) -> bool {
        self.within(range).all(|(_, found)| found == value)
    }
}
