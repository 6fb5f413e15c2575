//! Three float32 kernels that allocate nothing. Each takes the addresses of its inputs, outputs and
//! workspaces, in that order, and then its sizes. Images are square, with channels last.

use std::slice;

/// A 3 x 3 convolution with zero padding. `patches` receives the pixels under each window.
///
/// # Safety
/// With `pixels = side * side`, the buffers hold `pixels * depth`, `filters * 9 * depth`,
/// `pixels * filters` and `pixels * 9 * depth` floats. The last two overlap nothing else.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn convolve(
    image: *const f32,
    weights: *const f32,
    out: *mut f32,
    patches: *mut f32,
    side: usize,
    depth: usize,
    filters: usize,
) {
    let (pixels, patch_len) = (side * side, 9 * depth);
    // SAFETY: the caller vouches for these lengths, and that the mutable two are apart.
    let (image, weights, out, patches) = unsafe {
        (
            slice::from_raw_parts(image, pixels * depth),
            slice::from_raw_parts(weights, filters * patch_len),
            slice::from_raw_parts_mut(out, pixels * filters),
            slice::from_raw_parts_mut(patches, pixels * patch_len),
        )
    };
    for (index, tap) in patches.chunks_exact_mut(depth).enumerate() {
        let (pixel, corner) = (index / 9, index % 9);
        let row = (pixel / side + corner / 3).wrapping_sub(1);
        let column = (pixel % side + corner % 3).wrapping_sub(1);
        if row < side && column < side {
            tap.copy_from_slice(&image[(row * side + column) * depth..][..depth]);
        } else {
            tap.fill(0.0);
        }
    }
    for (patch, out) in patches
        .chunks_exact(patch_len)
        .zip(out.chunks_exact_mut(filters))
    {
        for (filter, sum) in weights.chunks_exact(patch_len).zip(out) {
            *sum = patch.iter().zip(filter).map(|(a, b)| a * b).sum();
        }
    }
}

/// Writes `max(a + b, 0)`.
///
/// # Safety
/// Each buffer holds `len` floats. `out` may be `a` or `b`, so this makes no slices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn add_relu(a: *const f32, b: *const f32, out: *mut f32, len: usize) {
    for index in 0..len {
        // SAFETY: `index` is within the length that the caller vouches for.
        unsafe { *out.add(index) = (*a.add(index) + *b.add(index)).max(0.0) };
    }
}

/// Halves an image's side, by the mean of each 2 x 2 square.
///
/// # Safety
/// `image` holds `side * side * depth` floats and `out` a quarter of that. They do not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn shrink(image: *const f32, out: *mut f32, side: usize, depth: usize) {
    let half = side / 2;
    // SAFETY: the caller vouches for these lengths, and that the two are apart.
    let (image, out) = unsafe {
        (
            slice::from_raw_parts(image, side * side * depth),
            slice::from_raw_parts_mut(out, half * half * depth),
        )
    };
    for (index, mean) in out.iter_mut().enumerate() {
        let (pixel, channel) = (index / depth, index % depth);
        let corner = 2 * (pixel / half * side + pixel % half);
        let square = [0, 1, side, side + 1].map(|step| image[(corner + step) * depth + channel]);
        *mean = square.iter().sum::<f32>() / 4.0;
    }
}
