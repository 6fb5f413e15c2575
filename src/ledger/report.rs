//! The accounts, as callers see them.

use super::{Ledger, SessionId};
use crate::{Memory, blocks::to_bytes};

/// A pool's accounts. `used_bytes + cached_bytes + mapped_bytes + free_bytes` is always
/// `capacity_bytes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "js",
    derive(serde::Serialize),
    serde(rename_all = "camelCase")
)]
#[non_exhaustive]
pub struct Stats {
    /// Bytes rented now, as requested. A workspace counts its whole pages.
    pub live_bytes: u64,
    /// The most that `live_bytes` has been.
    pub peak_live_bytes: u64,
    /// Rentals now. A region or binding counts once.
    pub live_count: u64,
    /// Bytes rented now, with padding and guards.
    pub used_bytes: u64,
    /// Released workspaces, kept for the next one of their size.
    pub cached_bytes: u64,
    /// Holes and the free tail.
    pub free_bytes: u64,
    /// All the heap that the pool holds.
    pub capacity_bytes: u64,
    /// The largest hole, or the free tail.
    pub largest_free_bytes: u64,
    /// Heap that was ever handed out: what can have become resident.
    pub high_water_bytes: u64,
    /// Open sessions, not counting the root.
    pub session_count: u64,
    /// How often the pool grew its memory.
    pub grow_count: u64,
    /// Bytes that were copied to join holes.
    pub moved_bytes: u64,
    /// Mapped bytes that are resident, pinned or not. They are neither live nor used.
    pub mapped_bytes: u64,
    /// Mapped bytes that have been read from files so far.
    pub read_bytes: u64,
}

/// One session's accounts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "js",
    derive(serde::Serialize),
    serde(rename_all = "camelCase")
)]
#[non_exhaustive]
pub struct SessionStats {
    /// Bytes that it owns, as requested.
    pub live_bytes: u64,
    /// The most that `live_bytes` has been.
    pub peak_live_bytes: u64,
    /// Rentals that it owns.
    pub live_count: u64,
    /// Its rentals with padding and guards. Its budget is charged these and `mapped_bytes`.
    pub used_bytes: u64,
    /// Its mapped bytes that are resident, pinned or not.
    pub mapped_bytes: u64,
    /// Its mapped bytes that have been read from files so far.
    pub read_bytes: u64,
}

impl<M: Memory> Ledger<M> {
    /// The granules that cannot be reclaimed: rentals, and mapped bytes that are pinned.
    pub(super) fn used_size(&self) -> u32 {
        self.heap.capacity() - self.heap.free_size() - self.cache.size - self.evictable_size()
    }

    /// What is left under the pool's limit, wherever it lies.
    pub(super) fn room_bytes(&self) -> u64 {
        to_bytes(self.heap.max_size() - self.used_size())
    }

    pub(crate) fn stats(&self) -> Stats {
        let mapped = self.mapped_bytes(None);
        Stats {
            live_bytes: self.live.bytes(),
            peak_live_bytes: self.live.peak_bytes(),
            live_count: self.live.count().into(),
            used_bytes: to_bytes(self.used_size()) - mapped.pinned,
            cached_bytes: to_bytes(self.cache.size),
            free_bytes: to_bytes(self.heap.free_size()),
            capacity_bytes: to_bytes(self.heap.capacity()),
            largest_free_bytes: self.largest_free_bytes(),
            high_water_bytes: to_bytes(self.heap.high_water()),
            session_count: self.sessions.open_count().into(),
            grow_count: self.heap.grow_count(),
            moved_bytes: self.moved_bytes,
            mapped_bytes: mapped.resident,
            read_bytes: mapped.read,
        }
    }

    pub(crate) fn session_stats(&self, session: SessionId) -> SessionStats {
        let owner = &self.sessions.0[session];
        let mapped = self.mapped_bytes(Some(session));
        SessionStats {
            live_bytes: owner.live.bytes(),
            peak_live_bytes: owner.live.peak_bytes(),
            live_count: owner.live.count().into(),
            used_bytes: owner.used_bytes - mapped.pinned,
            mapped_bytes: mapped.resident,
            read_bytes: mapped.read,
        }
    }
}
