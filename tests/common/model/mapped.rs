//! Mapped bytes. The model does not predict what is evicted: it checks that there was a reason,
//! and that whatever is said to be resident holds the file's bytes when it is pinned.

use std::ops::Range;

use tensorheap::{Error, Limit, Mapped, MappedPin, ReadError, Session};

use super::{
    super::{
        allocator::{rationed, take_refusal},
        script::{Op, Pick, Size},
    },
    MAX_HEAP_BYTES, Model, len, pick,
    renting::{Demand, block_bytes},
};

/// What [`Op::WriteMapped`] writes.
const WRITTEN: u32 = 7;

/// `debug` reads all the bytes at every unpin.
const MAX_DEBUG_BYTES: u64 = 1 << 14;

pub struct Mapping {
    handle: Mapped,
    whole: Mapped,
    /// `None` once it has ended.
    pub session: Option<Session>,
    /// Stands for its bytes in the file.
    tag: u32,
    is_resident: bool,
    is_written: bool,
    pins: Vec<MappedPin>,
    /// Right while it is pinned.
    block: Range<u64>,
}

#[derive(Default)]
pub struct Files {
    mappings: Vec<Mapping>,
    read_bytes: u64,
    peak_pinned_bytes: u64,
    pub were_read: bool,
}

impl Mapping {
    fn bytes(&self) -> u64 {
        len(&self.handle.file_range())
    }

    fn data(&self) -> Range<u64> {
        self.block.start..self.block.start + self.bytes()
    }

    fn has_block(&self) -> bool {
        self.is_resident || !self.pins.is_empty()
    }
}

impl Model {
    pub(super) fn map(&mut self, owner: Pick, size: Size, count: u8) -> Option<()> {
        let session = self.session(owner);
        for index in 0..=u64::from(count % 8) {
            let bytes = self.bytes(size) >> (index % 3);
            let bytes = bytes
                % if self.debug {
                    MAX_DEBUG_BYTES
                } else {
                    u64::MAX
                };
            let result = self.call(|pool| pool.map(session, index << 33..(index << 33) + bytes));
            let handle = self.unless_starved(result)?;
            self.add_mapping(handle, handle, session);
        }
        assert_eq!(self.pool.stats(), self.before.0);
        Some(())
    }

    pub(super) fn map_part(&mut self, which: Pick, start: Size, size: Size) -> Option<()> {
        let of = &self.files.mappings[self.pick_mapping(which)?];
        let (mapped, whole, session, bytes) = (of.handle, of.whole, of.session?, of.bytes());
        let outside = self.pool.map_part(mapped, 0..bytes + 1);
        assert!(matches!(outside, Err(Error::InvalidArgument(_))));
        let start = self.bytes(start) % (bytes + 1);
        let end = start + self.bytes(size).min(bytes - start);
        let result = self.call(|pool| pool.map_part(mapped, start..end));
        let part = self.unless_starved(result)?;
        let offset = mapped.file_range().start;
        assert_eq!(part.file_range(), offset + start..offset + end);
        let is_same = |it: &&Mapping| {
            it.session.is_some() && it.whole == whole && it.handle.file_range() == part.file_range()
        };
        match self.files.mappings.iter().find(is_same) {
            Some(known) => assert_eq!(known.handle, part),
            None => self.add_mapping(part, whole, session),
        }
        Some(())
    }

