//! A tensor allocator for WebAssembly linear memory.
#![no_std]

extern crate alloc;
#[cfg(any(test, feature = "js"))]
extern crate std;

#[cfg(all(feature = "js", target_arch = "wasm32"))]
mod bindings;
pub mod plan;
