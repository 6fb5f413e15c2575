//! Which cuts to make, and which stages stay in memory.

use std::ops::Range;

use super::Shapes;
use super::slots::{Cost, Slots};
use crate::cost::{MIB, budget_for, usable_in};
use crate::file::schema::data_type;
use crate::graph::{Dim, Shape};

const MIN_STAGE_BYTES: u64 = 2 * MIB;
/// Larger stages save no time, and their weights wait in JavaScript's memory.
const MAX_STAGE_BYTES: u64 = 8 * MIB;
const MIN_PART_BYTES: u64 = 4 * MIB;
/// Every plan leaves this much for a run's values.
const MIN_RUN_BYTES: u64 = 4 * MIB;
/// A guess at each size that varies. It serves only to compare one cut with another.
const VARYING_SIZE: u64 = 32;
const UNKNOWN_BYTES: u64 = MIB;

pub struct Budget {
    pub max_bytes: u64,
    /// What ORT takes beside weights and a run's values.
    pub fixed_bytes: u64,
    /// Whether all of the room is for the run.
    pub keeps_nothing: bool,
    /// How many plans keep their stages in this budget. Only one of them runs at a time.
    pub sharer_count: u64,
}

impl Budget {
    pub fn new(max_bytes: u64, fixed_bytes: u64, keeps_nothing: bool) -> Self {
        Self {
            max_bytes,
            fixed_bytes,
            keeps_nothing,
            sharer_count: 1,
        }
    }

    fn room_bytes(&self) -> u64 {
        usable_in(self.max_bytes).saturating_sub(self.fixed_bytes)
    }

    /// What is left free for a run's values, whose size nobody knows yet.
    pub fn run_bytes(&self) -> u64 {
        (self.max_bytes / 4).max(MIN_RUN_BYTES)
    }

    pub fn stage_bytes(&self) -> u64 {
        (self.room_bytes() / 4).clamp(MIN_STAGE_BYTES, MAX_STAGE_BYTES)
    }

    /// A larger weight is split. Columns are slow to read, so this is as large as it can be.
    pub fn part_bytes(&self) -> u64 {
        (self.room_bytes() / 3).max(MIN_PART_BYTES)
    }

    /// The budget that a stage of that cost needs.
    pub fn least_for(&self, cost: Cost) -> u64 {
        budget_for(
            cost.peak_bytes()
                .max(2 * MIN_STAGE_BYTES)
                .saturating_add(self.fixed_bytes + MIN_RUN_BYTES),
        )
    }
}

fn likely_bytes(shape: &Shape) -> u64 {
    let size = |dim: &Dim| {
        if let Dim::Fixed(size) = dim {
            *size
        } else {
            VARYING_SIZE
        }
    };
    let element_bytes = data_type::bits(shape.data_type).unwrap_or(64).div_ceil(8);
    let sizes = shape.dims.as_ref().map(|dims| dims.iter().map(size));
    sizes.map_or(UNKNOWN_BYTES, |sizes| {
        sizes
            .fold(element_bytes, u64::saturating_mul)
            .min(u32::MAX.into())
    })
}

/// Groups the slots into stages of at most `stage_bytes`, each ending where few bytes are live.
pub fn ranges(slots: &Slots, shapes: &Shapes, stage_bytes: u64) -> Vec<Range<usize>> {
    // Only a tensor can leave ORT, so anything else weighs more than all tensors.
    const UNCUTTABLE: i128 = 1 << 80;
    let count = slots.costs.len();
    let mut live = vec![0; count + 1];
    for life in &slots.lives {
        let bytes = shapes
            .get(life.name)
            .map_or(UNCUTTABLE, |shape| likely_bytes(shape).into());
        live[life.first_slot + 1] += bytes;
        live[life.last_slot + 1] -= bytes;
    }
    (1..=count).for_each(|slot| live[slot] += live[slot - 1]);

    let (mut ranges, mut start) = (Vec::new(), 0);
    while start < count {
        let (mut cost, mut best) = (Cost::default(), None);
        for (end, &live_bytes) in live.iter().enumerate().skip(start + 1) {
            cost = cost.and(slots.costs[end - 1]);
            if best.is_some()
                && (cost.weight_bytes > stage_bytes || cost.peak_bytes() > 2 * stage_bytes)
            {
                break;
            }
            // A stage that is less than half full would cost more in calls than it saves in copies.
            let rank = if 2 * cost.weight_bytes < stage_bytes && end < count {
                UNCUTTABLE - 1
            } else {
                live_bytes
            };
            if live_bytes < UNCUTTABLE && best.is_none_or(|(least, _)| rank <= least) {
                best = Some((rank, end));
            }
        }
        let end = best.map_or(count, |(_, end)| end);
        ranges.push(std::mem::replace(&mut start, end)..end);
    }
    ranges
}

