//! tensorheap's Rust API: `malloc` and `free`, or with feature `handles`, `rent` and `release`.

use tensorheap::{Pool, PoolOptions, Session, WasmMemory};

static mut STATE: Option<(Pool<WasmMemory>, Session)> = None;

/// # Safety
///
/// The result is dropped before the next call.
unsafe fn state() -> &'static mut (Pool<WasmMemory>, Session) {
    let state = &raw mut STATE;
    // SAFETY: one thread, and the caller's promise.
    unsafe { &mut *state }.get_or_insert_with(|| {
        let mut pool = Pool::new(WasmMemory::new(), PoolOptions::default()).unwrap();
        let session = pool.open_session(None).unwrap();
        (pool, session)
    })
}

cfg_select! {
    feature = "handles" => { pub type Block = tensorheap::Handle; }
    _ => { pub type Block = u64; }
}

pub unsafe fn rent(bytes: u32) -> Block {
    // SAFETY: the borrow ends with this call.
    let (pool, session) = unsafe { state() };
    cfg_select! {
        feature = "handles" => pool.rent(*session, bytes.into()).unwrap(),
        _ => pool.malloc(*session, bytes.into()).unwrap(),
    }
}

pub unsafe fn release(block: Block, _bytes: u32) {
    // SAFETY: the borrow ends with this call.
    let (pool, _) = unsafe { state() };
    cfg_select! {
        feature = "handles" => { pool.release(block).unwrap(); }
        _ => { pool.free(block).unwrap(); }
    }
}
