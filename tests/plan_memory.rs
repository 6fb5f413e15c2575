//! Planning while the allocator fails: at any allocation, that must be an error and not an abort.
// The npm package's module has a global allocator of its own.
#![cfg(not(all(feature = "js", target_arch = "wasm32")))]

#[path = "common/allocator.rs"]
mod allocator;

use allocator::{Rationed, rationed, take_refusal};
use fastrand::Rng;
use tensorheap::plan::{Buffer, Graph, Op, Options, Plan, PlanError, View, plan, plan_graph};

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

/// Allows one more allocation each time, until planning succeeds.
fn assert_survives(work: impl Fn() -> Result<Plan, PlanError>) {
    let expected = work().unwrap();
    for allowed in 0.. {
        let outcome = rationed(&mut Some(allowed), &work);
        if outcome != Err(PlanError::OutOfMemory) {
            assert!(allowed > 20);
            return assert_eq!(outcome, Ok(expected));
        }
        assert!(take_refusal());
    }
}

#[test]
fn buffers() {
    for seed in 0..8 {
        let rng = &mut Rng::with_seed(seed);
        let mut buffers: Vec<_> = (0..7)
            .map(|now| Buffer::new(now..now + rng.i64(2..5), rng.u64(1..900)))
            .collect();
        // Padding puts the lower bound out of reach, so that every search gets a turn.
        buffers
            .iter_mut()
            .for_each(|buffer| buffer.alignment = 64 << rng.u8(0..4));
        buffers[3].offset = (seed % 2 == 0).then_some(1024);
        let mut options = Options::default();
        options.search_steps = Some(60_000);
        assert_survives(|| plan(&buffers, &options));
    }
}

#[test]
fn graph() {
    let mut first = Op::new(&[0], &[1]);
    first.in_place = &[[1, 0]];
    let mut last = Op::new(&[4], &[5]);
    last.may_in_place = &[[5, 4]];
    let ops = [first, Op::new(&[1], &[2, 3]), last];
    let views = [View::new(4, 2, 0)];
    let mut graph = Graph::new(&[1024, 256, 512, 256, 128, 128], &ops);
    graph.views = &views;
    graph.inputs = &[0];
    graph.contiguous = &[&[2, 3]];
    assert_survives(|| plan_graph(&graph, &Options::default()));
}
