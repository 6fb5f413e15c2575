//! The Rust API: checks handles, and lends slices.

mod access;
mod containers;
mod handles;
mod mapped;
mod shared;
mod sharing;

use core::{
    fmt,
    sync::atomic::{AtomicU64, Ordering},
};

pub use handles::{Handle, Pinned, Session, Span};
pub use mapped::{Mapped, MappedPin, ReadError};
pub use shared::SharedPool;

use crate::{
    Error, Memory, PoolOptions, RentOptions, SessionStats, Stats,
    blocks::{Id, NIL, to_bytes},
    ledger::{Kind, Ledger, ROOT, SessionId, granule_at},
};

static POOLS_MADE: AtomicU64 = AtomicU64::new(0);

/// One heap in a [`Memory`], rented out in 64-byte-aligned blocks and released by session.
///
/// A pool holds at most [`MAX_RENTALS`](crate::MAX_RENTALS) rentals, as many mappings, and
/// [`MAX_SESSIONS`](crate::MAX_SESSIONS) sessions, in the first 64 GiB of its memory.
pub struct Pool<M> {
    /// Tells this pool's handles from those of others.
    stamp: u64,
    ledger: Ledger<M>,
    parts: mapped::Parts,
}

impl<M: Memory> Pool<M> {
    /// A pool over `memory`.
    pub fn new(memory: M, options: PoolOptions) -> Result<Self, Error> {
        Ok(Self {
            ledger: Ledger::new(memory, options)?,
            parts: mapped::Parts::default(),
            stamp: POOLS_MADE.fetch_add(1, Ordering::Relaxed),
        })
    }

    /// The memory that offsets refer to.
    pub fn memory(&self) -> &M {
        self.ledger.memory()
    }

    /// The same, for reaching `malloc` blocks, or for growing pages of your own.
    pub fn memory_mut(&mut self) -> &mut M {
        self.ledger.memory_mut()
    }

    /// Ends the pool, and gives the memory back with all the pages that it grew.
    pub fn into_memory(self) -> M {
        self.ledger.into_memory()
    }

    /// The session that is always open, for weights and kept results.
    pub fn root(&self) -> Session {
        self.session(ROOT)
    }

    /// A new session, whose rentals may take `max_bytes` with their padding and guards.
    pub fn open_session(&mut self, max_bytes: Option<u64>) -> Result<Session, Error> {
        let id = self.ledger.open_session(max_bytes)?;
        Ok(self.session(id))
    }

    /// A new session with `reserve_bytes` set aside for it, which other sessions cannot take. It
    /// may rent more, up to `max_bytes`, from what nobody has reserved.
    ///
    /// It does not wait: on [`Limit::Reserved`](crate::Limit::Reserved) or
    /// [`Limit::Pool`](crate::Limit::Pool), try again after a release.
    pub fn admit(&mut self, reserve_bytes: u64, max_bytes: Option<u64>) -> Result<Session, Error> {
        let id = (self.ledger).open_reserved_session(reserve_bytes, max_bytes)?;
        Ok(self.session(id))
    }

    /// Releases all that the session owns, whatever the reference counts, in time proportional to
    /// their number.
    pub fn close_session(&mut self, session: Session) -> Result<(), Error> {
        match self.open(session)? {
            ROOT => Err(Error::InvalidArgument("the root session cannot be closed")),
            id => self.ledger.close_session(id),
        }
    }

    /// An uninitialised tensor, with a reference count of 1.
    #[inline]
    pub fn rent(&mut self, session: Session, bytes: u64) -> Result<Handle, Error> {
        let id = self.rent_plain::<{ Kind::Tensor as u8 }>(session, bytes)?;
        Ok(self.handle(id))
    }

    /// Like [`Self::rent`], with options.
    pub fn rent_with(
        &mut self,
        session: Session,
        bytes: u64,
        options: RentOptions,
    ) -> Result<Handle, Error> {
        let id = self
            .ledger
            .rent(self.open(session)?, Kind::Tensor, bytes, options)?;
        Ok(self.handle(id))
    }

    /// Scratch space of whole 4096-byte pages, one at least, which are cached when released.
    #[inline]
    pub fn workspace(&mut self, session: Session, bytes: u64) -> Result<Handle, Error> {
        let id = self.rent_plain::<{ Kind::Workspace as u8 }>(session, bytes)?;
        Ok(self.handle(id))
    }

    /// Like [`Self::workspace`], with options.
    pub fn workspace_with(
        &mut self,
        session: Session,
        bytes: u64,
        options: RentOptions,
    ) -> Result<Handle, Error> {
        let id = self
            .ledger
            .rent(self.open(session)?, Kind::Workspace, bytes, options)?;
        Ok(self.handle(id))
    }

    /// A bare offset, unique and never 0. It never moves.
    #[inline]
    pub fn malloc(&mut self, session: Session, bytes: u64) -> Result<u64, Error> {
        let id = self.rent_plain::<{ Kind::Malloc as u8 }>(session, bytes)?;
        Ok(to_bytes(self.ledger.malloc_granule(id)))
    }

