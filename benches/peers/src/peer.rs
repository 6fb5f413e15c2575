//! talc, dlmalloc, rlsf and `GlobalHeap`, each as it is installed in a wasm module.

use core::alloc::{GlobalAlloc, Layout};

cfg_select! {
    feature = "talc" => {
        pub static HEAP: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();
    }
    feature = "dlmalloc" => {
        pub static HEAP: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;
    }
    feature = "global" => {
        pub static HEAP: tensorheap::GlobalHeap = tensorheap::GlobalHeap::new();
    }
    _ => {
        pub static HEAP: rlsf::GlobalTlsf = rlsf::GlobalTlsf::new();
    }
}

pub type Block = *mut u8;

fn layout(bytes: u32) -> Layout {
    // SAFETY: 64 is a power of two, and no trace has a block of 2 GiB.
    unsafe { Layout::from_size_align_unchecked(bytes as usize, 64) }
}

/// # Safety
///
/// `bytes` is not 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rent(bytes: u32) -> Block {
    // SAFETY: the caller's promise.
    unsafe { HEAP.alloc(layout(bytes)) }
}

/// # Safety
///
/// `block` came from [`rent`] with the same `bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn release(block: Block, bytes: u32) {
    // SAFETY: the caller's promise.
    unsafe { HEAP.dealloc(block, layout(bytes)) }
}
