//! Mapped bytes, for JavaScript, which reads them. The calls fail as [`super::pool`] describes.

use wasm_bindgen::prelude::*;

use super::{
    host::{Host, Visitor, to_number},
    pool::RawPool,
    quick::packed,
};
use crate::{
    Error,
    ledger::{Ledger, MappingId},
};

impl RawPool {
    /// Runs `action` if `id` is a live mapping.
    fn on_mapping<T: Default>(
        &self,
        id: MappingId,
        action: impl FnOnce(&mut Ledger<Host>) -> Result<T, Error>,
    ) -> T {
        self.with(|ledger| {
            ledger.mapping_serial(id).ok_or(Error::UseAfterRelease)?;
            action(ledger)
        })
    }

    /// Runs `action` if `id` is a pinned mapping, which may have been released.
    fn on_pinned<T: Default>(
        &self,
        id: MappingId,
        action: impl FnOnce(&mut Ledger<Host>) -> T,
    ) -> T {
        self.with(|ledger| match ledger.is_mapping_pinned(id) {
            true => Ok(action(ledger)),
            false => Err(Error::UseAfterRelease),
        })
    }
}

#[wasm_bindgen]
impl RawPool {
    pub fn map(&self, session: u32, bytes: f64) -> u32 {
        self.in_session(session, |ledger| ledger.map(session, bytes as u64, None))
    }

    #[wasm_bindgen(js_name = mapPart)]
    pub fn map_part(&self, whole: u32, bytes: f64) -> u32 {
        self.on_mapping(whole, |ledger| {
            ledger.map(ledger.mapping_session(whole), bytes as u64, Some(whole))
        })
    }

    pub fn unmap(&self, id: u32) {
        self.on_mapping(id, |ledger| {
            ledger.unmap(id);
            Ok(())
        });
    }

    #[wasm_bindgen(js_name = isResident)]
    pub fn is_resident(&self, id: u32) -> bool {
        self.on_mapping(id, |ledger| Ok(ledger.is_resident(id)))
    }

    /// Where a resident mapping's bytes are, until the next change.
    #[wasm_bindgen(js_name = mappedOffset)]
    pub fn mapped_offset(&self, id: u32) -> f64 {
        self.on_mapping(id, |ledger| Ok(to_number(ledger.mapped_range(id).start)))
    }

    /// Returns the block, packed as a quick call's, and negated if it has yet to be filled. The
    /// caller keeps a note for such a block.
    #[wasm_bindgen(js_name = pinMapped)]
    pub fn pin_mapped(&self, id: u32) -> f64 {
        self.on_mapping(id, |ledger| {
            let block = ledger.pin_mapped(id)?;
            ledger.mark_noted(block);
            let sign = if ledger.is_resident(id) { 1.0 } else { -1.0 };
            Ok(sign * packed(ledger, block))
        })
    }

    #[wasm_bindgen(js_name = markFilled)]
    pub fn mark_filled(&self, id: u32) {
        self.on_pinned(id, |ledger| ledger.mark_filled(id));
    }

    /// Returns `false` if the bytes were written to.
    #[wasm_bindgen(js_name = unpinMapped)]
    pub fn unpin_mapped(&self, id: u32, was_used: bool) -> bool {
        self.on_pinned(id, |ledger| ledger.unpin_mapped(id, was_used))
    }

    #[wasm_bindgen(js_name = countRead)]
    pub fn count_read(&self, id: u32, bytes: f64) {
        self.on_mapping(id, |ledger| {
            ledger.count_read(id, bytes as u64);
            Ok(())
        });
    }

    /// The resident mapped bytes of a session, or of the pool if `session` is negative: all of
    /// them, or those that are pinned.
    #[wasm_bindgen(js_name = mappedBytes)]
    pub fn mapped_bytes(&self, session: i32, only_pinned: bool) -> f64 {
        self.just(|ledger| {
            let bytes = ledger.mapped_bytes(u32::try_from(session).ok());
            to_number(if only_pinned {
                bytes.pinned
            } else {
                bytes.resident
            })
        })
    }

    #[wasm_bindgen(js_name = visitMapped)]
    pub fn visit_mapped(&self, visitor: &Visitor) {
        self.just(|ledger| {
            (ledger.mapped_blocks()).for_each(|id| visitor.visit_rental(ledger, id))
        });
    }
}
