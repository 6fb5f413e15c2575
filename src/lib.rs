//! A tensor allocator for WebAssembly linear memory. Start at [`Pool`].
//!
// The manual's examples use `NativeMemory`, and `wasm-pack test` runs doctests too.
#![cfg_attr(not(target_arch = "wasm32"), doc = include_str!("../docs/rust.md"))]
#![no_std]

extern crate alloc;
#[cfg(any(test, feature = "js"))]
extern crate std;

#[cfg(all(feature = "js", target_arch = "wasm32"))]
mod bindings;
mod blocks;
mod error;
#[cfg(feature = "global")]
mod global;
mod ledger;
mod memory;
mod options;
pub mod plan;
mod pool;

pub use error::{Damage, Error, Limit, Shortage};
#[cfg(feature = "global")]
pub use global::{GlobalHeap, GlobalStats};
pub use ledger::{MAX_RENTALS, MAX_SESSIONS, SessionStats, Stats};
#[cfg(not(target_arch = "wasm32"))]
pub use memory::NativeMemory;
#[cfg(target_arch = "wasm32")]
pub use memory::WasmMemory;
pub use memory::{DirectMemory, MEMORY_PAGE_BYTES, Memory};
pub use options::{Member, PagedOptions, PoolOptions, RentOptions};
pub use pool::{Handle, Mapped, MappedPin, Pinned, Pool, ReadError, Session, SharedPool, Span};
