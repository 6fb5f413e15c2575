//! What serves a `GlobalHeap` elsewhere. The system's allocator can return pages and scales over
//! threads, so a runtime's native build is best left as it was.

extern crate std;

use core::alloc::GlobalAlloc;

use super::accounts::Accounts;

pub(super) struct Host {
    pub(super) accounts: Accounts,
}

impl Host {
    pub(super) const fn new(max_bytes: u64) -> Self {
        let accounts = Accounts::new(max_bytes);
        Self { accounts }
    }

    #[inline]
    pub(super) fn allocator(&self) -> &impl GlobalAlloc {
        &std::alloc::System
    }
}
