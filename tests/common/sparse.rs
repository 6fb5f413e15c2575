//! A memory of any size that costs only what is written to it, and that watches its pool.

use std::ops::Range;

use tensorheap::{MEMORY_PAGE_BYTES, Memory};

use super::{allocator::rationed, runs::Runs};

/// Pages that lie together and are the pool's.
#[derive(Debug)]
pub struct Estate {
    pub range: Range<u64>,
    /// The end of what was handed out. The model raises it.
    pub reach: u64,
    /// From the first to the last byte that was handed out or written.
    pub resident: Option<Range<u64>>,
}

#[derive(Default)]
pub struct SparseMemory {
    /// Values above 255 are the model's tags, which no pool can write or forge.
    pub contents: Runs,
    pub estates: Vec<Estate>,
    pub pages: u64,
    pub max_pages: u64,
    /// Pages that `size_bytes` has not yet heard of.
    pub unseen_pages: u64,
    /// Pages that another thread grows just before each of the next calls of `grow`.
    pub races: Vec<u64>,
    /// Whether a growth ever landed higher than `size_bytes` had said.
    pub was_raced: bool,
    /// Calls of `grow` so far, which of them are to fail, and how many did for any reason.
    pub grow_calls: u32,
    pub failing_calls: Range<u32>,
    pub refusals: u32,
}

impl SparseMemory {
    /// Grows pages that are not the pool's.
    pub fn grow_for_others(&mut self, pages: u64) -> u64 {
        let pages = pages.min(self.max_pages - self.pages);
        self.pages += pages;
        pages
    }

    pub fn give(&mut self, range: Range<u64>) {
        match self.estates.last_mut() {
            Some(last) if last.range.end == range.start => last.range.end = range.end,
            _ => self.estates.push(Estate {
                reach: range.start,
                resident: None,
                range,
            }),
        }
    }

    fn estate_index(&self, range: &Range<u64>) -> usize {
        let holds = |e: &Estate| e.range.start <= range.start && range.end <= e.range.end;
        (self.estates.iter().position(holds))
            .unwrap_or_else(|| panic!("{range:?} is not the pool's: {:?}", self.estates))
    }

    fn touch(&mut self, range: &Range<u64>) -> Option<&mut Estate> {
        assert!(range.start <= range.end, "{range:?} is reversed");
        let index = (!range.is_empty()).then(|| self.estate_index(range))?;
        let estate = &mut self.estates[index];
        let known = estate.resident.clone().unwrap_or(range.clone());
        estate.resident = Some(known.start.min(range.start)..known.end.max(range.end));
        Some(estate)
    }

    pub fn note_handed_out(&mut self, range: &Range<u64>) {
        if let Some(estate) = self.touch(range) {
            estate.reach = estate.reach.max(range.end);
        }
    }
}

/// The memory's own allocations are not the pool's bookkeeping.
fn freely<T>(call: impl FnOnce() -> T) -> T {
    rationed(&mut None, call)
}

impl Memory for SparseMemory {
    fn size_bytes(&self) -> u64 {
        (self.pages - self.unseen_pages) * MEMORY_PAGE_BYTES
    }

    fn grow(&mut self, pages: u64) -> Option<u64> {
        assert!(pages > 0);
        let racing_pages = self.races.pop().unwrap_or(0);
        self.was_raced |= self.grow_for_others(racing_pages) + self.unseen_pages > 0;
        self.unseen_pages = 0;
        self.grow_calls += 1;
        if self.failing_calls.contains(&(self.grow_calls - 1))
            || pages > self.max_pages - self.pages
        {
            self.refusals += 1;
            return None;
        }
        let first = self.pages;
        self.pages += pages;
        freely(|| self.give(first * MEMORY_PAGE_BYTES..(first + pages) * MEMORY_PAGE_BYTES));
        Some(first)
    }

    fn grows_zeroed(&self) -> bool {
        true
    }

    fn fill(&mut self, range: Range<u64>, byte: u8) {
        freely(|| {
            self.touch(&range);
            self.contents.set(range, byte.into());
        });
    }

    fn copy(&mut self, source: Range<u64>, target: u64) {
        freely(|| {
            let moved = |offset| offset - source.start + target;
            self.touch(&source);
            self.touch(&(target..moved(source.end)));
            for (run, value) in self.contents.within(source.clone()).collect::<Vec<_>>() {
                self.contents.set(moved(run.start)..moved(run.end), value);
            }
        });
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        freely(|| {
            let range = offset..offset + into.len() as u64;
            self.estate_index(&range);
            for (run, value) in self.contents.within(range) {
                into[(run.start - offset) as usize..(run.end - offset) as usize]
                    .fill(u8::try_from(value).unwrap_or(1));
            }
        });
    }
}
