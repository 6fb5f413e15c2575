//! Paged caches: rows in equal pages that never move, and a table of the pages' addresses.
//!
//! ```text
//!  origin's table  | A | B | C |        A and B are held twice. C began as a copy of the
//!  fork's table    | A | B | D | E |    partly filled D, when the origin appended to it.
//! ```
//!
//! The cache is a [holder](super::holding) of its table and its pages. The table is only ever
//! written, for kernels to read: the list that the ledger trusts is [`Paged::pages`].

use alloc::vec::Vec;
use core::ops::Range;

use super::{
    Kind, Ledger, SessionId,
    record::{Extra, Record},
    rent::request_for,
};
use crate::{
    Error, Limit, Memory, PagedOptions,
    blocks::{GRANULE_BYTES, Id, MAX_GRANULES, NIL, Need, NoRoom, to_bytes},
};

const NOT_PAGED: Error = Error::InvalidArgument("the rental is not a paged cache");

/// A write may be a call into JavaScript.
const ENTRIES_PER_WRITE: usize = 64;

#[derive(Clone, Copy, Default)]
struct Layout {
    row_bytes: u64,
    rows_per_page: u64,
    page_bytes: u64,
    /// The size of an address in the table: 4 or 8.
    entry_bytes: u64,
    guarded: bool,
}

impl Layout {
    /// Tables double, so that copying them costs constant time for each page.
    fn table_bytes(self, page_count: u64) -> u64 {
        (page_count.saturating_mul(self.entry_bytes))
            .checked_next_power_of_two()
            .map_or(u64::MAX, |bytes| bytes.max(GRANULE_BYTES))
    }

    fn need(self, bytes: u64) -> Option<Need> {
        request_for(bytes, GRANULE_BYTES, self.guarded)
    }
}

#[derive(Default)]
pub(super) struct Paged {
    layout: Layout,
    /// In rows. Only the last page can have room, and it has one row at least.
    length: u64,
    pub(super) table: Id,
    pub(super) pages: Vec<Id>,
}

impl Paged {
    /// The part of the table that is in use.
    pub(super) fn listed_bytes(&self) -> u64 {
        self.pages.len() as u64 * self.layout.entry_bytes
    }

    #[inline(always)]
    fn spare_rows(&self) -> u64 {
        self.pages.len() as u64 * self.layout.rows_per_page - self.length
    }
}

/// The blocks that a call needs.
struct Order {
    page_count: u64,
    table_bytes: Option<u64>,
    /// Rentals that the caller will make beside them.
    other_count: usize,
}

impl<M: Memory> Ledger<M> {
    /// An empty cache. Here and below, `rented` is told of each new page and table.
    pub(crate) fn rent_paged(
        &mut self,
        session: SessionId,
        row_bytes: u64,
        entry_bytes: u8,
        options: PagedOptions,
        rented: impl FnMut(Id),
    ) -> Result<Id, Error> {
        if options.rows_per_page == 0 {
            return Err(Error::InvalidArgument("a page needs at least one row"));
        }
        let layout = Layout {
            row_bytes,
            rows_per_page: options.rows_per_page.into(),
            page_bytes: row_bytes.saturating_mul(options.rows_per_page.into()),
            entry_bytes: entry_bytes.into(),
            guarded: options.guard || self.debug,
        };
        let empty = Paged {
            layout,
            ..Paged::default()
        };
        self.rent_cache_like(&empty, session, rented)
    }

    /// A cache in `session` with the same rows, in the same pages.
    pub(crate) fn fork(
        &mut self,
        id: Id,
        session: SessionId,
        rented: impl FnMut(Id),
    ) -> Result<Id, Error> {
        self.with_cache(id, |ledger, origin| {
            ledger.rent_cache_like(origin, session, rented)
        })
    }

