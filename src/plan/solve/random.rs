//! Repeatable pseudo-random numbers, by Steele, Lea and Flood's SplitMix.

use alloc::vec::Vec;

use super::group::sort_by;
use crate::plan::table::{self, Fallible};

#[derive(Default)]
pub struct Random(u64);

impl Random {
    /// A number in `0..limit`, or 0 if that is empty.
    pub fn below(&mut self, limit: u32) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((mixed >> 32) * u64::from(limit)) >> 32) as u32
    }

    /// Moves each chosen block to a random earlier place in a ranking.
    pub fn promote(
        &mut self,
        ranking: &mut Vec<u32>,
        is_chosen: &dyn Fn(usize) -> bool,
    ) -> Fallible<()> {
        rerank(ranking, &mut |index, rank| {
            if is_chosen(index) {
                2 * self.below(rank + 1)
            } else {
                2 * rank + 1
            }
        })
    }

    /// Stirs a ranking: each block falls back by up to about half of its rank.
    pub fn stir(&mut self, ranking: &mut Vec<u32>) -> Fallible<()> {
        rerank(ranking, &mut |_, rank| (rank + 5) * (100 + self.below(50)))
    }
}

fn rerank(ranking: &mut Vec<u32>, key: &mut dyn FnMut(usize, u32) -> u32) -> Fallible<()> {
    let mut keys = table::filled(0, ranking.len())?;
    for (rank, &index) in ranking.iter().enumerate() {
        keys[index as usize] = key(index as usize, rank as u32);
    }
    sort_by(ranking, &|index| u64::from(keys[index]))
}
