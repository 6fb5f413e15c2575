//! Shares and paged caches: rentals that keep other rentals' bytes alive.

use tensorheap::{Error, Handle, Memory, PagedOptions, Session};

use super::{
    super::script::{Pick, Size},
    Data, Kind, Model, Rental, len,
    lifetimes::Damage,
    pick,
    renting::{Demand, block_bytes},
};

const ENTRY_BYTES: u64 = 8;

/// A cache holds its table first, and then its pages. A page has a `Data` for each row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cache {
    row_bytes: u64,
    rows_per_page: u64,
    guarded: bool,
    length: u64,
    first_row: u64,
    /// Entries at the start of the table that are of dropped pages.
    stale_count: u64,
}

impl Cache {
    fn page_count(&self) -> u64 {
        (self.length - self.first_row).div_ceil(self.rows_per_page)
    }

    /// Where the row's page is among the holds.
    fn hold_of(&self, row: u64) -> usize {
        ((row - self.first_row) / self.rows_per_page) as usize + 1
    }

    fn table_bytes(&self) -> u64 {
        ((self.page_count() + self.stale_count.min(self.page_count())) * ENTRY_BYTES)
            .next_power_of_two()
            .max(64)
    }

    fn demand(&self, session: Session, blocks: &[u64]) -> Demand {
        Demand {
            session,
            requested_bytes: blocks.iter().sum(),
            block_bytes: blocks.iter().map(|&b| block_bytes(b, self.guarded)).sum(),
            alignment: 64,
            paid_bytes: 0,
        }
    }
}

fn is_invalid<T>(result: Result<T, Error>) -> bool {
    matches!(result, Err(Error::InvalidArgument(_)))
}

impl Model {
    pub(super) fn index_of(&self, number: u32) -> usize {
        (self.rentals.iter().position(|r| r.number == number)).unwrap()
    }

    pub(super) fn holders_of(&self, rental: &Rental) -> impl Iterator<Item = &Rental> {
        (self.rentals.iter()).filter(|holder| holder.holds.contains(&rental.number))
    }

    pub(super) fn is_held(&self, rental: &Rental) -> bool {
        self.holders_of(rental).next().is_some()
    }

    /// Ends the holder's holds from number `first` on, and returns the damage that this uncovers.
    pub(super) fn let_go(&mut self, holder: usize, first: usize) -> Vec<Damage> {
        let mut damages = Vec::new();
        while self.rentals[holder].holds.len() > first {
            let number = self.rentals[holder].holds.remove(first);
            damages.extend(self.lose_hold(number));
        }
        damages
    }

    fn lose_hold(&mut self, number: u32) -> Vec<Damage> {
        let index = self.index_of(number);
        if self.rentals[index].count == 0 && !self.is_held(&self.rentals[index]) {
            return self.end(index);
        }
        self.pass_on_charge(index);
        Vec::new()
    }

    /// The root pays for what only other sessions still hold.
    pub(super) fn pass_on_charge(&mut self, index: usize) {
        let rental = &self.rentals[index];
        let payer_holds =
            |holder: &Rental| holder.session.is_some_and(|s| Some(s) == rental.session);
        if rental.count == 0 && self.is_held(rental) && !self.holders_of(rental).any(payer_holds) {
            self.tally.charges_passed += u32::from(rental.session != Some(self.pool.root()));
            self.passed_bytes += rental.bytes;
            self.transfer(index, self.pool.root());
        }
    }

    pub(super) fn share(&mut self, which: Pick, part: Pick, owner: Pick) -> Option<()> {
        let ((index, handle), session) = (self.pick_handle(which)?, self.session(owner));
        let rental = &self.rentals[index];
        if matches!(rental.kind, Kind::Paged(_)) {
            assert!(is_invalid(self.pool.share(session, handle)));
            return None;
        }
        let source = *rental.holds.first().unwrap_or(&rental.number);
        let data = pick(rental.data.iter().filter(|data| data.span.is_some()), part)?.clone();
        let span = data.span?;
        let result = self.call(|pool| pool.share(session, span));
        if data.is_dynamic {
            assert!(is_invalid(result));
            return None;
        }
        let demand = Demand::for_no_bytes(session);
        let handle = self.judge(&demand, result)?;
        let mut share = self.new_rental(Kind::Share, Some(handle), &demand, 0);
        share.holds = vec![source];
        share.data = vec![Data {
            span: Some(handle.into()),
            ..data
        }];
        self.admit(share);
        Some(())
    }

    pub(super) fn paged(&mut self, owner: Pick, row: Size, rows: u8, guard: bool) -> Option<()> {
        let (session, rows_per_page) = (self.session(owner), rows % 4 + 1);
        let cache = Cache {
            row_bytes: self.bytes(row) / 8,
            rows_per_page: rows_per_page.into(),
            guarded: guard || self.debug,
            length: 0,
            first_row: 0,
            stale_count: 0,
        };
        let options = (PagedOptions::default().guard(guard)).rows_per_page(rows_per_page.into());
        let result = self.call(|pool| pool.paged(session, cache.row_bytes, options));
        self.admit_cache(cache, session, &[], result)
    }

