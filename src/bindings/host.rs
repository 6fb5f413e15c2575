//! The JavaScript objects that the ledger calls: a pool's memory, and receivers of its reports.

use core::ops::Range;

use wasm_bindgen::prelude::*;

use crate::{
    Error, MEMORY_PAGE_BYTES, Memory,
    blocks::Id,
    ledger::{Block, Ledger},
};

#[wasm_bindgen]
extern "C" {
    /// `Port` of `pkg-template/bridge/port.ts`.
    pub type Host;

    #[wasm_bindgen(method, catch, js_name = pageCount)]
    fn page_count(this: &Host) -> Result<f64, JsValue>;
    #[wasm_bindgen(method, catch, js_name = grow)]
    fn grow_pages(this: &Host, pages: f64) -> Result<f64, JsValue>;
    #[wasm_bindgen(method, catch, js_name = fill)]
    fn fill_bytes(this: &Host, offset: f64, bytes: f64, byte: u8) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = copy)]
    fn copy_bytes(this: &Host, source: f64, bytes: f64, target: f64) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = read)]
    fn read_bytes(this: &Host, offset: f64, into: &mut [u8]) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = write)]
    fn write_bytes(this: &Host, offset: f64, bytes: &[u8]) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn freed(this: &Host, id: u32) -> Result<(), JsValue>;

    #[wasm_bindgen(method, catch)]
    fn refused(this: &Host, why: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = ranOut)]
    fn ran_out(
        this: &Host,
        limit: u8,
        live: f64,
        largest_free: f64,
        max: f64,
    ) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn damaged(this: &Host, id: u32, ptr: f64, bytes: f64, offset: f64) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = unknownPointer)]
    fn unknown_pointer(this: &Host) -> Result<(), JsValue>;

    /// `Visitor` of `pkg-template/bridge/blocks.ts`.
    pub type Visitor;

    #[allow(clippy::too_many_arguments)]
    #[wasm_bindgen(method, catch)]
    fn rented(
        this: &Visitor,
        id: u32,
        session: i32,
        kind: u8,
        address: f64,
        size: f64,
        bytes: f64,
        ref_count: u32,
        alignment: f64,
        is_first: bool,
        pinned: bool,
        guarded: bool,
        noted: bool,
    ) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn idle(this: &Visitor, address: f64, size: f64, cached: bool) -> Result<(), JsValue>;
}

/// Sizes stay far below 2^53, and the signed conversions are single instructions.
#[inline(always)]
pub(super) fn to_number(value: u64) -> f64 {
    value as i64 as f64
}

fn length_of(range: &Range<u64>) -> f64 {
    to_number(range.end - range.start)
}

// Only `grow` is expected to throw. The ledger passes ranges inside the memory, and could do
// nothing about a failure to reach them.
impl Memory for Host {
    fn size_bytes(&self) -> u64 {
        (self.page_count().unwrap_or(0.0) as u64).saturating_mul(MEMORY_PAGE_BYTES)
    }

    fn grow(&mut self, pages: u64) -> Option<u64> {
        let previous = self.grow_pages(to_number(pages)).ok()?;
        (previous >= 0.0).then_some(previous as u64)
    }

    fn grows_zeroed(&self) -> bool {
        true
    }

    fn fill(&mut self, range: Range<u64>, byte: u8) {
        let _ = self.fill_bytes(to_number(range.start), length_of(&range), byte);
    }

    fn copy(&mut self, source: Range<u64>, target: u64) {
        let _ = self.copy_bytes(
            to_number(source.start),
            length_of(&source),
            to_number(target),
        );
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        let _ = self.read_bytes(to_number(offset), into);
    }

    fn store_bytes(&mut self, offset: u64, bytes: &[u8]) {
        let _ = self.write_bytes(to_number(offset), bytes);
    }
}

impl Host {
    pub(super) fn report_freed(&self, id: Id) {
        let _ = self.freed(id);
    }

    /// Hands an error over without allocating, since the bookkeeping may be what ran out.
    #[cold]
    pub(super) fn report(&self, error: Error) {
        let _ = match error {
            Error::InvalidArgument(why) => self.refused(why),
            Error::OutOfMemory(s) => {
                let [live, largest_free, max] =
                    [s.live_bytes, s.largest_free_bytes, s.max_bytes].map(to_number);
                self.ran_out(s.limit as u8, live, largest_free, max)
            }
            Error::GuardCorrupted(d) => self.damaged(
                d.id,
                to_number(d.rental_offset),
                to_number(d.rental_bytes),
                d.offset as f64,
            ),
            Error::MappedBytesWritten => self.refused("mapped bytes were written to"),
            Error::UnknownPointer => self.unknown_pointer(),
            Error::UseAfterRelease | Error::SessionClosed | Error::WrongPool => {
                self.refused("the handle is stale")
            }
        };
    }
}

impl Visitor {
    pub(super) fn visit_rental(&self, ledger: &Ledger<Host>, id: Id) {
        ledger
            .blocks_of(id)
            .for_each(|block| self.visit_block(&block));
    }

    fn visit_block(&self, block: &Block) {
        let _ = self.rented(
            block.id,
            block.session.map_or(-1, |session| session as i32),
            block.kind as u8,
            to_number(block.stretch.start),
            length_of(&block.stretch),
            to_number(block.bytes),
            block.ref_count,
            to_number(block.alignment),
            block.is_first,
            block.pinned,
            block.guarded,
            block.noted,
        );
    }

    pub(super) fn visit_idle(&self, range: &Range<u64>, cached: bool) {
        let _ = self.idle(to_number(range.start), length_of(range), cached);
    }
}
