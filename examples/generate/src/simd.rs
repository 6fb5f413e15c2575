//! The two loops that take nearly all of the time, four floats at once. Lengths are multiples of 16.

use std::arch::wasm32::{f32x4, f32x4_add, f32x4_extract_lane, f32x4_mul, f32x4_splat, v128};

fn load(&[a, b, c, d]: &[f32; 4]) -> v128 {
    f32x4(a, b, c, d)
}

fn lanes(vector: v128) -> [f32; 4] {
    [
        f32x4_extract_lane::<0>(vector),
        f32x4_extract_lane::<1>(vector),
        f32x4_extract_lane::<2>(vector),
        f32x4_extract_lane::<3>(vector),
    ]
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    // Four sums, so that an addition need not wait for the one before.
    let mut sums = [f32x4_splat(0.0); 4];
    for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
        for ((sum, a), b) in sums.iter_mut().zip(a.as_chunks().0).zip(b.as_chunks().0) {
            *sum = f32x4_add(*sum, f32x4_mul(load(a), load(b)));
        }
    }
    let [a, b, c, d] = sums;
    lanes(f32x4_add(f32x4_add(a, b), f32x4_add(c, d)))
        .iter()
        .sum()
}

/// Adds each of `N` rows to `out`, times its factor.
pub fn add_scaled<const N: usize>(out: &mut [f32], factors: [f32; N], rows: [&[f32]; N]) {
    let out = out.as_chunks_mut::<4>().0;
    let factors = factors.map(|factor| f32x4_splat(factor));
    let rows = rows.map(|row| &row.as_chunks::<4>().0[..out.len()]);
    for (index, out) in out.iter_mut().enumerate() {
        let mut sum = load(out);
        for (factor, row) in factors.iter().zip(rows) {
            sum = f32x4_add(sum, f32x4_mul(*factor, load(&row[index])));
        }
        *out = lanes(sum);
    }
}
