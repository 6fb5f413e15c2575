//! Where a cut may go.
//!
//! Each node with large weights starts a *slot*. The nodes that follow it stay with it, and those
//! that only prepare the next such node go with that one, so that few of ORT's fusions span two.
//! Nodes that compute constants or shapes have no slot: each stage that needs them gets a copy.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;

use crate::cost::{file_bytes, float_bytes, packs};
use crate::file::schema::data_type;
use crate::graph::{Graph, Index, Model, Node, Place, Source, TOP};
use crate::passes::fusions::Neighbours;

/// A node with fewer bytes of weights starts no slot.
pub const MIN_HEAVY_BYTES: u64 = 32 << 10;
/// A shape that comes from more values than this is passed on, and not computed again.
const MAX_SOURCES: usize = 4;
const SHAPE_OPS: [&str; 11] = [
    "Gather",
    "Unsqueeze",
    "Squeeze",
    "Concat",
    "Slice",
    "Cast",
    "Reshape",
    "Add",
    "Sub",
    "Mul",
    "Div",
];

/// What some nodes' weights take.
#[derive(Clone, Copy, Default, Debug)]
pub struct Cost {
    pub weight_bytes: u64,
    /// The largest copy that ORT makes of one of them, to pack or to convert it.
    pub copy_bytes: u64,
}

impl Cost {
    pub fn and(self, other: Self) -> Self {
        Self {
            weight_bytes: self.weight_bytes.saturating_add(other.weight_bytes),
            copy_bytes: self.copy_bytes.max(other.copy_bytes),
        }
    }

    pub fn peak_bytes(self) -> u64 {
        self.weight_bytes.saturating_add(self.copy_bytes)
    }
}

/// A value that a later slot reads.
pub struct Life<'a> {
    pub name: &'a str,
    pub first_slot: usize,
    pub last_slot: usize,
}

/// A node that has no slot.
#[derive(Clone, Default)]
struct Copied<'a> {
    /// The inputs of the model and values of slots that it comes from. A constant has none.
    sources: Vec<&'a str>,
    is_shape: bool,
    cost: Cost,
}

pub struct Slots<'m, 'a> {
    pub model: &'m Model<'a>,
    pub index: Index<'a>,
    /// By node: the top graph's values that it and its subgraphs read.
    pub reads: Vec<Vec<&'a str>>,
    /// By node: its place in an order in which the nodes can run.
    pub turns: Vec<usize>,
    /// By slot, as is `costs`: its nodes.
    pub members: Vec<Vec<usize>>,
    pub costs: Vec<Cost>,
    pub lives: Vec<Life<'a>>,
    copied: HashMap<usize, Copied<'a>>,
    /// By node.
    slots: Vec<Option<usize>>,
}

impl<'m, 'a> Slots<'m, 'a> {
    /// `None` if the graph has a cycle.
    pub fn of(model: &'m Model<'a>) -> Option<Self> {
        let (index, nodes) = (Index::of(model)?, &model.graphs[TOP].nodes);
        let reads = nodes
            .iter()
            .map(|node| reads_of(model, &index, node))
            .collect();
        let mut slots = Self {
            model,
            index,
            reads,
            turns: vec![0; nodes.len()],
            members: Vec::new(),
            costs: Vec::new(),
            lives: Vec::new(),
            copied: HashMap::new(),
            slots: vec![None; nodes.len()],
        };
        let order = slots.order()?;
        slots.follow_weights(&order);
        slots.sink(&order);
        slots.members = vec![Vec::new(); slots.costs.len()];
        for (turn, &node) in order.iter().enumerate() {
            slots.turns[node] = turn;
            if let Some(slot) = slots.slots[node] {
                slots.members[slot].push(node);
            }
        }
        slots.find_lives(&order);
        Some(slots)
    }

    /// The slot of the node that gives the value.
    pub fn slot_of(&self, name: &str) -> Option<usize> {
        self.slots[self.producer(name)?]
    }

    /// The cost of the stage `graph`, which has the slots `range`. They may share weights.
    pub fn cost_of(&self, range: Range<usize>, graph: &Graph) -> Cost {
        let inner = graph
            .nodes
            .iter()
            .map(|node| self.inner_cost(node).weight_bytes);
        let weight_bytes = graph
            .weights
            .iter()
            .map(file_bytes)
            .chain(inner)
            .fold(0, u64::saturating_add);
        Cost {
            weight_bytes,
            ..self.costs[range]
                .iter()
                .copied()
                .fold(Cost::default(), Cost::and)
        }
    }

    fn producer(&self, name: &str) -> Option<usize> {
        self.index
            .producer(self.model, TOP, name)
            .map(|(place, _)| place.node)
    }

