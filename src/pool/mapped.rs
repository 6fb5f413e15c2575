//! Ranges of a file that are resident only while there is room. The caller supplies the bytes.

use core::{fmt, ops::Range};

use hashbrown::HashMap;

use super::{Handle, Pool, Session, Span, access::NOT_LENDABLE, handles::Place};
use crate::{DirectMemory, Error, Limit, Memory, ledger::MappingId};

/// A range of a file, from [`Pool::map`]. It is checked on every use, like a [`Handle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mapped {
    own: Handle,
    /// What [`Pool::map`] gave: itself, unless it is a part.
    whole: Handle,
    file_offset: u64,
    bytes: u64,
}

impl Mapped {
    /// Where its bytes are in the file.
    pub fn file_range(&self) -> Range<u64> {
        self.file_offset..self.file_offset + self.bytes
    }

    /// Where `range` of its bytes is in the file.
    fn locate(&self, range: Range<u64>) -> Result<Range<u64>, Error> {
        match range.start <= range.end && range.end <= self.bytes {
            true => Ok(self.file_offset + range.start..self.file_offset + range.end),
            false => Err(OUTSIDE),
        }
    }
}

/// Keeps mapped bytes resident and in place until it is given to [`Pool::unpin_mapped`]. Pass a
/// reference to it to [`Pool::bytes`], [`Pool::range`] or [`Pool::disjoint_mut`], and only read.
#[derive(Debug)]
#[must_use = "the bytes stay pinned until this is given to `Pool::unpin_mapped`"]
pub struct MappedPin(Handle);

impl From<&MappedPin> for Span {
    fn from(pin: &MappedPin) -> Self {
        let (owner, place) = (pin.0, Place::Mapped);
        Self { owner, place }
    }
}

/// Why mapped bytes could not be had. Nothing is left half resident, and the call can be made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadError<E> {
    /// The pool refused.
    Pool(Error),
    /// The caller's `read` failed.
    Read(E),
}

impl<E> From<Error> for ReadError<E> {
    fn from(error: Error) -> Self {
        Self::Pool(error)
    }
}

impl<E: fmt::Display> fmt::Display for ReadError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pool(error) => error.fmt(f),
            Self::Read(error) => write!(f, "cannot read mapped bytes: {error}"),
        }
    }
}

impl<E: core::error::Error> core::error::Error for ReadError<E> {}

const OUTSIDE: Error = Error::InvalidArgument("the range lies outside the mapped bytes");

/// The parts that were made, by the serial number of their whole and their range. Some have ended.
pub(super) type Parts = HashMap<(u64, Range<u64>), Handle>;

impl<M: Memory> Pool<M> {
    /// Maps `file_range` of some file. It rents nothing and reads nothing: see
    /// [`Self::pin_mapped`]. The mapping ends with its session.
    pub fn map(&mut self, session: Session, file_range: Range<u64>) -> Result<Mapped, Error> {
        let bytes = (file_range.end.checked_sub(file_range.start))
            .ok_or(Error::InvalidArgument("the range ends before it starts"))?;
        let id = self.ledger.map(self.open(session)?, bytes, None)?;
        let own = self.mapping_handle(id);
        Ok(Mapped {
            own,
            whole: own,
            file_offset: file_range.start,
            bytes,
        })
    }

    /// A `range` of the bytes of `mapped`, such as a band of a matrix's rows, that is resident and
    /// evicted by itself. The same range gives the same mapping, which ends with its whole.
    pub fn map_part(&mut self, mapped: Mapped, range: Range<u64>) -> Result<Mapped, Error> {
        let session = self.ledger.mapping_session(self.live_mapping(mapped.own)?);
        let file_range = mapped.locate(range)?;
        let (file_offset, bytes) = (file_range.start, file_range.end - file_range.start);
        if bytes == mapped.bytes {
            return Ok(mapped);
        }
        let key = (mapped.whole.serial, file_range);
        let own = match self.parts.get(&key) {
            Some(&known) if self.live_mapping(known).is_ok() => known,
            _ => {
                self.make_room_for_part()?;
                let id = self.ledger.map(session, bytes, Some(mapped.whole.id))?;
                self.parts.insert(key, self.mapping_handle(id));
                self.mapping_handle(id)
            }
        };
        Ok(Mapped {
            own,
            file_offset,
            bytes,
            ..mapped
        })
    }

    /// Ends a mapping and its parts. Pinned bytes stay until their last unpin.
    pub fn unmap(&mut self, mapped: Mapped) -> Result<(), Error> {
        self.ledger.unmap(self.live_mapping(mapped.own)?);
        Ok(())
    }

    /// Whether a pin would read nothing.
    pub fn is_resident(&self, mapped: Mapped) -> Result<bool, Error> {
        Ok(self.ledger.is_resident(self.live_mapping(mapped.own)?))
    }

