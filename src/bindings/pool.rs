//! A ledger, for JavaScript. Calls pass plain numbers.
//!
//! A call that fails tells the host why, and returns 0 in place of an id, `false`, or a negative
//! number.

use alloc::vec::Vec;

use js_sys::{Float64Array, Uint32Array};
use wasm_bindgen::prelude::*;

use super::host::{Host, Visitor, to_number};
use crate::{
    Error, Limit, Member, PoolOptions, RentOptions,
    blocks::{Id, NIL},
    ledger::{End, Kind, Ledger, SessionId},
};

const GUARD: u8 = 1;
const ZEROED: u8 = 2;

fn options_from(alignment: f64, flags: u8) -> RentOptions {
    (RentOptions::default().alignment(alignment as u64))
        .guard(flags & GUARD != 0)
        .zeroed(flags & ZEROED != 0)
}

/// A negative number stands for none.
fn optional(bytes: f64) -> Option<u64> {
    (bytes >= 0.0).then_some(bytes as u64)
}

#[wasm_bindgen]
pub struct RawPool(Ledger<Host>);

impl RawPool {
    #[inline(always)]
    fn or_report<T>(&self, result: Result<T, Error>, failed: T) -> T {
        result.unwrap_or_else(|error| {
            self.0.memory().report(error);
            failed
        })
    }

    /// Runs `action` if `id` is a live rental.
    #[inline(always)]
    fn on_rental<T>(
        &mut self,
        id: Id,
        failed: T,
        action: impl FnOnce(&mut Ledger<Host>) -> Result<T, Error>,
    ) -> T {
        let result = match self.0.serial_of(id) {
            Some(_) => action(&mut self.0),
            None => Err(Error::UseAfterRelease),
        };
        self.or_report(result, failed)
    }

    /// Runs `action` if `session` is open.
    #[inline(always)]
    fn in_session<T>(
        &mut self,
        session: SessionId,
        failed: T,
        action: impl FnOnce(&mut Ledger<Host>) -> Result<T, Error>,
    ) -> T {
        let result = match self.0.session_serial(session) {
            Some(_) => action(&mut self.0),
            None => Err(Error::SessionClosed),
        };
        self.or_report(result, failed)
    }

    #[inline(always)]
    fn rent_plain(&mut self, session: SessionId, kind: Kind, bytes: u32) -> Id {
        match self.0.rent_quickly(session, kind, bytes) {
            NIL => self.rent(session, kind as u8, bytes.into(), 64.0, 0),
            id => id,
        }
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
        let memory = JsValue::clone(host).unchecked_into();
        Ledger::new(memory, options)
            .map(Self)
            .map_err(|error| host.report(error))
            .ok()
    }

    #[wasm_bindgen(js_name = openSession)]
    pub fn open_session(&mut self, max_bytes: f64) -> u32 {
        let opened = self.0.open_session(optional(max_bytes));
        self.or_report(opened, 0)
    }

    #[wasm_bindgen(js_name = closeSession)]
    pub fn close_session(&mut self, session: u32) -> bool {
        self.in_session(session, false, |ledger| {
            ledger.close_session(session).map(|()| true)
        })
    }

    pub fn tensor(&mut self, session: u32, bytes: u32) -> u32 {
        self.rent_plain(session, Kind::Tensor, bytes)
    }

    pub fn workspace(&mut self, session: u32, bytes: u32) -> u32 {
        self.rent_plain(session, Kind::Workspace, bytes)
    }

    /// Returns the address in granules.
    pub fn malloc(&mut self, session: u32, bytes: u32) -> u32 {
        match self.rent_plain(session, Kind::Malloc, bytes) {
            NIL => 0,
            id => self.0.malloc_granule(id),
        }
    }

    /// A tensor, workspace, `malloc` block or region, with options.
    #[inline(never)]
    pub fn rent(&mut self, session: u32, kind: u8, bytes: f64, alignment: f64, flags: u8) -> u32 {
        let (bytes, options) = (bytes as u64, options_from(alignment, flags));
        self.in_session(session, NIL, |ledger| match kind {
            0 => ledger.rent(session, Kind::Tensor, bytes, options),
            1 => ledger.rent(session, Kind::Workspace, bytes, options),
            2 => ledger.rent(session, Kind::Malloc, bytes, options),
            _ => ledger.rent_region(session, bytes, options),
        })
    }