    /// Like [`Self::malloc`], with options.
    pub fn malloc_with(
        &mut self,
        session: Session,
        bytes: u64,
        options: RentOptions,
    ) -> Result<u64, Error> {
        let id = self
            .ledger
            .rent(self.open(session)?, Kind::Malloc, bytes, options)?;
        Ok(to_bytes(self.ledger.malloc_granule(id)))
    }

    /// Releases what [`Self::malloc`] gave, and ignores 0. A stale offset that has been handed out
    /// again cannot be detected.
    #[inline]
    pub fn free(&mut self, offset: u64) -> Result<(), Error> {
        if granule_at(offset).is_some_and(|key| self.ledger.free_quickly(key)) {
            return Ok(());
        }
        self.ledger.free(offset)
    }

    /// Whether [`Self::free`] would release something at `offset`.
    pub fn owns(&self, offset: u64) -> bool {
        self.ledger.owns(offset)
    }

    /// The number of references to the rental.
    pub fn ref_count(&self, handle: Handle) -> Result<u32, Error> {
        Ok(self.ledger.ref_count(self.live(handle)?))
    }

    /// Adds a reference, and returns the new count.
    pub fn retain(&mut self, handle: Handle) -> Result<u32, Error> {
        self.ledger.retain(self.live(handle)?, 1)
    }

    /// Drops a reference, and returns the count that is left. At 0 the rental is freed.
    #[inline]
    pub fn release(&mut self, handle: Handle) -> Result<u32, Error> {
        let id = self.live(handle)?;
        if self.ledger.release_quickly(id) {
            return Ok(0);
        }
        self.ledger.release(id, 1)
    }

    /// Sets the count, say to a tensor's number of readers. 0 frees the rental.
    pub fn set_ref_count(&mut self, handle: Handle, count: u32) -> Result<(), Error> {
        self.ledger.set_ref_count(self.live(handle)?, count)
    }

    /// Gives the rental to another session. This is how a result outlives its request. It must fit
    /// that session's budget, and its bytes stay where they are.
    pub fn move_to(&mut self, handle: Handle, session: Session) -> Result<(), Error> {
        self.ledger.move_to(self.live(handle)?, self.open(session)?)
    }

    /// Like [`Self::move_to`], for what [`Self::malloc`] gave. The block stays at `offset`.
    pub fn move_malloc(&mut self, offset: u64, session: Session) -> Result<(), Error> {
        (self.ledger).move_to(self.ledger.malloc_at(offset)?, self.open(session)?)
    }

    /// Changes a tensor's size, in place where it can, and keeps its leading bytes and its handle.
    /// Its offset may change.
    /// The bytes that it adds are zeros.
    pub fn resize(&mut self, handle: Handle, bytes: u64) -> Result<(), Error> {
        self.ledger.resize(self.live(handle)?, bytes)
    }

    /// The pool's accounts.
    pub fn stats(&self) -> Stats {
        self.ledger.stats()
    }

    /// One session's accounts.
    pub fn session_stats(&self, session: Session) -> Result<SessionStats, Error> {
        Ok(self.ledger.session_stats(self.open(session)?))
    }

    /// Gives cached workspaces back to the heap, and evicts all mapped bytes that are not pinned.
    pub fn trim(&mut self) {
        self.ledger.reclaim_all();
    }

    /// Zeroes every byte that was once handed out and holds no rental's data now. Inside a region
    /// that is only the room between the two ends, and inside a binding's blocks nothing.
    pub fn clear_idle(&mut self) {
        self.ledger.clear_idle();
    }

    /// Closes the holes now, in a pool made with [`PoolOptions::compact`].
    pub fn compact(&mut self) -> Result<(), Error> {
        self.ledger.compact()
    }

    #[inline(always)]
    fn rent_plain<const KIND: u8>(&mut self, session: Session, bytes: u64) -> Result<Id, Error> {
        let session = self.open(session)?;
        match u32::try_from(bytes).map_or(NIL, |bytes| {
            self.ledger.rent_quickly::<KIND>(session, bytes)
        }) {
            NIL => self.ledger.rent(
                session,
                Kind::ALL[KIND as usize],
                bytes,
                RentOptions::default(),
            ),
            id => Ok(id),
        }
    }

    fn session(&self, id: SessionId) -> Session {
        Session {
            pool: self.stamp,
            serial: self.ledger.session_serial(id).unwrap_or(0),
            id,
        }
    }

    #[inline(always)]
    fn handle(&self, id: Id) -> Handle {
        Handle {
            pool: self.stamp,
            serial: self.ledger.serial_of(id).unwrap_or(0),
            id,
        }
    }

    #[inline(always)]
    fn open(&self, session: Session) -> Result<SessionId, Error> {
        if session.pool != self.stamp {
            return Err(Error::WrongPool);
        }
        let is_open = self.ledger.session_serial(session.id) == Some(session.serial);
        is_open.then_some(session.id).ok_or(Error::SessionClosed)
    }

    #[inline(always)]
    fn live(&self, handle: Handle) -> Result<Id, Error> {
        if handle.pool != self.stamp {
            return Err(Error::WrongPool);
        }
        let is_live = self.ledger.serial_of(handle.id) == Some(handle.serial);
        is_live.then_some(handle.id).ok_or(Error::UseAfterRelease)
    }
}

impl<M: Memory> fmt::Debug for Pool<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.stats()).finish()
    }
}
