//! The exports of the npm package's module. Only the package's TypeScript calls them.
//!
//! No panic or JavaScript exception may cross these frames: wasm-bindgen would leave the object
//! borrowed for good. Failures are return values, and every import is declared with `catch`.

mod host;
mod plan;
mod pool;
mod quick;

/// Serves the bookkeeping. Tensors live in other memories.
#[cfg(not(test))]
#[global_allocator]
static BOOKKEEPING: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();
