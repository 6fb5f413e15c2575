use alloc::vec::Vec;

use crate::blocks::NoRoom;

/// Values under small reusable indices. Unlike the `slab` crate's, its growth can fail softly.
pub(super) struct Slab<T> {
    entries: Vec<T>,
    /// Has capacity for every entry, so that removing never allocates.
    vacant: Vec<u32>,
}

impl<T: Default> Slab<T> {
    pub(super) const fn new() -> Self {
        Self {
            entries: Vec::new(),
            vacant: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len() - self.vacant.len()
    }

    /// Every index is below this.
    pub(super) fn index_limit(&self) -> u32 {
        self.entries.len() as u32
    }

    /// Makes room for `count` calls of [`Self::insert`].
    pub(super) fn reserve(&mut self, count: usize) -> Result<(), NoRoom> {
        let added = count.saturating_sub(self.vacant.len());
        (self.entries.try_reserve(added))
            .and_then(|()| self.vacant.try_reserve(self.len() + added))
            .map_err(|_| NoRoom::Bookkeeping)
    }

    pub(super) fn insert(&mut self, value: T) -> u32 {
        let Some(index) = self.vacant.pop() else {
            self.entries.push(value);
            return self.entries.len() as u32 - 1;
        };
        self[index] = value;
        index
    }

    /// Leaves the default value in the entry's place.
    pub(super) fn remove(&mut self, index: u32) -> T {
        self.vacant.push(index);
        core::mem::take(&mut self[index])
    }

    #[inline(always)]
    pub(super) fn get(&self, index: u32) -> Option<&T> {
        self.entries.get(index as usize)
    }
}

impl<T> core::ops::Index<u32> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        &self.entries[index as usize]
    }
}

impl<T> core::ops::IndexMut<u32> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.entries[index as usize]
    }
}
