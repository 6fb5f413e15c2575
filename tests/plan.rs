//! The planner against models too simple to be wrong: a pairwise checker and a brute-force optimum.

use std::cell::Cell;
use std::ops::ControlFlow;

use fastrand::Rng;
use tensorheap::plan::{Buffer, MAX_BUFFERS, Options, Plan, PlanError, plan};

fn options(alignment: u64, capacity_bytes: Option<u64>) -> Options<'static> {
    let mut options = Options::default();
    options.alignment = alignment;
    options.capacity_bytes = capacity_bytes;
    options
}

fn collide(a: &Buffer, a_at: u64, b: &Buffer, b_at: u64) -> bool {
    a.lower.max(b.lower) < a.upper.min(b.upper)
        && a_at.max(b_at) < (a_at + a.size_bytes).min(b_at + b.size_bytes)
}

fn assert_valid(buffers: &[Buffer], plan: &Plan, alignment: u64) {
    let at = |index| plan.offset(index).unwrap();
    assert_eq!(plan.size_bytes() % alignment, 0);
    assert!(plan.lower_bound_bytes() <= plan.size_bytes());
    for (i, buffer) in buffers.iter().enumerate() {
        assert!(
            at(i) % alignment == 0 && at(i) % buffer.alignment == 0,
            "{buffers:?}"
        );
        assert!(
            at(i) + buffer.size_bytes <= plan.size_bytes(),
            "{buffers:?}"
        );
        assert!(
            buffer.offset.is_none_or(|fixed| fixed == at(i)),
            "{buffers:?}"
        );
        assert!(
            (0..i).all(|j| !collide(buffer, at(i), &buffers[j], at(j))),
            "{buffers:?}"
        );
        let end = at(i) + buffer.size_bytes;
        let is_in_a_piece = plan
            .pieces()
            .iter()
            .any(|p| p.start <= at(i) && end <= p.end);
        assert!(is_in_a_piece || buffer.size_bytes == 0, "{buffers:?}");
    }
    assert!(
        plan.pieces()
            .windows(2)
            .all(|pair| pair[0].end <= pair[1].start)
    );
    assert!(
        plan.pieces()
            .iter()
            .all(|piece| piece.start % 64 == 0 && !piece.is_empty())
    );
}

/// Tries every offset for every buffer.
fn fits(buffers: &[Buffer], offsets: &mut Vec<u64>, capacity: u64) -> bool {
    let Some(buffer) = buffers.get(offsets.len()) else {
        return true;
    };
    (0..=capacity).any(|at| {
        let is_legal = at + buffer.size_bytes <= capacity
            && at % buffer.alignment == 0
            && buffer.offset.is_none_or(|fixed| fixed == at)
            && buffers
                .iter()
                .zip(&*offsets)
                .all(|(b, &b_at)| !collide(buffer, at, b, b_at));
        is_legal && {
            offsets.push(at);
            let found = fits(buffers, offsets, capacity);
            offsets.pop();
            found
        }
    })
}

fn random_buffers(rng: &mut Rng, count: usize, times: i64, max_bytes: u64) -> Vec<Buffer> {
    let buffer = |_| {
        let lower = rng.i64(0..times) - 2;
        Buffer::new(
            lower..lower + rng.i64(0..=times / 2),
            rng.u64(0..=max_bytes),
        )
    };
    (0..count).map(buffer).collect()
}

/// Fills a strip of `height` from the bottom with no gaps, leaves out one buffer in `omit`, and
/// shuffles the rest.
fn packing(rng: &mut Rng, width: usize, height: u64, max_bytes: u64, omit: u32) -> Vec<Buffer> {
    let mut tops = vec![0; width];
    let mut buffers = Vec::new();
    while let Some(floor) = tops.iter().copied().min().filter(|&floor| floor < height) {
        let mut lower = tops.iter().position(|&top| top == floor).unwrap();
        let mut upper = lower
            + tops[lower..]
                .iter()
                .take_while(|&&top| top == floor)
                .count();
        // Ending level with a neighbour lets later buffers span both.
        let walls = [lower.wrapping_sub(1), upper]
            .into_iter()
            .filter_map(|at| tops.get(at));
        let level = walls.min().filter(|_| rng.bool()).copied();
        let top = level.unwrap_or(floor + rng.u64(1..=max_bytes)).min(height);
        match rng.u8(0..3) {
            0 => lower = rng.usize(lower..upper),
            1 => upper = rng.usize(lower..upper) + 1,
            _ => {}
        }
        tops[lower..upper].fill(top);
        if rng.u32(0..omit) > 0 {
            buffers.push(Buffer::new(lower as i64..upper as i64, top - floor));
        }
    }
    rng.shuffle(&mut buffers);
    buffers
}

