//! Graph plans, judged by running the graph on a memory in which each byte names its owner.

#[path = "common/graphs.rs"]
mod graphs;

use arbitrary::{Arbitrary, Unstructured};
use fastrand::Rng;
use graphs::{OwnedGraph, Step};
use tensorheap::plan::{Buffer, Graph, GraphFault, Op, Options, Plan, PlanError, View, plan_graph};

#[test]
fn random_graphs_run_without_losing_a_byte() {
    let (mut with_lists, mut at_the_bound, mut taken, mut views) = (0, 0, 0, 0);
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let noise = Vec::from_iter((0..1000).map(|_| rng.u8(..)));
        let (steps, outputs, lists): ([Step; 40], [u8; 2], [[u8; 2]; 2]) =
            Arbitrary::arbitrary(&mut Unstructured::new(&noise)).unwrap();
        let mut options = Options::default();
        (options.alignment, options.search_steps) = (4, Some(50_000));
        let (steps, lists) = (&steps[seed as usize % 40..], &lists[seed as usize % 3..]);
        let graph = OwnedGraph::grown(steps, &outputs, lists, options.alignment);
        let plan = graph.plan(&options).unwrap();
        graph.judge(&plan);

        let size = |tensor| plan.buffer_bytes(tensor).unwrap();
        for pair in graph.lists.iter().flat_map(|list| list.windows(2)) {
            let next = plan.offset(pair[0]).unwrap() + size(pair[0]).next_multiple_of(4);
            assert_eq!(plan.offset(pair[1]), Some(next), "seed {seed}");
            let piece = |t| {
                plan.pieces()
                    .iter()
                    .position(|p| p.contains(&plan.offset(t).unwrap()))
            };
            assert!(size(pair[0]) * size(pair[1]) == 0 || piece(pair[0]) == piece(pair[1]));
        }
        with_lists += usize::from(!graph.lists.is_empty());
        at_the_bound += usize::from(plan.size_bytes() == plan.lower_bound_bytes());
        taken += plan.taken_in_place().len();
        views += plan.buffers().iter().filter_map(|b| b.view_of).count();
    }
    let counts = [with_lists, at_the_bound, taken, views];
    assert!(counts.iter().all(|&count| count > 300), "{counts:?}");
}

/// Tensor 0 is the input, and has the halves 1 and 2. Tensors 3 and 4 are the size of a half.
fn plan_halves(ops: &[Op], outputs: &[usize]) -> Result<Plan, PlanError> {
    let views = [View::new(1, 0, 0), View::new(2, 0, 64)];
    let mut graph = Graph::new(&[128, 64, 64, 64, 64], ops);
    (graph.inputs, graph.outputs, graph.views) = (&[0], outputs, &views);
    plan_graph(&graph, &Options::default())
}

#[test]
fn a_half_is_overwritten_only_if_nothing_needs_its_bytes() {
    let (mut may, mut must) = (Op::new(&[2], &[3]), Op::new(&[2], &[3]));
    (may.may_in_place, must.in_place) = (&[[3, 2]], &[[3, 2]]);
    let plan = plan_halves(&[may], &[1, 3]).unwrap();
    assert_eq!(plan.taken_in_place(), [[3, 2]]);
    assert_eq!((plan.size_bytes(), plan.offset(3)), (128, Some(64)));
    let plan = plan_halves(&[may], &[0, 3]).unwrap();
    assert_eq!((plan.size_bytes(), plan.taken_in_place().len()), (192, 0));
    assert_eq!(
        plan_halves(&[must], &[0, 3]).unwrap_err().to_string(),
        "op 0: tensor 2 is overwritten in place while another needs its bytes, tensor 0"
    );
}

#[test]
fn a_stored_view_must_lie_in_its_source() {
    let plan = plan_halves(&[Op::new(&[2], &[3]), Op::new(&[3], &[4])], &[4]).unwrap();
    let verdict = |change: fn(&mut Buffer)| {
        let mut buffers = plan.buffers().to_vec();
        change(&mut buffers[2]);
        Plan::verified(buffers, &[], 64, plan.size_bytes()).map(drop)
    };
    assert_eq!(verdict(|_| {}), Ok(()));
    for change in [
        (|view| view.upper += 1) as fn(&mut Buffer),
        |view| view.size_bytes += 1,
        |view| view.byte_offset -= 1,
        |view| view.view_of = Some(2),
        |view| view.view_of = Some(9),
        |view| view.view_of = None,
        |view| view.external = true,
    ] {
        assert_eq!(verdict(change), Err(PlanError::BadView { buffer: 2 }));
    }
}

#[test]
fn the_bytes_that_an_in_place_output_does_not_need_are_reused() {
    let mut shrink = Op::new(&[0], &[1]);
    shrink.in_place = &[[1, 0]];
    let ops = [shrink, Op::new(&[1], &[2])];
    let mut graph = Graph::new(&[1024, 256, 768], &ops);
    (graph.inputs, graph.outputs) = (&[0], &[2]);
    let plan = plan_graph(&graph, &Options::default()).unwrap();
    assert_eq!((plan.size_bytes(), plan.is_optimal()), (1024, true));
}

#[test]
fn faults_name_the_op_and_the_tensor() {
    use GraphFault::*;
    let fault = |ops: &[Op], outputs: &[usize]| {
        let mut graph = Graph::new(&[8; 4], ops);
        (graph.inputs, graph.lifelong, graph.outputs) = (&[0], &[3], outputs);
        match plan_graph(&graph, &Options::default()) {
            Err(PlanError::Graph {
                op, tensor, fault, ..
            }) => (op, tensor, fault),
            other => panic!("{other:?}"),
        }
    };
    let with = |inputs, workspaces, in_place| {
        let mut op = Op::new(inputs, &[1]);
        (op.workspaces, op.in_place) = (workspaces, in_place);
        op
    };
    let (first, in_place) = (Op::new(&[0], &[1]), with(&[0], &[], &[[1, 0]]));
    assert_eq!(
        fault(&[first, Op::new(&[2], &[])], &[]),
        (Some(1), 2, ReadBeforeMade)
    );
    assert_eq!(fault(&[first], &[2]), (None, 2, ReadBeforeMade));
    assert_eq!(fault(&[Op::new(&[0], &[9])], &[]), (Some(0), 9, Unknown));
    assert_eq!(fault(&[first, first], &[]), (Some(1), 1, MadeTwice));
    assert_eq!(
        fault(&[with(&[0], &[0], &[])], &[]),
        (Some(0), 0, WorkspaceHoldsValue)
    );
    assert_eq!(
        fault(&[with(&[], &[], &[[1, 0]])], &[]),
        (Some(0), 0, BadInPlacePair)
    );
    assert_eq!(
        fault(&[with(&[3], &[], &[[1, 3]])], &[]),
        (Some(0), 3, InPlaceLifelong)
    );
    assert_eq!(
        fault(&[in_place, Op::new(&[0], &[2])], &[]),
        (Some(0), 0, InPlaceStillNeeded)
    );
    assert_eq!(fault(&[in_place], &[0]), (Some(0), 0, InPlaceStillNeeded));
}
