//! ONNX as bytes: from a file to its structure, and from a structure to what ORT loads.
//!
//! A *structure* is a valid model in which each tensor that still lies in a file is external data
//! at the location `#n`. File 0 is the model's own, and the others are its external files.

pub mod listing;
pub mod loadable;
pub mod scan;
pub mod schema;
pub mod tensor;
pub mod wire;

/// Why a model is refused. The text continues a sentence that starts with the file's name.
pub type Refusal = String;

const MAX_STRUCTURE_BYTES: u64 = 256 << 20;

fn damaged(why: impl std::fmt::Display) -> Refusal {
    format!("is damaged, or is not an ONNX model: {why}")
}

fn check_structure(size_bytes: u64) -> Result<(), Refusal> {
    if size_bytes <= MAX_STRUCTURE_BYTES {
        return Ok(());
    }
    Err(
        "has more than 256.0 MiB of structure, which is the limit. Weights count towards it \
         unless they are stored as raw_data, float_data or external data"
            .into(),
    )
}
