//! What serves a `GlobalHeap` in WebAssembly: the running module's own memory.

use core::{alloc::GlobalAlloc, arch::wasm32};

use super::{growth::LinearMemory, raw::Locked};

pub(super) type Host = Locked<ModuleMemory>;

impl Host {
    #[inline]
    pub(super) fn allocator(&self) -> &impl GlobalAlloc {
        self
    }
}

pub(super) struct ModuleMemory;

impl LinearMemory for ModuleMemory {
    fn origin(&self) -> usize {
        0
    }

    fn page_count(&self) -> u64 {
        wasm32::memory_size(0) as u64
    }

    fn add_pages(&self, count: u64) -> Option<u64> {
        let first_page = wasm32::memory_grow(0, count.try_into().ok()?);
        (first_page != usize::MAX).then_some(first_page as u64)
    }
}
