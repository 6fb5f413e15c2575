use super::Maker;
use crate::file::listing::MAX_RANK;
use crate::file::schema::{data_type, tensor};
use crate::file::tensor::{Range, data_type_of};
use crate::file::wire::{fields, integers};

#[derive(Clone)]
pub struct Weight<'a> {
    pub name: &'a str,
    pub data_type: u32,
    pub dims: Vec<u64>,
    /// `None` if its elements are in the structure.
    pub range: Option<Range>,
    pub(super) stored: &'a [u8],
}

impl<'a> Weight<'a> {
    pub fn parse(name: &'a str, stored: &'a [u8]) -> Option<Self> {
        let dims = integers(stored, tensor::DIMS)
            .take(MAX_RANK + 1)
            .map(|size| size.try_into().ok());
        let dims = dims
            .collect::<Option<Vec<u64>>>()
            .filter(|dims| dims.len() <= MAX_RANK)?;
        Some(Self {
            name,
            data_type: data_type_of(stored),
            dims,
            range: Range::of(stored),
            stored,
        })
    }

    pub fn size_bytes(&self) -> u64 {
        self.range
            .map_or(self.stored.len() as u64, |range| range.length_bytes)
    }

    pub fn is_scalar(&self) -> bool {
        self.dims.iter().all(|&size| size == 1)
    }

    /// The value of a single float that is in the structure.
    pub fn float(&self) -> Option<f32> {
        let field = fields(self.stored)
            .filter(|field| tensor::PAYLOADS.contains(&field.number))
            .last()?;
        let bytes = *field.stored.last_chunk()?;
        (self.is_scalar() && self.data_type == data_type::FLOAT).then(|| f32::from_le_bytes(bytes))
    }

    /// The size of one index of its first dimension, if that is a whole number of bytes.
    pub fn row_bytes(&self) -> Option<u64> {
        let (&row_count, row) = self.dims.split_first()?;
        let bits = row
            .iter()
            .try_fold(data_type::bits(self.data_type)?, |bits, &size| {
                bits.checked_mul(size)
            })?;
        (row_count > 0 && bits > 0 && bits % 8 == 0).then_some(bits / 8)
    }
}

impl<'a> Maker<'a> {
    /// A weight whose elements are at `range`, or else are `raw`.
    pub fn weight(
        &self,
        name: &'a str,
        data_type: u32,
        dims: &[u64],
        range: Option<Range>,
        raw: &[u8],
    ) -> Weight<'a> {
        let stored = self.stored(|out| {
            for &size in dims {
                out.varint(tensor::DIMS, size);
            }
            out.varint(tensor::DATA_TYPE, data_type.into());
            match range {
                Some(range) => range.write(out),
                None => _ = out.field(tensor::RAW_DATA, raw),
            }
        });
        Weight {
            name,
            data_type,
            dims: dims.to_vec(),
            range,
            stored,
        }
    }

    /// Adds a list of integers to `weights`, and gives its name.
    pub fn list(&self, values: &[i64], weights: &mut Vec<Weight<'a>>) -> &'a str {
        let raw: Vec<u8> = values
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect();
        let name = self.name("list");
        weights.push(self.weight(name, data_type::INT64, &[values.len() as u64], None, &raw));
        name
    }

    /// The indices `part` along `axis` of a weight in a file. Only a matrix has columns.
    pub fn part(
        &self,
        whole: &Weight<'a>,
        axis: usize,
        part: std::ops::Range<u64>,
    ) -> Option<Weight<'a>> {
        let (range, row_bytes) = (whole.range?, whole.row_bytes()?);
        let mut dims = whole.dims.clone();
        let count = part.end - part.start;
        let range = match (axis, &whole.dims[..]) {
            (0, _) => Range::new(
                range.file,
                range.offset_bytes + part.start * row_bytes,
                count * row_bytes,
            ),
            (1, &[row_count, column_count]) if row_bytes % column_count == 0 => {
                let element_bytes = row_bytes / column_count;
                let run_bytes = count * element_bytes;
                let offset_bytes = range.offset_bytes + part.start * element_bytes;
                Range {
                    run_bytes,
                    stride_bytes: row_bytes,
                    ..Range::new(range.file, offset_bytes, row_count * run_bytes)
                }
            }
            _ => return None,
        };
        dims[axis] = count;
        Some(self.weight(
            self.name(whole.name),
            whole.data_type,
            &dims,
            Some(range),
            &[],
        ))
    }
}
