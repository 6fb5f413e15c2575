//! A ledger, for JavaScript. Calls pass plain numbers.
//!
//! There is one way to fail: the call tells the host why, and what it returns means nothing. Only
//! `pkg-template/bridge/gateway.ts` calls these methods.

use alloc::vec::Vec;
use core::cell::RefCell;

use js_sys::{Float64Array, Uint32Array};
use wasm_bindgen::prelude::*;

use super::host::{Host, Visitor, to_number};
use crate::{
    Error, Limit, Member, PoolOptions, RentOptions,
    blocks::Id,
    ledger::{End, Kind, Ledger, SessionId},
};

fn options_from(alignment: f64, guard: bool) -> RentOptions {
    (RentOptions::default().alignment(alignment as u64)).guard(guard)
}

/// A negative number stands for none.
pub(super) fn optional(bytes: f64) -> Option<u64> {
    (bytes >= 0.0).then_some(bytes as u64)
}

/// Its methods take `&self`, and the ledger is borrowed here, so that the calls of
/// [`quick`](super::quick) decline while another call is under way.
#[wasm_bindgen]
pub struct RawPool {
    pub(super) ledger: RefCell<Ledger<Host>>,
    host: Host,
}

impl RawPool {
    pub(super) fn with<T: Default>(
        &self,
        action: impl FnOnce(&mut Ledger<Host>) -> Result<T, Error>,
    ) -> T {
        let result = match self.ledger.try_borrow_mut() {
            Ok(mut ledger) => action(&mut ledger),
            // The gateway refuses re-entry, so the earlier call is one that never returned.
            Err(_) => Err(Error::InvalidArgument(
                "the engine stopped an earlier call halfway, so the pool cannot be used",
            )),
        };
        result.unwrap_or_else(|error| {
            self.host.report(error);
            T::default()
        })
    }

    /// For what cannot fail.
    pub(super) fn just<T: Default>(&self, action: impl FnOnce(&mut Ledger<Host>) -> T) -> T {
        self.with(|ledger| Ok(action(ledger)))
    }

    /// Runs `action` if `id` is a live rental.
    pub(super) fn on_rental<T: Default>(
        &self,
        id: Id,
        action: impl FnOnce(&mut Ledger<Host>) -> Result<T, Error>,
    ) -> T {
        self.with(|ledger| {
            ledger.serial_of(id).ok_or(Error::UseAfterRelease)?;
            action(ledger)
        })
    }

    /// Runs `action` if `session` is open.
    pub(super) fn in_session<T: Default>(
        &self,
        session: SessionId,
        action: impl FnOnce(&mut Ledger<Host>) -> Result<T, Error>,
    ) -> T {
        self.with(|ledger| {
            ledger.session_serial(session).ok_or(Error::SessionClosed)?;
            action(ledger)
        })
    }
}

/// Reads `WIDTH` numbers at a time into a vector whose allocation may fail.
fn rows<T, const WIDTH: usize>(
    ledger: &Ledger<Host>,
    numbers: &Float64Array,
    make: impl Fn([u64; WIDTH]) -> T,
) -> Result<Vec<T>, Error> {
    let mut rows = Vec::new();
    let count = numbers.length() as usize / WIDTH;
    (rows.try_reserve_exact(count)).map_err(|_| ledger.shortage(Limit::Bookkeeping, 0))?;
    for row in 0..count {
        rows.push(make(core::array::from_fn(|column| {
            numbers.get_index((row * WIDTH + column) as u32) as u64
        })));
    }
    Ok(rows)
}

#[wasm_bindgen]
impl RawPool {
    pub fn create(
        host: &Host,
        max_bytes: f64,
        initial_bytes: f64,
        heap_base: f64,
        heap_end: f64,
        compact: bool,
        debug: bool,
    ) -> Option<RawPool> {
        let options = PoolOptions {
            max_bytes: optional(max_bytes),
            initial_bytes: initial_bytes as u64,
            heap_base: optional(heap_base),
            heap_end: optional(heap_end),
            compact,
            debug,
        };
        let share = || JsValue::clone(host).unchecked_into();
        let ledger = Ledger::new(share(), options).map_err(|error| host.report(error));
        Some(Self {
            ledger: RefCell::new(ledger.ok()?),
            host: share(),
        })
    }

    /// What the calls of [`quick`](super::quick) take. It is valid until the object is freed.
    pub fn address(&self) -> *const RawPool {
        self
    }

    #[wasm_bindgen(js_name = openSession)]
    pub fn open_session(&self, max_bytes: f64) -> u32 {
        self.with(|ledger| ledger.open_session(optional(max_bytes)))
    }

