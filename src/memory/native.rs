use alloc::{alloc::alloc_zeroed, boxed::Box};
use core::{alloc::Layout, fmt, ops::Range, ptr};

use super::{DirectMemory, MEMORY_PAGE_BYTES, Memory, narrow, narrow_all};

/// A linear memory for native targets: one reservation, which the system commits as it is touched.
pub struct NativeMemory {
    reservation: Box<[u8]>,
    /// Where offset 0 lies in the reservation: on a page boundary, so that aligned offsets are
    /// aligned addresses.
    origin: usize,
    size_bytes: usize,
    max_bytes: usize,
}

impl NativeMemory {
    /// An empty memory that can grow to `max_bytes`, rounded up to whole pages. Returns `None` if
    /// the system refuses that much address space.
    #[allow(unsafe_code)]
    pub fn new(max_bytes: u64) -> Option<Self> {
        let page_bytes = MEMORY_PAGE_BYTES as usize;
        let max_bytes = usize::try_from(max_bytes).ok()?;
        let max_bytes = max_bytes.checked_next_multiple_of(page_bytes)?;
        // Asking for page alignment would make the system allocator touch every byte to zero it.
        let layout = Layout::array::<u8>(max_bytes.checked_add(page_bytes)?).ok()?;
        // SAFETY: the layout is at least one page, so not empty.
        let start = ptr::NonNull::new(unsafe { alloc_zeroed(layout) })?.as_ptr();
        let bytes = ptr::slice_from_raw_parts_mut(start, layout.size());
        Some(Self {
            // SAFETY: the global allocator just gave us these zeroed bytes, with the layout of a
            // byte slice of this length, and nothing else refers to them.
            reservation: unsafe { Box::from_raw(bytes) },
            origin: start.addr().wrapping_neg() % page_bytes,
            size_bytes: 0,
            max_bytes,
        })
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.reservation[self.origin..][..self.size_bytes]
    }
}

impl Memory for NativeMemory {
    fn size_bytes(&self) -> u64 {
        self.size_bytes as u64
    }

    fn grow(&mut self, pages: u64) -> Option<u64> {
        let added_bytes = usize::try_from(pages.checked_mul(MEMORY_PAGE_BYTES)?).ok()?;
        if added_bytes > self.max_bytes - self.size_bytes {
            return None;
        }
        let previous_pages = self.size_bytes() / MEMORY_PAGE_BYTES;
        self.size_bytes += added_bytes;
        Some(previous_pages)
    }

    fn grows_zeroed(&self) -> bool {
        true
    }

    fn fill(&mut self, range: Range<u64>, byte: u8) {
        if let Some([bytes]) = self.slices_mut([range]) {
            bytes.fill(byte);
        }
    }

    fn copy(&mut self, source: Range<u64>, target: u64) {
        let len = self.slice(source.clone()).map_or(0, <[u8]>::len) as u64;
        if len > 0 && target <= self.size_bytes() - len {
            let source = source.start as usize..source.end as usize;
            self.bytes_mut().copy_within(source, target as usize);
        }
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        let range = offset..offset.saturating_add(into.len() as u64);
        if let Some(bytes) = self.slice(range).filter(|b| b.len() == into.len()) {
            into.copy_from_slice(bytes);
        }
    }
}

impl DirectMemory for NativeMemory {
    fn slice(&self, range: Range<u64>) -> Option<&[u8]> {
        self.reservation[self.origin..][..self.size_bytes].get(narrow(&range)?)
    }

    fn slices_mut<const N: usize>(&mut self, ranges: [Range<u64>; N]) -> Option<[&mut [u8]; N]> {
        self.bytes_mut().get_disjoint_mut(narrow_all(&ranges)?).ok()
    }
}

impl fmt::Debug for NativeMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NativeMemory")
            .field("size_bytes", &self.size_bytes)
            .field("max_bytes", &self.max_bytes)
            .finish()
    }
}
