//! Mapped bytes: ranges of a file that have a block only while there is room for one.
//!
//! A *mapping* is no rental. It is *resident* while it has a block, which the caller fills. While
//! that is pinned it is charged like a rental. Otherwise it counts as room, in the pool and in its
//! session, and whatever needs the room evicts it.

mod evict;
mod gaps;
mod growth;
mod lists;
mod order;
mod pins;
mod place;

use alloc::vec::Vec;
use core::ops::Range;

use super::{Ledger, MAX_RENTALS, SessionId, session::LIMBO, slab::Slab};
use crate::{
    Error, Limit, Memory,
    blocks::{Id, MAX_GRANULES, NIL, to_bytes},
};
pub(super) use evict::is_evictable;
use gaps::Gaps;
use growth::Role;
use lists::{Links, List, Thread};
use order::{Class, Order};
pub(super) use place::SPARE_NODES;

pub(crate) type MappingId = u32;

#[derive(Default)]
struct Mapping {
    serial: u64,
    /// False once it is released. The entry then stays until the last unpin.
    is_live: bool,
    session: SessionId,
    /// The mapping that it is a part of, and ends with.
    whole: Option<MappingId>,
    parts: List,
    bytes: u64,
    role: Role,
    /// [`NIL`] unless it is resident.
    block: Id,
    /// Whether the block holds the file's bytes. One that does not is always pinned.
    is_filled: bool,
    /// Of the filled block, in a pool with `debug`.
    checksum: u64,
    /// The clock at its last pin, or 0.
    last_use: u64,
    /// The pool's count of bytes read, at its last unpin.
    read_bytes_at_last_use: u64,
    /// While it is resident. It is never [`Class::Overdue`] or [`Class::Ahead`].
    class: Class,
    is_ahead: bool,
    /// Whether the present use shows that it is worth keeping.
    is_proven: bool,
    /// How often a rental has evicted it since a use last found it resident.
    displacements: u8,
    is_listed_as_edge: bool,
    links: Links,
}

impl Mapping {
    /// More than a heap can hold makes no difference to a sum, and could overflow it.
    fn counted_bytes(&self) -> u64 {
        self.bytes.clamp(1, to_bytes(MAX_GRANULES))
    }
}

/// What one session has mapped.
#[derive(Clone, Copy, Default)]
struct Tenant {
    /// Without the parts.
    mappings: List,
    declared_bytes: u64,
    order: Order,
    /// In granules.
    pinned_size: u32,
    read_bytes: u64,
    /// The clock at its first pin, or 0.
    first_use: u64,
}

pub(super) struct Mappings {
    table: Slab<Mapping>,
    /// By session, as far as any has mapped.
    tenants: Vec<Tenant>,
    order: Order,
    pinned_size: u32,
    /// The most that was pinned at a pin which no reservation covered.
    peak_pinned_size: u32,
    read_bytes: u64,
    /// What would be resident if only the sessions' budgets were in the way.
    wanted_bytes: u64,
    /// The sum of the sessions' `declared_bytes`, over those that have a budget.
    budgeted_bytes: u64,
    /// The bytes of the mappings whose role is [`Role::Table`].
    table_bytes: u64,
    /// Counts pins.
    clock: u64,
    /// The granules that may be slid to join holes.
    slide_credit: u64,
    /// The granules through which the bytes that do not fit have passed lately.
    stream: Range<u32>,
    gaps: Gaps,
}

impl Mappings {
    pub(super) fn new() -> Self {
        Self {
            table: Slab::new(),
            tenants: Vec::new(),
            order: Order::default(),
            pinned_size: 0,
            peak_pinned_size: 0,
            read_bytes: 0,
            wanted_bytes: 0,
            budgeted_bytes: 0,
            table_bytes: 0,
            clock: 0,
            slide_credit: 0,
            stream: 0..0,
            gaps: Gaps::default(),
        }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.table.len() == 0
    }

    /// Whether a rental may have to evict, or keep to its place, though a hole would serve it.
    #[inline(always)]
    pub(super) fn watch_rentals(&self) -> bool {
        self.gaps.is_crowded || self.budgeted_bytes > 0
    }

    fn tenant(&self, session: SessionId) -> Tenant {
        (self.tenants.get(session as usize).copied()).unwrap_or_default()
    }
}

/// The accounts of the pool's mappings, or of one session's.
pub(crate) struct MappedBytes {
    pub(crate) pinned: u64,
    pub(crate) resident: u64,
    pub(super) read: u64,
}

impl<M: Memory> Ledger<M> {
    /// A mapping of `bytes`, which is a part of `whole` if that is given. It takes no heap.
    pub(crate) fn map(
        &mut self,
        session: SessionId,
        bytes: u64,
        whole: Option<MappingId>,
    ) -> Result<MappingId, Error> {
        let mappings = &mut self.mappings;
        if mappings.table.len() >= MAX_RENTALS as usize {
            return Err(self.shortage(Limit::Rentals, bytes));
        }
        let tenant_count = (session.max(LIMBO) as usize + 1).max(mappings.tenants.len());
        let missing = tenant_count - mappings.tenants.len();
        if mappings.tenants.try_reserve(missing).is_err() || mappings.table.reserve(1).is_err() {
            return Err(self.shortage(Limit::Bookkeeping, bytes));
        }
        mappings.tenants.resize(tenant_count, Tenant::default());
        self.serial += 1;
        let id = mappings.table.insert(Mapping {
            serial: self.serial,
            is_live: true,
            session,
            whole,
            bytes,
            ..Mapping::default()
        });
        self.set_in_family(id, true);
        self.choose_paths();
        Ok(id)
    }

