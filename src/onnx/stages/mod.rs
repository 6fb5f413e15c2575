//! Cuts a graph into stages that run one after another, each as a session of its own.
//!
//! [`slots`] finds where a cut may go, [`cut`] chooses the cuts and which stages stay in memory,
//! and [`feed`] turns the other stages' weights into inputs. The types at a cut come from ORT
//! itself, which loads a [`probe`] of the graph without its weights.

mod cut;
mod feed;
mod slots;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

pub use cut::Budget;
use cut::Stay;
pub use slots::Slots;

use crate::cost::file_bytes;
use crate::file::listing::InFile;
use crate::file::schema::data_type;
use crate::graph::{Graph, Info, Shape, Source, TOP};

/// What ORT inferred, by name. A value that is no tensor has none.
pub type Shapes = HashMap<String, Shape>;

pub struct Stage<'a> {
    pub graph: Graph<'a>,
    /// If not, its session is made for each run.
    pub is_kept: bool,
    /// The weights that are inputs. They are the last of `graph.inputs`.
    pub fed: Vec<InFile>,
    /// Each output that is a copy, and the value that later stages know it as.
    pub copies: Vec<(String, String)>,
}

/// The whole graph, with its weights as inputs, and as outputs the values whose types matter.
pub fn probe<'a>(slots: &Slots<'_, 'a>) -> Graph<'a> {
    let Slots { model, index, .. } = slots;
    let mut graph = model.graphs[TOP].clone();
    let (inputs, outputs) = (&mut graph.inputs, &mut graph.outputs);
    graph.weights.retain(|weight| {
        let source = index.find(TOP, weight.name).map(|value| value.source);
        let leaves = file_bytes(weight) >= slots::MIN_HEAVY_BYTES
            && weight.dims.len() > 1
            && data_type::can_be_fed(weight.data_type);
        if leaves && matches!(source, Some(Source::Weight(_))) {
            inputs.push(
                model
                    .maker
                    .info(weight.name, &Shape::fixed(weight.data_type, &weight.dims)),
            );
        }
        !leaves
    });
    let mut listed: HashSet<_> = outputs.iter().map(|output| output.name).collect();
    let factors = graph
        .nodes
        .iter()
        .filter(|node| node.op == "MatMul" && index.weight(model, TOP, node.input(1)).is_some());
    let computed = factors
        .map(|node| node.input(0))
        .filter(|name| index.producer(model, TOP, name).is_some());
    let names = slots.lives.iter().map(|life| life.name).chain(computed);
    let declared = declared(&model.graphs[TOP].infos);
    outputs.extend(
        names
            .filter(|name| listed.insert(name))
            .map(|name| declared.get(name).copied().unwrap_or(Info::untyped(name))),
    );
    graph
}

fn declared<'a>(infos: &[Info<'a>]) -> HashMap<&'a str, Info<'a>> {
    infos.iter().map(|&info| (info.name, info)).collect()
}

/// The stages, or else the least budget that would do.
pub fn stages<'a>(
    slots: &Slots<'_, 'a>,
    shapes: &Shapes,
    budget: &Budget,
) -> Result<Vec<Stage<'a>>, u64> {
    let top = &slots.model.graphs[TOP];
    let builder = Builder {
        slots,
        shapes,
        infos: declared(&top.infos),
        outputs: declared(&top.outputs),
        last_slots: slots
            .lives
            .iter()
            .map(|life| (life.name, life.last_slot))
            .collect(),
    };
    let ranges = cut::ranges(slots, shapes, budget.stage_bytes());
    let mut plans = Vec::new();
    let mut sizes = Vec::new();
    for range in ranges {
        let (graph, places) = builder.graph(range.clone());
        let feeds = feed::find(slots, shapes, &places);
        let fed_bytes = feeds.iter().map(|feed| file_bytes(&feed.weight)).sum();
        sizes.push(cut::Size {
            cost: slots.cost_of(range, &graph),
            fed_bytes,
        });
        plans.push((graph, feeds));
    }
    let stays = cut::stays(&sizes, budget)?;
    let stage = |((mut graph, feeds), stay): ((Graph<'a>, _), Stay)| {
        let fed = if stay == Stay::Fed {
            feed::apply(slots.model, &mut graph, feeds)
        } else {
            Vec::new()
        };
        Stage {
            copies: builder.copy_outputs(&mut graph),
            graph,
            is_kept: stay != Stay::Reloaded,
            fed,
        }
    };
    Ok(plans
        .into_iter()
        .zip(stays)
        .map(stage)
        .filter(|stage| !stage.graph.outputs.is_empty())
        .collect())
}

struct Builder<'s, 'm, 'a> {
    slots: &'s Slots<'m, 'a>,
    shapes: &'s Shapes,
    infos: HashMap<&'a str, Info<'a>>,
    outputs: HashMap<&'a str, Info<'a>>,
    last_slots: HashMap<&'a str, usize>,
}

impl<'a> Builder<'_, '_, 'a> {
    /// ORT declines some fusions whose last node gives an output, so a copy is given in its place.
    fn copy_outputs(&self, graph: &mut Graph<'a>) -> Vec<(String, String)> {
        let maker = &self.slots.model.maker;
        let is_float = |name| {
            self.shapes
                .get(name)
                .is_some_and(|shape| shape.data_type == data_type::FLOAT)
        };
        let mut copies = Vec::new();
        for output in &mut graph.outputs {
            if is_float(output.name) && !self.outputs.contains_key(output.name) {
                let copy = maker.name(output.name);
                // ORT would remove an `Identity`.
                graph
                    .nodes
                    .push(maker.node("Sum", &[output.name], copy, &[]));
                copies.push((copy.into(), output.name.into()));
                *output = output.renamed(copy);
            }
        }
        copies
    }

