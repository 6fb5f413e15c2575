//! Makes sure of native stack before the ledger changes.
//!
//! An engine throws its stack overflow at the entry of whichever function finds no room, and Rust
//! can neither catch it nor unwind. So each call first enters a function with a large frame: if
//! that throws, nothing has changed, and if it returns, the smaller frames that follow will fit.
//!
//! Wasm has no instruction that asks for stack. But an engine gives a function its whole frame at
//! entry, and that frame has a slot for each value that any branch keeps across a call.

use core::hint::black_box;

use wasm_bindgen::prelude::*;

/// Never called. No compiler can foresee its result.
#[inline(never)]
fn unknown() -> f64 {
    black_box(0.0)
}

/// Values that are all computed before any is used.
trait Kept {
    /// Subtractions of floats cannot be reordered.
    fn less(self, rest: f64) -> f64;
}

impl Kept for f64 {
    #[inline(always)]
    fn less(self, rest: f64) -> f64 {
        self - rest
    }
}

impl<T: Kept> Kept for (T, T) {
    #[inline(always)]
    fn less(self, rest: f64) -> f64 {
        self.0.less(self.1.less(rest))
    }
}

/// A tree of unknown values, which doubles with each `*`.
macro_rules! doubled {
    () => { unknown() };
    (* $($rest:tt)*) => { (doubled!($($rest)*), doubled!($($rest)*)) };
}

/// Stacks `count` frames of 16 KiB or more. `is_used` is always false.
#[inline(never)]
fn frames(count: u32, is_used: bool) -> f64 {
    if is_used {
        return doubled!(* * * * * * * * * * *).less(0.0);
    }
    if count > 1 {
        1.0 - frames(count - 1, count == u32::MAX)
    } else {
        0.0
    }
}

/// Throws the engine's stack overflow unless `frame_count` times 16 KiB are left.
///
/// It must come before anything that a throw would leave undone, which includes moving Rust's own
/// stack pointer. So the gateway calls it as an export of its own, before a method of the pool.
#[wasm_bindgen(js_name = reserveStack)]
pub fn reserve_stack(frame_count: u32) -> f64 {
    frames(frame_count, frame_count == u32::MAX)
}

/// Reserves one frame, which is enough for a call that never leaves wasm.
#[inline(always)]
pub(super) fn reserve_for_quick_call() {
    frames(1, false);
}
