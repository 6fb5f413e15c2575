//! Planning while the allocator fails: at any allocation, that must be an error and not an abort.
#![allow(unsafe_code, reason = "a global allocator is an unsafe trait")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fastrand::Rng;
use tensorheap::plan::{Buffer, Graph, Op, Options, Plan, PlanError, plan, plan_graph};

thread_local! {
    static ALLOCATIONS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Rationed;

// SAFETY: every block comes from `System` and goes back to it, and null is a permitted answer.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(left) = ALLOCATIONS_LEFT.get().checked_sub(1) else {
            return std::ptr::null_mut();
        };
        ALLOCATIONS_LEFT.set(left);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` got this block from `System` with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

/// Allows one more allocation each time, until planning succeeds.
fn assert_survives(work: impl Fn() -> Result<Plan, PlanError>) {
    let expected = work().unwrap();
    for allowed in 0.. {
        ALLOCATIONS_LEFT.set(allowed);
        let outcome = work();
        ALLOCATIONS_LEFT.set(usize::MAX);
        if outcome != Err(PlanError::OutOfMemory) {
            assert!(allowed > 20);
            return assert_eq!(outcome, Ok(expected));
        }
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
    let ops = [first, Op::new(&[1], &[2, 3])];
    let mut graph = Graph::new(&[1024, 256, 512, 256], &ops);
    graph.inputs = &[0];
    graph.contiguous = &[&[2, 3]];
    assert_survives(|| plan_graph(&graph, &Options::default()));
}
