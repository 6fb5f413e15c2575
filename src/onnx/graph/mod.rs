//! A structure in a form that passes can edit.
//!
//! Each part keeps its stored bytes and decodes only what passes change, so every other field
//! survives. The bytes and names that passes make live in an arena.

mod encode;
mod index;
mod info;
mod node;
mod parse;
mod weight;

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};

use bumpalo::Bump;

pub use index::{Index, Place, Source, Use, Value};
pub use info::{Dim, Info, Shape};
pub use node::{Attribute, MICROSOFT, Node};
pub use weight::Weight;

use crate::file::wire::Writer;

/// The place of the model's own graph in [`Model::graphs`].
pub const TOP: usize = 0;

#[derive(Default, Clone)]
pub struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
    /// Its initializers, and the `Constant` nodes that ORT would turn into such.
    pub weights: Vec<Weight<'a>>,
    pub inputs: Vec<Info<'a>>,
    pub outputs: Vec<Info<'a>>,
    /// The types that it declares for values within it.
    pub infos: Vec<Info<'a>>,
    /// Its other fields.
    pub rest: Vec<u8>,
}

impl Graph<'_> {
    /// The inputs that have no default.
    pub fn required_inputs(&self) -> Vec<String> {
        let defaults: HashSet<_> = self.weights.iter().map(|weight| weight.name).collect();
        self.inputs
            .iter()
            .filter(|input| !defaults.contains(input.name))
            .map(|input| input.name.into())
            .collect()
    }
}

pub struct Model<'a> {
    /// A node names its subgraphs by their place here. A pass may leave some that no node names.
    pub graphs: Vec<Graph<'a>>,
    /// The version of the default operator set.
    pub opset: u64,
    /// Its fields but for the graph.
    pub rest: Vec<u8>,
    pub maker: Maker<'a>,
}

/// Makes the names and bytes of new parts.
pub struct Maker<'a> {
    arena: &'a Bump,
    /// A text that none of the model's names contains.
    tag: &'a str,
    name_count: Cell<u32>,
}

impl<'a> Maker<'a> {
    pub fn new(arena: &'a Bump, tag: &'a str) -> Self {
        Self {
            arena,
            tag,
            name_count: Cell::new(0),
        }
    }

    /// A name that nothing else has. `hint` is for whoever reads one of ORT's errors.
    pub fn name(&self, hint: &str) -> &'a str {
        let number = self.name_count.replace(self.name_count.get() + 1);
        self.arena
            .alloc_str(&format!("{hint:.80}@{}-{number}", self.tag))
    }

    fn stored(&self, write: impl FnOnce(&mut Writer)) -> &'a [u8] {
        let mut out = Writer::default();
        write(&mut out);
        self.arena.alloc_slice_copy(&out.bytes)
    }
}

/// The nodes that take the place of others. Until they are applied, an [`Index`] stays true.
pub type Edits<'a> = BTreeMap<Place, Vec<Node<'a>>>;

impl<'a> Model<'a> {
    pub fn node(&self, place: Place) -> &Node<'a> {
        &self.graphs[place.graph].nodes[place.node]
    }

    pub fn node_mut(&mut self, place: Place) -> &mut Node<'a> {
        &mut self.graphs[place.graph].nodes[place.node]
    }

    /// `graph` and all graphs within it, each before those that it holds.
    pub fn family(&self, graph: usize) -> Vec<usize> {
        let mut family = vec![graph];
        let mut next = 0;
        while let Some(&graph) = family.get(next) {
            family.extend(
                self.graphs[graph]
                    .nodes
                    .iter()
                    .flat_map(|node| &node.subgraphs),
            );
            next += 1;
        }
        family
    }

    pub fn apply(&mut self, mut edits: Edits<'a>) {
        while let Some((&Place { graph, .. }, _)) = edits.first_key_value() {
            let old = std::mem::take(&mut self.graphs[graph].nodes);
            let nodes = &mut self.graphs[graph].nodes;
            for (node, kept) in old.into_iter().enumerate() {
                match edits.remove(&Place { graph, node }) {
                    Some(new) => nodes.extend(new),
                    None => nodes.push(kept),
                }
            }
            edits.retain(|place, _| place.graph != graph);
        }
    }

    /// Removes the weights in files that nothing uses, and the types of values that are gone.
    pub fn tidy(&mut self) {
        let Some(index) = Index::of(self) else { return };
        for graph in self.family(TOP) {
            let is_needed = |name| {
                index
                    .find(graph, name)
                    .is_some_and(|value| !value.is_unused())
            };
            let Graph { weights, infos, .. } = &mut self.graphs[graph];
            weights.retain(|weight| weight.range.is_none() || is_needed(weight.name));
            infos.retain(|info| is_needed(info.name));
        }
    }
}
