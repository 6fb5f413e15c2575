//! How many rentals are live, their bytes, and the peak of those bytes.

/// The low bits of a sum count rentals, of which there are 2^22 at most. The other 40 count bytes,
/// of which a heap has 2^36 at most.
const COUNT_BITS: u32 = 24;

/// Both figures share one number, since every rental and release changes two tallies.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    sum: u64,
    peak_sum: u64,
}

#[inline(always)]
fn sum_of_one(bytes: u64) -> u64 {
    debug_assert_eq!(bytes >> (u64::BITS - COUNT_BITS), 0);
    bytes << COUNT_BITS | 1
}

impl Tally {
    #[inline(always)]
    pub(super) fn add(&mut self, bytes: u64) {
        self.sum += sum_of_one(bytes);
        if self.sum > self.peak_sum {
            self.peak_sum = self.sum;
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, bytes: u64) {
        debug_assert!(self.count() > 0);
        self.sum -= sum_of_one(bytes);
    }

    /// The peak stays.
    pub(super) fn remove_all(&mut self) {
        self.sum = 0;
    }

    #[inline(always)]
    pub(super) fn count(&self) -> u32 {
        self.sum as u32 % (1 << COUNT_BITS)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.sum >> COUNT_BITS
    }

    pub(super) fn peak_bytes(&self) -> u64 {
        self.peak_sum >> COUNT_BITS
    }
}