    /// The file's own order, as far as the nodes' inputs allow.
    fn order(&self) -> Option<Vec<usize>> {
        let mut waiting = vec![0; self.reads.len()];
        let mut followers = vec![Vec::new(); self.reads.len()];
        for (node, reads) in self.reads.iter().enumerate() {
            for producer in reads.iter().filter_map(|name| self.producer(name)) {
                waiting[node] += 1;
                followers[producer].push(node);
            }
        }
        let mut ready: BinaryHeap<_> = (0..waiting.len())
            .filter(|&node| waiting[node] == 0)
            .map(Reverse)
            .collect();
        let mut order = Vec::new();
        while let Some(Reverse(node)) = ready.pop() {
            order.push(node);
            for &follower in &followers[node] {
                waiting[follower] -= 1;
                ready.extend((waiting[follower] == 0).then_some(Reverse(follower)));
            }
        }
        (order.len() == waiting.len()).then_some(order)
    }

    /// The values that `node` needs from outside its stage, unless they are computed there.
    fn sources(&self, node: usize) -> Vec<&'a str> {
        let mut sources = Vec::new();
        for &name in &self.reads[node] {
            match self.index.find(TOP, name).map(|value| value.source) {
                Some(Source::Weight(_) | Source::Default(_)) => {}
                Some(Source::Node(at)) if self.copied.contains_key(&at) => {
                    sources.extend(&self.copied[&at].sources)
                }
                _ => sources.push(name),
            }
        }
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    /// What the weights in its subgraphs take.
    fn inner_cost(&self, node: &Node) -> Cost {
        let graphs = node
            .subgraphs
            .iter()
            .flat_map(|&graph| self.model.family(graph));
        let sizes =
            graphs.flat_map(|graph| self.model.graphs[graph].weights.iter().map(file_bytes));
        sizes.fold(Cost::default(), |sum, size| {
            sum.and(Cost {
                weight_bytes: size,
                copy_bytes: size,
            })
        })
    }

    fn cost(&self, at: usize) -> Cost {
        let node = &self.model.graphs[TOP].nodes[at];
        let of_read = |(slot, name): (usize, &&str)| match self
            .index
            .find(TOP, name)
            .map(|value| value.source)
        {
            Some(Source::Weight(at) | Source::Default(at)) => {
                let weight = &self.model.graphs[TOP].weights[at];
                let is_converted = matches!(
                    node.op,
                    "MatMulNBits" | "DequantizeLinear" | "Cast" | "Transpose"
                ) || weight.data_type == data_type::FLOAT16;
                let copy_bytes = match (
                    is_converted,
                    packs(node, slot) || !node.subgraphs.is_empty(),
                ) {
                    // `MatMulNBits` has two or more weights in a byte.
                    (true, _) if node.op == "MatMulNBits" => 2 * float_bytes(weight),
                    (true, _) => file_bytes(weight) + float_bytes(weight),
                    (_, is_packed) => file_bytes(weight) * u64::from(is_packed),
                };
                Cost {
                    weight_bytes: file_bytes(weight),
                    copy_bytes,
                }
            }
            Some(Source::Node(at)) => self
                .copied
                .get(&at)
                .map(|copied| copied.cost)
                .unwrap_or_default(),
            _ => Cost::default(),
        };
        self.reads[at]
            .iter()
            .enumerate()
            .map(of_read)
            .fold(self.inner_cost(node), Cost::and)
    }

