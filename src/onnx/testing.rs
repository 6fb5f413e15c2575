//! Small models for tests, written as text.

use bumpalo::Bump;

use crate::file::schema::{attribute, data_type, model, node, opset};
use crate::file::tensor::Range;
use crate::file::wire::Writer;
use crate::graph::{Dim, Graph, Info, Maker, Model, Node, Shape, TOP};

pub struct Sketch<'a> {
    pub model: Model<'a>,
    arena: &'a Bump,
    /// The graph that is being written.
    graph: usize,
    file_bytes: u64,
}

/// Dimensions of which those that are no number vary.
pub fn shape(data_type: u32, dims: &str) -> Shape {
    let dim = |text: &str| {
        text.parse()
            .map_or_else(|_| Dim::Varying(text.into()), Dim::Fixed)
    };
    Shape {
        data_type,
        dims: Some(dims.split_whitespace().map(dim).collect()),
    }
}

/// The operators of a graph.
pub fn ops(graph: &Graph) -> String {
    graph
        .nodes
        .iter()
        .map(|node| node.op)
        .collect::<Vec<_>>()
        .join(" ")
}

impl<'a> Sketch<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        let mut rest = Writer::default();
        rest.varint(model::IR_VERSION, 8)
            .message(model::OPSET_IMPORT, |out| {
                _ = out.varint(opset::VERSION, 17)
            });
        let model = Model {
            graphs: vec![Graph::default()],
            opset: 17,
            rest: rest.bytes,
            maker: Maker::new(arena, "sketch"),
        };
        Self {
            model,
            arena,
            graph: TOP,
            file_bytes: 0,
        }
    }

    pub fn input(&mut self, name: &'a str, data_type: u32, dims: &str) -> &mut Self {
        let info = self.model.maker.info(name, &shape(data_type, dims));
        self.model.graphs[self.graph].inputs.push(info);
        self
    }

    pub fn output(&mut self, name: &'a str, dims: &str) -> &mut Self {
        let info = self
            .model
            .maker
            .typed(Info::untyped(name), &shape(data_type::FLOAT, dims));
        self.model.graphs[self.graph].outputs.push(info);
        self
    }

    /// A weight that follows the last one in the file.
    pub fn weight(&mut self, name: &'a str, data_type: u32, dims: &[u64]) -> &mut Self {
        let length_bytes = dims.iter().product::<u64>() * data_type::bits(data_type).unwrap() / 8;
        let range = Range::new(0, self.file_bytes, length_bytes);
        self.file_bytes += length_bytes;
        let weight = self
            .model
            .maker
            .weight(name, data_type, dims, Some(range), &[]);
        self.model.graphs[self.graph].weights.push(weight);
        self
    }

    pub fn floats(&mut self, name: &'a str, dims: &[u64]) -> &mut Self {
        self.weight(name, data_type::FLOAT, dims)
    }

    pub fn scalar(&mut self, name: &'a str, value: f32) -> &mut Self {
        let weight =
            self.model
                .maker
                .weight(name, data_type::FLOAT, &[], None, &value.to_le_bytes());
        self.model.graphs[self.graph].weights.push(weight);
        self
    }

    /// Nodes such as `MatMul x w -> y`, with semicolons between them.
    pub fn node(&mut self, text: &str) -> &mut Self {
        for line in self.arena.alloc_str(text).split(';') {
            let (left, right) = line.split_once("->").unwrap();
            let words: Vec<_> = left.split_whitespace().collect();
            let mut node = self.model.maker.node(words[0], &words[1..], "", &[]);
            node.outputs = right.split_whitespace().collect();
            self.model.graphs[self.graph].nodes.push(node);
        }
        self
    }

    /// An `If` on the new input `c`, both of whose branches `write` fills.
    pub fn branches(&mut self, output: &'a str, write: impl Fn(&mut Self)) -> &mut Self {
        self.input("c", 9, "");
        let mut stored = Writer::default();
        stored.field(node::OP_TYPE, "If");
        let subgraphs = ["then_branch", "else_branch"].map(|name| {
            stored.message(node::ATTRIBUTE, |out| {
                _ = out.field(attribute::NAME, name).field(attribute::GRAPH, "")
            });
            self.graph = self.model.graphs.len();
            self.model.graphs.push(Graph::default());
            write(self);
            self.graph
        });
        self.graph = TOP;
        let stored = self.arena.alloc_slice_copy(&stored.bytes);
        let node = Node {
            op: "If",
            inputs: vec!["c"],
            outputs: vec![output],
            subgraphs: subgraphs.to_vec(),
            stored,
        };
        self.model.graphs[TOP].nodes.push(node);
        self
    }
}
