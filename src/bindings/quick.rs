//! The hot calls. They neither fail nor call JavaScript: when one returns 0, nothing has changed,
//! and the caller goes on to the same operation of [`RawPool`].
//!
//! They take the pool's address because a wasm-bindgen method's reference counting and stack frame
//! cost a fifth of a rental.
//!
//! Most do not [reserve stack](super::stack). They call no function but a panic, so an overflow can
//! strike them only at their entry; a test reads their code. The JavaScript that records what they
//! did makes no call either, or else has reserved its stack before.
//!
//! # Safety
//!
//! `pool` is the [`RawPool::address`] of an object that has not been freed.
#![allow(unsafe_code, clippy::missing_safety_doc)]

use wasm_bindgen::prelude::*;

use super::{
    host::{Host, to_number},
    pool::RawPool,
    stack::reserve_for_quick_call,
};
use crate::{
    blocks::{Id, NIL},
    ledger::{Kind, Ledger},
};

/// A table of 2^25 nodes would be larger than any allocation on wasm32.
const ID_BITS: u32 = 25;

#[inline(always)]
unsafe fn with<T: Default>(pool: *const RawPool, action: impl FnOnce(&mut Ledger<Host>) -> T) -> T {
    // SAFETY: the object is alive, as the module's comment requires, and is only ever shared.
    let ledger = unsafe { &(*pool).ledger };
    (ledger.try_borrow_mut()).map_or(T::default(), |mut ledger| action(&mut ledger))
}

/// The rental's first granule times 2^25, plus its id: 53 bits at most, in a memory of 16 GiB.
#[inline(always)]
pub(super) fn packed(ledger: &Ledger<Host>, id: Id) -> f64 {
    to_number(u64::from(ledger.start_granule(id)) << ID_BITS | u64::from(id))
}

#[inline(always)]
fn rent_packed<const KIND: u8>(
    ledger: &mut Ledger<Host>,
    session: u32,
    bytes: u32,
    noted: u32,
) -> f64 {
    let id = ledger.rent_quickly::<KIND>(session, bytes);
    if id == NIL {
        return 0.0;
    }
    if noted != 0 {
        ledger.mark_noted(id);
    }
    packed(ledger, id)
}

/// `noted` is 1 if JavaScript keeps a label for it, and else 0.
#[wasm_bindgen(js_name = quickTensor)]
pub unsafe fn quick_tensor(pool: *const RawPool, session: u32, bytes: u32, noted: u32) -> f64 {
    // SAFETY: the caller's promise.
    unsafe {
        with(pool, |ledger| {
            rent_packed::<{ Kind::Tensor as u8 }>(ledger, session, bytes, noted)
        })
    }
}

#[wasm_bindgen(js_name = quickWorkspace)]
pub unsafe fn quick_workspace(pool: *const RawPool, session: u32, bytes: u32, noted: u32) -> f64 {
    // SAFETY: the caller's promise.
    unsafe {
        with(pool, |ledger| {
            rent_packed::<{ Kind::Workspace as u8 }>(ledger, session, bytes, noted)
        })
    }
}

/// Returns the address in granules.
#[wasm_bindgen(js_name = quickMalloc)]
pub unsafe fn quick_malloc(pool: *const RawPool, session: u32, bytes: u32) -> i32 {
    let rent = |ledger: &mut Ledger<Host>| match ledger
        .rent_quickly::<{ Kind::Malloc as u8 }>(session, bytes)
    {
        NIL => 0,
        id => ledger.start_granule(id) as i32,
    };
    // SAFETY: the caller's promise.
    unsafe { with(pool, rent) }
}

/// Takes the address in granules.
#[wasm_bindgen(js_name = quickFree)]
pub unsafe fn quick_free(pool: *const RawPool, granule: u32) -> bool {
    // SAFETY: the caller's promise.
    unsafe { with(pool, |ledger| ledger.free_quickly(granule)) }
}

#[wasm_bindgen(js_name = quickRetain)]
pub unsafe fn quick_retain(pool: *const RawPool, id: u32) -> bool {
    let retain =
        |ledger: &mut Ledger<Host>| ledger.serial_of(id).is_some() && ledger.retain(id, 1).is_ok();
    // SAFETY: the caller's promise.
    unsafe { with(pool, retain) }
}

/// Drops one reference. Returns 1 if that was the last, and 2 if others are left.
#[wasm_bindgen(js_name = quickRelease)]
pub unsafe fn quick_release(pool: *const RawPool, id: u32) -> i32 {
    // Firefox can overflow without a call, when it leaves optimised code. Here that would keep a
    // handle alive after its rental has gone.
    reserve_for_quick_call();
    let release = |ledger: &mut Ledger<Host>| match ledger.release_quickly(id) {
        true => 1,
        false => 2 * i32::from(ledger.release_one_of_several(id)),
    };
    // SAFETY: the caller's promise.
    unsafe { with(pool, release) }
}

/// Returns the item's address.
#[wasm_bindgen(js_name = quickDynamic)]
pub unsafe fn quick_dynamic(pool: *const RawPool, region: u32, bytes: u32) -> f64 {
    let rent = |ledger: &mut Ledger<Host>| {
        ledger.serial_of(region)?;
        ledger.rent_dynamic_quickly(region, bytes)
    };
    // SAFETY: the caller's promise.
    unsafe { with(pool, rent) }.map_or(0.0, to_number)
}

/// Returns the new page, packed.
#[wasm_bindgen(js_name = quickPage)]
pub unsafe fn quick_page(pool: *const RawPool, cache: u32) -> f64 {
    let append = |ledger: &mut Ledger<Host>| {
        ledger.serial_of(cache)?;
        let page = ledger.append_page_quickly(cache)?;
        if ledger.is_noted(cache) {
            ledger.mark_noted(page);
        }
        Some(packed(ledger, page))
    };
    // SAFETY: the caller's promise.
    unsafe { with(pool, append) }.unwrap_or(0.0)
}
