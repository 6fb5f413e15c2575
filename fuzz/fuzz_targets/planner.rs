//! The planner against the verifier, and both against a check of every pair of buffers.
#![cfg_attr(fuzzing, no_main)]

#[macro_use]
mod entry;
#[path = "../../tests/common/graphs.rs"]
mod graphs;

use arbitrary::Arbitrary;
use graphs::OwnedGraph;
use tensorheap::plan::{Buffer, Graph, Op, Options, Plan, PlanError, plan, plan_graph};

/// Mostly small, so that values collide; now and then at the edge of 64 bits.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Number(u8, u8);

impl Number {
    fn get(self) -> u64 {
        match self.1 {
            0..128 => self.0.into(),
            128..252 => u64::from(self.0) << (self.1 % 32),
            252..255 => u64::from(self.0) << (self.1 - 198),
            255 => u64::MAX - u64::from(self.0),
        }
    }
}

#[derive(Arbitrary, Debug)]
struct Wish {
    lower: u8,
    steps: u8,
    size: Number,
    /// An alignment, a fixed offset, a buffer to replace in place or to lie in, or living elsewhere.
    constraint: Option<(u8, Number)>,
}

#[derive(Arbitrary, Debug)]
struct Step {
    inputs: [u8; 2],
    sizes: (Number, Option<Number>),
    second_is_workspace: bool,
    in_place: bool,
}

#[derive(Arbitrary, Debug)]
enum Problem {
    Buffers(Vec<Wish>),
    Graph {
        contiguous: Vec<Vec<u8>>,
        outputs: Vec<u8>,
        steps: Vec<Step>,
    },
    /// Small enough to be run byte by byte.
    GraphWithViews {
        contiguous: Vec<[u8; 2]>,
        outputs: Vec<u8>,
        steps: Vec<graphs::Step>,
    },
}

#[derive(Arbitrary, Debug)]
struct Input {
    alignment: u8,
    search_steps: u8,
    capacity: Option<Number>,
    /// Which buffer of the plan to give which other's offset.
    tampering: [u8; 2],
    problem: Problem,
}

fn alignment_of(choice: u8) -> u64 {
    [1, 1, 2, 3, 4, 12, 64, 64, 256, 4096, 1 << 40, 0][usize::from(choice) % 12]
}

fn buffers_of(wishes: &[Wish]) -> Vec<Buffer> {
    let time = |step: u8| match step {
        254 => i64::MIN,
        255 => i64::MAX,
        _ => i64::from(step % 32) - 4,
    };
    let mut buffers: Vec<Buffer> = Vec::new();
    for wish in wishes {
        let mut buffer = Buffer::new(time(wish.lower)..0, wish.size.get());
        match wish.constraint {
            Some((kind, number)) if kind % 5 == 0 => buffer.alignment = alignment_of(number.0),
            Some((kind, number)) if kind % 5 == 1 => buffer.offset = Some(number.get()),
            Some((kind, _)) if kind % 5 == 2 => buffer.external = true,
            Some((kind, number)) if kind % 5 == 3 => {
                buffer.view_of = Some(usize::from(kind / 5) % (buffers.len() + 1));
                buffer.byte_offset = number.get();
            }
            Some((_, number)) => {
                let source = usize::from(number.0) % (buffers.len() + 1);
                buffer.alias_of = Some(source);
                buffer.lower = (buffers.get(source)).map_or(0, |b| b.upper.saturating_sub(1));
            }
            None => {}
        }
        buffer.upper = match wish.steps {
            254.. => time(wish.steps),
            steps => buffer.lower.saturating_add((steps % 16).into()),
        };
        buffers.push(buffer);
    }
    buffers
}