    #[wasm_bindgen(js_name = closeSession)]
    pub fn close_session(&self, session: u32) {
        self.in_session(session, |ledger| ledger.close_session(session));
    }

    /// A tensor, workspace, `malloc` block or region, with options.
    pub fn rent(
        &self,
        session: u32,
        kind: Kind,
        bytes: f64,
        alignment: f64,
        guard: bool,
        zeroed: bool,
    ) -> u32 {
        let (bytes, options) = (bytes as u64, options_from(alignment, guard).zeroed(zeroed));
        self.in_session(session, |ledger| match kind {
            Kind::Tensor | Kind::Workspace | Kind::Malloc => {
                ledger.rent(session, kind, bytes, options)
            }
            Kind::Region => ledger.rent_region(session, bytes, options),
            _ => Err(Error::InvalidArgument("that kind has a call of its own")),
        })
    }

    /// See [`Ledger::least_bytes`].
    #[wasm_bindgen(js_name = leastBytes)]
    pub fn least_bytes(
        &self,
        session: u32,
        kind: Kind,
        bytes: f64,
        unbroken_bytes: f64,
        alignment: f64,
        guard: bool,
    ) -> f64 {
        let options = options_from(alignment, guard);
        self.in_session(session, |ledger| {
            (ledger.least_bytes(session, kind, bytes as u64, unbroken_bytes as u64, options))
                .map(to_number)
        })
    }

    /// `members` holds each one's size, its alignment, and 1 if it is guarded. Their ids go to `ids`.
    pub fn group(&self, session: u32, members: &Float64Array, ids: &Uint32Array) {
        self.in_session(session, |ledger| {
            let members = rows(ledger, members, |[bytes, alignment, guard]| {
                Member::new(bytes).alignment(alignment).guard(guard != 0)
            })?;
            let mut index = 0;
            ledger.rent_group(session, &members, |id, _| {
                ids.set_index(index, id);
                index += 1;
            })?;
            Ok(())
        });
    }

    /// `pieces` holds the start and end of each piece of a verified plan.
    pub fn bind(
        &self,
        session: u32,
        bytes: f64,
        pieces: &Float64Array,
        alignment: f64,
        guard: bool,
    ) -> u32 {
        self.in_session(session, |ledger| {
            let pieces = rows(ledger, pieces, |[start, end]| start..end)?;
            ledger.bind(
                session,
                bytes as u64,
                &pieces,
                options_from(alignment, guard),
            )
        })
    }

    #[wasm_bindgen(js_name = boundOffset)]
    pub fn bound_offset(&self, id: u32, plan_offset: f64, bytes: f64) -> f64 {
        self.on_rental(id, |ledger| {
            let offset = ledger.bound_offset(id, plan_offset as u64, bytes as u64);
            offset
                .map(to_number)
                .ok_or(Error::InvalidArgument("the buffer lies outside its plan"))
        })
    }

    pub fn item(&self, id: u32, is_static: bool, bytes: f64, alignment: f64, guard: bool) -> f64 {
        let end = if is_static { End::Static } else { End::Dynamic };
        self.on_rental(id, |ledger| {
            (ledger.rent_item(id, end, bytes as u64, options_from(alignment, guard))).map(to_number)
        })
    }

    #[wasm_bindgen(js_name = resetDynamic)]
    pub fn reset_dynamic(&self, id: u32) {
        self.on_rental(id, |ledger| ledger.reset_dynamic(id));
    }

    pub fn offset(&self, id: u32) -> f64 {
        self.on_rental(id, |ledger| Ok(to_number(ledger.offset(id))))
    }

    #[wasm_bindgen(js_name = freeAddress)]
    pub fn free_address(&self, ptr: f64) {
        self.with(|ledger| ledger.free(ptr as i64 as u64));
    }

    pub fn owns(&self, ptr: f64) -> bool {
        self.just(|ledger| ledger.owns(ptr as u64))
    }

    #[wasm_bindgen(js_name = refCount)]
    pub fn ref_count(&self, id: u32) -> u32 {
        self.on_rental(id, |ledger| Ok(ledger.ref_count(id)))
    }

    pub fn retain(&self, id: u32, count: u32) {
        self.on_rental(id, |ledger| ledger.retain(id, count).map(drop));
    }

    /// Returns the references that are left.
    pub fn release(&self, id: u32, count: u32) -> u32 {
        self.on_rental(id, |ledger| ledger.release(id, count))
    }

    #[wasm_bindgen(js_name = setRefCount)]
    pub fn set_ref_count(&self, id: u32, count: u32) {
        self.on_rental(id, |ledger| ledger.set_ref_count(id, count));
    }

