//! The npm package's second wasm module, which decides how an ONNX model is given to ONNX Runtime.
//!
//! It sees a model's structure and never its weights. [`file`] reads and writes that structure,
//! [`graph`] makes it editable, [`passes`] rewrite it, [`stages`] cuts it, and [`plan`] chooses
//! among them. It is a binary so that it builds beside the allocator's module, not in its place.

mod cost;
mod exports;
mod file;
mod graph;
mod passes;
mod plan;
mod stages;
#[cfg(test)]
mod testing;

fn main() {}