    /// `members` holds each one's size, alignment and flags. Their ids go to `ids`.
    pub fn group(&mut self, session: u32, members: &Float64Array, ids: &Uint32Array) -> bool {
        self.in_session(session, false, |ledger| {
            let members = rows(ledger, members, |[bytes, alignment, flags]| {
                Member::new(bytes)
                    .alignment(alignment)
                    .guard(flags as u8 & GUARD != 0)
            })?;
            let mut index = 0;
            ledger.rent_group(session, &members, |id, _| {
                ids.set_index(index, id);
                index += 1;
            })?;
            Ok(true)
        })
    }

    /// `pieces` holds the start and end of each piece of a verified plan.
    pub fn bind(
        &mut self,
        session: u32,
        bytes: f64,
        pieces: &Float64Array,
        alignment: f64,
        flags: u8,
    ) -> u32 {
        self.in_session(session, NIL, |ledger| {
            let pieces = rows(ledger, pieces, |[start, end]| start..end)?;
            ledger.bind(
                session,
                bytes as u64,
                &pieces,
                options_from(alignment, flags),
            )
        })
    }

    #[wasm_bindgen(js_name = boundOffset)]
    pub fn bound_offset(&mut self, id: u32, plan_offset: f64, bytes: f64) -> f64 {
        self.on_rental(id, -1.0, |ledger| {
            let offset = ledger.bound_offset(id, plan_offset as u64, bytes as u64);
            offset
                .map(to_number)
                .ok_or(Error::InvalidArgument("the buffer lies outside its plan"))
        })
    }

    #[wasm_bindgen(js_name = dynamicItem)]
    pub fn dynamic_item(&mut self, id: u32, bytes: u32) -> f64 {
        match self
            .0
            .serial_of(id)
            .and_then(|_| self.0.rent_dynamic_quickly(id, bytes))
        {
            Some(offset) => to_number(offset),
            None => self.item(id, false, bytes.into(), 64.0, 0),
        }
    }

    #[inline(never)]
    pub fn item(&mut self, id: u32, is_static: bool, bytes: f64, alignment: f64, flags: u8) -> f64 {
        let end = if is_static { End::Static } else { End::Dynamic };
        self.on_rental(id, -1.0, |ledger| {
            (ledger.rent_item(id, end, bytes as u64, options_from(alignment, flags))).map(to_number)
        })
    }

    #[wasm_bindgen(js_name = resetDynamic)]
    pub fn reset_dynamic(&mut self, id: u32) -> bool {
        self.on_rental(id, false, |ledger| ledger.reset_dynamic(id).map(|()| true))
    }

    pub fn offset(&mut self, id: u32) -> f64 {
        self.on_rental(id, -1.0, |ledger| Ok(to_number(ledger.offset(id))))
    }

    #[wasm_bindgen(js_name = freeAddress)]
    pub fn free_address(&mut self, ptr: f64) -> bool {
        let freed = self.0.free(ptr as i64 as u64);
        self.or_report(freed.map(|()| true), false)
    }

    pub fn owns(&self, ptr: f64) -> bool {
        self.0.owns(ptr as u64)
    }

    #[wasm_bindgen(js_name = refCount)]
    pub fn ref_count(&mut self, id: u32) -> u32 {
        self.on_rental(id, 0, |ledger| Ok(ledger.ref_count(id)))
    }

    pub fn retain(&mut self, id: u32, count: u32) -> bool {
        self.on_rental(id, false, |ledger| ledger.retain(id, count).map(|_| true))
    }

    /// Returns 0 if that freed the rental, and 1 if references are left.
    pub fn release(&mut self, id: u32, count: u32) -> i32 {
        self.on_rental(id, -1, |ledger| {
            if count == 1 && ledger.release_quickly(id) {
                return Ok(0);
            }
            ledger.release(id, count).map(|left| i32::from(left > 0))
        })
    }

