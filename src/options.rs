/// How a [`Pool`](crate::Pool) is made. Start from `default()`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct PoolOptions {
    pub(crate) max_bytes: Option<u64>,
    pub(crate) initial_bytes: u64,
    pub(crate) heap_base: Option<u64>,
    pub(crate) heap_end: Option<u64>,
    pub(crate) compact: bool,
    pub(crate) debug: bool,
}

impl PoolOptions {
    /// The most heap that the pool may hold. By default, all that the memory gives, up to 64 GiB.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.max_bytes = Some(bytes);
        self
    }

    /// Heap to take at once.
    pub fn initial_bytes(mut self, bytes: u64) -> Self {
        self.initial_bytes = bytes;
        self
    }

    /// Gives the pool the bytes from `offset` to the memory's present end. By default it takes
    /// only pages that it grows itself.
    pub fn heap_base(mut self, offset: u64) -> Self {
        self.heap_base = Some(offset);
        self
    }

    /// With [`Self::heap_base`], gives the pool a fixed range. It then never grows the memory.
    pub fn heap_end(mut self, offset: u64) -> Self {
        self.heap_end = Some(offset);
        self
    }

    /// Moves tensors rather than raise the high-water mark. Offsets may then change at any rental.
    ///
    /// Only unpinned tensors at the default alignment move. The pool moves at most one byte for each
    /// byte that was rented, and otherwise grows. Only [`Pool::compact`](crate::Pool::compact), and
    /// a pool that cannot grow, move more.
    pub fn compact(mut self, on: bool) -> Self {
        self.compact = on;
        self
    }

    /// Guards every rental, fills released bytes with `0xDD`, and reports writes to mapped bytes.
    pub fn debug(mut self, on: bool) -> Self {
        self.debug = on;
        self
    }
}

/// How one rental is made. Start from `default()`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct RentOptions {
    pub(crate) alignment: Option<u64>,
    pub(crate) guard: bool,
    pub(crate) zeroed: bool,
}

impl RentOptions {
    /// A power of two that the offset is a multiple of. It is never less than 64.
    pub fn alignment(mut self, bytes: u64) -> Self {
        self.alignment = Some(bytes);
        self
    }

    /// Surrounds the data with guards of 512 bytes, which are checked at release.
    pub fn guard(mut self, on: bool) -> Self {
        self.guard = on;
        self
    }

    /// Fills the data with zeros.
    pub fn zeroed(mut self, on: bool) -> Self {
        self.zeroed = on;
        self
    }
}

/// One tensor of a contiguous group.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Member {
    pub(crate) bytes: u64,
    pub(crate) alignment: u64,
    pub(crate) guard: bool,
}

impl Member {
    /// A member that starts at a multiple of 64.
    pub fn new(bytes: u64) -> Self {
        Self {
            bytes,
            alignment: 64,
            guard: false,
        }
    }

    /// A power of two that the offset is a multiple of. Give the element size to pack a group.
    pub fn alignment(mut self, bytes: u64) -> Self {
        self.alignment = bytes;
        self
    }

    /// Surrounds the member with guards, which then lie between it and its neighbours.
    pub fn guard(mut self, on: bool) -> Self {
        self.guard = on;
        self
    }
}

/// How a paged cache is made. Start from `default()`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[must_use]
pub struct PagedOptions {
    pub(crate) rows_per_page: u32,
    pub(crate) guard: bool,
}

impl Default for PagedOptions {
    fn default() -> Self {
        Self {
            rows_per_page: 8,
            guard: false,
        }
    }
}

impl PagedOptions {
    /// The rows in one page: 8 by default. On average half of the last page is unused.
    pub fn rows_per_page(mut self, count: u32) -> Self {
        self.rows_per_page = count;
        self
    }

    /// Surrounds each page, and the page table, with guards.
    pub fn guard(mut self, on: bool) -> Self {
        self.guard = on;
        self
    }
}
