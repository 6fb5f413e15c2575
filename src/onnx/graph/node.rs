use super::Maker;
use crate::file::schema::{attribute, node};
use crate::file::wire::{all_bytes, integers, last_bytes, last_varint};

/// The domain of ORT's own operators.
pub const MICROSOFT: &str = "com.microsoft";

#[derive(Clone)]
pub struct Node<'a> {
    /// Its operator. This is empty in a domain other than ONNX's and ORT's, whose meaning is unknown.
    pub op: &'a str,
    /// An optional one that is left out is empty.
    pub inputs: Vec<&'a str>,
    pub outputs: Vec<&'a str>,
    /// Those of its attributes, in their order.
    pub subgraphs: Vec<usize>,
    pub stored: &'a [u8],
}

pub enum Attribute<'a> {
    Float(f32),
    Int(i64),
    Ints(&'a [i64]),
}

impl<'a> Node<'a> {
    pub fn input(&self, slot: usize) -> &'a str {
        self.inputs.get(slot).copied().unwrap_or_default()
    }

    pub fn output(&self) -> &'a str {
        self.outputs.first().copied().unwrap_or_default()
    }

    fn attribute(&self, name: &str) -> Option<&'a [u8]> {
        all_bytes(self.stored, node::ATTRIBUTE)
            .filter(|one| last_bytes(one, attribute::NAME) == name.as_bytes())
            .last()
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name)
            .map(|one| last_varint(one, attribute::INT).unwrap_or(0) as i64)
    }

    /// Whether it turns a matrix's rows into columns.
    pub fn transposes_matrix(&self) -> bool {
        self.op == "Transpose"
            && self
                .attribute("perm")
                .is_none_or(|one| integers(one, attribute::INTS).eq([1, 0]))
    }

    /// The subgraph in the attribute `name`.
    pub fn subgraph(&self, name: &str) -> Option<usize> {
        let holders = all_bytes(self.stored, node::ATTRIBUTE)
            .filter(|one| all_bytes(one, attribute::GRAPH).next().is_some());
        let mut named = holders.zip(&self.subgraphs);
        named
            .find(|(one, _)| last_bytes(one, attribute::NAME) == name.as_bytes())
            .map(|(_, &graph)| graph)
    }
}

impl<'a> Maker<'a> {
    pub fn node(
        &self,
        op: &'a str,
        inputs: &[&'a str],
        output: &'a str,
        attributes: &[(&str, Attribute)],
    ) -> Node<'a> {
        let stored = self.stored(|out| {
            out.field(node::OP_TYPE, op);
            if op == "FusedMatMul" {
                out.field(node::DOMAIN, MICROSOFT);
            }
            for (name, value) in attributes {
                out.message(node::ATTRIBUTE, |out| {
                    let kind = match *value {
                        Attribute::Float(value) => {
                            out.float(attribute::FLOAT, value);
                            attribute::IS_FLOAT
                        }
                        Attribute::Int(value) => {
                            out.varint(attribute::INT, value as u64);
                            attribute::IS_INT
                        }
                        Attribute::Ints(values) => {
                            for &value in values {
                                out.varint(attribute::INTS, value as u64);
                            }
                            attribute::IS_INTS
                        }
                    };
                    out.field(attribute::NAME, name)
                        .varint(attribute::TYPE, kind);
                });
            }
        });
        Node {
            op,
            inputs: inputs.to_vec(),
            outputs: vec![output],
            subgraphs: Vec::new(),
            stored,
        }
    }

    /// A node like `original`, but with `input` at `slot`, and with a new output.
    pub fn twin(&self, original: &Node<'a>, slot: usize, input: &'a str) -> Node<'a> {
        let mut twin = self.unnamed(original);
        if let Some(old) = twin.inputs.get_mut(slot) {
            *old = input;
        }
        twin.outputs = vec![self.name(original.output())];
        twin
    }

    /// No two nodes of a graph may have one name, but any may have none.
    pub fn unnamed(&self, original: &Node<'a>) -> Node<'a> {
        let stored = self.stored(|out| {
            out.except(original.stored, &[node::NAME]);
        });
        Node {
            stored,
            ..original.clone()
        }
    }
}