    fn rent_cache_like(
        &mut self,
        origin: &Paged,
        session: SessionId,
        rented: impl FnMut(Id),
    ) -> Result<Id, Error> {
        let mut cache = Paged {
            table: NIL,
            pages: Vec::new(),
            ..*origin
        };
        (cache.pages.try_reserve(origin.pages.len() + 1))
            .map_err(|_| NoRoom::Bookkeeping)
            .and_then(|()| self.reserve_holder())
            .map_err(|why| self.no_room(why, 0))?;
        cache.pages.extend(&origin.pages);
        let order = Order {
            page_count: 0,
            table_bytes: Some(cache.layout.table_bytes(cache.pages.len() as u64)),
            other_count: 1,
        };
        let id = self.heap.take_record();
        (self.rent_blocks(&mut cache, session, &order, rented))
            .inspect_err(|_| self.heap.return_record(id))?;
        for &page in &cache.pages {
            self.hold(page, session);
        }
        self.list_pages(&cache, 0);
        self.enter_holder(id, session, Extra::Paged(cache));
        Ok(id)
    }

    /// Appends rows that fit in a last page which is the cache's alone. On `false` nothing has
    /// changed: call [`Self::append`].
    #[inline]
    pub(crate) fn append_quickly(&mut self, id: Id, count: u64) -> bool {
        let record = &self.heap[id].data;
        if record.kind == Kind::Holder
            && record.pins == 0
            && let Extra::Paged(cache) = &mut self.extras[record.extra_index()]
            && count <= cache.spare_rows()
            && (cache.pages.last()).is_some_and(|&last| self.holds.on(last) == 1)
        {
            cache.length += count;
            return true;
        }
        false
    }

    /// Appends one whole page to a cache whose pages are full, if that needs neither the memory nor
    /// more bookkeeping. The caller must write it into the table. On `None` nothing has changed.
    #[cfg(all(feature = "js", target_arch = "wasm32"))]
    #[inline(never)]
    pub(crate) fn append_page_quickly(&mut self, id: Id) -> Option<Id> {
        let (record, cache) = (self.heap[id].data, self.cache(id).ok()?);
        let (layout, owner) = (cache.layout, &self.sessions.0[record.session]);
        let size = crate::blocks::to_granules(layout.page_bytes)?;
        let is_plain = record.pins == 0
            && !layout.guarded
            && self.observer.is_none()
            && self.mappings.is_empty();
        let is_listable = cache.spare_rows() == 0
            && cache.pages.len() < cache.pages.capacity()
            && cache.listed_bytes() < self.len_bytes(cache.table);
        let is_allowed = self.live.count() < super::MAX_RENTALS
            && to_bytes(size) <= owner.room_bytes()
            && (self.reservations.unspent_bytes == 0 || to_bytes(size) <= owner.unspent_bytes());
        if !(is_plain && is_listable && is_allowed) {
            return None;
        }
        let may_raise_mark = || self.cache.size == 0 && self.compaction.is_none();
        let page = Some(self.heap.place_quickly(size, may_raise_mark)).filter(|&id| id != NIL)?;
        if !self.holds.can_count(page) {
            self.heap.take_back(page);
            return None;
        }
        self.enter_page(page, record.session, layout.page_bytes, false);
        if let Extra::Paged(cache) = &mut self.extras[record.extra_index()] {
            cache.pages.push(page);
            cache.length += layout.rows_per_page;
        }
        Some(page)
    }

    /// Adds all `count` rows or none. A damaged guard is reported once they have been added.
    #[inline(never)]
    pub(crate) fn append(
        &mut self,
        id: Id,
        count: u64,
        rented: impl FnMut(Id),
    ) -> Result<(), Error> {
        self.change_cache(id, |ledger, cache, session| match count {
            0 => Ok(()),
            _ => ledger.add_rows(cache, session, count, rented),
        })
    }

