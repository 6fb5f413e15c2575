//! Random calls on a `GlobalAlloc`, checked against a map of what is live and against contents.
//! The native tests and the wasm tests in tests/ share it.
#![allow(unsafe_code, dead_code)]

extern crate std;

use std::{
    alloc::{GlobalAlloc, Layout},
    collections::BTreeMap,
    ops::Range,
    slice,
    vec::Vec,
};

use fastrand::Rng;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const PAGE: usize = 64 * KIB;

/// A live allocation, or foreign pages. It holds a pattern of its own wherever `samples` look.
pub struct Live {
    pub start: *mut u8,
    pub layout: Layout,
    salt: usize,
}

/// All of a short allocation. Of a long one: both ends, and a piece of every MiB.
fn samples(len: usize) -> impl Iterator<Item = usize> {
    let ends = [
        0..len.min(8 * KIB),
        len.saturating_sub(8 * KIB).max(8 * KIB)..len,
    ];
    let pieces = (MIB..len).step_by(MIB);
    let pieces = pieces.map(move |at| at - 32..len.min(at + 32));
    ends.into_iter().chain(pieces).flatten()
}

impl Live {
    pub fn range(&self) -> Range<usize> {
        self.start.addr()..self.start.addr() + self.layout.size()
    }

    fn pattern(&self, offset: usize) -> u8 {
        ((self.salt + offset % 65_521) % 251) as u8 + 1
    }

    fn stamp(&self) {
        for offset in samples(self.layout.size()) {
            // SAFETY: the offset lies inside a live allocation.
            unsafe { self.start.add(offset).write(self.pattern(offset)) };
        }
    }

    /// Checks the first `len` bytes of what was stamped, at `start`.
    fn check(&self, start: *mut u8, len: usize) {
        for offset in samples(self.layout.size()).filter(|&offset| offset < len) {
            // SAFETY: the offset lies inside a live allocation, and was written.
            let found = unsafe { start.add(offset).read() };
            assert!(found == self.pattern(offset), "byte {offset} of {len}");
        }
    }
}

/// What the calls went through, so that a test can show that it reached its cases.
#[derive(Debug, Default)]
pub struct Seen {
    pub failures: u64,
    pub last_failed_bytes: u64,
    pub peak_live_bytes: u64,
    pub largest_bytes: usize,
    pub small_to_large: u32,
    pub large_to_small: u32,
    pub grown_in_place: u32,
    pub across_2_gib: u32,
}

pub struct Model<'a, A: GlobalAlloc> {
    heap: &'a A,
    pub rng: Rng,
    pub live: Vec<Live>,
    pub live_bytes: u64,
    pub seen: Seen,
    foreign: Vec<Live>,
    /// The end of each live or foreign range, by its start.
    ends: BTreeMap<usize, usize>,
}

impl<'a, A: GlobalAlloc> Model<'a, A> {
    pub fn new(heap: &'a A, seed: u64) -> Self {
        // Shown only if the test fails.
        std::println!("seed {seed}");
        Self {
            heap,
            rng: Rng::with_seed(seed),
            live: Vec::new(),
            live_bytes: 0,
            seen: Seen::default(),
            foreign: Vec::new(),
            ends: BTreeMap::new(),
        }
    }

    fn enter(&mut self, start: *mut u8, layout: Layout) -> Live {
        let salt = self.rng.usize(..251);
        let live = Live {
            start,
            layout,
            salt,
        };
        let range = live.range();
        assert_eq!(range.start % layout.align(), 0, "{layout:?}");
        let below = self.ends.range(..range.end).next_back();
        let overlaps = below.is_some_and(|(_, &end)| end > range.start);
        assert!(!overlaps, "{range:?} overlaps {below:?}");
        self.ends.insert(range.start, range.end);
        live.stamp();
        live
    }

    fn accept(&mut self, start: *mut u8, layout: Layout) {
        let live = self.enter(start, layout);
        assert!(layout.size() < 4096 || start.addr().is_multiple_of(64));
        self.live_bytes += layout.size() as u64;
        self.seen.peak_live_bytes = self.seen.peak_live_bytes.max(self.live_bytes);
        self.seen.largest_bytes = self.seen.largest_bytes.max(layout.size());
        self.seen.across_2_gib += u32::from(live.range().contains(&(1 << 31)));
        self.live.push(live);
    }

    fn take(&mut self, index: usize) -> Live {
        let live = self.live.swap_remove(index);
        self.ends.remove(&live.start.addr());
        self.live_bytes -= live.layout.size() as u64;
        live
    }

    fn refused(&mut self, bytes: usize) -> Option<usize> {
        self.seen.failures += 1;
        self.seen.last_failed_bytes = bytes as u64;
        None
    }