fn plan_steps(
    steps: &[Step],
    outputs: &[u8],
    lists: &[Vec<usize>],
    options: &Options<'_>,
) -> Result<Plan, PlanError> {
    // Tensor 0 is the graph's input, and 1 is lifelong.
    let (mut tensor_bytes, mut readable, mut wiring) = (vec![100, 1000], vec![0, 1], Vec::new());
    for step in steps {
        let inputs = step
            .inputs
            .map(|n| readable[usize::from(n) % readable.len()]);
        let mut made = vec![tensor_bytes.len()];
        made.extend(step.sizes.1.map(|_| made[0] + 1));
        tensor_bytes.extend(
            [step.sizes.0]
                .into_iter()
                .chain(step.sizes.1)
                .map(Number::get),
        );
        let workspaces = made.split_off(if step.second_is_workspace {
            1
        } else {
            made.len()
        });
        let in_place = Vec::from_iter(step.in_place.then_some([made[0], inputs[0]]));
        readable.retain(|&tensor| !step.in_place || tensor != inputs[0]);
        readable.extend(&made);
        wiring.push((inputs, made, workspaces, in_place));
    }
    let mut ops = Vec::new();
    for (inputs, made, workspaces, in_place) in &wiring {
        let mut op = Op::new(inputs, made);
        (op.workspaces, op.in_place) = (workspaces, in_place);
        ops.push(op);
    }
    let outputs: Vec<usize> = outputs.iter().map(|&tensor| tensor.into()).collect();
    let lists: Vec<&[usize]> = lists.iter().map(Vec::as_slice).collect();
    let mut graph = Graph::new(&tensor_bytes, &ops);
    (graph.inputs, graph.lifelong) = (&[0], &[1]);
    (graph.outputs, graph.contiguous) = (&outputs, &lists);
    plan_graph(&graph, options)
}

fn end_of(buffer: &Buffer) -> u128 {
    u128::from(buffer.offset.unwrap()) + u128::from(buffer.size_bytes)
}

fn takes_room(buffer: &Buffer) -> bool {
    buffer.view_of.is_none() && !buffer.external
}

/// Whether the buffers keep every rule of a plan.
fn is_sound(buffers: &[Buffer], lists: &[Vec<usize>], alignment: u64, size_bytes: u64) -> bool {
    let start_of = |buffer: &Buffer| u128::from(buffer.offset.unwrap());
    let is_placed = |b: &Buffer| {
        if let Some(source) = b.view_of.map(|source| &buffers[source]) {
            let covers = b.lower == b.upper || (source.lower <= b.lower && b.upper <= source.upper);
            let is_inside = start_of(b) == start_of(source) + u128::from(b.byte_offset)
                && end_of(b) <= end_of(source);
            return takes_room(source) && covers && is_inside;
        }
        if b.external {
            return b.offset == Some(0);
        }
        [alignment, b.alignment]
            .iter()
            .all(|&n| b.offset.unwrap().is_multiple_of(n))
            && end_of(b) <= size_bytes.into()
            && b.alias_of
                .is_none_or(|source| buffers[source].offset == b.offset)
    };
    let clash = |i: usize, j: usize| {
        let (a, b) = (&buffers[i], &buffers[j]);
        takes_room(a)
            && takes_room(b)
            && a.lower.max(b.lower) < a.upper.min(b.upper)
            && start_of(a).max(start_of(b)) < end_of(a).min(end_of(b))
            && a.alias_of != Some(j)
            && b.alias_of != Some(i)
    };
    let follows = |pair: &[usize]| {
        end_of(&buffers[pair[0]]).next_multiple_of(alignment.into()) == start_of(&buffers[pair[1]])
    };
    buffers.iter().all(is_placed)
        && lists.iter().flat_map(|list| list.windows(2)).all(follows)
        && !(0..buffers.len()).any(|i| (0..i).any(|j| clash(i, j)))
}