    /// How the node is copied, if it is.
    fn as_copied(&self, at: usize, sources: &[&'a str], cost: Cost) -> Option<Copied<'a>> {
        let node = &self.model.graphs[TOP].nodes[at];
        let copied = |name: &&str| self.producer(name).and_then(|at| self.copied.get(&at));
        let is_constant = |name: &&str| {
            self.index.weight(self.model, TOP, name).is_some()
                || copied(name).is_some_and(|one| one.sources.is_empty())
        };
        let is_shape_or_constant =
            |name: &&str| is_constant(name) || copied(name).is_some_and(|one| one.is_shape);
        let reads = &self.reads[at];
        let is_random = node.op.starts_with("Random")
            || matches!(node.op, "" | "Multinomial" | "Bernoulli" | "Dropout");
        let is_shape = node.op == "Shape"
            || SHAPE_OPS.contains(&node.op) && reads.iter().all(is_shape_or_constant);
        let is_inner = |name: &&str| {
            self.index
                .find(TOP, name)
                .is_none_or(|value| value.output_count == 0)
        };
        // ORT fuses a `DequantizeLinear` into each node that it feeds.
        let is_cheap = is_shape && cost.weight_bytes < MIN_HEAVY_BYTES
            || node.op == "DequantizeLinear" && reads.iter().skip(1).all(is_constant);
        let is_copied = match sources.len() {
            0 => !is_random && node.subgraphs.is_empty(),
            count => is_cheap && count <= MAX_SOURCES && node.outputs.iter().all(is_inner),
        };
        is_copied.then(|| Copied {
            sources: sources.to_vec(),
            is_shape,
            cost,
        })
    }

    /// Puts each node in the earliest slot that it can have. One that follows no weight gets none yet.
    fn follow_weights(&mut self, order: &[usize]) {
        for &node in order {
            let (sources, cost) = (self.sources(node), self.cost(node));
            if let Some(copied) = self.as_copied(node, &sources, cost) {
                self.copied.insert(node, copied);
            } else if cost.weight_bytes >= MIN_HEAVY_BYTES {
                self.slots[node] = Some(self.costs.len());
                self.costs.push(cost);
            } else {
                self.slots[node] = sources.iter().filter_map(|name| self.slot_of(name)).max();
            }
        }
        if self.costs.is_empty() {
            self.costs.push(Cost::default());
        }
    }

    /// Moves the nodes that only prepare others to the first slot that needs them.
    fn sink(&mut self, order: &[usize]) {
        let mut first_needs = vec![None; order.len()];
        for &at in order
            .iter()
            .rev()
            .filter(|at| !self.copied.contains_key(at))
        {
            let node = &self.model.graphs[TOP].nodes[at];
            let quantises = |name| {
                self.index
                    .producer(self.model, TOP, name)
                    .is_some_and(|(_, node)| node.op == "DynamicQuantizeLinear")
            };
            let prepares = matches!(node.op, "DynamicQuantizeLinear" | "Pad" | "Transpose")
                || node.op == "Mul" && node.inputs.iter().any(|&name| quantises(name))
                || Neighbours {
                    model: self.model,
                    index: &self.index,
                }
                .scales_next_product(Place {
                    graph: TOP,
                    node: at,
                });
            let cost = self.cost(at);
            let is_light = cost.weight_bytes < MIN_HEAVY_BYTES;
            let slot = match (self.slots[at], first_needs[at]) {
                (Some(_), Some(need)) if prepares && is_light => need,
                (Some(slot), _) => slot,
                (None, need) => need.unwrap_or(self.costs.len() - 1),
            };
            self.slots[at] = Some(slot);
            if is_light {
                self.costs[slot] = self.costs[slot].and(cost);
            }
            for producer in self
                .sources(at)
                .into_iter()
                .filter_map(|name| self.producer(name))
            {
                first_needs[producer] =
                    Some(first_needs[producer].map_or(slot, |need| slot.min(need)));
            }
        }
    }

    fn find_lives(&mut self, order: &[usize]) {
        let mut places = HashMap::new();
        for &node in order {
            let Some(slot) = self.slots[node] else {
                continue;
            };
            for name in self.sources(node) {
                let Some(first_slot) = self.slot_of(name).filter(|&first| first < slot) else {
                    continue;
                };
                let place = *places.entry(name).or_insert(self.lives.len());
                match self.lives.get_mut(place) {
                    Some(life) => life.last_slot = life.last_slot.max(slot),
                    None => self.lives.push(Life {
                        name,
                        first_slot,
                        last_slot: slot,
                    }),
                }
            }
        }
    }
}

fn reads_of<'a>(model: &Model<'a>, index: &Index<'a>, node: &Node<'a>) -> Vec<&'a str> {
    let mut reads: Vec<_> = node
        .inputs
        .iter()
        .copied()
        .filter(|name| !name.is_empty())
        .collect();
    let mut outer = Vec::new();
    for graph in node.subgraphs.iter().flat_map(|&graph| model.family(graph)) {
        let Graph { nodes, outputs, .. } = &model.graphs[graph];
        let names = nodes
            .iter()
            .flat_map(|node| &node.inputs)
            .chain(outputs.iter().map(|output| &output.name));
        outer.extend(names.filter(|name| {
            index
                .find(graph, name)
                .is_some_and(|value| value.graph == TOP)
        }));
    }
    outer.sort_unstable();
    outer.dedup();
    reads.append(&mut outer);
    reads
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::testing::Sketch;

    #[test]
    fn a_node_goes_with_the_product_that_it_follows_or_prepares() {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch
            .input("x", 1, "n 128")
            .floats("a", &[128, 128])
            .floats("b", &[128, 128])
            .output("y", "");
        sketch.node("Add q late -> y; Neg x -> late; MatMul x a -> p; Relu p -> r; Pad r -> s; Transpose b -> t; MatMul s t -> q");
        let slots = Slots::of(&sketch.model).unwrap();
        assert_eq!(slots.members, [vec![2, 3], vec![1, 4, 6, 0]]);
        assert_eq!(
            slots.lives.iter().map(|life| life.name).collect::<Vec<_>>(),
            ["r"]
        );
    }

    #[test]
    fn a_cycle_has_no_slots() {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        assert!(Slots::of(&sketch.node("Neg a -> b; Neg b -> a").model).is_none());
    }
}
