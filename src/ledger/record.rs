//! What is known about one rental, and where its bytes are.

use core::ops::Range;

use super::{
    Ledger, MappingId, SessionId, binding::Binding, group::Extent, guard::GUARD_BYTES,
    holding::Share, paged::Paged, region::Region,
};
use crate::{
    Memory,
    blocks::{GRANULE_BYTES, Heap, Id, NIL, to_bytes},
};

/// The JavaScript side gets these names and numbers from the glue.
#[cfg_attr(
    all(feature = "js", target_arch = "wasm32"),
    wasm_bindgen::prelude::wasm_bindgen
)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Tensor = 0,
    Workspace = 1,
    Malloc = 2,
    Member = 3,
    Region = 4,
    Binding = 5,
    /// A page of a paged cache, or its table.
    Page = 6,
    /// A share or a paged cache, which has no bytes of its own.
    Holder = 7,
    /// The block of a resident mapping, which is no rental.
    Mapped = 8,
}

impl Kind {
    /// By number.
    pub(crate) const ALL: [Self; 6] = [
        Self::Tensor,
        Self::Workspace,
        Self::Malloc,
        Self::Member,
        Self::Region,
        Self::Binding,
    ];
}

/// Kept in the block's node, with which it fills one cache line.
#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    /// The data's size.
    pub(super) bytes: u64,
    /// Unique within the pool while the rental has live handles; 0 in every other node.
    pub(super) serial: u64,
    pub(super) session: SessionId,
    /// Neighbours in the session's list. `next` also chains cached workspaces.
    pub(super) previous: Id,
    pub(super) next: Id,
    /// References; in a piece of a group, the members that use it.
    pub(super) count: u32,
    /// [`Self::extra_index`], [`Self::mapping`] or [`Self::alignment_bytes`], by kind.
    extra: u32,
    pub(super) pins: u16,
    pub(super) kind: Kind,
    pub(super) flags: u8,
}

impl Record {
    /// The block is the data between two guards.
    pub(super) const GUARDED: u8 = 1;
    /// Damage was reported at the release, and is not to be reported again at the last unpin.
    pub(super) const REPORTED: u8 = 2;
    /// A share or a paged cache keeps the bytes alive.
    pub(super) const HELD: u8 = 4;
    /// It was waited for in the [queue](super::queue).
    pub(super) const GRANT: u8 = 32;
    /// In a grant: it went ahead of an arrival.
    pub(super) const PASSED: u8 = 64;
    /// In a page, which is never a grant: it is a page table.
    pub(super) const TABLE: u8 = 64;

    /// `extra` is an index in `extras`, a mapping, or else the base-2 logarithm of an alignment in granules.
    pub(super) fn new(kind: Kind, bytes: u64, extra: u32, guarded: bool) -> Self {
        Self {
            bytes,
            count: 1,
            extra,
            kind,
            flags: if guarded { Self::GUARDED } else { 0 },
            ..Self::default()
        }
    }

    /// Whether the rental has an [`Extra`].
    #[inline(always)]
    pub(super) fn has_extra(&self) -> bool {
        matches!(
            self.kind,
            Kind::Member | Kind::Region | Kind::Binding | Kind::Holder
        )
    }

    /// Where its [`Extra`] is in `extras`.
    #[inline(always)]
    pub(super) fn extra_index(&self) -> u32 {
        debug_assert!(self.has_extra());
        self.extra
    }

    /// The mapping whose block this is.
    pub(super) fn mapping(&self) -> MappingId {
        debug_assert_eq!(self.kind, Kind::Mapped);
        self.extra
    }

    /// What a rental without an [`Extra`] was aligned to. It is kept as a power of two of granules.
    pub(super) fn alignment_bytes(&self) -> u64 {
        debug_assert!(!self.has_extra());
        GRANULE_BYTES << self.extra
    }

    #[inline(always)]
    pub(super) fn is_guarded(&self) -> bool {
        self.flags & Self::GUARDED != 0
    }

    #[inline(always)]
    pub(super) fn is_held(&self) -> bool {
        self.flags & Self::HELD != 0
    }

