//! From a handle to its bytes.

use core::ops::Range;

use super::{Pinned, Pool, Span, handles::Place};
use crate::{DirectMemory, Error, Memory, ledger::Kind};

pub(super) const NOT_LENDABLE: Error =
    Error::InvalidArgument("the spans overlap, or one is too long for a slice");

impl<M: Memory> Pool<M> {
    /// Where the bytes are in the memory. With compaction, ask again after every rental.
    #[inline]
    pub fn range(&self, span: impl Into<Span>) -> Result<Range<u64>, Error> {
        let Span { owner, place } = span.into();
        let id = match place {
            Place::Mapped => self.pinned_mapping(owner)?,
            _ => self.live(owner)?,
        };
        match place {
            Place::Mapped => Ok(self.ledger.mapped_range(id)),
            Place::Whole if self.ledger.kind(id) == Kind::Binding => Err(Error::InvalidArgument(
                "a binding is reached through its buffers",
            )),
            Place::Whole => Ok(self.ledger.data_range(id)),
            Place::Row(index) => self.ledger.row_range(id, index),
            Place::Inside { epoch, .. }
                if epoch.is_some() && epoch != self.ledger.region_epoch(id) =>
            {
                Err(Error::UseAfterRelease)
            }
            Place::Inside { offset, bytes, .. } => Ok(offset..offset + bytes),
        }
    }

    /// Keeps the bytes where they are, and out of reuse even after their release, for as long as
    /// another thread may read them. A release still kills the handle. A rental takes at most
    /// 65,535 pins.
    pub fn pin(&mut self, span: impl Into<Span>) -> Result<Pinned, Error> {
        let span = span.into();
        if span.place == Place::Mapped {
            return Err(Error::InvalidArgument(
                "mapped bytes are pinned by `pin_mapped`",
            ));
        }
        let (id, range) = (span.owner.id, self.range(span)?);
        let is_dynamic = matches!(span.place, Place::Inside { epoch: Some(_), .. });
        match is_dynamic {
            true => self.ledger.pin_dynamic(id, range.end)?,
            false => self.ledger.pin(id)?,
        }
        Ok(Pinned {
            pool: self.stamp,
            id,
            offset: range.start,
            is_dynamic,
        })
    }

    /// Ends a pin. If the rental was released meanwhile, its bytes return with the last.
    pub fn unpin(&mut self, pin: Pinned) -> Result<(), Error> {
        match pin.is_dynamic {
            _ if pin.pool != self.stamp => Err(Error::WrongPool),
            true => self.ledger.unpin_dynamic(pin.id),
            false => self.ledger.unpin(pin.id),
        }
    }
}

impl<M: DirectMemory> Pool<M> {
    /// The bytes, for reading. In wasm32 a slice must be shorter than 2 GiB.
    pub fn bytes(&self, span: impl Into<Span>) -> Result<&[u8], Error> {
        self.memory().slice(self.range(span)?).ok_or(NOT_LENDABLE)
    }

    /// The bytes, for writing.
    pub fn bytes_mut(&mut self, span: impl Into<Span>) -> Result<&mut [u8], Error> {
        self.disjoint_mut([span.into()]).map(|[bytes]| bytes)
    }

    /// The bytes of several spans at once, such as a kernel's inputs and outputs. No two may
    /// overlap.
    pub fn disjoint_mut<const N: usize>(
        &mut self,
        spans: [impl Into<Span>; N],
    ) -> Result<[&mut [u8]; N], Error> {
        let mut ranges = [const { 0..0 }; N];
        for (range, span) in ranges.iter_mut().zip(spans) {
            *range = self.range(span)?;
        }
        self.memory_mut().slices_mut(ranges).ok_or(NOT_LENDABLE)
    }
}
