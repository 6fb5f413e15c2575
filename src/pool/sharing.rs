//! Bytes that several sessions hold: shares, and paged caches with their forks.

use super::{Handle, Pool, Session, Span, handles::Place};
use crate::{Error, Memory, PagedOptions};

impl<M: Memory> Pool<M> {
    /// A handle in `session` to the same bytes, which live until every holder has let go.
    ///
    /// They stay charged to the session that rented them for as long as it holds them, and then to
    /// the root. Sharing a static item or a buffer keeps its whole region or binding.
    pub fn share(&mut self, session: Session, span: impl Into<Span>) -> Result<Handle, Error> {
        let span = span.into();
        let (range, session) = (self.range(span)?, self.open(session)?);
        if matches!(span.place, Place::Inside { epoch: Some(_), .. }) {
            return Err(Error::InvalidArgument(
                "a dynamic item ends at a reset, so it cannot be shared",
            ));
        }
        let id = self.ledger.share(session, span.owner.id, range)?;
        Ok(self.handle(id))
    }

    /// An empty cache of rows of `row_bytes`, kept in pages that never move.
    ///
    /// The handle's own bytes are the page table: each page's offset, as a little-endian `u64`.
    /// It starts at [`Self::first_row`], and may move at an append or a drop.
    pub fn paged(
        &mut self,
        session: Session,
        row_bytes: u64,
        options: PagedOptions,
    ) -> Result<Handle, Error> {
        let (session, entry_bytes) = (self.open(session)?, size_of::<u64>() as u8);
        let id = (self.ledger).rent_paged(session, row_bytes, entry_bytes, options, |_| {})?;
        Ok(self.handle(id))
    }

    /// Adds `count` rows of zeros, or none, and returns the index of the first.
    ///
    /// If the last page is partly filled and another cache holds it too, this one first takes a
    /// copy of it. No other row ever moves.
    #[inline]
    pub fn append(&mut self, cache: Handle, count: u64) -> Result<u64, Error> {
        let id = self.live(cache)?;
        let first = self.ledger.rows(id)?.end;
        if !self.ledger.append_quickly(id, count) {
            self.ledger.append(id, count, |_| {})?;
        }
        Ok(first)
    }

    /// The number of rows in the cache, with those that were dropped.
    pub fn row_count(&self, cache: Handle) -> Result<u64, Error> {
        Ok(self.ledger.rows(self.live(cache)?)?.end)
    }

    /// The first row that has not been dropped. It starts the first page in the table.
    pub fn first_row(&self, cache: Handle) -> Result<u64, Error> {
        Ok(self.ledger.rows(self.live(cache)?)?.start)
    }

    /// Lets go of the pages that lie wholly before the row `index`, as for a sliding window. The
    /// other rows keep their indices and their places, and forks keep their pages.
    pub fn drop_before(&mut self, cache: Handle, index: u64) -> Result<(), Error> {
        self.ledger.drop_before(self.live(cache)?, index)
    }

    /// Row number `index`, wherever it is when the span is used. Pinning it pins the whole cache.
    pub fn row(&self, cache: Handle, index: u64) -> Result<Span, Error> {
        let row = Span {
            owner: cache,
            place: Place::Row(index),
        };
        self.range(row).map(|_| row)
    }

    /// Keeps the first `row_count` rows, and lets go of the pages beyond them. `row_count` cannot
    /// be less than [`Self::first_row`].
    pub fn truncate(&mut self, cache: Handle, row_count: u64) -> Result<(), Error> {
        self.ledger.truncate(self.live(cache)?, row_count)
    }

    /// A cache in `session` with the same rows, in the same pages. It outlives its origin. The
    /// pages are charged as by [`Self::share`].
    pub fn fork(&mut self, cache: Handle, session: Session) -> Result<Handle, Error> {
        let id = (self.ledger).fork(self.live(cache)?, self.open(session)?, |_| {})?;
        Ok(self.handle(id))
    }
}
