//! From a structure to a [`Model`]. One that is odd in any way gives `None`, and gets no rewrite.

use std::collections::HashSet;

use super::{Graph, Index, Info, MICROSOFT, Maker, Model, Node, TOP, Weight};
use crate::file::loadable::constant_name;
use crate::file::schema::{attribute, graph, info, model, node, opset, tensor};
use crate::file::wire::{Writer, all_bytes, fields, last_bytes, last_varint};

/// Before this version, each initializer had to be an input too, and was constant all the same.
const PLAIN_INITIALIZERS_VERSION: u64 = 4;

fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok()
}

/// Protobuf would merge a second one into the first.
fn single(stored: &[u8], number: u32) -> Option<Option<&[u8]>> {
    let mut all = all_bytes(stored, number);
    let first = all.next();
    all.next().is_none().then_some(first)
}

fn infos(stored: &[u8], number: u32) -> Option<Vec<Info<'_>>> {
    let info = |stored| {
        Some(Info {
            name: text(last_bytes(stored, info::NAME))?,
            stored,
        })
    };
    all_bytes(stored, number).map(info).collect()
}

impl<'a> Model<'a> {
    pub fn parse(structure: &'a [u8], maker: Maker<'a>) -> Option<Self> {
        let mut opsets = all_bytes(structure, model::OPSET_IMPORT);
        let default =
            opsets.find(|one| matches!(last_bytes(one, opset::DOMAIN), b"" | b"ai.onnx"))?;
        let opset = last_varint(default, opset::VERSION)?;
        let mut parsed = Self {
            graphs: Vec::new(),
            opset,
            rest: Vec::new(),
            maker,
        };
        parsed.parse_graph(single(structure, model::GRAPH)??)?;

        let mut rest = Writer::default();
        rest.except(structure, &[model::GRAPH]);
        if last_varint(structure, model::IR_VERSION)? < PLAIN_INITIALIZERS_VERSION {
            rest.varint(model::IR_VERSION, PLAIN_INITIALIZERS_VERSION);
            let top = &mut parsed.graphs[TOP];
            let constants: HashSet<_> = top.weights.iter().map(|weight| weight.name).collect();
            top.inputs.retain(|input| !constants.contains(input.name));
        }
        parsed.rest = rest.bytes;
        Index::of(&parsed).map(|_| parsed)
    }

    fn parse_graph(&mut self, stored: &'a [u8]) -> Option<usize> {
        let place = self.graphs.len();
        self.graphs.push(Graph::default());
        let mut parsed = Graph {
            inputs: infos(stored, graph::INPUT)?,
            outputs: infos(stored, graph::OUTPUT)?,
            infos: infos(stored, graph::VALUE_INFO)?,
            ..Graph::default()
        };
        let outputs: HashSet<_> = parsed.outputs.iter().map(|output| output.name).collect();
        for field in fields(stored) {
            match (field.number, field.bytes) {
                (graph::INPUT..=graph::VALUE_INFO, Some(_)) => {}
                (graph::SPARSE_INITIALIZER, _) => return None,
                (graph::INITIALIZER, Some(stored)) => {
                    parsed.weights.push(Weight::parse(
                        text(last_bytes(stored, tensor::NAME))?,
                        stored,
                    )?);
                }
                (graph::NODE, Some(stored)) => match constant_name(stored).and_then(text) {
                    Some(name) if !outputs.contains(name) => {
                        let value =
                            single(last_bytes(stored, node::ATTRIBUTE), attribute::TENSOR)??;
                        parsed.weights.push(Weight::parse(name, value)?);
                    }
                    _ => parsed.nodes.push(self.parse_node(stored)?),
                },
                _ => parsed.rest.extend(field.stored),
            }
        }
        self.graphs[place] = parsed;
        Some(place)
    }

    fn parse_node(&mut self, stored: &'a [u8]) -> Option<Node<'a>> {
        let names = |number| {
            all_bytes(stored, number)
                .map(text)
                .collect::<Option<Vec<_>>>()
        };
        let mut subgraphs = Vec::new();
        for one in all_bytes(stored, node::ATTRIBUTE) {
            if all_bytes(one, attribute::GRAPHS).next().is_some() {
                return None;
            }
            if let Some(inner) = single(one, attribute::GRAPH)? {
                subgraphs.push(self.parse_graph(inner)?);
            }
        }
        let is_known = matches!(
            text(last_bytes(stored, node::DOMAIN))?,
            "" | "ai.onnx" | MICROSOFT
        );
        let op = if is_known {
            text(last_bytes(stored, node::OP_TYPE))?
        } else {
            ""
        };
        Some(Node {
            op,
            inputs: names(node::INPUT)?,
            outputs: names(node::OUTPUT)?,
            subgraphs,
            stored,
        })
    }
}
