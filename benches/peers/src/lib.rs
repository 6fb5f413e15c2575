//! An allocator behind raw exports, and a loop that replays a trace without leaving wasm.
//!
//! Every block is 64-byte aligned. The module has one thread, which is what makes the unlocked
//! statics below sound.
#![cfg(target_arch = "wasm32")]

use core::{arch::wasm32, mem::MaybeUninit, slice};

cfg_select! {
    any(feature = "talc", feature = "dlmalloc", feature = "rlsf", feature = "global") => {
        mod peer;
        #[cfg(feature = "vectors")]
        mod vectors;
        use peer::{Block, release, rent};
    }
    _ => {
        mod ours;
        use ours::{Block, release, rent};
    }
}

/// Takes pages for the caller's tables, which no allocator will hand out.
#[unsafe(no_mangle)]
pub extern "C" fn reserve(bytes: usize) -> usize {
    wasm32::memory_grow(0, bytes.div_ceil(65_536)) * 65_536
}

/// The size of one entry of [`replay`]'s `blocks`.
#[unsafe(no_mangle)]
pub extern "C" fn block_bytes() -> usize {
    size_of::<Block>()
}

/// An event `i >= 0` rents `sizes[i]` bytes, and `!i` releases them.
///
/// # Safety
///
/// `sizes` and `blocks` have `rentals` entries, and `events` twice as many: each rental is made
/// once and released once, in that order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn replay(
    events: *const i32,
    sizes: *const u32,
    blocks: *mut MaybeUninit<Block>,
    rentals: usize,
) {
    // SAFETY: the caller's promise covers the lengths, and that a block is read only once written.
    unsafe {
        let sizes = slice::from_raw_parts(sizes, rentals);
        let blocks = slice::from_raw_parts_mut(blocks, rentals);
        for &event in slice::from_raw_parts(events, 2 * rentals) {
            if event >= 0 {
                blocks[event as usize].write(rent(sizes[event as usize]));
            } else {
                release(
                    blocks[!event as usize].assume_init(),
                    sizes[!event as usize],
                );
            }
        }
    }
}