    #[wasm_bindgen(js_name = setRefCount)]
    pub fn set_ref_count(&mut self, id: u32, count: u32) -> bool {
        self.on_rental(id, false, |ledger| {
            ledger.set_ref_count(id, count).map(|()| true)
        })
    }

    #[wasm_bindgen(js_name = moveTo)]
    pub fn move_to(&mut self, id: u32, session: u32) -> bool {
        self.on_rental(id, false, |ledger| {
            ledger.session_serial(session).ok_or(Error::SessionClosed)?;
            ledger.move_to(id, session).map(|()| true)
        })
    }

    pub fn resize(&mut self, id: u32, bytes: f64) -> bool {
        self.on_rental(id, false, |ledger| {
            ledger.resize(id, bytes as u64).map(|()| true)
        })
    }

    /// `dynamic_end` is where a region's dynamic item ends, or negative for any other pin.
    pub fn pin(&mut self, id: u32, dynamic_end: f64) -> bool {
        self.on_rental(id, false, |ledger| {
            match optional(dynamic_end) {
                Some(end) => ledger.pin_dynamic(id, end),
                None => ledger.pin(id),
            }
            .map(|()| true)
        })
    }

    pub fn unpin(&mut self, id: u32, is_dynamic: bool) -> bool {
        let unpinned = match is_dynamic {
            _ if !self.0.is_pinned(id) => Err(Error::UseAfterRelease),
            true => self.0.unpin_dynamic(id),
            false => self.0.unpin(id),
        };
        self.or_report(unpinned.map(|()| true), false)
    }

    pub fn trim(&mut self) {
        self.0.trim();
    }

    #[wasm_bindgen(js_name = clearIdle)]
    pub fn clear_idle(&mut self) {
        self.0.clear_idle();
    }

    pub fn compact(&mut self) -> bool {
        let compacted = self.0.compact();
        self.or_report(compacted.map(|()| true), false)
    }

    pub fn stats(&self) -> JsValue {
        serde_wasm_bindgen::to_value(&self.0.stats()).unwrap_or_default()
    }

    #[wasm_bindgen(js_name = sessionStats)]
    pub fn session_stats(&mut self, session: u32) -> JsValue {
        self.in_session(session, JsValue::UNDEFINED, |ledger| {
            Ok(serde_wasm_bindgen::to_value(&ledger.session_stats(session)).unwrap_or_default())
        })
    }

    /// What [`Self::session_stats`] calls `usedBytes`, without making an object.
    #[wasm_bindgen(js_name = sessionUsedBytes)]
    pub fn session_used_bytes(&mut self, session: u32) -> f64 {
        self.in_session(session, 0.0, |ledger| {
            Ok(to_number(ledger.session_stats(session).used_bytes))
        })
    }

    /// Turns the host's `freed` calls on or off.
    pub fn observe(&mut self, on: bool) {
        self.0.observe(on.then_some(Host::report_freed));
    }

    #[wasm_bindgen(js_name = markNoted)]
    pub fn mark_noted(&mut self, id: u32) {
        if self.0.serial_of(id).is_some() {
            self.0.mark_noted(id);
        }
    }

    #[wasm_bindgen(js_name = isNoted)]
    pub fn is_noted(&self, id: u32) -> bool {
        self.0.is_noted(id)
    }

    #[wasm_bindgen(js_name = visitRental)]
    pub fn visit_rental(&self, id: u32, visitor: &Visitor) {
        if self.0.serial_of(id).is_some() {
            self.0
                .blocks_of(id)
                .for_each(|block| visitor.visit_block(&block));
        }
    }

    /// Visits the newest `most` rentals of a session; if `session` is negative, of none.
    #[wasm_bindgen(js_name = visitSession)]
    pub fn visit_session(&self, session: i32, most: u32, visitor: &Visitor) {
        for id in self
            .0
            .rentals_of(u32::try_from(session).ok())
            .take(most as usize)
        {
            self.0
                .blocks_of(id)
                .for_each(|block| visitor.visit_block(&block));
        }
    }

    #[wasm_bindgen(js_name = visitIdle)]
    pub fn visit_idle(&self, visitor: &Visitor) {
        (self.0.idle_ranges()).for_each(|(range, cached)| visitor.visit_idle(&range, cached));
    }
}
