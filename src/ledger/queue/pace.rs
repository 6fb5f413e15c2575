//! How often a waiter is tried again.
//!
//! Any change of the pool may have made room, and most tries cost next to nothing. But when there
//! are enough free bytes in the wrong places, a try may visit every block, to slide tensors or to
//! find aligned holes. Such searches are paid for by the changes between them. One that is not
//! paid for is put off, for a time in proportion to its cost.

/// The blocks that a search may visit for each change.
const BLOCKS_PER_CHANGE: u64 = 128;
/// The searches that a waiter may owe before it is slowed.
const FREE_SEARCHES: u64 = 4;
/// A visit takes some tens of nanoseconds, so searching takes a few percent of the time at most.
const BLOCKS_PER_MS: u32 = 1024;

#[derive(Default)]
pub(super) struct Pace {
    /// The waiter for whom the last search was made.
    turn: u64,
    owed_blocks: u64,
    block_count: u32,
    largest_bytes: u64,
}

impl Pace {
    pub(super) fn searched(&mut self, turn: u64, block_count: u32, largest_bytes: u64) {
        let owed_blocks = if turn == self.turn {
            self.owed_blocks
        } else {
            0
        };
        let cost = u64::from(block_count);
        *self = Self {
            turn,
            owed_blocks: owed_blocks.min(FREE_SEARCHES * cost) + cost,
            block_count,
            largest_bytes,
        };
    }

    /// Counts one change. A new hole of the waiter's `bytes` is always worth a try.
    pub(super) fn delay_ms(&mut self, turn: u64, bytes: u64, largest_bytes: u64) -> u32 {
        self.owed_blocks = self.owed_blocks.saturating_sub(BLOCKS_PER_CHANGE);
        let is_due = turn != self.turn
            || self.owed_blocks <= FREE_SEARCHES * u64::from(self.block_count)
            || (largest_bytes >= bytes && largest_bytes > self.largest_bytes);
        if is_due {
            0
        } else {
            self.block_count / BLOCKS_PER_MS
        }
    }
}
