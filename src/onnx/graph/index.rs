//! Where each value comes from, and who uses it.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::{Model, Node, TOP, Weight};

/// How far back a value is followed to learn whether it is constant.
const MAX_FOLDED_DEPTH: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub graph: usize,
    pub node: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Use {
    pub place: Place,
    /// Which of the node's inputs.
    pub slot: usize,
}

/// With its position in that list of its graph.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Input(usize),
    Weight(usize),
    /// A weight that is an input too, which ORT does not treat as constant.
    Default(usize),
    Node(usize),
}

pub struct Value {
    pub graph: usize,
    pub source: Source,
    pub uses: Vec<Use>,
    /// How many outputs of graphs it is.
    pub output_count: usize,
}

impl Value {
    pub fn is_unused(&self) -> bool {
        self.uses.is_empty() && self.output_count == 0 && !matches!(self.source, Source::Default(_))
    }

    /// Its uses, if nodes are all that see it.
    pub fn inner_uses(&self) -> Option<&[Use]> {
        (self.output_count == 0).then_some(&self.uses)
    }
}

pub struct Index<'a> {
    /// By graph, as is `holders`.
    scopes: Vec<HashMap<&'a str, Value>>,
    /// The node that has the graph as an attribute.
    pub holders: Vec<Option<Place>>,
}

impl<'a> Index<'a> {
    /// `None` if a name is undefined or ambiguous. ORT does not always follow the scopes for those.
    pub fn of(model: &Model<'a>) -> Option<Self> {
        let scopes = model.graphs.iter().map(|_| HashMap::new()).collect();
        let mut index = Self {
            scopes,
            holders: vec![None; model.graphs.len()],
        };
        for graph in model.family(TOP) {
            let parts = &model.graphs[graph];
            for (at, input) in parts.inputs.iter().enumerate() {
                index.define(graph, input.name, Source::Input(at))?;
            }
            for (at, weight) in parts.weights.iter().enumerate() {
                index.define(graph, weight.name, Source::Weight(at))?;
            }
            for (at, node) in parts.nodes.iter().enumerate() {
                for &name in node.outputs.iter().filter(|name| !name.is_empty()) {
                    index.define(graph, name, Source::Node(at))?;
                }
            }
            for (at, node) in parts.nodes.iter().enumerate() {
                let place = Place { graph, node: at };
                for (slot, &name) in node
                    .inputs
                    .iter()
                    .enumerate()
                    .filter(|(_, name)| !name.is_empty())
                {
                    index.find_mut(graph, name)?.uses.push(Use { place, slot });
                }
                for &inner in &node.subgraphs {
                    index.holders[inner] = Some(place);
                }
            }
            for output in &parts.outputs {
                index.find_mut(graph, output.name)?.output_count += 1;
            }
        }
        Some(index)
    }

    fn define(&mut self, graph: usize, name: &'a str, source: Source) -> Option<()> {
        // A branch may reuse the name of what its own `If`, or a later node, gives.
        let mut inner = graph;
        while let Some(holder) = self.holders[inner] {
            match self.scopes[holder.graph]
                .get(name)
                .map(|value| value.source)
            {
                Some(Source::Node(at)) if at >= holder.node => {}
                Some(_) => return None,
                None => {}
            }
            inner = holder.graph;
        }
        match (self.scopes[graph].entry(name), source) {
            (Entry::Vacant(vacant), _) => {
                _ = vacant.insert(Value {
                    graph,
                    source,
                    uses: Vec::new(),
                    output_count: 0,
                })
            }
            (Entry::Occupied(mut old), Source::Weight(at))
                if matches!(old.get().source, Source::Input(_)) =>
            {
                old.get_mut().source = Source::Default(at);
            }
            _ => return None,
        }
        Some(())
    }

    /// The value that `name` means within `graph`.
    pub fn find(&self, mut graph: usize, name: &str) -> Option<&Value> {
        loop {
            match self.scopes[graph].get(name) {
                None => graph = self.holders[graph]?.graph,
                found => return found,
            }
        }
    }

    fn find_mut(&mut self, graph: usize, name: &str) -> Option<&mut Value> {
        let graph = self.find(graph, name)?.graph;
        self.scopes[graph].get_mut(name)
    }

    pub fn weight<'m>(
        &self,
        model: &'m Model<'a>,
        graph: usize,
        name: &str,
    ) -> Option<&'m Weight<'a>> {
        let value = self.find(graph, name)?;
        let Source::Weight(at) = value.source else {
            return None;
        };
        Some(&model.graphs[value.graph].weights[at])
    }

    pub fn producer<'m>(
        &self,
        model: &'m Model<'a>,
        graph: usize,
        name: &str,
    ) -> Option<(Place, &'m Node<'a>)> {
        let value = self.find(graph, name)?;
        let Source::Node(node) = value.source else {
            return None;
        };
        let place = Place {
            graph: value.graph,
            node,
        };
        Some((place, model.node(place)))
    }

    /// The first output of the node at `place`.
    pub fn result(&self, model: &Model, place: Place) -> Option<&Value> {
        self.scopes[place.graph].get(model.node(place).output())
    }

    /// Whether ORT might compute it while it loads. Shapes may be fixed, so they count.
    pub fn may_be_constant(&self, model: &Model<'a>, graph: usize, name: &str) -> bool {
        self.folds(model, graph, name, MAX_FOLDED_DEPTH)
    }

    fn folds(&self, model: &Model<'a>, graph: usize, name: &str, depth: u32) -> bool {
        match self.producer(model, graph, name) {
            None => name.is_empty() || self.weight(model, graph, name).is_some(),
            Some((_, node)) if matches!(node.op, "Shape" | "Size") => true,
            Some((place, node)) => {
                let is_small = depth > 0 && node.inputs.len() <= 3 && node.subgraphs.is_empty();
                is_small
                    && node
                        .inputs
                        .iter()
                        .all(|input| self.folds(model, place.graph, input, depth - 1))
            }
        }
    }
}