fn check_plan(made: &Plan, lists: &[Vec<usize>], alignment: u64, tampering: [u8; 2]) {
    let (mut buffers, size_bytes) = (made.buffers().to_vec(), made.size_bytes());
    assert!(is_sound(&buffers, lists, alignment, size_bytes));
    assert!(made.lower_bound_bytes() <= size_bytes && size_bytes.is_multiple_of(alignment));
    assert!(made.pieces().is_sorted_by(|a, b| a.end <= b.start));
    for buffer in buffers.iter().filter(|b| b.size_bytes > 0 && !b.external) {
        let (start, mut pieces) = (buffer.offset.unwrap(), made.pieces().iter());
        assert!(pieces.any(|piece| piece.start <= start && end_of(buffer) <= piece.end.into()));
    }
    if !buffers.is_empty() {
        let [target, source] = tampering.map(|index| usize::from(index) % buffers.len());
        buffers[target].offset = buffers[source].offset;
        let is_still_sound = is_sound(&buffers, lists, alignment, size_bytes);
        let lists: Vec<&[usize]> = lists.iter().map(Vec::as_slice).collect();
        let verdict = Plan::verified(buffers, &lists, alignment, size_bytes);
        assert_eq!(verdict.is_ok(), is_still_sound, "{verdict:?}");
    }
}

fn check(input: Input) {
    let mut grown = OwnedGraph::default();
    let (buffers, lists) = match &input.problem {
        Problem::Buffers(wishes) => (buffers_of(wishes), Vec::new()),
        Problem::Graph { contiguous, .. } => {
            let widen = |list: &Vec<u8>| list.iter().map(|&n| usize::from(n % 32)).collect();
            (Vec::new(), contiguous.iter().map(widen).collect())
        }
        Problem::GraphWithViews {
            contiguous,
            outputs,
            steps,
        } => {
            // Growing it plans every prefix, so its cost is quadratic.
            let steps = &steps[..steps.len().min(40)];
            grown = OwnedGraph::grown(steps, outputs, contiguous, alignment_of(input.alignment));
            (Vec::new(), grown.lists.clone())
        }
    };
    let mut options = Options::default();
    options.alignment = alignment_of(input.alignment);
    options.search_steps = Some(u64::from(input.search_steps) * 200);
    let plan_within = |capacity_bytes: Option<u64>| {
        let mut options = options;
        options.capacity_bytes = capacity_bytes;
        let result = match &input.problem {
            Problem::Buffers(_) => plan(&buffers, &options),
            Problem::Graph { steps, outputs, .. } => plan_steps(steps, outputs, &lists, &options),
            Problem::GraphWithViews { .. } => {
                grown.plan(&options).inspect(|made| grown.judge(made))
            }
        };
        if let Ok(made) = &result {
            check_plan(made, &lists, options.alignment, input.tampering);
            assert!(made.size_bytes() <= capacity_bytes.unwrap_or(u64::MAX));
            for (asked, placed) in buffers.iter().zip(made.buffers()) {
                let mut asked = *asked;
                asked.offset = asked.offset.or(placed.offset);
                assert_eq!(&asked, placed);
            }
        }
        result
    };
    let made = match plan_within(None) {
        Ok(made) => made,
        Err(error) => {
            // The planner runs the verifier, whose verdict must never be about the solver's work.
            let is_free = lists.is_empty() && buffers.iter().all(|b| b.offset.is_none());
            match error {
                PlanError::OutOfBounds { .. } | PlanError::DoesNotFit { .. } => panic!("{error}"),
                PlanError::Overlap { .. } | PlanError::Misaligned { .. } => assert!(!is_free),
                _ => {}
            }
            return;
        }
    };
    let size_bytes = made.size_bytes();
    let capacities = [
        Some(size_bytes),
        size_bytes.checked_sub(1),
        input.capacity.map(Number::get),
    ];
    for capacity_bytes in capacities.into_iter().flatten() {
        match plan_within(Some(capacity_bytes)) {
            Ok(other) => assert!(!made.is_optimal() || other.size_bytes() >= size_bytes),
            Err(PlanError::DoesNotFit { proved, .. }) => {
                assert!(!proved || capacity_bytes < size_bytes, "a false proof");
            }
            Err(error) => panic!("{error}"),
        }
    }
}

entry!(check, Input);