/// Returns whether the optimum is above the lower bound, which takes a proof.
fn assert_optimal(buffers: &[Buffer]) -> bool {
    let best = plan(buffers, &options(1, None)).unwrap();
    let size = best.size_bytes();
    assert_valid(buffers, &best, 1);
    assert!(best.is_optimal(), "{buffers:?}");
    assert!(
        plan(buffers, &options(1, Some(size))).is_ok(),
        "{buffers:?}"
    );
    if size > 0 {
        let tighter = plan(buffers, &options(1, Some(size - 1)));
        assert!(
            matches!(tighter, Err(PlanError::DoesNotFit { proved: true, .. })),
            "{buffers:?}"
        );
    }
    let is_above = size > best.lower_bound_bytes();
    assert!(
        !is_above || !fits(buffers, &mut Vec::new(), size - 1),
        "{buffers:?}"
    );
    is_above
}

#[test]
fn tiny_instances_with_alignments_and_fixed_offsets_equal_the_brute_force_optimum() {
    let mut above_the_bound = 0;
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let mut buffers = random_buffers(rng, 2 + seed as usize % 6, 6, 4);
        for buffer in &mut buffers {
            buffer.alignment = [1, 1, 1, 2, 3, 4][rng.usize(0..6)];
        }
        if rng.bool() {
            buffers[0].offset = Some(buffers[0].alignment * rng.u64(0..3));
        }
        above_the_bound += u32::from(assert_optimal(&buffers));
    }
    assert!(
        above_the_bound > 300,
        "only {above_the_bound} instances needed a proof"
    );
}

#[test]
fn tiny_instances_with_a_constant_load_equal_the_brute_force_optimum() {
    let mut above_the_bound = 0;
    for seed in 0..3000 {
        // Whatever ends is replaced at once, with no regard for where it lay.
        let rng = &mut Rng::with_seed(seed);
        let (mut buffers, load) = (Vec::<Buffer>::new(), rng.u64(5..=9));
        for now in 0..9 {
            let live = buffers.iter().filter(|buffer| buffer.upper > now);
            let mut room = load - live.map(|buffer| buffer.size_bytes).sum::<u64>();
            while room > 0 {
                let size = rng.u64(1..=room.min(4));
                buffers.push(Buffer::new(now..now + rng.i64(1..=3), size));
                room -= size;
            }
        }
        above_the_bound += u32::from(assert_optimal(&buffers));
    }
    assert!(
        above_the_bound >= 5,
        "only {above_the_bound} instances needed a proof"
    );
}

#[test]
fn known_packings_are_found_again_forwards_and_mirrored() {
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let mut buffers = packing(rng, 24, 256, 60, if seed % 2 == 0 { u32::MAX } else { 15 });
        for _ in 0..2 {
            let found = plan(&buffers, &options(1, Some(256)));
            assert_valid(
                &buffers,
                &found.unwrap_or_else(|why| panic!("seed {seed}: {why}")),
                1,
            );
            buffers
                .iter_mut()
                .for_each(|b| (b.lower, b.upper) = (-b.upper, -b.lower));
        }
    }
}

#[test]
fn every_plan_is_valid_whatever_the_budget() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut buffers = random_buffers(rng, 3 * seed as usize, 80, 1 << (4 + seed % 36));
        let mut options = options([1, 8, 48, 64][rng.usize(0..4)], None);
        options.search_steps = Some([0, 20_000, 2_000_000][rng.usize(0..3)]);
        for buffer in buffers.iter_mut().filter(|_| seed % 3 == 0) {
            buffer.alignment = 1 << rng.u32(0..10);
        }
        if let Some(first) = buffers.first_mut().filter(|_| seed % 4 == 0) {
            first.offset = Some(3 << 10);
        }
        assert_valid(
            &buffers,
            &plan(&buffers, &options).unwrap(),
            options.alignment,
        );
    }
}

#[test]
fn the_size_does_not_depend_on_the_order_of_the_rows() {
    let rng = &mut Rng::with_seed(1);
    let mut buffers = packing(rng, 300, 8192, 200, u32::MAX);
    let mut options = options(1, None);
    options.search_steps = Some(3_000_000);
    let first = plan(&buffers, &options).unwrap();
    assert_eq!(plan(&buffers, &options).unwrap(), first);
    assert!(!first.is_optimal(), "any two optimal plans would agree");
    rng.shuffle(&mut buffers);
    assert_eq!(
        plan(&buffers, &options).unwrap().size_bytes(),
        first.size_bytes()
    );
}