    #[wasm_bindgen(js_name = moveTo)]
    pub fn move_to(&self, id: u32, session: u32) {
        self.on_rental(id, |ledger| {
            ledger.session_serial(session).ok_or(Error::SessionClosed)?;
            ledger.move_to(id, session)
        });
    }

    /// See [`Ledger::malloc_aimed`].
    #[wasm_bindgen(js_name = mallocAimed)]
    pub fn malloc_aimed(&self, session: u32, bytes: f64, offset: f64) -> u32 {
        self.in_session(session, |ledger| {
            ledger.malloc_aimed(session, bytes as u64, offset as u64)
        })
    }

    /// Gives the `malloc` block at `ptr` to `session`.
    #[wasm_bindgen(js_name = moveMalloc)]
    pub fn move_malloc(&self, ptr: f64, session: u32) {
        self.in_session(session, |ledger| {
            ledger.move_to(ledger.malloc_at(ptr as u64)?, session)
        });
    }

    pub fn resize(&self, id: u32, bytes: f64) {
        self.on_rental(id, |ledger| ledger.resize(id, bytes as u64));
    }

    /// `dynamic_end` is where a region's dynamic item ends, or negative for any other pin.
    pub fn pin(&self, id: u32, dynamic_end: f64) {
        self.on_rental(id, |ledger| match optional(dynamic_end) {
            Some(end) => ledger.pin_dynamic(id, end),
            None => ledger.pin(id),
        });
    }

    pub fn unpin(&self, id: u32, is_dynamic: bool) {
        self.with(|ledger| match is_dynamic {
            _ if !ledger.is_pinned(id) => Err(Error::UseAfterRelease),
            true => ledger.unpin_dynamic(id),
            false => ledger.unpin(id),
        });
    }

    #[wasm_bindgen(js_name = growTo)]
    pub fn grow_to(&self, bytes: f64) {
        self.with(|ledger| ledger.grow_to(bytes as u64));
    }

    pub fn trim(&self) {
        self.just(Ledger::reclaim_all);
    }

    #[wasm_bindgen(js_name = clearIdle)]
    pub fn clear_idle(&self) {
        self.just(Ledger::clear_idle);
    }

    pub fn compact(&self) {
        self.with(|ledger| ledger.compact());
    }

    pub fn stats(&self) -> JsValue {
        self.just(|ledger| serde_wasm_bindgen::to_value(&ledger.stats()).unwrap_or_default())
    }

    #[wasm_bindgen(js_name = sessionStats)]
    pub fn session_stats(&self, session: u32) -> JsValue {
        self.in_session(session, |ledger| {
            Ok(serde_wasm_bindgen::to_value(&ledger.session_stats(session)).unwrap_or_default())
        })
    }

    /// What [`Self::session_stats`] calls `usedBytes`, without making an object.
    #[wasm_bindgen(js_name = sessionUsedBytes)]
    pub fn session_used_bytes(&self, session: u32) -> f64 {
        self.in_session(session, |ledger| {
            Ok(to_number(ledger.session_stats(session).used_bytes))
        })
    }

    /// Turns the host's `freed` calls on or off.
    pub fn observe(&self, on: bool) {
        self.just(|ledger| ledger.observe(on.then_some(Host::report_freed)));
    }

    #[wasm_bindgen(js_name = markNoted)]
    pub fn mark_noted(&self, id: u32) {
        self.on_rental(id, |ledger| {
            ledger.mark_noted(id);
            Ok(())
        });
    }

    #[wasm_bindgen(js_name = isNoted)]
    pub fn is_noted(&self, id: u32) -> bool {
        self.just(|ledger| ledger.is_noted(id))
    }

    #[wasm_bindgen(js_name = visitRental)]
    pub fn visit_rental(&self, id: u32, visitor: &Visitor) {
        self.with(|ledger| {
            if !ledger.is_listable(id) {
                return Err(Error::UseAfterRelease);
            }
            visitor.visit_rental(ledger, id);
            Ok(())
        });
    }

    /// Visits the newest `most` rentals of a session; if `session` is negative, of none.
    #[wasm_bindgen(js_name = visitSession)]
    pub fn visit_session(&self, session: i32, most: u32, visitor: &Visitor) {
        self.just(|ledger| {
            let rentals = ledger.rentals_of(u32::try_from(session).ok());
            rentals
                .take(most as usize)
                .for_each(|id| visitor.visit_rental(ledger, id));
        });
    }

    #[wasm_bindgen(js_name = visitIdle)]
    pub fn visit_idle(&self, visitor: &Visitor) {
        self.just(|ledger| {
            (ledger.idle_ranges()).for_each(|(range, cached)| visitor.visit_idle(&range, cached))
        });
    }
}
