//! Turns a structure into the model that ORT is given.
//!
//! Its weights become ranges of one external file that exists nowhere. Each weight stays in the
//! graph that has it, since ORT optimises a subgraph's own constants differently from outer ones.

use std::collections::HashMap;

use serde::Serialize;

use super::schema::{Kind, attribute, data_type, node, tensor};
use super::tensor::{MIN_IN_FILE_BYTES, Range, data_type_of, write_external};
use super::wire::{Writer, all_bytes, fields, integers, last_bytes};
use super::{Refusal, check_structure};

/// Shape inference reads lists of integers, such as `Split`'s sizes, but never external ones.
/// A longer list would describe more outputs than a model may have.
const MAX_LIST_BYTES: u64 = 32_000_000;

/// A range of a file, and where its bytes belong.
#[derive(Serialize, Debug)]
#[serde(rename_all = "camelCase")]
pub struct Piece {
    pub range: Range,
    pub at_bytes: u64,
    /// Whether several nodes use it. ORT may then read it for each.
    pub is_shared: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Loadable {
    #[serde(serialize_with = "as_bytes")]
    pub model: Vec<u8>,
    /// The gaps in `model`, which must be filled before ORT sees it.
    pub gaps: Vec<Piece>,
    /// The external file's name.
    pub location: String,
    /// The external file's contents.
    pub pieces: Vec<Piece>,
    pub weight_bytes: u64,
    /// For [`Loadable::with_subgraphs_inline`], if a subgraph has one of the pieces. Else empty.
    #[serde(serialize_with = "as_bytes")]
    pub structure: Vec<u8>,
}

fn as_bytes<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// What a message is to the graphs around it.
#[derive(Clone, Copy)]
enum Role<'a> {
    /// A graph, a node or an attribute whose subgraphs may have weights.
    Plain,
    /// Part of the weight of this name.
    Weight(&'a [u8]),
    /// Operators and functions read their tensors straight from the model.
    Inline,
}

struct Emitter<'a> {
    out: Writer,
    loadable: Loadable,
    /// The name of each piece.
    names: Vec<&'a [u8]>,
    /// How many graphs are around the message at hand.
    depth: usize,
    inlines_subgraphs: bool,
    has_inner_piece: bool,
}

impl Loadable {
    /// `tag` is a text that no other load uses.
    pub fn of(structure: &[u8], tag: &str) -> Result<Self, Refusal> {
        Self::emit(structure, tag, false)
    }

    /// The same, but subgraphs' weights are read into the model, where any ORT takes them.
    pub fn with_subgraphs_inline(structure: &[u8], tag: &str) -> Result<Self, Refusal> {
        Self::emit(structure, tag, true)
    }

    fn emit(structure: &[u8], tag: &str, inlines_subgraphs: bool) -> Result<Self, Refusal> {
        // ONNX's checker looks on disk for a subgraph's external data, unless it starts with `#`.
        let location = format!("#{tag}");
        let loadable = Self {
            model: Vec::new(),
            gaps: Vec::new(),
            location,
            pieces: Vec::new(),
            weight_bytes: 0,
            structure: Vec::new(),
        };
        let mut emitter = Emitter {
            out: Writer::default(),
            loadable,
            names: Vec::new(),
            depth: 0,
            inlines_subgraphs,
            has_inner_piece: false,
        };
        emitter.message(structure, Kind::Model, Role::Plain)?;

        let Emitter {
            out,
            mut loadable,
            names,
            has_inner_piece,
            ..
        } = emitter;
        if has_inner_piece {
            loadable.structure = structure.to_vec();
        }
        let mut uses = names.iter().map(|&name| (name, 0)).collect();
        count_uses(structure, Kind::Model, &mut uses);
        for (piece, name) in loadable.pieces.iter_mut().zip(names) {
            piece.is_shared = uses[name] > 1;
        }
        Ok(Self {
            model: out.bytes,
            ..loadable
        })
    }
}