    #[inline(always)]
    pub(super) fn lead_bytes(&self) -> u64 {
        if self.is_guarded() { GUARD_BYTES } else { 0 }
    }
}

/// Follows `next` from `first`.
pub(super) fn chain_from(heap: &Heap<Record>, first: Id) -> impl Iterator<Item = Id> {
    core::iter::successors(Some(first), |&id| Some(heap[id].data.next)).take_while(|&id| id != NIL)
}

/// What the rarer kinds of rental need beyond a [`Record`].
#[derive(Default)]
pub(super) enum Extra {
    #[default]
    Vacant,
    Member(Extent),
    Region(Region),
    Binding(Binding),
    Share(Share),
    Paged(Paged),
}

impl<M: Memory> Ledger<M> {
    pub(super) fn extra(&self, id: Id) -> &Extra {
        let record = &self.heap[id].data;
        match record.has_extra() {
            true => &self.extras[record.extra_index()],
            false => &Extra::Vacant,
        }
    }

    pub(crate) fn kind(&self, id: Id) -> Kind {
        self.heap[id].data.kind
    }

    pub(crate) fn len_bytes(&self, id: Id) -> u64 {
        self.heap[id].data.bytes
    }

    /// Where the data starts. A binding's data may lie in several places: see `binding`.
    #[inline(always)]
    pub(crate) fn offset(&self, id: Id) -> u64 {
        let node = &self.heap[id];
        if node.data.kind == Kind::Member
            && let Extra::Member(extent) = &self.extras[node.data.extra_index()]
        {
            return extent.data_offset;
        }
        if node.data.kind == Kind::Holder {
            return self.held_range(id).start;
        }
        to_bytes(node.start()) + node.data.lead_bytes()
    }

    /// The bytes that the rental's handle stands for.
    #[inline(always)]
    pub(crate) fn data_range(&self, id: Id) -> Range<u64> {
        if self.kind(id) == Kind::Holder {
            return self.held_range(id);
        }
        let offset = self.offset(id);
        offset..offset + self.len_bytes(id)
    }

    pub(super) fn block_range(&self, id: Id) -> Range<u64> {
        to_bytes(self.heap[id].start())..to_bytes(self.heap[id].end())
    }

    /// The rental's `index`th stretch of the heap, and the data within it. Only a binding can have
    /// more than one.
    fn stretch(&self, id: Id, index: usize) -> Option<(Range<u64>, Range<u64>)> {
        let data_of = |id| self.offset(id)..self.offset(id) + self.len_bytes(id);
        match self.extra(id) {
            Extra::Binding(binding) => {
                let block = binding.block(index)?;
                Some((self.block_range(block), data_of(block)))
            }
            _ if index > 0 => None,
            Extra::Member(extent) => Some((extent.range.clone(), data_of(id))),
            Extra::Region(region) => Some((self.block_range(id), region.range.clone())),
            Extra::Share(_) | Extra::Paged(_) => Some((0..0, 0..0)),
            Extra::Vacant => Some((self.block_range(id), data_of(id))),
        }
    }

    pub(super) fn stretches(&self, id: Id) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
        (0..).map_while(move |index| self.stretch(id, index))
    }

    /// Fills the ranges that `choose` picks from each stretch and its data.
    pub(super) fn fill_stretches<const N: usize>(
        &mut self,
        id: Id,
        byte: u8,
        choose: impl Fn(Range<u64>, Range<u64>) -> [Range<u64>; N],
    ) {
        let mut index = 0;
        while let Some((stretch, data)) = self.stretch(id, index) {
            for range in choose(stretch, data)
                .into_iter()
                .filter(|range| !range.is_empty())
            {
                self.memory.fill(range, byte);
            }
            index += 1;
        }
    }

    /// What the rental costs its session's budget.
    pub(super) fn charge_bytes(&self, id: Id) -> u64 {
        self.stretches(id)
            .map(|(stretch, _)| stretch.end - stretch.start)
            .sum()
    }
}
