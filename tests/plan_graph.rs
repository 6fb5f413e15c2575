//! Graph plans, judged by running the graph on a memory in which each byte names its owner.

use fastrand::Rng;
use tensorheap::plan::{Graph, GraphFault, Op, Options, Plan, PlanError, plan_graph};

#[derive(Debug, Default)]
struct OwnedOp {
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    workspaces: Vec<usize>,
    in_place: Vec<[usize; 2]>,
}

/// Tensor 0 is the graph's input, and tensor 1 is lifelong.
fn random_graph(rng: &mut Rng, op_count: usize) -> (Vec<u64>, Vec<OwnedOp>, Vec<usize>) {
    let (mut sizes, mut readable, mut ops) = (vec![20, 9], vec![0], Vec::new());
    for _ in 0..op_count {
        let mut op = OwnedOp::default();
        op.inputs.extend([
            readable[rng.usize(..readable.len())],
            1,
            readable[readable.len() - 1],
        ]);
        for (list, count) in [(&mut op.outputs, 1..3), (&mut op.workspaces, 0..2)] {
            for _ in 0..rng.usize(count) {
                list.push(sizes.len());
                sizes.push(rng.u64(0..40));
            }
        }
        if rng.bool() {
            op.in_place.push([op.outputs[0], op.inputs[0]]);
            readable.retain(|&tensor| tensor != op.inputs[0]);
        }
        readable.extend(&op.outputs);
        ops.push(op);
    }
    (
        sizes,
        ops,
        readable.split_off(readable.len().saturating_sub(2)),
    )
}

fn run(plan: &Plan, ops: &[OwnedOp], outputs: &[usize]) {
    let bytes = |tensor| {
        let start = plan.offset(tensor).unwrap() as usize;
        start..start + plan.buffer_bytes(tensor).unwrap() as usize
    };
    let mut owners = vec![usize::MAX; plan.size_bytes() as usize];
    let holds = |owners: &[usize], tensor| owners[bytes(tensor)].iter().all(|&o| o == tensor);
    (0..2).for_each(|tensor| owners[bytes(tensor)].fill(tensor));
    for op in ops {
        assert!(
            op.inputs.iter().all(|&tensor| holds(&owners, tensor)),
            "{op:?}"
        );
        let written = || op.outputs.iter().chain(&op.workspaces);
        written().for_each(|&tensor| owners[bytes(tensor)].fill(tensor));
        let kept = op
            .inputs
            .iter()
            .filter(|&&t| op.in_place.iter().all(|pair| pair[1] != t));
        assert!(
            written().chain(kept).all(|&tensor| holds(&owners, tensor)),
            "{op:?}"
        );
        assert!(
            op.in_place
                .iter()
                .all(|&[to, from]| plan.offset(to) == plan.offset(from))
        );
    }
    assert!(
        outputs
            .iter()
            .chain(&[1])
            .all(|&tensor| holds(&owners, tensor))
    );
}

#[test]
fn random_graphs_run_without_losing_a_byte() {
    let (mut with_lists, mut at_the_bound) = (0, 0);
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let (sizes, owned, outputs) = random_graph(rng, 1 + seed as usize % 25);
        let ops: Vec<Op> = owned
            .iter()
            .map(|owned| {
                let mut op = Op::new(&owned.inputs, &owned.outputs);
                (op.workspaces, op.in_place) = (&owned.workspaces, &owned.in_place);
                op
            })
            .collect();
        let mut tensors: Vec<usize> = (0..sizes.len()).collect();
        rng.shuffle(&mut tensors);
        let lists: Vec<&[usize]> = tensors.chunks(3).take(seed as usize % 3).collect();
        let mut graph = Graph::new(&sizes, &ops);
        (graph.inputs, graph.lifelong, graph.outputs) = (&[0], &[1], &outputs);
        graph.contiguous = &lists;
        let mut options = Options::default();
        (options.alignment, options.search_steps) = (4, Some(500_000));

        let plan = match plan_graph(&graph, &options) {
            Err(PlanError::BadList { .. } | PlanError::Overlap { .. }) if !lists.is_empty() => {
                continue;
            }
            other => other.unwrap_or_else(|why| panic!("seed {seed}: {why}")),
        };
        run(&plan, &owned, &outputs);
        for pair in lists.iter().flat_map(|list| list.windows(2)) {
            let next = plan.offset(pair[0]).unwrap() + sizes[pair[0]].next_multiple_of(4);
            assert_eq!(plan.offset(pair[1]), Some(next), "seed {seed}");
            let piece = |t| {
                plan.pieces()
                    .iter()
                    .position(|p| p.contains(&plan.offset(t).unwrap()))
            };
            assert!(sizes[pair[0]] * sizes[pair[1]] == 0 || piece(pair[0]) == piece(pair[1]));
        }
        with_lists += u32::from(!lists.is_empty());
        at_the_bound += u32::from(plan.size_bytes() == plan.lower_bound_bytes());
    }
    assert!(
        with_lists > 150 && at_the_bound > 150,
        "{with_lists}, {at_the_bound}"
    );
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
