use serde::Deserialize;

use super::Maker;
use crate::file::schema::info;
use crate::file::wire::{all_bytes, last_bytes, last_varint};

/// A value's name and declared type.
#[derive(Clone, Copy)]
pub struct Info<'a> {
    pub name: &'a str,
    pub(super) stored: &'a [u8],
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Dim {
    Fixed(u64),
    /// The name is empty if the size is simply unknown.
    Varying(String),
}

/// The type of a tensor.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shape {
    pub data_type: u32,
    /// `None` if even their number is unknown.
    pub dims: Option<Vec<Dim>>,
}

impl Shape {
    pub fn fixed(data_type: u32, dims: &[u64]) -> Self {
        Self {
            data_type,
            dims: Some(dims.iter().copied().map(Dim::Fixed).collect()),
        }
    }
}

impl<'a> Info<'a> {
    /// ORT infers the type of such an output.
    pub fn untyped(name: &'a str) -> Self {
        Self { name, stored: &[] }
    }

    pub fn renamed(self, name: &'a str) -> Self {
        Self { name, ..self }
    }

    pub fn shape(&self) -> Option<Shape> {
        let tensor = last_bytes(last_bytes(self.stored, info::TYPE), info::TENSOR_TYPE);
        let dim = |stored| match last_varint(stored, info::DIM_VALUE) {
            Some(size) => Dim::Fixed(size),
            None => {
                Dim::Varying(String::from_utf8_lossy(last_bytes(stored, info::DIM_PARAM)).into())
            }
        };
        // Passes ask only about tensors of a few dimensions.
        let dims = all_bytes(tensor, info::SHAPE)
            .last()
            .map(|shape| all_bytes(shape, info::DIM).take(64).map(dim).collect());
        Some(Shape {
            data_type: last_varint(tensor, info::ELEMENT_TYPE)? as u32,
            dims,
        })
    }
}

impl<'a> Maker<'a> {
    /// `original`, with the type `shape`.
    pub fn typed(&self, original: Info<'a>, shape: &Shape) -> Info<'a> {
        let stored = self.stored(|out| {
            out.except(original.stored, &[info::TYPE]);
            let starts = [out.open(info::TYPE), out.open(info::TENSOR_TYPE)];
            out.varint(info::ELEMENT_TYPE, shape.data_type.into());
            if let Some(dims) = &shape.dims {
                let start = out.open(info::SHAPE);
                for dim in dims {
                    out.message(info::DIM, |out| match dim {
                        Dim::Fixed(size) => _ = out.varint(info::DIM_VALUE, *size),
                        Dim::Varying(name) if name.is_empty() => {}
                        Dim::Varying(name) => _ = out.field(info::DIM_PARAM, name),
                    });
                }
                out.close(start);
            }
            starts.into_iter().rev().for_each(|start| out.close(start));
        });
        Info { stored, ..original }
    }

    pub fn info(&self, name: &'a str, shape: &Shape) -> Info<'a> {
        self.typed(Info::untyped(name), shape)
    }
}
