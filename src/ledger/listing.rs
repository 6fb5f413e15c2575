//! What the JavaScript side needs for its snapshots, leak reports and recordings.

use core::ops::Range;

use super::{Kind, Ledger, SessionId, record::chain_from, session::LIMBO};
use crate::{
    Memory,
    blocks::{GRANULE_BYTES, Id, NIL, to_bytes},
};

/// One stretch of a rental.
pub(crate) struct Block {
    pub(crate) id: Id,
    /// `None` when only a pin holds it and its session has closed.
    pub(crate) session: Option<SessionId>,
    pub(crate) kind: Kind,
    pub(crate) stretch: Range<u64>,
    /// The rental's size, or the part of a binding's that lies in this stretch.
    pub(crate) bytes: u64,
    pub(crate) is_first: bool,
    pub(crate) ref_count: u32,
    pub(crate) alignment: u64,
    pub(crate) pinned: bool,
    pub(crate) guarded: bool,
    pub(crate) noted: bool,
}

/// A flag of [`Record`](super::record::Record): the JavaScript side keeps a label or a call site
/// under this id. Without it, what is kept there belongs to an earlier rental.
const NOTED: u8 = 1 << 7;

impl<M: Memory> Ledger<M> {
    pub(crate) fn blocks_of(&self, id: Id) -> impl Iterator<Item = Block> {
        let record = self.heap[id].data;
        let mut left_bytes = record.bytes;
        let mut share_of = move |data: Range<u64>| {
            let bytes = left_bytes.min((data.end - data.start).next_multiple_of(GRANULE_BYTES));
            left_bytes -= bytes;
            bytes
        };
        (self.stretches(id).enumerate()).map(move |(index, (stretch, data))| Block {
            id,
            session: Some(record.session).filter(|&session| session != LIMBO),
            kind: record.kind,
            stretch,
            bytes: match record.kind {
                Kind::Binding => share_of(data),
                _ => record.bytes,
            },
            is_first: index == 0,
            ref_count: (if record.serial == 0 { 0 } else { record.count })
                .saturating_add(self.holds.on(id)),
            alignment: match record.kind {
                Kind::Tensor | Kind::Workspace | Kind::Malloc => record.alignment_bytes(),
                _ => GRANULE_BYTES,
            },
            pinned: record.pins > 0,
            guarded: record.is_guarded(),
            noted: self.is_noted(id),
        })
    }

    /// A session's rentals, newest first. `None` gives those that have outlived their session.
    pub(crate) fn rentals_of(&self, session: Option<SessionId>) -> impl Iterator<Item = Id> {
        let owner = self.sessions.0.get(session.unwrap_or(LIMBO));
        chain_from(&self.heap, owner.map_or(NIL, |owner| owner.first))
    }

    /// Each stretch that is not rented, and whether it is cached.
    pub(crate) fn idle_ranges(&self) -> impl Iterator<Item = (Range<u64>, bool)> {
        let free = self.heap.free_ranges();
        let cached = self.cache.blocks(&self.heap);
        free.map(|(range, _)| (to_bytes(range.start)..to_bytes(range.end), false))
            .chain(cached.map(|id| (self.block_range(id), true)))
    }

    /// Where an unguarded rental with a block of its own starts, in granules.
    #[inline(always)]
    pub(crate) fn start_granule(&self, id: Id) -> u32 {
        self.heap[id].start()
    }

    /// What the pool's limit still lets it take from the memory.
    pub(crate) fn ungrown_bytes(&self) -> u64 {
        to_bytes(self.heap.max_size() - self.heap.capacity())
    }

    pub(crate) fn mark_noted(&mut self, id: Id) {
        self.heap[id].data.flags |= NOTED;
    }

    /// Right for a released rental too, until the next one is made.
    pub(crate) fn is_noted(&self, id: Id) -> bool {
        self.heap
            .get(id)
            .is_some_and(|node| node.data.flags & NOTED != 0)
    }

    /// Whether `id` is a live rental, or the block of a resident mapping.
    pub(crate) fn is_listable(&self, id: Id) -> bool {
        (self.heap.get(id)).is_some_and(|it| it.data.serial != 0 || it.data.kind == Kind::Mapped)
    }

    pub(crate) fn is_pinned(&self, id: Id) -> bool {
        self.heap.get(id).is_some_and(|node| node.data.pins > 0)
    }

    pub(crate) fn observe(&mut self, observer: Option<fn(&M, Id)>) {
        self.observer = observer;
        self.choose_paths();
    }
}