#[test]
fn a_search_that_is_cut_short_claims_no_proof() {
    let buffers = packing(&mut Rng::with_seed(1), 300, 8192, 200, u32::MAX);
    let calls = Cell::new(0);
    let watch = |_| {
        calls.set(calls.get() + 1);
        if calls.get() < 3 {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let mut options = options(1, Some(8192));
    options.search_steps = Some(u64::MAX);
    options.watch = Some(&watch);
    assert!(matches!(
        plan(&buffers, &options),
        Err(PlanError::DoesNotFit { proved: false, .. })
    ));
    assert_eq!(calls.get(), 3);
}

#[test]
fn the_verifier_agrees_with_a_pairwise_check() {
    let mut verdicts = [0; 2];
    for seed in 0..5000 {
        let rng = &mut Rng::with_seed(seed);
        let mut buffers = random_buffers(rng, seed as usize % 12, 10, 6);
        buffers
            .iter_mut()
            .for_each(|buffer| buffer.offset = Some(rng.u64(0..20)));
        let at = |index: usize| buffers[index].offset.unwrap();
        let clash = |i: usize, j: usize| collide(&buffers[i], at(i), &buffers[j], at(j));
        let is_valid = (0..buffers.len()).all(|i| (0..i).all(|j| !clash(i, j)));
        match Plan::verified(buffers.clone(), &[], 1, 26) {
            Ok(_) => assert!(is_valid, "seed {seed}"),
            Err(PlanError::Overlap { first, second }) => {
                assert!(first < second && clash(first, second), "seed {seed}");
            }
            Err(other) => panic!("seed {seed}: {other}"),
        }
        verdicts[usize::from(is_valid)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 1000));
}

#[test]
fn an_alias_excuses_one_handover_and_nothing_else() {
    let verify = |rows: &[(i64, i64, u64, u64, Option<usize>)]| {
        let buffers = rows.iter().map(|&(lower, upper, size, offset, alias_of)| {
            let mut buffer = Buffer::new(lower..upper, size);
            (buffer.offset, buffer.alias_of) = (Some(offset), alias_of);
            buffer
        });
        Plan::verified(buffers.collect(), &[], 1, 100).map(drop)
    };
    let bad = |buffer| Err(PlanError::BadAlias { buffer });
    let (source, alias) = ((0, 3, 10, 0, None), (2, 5, 6, 0, Some(0)));
    assert_eq!(verify(&[source, alias, (3, 5, 4, 6, None)]), Ok(()));
    assert_eq!(
        verify(&[source, (1, 5, 6, 0, Some(0))]),
        bad(1),
        "two steps together"
    );
    assert_eq!(
        verify(&[source, (2, 5, 6, 1, Some(0))]),
        bad(1),
        "another offset"
    );
    assert_eq!(verify(&[source, alias, alias]), bad(2), "a fork");
    assert_eq!(verify(&[(0, 1, 6, 0, Some(0))]), bad(0), "itself");
    assert_eq!(
        verify(&[(0, 1, 6, 0, Some(1)), (0, 1, 6, 0, Some(0))]),
        bad(0),
        "a cycle"
    );
    assert_eq!(
        verify(&[source, (2, 5, 6, 0, Some(7))]),
        bad(1),
        "no such buffer"
    );
    for (time, offset, first) in [(2, 6, 0), (1, 0, 0), (2, 0, 1)] {
        let verdict = verify(&[source, alias, (time, time + 1, 1, offset, None)]);
        assert_eq!(verdict, Err(PlanError::Overlap { first, second: 2 }));
    }
}

#[test]
fn extreme_numbers_give_a_plan_or_an_error() {
    let edges = [
        0,
        1,
        2,
        3,
        64,
        1 << 32,
        1 << 59,
        (1 << 61) - 1,
        1 << 63,
        u64::MAX - 1,
        u64::MAX,
    ];
    let times = [i64::MIN, i64::MIN + 1, -1, 0, 1, 2, i64::MAX - 1, i64::MAX];
    let mut planned = 0;
    for seed in 0..30_000 {
        let rng = &mut Rng::with_seed(seed);
        let edge =
            |rng: &mut Rng, one_in| (rng.u8(0..one_in) == 0).then(|| edges[rng.usize(0..11)]);
        let buffers: Vec<_> = (0..seed % 7)
            .map(|_| {
                let (a, b) = (times[rng.usize(0..8)], times[rng.usize(0..8)]);
                let mut buffer = Buffer::new(a.min(b)..a.max(b), edge(rng, 2).unwrap_or(5));
                buffer.alignment = edge(rng, 6).unwrap_or(1);
                buffer.offset = edge(rng, 6);
                buffer.alias_of = edge(rng, 20).map(|index| index as usize);
                buffer
            })
            .collect();
        let options = options(edge(rng, 4).unwrap_or(1), edge(rng, 4));
        let _ = Plan::verified(buffers.clone(), &[&[0, 1]], options.alignment, u64::MAX);
        if let Ok(plan) = plan(&buffers, &options) {
            planned += 1;
            if buffers.iter().all(|buffer| buffer.alias_of.is_none()) {
                assert_valid(&buffers, &plan, options.alignment);
            }
        }
    }
    assert!(planned > 5000);
}

#[test]
fn fixed_offsets_that_cannot_be_honoured_are_refused() {
    let fixed = |offset| {
        let mut buffer = Buffer::new(0..2, 128);
        buffer.offset = Some(offset);
        buffer
    };
    let error = |buffers: &[Buffer]| plan(buffers, &Options::default()).unwrap_err();
    assert_eq!(
        error(&[fixed(0), fixed(64)]),
        PlanError::Overlap {
            first: 0,
            second: 1
        }
    );
    assert_eq!(
        error(&[fixed(0), fixed(200)]),
        PlanError::Misaligned { buffer: 1 }
    );
}

#[test]
fn one_buffer_too_many_is_refused() {
    let buffers = vec![Buffer::new(0..1, 1); MAX_BUFFERS + 1];
    assert_eq!(
        plan(&buffers, &Options::default()),
        Err(PlanError::TooManyBuffers)
    );
}
