//! Rentals that hold several tensors: groups, regions and bindings.

use alloc::vec::Vec;

use super::{Handle, Pool, Session, Span, handles::Place};
use crate::{
    Error, Limit, Member, Memory, RentOptions,
    ledger::{End, checked_alignment},
    plan::Plan,
};

impl<M: Memory> Pool<M> {
    /// Tensors in order in one run of the heap. They are released one by one.
    pub fn contiguous(
        &mut self,
        session: Session,
        members: &[Member],
    ) -> Result<Vec<Handle>, Error> {
        let (session, pool) = (self.open(session)?, self.stamp);
        let mut handles = Vec::new();
        if handles.try_reserve_exact(members.len()).is_err() {
            return Err(self.ledger.shortage(Limit::Bookkeeping, 0));
        }
        (self.ledger).rent_group(session, members, |id, serial| {
            handles.push(Handle { pool, serial, id })
        })?;
        Ok(handles)
    }

    /// A bump area of `bytes`, rounded up to 512. An item in it takes its size plus 32, rounded up
    /// to 512, so a vector kernel may run over by 32 bytes.
    pub fn region(
        &mut self,
        session: Session,
        bytes: u64,
        options: RentOptions,
    ) -> Result<Handle, Error> {
        let id = self
            .ledger
            .rent_region(self.open(session)?, bytes, options)?;
        Ok(self.handle(id))
    }

    /// An item from the region's top, which lives as long as the region.
    pub fn static_item(
        &mut self,
        region: Handle,
        bytes: u64,
        options: RentOptions,
    ) -> Result<Span, Error> {
        let offset = self
            .ledger
            .rent_item(self.live(region)?, End::Static, bytes, options)?;
        Ok(inside(region, offset, bytes, None))
    }

    /// An item from the region's bottom, which lives until [`Self::reset_dynamic`].
    pub fn dynamic_item(
        &mut self,
        region: Handle,
        bytes: u64,
        options: RentOptions,
    ) -> Result<Span, Error> {
        let id = self.live(region)?;
        let is_plain = options.alignment.is_none() && !options.guard && !options.zeroed;
        let quick = u32::try_from(bytes).ok().filter(|_| is_plain);
        let offset = match quick.and_then(|bytes| self.ledger.rent_dynamic_quickly(id, bytes)) {
            Some(offset) => offset,
            None => self.ledger.rent_item(id, End::Dynamic, bytes, options)?,
        };
        Ok(inside(region, offset, bytes, self.ledger.region_epoch(id)))
    }

    /// Ends the region's dynamic items, in constant time plus the checking of their guards.
    pub fn reset_dynamic(&mut self, region: Handle) -> Result<(), Error> {
        self.ledger.reset_dynamic(self.live(region)?)
    }

    /// All the memory of a plan: one block, or else its pieces in separate holes, or else nothing.
    pub fn bind(
        &mut self,
        session: Session,
        plan: &Plan,
        options: RentOptions,
    ) -> Result<Handle, Error> {
        let wanted = checked_alignment(options.alignment.unwrap_or(1))?;
        let options = options.alignment(checked_alignment(plan.alignment())?.max(wanted));
        let id = self.ledger.bind(
            self.open(session)?,
            plan.size_bytes(),
            plan.pieces(),
            options,
        )?;
        Ok(self.handle(id))
    }

    /// Buffer number `index` of the plan that `binding` was made from. With another plan, the
    /// result is an error or other bytes of the same binding.
    pub fn buffer(&self, binding: Handle, plan: &Plan, index: usize) -> Result<Span, Error> {
        let id = self.live(binding)?;
        (plan.offset(index).zip(plan.buffer_bytes(index)))
            .and_then(|(offset, bytes)| {
                Some(inside(
                    binding,
                    self.ledger.bound_offset(id, offset, bytes)?,
                    bytes,
                    None,
                ))
            })
            .ok_or(Error::InvalidArgument("the binding has no such buffer"))
    }
}

fn inside(owner: Handle, offset: u64, bytes: u64, epoch: Option<u64>) -> Span {
    let place = Place::Inside {
        offset,
        bytes,
        epoch,
    };
    Span { owner, place }
}
