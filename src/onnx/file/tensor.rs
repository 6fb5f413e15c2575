//! A stored tensor's size, and where its elements are.

use serde::Serialize;

use super::schema::{data_type, entry, tensor};
use super::wire::{Writer, all_bytes, integers, last_bytes, last_varint};

/// A smaller tensor is not worth a read of its own, and shape inference may want to see it.
pub const MIN_IN_FILE_BYTES: u64 = 1024;
/// JavaScript counts exactly up to here.
const MAX_COUNT: u64 = 1 << 50;

/// A tensor's elements in a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Range {
    pub file: u32,
    pub offset_bytes: u64,
    pub length_bytes: u64,
    /// They lie in runs of this size. Only some columns of a matrix make more than one.
    pub run_bytes: u64,
    /// From the start of one run to that of the next.
    pub stride_bytes: u64,
}

impl Range {
    pub fn new(file: u32, offset_bytes: u64, length_bytes: u64) -> Self {
        Self {
            file,
            offset_bytes,
            length_bytes,
            run_bytes: length_bytes,
            stride_bytes: length_bytes,
        }
    }

    /// The range of a tensor of a structure.
    pub fn of(stored: &[u8]) -> Option<Self> {
        let location = entry_of(stored, "location").filter(|_| is_external(stored))?;
        let file = count(location.strip_prefix(b"#")?)?.try_into().ok()?;
        let number = |key| count(entry_of(stored, key)?);
        let whole = Self::new(file, number("offset")?, size_bytes_of(stored)?);
        Some(match (number("run"), number("stride")) {
            (Some(run_bytes @ 1..), Some(stride_bytes)) => Self {
                run_bytes,
                stride_bytes,
                ..whole
            },
            _ => whole,
        })
    }

    /// Writes the fields that [`Range::of`] reads.
    pub fn write(&self, out: &mut Writer) {
        write_external(
            out,
            &format!("#{}", self.file),
            self.offset_bytes,
            self.length_bytes,
        );
        if self.run_bytes != self.length_bytes {
            write_entry(out, "run", &self.run_bytes.to_string());
            write_entry(out, "stride", &self.stride_bytes.to_string());
        }
    }
}

pub fn is_external(stored: &[u8]) -> bool {
    last_varint(stored, tensor::DATA_LOCATION) == Some(tensor::IS_EXTERNAL)
}

pub fn entry_of<'a>(stored: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let entries = all_bytes(stored, tensor::EXTERNAL_DATA);
    let found = entries
        .filter(|one| last_bytes(one, entry::KEY) == key.as_bytes())
        .last()?;
    Some(last_bytes(found, entry::VALUE))
}

/// A number as external data writes it.
pub fn count(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits)
        .ok()?
        .parse()
        .ok()
        .filter(|&count| count < MAX_COUNT)
}

pub fn data_type_of(stored: &[u8]) -> u32 {
    last_varint(stored, tensor::DATA_TYPE).unwrap_or(0) as u32
}

/// The size that its type and dimensions call for.
pub fn size_bytes_of(stored: &[u8]) -> Option<u64> {
    let bits = integers(stored, tensor::DIMS)
        .try_fold(data_type::bits(data_type_of(stored))?, |bits, size| {
            bits.checked_mul(size.try_into().ok()?)
        })?;
    Some(bits.div_ceil(8)).filter(|&bytes| bytes < MAX_COUNT)
}

fn write_entry(out: &mut Writer, key: &str, value: &str) {
    out.message(tensor::EXTERNAL_DATA, |out| {
        out.field(entry::KEY, key).field(entry::VALUE, value);
    });
}

pub fn write_external(out: &mut Writer, location: &str, offset_bytes: u64, length_bytes: u64) {
    write_entry(out, "location", location);
    write_entry(out, "offset", &offset_bytes.to_string());
    write_entry(out, "length", &length_bytes.to_string());
    out.varint(tensor::DATA_LOCATION, tensor::IS_EXTERNAL);
}