    /// The graph of some slots, and where each of its nodes is in the model.
    fn graph(&self, range: Range<usize>) -> (Graph<'a>, Vec<usize>) {
        let Slots {
            model,
            index,
            members,
            ..
        } = self.slots;
        let top = &model.graphs[TOP];
        let mut graph = Graph {
            rest: top.rest.clone(),
            ..Graph::default()
        };
        let own: Vec<usize> = members[range.clone()].concat();
        if range.end == members.len() {
            graph.outputs.extend(
                top.outputs
                    .iter()
                    .filter(|output| self.slots.slot_of(output.name).is_none()),
            );
        }
        for name in own.iter().flat_map(|&node| &top.nodes[node].outputs) {
            let crosses = self
                .last_slots
                .get(name)
                .is_some_and(|&last| last >= range.end);
            let info = || self.infos.get(name).copied().unwrap_or(Info::untyped(name));
            graph
                .outputs
                .extend(self.outputs.get(name).copied().or(crosses.then(info)));
        }

        let mut nodes: BTreeSet<_> = own
            .iter()
            .map(|&node| (self.slots.turns[node], node))
            .collect();
        let mut wanted: Vec<_> = graph.outputs.iter().map(|output| output.name).collect();
        wanted.extend(own.iter().flat_map(|&node| &self.slots.reads[node]));
        let mut seen = HashSet::new();
        while let Some(name) = wanted.pop() {
            let Some(value) = index.find(TOP, name).filter(|_| seen.insert(name)) else {
                continue;
            };
            match (value.source, self.slots.slot_of(name)) {
                (Source::Input(at), _) => graph.inputs.push(top.inputs[at]),
                (Source::Weight(at), _) => graph.weights.push(top.weights[at].clone()),
                (Source::Default(at), _) => {
                    graph.weights.push(top.weights[at].clone());
                    graph
                        .inputs
                        .extend(top.inputs.iter().find(|input| input.name == name));
                }
                (Source::Node(node), None) => {
                    nodes.insert((self.slots.turns[node], node));
                    wanted.extend(&self.slots.reads[node]);
                }
                (_, Some(slot)) if slot < range.start => {
                    graph.inputs.extend(
                        self.shapes
                            .get(name)
                            .map(|shape| model.maker.info(name, shape)),
                    );
                }
                _ => {}
            }
        }
        let places: Vec<_> = nodes.into_iter().map(|(_, node)| node).collect();
        graph.nodes = places.iter().map(|&node| top.nodes[node].clone()).collect();
        graph.infos = graph
            .nodes
            .iter()
            .flat_map(|node| &node.outputs)
            .filter_map(|name| self.infos.get(name))
            .copied()
            .collect();
        (graph, places)
    }
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::cost::MIB;
    use crate::testing::{Sketch, ops, shape};

    /// Eight layers of 4 MiB, each with a residual connection and a `Reshape` to the first's shape.
    fn cut_within(max_bytes: u64, check: impl FnOnce(Result<Vec<Stage>, u64>)) {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch
            .input("h0", 1, "b n 1024")
            .node("Shape h0 -> s")
            .output("h8", "b n 1024");
        for at in 0..8 {
            sketch.floats(arena.alloc_str(&format!("w{at}")), &[1024, 1024]);
            sketch.node(&format!(
                "MatMul h{at} w{at} -> p{at}; Reshape p{at} s -> r{at}; Add r{at} h{at} -> h{}",
                at + 1
            ));
        }
        let slots = Slots::of(&sketch.model).unwrap();
        let outputs = probe(&slots).outputs;
        let shapes = outputs
            .iter()
            .map(|output| (output.name.into(), shape(1, "b n 1024")))
            .collect();
        check(stages(
            &slots,
            &shapes,
            &Budget::new(max_bytes, 12 * MIB, false),
        ));
    }

    #[test]
    fn a_tight_budget_feeds_every_weight_and_copies_the_shape() {
        cut_within(26 * MIB, |stages| {
            let stages = stages.unwrap();
            assert!(
                stages.len() == 8
                    && stages
                        .iter()
                        .all(|stage| stage.is_kept && stage.fed.len() == 1)
            );
            assert_eq!(
                ops(&stages[3].graph),
                "Shape Unsqueeze FusedMatMul Sub Transpose Reshape Reshape Add Sum"
            );
            assert_eq!(
                stages[3]
                    .copies
                    .iter()
                    .map(|(_, name)| name)
                    .collect::<Vec<_>>(),
                ["h4"]
            );
        });
    }

    #[test]
    fn a_larger_budget_feeds_less() {
        cut_within(48 * MIB, |stages| {
            let fed_count: usize = stages.unwrap().iter().map(|stage| stage.fed.len()).sum();
            assert!((3..7).contains(&fed_count), "{fed_count}");
        });
    }

    #[test]
    fn a_budget_that_is_too_small_names_one_that_is_not() {
        cut_within(20 * MIB, |stages| assert_eq!(stages.err(), Some(26 * MIB)));
    }
}