    fn add_rows(
        &mut self,
        cache: &mut Paged,
        session: SessionId,
        count: u64,
        rented: impl FnMut(Id),
    ) -> Result<(), Error> {
        let (layout, old_table) = (cache.layout, cache.table);
        let length = cache.length.saturating_add(count);
        let page_count = length.div_ceil(layout.rows_per_page);
        let copied = (cache.pages.last().copied())
            .filter(|&last| cache.spare_rows() > 0 && self.holds.on(last) > 1);
        let kept_count = cache.pages.len() - usize::from(copied.is_some());
        let order = Order {
            page_count: page_count - kept_count as u64,
            table_bytes: Some(layout.table_bytes(page_count))
                .filter(|&bytes| bytes > self.len_bytes(old_table)),
            other_count: 0,
        };
        self.rent_blocks(cache, session, &order, rented)?;
        if let Some(shared) = copied {
            cache.pages.remove(kept_count);
            let filled_bytes = cache.length % layout.rows_per_page * layout.row_bytes;
            let (source, target) = (self.offset(shared), self.offset(cache.pages[kept_count]));
            self.memory.copy(source..source + filled_bytes, target);
            self.let_go(shared, session);
        }
        cache.length = length;
        if cache.table == old_table {
            self.list_pages(cache, kept_count);
        } else {
            self.list_pages(cache, 0);
            self.let_go(old_table, session);
        }
        Ok(())
    }

    /// Keeps the first `length` rows, and lets go of the pages beyond them.
    pub(crate) fn truncate(&mut self, id: Id, length: u64) -> Result<(), Error> {
        self.change_cache(id, |ledger, cache, session| {
            if length > cache.length {
                return Err(Error::InvalidArgument(
                    "a cache cannot be truncated to more rows than it has",
                ));
            }
            cache.length = length;
            let page_count = length.div_ceil(cache.layout.rows_per_page);
            for page in cache.pages.drain(page_count as usize..) {
                ledger.let_go(page, session);
            }
            Ok(())
        })
    }

    #[inline]
    pub(crate) fn row_count(&self, id: Id) -> Result<u64, Error> {
        Ok(self.cache(id)?.length)
    }

    pub(crate) fn row_range(&self, id: Id, index: u64) -> Result<Range<u64>, Error> {
        let Paged {
            layout,
            length,
            pages,
            ..
        } = self.cache(id)?;
        if index >= *length {
            return Err(Error::InvalidArgument("the cache has no such row"));
        }
        let page = pages[(index / layout.rows_per_page) as usize];
        let start = self.offset(page) + index % layout.rows_per_page * layout.row_bytes;
        Ok(start..start + layout.row_bytes)
    }

    #[inline]
    fn cache(&self, id: Id) -> Result<&Paged, Error> {
        match self.extra(id) {
            Extra::Paged(cache) => Ok(cache),
            _ => Err(NOT_PAGED),
        }
    }

    /// Lends the cache out of the ledger, so that `action` can change both.
    fn with_cache<T>(
        &mut self,
        id: Id,
        action: impl FnOnce(&mut Self, &mut Paged) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.cache(id)?;
        let index = self.heap[id].data.extra_index();
        let mut extra = core::mem::take(&mut self.extras[index]);
        let result = match &mut extra {
            Extra::Paged(cache) => action(self, cache),
            _ => Err(NOT_PAGED),
        };
        self.extras[index] = extra;
        result
    }

    fn change_cache(
        &mut self,
        id: Id,
        change: impl FnOnce(&mut Self, &mut Paged, SessionId) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Record { session, pins, .. } = self.heap[id].data;
        self.with_cache(id, |ledger, cache| match pins {
            0 => change(ledger, cache, session),
            _ => Err(Error::InvalidArgument(
                "a pinned cache cannot be appended to or truncated",
            )),
        })?;
        self.damage_found()
    }

