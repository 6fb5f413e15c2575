//! The seam between the allocator and the bytes that it hands out.

#[cfg(not(target_arch = "wasm32"))]
mod native;
#[cfg(target_arch = "wasm32")]
mod wasm;

use core::ops::Range;

#[cfg(not(target_arch = "wasm32"))]
pub use native::NativeMemory;
#[cfg(target_arch = "wasm32")]
pub use wasm::WasmMemory;

/// The unit in which a [`Memory`] grows: one WebAssembly page.
pub const MEMORY_PAGE_BYTES: u64 = 65_536;

/// A linear memory that grows and never shrinks.
///
/// A pool passes only ranges that it grew, or that it was given through its options.
pub trait Memory {
    /// The present size. It may be too small if another thread has just grown the memory.
    fn size_bytes(&self) -> u64;

    /// Adds `pages` pages and returns how many there were before, or changes nothing.
    fn grow(&mut self, pages: u64) -> Option<u64>;

    /// Whether the pages that [`Self::grow`] adds are zero, so that a pool need not clear them.
    fn grows_zeroed(&self) -> bool {
        false
    }

    /// Sets every byte of `range`.
    fn fill(&mut self, range: Range<u64>, byte: u8);

    /// Copies `source` to offset `target`. The two may overlap.
    fn copy(&mut self, source: Range<u64>, target: u64);

    /// Fills `into` with the bytes at `offset`.
    fn read(&self, offset: u64, into: &mut [u8]);

    /// Stores `bytes` at `offset`. Only page tables need it, so by default it fills them one by one.
    fn store_bytes(&mut self, offset: u64, bytes: &[u8]) {
        for (at, &byte) in (offset..).zip(bytes) {
            self.fill(at..at + 1, byte);
        }
    }

    /// Whether a pool may be given `range` without having grown it.
    fn can_lend(&self, range: Range<u64>) -> bool {
        range.end <= self.size_bytes()
    }
}

/// A [`Memory`] in this program's address space, whose bytes can be borrowed.
pub trait DirectMemory: Memory {
    /// The bytes of `range`, if it lies inside the memory.
    fn slice(&self, range: Range<u64>) -> Option<&[u8]>;

    /// The bytes of each range, if all lie inside the memory and no two overlap.
    fn slices_mut<const N: usize>(&mut self, ranges: [Range<u64>; N]) -> Option<[&mut [u8]; N]>;
}

/// Empty ranges become `0..0`, so that one inside another range is not taken for an overlap.
fn narrow(range: &Range<u64>) -> Option<Range<usize>> {
    if range.is_empty() {
        return Some(0..0);
    }
    Some(usize::try_from(range.start).ok()?..usize::try_from(range.end).ok()?)
}

fn narrow_all<const N: usize>(ranges: &[Range<u64>; N]) -> Option<[Range<usize>; N]> {
    let mut narrowed = [const { 0..0 }; N];
    for (slot, range) in narrowed.iter_mut().zip(ranges) {
        *slot = narrow(range)?;
    }
    Some(narrowed)
}
