use core::fmt;

/// Why a call on a [`Pool`](crate::Pool) failed. Except for [`Error::GuardCorrupted`], no live
/// rental has changed. Mapped bytes may have been evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The call can never succeed as it was made. The text says why.
    InvalidArgument(&'static str),
    /// The same call may succeed after a release.
    OutOfMemory(Shortage),
    /// The rental was released, or its region was reset.
    UseAfterRelease,
    /// The session was closed.
    SessionClosed,
    /// The handle or session belongs to another pool.
    WrongPool,
    /// The address is not that of a live `malloc`.
    UnknownPointer,
    /// Something wrote outside a guarded rental. The release has been carried out all the same.
    GuardCorrupted(Damage),
    /// Something wrote to mapped bytes, in a pool with `debug`. The pin has ended all the same, and
    /// the next one reads them again.
    MappedBytesWritten,
}

/// The figures behind an [`Error::OutOfMemory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shortage {
    /// What had no room. The figures below are those of that pool, session or region.
    pub limit: Limit,
    /// The size that was asked for.
    pub requested_bytes: u64,
    /// What was live.
    pub live_bytes: u64,
    /// The largest hole.
    pub largest_free_bytes: u64,
    /// The most that it may hold.
    pub max_bytes: u64,
}

/// What a request ran into.
#[cfg_attr(
    all(feature = "js", target_arch = "wasm32"),
    wasm_bindgen::prelude::wasm_bindgen
)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// The pool's limit, or a memory that would not grow.
    Pool,
    /// The session's budget.
    Session,
    /// The other end of the region.
    Region,
    /// [`MAX_RENTALS`](crate::MAX_RENTALS) are live.
    Rentals,
    /// [`MAX_SESSIONS`](crate::MAX_SESSIONS) are open.
    Sessions,
    /// The global allocator, which holds the pool's records, is full.
    Bookkeeping,
    /// The room that is left has been set aside for other sessions.
    Reserved,
}

/// The first damaged byte of a guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// Where the rental's data started in the memory.
    pub rental_offset: u64,
    /// The size of that data.
    pub rental_bytes: u64,
    /// The damaged byte, counted from the data's start: negative in the guard before the data.
    pub offset: i64,
    pub(crate) id: u32,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidArgument(why) => f.write_str(why),
            Self::OutOfMemory(s) => {
                let cause = match s.limit {
                    Limit::Pool => "the pool is at its limit, or its memory would not grow",
                    Limit::Session => "the session's budget has no room",
                    Limit::Region => "the region has no room",
                    Limit::Rentals => "too many rentals are live",
                    Limit::Sessions => "too many sessions are open",
                    Limit::Bookkeeping => "the bookkeeping has no room",
                    Limit::Reserved => "the pool's room is reserved for other sessions",
                };
                write!(
                    f,
                    "{cause}: {} bytes requested (padding and guards come on top), {} live, largest hole {}, limit {}",
                    s.requested_bytes, s.live_bytes, s.largest_free_bytes, s.max_bytes
                )
            }
            Self::UseAfterRelease => f.write_str("the rental was released"),
            Self::SessionClosed => f.write_str("the session was closed"),
            Self::WrongPool => f.write_str("the handle belongs to another pool"),
            Self::UnknownPointer => f.write_str("the address is not that of a live malloc"),
            Self::MappedBytesWritten => {
                f.write_str("mapped bytes are read-only, but were written to")
            }
            Self::GuardCorrupted(d) => write!(
                f,
                "the guard {} the {}-byte rental at {} was overwritten at offset {}",
                if d.offset < 0 { "before" } else { "after" },
                d.rental_bytes,
                d.rental_offset,
                d.offset
            ),
        }
    }
}

impl core::error::Error for Error {}
