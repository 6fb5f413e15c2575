//! A global allocator for Rust runtimes.
//!
//! ```text
//!  | tables | short blocks | first small heap | block | hole | small heap | block | free tail |
//!   `-------- the first pages grown ---------'
//! ```
//!
//! talc serves small objects, and the block manager serves the rest and talc's heaps. What outlives
//! a model must not split the hole that the model leaves, so the tables lie below all weights,
//! and so do small objects and short blocks whenever they fit.

// Where the system's allocator serves, only tests reach the policy.
#![cfg_attr(
    any(not(target_arch = "wasm32"), target_os = "emscripten"),
    allow(dead_code)
)]

mod accounts;
mod exports;
mod growth;
#[cfg_attr(
    any(not(target_arch = "wasm32"), target_os = "emscripten"),
    path = "system.rs"
)]
mod host;
mod large;
mod raw;
mod small;
#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests;

use core::fmt;

pub use accounts::GlobalStats;

/// A [`GlobalAlloc`](core::alloc::GlobalAlloc) that keeps a WebAssembly memory close to the bytes
/// that are live in it.
///
/// ```
/// #[global_allocator]
/// static HEAP: tensorheap::GlobalHeap = tensorheap::GlobalHeap::new();
/// # fn main() { assert_eq!(vec![1_u8; 5000].len(), 5000); }
/// ```
///
/// Allocations of 4096 bytes or more are 64-byte aligned. It uses only pages that it grew itself,
/// so other code may grow the memory too. They stay with the module if it is dropped.
///
/// | Request | Behaviour |
/// | --- | --- |
/// | Under 4096 bytes | talc serves it from the oldest small heap with room. The first lies below all weights, and later ones are given back once empty. |
/// | 4096 bytes or more | Best fit. Blocks of up to 256 KiB go to a low range of 2 MiB while it has room. |
/// | `realloc` | Stays in place if it can, but moves to a hole rather than touch new memory. A block that must move to grow by less than 1/16 takes 1/16 more if there is room, so that vectors which creep up are not copied at each step. Shrinking never fails. |
/// | `alloc_zeroed` | Writes only bytes that were handed out before, so fresh pages stay uncommitted. |
///
/// Threads share one spin lock. In a module without threads, a trap inside the allocator, such as
/// a stack overflow, makes later allocations fail rather than hang.
///
/// On targets other than `wasm32`, and under Emscripten, whose `malloc` must be alone in growing
/// the memory, every call goes straight to the system's allocator: nothing is counted or limited.
pub struct GlobalHeap(host::Host);

impl GlobalHeap {
    /// A heap that may fill the memory. It takes no page until its first allocation.
    pub const fn new() -> Self {
        Self::with_max_bytes(u64::MAX)
    }

    /// A heap with a budget: see [`Self::set_max_bytes`].
    pub const fn with_max_bytes(max_bytes: u64) -> Self {
        Self(host::Host::new(max_bytes))
    }

    /// Limits the pages that the heap takes from the memory, its bookkeeping included, to
    /// `max_bytes` rounded down to 64 KiB. A request that needs more fails. Pages that the heap
    /// already holds stay in use.
    pub fn set_max_bytes(&self, max_bytes: u64) {
        self.0.accounts.set_max_bytes(max_bytes);
    }

    /// The accounts. This neither allocates nor waits, so it works in a panic hook and after a
    /// trap. While other threads allocate, the figures may be of different moments.
    pub fn stats(&self) -> GlobalStats {
        self.0.accounts.stats()
    }
}

impl Default for GlobalHeap {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for GlobalHeap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GlobalHeap").field(&self.stats()).finish()
    }
}
