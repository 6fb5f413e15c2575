//! Graphs with views, external tensors and both kinds of pair, and a judge that runs their plans.
//! The test of graphs and the fuzzer share it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use arbitrary::Arbitrary;
use tensorheap::plan::{Graph, Op, Options, Plan, PlanError, View, plan_graph};

/// Tensor 0 is the graph's input.
const LIFELONG: usize = 1;
const EXTERNAL: usize = 2;

/// A new tensor.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Wish {
    kind: u8,
    size: u8,
    source: u8,
    offset: u8,
}

/// An op to append, if the planner accepts it.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Step {
    inputs: [u8; 2],
    made: [Wish; 2],
    /// Whether it has a second input, and whether the second tensor is an output or a workspace.
    arity: u8,
    pairs: u8,
}

#[derive(Clone, Debug, Default)]
struct OwnedOp {
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    workspaces: Vec<usize>,
    in_place: Vec<[usize; 2]>,
    may_in_place: Vec<[usize; 2]>,
}

#[derive(Clone, Debug, Default)]
pub struct OwnedGraph {
    sizes: Vec<u64>,
    views: Vec<View>,
    ops: Vec<OwnedOp>,
    outputs: Vec<usize>,
    pub lists: Vec<Vec<usize>>,
}

/// The tensor whose making wrote a byte, and the byte's place in that tensor's root.
type Byte = Option<(usize, usize)>;

impl OwnedGraph {
    /// Keeps each step, output and list that the planner accepts, so the graph goes as near to the
    /// edge of what is allowed as chance takes it.
    pub fn grown(steps: &[Step], outputs: &[u8], lists: &[[u8; 2]], alignment: u64) -> Self {
        let mut options = Options::default();
        (options.alignment, options.search_steps) = (alignment, Some(0));
        let mut graph = Self {
            sizes: vec![16, 8, 8],
            ..Self::default()
        };
        let mut attempt = |change: &dyn Fn(&mut Self)| {
            let mut changed = graph.clone();
            change(&mut changed);
            match changed.plan(&options) {
                Ok(_) => graph = changed,
                Err(PlanError::Graph { .. } | PlanError::ZeroAlignment) => {}
                Err(PlanError::BadList { .. } | PlanError::Overlap { .. })
                    if !changed.lists.is_empty() => {}
                Err(error) => panic!("{error}: {changed:?}"),
            }
        };
        for step in steps {
            attempt(&|graph| graph.append(step));
        }
        for &output in outputs {
            attempt(&|graph| graph.outputs.push(graph.recent(output)));
        }
        for list in lists {
            attempt(&|graph| graph.lists.push(list.map(|n| graph.recent(n)).into()));
        }
        graph
    }

    /// Mostly one of the last few tensors.
    fn recent(&self, choice: u8) -> usize {
        let reach = if choice < 200 { 5 } else { usize::MAX };
        self.sizes.len() - 1 - usize::from(choice) % self.sizes.len().min(reach)
    }

    fn add(&mut self, size: u64) -> usize {
        self.sizes.push(size);
        self.sizes.len() - 1
    }

    fn add_wished(&mut self, wish: Wish) -> usize {
        let size = [0, 3, 4, 4, 4, 8, 8, 16][usize::from(wish.size % 8)];
        let source = match wish.kind % 8 {
            0..4 => return self.add(size),
            4 => self.add(2 * size),
            _ => self.recent(wish.source),
        };
        let size = size.min(self.sizes[source]);
        let offset = (u64::from(wish.offset % 4) * size).min(self.sizes[source] - size);
        let tensor = self.add(size);
        self.views.push(View::new(tensor, source, offset));
        tensor
    }

    fn append(&mut self, step: &Step) {
        let mut op = OwnedOp::default();
        let inputs = step.inputs.map(|choice| self.recent(choice));
        op.inputs.extend(&inputs[..1 + usize::from(step.arity % 2)]);
        op.outputs.push(self.add_wished(step.made[0]));
        match step.arity / 2 % 6 {
            0 => op.outputs.push(self.add_wished(step.made[1])),
            1 => op.workspaces.push(self.add_wished(step.made[1])),
            // A view or a whole that no op makes.
            2 => drop(self.add_wished(step.made[1])),
            // A concatenation, if this is the whole of some parts.
            3 => op.outputs[0] = self.recent(step.made[1].source),
            _ => {}
        }
        let ends = [
            (op.outputs.first(), op.inputs.first()),
            (op.outputs.last(), op.inputs.last()),
        ];
        for (shift, (&output, &input)) in [0, 2].iter().zip(ends.map(|(a, b)| a.zip(b).unwrap())) {
            match step.pairs >> shift & 3 {
                0 if *shift == 0 || step.pairs > 200 => op.in_place.push([output, input]),
                1 | 2 => op.may_in_place.push([output, input]),
                _ => {}
            }
        }
        self.ops.push(op);
    }

