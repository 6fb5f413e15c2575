//! An attention kernel that allocates nothing: the caller rents every buffer from a pool.

use std::slice;

/// Writes `softmax(q · kᵀ / √width) · v` to `out`, one query row at a time.
fn attend(q: &[f32], k: &[f32], v: &[f32], out: &mut [f32], weights: &mut [f32], width: usize) {
    let scale = (width as f32).sqrt().recip();
    for (query, out) in q.chunks_exact(width).zip(out.chunks_exact_mut(width)) {
        for (weight, key) in weights.iter_mut().zip(k.chunks_exact(width)) {
            *weight = scale * query.iter().zip(key).map(|(a, b)| a * b).sum::<f32>();
        }
        // Subtracting the largest score keeps `exp` from overflowing.
        let largest = weights.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        for weight in weights.iter_mut() {
            *weight = (*weight - largest).exp();
        }
        let total: f32 = weights.iter().sum();

        out.fill(0.0);
        for (weight, value) in weights.iter().zip(v.chunks_exact(width)) {
            for (sum, element) in out.iter_mut().zip(value) {
                *sum += weight / total * element;
            }
        }
    }
}

/// Scaled dot-product attention over matrices of `tokens` rows and `width` columns.
///
/// # Safety
/// `q`, `k`, `v` and `out` each point to `tokens * width` floats, and `scratch` to `tokens` floats.
/// `out` and `scratch` overlap nothing else.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attention(
    q: *const f32,
    k: *const f32,
    v: *const f32,
    out: *mut f32,
    scratch: *mut f32,
    tokens: usize,
    width: usize,
) {
    let len = tokens * width;
    if len == 0 {
        return;
    }
    // SAFETY: the caller vouches for these lengths, and that the mutable two are apart.
    let (q, k, v, out, weights) = unsafe {
        (
            slice::from_raw_parts(q, len),
            slice::from_raw_parts(k, len),
            slice::from_raw_parts(v, len),
            slice::from_raw_parts_mut(out, len),
            slice::from_raw_parts_mut(scratch, tokens),
        )
    };
    attend(q, k, v, out, weights, width);
}