    /// Notes pages that other code grew. They must stay as they are.
    pub fn add_foreign(&mut self, start: *mut u8, len: usize) {
        let pages = self.enter(start, Layout::array::<u8>(len).unwrap());
        self.foreign.push(pages);
    }

    /// Returns the address. The allocation is then the last of `live`.
    pub fn alloc(&mut self, bytes: usize, align: usize, zeroed: bool) -> Option<usize> {
        let layout = Layout::from_size_align(bytes, align).unwrap();
        assert!(bytes > 0);
        // SAFETY: the layout is not empty.
        let start = unsafe {
            match zeroed {
                true => self.heap.alloc_zeroed(layout),
                false => self.heap.alloc(layout),
            }
        };
        if start.is_null() {
            return self.refused(bytes);
        }
        if zeroed {
            // SAFETY: the allocation is live, and initialised if the allocator is right.
            let all = unsafe { slice::from_raw_parts(start, bytes) };
            let is_zero = |chunk: &[u8]| chunk == &[0; 4096][..chunk.len()];
            assert!(all.chunks(4096).all(is_zero), "{layout:?} is not zero");
        }
        self.accept(start, layout);
        Some(start.addr())
    }

    pub fn free(&mut self, index: usize) {
        let live = self.take(index);
        live.check(live.start, live.layout.size());
        // SAFETY: it is live, with this layout.
        unsafe { self.heap.dealloc(live.start, live.layout) };
    }

    /// Returns the new address. The allocation is then the last of `live`.
    pub fn realloc(&mut self, index: usize, bytes: usize) -> Option<usize> {
        let Live { start, layout, .. } = self.live[index];
        self.live[index].check(start, layout.size());
        assert!(bytes > 0);
        let new_layout = Layout::from_size_align(bytes, layout.align()).unwrap();
        // SAFETY: it is live with this layout, and the new size makes a layout that is not empty.
        let moved = unsafe { self.heap.realloc(start, layout, bytes) };
        if moved.is_null() {
            assert!(bytes > layout.size(), "shrinking {layout:?} failed");
            return self.refused(bytes);
        }
        self.take(index).check(moved, bytes);
        self.seen.small_to_large += u32::from(layout.size() < 4096 && bytes >= 4096);
        self.seen.large_to_small += u32::from(layout.size() >= 4096 && bytes < 4096);
        self.seen.grown_in_place += u32::from(moved == start && bytes > layout.size() + 64);
        self.accept(moved, new_layout);
        Some(moved.addr())
    }

    /// Every order of magnitude up to `max_bytes` is as likely, and the boundaries more so.
    fn size(&mut self, max_bytes: usize) -> usize {
        let scale = 1_usize << self.rng.u32(..=max_bytes.ilog2());
        let bytes = match self.rng.u8(..8) {
            0 => 4094 + self.rng.usize(..4),
            1 => scale + self.rng.usize(..3) - 1,
            _ => self.rng.usize(scale..2 * scale),
        };
        bytes.clamp(1, max_bytes)
    }

    /// One random call, which keeps about `count` allocations live.
    pub fn step(&mut self, count: usize, max_bytes: usize) {
        let bytes = self.size(max_bytes);
        let index = self.rng.usize(..2 * count);
        if index >= self.live.len() {
            let largest_log = if self.rng.u8(..4) == 0 { 20 } else { 4 };
            let (align, zeroed) = (1 << self.rng.u32(..=largest_log), self.rng.bool());
            self.alloc(bytes, align, zeroed);
            return;
        }
        let old_bytes = self.live[index].layout.size();
        let nearby = self.rng.usize(old_bytes / 2..=old_bytes + old_bytes / 2);
        match self.rng.u8(..4) {
            0 => _ = self.realloc(index, bytes),
            1 => _ = self.realloc(index, nearby.clamp(1, max_bytes)),
            _ => self.free(index),
        }
    }

    /// Checks and frees everything, in random order.
    pub fn drain(&mut self) {
        while !self.live.is_empty() {
            let index = self.rng.usize(..self.live.len());
            self.free(index);
        }
        for pages in &self.foreign {
            pages.check(pages.start, pages.layout.size());
        }
    }

    /// Compares the accounts of an allocator that nothing else has used with the model's.
    pub fn audit(&self, stats: super::GlobalStats) {
        assert_eq!(stats.live_bytes, self.live_bytes);
        assert_eq!(stats.live_count, self.live.len() as u64);
        assert_eq!(stats.peak_live_bytes, self.seen.peak_live_bytes);
        assert_eq!(stats.failure_count, self.seen.failures);
        assert_eq!(stats.failed_bytes, self.seen.last_failed_bytes);
        assert!(stats.live_bytes <= stats.capacity_bytes);
    }
}
