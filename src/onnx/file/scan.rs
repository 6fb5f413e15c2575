//! Reads a model's structure from windows of its file, and passes over its large tensors.

use std::collections::HashMap;

use serde::Serialize;

use super::schema::{Kind, attribute, data_type, graph, model, node, tensor};
use super::tensor::{
    MIN_IN_FILE_BYTES, Range, count, data_type_of, entry_of, is_external, size_bytes_of,
};
use super::wire::{self, Head, MAX_HEAD_BYTES, Writer, fields, last_bytes};
use super::{Refusal, check_structure, damaged};

/// Protobuf itself stops at 100 messages, and a graph within a graph takes three.
const MAX_NESTED_GRAPHS: usize = 32;
const MAX_MESSAGES: usize = 1_000_000;
const MAX_NAMES: usize = 4_000_000;

/// These take their scale from all of a run's values, so a part of a batch gives other results.
const QUANTISING: [&[u8]; 4] = [
    b"DynamicQuantizeLinear",
    b"DynamicQuantizeMatMul",
    b"DynamicQuantizeLSTM",
    b"QAttention",
];

/// An external file, as the model names it.
#[derive(Serialize, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct External {
    pub location: String,
    /// Where the last tensor in it ends.
    pub needed_bytes: u64,
}

/// A message that has begun.
struct Frame {
    kind: Kind,
    /// Where its contents lie in the file.
    start: u64,
    end: u64,
    /// Where they begin in the structure.
    out_start: usize,
    /// A tensor's elements that were passed over, and the field that held them.
    payload: Option<(u32, Range)>,
    /// A bit for each field so far that holds a single tensor.
    singles: u32,
}

pub struct Scanner {
    size_bytes: u64,
    at: u64,
    /// Up to here, the file is copied without a look.
    copy_end: u64,
    frames: Vec<Frame>,
    out: Writer,
    message_count: usize,
    name_count: usize,
    files: HashMap<String, u32>,
    pub externals: Vec<External>,
    pub quantises_activations: bool,
}

impl Scanner {
    pub fn new(size_bytes: u64) -> Self {
        let mut scanner = Self {
            size_bytes,
            at: 0,
            copy_end: 0,
            frames: Vec::new(),
            out: Writer::default(),
            message_count: 0,
            name_count: 0,
            files: HashMap::new(),
            externals: Vec::new(),
            quantises_activations: false,
        };
        scanner.begin(Kind::Model, size_bytes, 0);
        scanner
    }

    /// Where the next window must start, or `None` when the scan is done.
    pub fn wanted(&self) -> Option<u64> {
        (!self.frames.is_empty()).then_some(self.at)
    }