pub struct Size {
    pub cost: Cost,
    /// The part of its weights that can be inputs.
    pub fed_bytes: u64,
}

/// How much of a stage stays in memory between runs.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Stay {
    /// Nothing: its session is made for each run. This is the slowest, and works for any stage.
    Reloaded,
    /// Its session, but not the weights that can be inputs.
    Fed,
    Resident,
}

/// Spends the budget, or else gives the least that would do.
pub fn stays(sizes: &[Size], budget: &Budget) -> Result<Vec<Stay>, u64> {
    let largest = sizes
        .iter()
        .map(|size| size.cost)
        .max_by_key(|cost| cost.peak_bytes())
        .unwrap_or_default();
    if budget.least_for(largest) > budget.max_bytes {
        return Err(budget.least_for(largest));
    }
    let free_bytes = budget.room_bytes().saturating_sub(largest.peak_bytes());
    let spare_bytes = if budget.keeps_nothing {
        0
    } else {
        free_bytes.saturating_sub(budget.run_bytes())
    };
    // Biases and the like take little room, and keeping them keeps their sessions.
    let mut left_bytes = spare_bytes.max(free_bytes / 16) / budget.sharer_count;
    let mut spend = |bytes: u64| {
        left_bytes
            .checked_sub(bytes + bytes / 16)
            .inspect(|&left| left_bytes = left)
            .is_some()
    };

    let unfed_bytes = |size: &Size| size.cost.weight_bytes.saturating_sub(size.fed_bytes);
    let mut order: Vec<_> = (0..sizes.len()).collect();
    order.sort_by_key(|&stage| unfed_bytes(&sizes[stage]));
    let mut stays = vec![Stay::Reloaded; sizes.len()];
    for stage in order {
        if spend(unfed_bytes(&sizes[stage])) {
            stays[stage] = Stay::Fed;
        }
    }
    for (stay, size) in stays.iter_mut().zip(sizes) {
        if *stay == Stay::Fed && !budget.keeps_nothing && spend(size.fed_bytes) {
            *stay = Stay::Resident;
        }
    }
    Ok(stays)
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;
    use crate::testing::{Sketch, shape};

    #[test]
    fn a_cut_goes_at_the_narrowest_value_that_is_a_tensor() {
        let arena = Bump::new();
        let mut sketch = Sketch::new(&arena);
        sketch
            .input("x", 1, "n 512")
            .floats("w", &[512, 512])
            .output("y", "");
        sketch.node("Mul x w -> a; Mul a w -> b; Mul b w -> c; Mul c w -> d; Mul d w -> y");
        let slots = Slots::of(&sketch.model).unwrap();
        let mut shapes: Shapes = [("a", "1"), ("b", "9"), ("c", "5"), ("d", "7")]
            .map(|(name, dims)| (name.into(), shape(1, dims)))
            .into();
        assert_eq!(ranges(&slots, &shapes, 4 * MIB), [0..3, 3..5]);
        shapes.remove("c");
        assert_eq!(ranges(&slots, &shapes, 4 * MIB), [0..4, 4..5]);
    }

    #[test]
    fn room_goes_first_to_the_stages_that_cannot_be_fed() {
        let size = |fed_bytes| Size {
            cost: Cost {
                weight_bytes: 8 * MIB,
                copy_bytes: 0,
            },
            fed_bytes,
        };
        let sizes = [size(8 * MIB), size(0), size(0)];
        let within = |max_bytes, keeps_nothing| {
            stays(&sizes, &Budget::new(max_bytes, 12 * MIB, keeps_nothing)).unwrap()
        };
        assert_eq!(
            within(44 * MIB, false),
            [Stay::Fed, Stay::Resident, Stay::Reloaded]
        );
        assert_eq!(
            within(44 * MIB, true),
            [Stay::Fed, Stay::Reloaded, Stay::Reloaded]
        );
        assert_eq!(within(80 * MIB, false), [Stay::Resident; 3]);
    }
}
