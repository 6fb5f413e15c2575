//! Renting one block.

use super::{
    Kind, Ledger, MAX_RENTALS, SessionId,
    guard::{GUARD_GRANULES, guarded_bytes},
    record::Record,
};
use crate::{
    Error, Limit, Memory, RentOptions,
    blocks::{GRANULE_BYTES, Id, MAX_GRANULES, NIL, Need, to_bytes, to_granules},
};

/// Checks an alignment in bytes.
pub(crate) fn checked_alignment(bytes: u64) -> Result<u64, Error> {
    if bytes.is_power_of_two() && bytes <= to_bytes(MAX_GRANULES) {
        return Ok(bytes);
    }
    Err(Error::InvalidArgument(
        "an alignment must be a power of two, at most 2^36",
    ))
}

/// The block for `bytes` of data at a multiple of `alignment`, which has been checked.
pub(super) fn request_for(bytes: u64, alignment: u64, guarded: bool) -> Option<Need> {
    Some(Need {
        size: to_granules(if guarded {
            guarded_bytes(bytes)?
        } else {
            bytes
        })?,
        align: alignment.div_ceil(GRANULE_BYTES) as u32,
        skew: if guarded { GUARD_GRANULES } else { 0 },
    })
}

impl<M: Memory> Ledger<M> {
    /// A tensor, workspace or `malloc` block with default options, if it can be had without
    /// growing, trimming or sliding. On [`NIL`] nothing has changed: call [`Self::rent`].
    ///
    /// The kind is a constant, so that each gets a function of its own. Leaving their inlining to
    /// LLVM lets it keep the knowledge that `self` aliases no table.
    #[inline]
    pub(crate) fn rent_quickly<const KIND: u8>(&mut self, session: SessionId, bytes: u32) -> Id {
        let kind = Kind::ALL[KIND as usize];
        let bytes = match kind {
            Kind::Workspace => super::workspace::whole_pages(bytes.into()),
            _ => bytes.into(),
        };
        let size = (bytes.saturating_sub(1) / GRANULE_BYTES) as u32 + 1;
        let Some(owner) = self.sessions.0.get(session) else {
            return NIL;
        };
        if !self.plain || self.live.count() >= MAX_RENTALS || to_bytes(size) > owner.room_bytes() {
            return NIL;
        }
        let mut id = NIL;
        if kind == Kind::Workspace {
            id = self.take_cached(size);
        }
        if id == NIL {
            let may_raise_mark = || self.cache.size == 0 && self.compaction.is_none();
            id = self.heap.place_quickly(size, may_raise_mark);
            if id == NIL {
                return NIL;
            }
        }
        if kind == Kind::Malloc {
            self.heap.file_address(id, self.heap[id].start());
        }
        self.enter(
            id,
            session,
            Record::new(kind, bytes, 0, false),
            to_bytes(size),
        );
        id
    }

    /// A tensor, workspace or `malloc` block.
    #[inline(never)]
    pub(crate) fn rent(
        &mut self,
        session: SessionId,
        kind: Kind,
        bytes: u64,
        options: RentOptions,
    ) -> Result<Id, Error> {
        let guarded = options.guard || self.debug;
        let (data_bytes, need) = self.block_for(kind, bytes, options)?;
        self.check_charge(session, 1, to_bytes(need.size), bytes)?;
        let zeroing_end = self.zeroing_end(options);
        let mut id = NIL;
        if kind == Kind::Workspace && !guarded && need.align == 1 {
            id = self.take_cached(need.size);
        }
        if id == NIL {
            id = self.carve(need).map_err(|why| self.no_room(why, bytes))?;
        }
        if kind == Kind::Malloc {
            self.heap
                .file_address(id, self.heap[id].start() + need.skew);
        }
        let record = Record::new(kind, data_bytes, need.align.ilog2(), guarded);
        self.enter(id, session, record, to_bytes(need.size));
        self.prepare(id, zeroing_end);
        Ok(id)
    }

    /// The size of a rental's data, and the block that holds it.
    fn block_for(
        &self,
        kind: Kind,
        bytes: u64,
        options: RentOptions,
    ) -> Result<(u64, Need), Error> {
        let alignment = checked_alignment(options.alignment.unwrap_or(GRANULE_BYTES))?;
        let data_bytes = match kind {
            Kind::Workspace => super::workspace::whole_pages(bytes),
            _ => bytes,
        };
        let need = request_for(data_bytes, alignment, options.guard || self.debug);
        Ok((
            data_bytes,
            need.ok_or_else(|| self.shortage(Limit::Pool, bytes))?,
        ))
    }

    /// What a rental would be charged. It is an error if the session's budget has no room now, or
    /// if the pool would have none with everything released. Of its `bytes`, `unbroken_bytes` must
    /// lie in one block: all of them, except in a binding.
    #[cfg(all(feature = "js", target_arch = "wasm32"))]
    pub(crate) fn least_bytes(
        &self,
        session: SessionId,
        kind: Kind,
        bytes: u64,
        unbroken_bytes: u64,
        options: RentOptions,
    ) -> Result<u64, Error> {
        let (_, whole) = self.block_for(kind, bytes, options)?;
        let (_, unbroken) = self.block_for(kind, unbroken_bytes, options)?;
        self.check_cap(session, to_bytes(whole.size), bytes)?;
        if whole.size > self.heap.max_size() || !self.heap.could_ever_fit(unbroken) {
            return Err(self.shortage(Limit::Pool, bytes));
        }
        Ok(to_bytes(whole.size))
    }

    /// The address of a `malloc` block, in granules.
    #[inline(always)]
    pub(crate) fn malloc_granule(&self, id: Id) -> u32 {
        self.heap.address_of(id)
    }

    /// The offset up to which a rental that is about to be carved must be filled with zeros.
    ///
    /// Pages that the rental itself grows need no filling, and so stay uncommitted. Older pages are
    /// not trusted even if they were never handed out, since a kernel may have overrun into them.
    pub(super) fn zeroing_end(&self, options: RentOptions) -> u64 {
        match options.zeroed {
            true if self.memory.grows_zeroed() => to_bytes(self.heap.pages_end()),
            true => u64::MAX,
            false => 0,
        }
    }

    /// Finishes a rental that has been entered.
    pub(super) fn prepare(&mut self, id: Id, zeroing_end: u64) {
        self.arm_guards(id);
        if zeroing_end > 0 {
            self.fill_stretches(id, 0, |_, mut data| {
                data.end = data.end.min(zeroing_end);
                [data]
            });
        }
    }
}
