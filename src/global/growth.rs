//! How the allocator comes by its pages.

use super::accounts::{Accounts, MAX_PAGES};
use crate::blocks::Pages;

/// One request's access to the memory, within the budget.
pub(super) struct Growth<'a> {
    pub(super) memory: &'a dyn LinearMemory,
    pub(super) accounts: &'a Accounts,
    /// Whether the last refusal was the budget's.
    pub(super) hit_budget: bool,
}

/// [`Pages`] that are shared, and lie in this program's address space.
pub(super) trait LinearMemory {
    /// The address of page 0: a multiple of the page size.
    fn origin(&self) -> usize;
    fn page_count(&self) -> u64;
    /// Returns the index of the first new page.
    fn add_pages(&self, count: u64) -> Option<u64>;
}

impl<'a> Growth<'a> {
    #[inline]
    pub(super) fn new(memory: &'a dyn LinearMemory, accounts: &'a Accounts) -> Self {
        Self {
            memory,
            accounts,
            hit_budget: false,
        }
    }
}

impl Pages for Growth<'_> {
    fn page_count(&self) -> u64 {
        self.memory.page_count()
    }

    fn add_pages(&mut self, count: u64) -> Option<u64> {
        self.hit_budget = self.accounts.pages_left().is_some_and(|left| count > left);
        let fits = |first_page: u64| first_page.saturating_add(count) <= MAX_PAGES;
        if self.hit_budget || !fits(self.page_count()) {
            return None;
        }
        // Another thread may have grown the memory since it was measured.
        let first_page = self.memory.add_pages(count).filter(|&page| fits(page))?;
        self.accounts.note_growth(count);
        Some(first_page)
    }
}