    pub(super) fn fork(&mut self, which: Pick, owner: Pick) -> Option<()> {
        let ((index, handle, cache), session) = (self.pick_cache(which)?, self.session(owner));
        let pages = self.rentals[index].holds[1..].to_vec();
        let result = self.call(|pool| pool.fork(handle, session));
        let cache = Cache {
            stale_count: 0,
            ..cache
        };
        self.admit_cache(cache, session, &pages, result)
    }

    fn admit_cache(
        &mut self,
        cache: Cache,
        session: Session,
        pages: &[u32],
        result: Result<Handle, Error>,
    ) -> Option<()> {
        let demand = cache.demand(session, &[cache.table_bytes()]);
        let handle = self.judge_blocks(&demand, result)?;
        let start = self.pool.range(handle).unwrap().start;
        let table = self.admit_block(&cache, &demand, start, cache.table_bytes());
        let mut rental = self.new_rental(Kind::Paged(cache), Some(handle), &demand, 0);
        rental.holds = [&[table], pages].concat();
        self.admit(rental);
        Some(())
    }

    fn admit_block(&mut self, cache: &Cache, demand: &Demand, start: u64, bytes: u64) -> u32 {
        assert_eq!(start % 64, 0);
        let mut block = self.new_rental(Kind::Page, None, demand, bytes);
        block.count = 0;
        block.take_block(start..start + bytes, cache.guarded);
        self.admit(block);
        self.tally.rentals
    }

    fn judge_blocks<T>(&mut self, demand: &Demand, result: Result<T, Error>) -> Option<T> {
        if result.is_err() {
            self.rolled_back_bytes +=
                self.pool.stats().high_water_bytes - self.before.0.high_water_bytes;
        }
        self.judge(demand, result)
    }

    fn pick_cache(&self, which: Pick) -> Option<(usize, Handle, Cache)> {
        let index = self.pick_rental(which, |rental| matches!(rental.kind, Kind::Paged(_)))?;
        match self.rentals[index].kind {
            Kind::Paged(cache) => Some((index, self.rentals[index].handle?, cache)),
            _ => None,
        }
    }

    pub(super) fn append(&mut self, which: Pick, count: u8) -> Option<()> {
        let (index, handle, old) = self.pick_cache(which)?;
        let rental = &self.rentals[index];
        let count = [1, 1, 1, 0, 2, 3, 7, 19][usize::from(count % 8)];
        if self.is_pinned(rental) {
            assert!(is_invalid(self.pool.append(handle, count)));
            return None;
        }
        let mut cache = Cache {
            length: old.length + count,
            ..old
        };
        let table = &self.rentals[self.index_of(rental.holds[0])];
        let last = &self.rentals[self.index_of(*rental.holds.last()?)];
        let filled = (old.length % old.rows_per_page) as usize;
        let copies = count > 0 && filled > 0 && self.holders_of(last).count() > 1;
        let copied_tags: Vec<_> = last.data[..filled].iter().map(|row| row.tag).collect();
        let first_new = old.page_count() - u64::from(copies);
        let page_bytes = old.row_bytes * old.rows_per_page;
        let mut blocks = vec![page_bytes; (cache.page_count() - first_new) as usize];
        let outgrows = cache.table_bytes() > table.bytes;
        let table_bytes = cache.table_bytes();
        blocks.extend(outgrows.then_some(table_bytes));
        if (cache.stale_count + cache.page_count()) * ENTRY_BYTES > table.bytes {
            cache.stale_count = 0;
        }
        let demand = cache.demand(rental.session?, &blocks);
        let damage = (outgrows && !table.damage_reported).then(|| self.damage_in(&table.guards));

        let result = self.call(|pool| pool.append(handle, count));
        let result = result.map(|first| assert_eq!(first, old.length));
        self.judge_blocks(&demand, super::unless_damage(result))?;
        self.rentals[index].kind = Kind::Paged(cache);
        let mut replaced = Vec::new();
        if copies {
            self.tally.pages_copied += 1;
            replaced.extend(self.rentals[index].holds.pop());
        }
        for page in first_new..cache.page_count() {
            let start = self
                .row_range(handle, cache.first_row + page * cache.rows_per_page)
                .start;
            let page = self.admit_block(&cache, &demand, start, page_bytes);
            self.rentals[index].holds.push(page);
        }
        if outgrows {
            let start = self.pool.range(handle).unwrap().start;
            let table = self.admit_block(&cache, &demand, start, table_bytes);
            replaced.push(std::mem::replace(&mut self.rentals[index].holds[0], table));
        }
        self.note_peaks();
        let first_row = old.length - if copies { filled as u64 } else { 0 };
        for (row, tag) in (first_row..old.length).zip(copied_tags) {
            let range = self.row_range(handle, row);
            assert!(self.memory().contents.holds(range, tag), "a row was lost");
        }
        for row in first_row..cache.length {
            let data = self.first_use(None, self.row_range(handle, row), row >= old.length);
            let page = self.rentals[index].holds[cache.hold_of(row)];
            let page = self.index_of(page);
            (self.rentals[page].data).truncate((row % cache.rows_per_page) as usize);
            self.rentals[page].data.push(data);
        }
        for number in replaced {
            self.lose_hold(number);
        }
        self.settle(result, damage.flatten().as_slice());
        Some(())
    }

