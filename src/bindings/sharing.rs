//! Shares, paged caches and reservations, for JavaScript. They fail as [`super::pool`] describes.

use js_sys::Array;
use wasm_bindgen::prelude::*;

use super::{
    host::to_number,
    pool::{RawPool, optional},
};
use crate::{Error, PagedOptions, blocks::Id};

/// JavaScript passes a list if it has to label or announce the pages and tables that a call rents.
fn pushing_to(ids: Option<Array>) -> impl FnMut(Id) {
    move |id| {
        if let Some(ids) = &ids {
            ids.push(&id.into());
        }
    }
}

#[wasm_bindgen]
impl RawPool {
    pub fn share(&self, id: u32, session: u32, ptr: f64, bytes: f64) -> u32 {
        self.on_rental(id, |ledger| {
            ledger.session_serial(session).ok_or(Error::SessionClosed)?;
            ledger.share(session, id, ptr as u64..(ptr + bytes) as u64)
        })
    }

    pub fn paged(
        &self,
        session: u32,
        row_bytes: f64,
        rows_per_page: u32,
        entry_bytes: u8,
        guard: bool,
        ids: Option<Array>,
    ) -> u32 {
        let options = (PagedOptions::default().rows_per_page(rows_per_page)).guard(guard);
        self.in_session(session, |ledger| {
            ledger.rent_paged(
                session,
                row_bytes as u64,
                entry_bytes,
                options,
                pushing_to(ids),
            )
        })
    }

    pub fn fork(&self, id: u32, session: u32, ids: Option<Array>) -> u32 {
        self.on_rental(id, |ledger| {
            ledger.session_serial(session).ok_or(Error::SessionClosed)?;
            ledger.fork(id, session, pushing_to(ids))
        })
    }

    pub fn append(&self, id: u32, count: f64, ids: Option<Array>) {
        self.on_rental(id, |ledger| {
            ledger.append(id, count as u64, pushing_to(ids))
        });
    }

    pub fn truncate(&self, id: u32, length: f64) {
        self.on_rental(id, |ledger| ledger.truncate(id, length as u64));
    }

    #[wasm_bindgen(js_name = dropBefore)]
    pub fn drop_before(&self, id: u32, index: f64) {
        self.on_rental(id, |ledger| ledger.drop_before(id, index as u64));
    }

    #[wasm_bindgen(js_name = rowOffset)]
    pub fn row_offset(&self, id: u32, index: f64) -> f64 {
        self.on_rental(id, |ledger| {
            Ok(to_number(ledger.row_range(id, index as u64)?.start))
        })
    }

    /// What [`Self::admit`] would set aside. It fails if no release could make room for that.
    #[wasm_bindgen(js_name = reservableBytes)]
    pub fn reservable_bytes(&self, reserve_bytes: f64, max_bytes: f64) -> f64 {
        self.with(|ledger| {
            (ledger.reservable_bytes(reserve_bytes as u64, optional(max_bytes))).map(to_number)
        })
    }

    pub fn admit(&self, reserve_bytes: f64, max_bytes: f64) -> u32 {
        self.with(|ledger| ledger.open_reserved_session(reserve_bytes as u64, optional(max_bytes)))
    }

    /// See [`Ledger::make_room`](crate::ledger::Ledger::make_room).
    #[wasm_bindgen(js_name = makeRoom)]
    pub fn make_room(&self, session: u32, charge_bytes: f64, requested_bytes: f64) {
        self.in_session(session, |ledger| {
            ledger.make_room(session, charge_bytes as u64, requested_bytes as u64)
        });
    }

    #[wasm_bindgen(js_name = ungrownBytes)]
    pub fn ungrown_bytes(&self) -> f64 {
        self.with(|ledger| Ok(to_number(ledger.ungrown_bytes())))
    }

    #[wasm_bindgen(js_name = unspentBytes)]
    pub fn unspent_bytes(&self, session: u32) -> f64 {
        self.in_session(session, |ledger| {
            Ok(to_number(ledger.unspent_bytes(session)))
        })
    }
}
