#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::{arch::wasm32, ops::Range, ptr, slice};

use super::{DirectMemory, MEMORY_PAGE_BYTES, Memory, narrow, narrow_all};

/// The memory of the running WebAssembly module, so that offsets are addresses.
///
/// It reaches only pages that it grew itself, which lets it live beside any global allocator that
/// does the same. Pages stay with the module when it is dropped.
#[derive(Debug, Default)]
pub struct WasmMemory {
    /// Sorted, never touching, and never containing address 0.
    grown: Vec<Range<usize>>,
}

impl WasmMemory {
    /// A memory that has grown no page yet.
    pub const fn new() -> Self {
        Self { grown: Vec::new() }
    }

    /// The start and length of `range`, if it is ours and short enough to be a slice.
    fn locate(&self, range: &Range<usize>) -> Option<(*mut u8, usize)> {
        if range.is_empty() {
            return Some((ptr::dangling_mut(), 0));
        }
        let run = self.grown.partition_point(|run| run.end < range.end);
        (self.grown.get(run)?.start <= range.start)
            .then(|| (ptr::with_exposed_provenance_mut(range.start), range.len()))
    }

    fn locate_slice(&self, range: &Range<usize>) -> Option<(*mut u8, usize)> {
        self.locate(range)
            .filter(|&(_, len)| isize::try_from(len).is_ok())
    }
}

impl Memory for WasmMemory {
    fn size_bytes(&self) -> u64 {
        wasm32::memory_size(0) as u64 * MEMORY_PAGE_BYTES
    }

    fn grow(&mut self, pages: u64) -> Option<u64> {
        // Rust needs the address just past an object to exist, so the very last page stays unused.
        const LAST_PAGE: u64 = 65_535;
        self.grown.try_reserve(1).ok()?;
        let fits =
            |first_page: u64| first_page > 0 && pages <= LAST_PAGE.saturating_sub(first_page);
        if !fits(self.size_bytes() / MEMORY_PAGE_BYTES) {
            return None;
        }
        // A failure is `usize::MAX`, which does not fit either.
        let first_page = wasm32::memory_grow(0, pages as usize) as u64;
        if first_page > LAST_PAGE || !fits(first_page) {
            return None;
        }
        let start = (first_page * MEMORY_PAGE_BYTES) as usize;
        let end = start + (pages * MEMORY_PAGE_BYTES) as usize;
        match self.grown.last_mut() {
            Some(run) if run.end == start => run.end = end,
            _ => self.grown.push(start..end),
        }
        Some(first_page)
    }

    fn grows_zeroed(&self) -> bool {
        true
    }

    fn fill(&mut self, range: Range<u64>, byte: u8) {
        if let Some((start, len)) = narrow(&range).and_then(|range| self.locate(&range)) {
            // SAFETY: the bytes are ours alone, and `&mut self` rules out a borrow of them.
            unsafe { start.write_bytes(byte, len) };
        }
    }

    fn copy(&mut self, source: Range<u64>, target: u64) {
        let target = target..target.saturating_add(source.end.saturating_sub(source.start));
        if let Some([source, target]) = narrow_all(&[source, target])
            && let (Some((from, len)), Some((to, _))) = (self.locate(&source), self.locate(&target))
            && len == target.len()
        {
            // SAFETY: both ranges are ours alone and `len` long, and `&mut self` rules out a borrow.
            unsafe { ptr::copy(from, to, len) };
        }
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        let range = offset..offset.saturating_add(into.len() as u64);
        if let Some(bytes) = self.slice(range).filter(|b| b.len() == into.len()) {
            into.copy_from_slice(bytes);
        }
    }

    fn can_lend(&self, range: Range<u64>) -> bool {
        narrow(&range).is_some_and(|range| self.locate(&range).is_some())
    }
}

impl DirectMemory for WasmMemory {
    fn slice(&self, range: Range<u64>) -> Option<&[u8]> {
        let (start, len) = self.locate_slice(&narrow(&range)?)?;
        // SAFETY: the bytes are ours and initialised, as all wasm memory is, and `&self` rules out
        // a write while the slice exists.
        Some(unsafe { slice::from_raw_parts(start, len) })
    }

    fn slices_mut<const N: usize>(&mut self, ranges: [Range<u64>; N]) -> Option<[&mut [u8]; N]> {
        let ranges = narrow_all(&ranges)?;
        let mut places = [(ptr::dangling_mut(), 0); N];
        for (index, range) in ranges.iter().enumerate() {
            let overlaps =
                |other: &Range<usize>| other.start < range.end && range.start < other.end;
            if ranges[..index].iter().any(overlaps) {
                return None;
            }
            places[index] = self.locate_slice(range)?;
        }
        // SAFETY: the ranges are ours, initialised and disjoint, and `&mut self` rules out any
        // other borrow while the slices exist.
        Some(places.map(|(start, len)| unsafe { slice::from_raw_parts_mut(start, len) }))
    }
}
