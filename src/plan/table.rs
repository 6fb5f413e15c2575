//! Vectors whose growth can fail, and the planner's only sort.
//!
//! A plan's tables grow with its input, so running out of memory must be an error and not an abort.

use alloc::vec::Vec;

use super::PlanError;

pub(crate) type Fallible<T> = Result<T, NoMemory>;

/// The allocator refused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoMemory;

impl From<NoMemory> for PlanError {
    fn from(_: NoMemory) -> Self {
        Self::OutOfMemory
    }
}

pub(crate) fn with_capacity<T>(len: usize) -> Fallible<Vec<T>> {
    let mut table = Vec::new();
    table.try_reserve_exact(len).map_err(|_| NoMemory)?;
    Ok(table)
}

pub(crate) fn filled<T: Clone>(value: T, len: usize) -> Fallible<Vec<T>> {
    let mut table = with_capacity(len)?;
    table.resize(len, value);
    Ok(table)
}

pub(crate) fn collect<T>(values: impl ExactSizeIterator<Item = T>) -> Fallible<Vec<T>> {
    let mut table = with_capacity(values.len())?;
    table.extend(values);
    Ok(table)
}

pub(crate) fn push<T>(table: &mut Vec<T>, value: T) -> Fallible<()> {
    table.try_reserve(1).map_err(|_| NoMemory)?;
    table.push(value);
    Ok(())
}

/// Sorts (key, index) pairs. Each further element type would add kilobytes to the wasm module.
#[inline(never)]
pub(crate) fn sort(pairs: &mut [(u64, u32)]) {
    pairs.sort_unstable();
}

/// The indices below `len`, each after its key, by rising key and then by index.
#[inline(never)]
pub(crate) fn sorted(len: usize, key: &dyn Fn(usize) -> u64) -> Fallible<Vec<(u64, u32)>> {
    let mut pairs = collect((0..len).map(|index| (key(index), index as u32)))?;
    sort(&mut pairs);
    Ok(pairs)
}

/// A key that sorts as the time does.
pub(crate) fn time_key(time: i64) -> u64 {
    time.abs_diff(i64::MIN)
}
