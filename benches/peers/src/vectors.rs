//! Byte vectors that grow in turn, with the calls that `Vec::reserve_exact` makes.

use core::{
    alloc::{GlobalAlloc, Layout},
    arch::wasm32,
};

use crate::peer::HEAP;

const VECTORS: usize = 24;
const ROW_BYTES: usize = 256;

/// Gives each vector `rows` rows, one at a time. Returns the bytes that changed their address.
#[unsafe(no_mangle)]
pub extern "C" fn grow_vectors(rows: usize) -> f64 {
    let layout = |rows| Layout::array::<[u8; ROW_BYTES]>(rows).unwrap();
    // SAFETY: the layout is not empty.
    let mut vectors = [(); VECTORS].map(|()| unsafe { HEAP.alloc(layout(1)) });
    let mut moved_bytes = 0.0;
    for row in 1..rows {
        for vector in &mut vectors {
            let old = layout(row);
            // SAFETY: the vector has that layout, and the new row lies inside what it grew to.
            unsafe {
                let grown = HEAP.realloc(*vector, old, old.size() + ROW_BYTES);
                if grown.is_null() {
                    wasm32::unreachable();
                }
                grown.add(old.size()).write_bytes(1, ROW_BYTES);
                if grown != *vector {
                    moved_bytes += old.size() as f64;
                }
                *vector = grown;
            }
        }
    }
    moved_bytes
}
