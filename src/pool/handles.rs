//! The values by which callers name what they hold. All are checked on every use.

use crate::{blocks::Id, ledger::SessionId};

/// An owner of rentals, from [`Pool::open_session`](crate::Pool::open_session) or
/// [`Pool::root`](crate::Pool::root).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Session {
    pub(super) pool: u64,
    pub(super) serial: u64,
    pub(super) id: SessionId,
}

/// A tensor, workspace, group member, region, binding, share or paged cache. Once that is released, the handle stays
/// dead however often its bytes are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    pub(super) pool: u64,
    pub(super) serial: u64,
    pub(super) id: Id,
}

/// Bytes that can be read: an item of a region, a buffer of a binding, a row of a paged cache, or,
/// converted from a [`Handle`] or a [`MappedPin`](crate::MappedPin), all of its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub(super) owner: Handle,
    pub(super) place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Whole,
    Row(u64),
    /// The owner is a mapping, which must be pinned.
    Mapped,
    /// Regions and bindings never move, so the offset stays right.
    Inside {
        offset: u64,
        bytes: u64,
        /// For a dynamic item, the region's epoch when it was made.
        epoch: Option<u64>,
    },
}

impl From<Handle> for Span {
    fn from(owner: Handle) -> Self {
        let place = Place::Whole;
        Self { owner, place }
    }
}

/// Keeps bytes in place and out of reuse until it is given to
/// [`Pool::unpin`](crate::Pool::unpin).
#[derive(Debug)]
#[must_use = "the bytes stay pinned until this is given to `Pool::unpin`"]
pub struct Pinned {
    pub(super) pool: u64,
    pub(super) id: Id,
    pub(super) offset: u64,
    pub(super) is_dynamic: bool,
}

impl Pinned {
    /// Where the pinned bytes start in the memory.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}