    /// Enters the mapping among the parts of its whole or the mappings of its session, or takes it
    /// out.
    fn set_in_family(&mut self, id: MappingId, is_member: bool) {
        let Mappings { table, tenants, .. } = &mut self.mappings;
        let change = if is_member { List::push } else { List::remove };
        if let Some(whole) = table[id].whole {
            let mut parts = table[whole].parts;
            change(&mut parts, table, Thread::Family, id);
            table[whole].parts = parts;
            return;
        }
        let session = table[id].session;
        let tenant = &mut tenants[session as usize];
        change(&mut tenant.mappings, table, Thread::Family, id);
        let bytes = table[id].counted_bytes();
        let budget_bytes = self.sessions.0[session].max_bytes;
        let before = tenant.declared_bytes;
        tenant.declared_bytes = match is_member {
            true => before + bytes,
            false => before - bytes,
        };
        let after = tenant.declared_bytes;
        if budget_bytes < u64::MAX {
            self.mappings.budgeted_bytes += after;
            self.mappings.budgeted_bytes -= before;
        }
        self.mappings.wanted_bytes += after.min(budget_bytes);
        self.mappings.wanted_bytes -= before.min(budget_bytes);
    }

    /// The serial number of the live mapping `id`, if that is one.
    pub(crate) fn mapping_serial(&self, id: MappingId) -> Option<u64> {
        let mapping = self.mappings.table.get(id)?;
        mapping.is_live.then_some(mapping.serial)
    }

    pub(crate) fn mapping_session(&self, id: MappingId) -> SessionId {
        self.mappings.table[id].session
    }

    /// Whether a pin would need no read.
    pub(crate) fn is_resident(&self, id: MappingId) -> bool {
        self.mappings.table[id].is_filled
    }

    /// The serial number that the pinned mapping `id` has, or had until its release.
    pub(crate) fn pinned_serial(&self, id: MappingId) -> Option<u64> {
        (self.is_mapping_pinned(id)).then(|| self.mappings.table[id].serial)
    }

    /// Where the bytes of a mapping that has a block are.
    pub(crate) fn mapped_range(&self, id: MappingId) -> Range<u64> {
        let mapping = &self.mappings.table[id];
        let start = to_bytes(self.heap[mapping.block].start());
        start..start + mapping.bytes
    }

    /// Ends a mapping and its parts. Pinned bytes stay until their last unpin.
    pub(crate) fn unmap(&mut self, id: MappingId) {
        while let Some(part) = self.mappings.table[id].parts.newest() {
            self.unmap(part);
        }
        self.set_in_family(id, false);
        let mapping = &mut self.mappings.table[id];
        mapping.is_live = false;
        let block = mapping.block;
        if mapping.whole.is_none() {
            self.set_role(id, Role::Unused);
            self.reconsider_crowding();
        }
        if self.is_mapping_pinned(id) {
            return self.orphan(id);
        }
        if block != NIL {
            self.evict(id);
        }
        self.forget_mapping(id);
    }

    fn forget_mapping(&mut self, id: MappingId) {
        self.mappings.table.remove(id);
        if self.mappings.is_empty() {
            self.mappings.peak_pinned_size = 0;
            self.reconsider_crowding();
        }
    }

    /// The first step of closing a session.
    pub(super) fn unmap_all(&mut self, session: SessionId) {
        while let Some(id) = self.mappings.tenant(session).mappings.newest() {
            self.unmap(id);
        }
        if let Some(tenant) = self.mappings.tenants.get_mut(session as usize) {
            *tenant = Tenant::default();
        }
    }

    /// Counts bytes that were read for the mapping, whether or not they became resident.
    pub(crate) fn count_read(&mut self, id: MappingId, bytes: u64) {
        self.set_role(id, Role::Table);
        let mappings = &mut self.mappings;
        let tenant = &mut mappings.tenants[mappings.table[id].session as usize];
        tenant.read_bytes = tenant.read_bytes.saturating_add(bytes);
        mappings.read_bytes = mappings.read_bytes.saturating_add(bytes);
    }

    /// The granules that are resident and not pinned.
    pub(super) fn evictable_size(&self) -> u32 {
        self.mappings.order.size
    }

    /// Of one session, or else of the pool.
    pub(crate) fn mapped_bytes(&self, session: Option<SessionId>) -> MappedBytes {
        let mappings = &self.mappings;
        let (pinned_size, read) = match session.map(|session| mappings.tenant(session)) {
            Some(tenant) => (tenant.pinned_size, tenant.read_bytes),
            None => (mappings.pinned_size, mappings.read_bytes),
        };
        MappedBytes {
            pinned: to_bytes(pinned_size),
            resident: to_bytes(pinned_size + mappings.order(session).size),
            read,
        }
    }

    /// Zeroes what lies between each mapping's last byte and the end of its block.
    pub(super) fn clear_mapped_padding(&mut self) {
        for id in 0..self.mappings.table.index_limit() {
            let block = self.mappings.table[id].block;
            if block != NIL {
                let padding = self.mapped_range(id).end..self.block_range(block).end;
                self.memory.fill(padding, 0);
            }
        }
    }

    /// The block of every resident mapping.
    #[cfg(all(feature = "js", target_arch = "wasm32"))]
    pub(crate) fn mapped_blocks(&self) -> impl Iterator<Item = Id> {
        let table = &self.mappings.table;
        (0..table.index_limit())
            .map(|id| table[id].block)
            .filter(|&block| block != NIL)
    }
}
