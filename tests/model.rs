//! Seeded scripts of every operation, held against the shadow model. `SEEDS=100000` runs more.
// The npm package's module has a global allocator of its own.
#![cfg(not(all(feature = "js", target_arch = "wasm32")))]

mod common;

use std::{collections::HashMap, mem::discriminant, ops::Range, panic};

use arbitrary::{Arbitrary, Unstructured};
use common::{
    allocator::Rationed,
    model::{Faults, Tally, run},
    script::{Op, Script, Setup},
};
use fastrand::Rng;
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

fn any<T: for<'a> Arbitrary<'a>>(rng: &mut Rng) -> T {
    let mut bytes = [0; 192];
    rng.fill(&mut bytes);
    T::arbitrary(&mut Unstructured::new(&bytes)).unwrap()
}

/// Each seed has its own mix of operations, and leaves some out: with all of them at equal odds,
/// the heap would never fill, and one fault would hide the next.
fn script(seed: u64, steps: usize) -> Script {
    let mut rng = Rng::with_seed(seed);
    let mut setup: Setup = any(&mut rng);
    setup.max_bytes = setup.max_bytes.filter(|_| rng.bool());
    setup.debug &= rng.bool();
    let (mut odds, mut ops) = (HashMap::new(), Vec::new());
    while ops.len() < steps {
        let op = any(&mut rng);
        let odds = odds.entry(discriminant(&op)).or_insert_with(|| match op {
            Op::Rent(..) | Op::RentBlock(..) | Op::Release(_) => rng.u8(4..=16),
            Op::UseMapped(..) => rng.u8(..=16),
            _ => [0, 0, 1, 2, 4, 8][usize::from(rng.u8(..6))],
        });
        if rng.u8(..16) < *odds {
            ops.push(op);
        }
    }
    Script { setup, ops }
}

/// Runs a script. If it fails, so does this, with the fewest of its steps that still fail.
fn check(seed: u64, script: &Script, faults: &Faults) -> Tally {
    let attempt = |ops: &[Op]| panic::catch_unwind(|| run(&script.setup, ops, faults.clone()));
    attempt(&script.ops).unwrap_or_else(|_| {
        let mut ops = script.ops.clone();
        for count in [64, 16, 4, 1, 1] {
            for start in (0..ops.len()).step_by(count).rev() {
                let fewer = [&ops[..start], &ops[(start + count).min(ops.len())..]].concat();
                if attempt(&fewer).is_err() {
                    ops = fewer;
                }
            }
        }
        attempt(&ops).unwrap_err();
        let steps: String = ops.iter().map(|op| format!("\n  {op:?}")).collect();
        panic!("seed {seed}, {faults:?}\n{:?}{steps}", script.setup)
    })
}

fn seeds(count: u64) -> Range<u64> {
    0..std::env::var("SEEDS").map_or(count, |count| count.parse().unwrap())
}

#[test]
fn the_pool_agrees_with_the_model() {
    let tallies: Vec<Tally> = seeds(600)
        .map(|seed| check(seed, &script(seed, 250), &Faults::default()))
        .collect();
    let scripts_with = |test: fn(&Tally) -> bool| tallies.iter().filter(|t| test(t)).count();
    let reached = [
        scripts_with(|tally| tally.rentals > 50),
        scripts_with(|tally| tally.split_bindings > 0),
        scripts_with(|tally| tally.damage_reports > 0),
        scripts_with(|tally| tally.refusals > 0),
        scripts_with(|tally| tally.bookkeeping_refusals > 0),
        scripts_with(|tally| tally.moves > 0),
        scripts_with(|tally| tally.pages_copied > 0),
        scripts_with(|tally| tally.charges_passed > 0),
        scripts_with(|tally| tally.reservations_defended > 0),
        scripts_with(|tally| tally.evictions > 10),
        scripts_with(|tally| tally.mapped_moves > 0),
        scripts_with(|tally| tally.writes_reported > 0),
        scripts_with(|tally| (15 << 28..=1 << 32).contains(&tally.highest_end)),
        scripts_with(|tally| tally.highest_end > 15 << 30),
    ];
    assert!(reached.iter().all(|&scripts| scripts >= 3), "{reached:?}");
}

/// A script that brings no fault of its own.
fn calm_script(seed: u64) -> Script {
    let mut script = script(seed, 100);
    (script.ops).retain(|op| !matches!(op, Op::FailGrows { .. } | Op::RationBookkeeping(_)));
    script
}

#[test]
fn a_grow_may_fail_at_every_point() {
    let mut points = 0;
    for seed in seeds(40) {
        let script = calm_script(seed);
        for first in 0..check(seed, &script, &Faults::default()).grow_calls {
            // Once, so that the smaller second try succeeds; twice; and for good.
            for end in [first + 1, first + 2, u32::MAX] {
                let faults = Faults {
                    failing_grows: first..end,
                    ration: None,
                };
                check(seed, &script, &faults);
            }
            points += 1;
        }
    }
    assert!(points > 100, "{points}");
}

#[test]
fn the_bookkeeping_may_run_out_at_every_point() {
    let mut points = 0;
    for seed in seeds(30) {
        let script = calm_script(seed);
        for ration in 0.. {
            let faults = Faults {
                failing_grows: 0..0,
                ration: Some(ration),
            };
            if check(seed, &script, &faults).bookkeeping_refusals == 0 {
                break;
            }
            points += 1;
        }
    }
    assert!(points > 200, "{points}");
}
