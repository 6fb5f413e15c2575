//! A global allocator that fails on request, and only for calls made by the pool under test.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    ptr,
};

thread_local! {
    /// How many more allocations this thread is granted. `None` is no limit.
    static RATION: Cell<Option<u32>> = const { Cell::new(None) };
    static REFUSED: Cell<bool> = const { Cell::new(false) };
}

pub struct Rationed;

#[allow(unsafe_code)]
// SAFETY: every call is passed on to `System` as it is, or refused with a null pointer.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if RATION.get() == Some(0) && !std::thread::panicking() {
            REFUSED.set(true);
            return ptr::null_mut();
        }
        RATION.set(RATION.get().map(|left| left.saturating_sub(1)));
        // SAFETY: the caller's promises are those that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: `alloc` took this block from `System`.
        unsafe { System.dealloc(start, layout) }
    }
}

/// Runs `call` on `ration`, and leaves there what was not used.
pub fn rationed<T>(ration: &mut Option<u32>, call: impl FnOnce() -> T) -> T {
    struct Restore(Option<u32>);
    impl Drop for Restore {
        fn drop(&mut self) {
            RATION.set(self.0);
        }
    }
    let _restore = Restore(RATION.replace(*ration));
    let result = call();
    *ration = RATION.get();
    result
}

/// Whether an allocation was refused since this was last asked.
pub fn take_refusal() -> bool {
    REFUSED.take()
}
