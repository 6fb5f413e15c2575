//! From a [`Model`] back to a structure.

use super::{Graph, MICROSOFT, Model, Node, TOP};
use crate::file::schema::{attribute, graph, info, model, node, opset, tensor};
use crate::file::wire::{Writer, all_bytes, fields, last_bytes};

impl Model<'_> {
    pub fn encode(&self) -> Vec<u8> {
        self.encode_with(&self.graphs[TOP])
    }

    /// The model with `top` in the place of its own graph.
    pub fn encode_with(&self, top: &Graph) -> Vec<u8> {
        let mut out = Writer::default();
        out.raw(&self.rest)
            .message(model::GRAPH, |out| self.write_graph(top, out));
        // Passes use ORT's own operators.
        if !all_bytes(&self.rest, model::OPSET_IMPORT)
            .any(|one| last_bytes(one, opset::DOMAIN) == MICROSOFT.as_bytes())
        {
            out.message(model::OPSET_IMPORT, |out| {
                out.field(opset::DOMAIN, MICROSOFT)
                    .varint(opset::VERSION, 1);
            });
        }
        out.bytes
    }

    fn write_graph(&self, written: &Graph, out: &mut Writer) {
        let named = |out: &mut Writer, number, stored, name_number, name: &str| {
            out.message(number, |out| {
                out.except(stored, &[name_number]).field(name_number, name);
            });
        };
        out.raw(&written.rest);
        for one in &written.nodes {
            out.message(graph::NODE, |out| self.write_node(one, out));
        }
        for weight in &written.weights {
            named(
                out,
                graph::INITIALIZER,
                weight.stored,
                tensor::NAME,
                weight.name,
            );
        }
        let lists = [
            (graph::INPUT, &written.inputs),
            (graph::OUTPUT, &written.outputs),
            (graph::VALUE_INFO, &written.infos),
        ];
        for (number, list) in lists {
            for one in list {
                named(out, number, one.stored, info::NAME, one.name);
            }
        }
    }

    fn write_node(&self, written: &Node, out: &mut Writer) {
        for (number, names) in [
            (node::INPUT, &written.inputs),
            (node::OUTPUT, &written.outputs),
        ] {
            for name in names {
                out.field(number, name);
            }
        }
        let mut subgraphs = written.subgraphs.iter();
        for field in fields(written.stored) {
            match (field.number, field.bytes) {
                (node::INPUT | node::OUTPUT, Some(_)) => {}
                (node::ATTRIBUTE, Some(stored))
                    if all_bytes(stored, attribute::GRAPH).next().is_some() =>
                {
                    out.message(node::ATTRIBUTE, |out| {
                        out.except(stored, &[attribute::GRAPH]);
                        if let Some(&inner) = subgraphs.next() {
                            out.message(attribute::GRAPH, |out| {
                                self.write_graph(&self.graphs[inner], out)
                            });
                        }
                    });
                }
                _ => _ = out.raw(field.stored),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::graph::Maker;

    #[test]
    fn unknown_fields_survive_at_every_level() {
        let mut out = Writer::default();
        out.varint(model::IR_VERSION, 8).field(90, "in the model");
        out.message(model::OPSET_IMPORT, |out| {
            _ = out.varint(opset::VERSION, 17)
        });
        out.message(model::GRAPH, |out| {
            out.field(90, "in the graph");
            out.message(graph::INITIALIZER, |out| {
                _ = out.field(tensor::NAME, "w").field(90, "in a weight")
            });
            out.message(graph::INPUT, |out| {
                _ = out.field(info::NAME, "x").field(90, "in an input")
            });
            out.message(graph::NODE, |out| {
                out.field(90, "in a node").message(node::ATTRIBUTE, |out| {
                    out.field(90, "in an attribute")
                        .message(attribute::GRAPH, |out| _ = out.field(90, "in a subgraph"));
                });
            });
        });
        let arena = Bump::new();
        let encoded = Model::parse(&out.bytes, Maker::new(&arena, "tag"))
            .unwrap()
            .encode();
        let text = String::from_utf8_lossy(&encoded);
        for place in [
            "the model",
            "the graph",
            "a weight",
            "an input",
            "a node",
            "an attribute",
            "a subgraph",
        ] {
            assert_eq!(text.matches(&format!("in {place}")).count(), 1, "{place}");
        }
    }
}