    pub(super) fn truncate(&mut self, which: Pick, dropped: u8) -> Option<()> {
        let (index, handle, mut cache) = self.pick_cache(which)?;
        assert!(is_invalid(self.pool.truncate(handle, cache.length + 1)));
        if cache.first_row > 0 {
            assert!(is_invalid(self.pool.truncate(handle, cache.first_row - 1)));
        }
        cache.length -= u64::from(dropped) % (cache.length - cache.first_row + 1);
        if self.is_pinned(&self.rentals[index]) {
            assert!(is_invalid(self.pool.truncate(handle, cache.length)));
            return None;
        }
        self.rentals[index].kind = Kind::Paged(cache);
        let damages = self.let_go(index, cache.page_count() as usize + 1);
        let result = self.call(|pool| pool.truncate(handle, cache.length));
        self.settle(result, &damages);
        Some(())
    }

    pub(super) fn drop_before(&mut self, which: Pick, kept: u8) -> Option<()> {
        let (index, handle, mut cache) = self.pick_cache(which)?;
        assert!(is_invalid(self.pool.drop_before(handle, cache.length + 1)));
        let row = cache.length - u64::from(kept % 16) % (cache.length + 1);
        if self.is_pinned(&self.rentals[index]) {
            assert!(is_invalid(self.pool.drop_before(handle, row)));
            return None;
        }
        let count = row.saturating_sub(cache.first_row) / cache.rows_per_page;
        cache.first_row += count * cache.rows_per_page;
        cache.stale_count += count;
        self.rentals[index].kind = Kind::Paged(cache);
        let mut damages = Vec::new();
        for _ in 0..count {
            let number = self.rentals[index].holds.remove(1);
            damages.extend(self.lose_hold(number));
        }
        let result = self.call(|pool| pool.drop_before(handle, row));
        self.settle(result, &damages);
        Some(())
    }

    /// Rows that were truncated away, in pages where no other cache has them either.
    pub(super) fn forget_unused_rows(&mut self) {
        let used_rows = |holder: &Rental, page| match holder.kind {
            Kind::Paged(cache) if holder.holds.last() == Some(&page) && cache.length > 0 => {
                ((cache.length - 1) % cache.rows_per_page) as usize + 1
            }
            _ => usize::MAX,
        };
        for index in 0..self.rentals.len() {
            let page = &self.rentals[index];
            let holders = self.holders_of(page).map(|it| used_rows(it, page.number));
            if let Some(row_count) = holders.max() {
                self.rentals[index].data.truncate(row_count);
            }
        }
    }

    /// The entries that the caches' tables list.
    pub(super) fn listed_ranges(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        self.rentals.iter().filter_map(|rental| match rental.kind {
            Kind::Paged(cache) => {
                let start = self.start_of(*rental.holds.first()?) + cache.stale_count * ENTRY_BYTES;
                Some(start..start + cache.page_count() * ENTRY_BYTES)
            }
            _ => None,
        })
    }

    fn start_of(&self, number: u32) -> u64 {
        let block = &self.rentals[self.index_of(number)];
        (block.guards.first()).map_or(block.stretches[0].start, |guards| guards.data.start)
    }

    fn row_range(&self, cache: Handle, row: u64) -> std::ops::Range<u64> {
        self.pool.range(self.pool.row(cache, row).unwrap()).unwrap()
    }

    /// Every row is where it was written, and the table lists the pages.
    pub(super) fn audit_cache(&self, rental: &Rental, cache: &Cache) {
        let start_of = |number| self.start_of(number);
        let table = start_of(rental.holds[0]) + cache.stale_count * ENTRY_BYTES;
        for (at, &page) in (table..).step_by(8).zip(&rental.holds[1..]) {
            let mut entry = [0; ENTRY_BYTES as usize];
            self.memory().read(at, &mut entry);
            assert_eq!(u64::from_le_bytes(entry), start_of(page));
        }
        let Some(handle) = rental.handle.filter(|_| rental.count > 0) else {
            return;
        };
        let listed = table..table + cache.page_count() * ENTRY_BYTES;
        assert_eq!(self.pool.range(handle), Ok(listed));
        assert_eq!(self.pool.row_count(handle), Ok(cache.length));
        assert!(is_invalid(self.pool.row(handle, cache.length)));
        assert_eq!(self.pool.first_row(handle), Ok(cache.first_row));
        assert!(is_invalid(
            self.pool.row(handle, cache.first_row.wrapping_sub(1))
        ));
        for row in cache.first_row..cache.length {
            let page = rental.holds[cache.hold_of(row)];
            let (slot, range) = (row % cache.rows_per_page, self.row_range(handle, row));
            assert_eq!(range.start, start_of(page) + slot * cache.row_bytes);
            assert_eq!(len(&range), cache.row_bytes);
            assert_eq!(
                range,
                self.rentals[self.index_of(page)].data[slot as usize].range
            );
        }
    }
}
