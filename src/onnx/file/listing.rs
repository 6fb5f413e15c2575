//! The tensors that a structure leaves in files.

use serde::Serialize;

use super::loadable::constant_name;
use super::schema::{Kind, tensor};
use super::tensor::{Range, data_type_of};
use super::wire::{fields, integers, last_bytes};

/// No operator takes more dimensions, and a list of them then stays small.
pub const MAX_RANK: usize = 32;

#[derive(Serialize, Debug)]
#[serde(rename_all = "camelCase")]
pub struct InFile {
    pub name: String,
    pub data_type: u32,
    pub dims: Vec<u64>,
    pub range: Range,
}

pub fn tensors_of(structure: &[u8]) -> Vec<InFile> {
    let mut found = Vec::new();
    visit(structure, Kind::Model, None, &mut found);
    found
}

/// `name` is that of the `Constant` node around the message.
fn visit(stored: &[u8], kind: Kind, name: Option<&[u8]>, found: &mut Vec<InFile>) {
    if kind == Kind::Tensor {
        found.extend(Range::of(stored).map(|range| {
            InFile {
                name: String::from_utf8_lossy(name.unwrap_or(last_bytes(stored, tensor::NAME)))
                    .into(),
                data_type: data_type_of(stored),
                dims: integers(stored, tensor::DIMS)
                    .take(MAX_RANK)
                    .map(|size| size as u64)
                    .collect(),
                range,
            }
        }));
    }
    let name = if kind == Kind::Node {
        constant_name(stored)
    } else {
        name
    };
    for field in fields(stored) {
        if let (Some(child), Some(contents)) = (kind.child(field.number), field.bytes) {
            visit(contents, child, name, found);
        }
    }
}
