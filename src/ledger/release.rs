//! Reference counts, pins, and the return of a rental's bytes.
//!
//! A rental ends in two steps. Its handles die when its count reaches 0 or its session closes.
//! Its bytes return at that moment too, unless it is pinned or [held](super::holding): then they
//! return with the last pin or hold.

use super::{
    Kind, Ledger, ROOT,
    guard::POISON_BYTE,
    record::{Extra, Record},
    session::LIMBO,
};
use crate::{
    Error, Memory,
    blocks::{GRANULE_BYTES, Id, MAX_GRANULES, NIL, to_bytes},
};

#[inline(always)]
pub(crate) fn granule_at(offset: u64) -> Option<u32> {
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
    #[inline]
    pub(crate) fn release_quickly(&mut self, id: Id) -> bool {
        let Some(node) = self.heap.get(id) else {
            return false;
        };
        let record = &node.data;
        let is_quick = record.serial != 0 && record.count == 1 && self.is_ordinary(record);
        if is_quick {
            self.leave_session(id, to_bytes(node.size()));
            self.close_record(id);
            if self.heap[id].data.kind != Kind::Workspace || !self.cache_workspace(id) {
                self.heap.free(id);
            }
        }
        is_quick
    }

    /// Drops a reference, unless it is the last or `id` is no live rental.
    #[cfg(all(feature = "js", target_arch = "wasm32"))]
    #[inline(always)]
    pub(crate) fn release_one_of_several(&mut self, id: Id) -> bool {
        let has_several = self.serial_of(id).is_some() && self.ref_count(id) > 1;
        if has_several {
            self.heap[id].data.count -= 1;
        }
        has_several
    }

    #[inline(never)]
    pub(crate) fn set_ref_count(&mut self, id: Id, count: u32) -> Result<(), Error> {
        self.heap[id].data.count = count;
        if count > 0 {
            return Ok(());
        }
        self.end(id);
        self.damage_found()
    }

    /// Kills the rental's handles, and returns its bytes unless something still keeps them.
    pub(super) fn end(&mut self, id: Id) {
        self.discount_grant(id);
        self.heap[id].data.serial = 0;
        self.check_guards(id);
        let record = &self.heap[id].data;
        if record.is_held() {
            self.pass_on_charge(id);
        } else if record.pins == 0 {
            self.leave_session(id, self.charge_bytes(id));
            self.return_bytes(id);
        }
    }

    /// [`Self::end`] for a page that has lost its last hold. A cache ends many at a time.
    pub(super) fn end_page(&mut self, id: Id) {
        if self.heap[id].data.is_guarded() {
            return self.end(id);
        }
        self.leave_session(id, to_bytes(self.heap[id].size()));
        self.notify_freed(id);
        self.close_record(id);
        self.free_page(id);
    }

    /// Ends the rentals of a closing session, leaving that session's list and totals as they are.
    #[inline(never)]
    pub(super) fn end_all(&mut self, first: Id) {
        let (mut id, mut run) = (first, NIL);
        while id != NIL {
            let record = &self.heap[id].data;
            let (next, kind, is_ordinary) = (record.next, record.kind, self.is_ordinary(record));
            if kind == Kind::Malloc {
                self.heap.withdraw_address(self.heap.address_of(id));
            }
            if is_ordinary && kind != Kind::Workspace {
                self.close_record(id);
                run = self.heap.free_in_run(run, id);
            } else {
                self.end_unusual_with_session(id);
            }
            id = next;
        }
        if run != NIL {
            self.free_block(run);
        }
    }

    #[inline(never)]
    fn end_unusual_with_session(&mut self, id: Id) {
        self.heap[id].data.serial = 0;
        self.check_guards(id);
        let record = &self.heap[id].data;
        let heir = match (record.is_held(), record.pins) {
            (false, 0) => return self.return_bytes(id),
            (true, _) if record.session != ROOT => ROOT,
            _ => LIMBO,
        };
        self.join_session(id, heir, self.charge_bytes(id));
    }

    /// The `malloc` block at `offset`.
    pub(crate) fn malloc_at(&self, offset: u64) -> Result<Id, Error> {
        (granule_at(offset).map(|key| self.heap.find_address(key)))
            .filter(|&id| id != NIL)
            .ok_or(Error::UnknownPointer)
    }

    pub(crate) fn owns(&self, offset: u64) -> bool {
        self.malloc_at(offset).is_ok()
    }

    /// Releases the ordinary `malloc` block at the granule `key`. On `false` nothing has changed:
    /// call [`Self::free`].
    #[inline]
    pub(crate) fn free_quickly(&mut self, key: u32) -> bool {
        let id = self.heap.withdraw_address(key);
        if id == NIL {
            return false;
        }
        let node = &self.heap[id];
        if !self.plain || node.data.is_guarded() {
            self.heap.file_address(id, key);
            return false;
        }
        self.leave_session(id, to_bytes(node.size()));
        self.close_record(id);
        self.heap.free(id);
        true
    }

    /// Releases the `malloc` block at `offset`. 0 is ignored.
    #[inline(never)]
    pub(crate) fn free(&mut self, offset: u64) -> Result<(), Error> {
        match granule_at(offset).map_or(NIL, |key| self.heap.withdraw_address(key)) {
            NIL if offset == 0 => Ok(()),
            NIL => Err(Error::UnknownPointer),
            id => self.set_ref_count(id, 0),
        }
    }

    /// Pinning a share pins its source too, which could otherwise move.
    pub(crate) fn pin(&mut self, id: Id) -> Result<(), Error> {
        let pins = (self.heap[id].data.pins.checked_add(1)).ok_or(Error::InvalidArgument(
            "a block cannot have more than 65,535 pins",
        ))?;
        if let Some(source) = self.source_of(id) {
            self.pin(source)?;
        }
        self.heap[id].data.pins = pins;
        Ok(())
    }

    pub(crate) fn unpin(&mut self, id: Id) -> Result<(), Error> {
        if let Some(source) = self.source_of(id) {
            self.heap[source].data.pins -= 1;
        }
        let record = &mut self.heap[id].data;
        record.pins -= 1;
        match record.serial {
            0 => self.set_ref_count(id, 0),
            _ => Ok(()),
        }
    }

    /// Whether the rental is one bare block that nothing watches, counts, pins or holds.
    #[inline(always)]
    fn is_ordinary(&self, record: &Record) -> bool {
        self.plain
            && record.flags & (Record::GUARDED | Record::HELD | Record::GRANT) == 0
            && record.pins == 0
            && record.kind as u8 <= Kind::Malloc as u8
    }

    #[inline(always)]
    fn close_record(&mut self, id: Id) {
        let record = &mut self.heap[id].data;
        record.serial = 0;
        self.live.remove(record.bytes);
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
            Kind::Workspace if !record.is_guarded() && self.cache_workspace(id) => return,
            Kind::Holder => return self.return_holder(id),
            Kind::Page => return self.free_page(id),
            Kind::Member | Kind::Region | Kind::Binding => self.extras.remove(record.extra_index()),
            _ => Extra::Vacant,
        };
        match extra {
            Extra::Member(extent) => self.return_member(id, &extent),
            Extra::Binding(binding) => self.return_binding(id, &binding),
            _ => self.free_block(id),
        }
    }
}
