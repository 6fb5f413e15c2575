//! Giving a tensor another size.

use core::ops::Range;

use super::{
    Kind, Ledger,
    compaction::{can_move, mover},
    guard::POISON_BYTE,
    rent::request_for,
};
use crate::{
    Error, Limit, Memory, RentOptions,
    blocks::{Effort, Id, NIL, Need, NoRoom, Reach, to_bytes},
};

impl<M: Memory> Ledger<M> {
    /// Keeps the leading bytes, and zeroes those that it adds. A damaged guard is reported once the resize is complete, since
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
        if record.is_held() {
            return Err(Error::InvalidArgument("a shared tensor cannot be resized"));
        }
        let need = request_for(bytes, record.alignment_bytes(), record.is_guarded());
        let need = need.ok_or_else(|| self.shortage(Limit::Pool, bytes))?;
        let (old_charge, new_charge) = (self.charge_bytes(id), to_bytes(need.size));
        self.check_budget(record.session, new_charge.saturating_sub(old_charge), bytes)?;
        let damage = self.first_damage(id);
        let zeroing_end = self.zeroing_end(RentOptions::default().zeroed(true));

        self.discount_grant(id);
        let refitted = self.refit(id, need);
        self.count_grant(id);
        refitted.map_err(|why| self.no_room(why, bytes))?;
        let offset = self.offset(id);
        self.zero_below(offset + record.bytes..offset + bytes, zeroing_end);

        self.notify_freed(id);
        self.leave_session(id, old_charge);
        self.live.remove(record.bytes);
        self.heap[id].data.bytes = bytes;
        self.live.add(bytes);
        self.join_session(id, record.session, new_charge);
        self.arm_guards(id);
        damage.map_or(Ok(()), |damage| Err(Error::GuardCorrupted(damage)))
    }

    /// Gives the block the size of `need`. If no other block of that size can be had beside it, the
    /// mapped bytes around it make way.
    fn refit(&mut self, id: Id, need: Need) -> Result<(), NoRoom> {
        let added = need.size.saturating_sub(self.heap[id].size());
        loop {
            let result = self.refit_as_it_lies(id, need);
            let has_made_way = result == Err(NoRoom::Heap)
                && to_bytes(added) <= self.room_bytes()
                && (self.evict_beside(id, added + (need.align - 1))
                    || self.compaction.is_some() && self.evict_all());
            if !has_made_way {
                return result;
            }
        }
    }

    /// The ways that keep the high-water mark come first.
    fn refit_as_it_lies(&mut self, id: Id, need: Need) -> Result<(), NoRoom> {
        if need.size > self.heap.max_size() {
            return Err(NoRoom::Heap);
        }
        let ways = [
            Self::stay,
            Self::widen_alone,
            Self::move_to_hole,
            Self::widen_as_earned,
            Self::move_anywhere,
            Self::widen_at_any_cost,
        ];
        (ways.into_iter().map(|way| way(self, id, need)))
            .find(|result| *result != Err(NoRoom::Heap))
            .unwrap_or(Err(NoRoom::Heap))
    }

    /// Without compaction, the last block stays even if the memory must grow.
    fn stay(&mut self, id: Id, need: Need) -> Result<(), NoRoom> {
        let old_end = self.block_range(id).end;
        loop {
            match self.heap.resize(id, need.size, Reach::Touched) {
                Ok(()) => break self.poison(self.block_range(id).end..old_end),
                Err(NoRoom::Heap) if self.trim() => {}
                Err(NoRoom::Heap) if self.compaction.is_none() => {
                    return self.heap.resize_growing(id, need.size, &mut self.memory);
                }
                failed => return failed,
            }
        }
        Ok(())
    }

    /// Takes the holes that touch the block. The last block first sees what sliding can do.
    fn widen_alone(&mut self, id: Id, need: Need) -> Result<(), NoRoom> {
        match self.heap[id].above() {
            NIL => self.widen_as_earned(id, need),
            _ => self.widen(id, need, 0, &mut Effort::up_to(0)),
        }
    }

    fn widen_as_earned(&mut self, id: Id, need: Need) -> Result<(), NoRoom> {
        let added = need.size - self.heap[id].size();
        let (allowed_end, mut effort) = (self.allowed_end(added), self.earned_effort());
        let result = self.widen(id, need, allowed_end, &mut effort);
        self.spend(effort);
        result
    }

    /// Grows the memory only by what all the holes within reach cannot give.
    fn widen_at_any_cost(&mut self, id: Id, need: Need) -> Result<(), NoRoom> {
        let [owned_end, _] = self.heap.tail_limits();
        self.widen(id, need, owned_end, &mut { Effort::UNLIMITED })
    }

    fn widen(
        &mut self,
        id: Id,
        need: Need,
        tail_end: u32,
        effort: &mut Effort,
    ) -> Result<(), NoRoom> {
        let (source, old_end) = (self.offset(id), self.block_range(id).end);
        let compacts = self.compaction.is_some();
        let can_slide = |record: &_| compacts && can_move(record);
        let plan = (self.heap).plan_widening(id, need, tail_end, can_slide, effort);
        let plan = plan.ok_or(NoRoom::Heap)?;
        self.heap.make_room_for(&plan, &mut self.memory)?;
        (self.heap).widen(plan, mover(&mut self.memory, &mut self.moved_bytes));
        if self.offset(id) != source {
            self.memory
                .copy(source..source + self.len_bytes(id), self.offset(id));
            self.poison(self.block_range(id).end..old_end);
        }
        Ok(())
    }

    fn move_to_hole(&mut self, id: Id, need: Need) -> Result<(), NoRoom> {
        if self.is_crowded(need.size) {
            return Err(NoRoom::Heap);
        }
        (self.heap.place(need, Reach::Touched)).map(|other| self.move_into(id, other))
    }

    fn move_anywhere(&mut self, id: Id, need: Need) -> Result<(), NoRoom> {
        self.carve(need).map(|other| self.move_into(id, other))
    }

    /// Moves the tensor `id` to the new block `other`, and frees its old one.
    fn move_into(&mut self, id: Id, other: Id) {
        let source = self.offset(id);
        self.heap.exchange(id, other);
        self.memory
            .copy(source..source + self.len_bytes(id), self.offset(id));
        self.poison(self.block_range(other));
        self.heap.take_back(other);
    }

    pub(super) fn poison(&mut self, range: Range<u64>) {
        if self.debug && !range.is_empty() {
            self.memory.fill(range, POISON_BYTE);
        }
    }
}
