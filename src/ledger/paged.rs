//! Paged caches: rows in equal pages that never move, and a table of the pages' addresses.
//!
//! ```text
//!  origin's table  | A | B | C |        A and B are held twice. C began as a copy of the
//!  fork's table    | A | B | D | E |    partly filled D, when the origin appended to it.
//! ```
//!
//! The cache is a [holder](super::holding) of its table and its pages. The table is only ever
//! written, for kernels to read: the list that the ledger trusts is [`Paged::pages`].
//!
//! Dropping the first pages only moves the start of the part of the table that is in use. When the
//! end is reached, the entries move down if that frees half of the table, and otherwise it doubles.

use alloc::vec::Vec;
use core::ops::Range;

use super::{
    Kind, Ledger, SessionId,
    record::{Extra, Record},
    rent::request_for,
};
use crate::{
    Error, Limit, Memory, PagedOptions, RentOptions,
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
    /// In rows, dropped ones included. Only the last page can have room, and it has one row at least.
    length: u64,
    /// The pages before the first that is held.
    dropped_count: u64,
    pub(super) table: Id,
    /// An entry for each one of the table's. The first `stale_count` are of pages that were dropped.
    list: Vec<Id>,
    stale_count: usize,
}

impl Paged {
    #[inline(always)]
    pub(super) fn pages(&self) -> &[Id] {
        self.list.get(self.stale_count..).unwrap_or_default()
    }

    /// The bytes of the table that are in use.
    #[inline(always)]
    pub(super) fn listed(&self) -> Range<u64> {
        let entry_bytes = self.layout.entry_bytes;
        self.stale_count as u64 * entry_bytes..self.list.len() as u64 * entry_bytes
    }

    pub(super) fn row_bytes(&self) -> u64 {
        self.layout.row_bytes
    }

    /// The last page and the rows in it, unless it is full.
    pub(super) fn partial_page(&self) -> Option<(Id, u32)> {
        let row_count = (self.length % self.layout.rows_per_page) as u32;
        Some((*self.pages().last()?, row_count)).filter(|_| row_count > 0)
    }

    fn first_row(&self) -> u64 {
        self.dropped_count * self.layout.rows_per_page
    }

    /// The pages that must be held for `length` rows.
    fn page_count_for(&self, length: u64) -> u64 {
        length.div_ceil(self.layout.rows_per_page) - self.dropped_count
    }

    #[inline(always)]
    fn spare_rows(&self) -> u64 {
        (self.dropped_count + self.pages().len() as u64) * self.layout.rows_per_page - self.length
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
            list: Vec::new(),
            stale_count: 0,
            ..*origin
        };
        (cache.list.try_reserve(origin.pages().len() + 1))
            .map_err(|_| NoRoom::Bookkeeping)
            .and_then(|()| self.reserve_holder())
            .map_err(|why| self.no_room(why, 0))?;
        cache.list.extend(origin.pages());
        let order = Order {
            page_count: 0,
            table_bytes: Some(cache.layout.table_bytes(cache.list.len() as u64)),
            other_count: 1,
        };
        let id = self.heap.take_record();
        (self.rent_blocks(&mut cache, session, &order, rented))
            .inspect_err(|_| self.heap.return_record(id))?;
        for &page in cache.pages() {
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
            && let Some(&last) = cache.pages().last()
            && self.holds.on(last) == 1
        {
            let Layout {
                row_bytes,
                page_bytes,
                ..
            } = cache.layout;
            let used_bytes = page_bytes - cache.spare_rows() * row_bytes;
            cache.length += count;
            let start = self.offset(last) + used_bytes;
            self.zero_below(start..start + count * row_bytes, u64::MAX);
            return true;
        }
        false
    }

