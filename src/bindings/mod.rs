//! The exports of the npm package's module. Only the package's TypeScript calls them.
//!
//! An exception that crossed these frames would leave the ledger half changed and borrowed for
//! good. So failures are reported and not thrown, imports that can throw are declared with `catch`,
//! and [`stack`] makes sure that a stack overflow comes before a call's first step.

mod host;
mod mapped;
mod plan;
mod pool;
mod queue;
mod quick;
mod rehearsal;
mod sharing;
mod stack;

/// Serves the bookkeeping. Tensors live in other memories.
#[cfg(not(test))]
#[global_allocator]
static BOOKKEEPING: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();
