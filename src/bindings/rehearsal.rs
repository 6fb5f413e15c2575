//! Trying rentals out on an empty heap, for a caller that knows which ones are to come.

use js_sys::Float64Array;
use wasm_bindgen::prelude::*;

use super::{host::to_number, pool::RawPool};
use crate::ledger::Move;

#[wasm_bindgen]
impl RawPool {
    /// A positive number rents that many bytes, and is replaced by their offset. Any other
    /// releases the block of the move whose index is minus that number. The pool does not change.
    pub fn rehearse(&self, moves: &Float64Array) {
        let read = (0..moves.length()).map(|index| match moves.get_index(index) {
            bytes if bytes > 0.0 => Move::Rent(bytes as u64),
            negated => Move::Release(-negated as usize),
        });
        let write = |index, offset| moves.set_index(index as u32, to_number(offset));
        self.with(|ledger| ledger.rehearse(read, write));
    }
}
