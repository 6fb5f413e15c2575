//! What must hold after every call, and after the calls that work on the whole heap.

use std::ops::Range;

use tensorheap::{Error, MEMORY_PAGE_BYTES, Pool};

use super::{super::runs::Runs, Kind, MAX_HEAP_BYTES, Model, POISON, Rental, len};

fn granules_around(range: &Range<u64>) -> Range<u64> {
    range.start / 64 * 64..range.end.next_multiple_of(64)
}

impl Rental {
    fn slide_to(&mut self, start: u64) {
        let shift = start.wrapping_sub(self.data[0].range.start);
        let guards = (self.guards.iter_mut()).flat_map(|g| g.sides.iter_mut().chain([&mut g.data]));
        for range in guards.chain([&mut self.stretches[0], &mut self.data[0].range]) {
            *range = range.start.wrapping_add(shift)..range.end.wrapping_add(shift);
        }
    }
}

impl Model {
    pub(super) fn audit(&mut self) {
        self.follow_slides();
        self.audit_rentals();
        self.audit_mappings();
        self.audit_sessions();
        self.audit_space();
        self.audit_reservations();
        self.audit_footprint();
    }

    /// Tensors may have moved only if the pool says that it moved something.
    fn follow_slides(&mut self) {
        if self.pool.stats().moved_bytes == self.before.0.moved_bytes {
            return;
        }
        self.tally.moves += 1;
        assert!(self.compact || self.files.were_read);
        self.tally.mapped_moves += u32::from(!self.compact);
        for index in 0..self.rentals.len() {
            let rental = &self.rentals[index];
            if self.can_slide(rental) {
                let named = self.holders_of(rental).next().unwrap_or(rental);
                let (range, number) = (
                    self.pool.range(named.handle.unwrap()).unwrap(),
                    rental.number,
                );
                self.rentals[index].slide_to(range.start);
                for share in self.rentals.iter_mut().filter(|r| r.holds == [number]) {
                    share.data[0].range = range.clone();
                }
            }
        }
    }

    fn audit_rentals(&self) {
        for rental in &self.rentals {
            match rental.handle {
                Some(handle) => assert_eq!(self.pool.ref_count(handle).unwrap_or(0), rental.count),
                None if rental.kind == Kind::Page => {}
                None => assert!(self.pool.owns(rental.data[0].range.start)),
            }
            if let Kind::Paged(cache) = &rental.kind {
                self.audit_cache(rental, cache);
            }
            for data in &rental.data {
                if let Some(span) = data.span.filter(|_| rental.count > 0) {
                    assert_eq!(self.pool.range(span), Ok(data.range.clone()));
                }
                let is_intact = self.memory().contents.holds(data.range.clone(), data.tag);
                assert!(is_intact, "overwritten: {rental:?}");
            }
        }
    }

    pub(super) fn note_peaks(&mut self) {
        for index in 0..self.accounts.len() {
            let live_bytes = self
                .owned_by(self.accounts[index].session)
                .map(|r| r.bytes)
                .sum();
            let account = &mut self.accounts[index];
            account.peak_live_bytes = account.peak_live_bytes.max(live_bytes);
        }
        let live_bytes = self.rentals.iter().map(|r| r.bytes).sum();
        self.peak_live_bytes = self.peak_live_bytes.max(live_bytes);
    }

    fn audit_sessions(&mut self) {
        self.note_peaks();
        // The order in which the root gains some blocks and loses others is the pool's to choose.
        let root = &mut self.accounts[0];
        let peak = self
            .pool
            .session_stats(root.session)
            .unwrap()
            .peak_live_bytes;
        let highest = root.peak_live_bytes + std::mem::take(&mut self.passed_bytes);
        root.peak_live_bytes = peak.clamp(root.peak_live_bytes, highest);
        for account in &self.accounts {
            let session = account.session;
            let stats = self.pool.session_stats(session).unwrap();
            let sum = |of: fn(&Rental) -> u64| self.owned_by(session).map(of).sum::<u64>();
            assert_eq!(stats.live_count, sum(|_| 1));
            assert_eq!(stats.live_bytes, sum(|rental| rental.bytes));
            assert_eq!(stats.used_bytes, sum(Rental::charge_bytes));
            assert_eq!(stats.peak_live_bytes, account.peak_live_bytes);
            assert!(stats.used_bytes + stats.mapped_bytes <= account.max_bytes);
        }
        let stats = self.pool.stats();
        assert_eq!(
            stats.live_bytes,
            self.rentals.iter().map(|r| r.bytes).sum::<u64>()
        );
        assert_eq!(stats.peak_live_bytes, self.peak_live_bytes);
        assert_eq!(stats.live_count, self.rentals.len() as u64);
        assert_eq!(stats.session_count, self.accounts.len() as u64 - 1);
    }

    /// The granules that rentals and pinned mappings take, in order, with neighbours that share one joined.
    fn used_ranges(&self) -> Vec<Range<u64>> {
        let stretches = self.rentals.iter().flat_map(|rental| &rental.stretches);
        let stretches = stretches.chain(self.pinned_blocks(None));
        let mut stretches: Vec<_> = stretches.filter(|range| !range.is_empty()).collect();
        stretches.sort_unstable_by_key(|stretch| stretch.start);
        for pair in stretches.windows(2) {
            assert!(pair[0].end <= pair[1].start, "{pair:?} overlap");
        }
        let mut used: Vec<Range<u64>> = Vec::new();
        for range in stretches.into_iter().map(granules_around) {
            match used.last_mut() {
                Some(last) if range.start < last.end => last.end = range.end,
                _ => used.push(range),
            }
        }
        used
    }

