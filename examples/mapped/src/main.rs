//! Multiplies a vector by every float32 matrix of a safetensors file, in a pool smaller than they are.
//!
//! `cargo run --release --package mapped-example -- model.safetensors 16` allows the pool 16 MiB.

use std::{
    error::Error,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

use safetensors::{Dtype, tensor::Metadata};
use tensorheap::{Mapped, NativeMemory, Pool, PoolOptions, Span, Stats};

type Outcome<T> = Result<T, Box<dyn Error>>;

const MIB: u64 = 1 << 20;
/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

struct Matrix {
    mapped: Mapped,
    row_count: u64,
    row_bytes: u64,
}

/// Reads only the header, and rents nothing.
fn map_matrices(pool: &mut Pool<NativeMemory>, file: &mut impl Read) -> Outcome<Vec<Matrix>> {
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let header_bytes = u64::from_le_bytes(length);
    if header_bytes > MAX_HEADER_BYTES {
        return Err("this is not a safetensors file".into());
    }
    let header: Metadata = serde_json::from_reader(io::BufReader::new(file.take(header_bytes)))?;
    let mut matrices = Vec::new();
    for info in header
        .offset_keys()
        .iter()
        .filter_map(|name| header.info(name))
    {
        if let (Dtype::F32, &[row_count @ (1..), column_count @ (1..)]) =
            (info.dtype, &info.shape[..])
        {
            let [start, end] =
                <[usize; 2]>::from(info.data_offsets).map(|at| 8 + header_bytes + at as u64);
            matrices.push(Matrix {
                mapped: pool.map(pool.root(), start..end)?,
                row_count: row_count as u64,
                row_bytes: 4 * column_count as u64,
            });
        }
    }
    Ok(matrices)
}

/// The sum of the matrix's product with a vector of ones, a band of about 1 MiB at a time.
fn multiply(
    pool: &mut Pool<NativeMemory>,
    file: &mut (impl Read + Seek),
    matrix: &Matrix,
) -> Outcome<f32> {
    let input = pool.rent(pool.root(), matrix.row_bytes)?;
    bytemuck::cast_slice_mut::<_, f32>(pool.bytes_mut(input)?).fill(1.0);
    let (band_rows, mut sum) = ((MIB / matrix.row_bytes).max(1), 0.0);
    for first in (0..matrix.row_count).step_by(band_rows as usize) {
        let end = matrix.row_count.min(first + band_rows);
        let band = pool.map_part(
            matrix.mapped,
            first * matrix.row_bytes..end * matrix.row_bytes,
        )?;
        let pin = pool.pin_mapped(band, |target, offset| {
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(target)
        })?;
        let [weights, x] = pool.disjoint_mut([Span::from(&pin), input.into()])?;
        let [weights, x] = [weights, x].map(|bytes| bytemuck::cast_slice::<_, f32>(bytes));
        for row in weights.chunks(x.len()) {
            sum += row.iter().zip(x).map(|(w, x)| w * x).sum::<f32>();
        }
        pool.unpin_mapped(pin)?;
    }
    pool.release(input)?;
    Ok(sum)
}

/// The result of each of three passes, and the pool's accounts after it.
fn run(mut file: impl Read + Seek, max_bytes: u64) -> Outcome<Vec<(f32, Stats)>> {
    let memory = NativeMemory::new(max_bytes + MIB).ok_or("there is no such address space")?;
    let mut pool = Pool::new(memory, PoolOptions::default().max_bytes(max_bytes))?;
    let matrices = map_matrices(&mut pool, &mut file)?;
    let pass = |_| {
        let sums = matrices
            .iter()
            .map(|matrix| multiply(&mut pool, &mut file, matrix));
        Ok((sums.sum::<Outcome<f32>>()?, pool.stats()))
    };
    (0..3).map(pass).collect()
}

fn main() -> Outcome<()> {
    let [path, max_mib] = <[String; 2]>::try_from(std::env::args().skip(1).collect::<Vec<_>>())
        .map_err(|_| "give a safetensors file, and the pool's limit in MiB")?;
    let max_bytes = u64::from(max_mib.parse::<u32>()?) * MIB;
    for (sum, stats) in run(File::open(path)?, max_bytes)? {
        let [resident, read] = [stats.mapped_bytes, stats.read_bytes].map(|bytes| bytes / MIB);
        println!("sum {sum}: {resident} MiB resident, {read} MiB read so far");
    }
    Ok(())
}

#[test]
fn the_sums_are_the_same_in_a_pool_smaller_than_the_file() -> Outcome<()> {
    let values: Vec<f32> = (0..3 << 20).map(|at| (at % 3) as f32).collect();
    let view = safetensors::tensor::TensorView::new(
        Dtype::F32,
        vec![3072, 1024],
        bytemuck::cast_slice(&values),
    )?;
    let file = safetensors::serialize([("a", &view), ("b", &view)], None)?;
    for (max_mib, read_mib) in [(32, 24), (9, 24 + 2 * 17)] {
        let passes = run(io::Cursor::new(&file), max_mib * MIB)?;
        assert!(passes.iter().all(|&(sum, _)| sum == (6 << 20) as f32));
        assert_eq!(passes[2].1.read_bytes, read_mib * MIB);
    }
    Ok(())
}
