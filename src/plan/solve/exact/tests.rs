//! The heuristics settle most problems before the exact search sees them, so here it runs alone.

use alloc::vec;
use alloc::vec::Vec;

use fastrand::Rng;

use super::{Experience, search};
use crate::plan::Progress;
use crate::plan::solve::budget::Budget;
use crate::plan::solve::group::Group;
use crate::plan::solve::problem::{Block, FREE, Placement};

const HEIGHT: u64 = 12;

/// Scatters blocks over a grid wherever they fit, until it is nearly full, so a plan exists.
fn scattered(rng: &mut Rng, width: u32, is_plain: bool) -> Vec<Block> {
    let mut placed: Vec<(Block, u64)> = Vec::new();
    for attempt in 0..150 * width {
        let (first, size) = (rng.u32(0..width), rng.u64(1..=4));
        let end = (first + rng.u32(2..=6)).min(width);
        let at = rng.u64(0..=HEIGHT - size);
        let mut block = Block {
            first,
            end,
            size,
            alignment: 1,
            fixed: FREE,
            duration: 1,
        };
        match attempt % 10 {
            0..3 if !is_plain && at.is_multiple_of(2) => block.alignment = 2,
            3 if !is_plain => block.fixed = at,
            _ => {}
        }
        if placed.iter().all(|other| !collide(&(block, at), other)) {
            placed.push((block, at));
        }
    }
    placed.sort_by_key(|(block, _)| (block.first, !block.end, !block.size));
    placed.into_iter().map(|(block, _)| block).collect()
}

fn collide((a, a_at): &(Block, u64), (b, b_at): &(Block, u64)) -> bool {
    a.first < b.end && b.first < a.end && *a_at < b_at + b.size && *b_at < a_at + a.size
}

#[test]
fn no_pruning_loses_a_plan_that_exists() {
    let progress = Progress {
        size_bytes: 0,
        lower_bound_bytes: 0,
    };
    let mut budget = Budget::new(u64::MAX, None, progress);
    let mut undecided = 0;
    for seed in 0..3000 {
        let blocks = scattered(
            &mut Rng::with_seed(seed),
            4 + seed as u32 % 20,
            seed % 3 > 0,
        );
        let indices: Vec<u32> = (0..blocks.len() as u32).collect();
        let group = Group::new(&blocks, &indices, 0).unwrap();
        let mut best = Placement {
            offsets: vec![],
            height: u64::MAX,
        };
        budget.start_turn(1 << 22);
        let is_impossible = search(
            &group,
            &mut Experience::default(),
            &mut best,
            HEIGHT,
            &mut budget,
        );
        assert!(!is_impossible.unwrap(), "seed {seed}");
        undecided += u32::from(best.height > HEIGHT);

        let placed: Vec<_> = blocks.into_iter().zip(best.offsets).collect();
        for (index, one @ (block, at)) in placed.iter().enumerate() {
            assert!(
                at % block.alignment == 0 && [FREE, *at].contains(&block.fixed),
                "seed {seed}"
            );
            assert!(
                placed[..index].iter().all(|other| !collide(one, other)),
                "seed {seed}"
            );
        }
    }
    assert!(undecided < 60, "{undecided} searches ran out of steps");
}