    /// Rents all of `order` or nothing. The pages go to the end of the cache's list, and the table
    /// takes the place of the cache's.
    fn rent_blocks(
        &mut self,
        cache: &mut Paged,
        session: SessionId,
        order: &Order,
        mut rented: impl FnMut(Id),
    ) -> Result<(), Error> {
        let (layout, first) = (cache.layout, cache.pages.len());
        let count = self.check_blocks(layout, session, order)?;
        let sizes = || {
            let pages = core::iter::repeat_n(layout.page_bytes, order.page_count as usize);
            pages.chain(order.table_bytes)
        };
        // The list keeps pace with the table, so that it is full only when that is.
        let entry_count = order
            .table_bytes
            .map_or(0, |bytes| bytes / layout.entry_bytes) as usize;
        let carved = (cache
            .pages
            .try_reserve(count.max(entry_count.saturating_sub(first))))
        .map_err(|_| NoRoom::Bookkeeping)
        .and_then(|()| {
            sizes().try_for_each(|bytes| {
                let block = self.carve(layout.need(bytes).ok_or(NoRoom::Heap)?)?;
                cache.pages.push(block);
                self.holds.reserve(block)
            })
        });
        if let Err(why) = carved {
            (cache.pages.drain(first..)).for_each(|block| self.free_block(block));
            return Err(self.no_room(why, order.requested_bytes(layout)));
        }
        for (&block, bytes) in cache.pages[first..].iter().zip(sizes()) {
            self.enter_page(block, session, bytes, layout.guarded);
            self.arm_guards(block);
            rented(block);
        }
        if order.table_bytes.is_some() {
            cache.table = cache.pages.pop().unwrap_or(NIL);
        }
        Ok(())
    }

    /// Makes `block` a page or a table, which only holds keep alive.
    #[inline]
    fn enter_page(&mut self, block: Id, session: SessionId, bytes: u64, guarded: bool) {
        let record = Record::new(Kind::Page, bytes, 0, guarded);
        self.enter(block, session, record, to_bytes(self.heap[block].size()));
        self.heap[block].data.count = 0;
        self.hold(block, session);
    }

    /// Checks the limits, so that a hopeless order grows nothing. Returns the number of blocks.
    fn check_blocks(
        &mut self,
        layout: Layout,
        session: SessionId,
        order: &Order,
    ) -> Result<usize, Error> {
        let charge_of = |bytes| layout.need(bytes).map_or(u64::MAX, |r| to_bytes(r.size));
        let charge_bytes = (charge_of(layout.page_bytes).saturating_mul(order.page_count))
            .saturating_add(order.table_bytes.map_or(0, charge_of));
        let requested_bytes = order.requested_bytes(layout);
        if charge_bytes <= to_bytes(MAX_GRANULES) {
            self.check_cap(session, charge_bytes, requested_bytes)?;
        }
        if charge_bytes > self.room_bytes() {
            return Err(self.shortage(Limit::Pool, requested_bytes));
        }
        // Each takes a granule at least, so the count fits.
        let count = order.page_count as usize + usize::from(order.table_bytes.is_some());
        self.check_charge(
            session,
            count + order.other_count,
            charge_bytes,
            requested_bytes,
        )?;
        Ok(count)
    }

    /// Writes the addresses of the pages from number `first` on into the table.
    fn list_pages(&mut self, cache: &Paged, first: usize) {
        let entry_bytes = cache.layout.entry_bytes as usize;
        let mut offset = self.offset(cache.table) + (first * entry_bytes) as u64;
        let mut buffer = [0; ENTRIES_PER_WRITE * size_of::<u64>()];
        for pages in cache.pages[first..].chunks(ENTRIES_PER_WRITE) {
            for (index, &page) in pages.iter().enumerate() {
                // The next entry overwrites the upper half of a narrow one.
                buffer[index * entry_bytes..][..size_of::<u64>()]
                    .copy_from_slice(&self.offset(page).to_le_bytes());
            }
            let entries = &buffer[..pages.len() * entry_bytes];
            self.memory.store_bytes(offset, entries);
            offset += entries.len() as u64;
        }
    }
}

impl Order {
    fn requested_bytes(&self, layout: Layout) -> u64 {
        (layout.page_bytes.saturating_mul(self.page_count))
            .saturating_add(self.table_bytes.unwrap_or(0))
    }
}
