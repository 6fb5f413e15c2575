//! A kernel with static data, a deep stack frame, and the standard allocator.

use std::hint::black_box;

static TABLE: [u8; 4096] = [7; 4096];

/// Allocates `len` bytes of `byte`, and keeps them.
#[unsafe(no_mangle)]
pub extern "C" fn keep(len: usize, byte: u8) -> *const u8 {
    vec![byte; len].leak().as_ptr()
}

/// The sum of the static table, by way of the stack.
#[unsafe(no_mangle)]
pub extern "C" fn table_sum() -> u32 {
    let copies = black_box([*black_box(&TABLE); 8]);
    copies[7].iter().map(|&byte| u32::from(byte)).sum()
}