impl<'a> Emitter<'a> {
    fn message(&mut self, stored: &'a [u8], kind: Kind, role: Role<'a>) -> Result<(), Refusal> {
        if let Some(range) = (kind == Kind::Tensor).then(|| Range::of(stored)).flatten() {
            return self.tensor(stored, range, role);
        }
        for field in fields(stored) {
            let (Some(child), Some(contents)) = (kind.child(field.number), field.bytes) else {
                self.out.raw(field.stored);
                continue;
            };
            let role = match (role, kind, child) {
                (Role::Inline, ..) | (_, _, Kind::Function | Kind::Sparse) => Role::Inline,
                (_, Kind::Graph, Kind::Tensor) => Role::Weight(last_bytes(contents, tensor::NAME)),
                (_, _, Kind::Node) => constant_name(contents).map_or(Role::Plain, Role::Weight),
                _ => role,
            };
            let (start, gap_count) = (self.out.open(field.number), self.loadable.gaps.len());
            self.depth += usize::from(child == Kind::Graph);
            self.message(contents, child, role)?;
            self.depth -= usize::from(child == Kind::Graph);
            if self.loadable.gaps.len() == gap_count {
                self.out.close(start);
            } else {
                self.out.close_in_place(start);
            }
        }
        Ok(())
    }

    fn tensor(&mut self, stored: &[u8], range: Range, role: Role<'a>) -> Result<(), Refusal> {
        let is_inner = self.depth > 1;
        let is_inline = is_read_by_inference(stored, range) || is_inner && self.inlines_subgraphs;
        let Self {
            out,
            loadable,
            names,
            ..
        } = self;
        let piece = |at_bytes| Piece {
            range,
            at_bytes,
            is_shared: false,
        };
        out.except(stored, &tensor::STORAGE);
        match role {
            Role::Weight(name) if !is_inline => {
                self.has_inner_piece |= is_inner;
                write_external(
                    out,
                    &loadable.location,
                    loadable.weight_bytes,
                    range.length_bytes,
                );
                loadable.pieces.push(piece(loadable.weight_bytes));
                loadable.weight_bytes = loadable.weight_bytes.saturating_add(range.length_bytes);
                names.push(name);
            }
            _ => {
                let at = out.length(tensor::RAW_DATA, range.length_bytes).bytes.len();
                check_structure(at as u64 + range.length_bytes)?;
                out.bytes.resize(at + range.length_bytes as usize, 0);
                loadable.gaps.push(piece(at as u64));
            }
        }
        Ok(())
    }
}

fn is_read_by_inference(stored: &[u8], range: Range) -> bool {
    let is_list = [data_type::INT32, data_type::INT64].contains(&data_type_of(stored))
        && integers(stored, tensor::DIMS).nth(1).is_none();
    range.length_bytes < MIN_IN_FILE_BYTES || is_list && range.length_bytes <= MAX_LIST_BYTES
}

/// The output of a `Constant` node that has a tensor. ORT turns that into an initializer.
pub fn constant_name(stored: &[u8]) -> Option<&[u8]> {
    let is_constant = last_bytes(stored, node::OP_TYPE) == b"Constant"
        && matches!(last_bytes(stored, node::DOMAIN), b"" | b"ai.onnx")
        && all_bytes(stored, node::OUTPUT).count() == 1
        && all_bytes(stored, node::ATTRIBUTE)
            .map(|one| last_bytes(one, attribute::NAME))
            .eq([b"value"]);
    is_constant.then(|| last_bytes(stored, node::OUTPUT))
}

fn count_uses(stored: &[u8], kind: Kind, uses: &mut HashMap<&[u8], u32>) {
    for field in fields(stored) {
        let Some(contents) = field.bytes else {
            continue;
        };
        if let Some(child) = kind.child(field.number) {
            count_uses(contents, child, uses);
        } else if (kind, field.number) == (Kind::Node, node::INPUT)
            && let Some(count) = uses.get_mut(contents)
        {
            *count += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::testing::Sketch;

    #[test]
    fn lists_and_small_tensors_are_read_into_the_model() {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch
            .weight("list", data_type::INT64, &[20_000])
            .floats("small", &[3]);
        sketch
            .floats("once", &[256])
            .floats("twice", &[512])
            .node("Sum once twice twice -> y");
        let loadable = Loadable::of(&sketch.model.encode(), "tag").unwrap();
        let lengths: Vec<_> = loadable
            .gaps
            .iter()
            .map(|gap| gap.range.length_bytes)
            .collect();
        assert_eq!(lengths, [160_000, 12]);
        // A gap follows the tag of `raw_data` and its length.
        assert_eq!(
            loadable.model[loadable.gaps[1].at_bytes as usize - 2..][..2],
            [9 << 3 | 2, 12]
        );
        let pieces: Vec<_> = loadable
            .pieces
            .iter()
            .map(|one| (one.at_bytes, one.is_shared))
            .collect();
        assert_eq!(
            (pieces, loadable.weight_bytes),
            (vec![(0, false), (1024, true)], 3072)
        );
    }
}
