//! GPT-2's kernels in float32. They allocate nothing: the caller rents every buffer from a pool.
#![cfg(target_arch = "wasm32")]

mod simd;

use std::{array, f32::consts::FRAC_2_PI, slice};

use simd::{add_scaled, dot};

/// Writes `x`'s rows with a mean of 0 and a variance of 1, times `gain`, plus `bias`.
///
/// # Safety
/// `out` and `x` hold `rows * width` floats, `gain` and `bias` `width`. `out` overlaps nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn layer_norm(
    out: *mut f32,
    x: *const f32,
    gain: *const f32,
    bias: *const f32,
    rows: usize,
    width: usize,
    epsilon: f32,
) {
    // SAFETY: the caller vouches for these lengths, and that `out` is apart.
    let (out, x, gain, bias) = unsafe {
        (
            slice::from_raw_parts_mut(out, rows * width),
            slice::from_raw_parts(x, rows * width),
            slice::from_raw_parts(gain, width),
            slice::from_raw_parts(bias, width),
        )
    };
    for (out, x) in out.chunks_exact_mut(width).zip(x.chunks_exact(width)) {
        let mean = x.iter().sum::<f32>() / width as f32;
        out.iter_mut().zip(x).for_each(|(out, x)| *out = x - mean);
        let scale = (dot(out, out) / width as f32 + epsilon).sqrt().recip();
        for ((out, gain), bias) in out.iter_mut().zip(gain).zip(bias) {
            *out = *out * scale * gain + bias;
        }
    }
}

/// Adds `row` to each of the rows of `out`.
///
/// # Safety
/// `out` holds `rows * width` floats, and `row` `width`. They do not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn add_rows(out: *mut f32, row: *const f32, rows: usize, width: usize) {
    // SAFETY: the caller vouches for these lengths, and that `out` is apart.
    let (out, row) = unsafe {
        (
            slice::from_raw_parts_mut(out, rows * width),
            slice::from_raw_parts(row, width),
        )
    };
    for out in out.chunks_exact_mut(width) {
        add_scaled(out, [1.0], [row]);
    }
}

/// Adds to `out` one band's share of `x · matrix`. The band is `band_rows` rows of the matrix, from
/// `first_row` on. Both are multiples of four.
///
/// # Safety
/// The buffers hold `rows * outputs`, `rows * inputs` and `band_rows * outputs` floats.
/// `out` overlaps nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn add_product(
    out: *mut f32,
    x: *const f32,
    band: *const f32,
    rows: usize,
    inputs: usize,
    outputs: usize,
    first_row: usize,
    band_rows: usize,
) {
    // SAFETY: the caller vouches for these lengths, and that `out` is apart.
    let (out, x, band) = unsafe {
        (
            slice::from_raw_parts_mut(out, rows * outputs),
            slice::from_raw_parts(x, rows * inputs),
            slice::from_raw_parts(band, band_rows * outputs),
        )
    };
    // The weights are the outer loop, so that they leave main memory once for all rows.
    for (step, weights) in band.chunks_exact(4 * outputs).enumerate() {
        let weights: [_; 4] = array::from_fn(|index| &weights[index * outputs..]);
        for (out, x) in out.chunks_exact_mut(outputs).zip(x.chunks_exact(inputs)) {
            add_scaled(out, x.as_chunks().0[first_row / 4 + step], weights);
        }
    }
}

/// GELU in place, by the approximation that GPT-2 was trained with.
///
/// # Safety
/// `x` holds `len` floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gelu(x: *mut f32, len: usize) {
    // SAFETY: the caller vouches for the length.
    for x in unsafe { slice::from_raw_parts_mut(x, len) } {
        *x *= 0.5 * (1.0 + (FRAC_2_PI.sqrt() * (*x + 0.044715 * x.powi(3))).tanh());
    }
}

/// A paged cache, and the place in its rows where one layer has a key and then a value.
struct Cache {
    page_table: *const *const f32,
    rows_per_page: usize,
    row_len: usize,
    key_start: usize,
}

impl Cache {
    /// # Safety
    /// The cache has a row `index`, with `len` floats from `key_start` on.
    unsafe fn row(&self, index: usize, len: usize) -> &[f32] {
        // SAFETY: the table has an entry for each page, and a page holds its rows back to back.
        unsafe {
            let page = *self.page_table.add(index / self.rows_per_page);
            let row = page.add(index % self.rows_per_page * self.row_len);
            slice::from_raw_parts(row.add(self.key_start), len)
        }
    }
}

/// One query's attention, in each of `heads` heads, over the first `tokens` rows of a paged cache.
///
/// # Safety
/// `out` and `query` hold `width` floats, and `scores` `tokens`. `page_table` is that of a cache
/// with at least `tokens` rows of `row_len` floats, each with `2 * width` from `key_start` on.
/// `out` and `scores` overlap nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attend(
    out: *mut f32,
    query: *const f32,
    scores: *mut f32,
    page_table: *const *const f32,
    rows_per_page: usize,
    row_len: usize,
    key_start: usize,
    tokens: usize,
    width: usize,
    heads: usize,
) {
    // SAFETY: the caller vouches for these lengths, and that the mutable two are apart.
    let (out, query, scores) = unsafe {
        (
            slice::from_raw_parts_mut(out, width),
            slice::from_raw_parts(query, width),
            slice::from_raw_parts_mut(scores, tokens),
        )
    };
    let cache = Cache {
        page_table,
        rows_per_page,
        row_len,
        key_start,
    };
    // SAFETY: only the tokens below `tokens` are asked for, and the caller vouches for their rows.
    let key_and_value = |token| unsafe { cache.row(token, 2 * width) }.split_at(width);

    let head_len = width / heads;
    let scale = (head_len as f32).sqrt().recip();
    out.fill(0.0);
    for head in (0..heads).map(|head| head * head_len..(head + 1) * head_len) {
        for (token, score) in scores.iter_mut().enumerate() {
            *score = scale * dot(&query[head.clone()], &key_and_value(token).0[head.clone()]);
        }
        // Subtracting the largest score keeps `exp` from overflowing.
        let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        scores
            .iter_mut()
            .for_each(|score| *score = (*score - largest).exp());
        let total: f32 = scores.iter().sum();
        for (token, score) in scores.iter().enumerate() {
            let value = &key_and_value(token).1[head.clone()];
            add_scaled(&mut out[head.clone()], [score / total], [value]);
        }
    }
}

/// Writes the product of `x` with each of the `tokens` rows of `embeddings`.
///
/// # Safety
/// The buffers hold `tokens`, `width` and `tokens * width` floats. `out` overlaps nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logits(
    out: *mut f32,
    x: *const f32,
    embeddings: *const f32,
    tokens: usize,
    width: usize,
) {
    // SAFETY: the caller vouches for these lengths, and that `out` is apart.
    let (out, x, embeddings) = unsafe {
        (
            slice::from_raw_parts_mut(out, tokens),
            slice::from_raw_parts(x, width),
            slice::from_raw_parts(embeddings, tokens * width),
        )
    };
    for (out, row) in out.iter_mut().zip(embeddings.chunks_exact(width)) {
        *out = dot(x, row);
    }
}

/// The index of the largest logit: the greedy token.
///
/// # Safety
/// `logits` holds `tokens` floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn likeliest(logits: *const f32, tokens: usize) -> usize {
    // SAFETY: the caller vouches for the length.
    let logits = unsafe { slice::from_raw_parts(logits, tokens) };
    let best = (logits.iter().enumerate()).max_by(|(_, a), (_, b)| a.total_cmp(b));
    best.map_or(0, |(token, _)| token)
}
