//! Giving a tensor another size.

use super::{Kind, Ledger, guard::POISON_BYTE, rent::request_for};
use crate::{
    Error, Limit, Memory,
    blocks::{GRANULE_BYTES, Id, NoRoom, Reach, Request, to_bytes},
};

impl<M: Memory> Ledger<M> {
    /// Keeps the leading bytes. A damaged guard is reported once the resize is complete, since
    /// laying the new guards destroys the evidence.
    pub(crate) fn resize(&mut self, id: Id, bytes: u64) -> Result<(), Error> {
        let record = self.heap[id].data;
        if !matches!(record.kind, Kind::Tensor | Kind::Workspace) {
            return Err(Error::InvalidArgument(
                "only a tensor with a block of its own can be resized",
            ));
        }
        if record.pins > 0 {
            return Err(Error::InvalidArgument("a pinned tensor cannot be resized"));
        }
        let request = request_for(bytes, GRANULE_BYTES << record.extra, record.is_guarded());
        let request = request.ok_or_else(|| self.shortage(Limit::Pool, bytes))?;
        let (old_charge, new_charge) = (self.charge_bytes(id), to_bytes(request.size));
        self.check_budget(record.session, new_charge.saturating_sub(old_charge), bytes)?;
        let damage = self.first_damage(id);

        let old_block = self.block_range(id);
        match self.resize_in_place(id, request.size) {
            Ok(()) => self.poison(self.block_range(id).end.min(old_block.end)..old_block.end),
            Err(NoRoom::Heap) => self
                .relocate(id, request)
                .map_err(|why| self.no_room(why, bytes))?,
            Err(why) => return Err(self.no_room(why, bytes)),
        }

        self.notify_freed(id);
        self.leave_session(id, old_charge);
        self.live_bytes -= record.bytes;
        self.heap[id].data.bytes = bytes;
        self.add_live_bytes(bytes);
        self.join_session(id, record.session, new_charge);
        self.prepare(id, false);
        damage.map_or(Ok(()), |damage| Err(Error::GuardCorrupted(damage)))
    }

    fn resize_in_place(&mut self, id: Id, size: u32) -> Result<(), NoRoom> {
        if size > self.heap.max_size() {
            return Err(NoRoom::Heap);
        }
        loop {
            match self.heap.resize(id, size, Reach::Touched) {
                Err(NoRoom::Heap) if self.trim() => {}
                Err(NoRoom::Heap) => break,
                done => return done,
            }
        }
        let end = self.heap[id].start() + size;
        let is_last = self.heap[id].end() == self.heap.touched_and_top().1;
        if self.allowance.is_some() && is_last {
            let allowed_end = self.allowed_end(size - self.heap[id].size());
            if end > allowed_end.min(self.heap.tail_limits()[1]) {
                self.slide_all();
            }
        }
        self.heap.resize_growing(id, size, &mut self.memory)
    }

    /// Moves a growing tensor to a new block.
    fn relocate(&mut self, id: Id, request: Request) -> Result<(), NoRoom> {
        let other = self.carve(request)?;
        // Carving may have slid the tensor, so its offset is read only now.
        let (source, record) = (self.offset(id), self.heap[id].data);
        self.heap.exchange(id, other);
        self.memory
            .copy(source..source + record.bytes, self.offset(id));
        self.poison(self.block_range(other));
        self.free_block(other);
        Ok(())
    }

    fn poison(&mut self, range: core::ops::Range<u64>) {
        if self.debug {
            self.memory.fill(range, POISON_BYTE);
        }
    }
}