    pub fn plan(&self, options: &Options<'_>) -> Result<Plan, PlanError> {
        let ops = Vec::from_iter(self.ops.iter().map(|owned| {
            let mut op = Op::new(&owned.inputs, &owned.outputs);
            op.workspaces = &owned.workspaces;
            (op.in_place, op.may_in_place) = (&owned.in_place, &owned.may_in_place);
            op
        }));
        let lists = Vec::from_iter(self.lists.iter().map(Vec::as_slice));
        let mut graph = Graph::new(&self.sizes, &ops);
        (graph.inputs, graph.lifelong, graph.external) = (&[0], &[LIFELONG], &[EXTERNAL]);
        (graph.outputs, graph.views, graph.contiguous) = (&self.outputs, &self.views, &lists);
        plan_graph(&graph, options)
    }

    /// A tensor's root, and its bytes there.
    fn home(&self, tensor: usize) -> (usize, Range<usize>) {
        let (mut root, mut start) = (tensor, 0);
        while let Some(view) = self.views.iter().find(|view| view.tensor == root) {
            (root, start) = (view.source, start + view.byte_offset as usize);
        }
        (root, start..start + self.sizes[tensor] as usize)
    }

    /// Runs the graph twice, byte by byte: in the plan, and with a memory for each root. Every read
    /// must find the same in both, and a tensor must never change once it has a value.
    pub fn judge(&self, plan: &Plan) {
        let mut run = Run {
            graph: self,
            plan,
            planned: HashMap::new(),
            apart: HashMap::new(),
            values: HashMap::new(),
        };
        for tensor in 0..self.sizes.len() {
            let (root, bytes) = self.home(tensor);
            let expected = plan.offset(root).map(|start| start + bytes.start as u64);
            assert_eq!(plan.offset(tensor), expected, "{self:?}");
            assert_eq!(expected.is_none(), root == EXTERNAL, "{self:?}");
        }
        [0, LIFELONG]
            .into_iter()
            .for_each(|tensor| run.write(tensor, &HashSet::new()));
        run.read(0);
        self.ops.iter().for_each(|op| run.step(op));
        self.outputs
            .iter()
            .chain(&[LIFELONG])
            .for_each(|&tensor| run.read(tensor));
    }
}

struct Run<'a> {
    graph: &'a OwnedGraph,
    plan: &'a Plan,
    planned: HashMap<u64, (usize, usize)>,
    apart: HashMap<(usize, usize), (usize, usize)>,
    values: HashMap<usize, Vec<Byte>>,
}

impl Run<'_> {
    /// Each byte's address in the plan, and its place in its root.
    fn bytes(&self, tensor: usize) -> Vec<(u64, (usize, usize))> {
        let (root, bytes) = self.graph.home(tensor);
        let addresses = self
            .plan
            .offset(tensor)
            .into_iter()
            .flat_map(|start| start..);
        addresses.zip(bytes.map(|at| (root, at))).collect()
    }

    fn write(&mut self, tensor: usize, kept: &HashSet<(usize, usize)>) {
        for (address, place) in self.bytes(tensor) {
            if !kept.contains(&place) {
                self.planned.insert(address, (tensor, place.1));
                self.apart.insert(place, (tensor, place.1));
            }
        }
    }

    fn read(&mut self, tensor: usize) {
        let (graph, mut value) = (self.graph, Vec::new());
        for (address, place) in self.bytes(tensor) {
            let byte = self.planned.get(&address).copied();
            assert!(byte.is_some(), "tensor {tensor} of {graph:?}");
            assert_eq!(
                byte,
                self.apart.get(&place).copied(),
                "tensor {tensor} of {graph:?}"
            );
            value.push(byte);
        }
        if graph.home(tensor).0 != LIFELONG {
            let first = self.values.entry(tensor).or_insert(value.clone());
            assert_eq!(*first, value, "tensor {tensor} of {graph:?}");
        }
    }

    fn step(&mut self, op: &OwnedOp) {
        let is_taken = |pair: &&[usize; 2]| self.plan.taken_in_place().contains(pair);
        let pairs = Vec::from_iter(
            op.in_place
                .iter()
                .chain(op.may_in_place.iter().filter(is_taken)),
        );
        for &&[output, input] in &pairs {
            assert_eq!(self.plan.offset(output), self.plan.offset(input));
        }
        op.inputs.iter().for_each(|&tensor| self.read(tensor));
        let inputs = op.inputs.iter().flat_map(|&tensor| self.bytes(tensor));
        let (kept, nothing) = (inputs.map(|(_, place)| place).collect(), HashSet::new());
        for &output in &op.outputs {
            let is_paired = op
                .in_place
                .iter()
                .chain(&op.may_in_place)
                .any(|p| p[0] == output);
            self.write(output, if is_paired { &nothing } else { &kept });
        }
        op.workspaces
            .iter()
            .for_each(|&tensor| self.write(tensor, &nothing));
        // A kernel reads its inputs while it writes, unless it works in place.
        let spared = op
            .inputs
            .iter()
            .filter(|&&t| pairs.iter().all(|pair| pair[1] != t));
        for &tensor in spared.chain(&op.outputs).chain(&op.workspaces) {
            self.read(tensor);
        }
    }
}