    /// [`Self::pin_mapped`] for a memory that lends no slices. If the bytes are not resident, `fill`
    /// gets the memory and the range of it to fill from [`Mapped::file_range`].
    pub fn pin_mapped_with<E: From<Error>>(
        &mut self,
        mapped: Mapped,
        fill: impl FnOnce(&mut M, Range<u64>) -> Result<(), E>,
    ) -> Result<MappedPin, E> {
        let id = self.live_mapping(mapped.own)?;
        self.ledger.pin_mapped(id)?;
        if !self.ledger.is_resident(id) {
            let target = self.ledger.mapped_range(id);
            if let Err(error) = fill(self.memory_mut(), target) {
                let _ = self.ledger.unpin_mapped(id, false);
                return Err(error);
            }
            self.ledger.count_read(id, mapped.bytes);
            self.ledger.mark_filled(id);
        }
        Ok(MappedPin(mapped.own))
    }

    /// Ends a pin. The bytes stay resident until the pool or their session needs the room.
    pub fn unpin_mapped(&mut self, pin: MappedPin) -> Result<(), Error> {
        match self.ledger.unpin_mapped(self.pinned_mapping(pin.0)?, true) {
            true => Ok(()),
            false => Err(Error::MappedBytesWritten),
        }
    }

    /// Drops the entries of parts that have ended before the table grows.
    fn make_room_for_part(&mut self) -> Result<(), Error> {
        if self.parts.len() < self.parts.capacity() {
            return Ok(());
        }
        let ledger = &self.ledger;
        (self.parts).retain(|_, part| ledger.mapping_serial(part.id) == Some(part.serial));
        (self.parts.try_reserve(self.parts.len() + 1))
            .map_err(|_| ledger.shortage(Limit::Bookkeeping, 0))
    }

    fn mapping_handle(&self, id: MappingId) -> Handle {
        Handle {
            pool: self.stamp,
            serial: self.ledger.mapping_serial(id).unwrap_or(0),
            id,
        }
    }

    fn live_mapping(&self, handle: Handle) -> Result<MappingId, Error> {
        self.mapping_if(handle, self.ledger.mapping_serial(handle.id))
    }

    pub(super) fn pinned_mapping(&self, handle: Handle) -> Result<MappingId, Error> {
        self.mapping_if(handle, self.ledger.pinned_serial(handle.id))
    }

    fn mapping_if(&self, handle: Handle, serial: Option<u64>) -> Result<MappingId, Error> {
        match serial == Some(handle.serial) {
            _ if handle.pool != self.stamp => Err(Error::WrongPool),
            true => Ok(handle.id),
            false => Err(Error::UseAfterRelease),
        }
    }
}

impl<M: DirectMemory> Pool<M> {
    /// Pins mapped bytes. If they are not resident, others are evicted as far as the pool's limit
    /// and the session's budget require, and `read` is called to fill a slice from an offset in the
    /// file.
    ///
    /// A pin may move or evict what is not pinned, so pin all of a kernel's operands first.
    pub fn pin_mapped<E>(
        &mut self,
        mapped: Mapped,
        read: impl FnOnce(&mut [u8], u64) -> Result<(), E>,
    ) -> Result<MappedPin, ReadError<E>> {
        self.pin_mapped_with(mapped, |memory, target| {
            read_into(memory, target, mapped.file_offset, read)
        })
    }

    /// Copies the rows `indices` of a mapped table into `target`, which they must fill, without
    /// making the table resident. This is how an embedding table is used.
    pub fn gather<E>(
        &mut self,
        mapped: Mapped,
        row_bytes: u64,
        indices: &[u64],
        target: impl Into<Span>,
        mut read: impl FnMut(&mut [u8], u64) -> Result<(), E>,
    ) -> Result<(), ReadError<E>> {
        let (id, target) = (self.live_mapping(mapped.own)?, target.into());
        let Range { start: mut at, end } = self.range(target)?;
        if target.place == Place::Mapped
            || row_bytes.checked_mul(indices.len() as u64) != Some(end - at)
        {
            return Err(
                Error::InvalidArgument("the target must be a rental of the rows' size").into(),
            );
        }
        let row_count = mapped.bytes.checked_div(row_bytes).unwrap_or(u64::MAX);
        if indices.iter().any(|&index| index >= row_count) {
            return Err(OUTSIDE.into());
        }
        for run in indices.chunk_by(|&index, &next| index + 1 == next) {
            let (skipped, bytes) = (run[0] * row_bytes, run.len() as u64 * row_bytes);
            if self.ledger.is_resident(id) {
                let start = self.ledger.mapped_range(id).start + skipped;
                self.memory_mut().copy(start..start + bytes, at);
            } else {
                read_into(
                    self.memory_mut(),
                    at..at + bytes,
                    mapped.file_offset + skipped,
                    &mut read,
                )?;
                self.ledger.count_read(id, bytes);
            }
            at += bytes;
        }
        Ok(())
    }
}

fn read_into<E>(
    memory: &mut impl DirectMemory,
    target: Range<u64>,
    file_offset: u64,
    read: impl FnOnce(&mut [u8], u64) -> Result<(), E>,
) -> Result<(), ReadError<E>> {
    let [slice] = memory.slices_mut([target]).ok_or(NOT_LENDABLE)?;
    read(slice, file_offset).map_err(ReadError::Read)
}