    /// The granules that the pool may use, if it has no limit.
    fn heap_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        (self.memory().estates.iter())
            .map(|estate| &estate.range)
            .map(|r| r.start.next_multiple_of(64).max(64)..(r.end / 64 * 64).min(MAX_HEAP_BYTES))
            .filter(|range| !range.is_empty())
    }

    pub(super) fn holds_all_its_pages(&self) -> bool {
        self.pool.stats().capacity_bytes == self.heap_ranges().map(|range| len(&range)).sum::<u64>()
    }

    fn audit_space(&mut self) {
        let (stats, used) = (self.pool.stats(), self.used_ranges());
        for range in &used {
            assert!(range.start > 0);
            self.pool.memory_mut().note_handed_out(range);
            self.tally.highest_end = self.tally.highest_end.max(range.end);
        }
        assert_eq!(
            stats.used_bytes + self.pinned_bytes(None),
            used.iter().map(len).sum::<u64>()
        );
        let accounted_bytes =
            stats.used_bytes + stats.cached_bytes + stats.mapped_bytes + stats.free_bytes;
        assert_eq!(accounted_bytes, stats.capacity_bytes);
        assert!(stats.capacity_bytes <= self.max_bytes);
        assert!(stats.largest_free_bytes <= stats.free_bytes);
        if !self.holds_all_its_pages() {
            assert!(self.max_bytes < u64::MAX, "pages were lost");
        } else if stats.cached_bytes == 0 && !self.has_evictable_bytes() {
            assert_eq!(stats.largest_free_bytes, self.largest_gap_bytes());
        }
    }

    /// The largest hole that there would be, with nothing cached and all evicted.
    pub(super) fn largest_gap_bytes(&self) -> u64 {
        let (used, mut largest) = (self.used_ranges(), 0);
        for heap in self.heap_ranges() {
            let mut start = heap.start;
            for range in used.iter().filter(|range| heap.contains(&range.start)) {
                (largest, start) = (largest.max(range.start - start), range.end);
            }
            largest = largest.max(heap.end - start);
        }
        largest
    }

    fn audit_footprint(&self) {
        let (stats, memory) = (self.pool.stats(), self.memory());
        let (mut resident_bytes, mut reached_bytes) = (0, 0);
        for estate in &memory.estates {
            resident_bytes += estate.resident.as_ref().map_or(0, len);
            reached_bytes += estate.reach - estate.range.start;
        }
        let mark = stats.high_water_bytes;
        assert!(resident_bytes <= mark, "touched what was never handed out");
        // Mapped bytes also move to places that no pin ever shows.
        assert!(self.files.were_read || mark <= reached_bytes + self.rolled_back_bytes);
        assert!((self.before.0.high_water_bytes..=stats.capacity_bytes).contains(&mark));
        assert_eq!(
            stats.grow_count,
            u64::from(memory.grow_calls - memory.refusals)
        );
        assert!(self.can_grow || memory.grow_calls == 0);
        // Pages that others grow in between strand the free tail, which no policy can prevent.
        if let [estate] = &memory.estates[..]
            && estate.range.end == memory.pages * MEMORY_PAGE_BYTES
            && !memory.was_raced
            && !self.has_reserved
            && !self.files.were_read
            && stats.capacity_bytes > self.initial_capacity_bytes
            && self.holds_all_its_pages()
        {
            assert!(
                len(&estate.range) <= mark + mark / 32 + (1 << 20),
                "{stats:?}"
            );
        }
    }

    pub(super) fn clear_idle(&mut self) {
        self.call(Pool::clear_idle);
        self.forget_unused_rows();
        let mut left = Runs::default();
        for (run, value) in self.memory().contents.within(0..u64::MAX) {
            // A released member's poison stays in a granule that it shares.
            let is_poisoned_rest = value == POISON && len(&run) < 128 && self.debug;
            let is_mapped = self.is_mapped_value(value);
            left.set(
                run,
                if is_poisoned_rest || is_mapped {
                    0
                } else {
                    value
                },
            );
        }
        for rental in &self.rentals {
            let whole = rental.stretches.iter().filter(|_| {
                matches!(rental.kind, Kind::Binding | Kind::Region) || !rental.guards.is_empty()
            });
            for range in whole.chain(rental.data.iter().map(|data| &data.range)) {
                left.set(range.clone(), 0);
            }
            if let Some(room) = &rental.room {
                assert!(self.memory().contents.holds(room.free.clone(), 0));
            }
        }
        self.listed_ranges().for_each(|range| left.set(range, 0));
        assert_eq!(left.within(0..u64::MAX).find(|run| run.1 != 0), None);
    }

    pub(super) fn compact(&mut self) {
        let result = self.call(Pool::compact);
        if !self.compact {
            return assert!(matches!(result, Err(Error::InvalidArgument(_))));
        }
        assert_eq!((result, self.pool.stats().cached_bytes), (Ok(()), 0));
        self.follow_slides();
        if !self.holds_all_its_pages() || self.has_evictable_bytes() {
            return;
        }
        let sliding = self.rentals.iter().filter(|rental| self.can_slide(rental));
        let sliding: Vec<_> = sliding.flat_map(|rental| &rental.stretches).collect();
        let used = self.used_ranges();
        for heap in self.heap_ranges() {
            // Only a block that cannot move may keep two holes apart.
            let (mut end, mut holes) = (heap.start, 0);
            let inside = used.iter().filter(|range| heap.contains(&range.start));
            for range in inside.chain([&(heap.end..heap.end)]) {
                holes += u32::from(range.start > end);
                assert!(holes <= 1, "a second hole at {end}");
                end = range.end;
                holes *= u32::from(sliding.contains(&range));
            }
        }
    }
}