    /// Goes as far as `window` allows. It has at least 20 bytes, or all that the file has left.
    pub fn feed(&mut self, window: &[u8]) -> Result<(), Refusal> {
        let window_start = self.at;
        while let Some(frame) = self.frames.last() {
            if self.at == frame.end {
                self.end()?;
                continue;
            }
            let from = self
                .at
                .checked_sub(window_start)
                .and_then(|from| usize::try_from(from).ok());
            let rest = from.and_then(|from| window.get(from..)).unwrap_or_default();
            if self.at < self.copy_end && !rest.is_empty() {
                let length = (self.copy_end - self.at).min(rest.len() as u64);
                self.out.raw(&rest[..length as usize]);
                self.at += length;
            } else if rest.len() >= MAX_HEAD_BYTES || rest.len() as u64 == self.size_bytes - self.at
            {
                self.field(rest)?;
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Takes the structure of a finished scan.
    pub fn finish(&mut self) -> Result<Vec<u8>, Refusal> {
        for (number, what) in [
            (model::GRAPH, "graph"),
            (model::OPSET_IMPORT, "operator set"),
        ] {
            if wire::all_bytes(&self.out.bytes, number).next().is_none() {
                return Err(format!(
                    "is cut off, or is not an ONNX model: it has no {what}"
                ));
            }
        }
        Ok(std::mem::take(&mut self.out.bytes))
    }

    fn begin(&mut self, kind: Kind, end: u64, out_start: usize) {
        self.frames.push(Frame {
            kind,
            start: self.at,
            end,
            out_start,
            payload: None,
            singles: 0,
        });
    }

    fn copy_to(&mut self, end: u64) -> Result<(), Refusal> {
        self.copy_end = end;
        check_structure(self.out.bytes.len() as u64 + (end - self.at))
    }

    /// Starts the innermost message again, and keeps it as it is for ORT to judge.
    fn keep_whole(&mut self) -> Result<(), Refusal> {
        let Some(frame) = self.frames.last_mut() else {
            return Ok(());
        };
        frame.payload = None;
        self.out.bytes.truncate(frame.out_start);
        self.at = frame.start;
        let end = frame.end;
        self.copy_to(end)
    }

    fn field(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let at = self.at;
        let head =
            wire::head(bytes).ok_or_else(|| damaged(format!("byte {at} starts no field")))?;
        let Head {
            number,
            has_length,
            content_bytes,
            ..
        } = head;
        let start = at + head.head_bytes as u64;
        let end = start.saturating_add(content_bytes);
        let Some(frame) = self.frames.last_mut() else {
            return Ok(());
        };
        let kind = frame.kind;
        if end > frame.end {
            return Err(overrun(kind, at, frame.end, end));
        }
        let is_large = has_length && content_bytes >= MIN_IN_FILE_BYTES;
        if kind == Kind::Tensor
            && is_large
            && frame.payload.is_none()
            && tensor::PAYLOADS.contains(&number)
        {
            frame.payload = Some((number, Range::new(0, start, content_bytes)));
            self.at = end;
            return Ok(());
        }
        let Some(child) = kind.child(number).filter(|_| has_length) else {
            self.count_name(kind, number)?;
            return self.copy_to(end);
        };
        // Protobuf merges such a tensor with a second one, so neither can be judged alone.
        if kind == Kind::Sparse || (kind, number) == (Kind::Attribute, attribute::TENSOR) {
            if frame.singles & 1 << number != 0 {
                return self.keep_whole();
            }
            frame.singles |= 1 << number;
        }
        self.count_message(child)?;
        self.at = start;
        let out_start = self.out.open(number);
        self.begin(child, end, out_start);
        Ok(())
    }

    fn count_name(&mut self, kind: Kind, number: u32) -> Result<(), Refusal> {
        self.name_count += usize::from(matches!(
            (kind, number),
            (Kind::Node, node::INPUT | node::OUTPUT)
                | (Kind::Graph, graph::INPUT..=graph::VALUE_INFO)
        ));
        if self.name_count > MAX_NAMES {
            return Err(format!(
                "has more than {MAX_NAMES} inputs and outputs of nodes and graphs, which is the limit"
            ));
        }
        Ok(())
    }

    fn count_message(&mut self, kind: Kind) -> Result<(), Refusal> {
        let depth = || {
            self.frames
                .iter()
                .filter(|frame| frame.kind == Kind::Graph)
                .count()
        };
        if kind == Kind::Graph && depth() == MAX_NESTED_GRAPHS {
            return Err(format!(
                "has graphs nested more than {MAX_NESTED_GRAPHS} deep, which is the limit"
            ));
        }
        self.message_count += 1;
        if self.message_count > MAX_MESSAGES {
            return Err(format!(
                "has more than {MAX_MESSAGES} nodes, attributes and tensors, which is the limit"
            ));
        }
        Ok(())
    }

    fn end(&mut self) -> Result<(), Refusal> {
        let Some(&Frame {
            kind,
            out_start,
            payload,
            ..
        }) = self.frames.last()
        else {
            return Ok(());
        };
        let stored = &self.out.bytes[out_start..];
        let range = match (kind, payload) {
            (Kind::Tensor, _) if is_external(stored) => Some(self.external_range(out_start)?),
            (_, Some((number, range))) if is_plain(stored, number, range) => Some(range),
            (_, Some(_)) => return self.keep_whole(),
            (Kind::Node, _) => {
                self.quantises_activations |=
                    QUANTISING.contains(&last_bytes(stored, node::OP_TYPE));
                None
            }
            _ => None,
        };
        if let Some(range) = range {
            let stored = self.out.bytes.split_off(out_start);
            range.write(self.out.except(&stored, &tensor::STORAGE));
        }
        self.frames.pop();
        if kind != Kind::Model {
            self.out.close(out_start);
        }
        Ok(())
    }

    fn external_range(&mut self, out_start: usize) -> Result<Range, Refusal> {
        let stored = &self.out.bytes[out_start..];
        let wrong = |what: String| {
            format!(
                "has a tensor {} that {what}",
                quoted(last_bytes(stored, tensor::NAME))
            )
        };
        let number = |key| match entry_of(stored, key).unwrap_or_default() {
            b"" => Ok(0),
            text => count(text).ok_or_else(|| {
                wrong(format!(
                    "has {} as the {key} of its external data",
                    quoted(text)
                ))
            }),
        };
        let location = String::from_utf8_lossy(entry_of(stored, "location").unwrap_or_default());
        if location.is_empty() {
            return Err(wrong("has external data, but names no file".into()));
        }
        let length_bytes = size_bytes_of(stored)
            .ok_or_else(|| wrong("has external data, but no known size".into()))?;
        let (offset_bytes, stated_bytes) = (number("offset")?, number("length")?);
        if ![0, length_bytes].contains(&stated_bytes) {
            return Err(wrong(format!(
                "has {stated_bytes} bytes of external data, but its shape needs {length_bytes}"
            )));
        }
        let file = *self.files.entry(location.to_string()).or_insert_with(|| {
            self.externals.push(External {
                location: location.to_string(),
                needed_bytes: 0,
            });
            self.externals.len() as u32
        });
        let needed_bytes = &mut self.externals[file as usize - 1].needed_bytes;
        *needed_bytes = (offset_bytes + length_bytes).max(*needed_bytes);
        Ok(Range::new(file, offset_bytes, length_bytes))
    }
}

/// Whether the field `number` at `range` is all of the tensor's elements, and nothing else is.
fn is_plain(stored: &[u8], number: u32, range: Range) -> bool {
    let is_storage = |number| number != tensor::DATA_LOCATION && tensor::STORAGE.contains(&number);
    let suits_type = match number {
        tensor::FLOAT_DATA => data_type_of(stored) == data_type::FLOAT,
        tensor::DOUBLE_DATA => data_type_of(stored) == data_type::DOUBLE,
        _ => true,
    };
    suits_type
        && size_bytes_of(stored) == Some(range.length_bytes)
        && !fields(stored).any(|field| is_storage(field.number))
}

fn overrun(kind: Kind, at: u64, end: u64, needed: u64) -> Refusal {
    match kind {
        Kind::Model => format!(
            "is cut off, or is not an ONNX model: it ends at byte {end}, and needs {needed}"
        ),
        _ => damaged(format!("the field at byte {at} overruns its {kind:?}").to_lowercase()),
    }
}

/// A short form of the model's own text, with its control characters escaped.
fn quoted(text: &[u8]) -> String {
    format!(
        "{:?}",
        String::from_utf8_lossy(&text[..text.len().min(100)])
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::wire::all_bytes;

    fn scan(file: &[u8], window_bytes: usize) -> Result<Vec<u8>, Refusal> {
        let mut scanner = Scanner::new(file.len() as u64);
        while let Some(at) = scanner.wanted() {
            let rest = &file[at as usize..];
            scanner.feed(&rest[..rest.len().min(window_bytes)])?;
        }
        scanner.finish()
    }

    /// A model with unknown fields, and one tensor of `count` floats that holds 2,000 bytes.
    fn file_with(count: u64) -> Vec<u8> {
        let mut out = Writer::default();
        out.field(99, "unknown").message(model::GRAPH, |out| {
            out.message(graph::INITIALIZER, |out| {
                out.varint(tensor::DIMS, count).varint(tensor::DATA_TYPE, 1);
                out.field(tensor::RAW_DATA, [7; 2000]).field(98, "also");
            });
        });
        out.field(model::OPSET_IMPORT, "");
        out.bytes
    }

    #[test]
    fn a_large_tensor_stays_in_the_file_whatever_the_window() {
        let file = file_with(500);
        for window_bytes in [20, 21, 100, 1 << 16] {
            let structure = scan(&file, window_bytes).unwrap();
            let graph = last_bytes(&structure, model::GRAPH);
            let stored = all_bytes(graph, graph::INITIALIZER).next().unwrap();
            let range = Range::of(stored).unwrap();
            assert_eq!(
                file[range.offset_bytes as usize..][..range.length_bytes as usize],
                [7; 2000]
            );
            assert_eq!(
                (last_bytes(&structure, 99), last_bytes(stored, 98)),
                (&b"unknown"[..], &b"also"[..])
            );
        }
    }

    #[test]
    fn a_tensor_of_the_wrong_size_is_kept_as_it_is() {
        assert_eq!(scan(&file_with(499), 20), Ok(file_with(499)));
    }

    #[test]
    fn a_file_cut_anywhere_is_refused() {
        let file = file_with(500);
        assert!((0..file.len()).all(|end| scan(&file[..end], 64).is_err()));
    }
}