    /// Appends one whole page to a cache whose pages are full, if that needs neither the memory nor
    /// more bookkeeping. The caller must zero it, and write it into the table. On `None` nothing has changed.
    #[cfg(all(feature = "js", target_arch = "wasm32"))]
    #[inline(never)]
    pub(crate) fn append_page_quickly(&mut self, id: Id) -> Option<Id> {
        let (record, cache) = (self.heap[id].data, self.cache(id).ok()?);
        let (layout, owner) = (cache.layout, &self.sessions.0[record.session]);
        let size = crate::blocks::to_granules(layout.page_bytes)?;
        let is_plain = record.pins == 0
            && !layout.guarded
            && self.observer.is_none()
            && !self.mappings.watch_rentals();
        let is_listable = cache.spare_rows() == 0
            && cache.list.len() < cache.list.capacity()
            && cache.listed().end < self.len_bytes(cache.table);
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
            cache.list.push(page);
            cache.length += layout.rows_per_page;
        }
        Some(page)
    }

    /// Adds all `count` rows, as zeros, or none. A damaged guard is reported once they have been added.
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
        let page_count = cache.page_count_for(length);
        let copied = (cache.partial_page()).filter(|&(last, _)| self.holds.on(last) > 1);
        let first_new = cache.list.len() - usize::from(copied.is_some());
        let stale_count = cache.stale_count as u64;
        let overflows = |entry_count| layout.table_bytes(entry_count) > self.len_bytes(old_table);
        let is_relisted = overflows(page_count.saturating_add(stale_count));
        let roomy_count = page_count.saturating_add(stale_count.min(page_count));
        let order = Order {
            page_count: page_count - (first_new - cache.stale_count) as u64,
            table_bytes: overflows(roomy_count).then(|| layout.table_bytes(roomy_count)),
            other_count: 0,
        };
        let zeroing_end = self.zeroing_end(RentOptions::default().zeroed(true));
        self.rent_blocks(cache, session, &order, rented)?;
        if let Some((shared, row_count)) = copied {
            cache.list.remove(first_new);
            let filled_bytes = u64::from(row_count) * layout.row_bytes;
            let (source, target) = (self.offset(shared), self.offset(cache.list[first_new]));
            self.memory.copy(source..source + filled_bytes, target);
            self.let_go(shared, session);
        }
        while cache.length < length {
            let page_rows = layout.rows_per_page - cache.length % layout.rows_per_page;
            let row_count = page_rows.min(length - cache.length);
            let start = self.row_offset(cache, cache.length);
            self.zero_below(start..start + row_count * layout.row_bytes, zeroing_end);
            cache.length += row_count;
        }
        if is_relisted {
            cache.list.drain(..core::mem::take(&mut cache.stale_count));
        }
        self.list_pages(cache, if is_relisted { 0 } else { first_new });
        if cache.table != old_table {
            self.let_go(old_table, session);
        }
        Ok(())
    }

    /// Keeps the first `length` rows, and lets go of the pages beyond them.
    pub(crate) fn truncate(&mut self, id: Id, length: u64) -> Result<(), Error> {
        self.change_cache(id, |ledger, cache, session| {
            if !(cache.first_row()..=cache.length).contains(&length) {
                return Err(Error::InvalidArgument(
                    "a cache cannot be truncated to more rows than it has, or to dropped ones",
                ));
            }
            cache.length = length;
            let end = cache.stale_count + cache.page_count_for(length) as usize;
            for page in cache.list.drain(end..) {
                ledger.let_go(page, session);
            }
            Ok(())
        })
    }

    /// Lets go of the pages that lie wholly before the row `index`.
    pub(crate) fn drop_before(&mut self, id: Id, index: u64) -> Result<(), Error> {
        self.change_cache(id, |ledger, cache, session| {
            if index > cache.length {
                return Err(Error::InvalidArgument(
                    "a cache cannot drop more rows than it has",
                ));
            }
            let count = (index / cache.layout.rows_per_page).saturating_sub(cache.dropped_count);
            for &page in &cache.pages()[..count as usize] {
                ledger.let_go(page, session);
            }
            cache.dropped_count += count;
            cache.stale_count += count as usize;
            Ok(())
        })
    }

    /// The rows that the cache holds.
    #[inline]
    pub(crate) fn rows(&self, id: Id) -> Result<Range<u64>, Error> {
        self.cache(id).map(|cache| cache.first_row()..cache.length)
    }

    pub(crate) fn row_range(&self, id: Id, index: u64) -> Result<Range<u64>, Error> {
        if !self.rows(id)?.contains(&index) {
            return Err(Error::InvalidArgument("the cache has no such row"));
        }
        let cache = self.cache(id)?;
        let start = self.row_offset(cache, index);
        Ok(start..start + cache.row_bytes())
    }

    fn row_offset(&self, cache: &Paged, index: u64) -> u64 {
        let rows_per_page = cache.layout.rows_per_page;
        let page = cache.pages()[(index / rows_per_page - cache.dropped_count) as usize];
        self.offset(page) + index % rows_per_page * cache.row_bytes()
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
                "a pinned cache cannot gain or lose rows",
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
        let (layout, first) = (cache.layout, cache.list.len());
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
            .list
            .try_reserve(count.max(entry_count.saturating_sub(first))))
        .map_err(|_| NoRoom::Bookkeeping)
        .and_then(|()| {
            let page_size = layout
                .need(layout.page_bytes)
                .map_or(u32::MAX, |it| it.size);
            sizes().zip(0..).try_for_each(|(bytes, index)| {
                let need = layout.need(bytes).ok_or(NoRoom::Heap)?;
                let block = match index < order.page_count {
                    true => self.carve_page(need)?,
                    false => self.carve_table(need, bytes, page_size)?,
                };
                cache.list.push(block);
                self.holds.reserve(block)
            })
        });
        if let Err(why) = carved {
            (cache.list.drain(first..)).for_each(|block| self.free_block(block));
            return Err(self.no_room(why, order.requested_bytes(layout)));
        }
        for (&block, bytes) in cache.list[first..].iter().zip(sizes()) {
            self.enter_page(block, session, bytes, layout.guarded);
            self.arm_guards(block);
            rented(block);
        }
        if order.table_bytes.is_some() {
            cache.table = cache.list.pop().unwrap_or(NIL);
            self.heap[cache.table].data.flags |= Record::TABLE;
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

    /// Writes the addresses of the pages from entry `first` on into the table.
    fn list_pages(&mut self, cache: &Paged, first: usize) {
        let entry_bytes = cache.layout.entry_bytes as usize;
        let mut offset = self.offset(cache.table) + (first * entry_bytes) as u64;
        let mut buffer = [0; ENTRIES_PER_WRITE * size_of::<u64>()];
        for pages in cache.list[first..].chunks(ENTRIES_PER_WRITE) {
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
