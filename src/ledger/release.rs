//! Reference counts, pins, and the return of a rental's bytes.
//!
//! A rental ends in two steps. Its handles die when its count reaches 0 or its session closes.
//! Its bytes return at that moment too, unless it is pinned: then they return at the last unpin.

use super::{
    Kind, Ledger,
    guard::POISON_BYTE,
    record::{Extra, Record},
    session::LIMBO,
};
use crate::{
    Error, Memory,
    blocks::{GRANULE_BYTES, Id, MAX_GRANULES, NIL, to_bytes},
};

fn granule_at(offset: u64) -> Option<u32> {
    let is_granule = offset.is_multiple_of(GRANULE_BYTES) && offset < to_bytes(MAX_GRANULES);
    is_granule.then_some((offset / GRANULE_BYTES) as u32)
}

impl<M: Memory> Ledger<M> {
    pub(crate) fn ref_count(&self, id: Id) -> u32 {
        self.heap[id].data.count
    }

    pub(crate) fn retain(&mut self, id: Id, count: u32) -> Result<u32, Error> {
        let record = &mut self.heap[id].data;
        record.count = (record.count.checked_add(count)).ok_or(Error::InvalidArgument(
            "a reference count cannot pass 2^32 - 1",
        ))?;
        Ok(record.count)
    }

    /// Returns the count that is left.
    pub(crate) fn release(&mut self, id: Id, count: u32) -> Result<u32, Error> {
        let left = (self.ref_count(id).checked_sub(count)).ok_or(Error::InvalidArgument(
            "cannot release more references than there are",
        ))?;
        self.set_ref_count(id, left).map(|()| left)
    }

    /// Releases the only reference to an ordinary tensor or workspace. On `false` nothing has
    /// changed: call [`Self::release`].
    #[inline(always)]
    pub(crate) fn release_quickly(&mut self, id: Id) -> bool {
        let node = &self.heap[id];
        let is_quick = node.data.count == 1 && self.is_ordinary(&node.data);
        if is_quick {
            self.leave_session(id, to_bytes(node.size()));
            self.return_ordinary(id);
        }
        is_quick
    }

    #[inline(never)]
    pub(crate) fn set_ref_count(&mut self, id: Id, count: u32) -> Result<(), Error> {
        let record = &mut self.heap[id].data;
        record.count = count;
        if count > 0 {
            return Ok(());
        }
        record.serial = 0;
        self.check_guards(id);
        if self.heap[id].data.pins == 0 {
            self.leave_session(id, self.charge_bytes(id));
            self.return_bytes(id);
        }
        self.damage_found()
    }

    /// Ends a rental whose session is closing, leaving that session's list and totals as they are.
    #[inline(always)]
    pub(super) fn end_with_session(&mut self, id: Id) {
        let record = &self.heap[id].data;
        if record.kind == Kind::Malloc {
            self.heap.withdraw_address(self.heap.address_of(id));
        }
        if self.is_ordinary(&self.heap[id].data) {
            self.return_ordinary(id);
        } else {
            self.end_unusual_with_session(id);
        }
    }

    #[inline(never)]
    fn end_unusual_with_session(&mut self, id: Id) {
        self.heap[id].data.serial = 0;
        self.check_guards(id);
        match self.heap[id].data.pins {
            0 => self.return_bytes(id),
            _ => self.join_session(id, LIMBO, self.charge_bytes(id)),
        }
    }

    pub(crate) fn owns(&self, offset: u64) -> bool {
        granule_at(offset).is_some_and(|key| self.heap.find_address(key) != NIL)
    }

    /// Releases the `malloc` block at `offset`. 0 is ignored.
    #[inline(always)]
    pub(crate) fn free(&mut self, offset: u64) -> Result<(), Error> {
        let id = granule_at(offset).map_or(NIL, |key| self.heap.withdraw_address(key));
        if id == NIL {
            return if offset == 0 {
                Ok(())
            } else {
                Err(Error::UnknownPointer)
            };
        }
        let node = &self.heap[id];
        if !self.plain || node.data.is_guarded() {
            return self.set_ref_count(id, 0);
        }
        self.leave_session(id, to_bytes(node.size()));
        self.close_record(id);
        self.heap.free(id);
        Ok(())
    }

    pub(crate) fn pin(&mut self, id: Id) -> Result<(), Error> {
        let record = &mut self.heap[id].data;
        record.pins = (record.pins.checked_add(1)).ok_or(Error::InvalidArgument(
            "a block cannot have more than 65,535 pins",
        ))?;
        Ok(())
    }

    pub(crate) fn unpin(&mut self, id: Id) -> Result<(), Error> {
        let record = &mut self.heap[id].data;
        record.pins -= 1;
        match record.serial {
            0 => self.set_ref_count(id, 0),
            _ => Ok(()),
        }
    }

    /// Whether the rental is one bare block that nothing watches or pins.
    #[inline(always)]
    fn is_ordinary(&self, record: &Record) -> bool {
        self.plain
            && !record.is_guarded()
            && record.pins == 0
            && record.kind as u8 <= Kind::Malloc as u8
    }

    #[inline(always)]
    fn close_record(&mut self, id: Id) {
        let record = &mut self.heap[id].data;
        record.serial = 0;
        self.live_count -= 1;
        self.live_bytes -= record.bytes;
    }

    #[inline(always)]
    fn return_ordinary(&mut self, id: Id) {
        self.close_record(id);
        match self.heap[id].data.kind {
            Kind::Workspace => self.cache_workspace(id),
            _ => self.heap.free(id),
        }
    }

    /// Frees a block off the hot paths, so that [`Heap::free`](crate::blocks::Heap::free) is not
    /// inlined again.
    #[inline(never)]
    pub(super) fn free_block(&mut self, id: Id) {
        self.heap.free(id);
    }

    fn return_bytes(&mut self, id: Id) {
        self.notify_freed(id);
        if self.debug {
            self.fill_stretches(id, POISON_BYTE, |stretch, _| [stretch]);
        }
        self.close_record(id);
        let record = self.heap[id].data;
        let extra = match record.kind {
            Kind::Workspace if !record.is_guarded() => return self.cache_workspace(id),
            Kind::Member | Kind::Region | Kind::Binding => self.extras.remove(record.extra),
            _ => Extra::Vacant,
        };
        match extra {
            Extra::Member(extent) => self.return_member(id, &extent),
            Extra::Binding(binding) => self.return_binding(id, &binding),
            _ => self.free_block(id),
        }
    }
}
