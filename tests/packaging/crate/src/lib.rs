#![cfg(target_arch = "wasm32")]

use tensorheap::{Error, Pool, PoolOptions, WasmMemory};

// A program has one global allocator, so these compile only if tensorheap installs none.
#[cfg(feature = "global")]
#[global_allocator]
static HEAP: tensorheap::GlobalHeap = tensorheap::GlobalHeap::new();
#[cfg(not(feature = "global"))]
#[global_allocator]
static HEAP: std::alloc::System = std::alloc::System;

fn sum_of_threes(count: u32) -> Result<u32, Error> {
    let mut pool = Pool::new(WasmMemory::new(), PoolOptions::default())?;
    let tensor = pool.rent(pool.root(), count.into())?;
    pool.bytes_mut(tensor)?.fill(3);
    Ok(pool.bytes(tensor)?.iter().copied().map(u32::from).sum())
}

#[unsafe(no_mangle)]
extern "C" fn run(count: u32) -> u32 {
    sum_of_threes(count).unwrap_or(0)
}
