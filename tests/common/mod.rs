//! The shadow model and its surroundings, shared by `tests/model.rs` and the fuzzer.

pub mod allocator;
pub mod model;
mod runs;
pub mod script;
mod sparse;
