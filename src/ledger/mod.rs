//! Who holds which block: sessions, reference counts, and the kinds of rental that are carved from
//! the one heap.
//!
//! This layer speaks in bare ids. Its callers make sure that an id is that of a live rental or an
//! open session: [`Pool`](crate::Pool) by serial numbers, the JavaScript bindings by object
//! identity. Every operation checks and reserves all that it needs before it changes anything.

#[cfg(all(feature = "js", target_arch = "wasm32"))]
mod aimed;
mod binding;
mod compaction;
mod group;
mod guard;
mod holding;
mod idle;
#[cfg(all(feature = "js", target_arch = "wasm32"))]
mod listing;
mod mapped;
mod paged;
mod queue;
mod reclaim;
mod record;
mod region;
mod release;
mod rent;
mod report;
mod reservation;
mod resize;
mod session;
mod slab;
mod tables;
mod tally;
mod workspace;

use allocator_api2::alloc::Global;

#[cfg(all(feature = "js", target_arch = "wasm32"))]
pub(crate) use aimed::Move;
use compaction::Compaction;
use holding::Holds;
#[cfg(all(feature = "js", target_arch = "wasm32"))]
pub(crate) use listing::Block;
pub(crate) use mapped::MappingId;
use mapped::Mappings;
use queue::Queue;
#[cfg(all(feature = "js", target_arch = "wasm32"))]
pub(crate) use queue::{Ticket, Verdict};
pub(crate) use record::Kind;
use record::{Extra, Record};
pub(crate) use region::End;
pub(crate) use release::granule_at;
pub(crate) use rent::checked_alignment;
pub use report::{SessionStats, Stats};
use reservation::Reservations;
use session::Sessions;
pub(crate) use session::{ROOT, SessionId};
use slab::Slab;
use tally::Tally;
use workspace::WorkspaceCache;

use crate::{
    Damage, Error, Limit, Memory, PoolOptions, Shortage,
    blocks::{GRANULE_BYTES, Heap, Id, MAX_GRANULES, Need, NoRoom, to_bytes, to_granules},
};

/// The most rentals that may be live in one pool.
pub const MAX_RENTALS: u32 = 1 << 22;

/// The most sessions that may be open in one pool, beside its root.
pub const MAX_SESSIONS: u32 = 1 << 20;

pub(crate) struct Ledger<M> {
    heap: Heap<Record>,
    sessions: Sessions,
    /// Whether nothing watches rentals and no room is reserved, so that the fast paths apply.
    plain: bool,
    debug: bool,
    live: Tally,
    /// The last serial number given to a rental or a session. 2^64 are never used up.
    serial: u64,
    cache: WorkspaceCache,
    extras: Slab<Extra>,
    compaction: Option<Compaction>,
    holds: Holds,
    reservations: Reservations,
    mappings: Mappings,
    queue: Queue,
    moved_bytes: u64,
    /// The first damage found by the release under way.
    damage: Option<Damage>,
    /// Told of each rental whose bytes come back.
    observer: Option<fn(&M, Id)>,
    memory: M,
}

impl<M: Memory> Ledger<M> {
    pub(crate) fn new(memory: M, options: PoolOptions) -> Result<Self, Error> {
        let floor = |bytes: u64| (bytes / GRANULE_BYTES).min(MAX_GRANULES.into()) as u32;
        let max_bytes = options.max_bytes.unwrap_or(u64::MAX);
        if options.initial_bytes > max_bytes {
            return Err(Error::InvalidArgument("the initial size exceeds the limit"));
        }
        let no_bookkeeping = Error::OutOfMemory(Shortage {
            limit: Limit::Bookkeeping,
            requested_bytes: 0,
            live_bytes: 0,
            largest_free_bytes: 0,
            max_bytes: to_bytes(floor(max_bytes)),
        });
        let mut heap = Heap::new_in(Global, floor(max_bytes)).map_err(|_| no_bookkeeping)?;
        match (options.heap_base, options.heap_end) {
            (None, None) => {}
            (None, Some(_)) => return Err(Error::InvalidArgument("a heap end needs a heap base")),
            (Some(base), fixed_end) => {
                let end = fixed_end.unwrap_or(memory.size_bytes());
                if base > end || !memory.can_lend(base..end) {
                    return Err(Error::InvalidArgument(
                        "the heap must lie inside the memory",
                    ));
                }
                let start = floor(base.saturating_add(GRANULE_BYTES - 1));
                heap.start_with(start..floor(end).max(start), fixed_end.is_none());
            }
        }
        let mut ledger = Self {
            heap,
            sessions: Sessions::new().ok_or(no_bookkeeping)?,
            plain: !options.debug,
            debug: options.debug,
            live: Tally::default(),
            serial: 0,
            cache: WorkspaceCache::new(),
            extras: Slab::new(),
            compaction: options.compact.then(Compaction::default),
            holds: Holds::default(),
            reservations: Reservations::default(),
            mappings: Mappings::new(),
            queue: Queue::new(),
            moved_bytes: 0,
            damage: None,
            observer: None,
            memory,
        };
        ledger.grow_to(options.initial_bytes.min(to_bytes(floor(max_bytes))))?;
        Ok(ledger)
    }

    /// Grows the heap until it holds `bytes` in all.
    pub(crate) fn grow_to(&mut self, bytes: u64) -> Result<(), Error> {
        if bytes <= to_bytes(self.heap.capacity()) {
            return Ok(());
        }
        let size = to_granules(bytes).ok_or_else(|| self.shortage(Limit::Pool, bytes))?;
        let tail_size = self.heap.tail_limits()[0] - self.heap.touched_and_top().1;
        let need = Need::of(tail_size + size - self.heap.capacity());
        (self.heap.grow_tail(need, &mut self.memory)).map_err(|why| self.no_room(why, bytes))
    }

    pub(crate) fn memory(&self) -> &M {
        &self.memory
    }

    pub(crate) fn memory_mut(&mut self) -> &mut M {
        &mut self.memory
    }

    pub(crate) fn into_memory(self) -> M {
        self.memory
    }

    /// The serial number of the live rental `id`, if that is one.
    #[inline(always)]
    pub(crate) fn serial_of(&self, id: Id) -> Option<u64> {
        Some(self.heap.get(id)?.data.serial).filter(|&serial| serial != 0)
    }

    fn choose_paths(&mut self) {
        self.plain = !self.debug
            && self.observer.is_none()
            && self.reservations.bytes == 0
            && !self.mappings.watch_rentals();
    }

    fn notify_freed(&self, id: Id) {
        if let Some(observer) = self.observer {
            observer(&self.memory, id);
        }
    }

    fn no_room(&self, why: NoRoom, requested_bytes: u64) -> Error {
        let limit = match why {
            NoRoom::Heap => Limit::Pool,
            NoRoom::Bookkeeping => Limit::Bookkeeping,
        };
        self.shortage(limit, requested_bytes)
    }

    /// An out-of-memory error with the whole pool's figures.
    #[cold]
    pub(crate) fn shortage(&self, limit: Limit, requested_bytes: u64) -> Error {
        Error::OutOfMemory(Shortage {
            limit,
            requested_bytes,
            live_bytes: self.live.bytes(),
            largest_free_bytes: self.largest_free_bytes(),
            max_bytes: to_bytes(self.heap.max_size()),
        })
    }
}