    fn unless_starved<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        if let Err(error) = result {
            assert!(matches!(error, Error::OutOfMemory(it) if it.limit == Limit::Bookkeeping));
            assert!(take_refusal(), "the bookkeeping had room");
            self.tally.bookkeeping_refusals += 1;
        }
        result.ok()
    }

    fn add_mapping(&mut self, handle: Mapped, whole: Mapped, session: Session) {
        self.last_tag += 1;
        self.files.mappings.push(Mapping {
            handle,
            whole,
            session: Some(session),
            tag: self.last_tag,
            is_resident: false,
            is_written: false,
            pins: Vec::new(),
            block: 0..0,
        });
    }

    fn pick_mapping(&self, which: Pick) -> Option<usize> {
        let mappings = &self.files.mappings;
        pick(
            (0..mappings.len()).filter(|&at| mappings[at].session.is_some()),
            which,
        )
    }

    fn pick_pinned(&self, which: Pick) -> Option<usize> {
        let mappings = &self.files.mappings;
        pick(
            (0..mappings.len()).filter(|&at| !mappings[at].pins.is_empty()),
            which,
        )
    }

    pub(super) fn unmap(&mut self, which: Pick) -> Option<()> {
        let handle = self.files.mappings[self.pick_mapping(which)?].handle;
        self.call(|pool| pool.unmap(handle)).unwrap();
        self.end_mappings(|it| it.handle == handle || it.whole == handle);
        Some(())
    }

    /// Pinned bytes leave their session, and take their part of its reservation with them.
    pub(super) fn end_mappings(&mut self, has_ended: impl Fn(&Mapping) -> bool) {
        let unspent: Vec<_> =
            (self.accounts.iter().map(|a| self.unspent_bytes(a.session))).collect();
        for mapping in self.files.mappings.iter_mut().filter(|it| has_ended(it)) {
            mapping.session = None;
            mapping.is_resident &= !mapping.pins.is_empty();
        }
        for (at, before) in unspent.into_iter().enumerate() {
            self.accounts[at].reserve_bytes -=
                self.unspent_bytes(self.accounts[at].session) - before;
        }
    }

    pub(super) fn pin_mapped(&mut self, which: Pick, read_fails: bool) -> Option<()> {
        let index = self.pick_mapping(which)?;
        let mapping = &self.files.mappings[index];
        let (handle, tag, bytes) = (mapping.handle, mapping.tag, mapping.bytes());
        let (was_resident, was_pinned) = (mapping.is_resident, !mapping.pins.is_empty());
        let demand = Demand {
            session: mapping.session?,
            requested_bytes: bytes,
            block_bytes: block_bytes(bytes, false),
            alignment: 64,
            paid_bytes: block_bytes(bytes, false) * u64::from(was_pinned),
        };
        let mut was_read = false;
        let result = self.call(|pool| {
            pool.pin_mapped_with(handle, |memory, target| {
                was_read = true;
                if read_fails {
                    return Err(ReadError::Read(()));
                }
                rationed(&mut None, || memory.contents.set(target, tag));
                Ok(())
            })
        });
        self.files.were_read |= was_read;
        let pin = match result {
            Ok(pin) => self.judge(&demand, Ok(pin)),
            Err(ReadError::Pool(error)) => self.judge(&demand, Err(error)),
            Err(ReadError::Read(())) => None,
        }?;
        assert_eq!(was_read, !was_resident);
        self.files.read_bytes += bytes * u64::from(was_read);
        let start = self.pool.range(&pin).unwrap().start;
        let mapping = &mut self.files.mappings[index];
        assert!(start.is_multiple_of(64) && (!was_pinned || start == mapping.block.start));
        mapping.block = start..start + demand.block_bytes;
        mapping.is_written &= !was_read;
        mapping.is_resident = true;
        mapping.pins.push(pin);
        self.files.peak_pinned_bytes = self.files.peak_pinned_bytes.max(self.pinned_bytes(None));
        Some(())
    }

    pub(super) fn unpin_mapped(&mut self, which: Pick) -> Option<()> {
        self.unpin_at(self.pick_pinned(which)?);
        Some(())
    }

    fn unpin_at(&mut self, index: usize) {
        let pin = self.files.mappings[index].pins.pop().unwrap();
        let result = self.call(|pool| pool.unpin_mapped(pin));
        let mapping = &mut self.files.mappings[index];
        let is_reported = mapping.is_written && mapping.is_resident;
        assert_eq!(
            result.err(),
            is_reported.then_some(Error::MappedBytesWritten)
        );
        self.tally.writes_reported += u32::from(is_reported);
        mapping.is_resident &=
            !is_reported && (mapping.session.is_some() || !mapping.pins.is_empty());
    }

    pub(super) fn use_mapped(&mut self, first: Pick, count: u8) {
        for which in (0..count % 16).map(|step| first.wrapping_add(step)) {
            let Some(index) = self.pick_mapping(which) else {
                return;
            };
            let (pin_count, read_fails) = (self.files.mappings[index].pins.len(), false);
            self.step(&Op::PinMapped { which, read_fails });
            if self.files.mappings[index].pins.len() > pin_count {
                self.unpin_at(index);
            }
        }
        self.before.0 = self.pool.stats();
    }

    pub(super) fn write_mapped(&mut self, which: Pick) -> Option<()> {
        let index = self.pick_pinned(which).filter(|_| self.debug)?;
        let mapping = &mut self.files.mappings[index];
        let offset = mapping.block.start + u64::from(which).checked_rem(mapping.bytes())?;
        mapping.is_written = true;
        (self.pool.memory_mut().contents).set(offset..offset + 1, WRITTEN);
        Some(())
    }

    /// Those of a session, or all.
    pub(super) fn pinned_blocks(
        &self,
        session: Option<Session>,
    ) -> impl Iterator<Item = &Range<u64>> {
        (self.files.mappings.iter())
            .filter(move |it| !it.pins.is_empty() && (session.is_none() || it.session == session))
            .map(|it| &it.block)
    }

    pub(super) fn pinned_bytes(&self, session: Option<Session>) -> u64 {
        self.pinned_blocks(session).map(len).sum()
    }

    /// No reservation need leave more than this for the pins to come.
    pub(super) fn most_kept_for_pins(&self) -> u64 {
        let live = self.files.mappings.iter().filter(|it| it.session.is_some());
        let mapped_bytes: u64 = live.map(|it| it.bytes().max(1)).sum();
        (self.files.peak_pinned_bytes).max(mapped_bytes.min(self.max_bytes / 8))
    }

    pub(super) fn has_mapped_pins(&self) -> bool {
        self.pinned_bytes(None) > 0
    }

    pub(super) fn has_evictable_bytes(&self) -> bool {
        self.pool.stats().mapped_bytes > self.pinned_bytes(None)
    }

    /// Whether a mapping's block may hold this value.
    pub(super) fn is_mapped_value(&self, value: u32) -> bool {
        let holds = |it: &Mapping| it.tag == value || it.is_written && value == WRITTEN;
        (self.files.mappings.iter()).any(|it| it.has_block() && holds(it))
    }

    pub(super) fn expect_all_evicted(&mut self) {
        for mapping in &mut self.files.mappings {
            mapping.is_resident &= !mapping.pins.is_empty();
        }
    }

    pub(super) fn audit_mappings(&mut self) {
        let (stats, memory) = (self.pool.stats(), self.pool.memory());
        let is_pool_limited = !self.can_grow
            || self.max_bytes < u64::MAX
            || memory.refusals > 0
            || memory.pages * tensorheap::MEMORY_PAGE_BYTES > MAX_HEAP_BYTES / 4;
        for mapping in &mut self.files.mappings {
            let is_resident = self.pool.is_resident(mapping.handle);
            if mapping.session.is_none() {
                assert_eq!(is_resident, Err(Error::UseAfterRelease));
            } else if is_resident != Ok(mapping.is_resident) {
                let account = self
                    .accounts
                    .iter()
                    .find(|a| Some(a.session) == mapping.session);
                assert!(mapping.is_resident && mapping.pins.is_empty());
                assert!(
                    is_pool_limited || account.unwrap().max_bytes < u64::MAX,
                    "there was room"
                );
                mapping.is_resident = false;
                self.tally.evictions += 1;
            }
            for pin in &mapping.pins {
                assert_eq!(self.pool.range(pin), Ok(mapping.data()));
                assert!(mapping.is_written || memory.contents.holds(mapping.data(), mapping.tag));
            }
        }
        let resident_bytes = |session: Option<Session>| -> u64 {
            (self.files.mappings.iter())
                .filter(|it| it.has_block() && (session.is_none() || it.session == session))
                .map(|it| block_bytes(it.bytes(), false))
                .sum()
        };
        assert_eq!(stats.mapped_bytes, resident_bytes(None));
        assert_eq!(stats.read_bytes, self.files.read_bytes);
        for account in &self.accounts {
            let own = self.pool.session_stats(account.session).unwrap();
            assert_eq!(own.mapped_bytes, resident_bytes(Some(account.session)));
        }
    }
}
