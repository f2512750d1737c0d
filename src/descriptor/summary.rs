//! A whole picture as a few matrices: the moments of its [octaves](super::Features::Octaves).
//!
//! The picture is resized and divided by its level, so that neither its resolution nor its exposure
//! matters. Its features are averaged over blocks of 2 x 2 pixels, and a *cell* is 4 x 4 blocks.

use nalgebra::DVectorView;

use super::image::{Image, Region};
use super::moments::Accumulator;
use super::octaves::{self, GREY, PLANES};
use crate::error::{Result, require};
use crate::executor::Executor;
use crate::kernel::{Lanes, dispatch, triangle, vectorized};
use crate::memory::filled;
use crate::stack::Stack;

const STRIPES: usize = 4;
/// A colour cell holds the colours and the finest slopes. A grey cell holds the grey level, and the
/// next octave's spots and slopes. Both also hold a constant.
const CELLS: [[usize; 7]; 2] = [[0, GREY, GREY + 1, 1, 2, 3, 4], [0, 17, 18, 10, 11, 12, 13]];
/// The factors of those eight. They set what is too faint to count.
const GAINS: [f64; 8] = [16.0, 16.0, 16.0, 32.0, 32.0, 32.0, 32.0, 16.0];
const LOGS: usize = triangle(8);
/// A picture of more blocks has samples to spare: its rows are thinned, and its logarithms are taken
/// of cells that do not overlap.
const FEW_BLOCKS: usize = 32 * 32;

/// Summarises a picture of 1 or 3 channels, at a `size` of at least 16 x 16.
///
/// It returns the level, which is the root mean square of the pixels over `white`, and then these
/// matrices, each listed like a [tangent vector](crate::tangent_vectors):
///
/// 1. The covariance of the cells' mean features, for the 37 planes that need no colour.
/// 2. The same for all 43 planes, in each of four horizontal stripes.
/// 3. For each kind of cell, the second moments of `[v, 1]`. Here `v` lists `log(I + M)`, for the
///    second moments `M` within a cell, and the level's logarithm is added to its first entry. This
///    follows T. Matsukawa et al., "Hierarchical Gaussian descriptor", CVPR, 2016.
///
/// # Errors
/// If the sizes do not fit each other, or a pixel is not finite.
pub fn summarise<T: Copy + Into<f64>>(
    pixels: &[T],
    shape: [usize; 3],
    white: f64,
    size @ [height, width]: [usize; 2],
    executor: &Executor<'_>,
) -> Result<Vec<f64>> {
    let count = shape.into_iter().fold(1, usize::saturating_mul);
    require!(
        count == pixels.len() && count > 0 && matches!(shape[2], 1 | 3),
        "the pixels do not make a picture of shape {shape:?}, with 1 or 3 channels"
    );
    require!(size.iter().all(|side| (16..=4096).contains(side)), "a side must be 16 to 4096");
    dispatch!(vectors executor.level(), |zero| {
        let mut pixels = resized(zero, pixels, shape, size)?;
        let level = DVectorView::from(&pixels[..]).norm() / (pixels.len() as f64).sqrt();
        require!(level.is_finite(), "the image has a NaN, infinite or huge pixel");
        let unit = if level > 0.0 { level } else { white };
        pixels.iter_mut().for_each(|pixel| *pixel *= unit.recip());
        let blocks = blocks(zero, &Image { pixels: &pixels, height, width })?;

        let (means, mut out) = (cell_means(zero, &blocks, height / 2, width / 2)?, vec![level / white]);
        let (rows, columns, count) = (height / 4 - 1, width / 4 - 1, means.len() / PLANES);
        list_moments(zero, &means, [GREY, count, count], false, &mut out)?;
        for stripe in 0..STRIPES {
            let (top, bottom) = (stripe * rows / STRIPES, ((stripe + 1) * rows).div_ceil(STRIPES));
            let layout = [PLANES, count, (bottom - top) * columns];
            list_moments(zero, &means[top * columns..], layout, false, &mut out)?;
        }
        let area = blocks.len() / PLANES;
        for planes in CELLS.map(|cell| cell.map(|plane| &blocks[plane * area..][..area])) {
            let mut logs = cell_logs(zero, planes, width / 2, executor)?;
            let count = logs.len() / LOGS;
            logs[..count].iter_mut().for_each(|entry| *entry += (unit / white).ln());
            list_moments(zero, &logs, [LOGS, count, count], true, &mut out)?;
        }
        Ok(out)
    })
}

/// Three channels of a new size, by a triangular filter as wide as Pillow's bilinear one.
fn resized<V: Lanes, T: Copy + Into<f64>>(
    zero: V,
    pixels: &[T],
    [height, width, channels]: [usize; 3],
    size: [usize; 2],
) -> Result<Vec<f64>> {
    let (mut out, mut row) = (filled(0.0, 3 * size[0] * size[1])?, filled(0.0, width * channels)?);
    let across: Vec<Vec<_>> = (0..size[1]).map(|x| taps(x, width, size[1]).collect()).collect();
    vectorized!(zero, {
        for (y, out) in out.chunks_exact_mut(3 * size[1]).enumerate() {
            row.fill(0.0);
            for (y, weight) in taps(y, height, size[0]) {
                let old = &pixels[y * row.len()..];
                row.iter_mut().zip(old).for_each(|(sum, &pixel)| *sum += weight * pixel.into());
            }
            for (taps, out) in across.iter().zip(out.as_chunks_mut::<3>().0) {
                *out = taps.iter().fold([0.0; 3], |sums, &(x, weight)| {
                    let rgb = row[x * channels..][..channels].try_into().unwrap_or([row[x]; 3]);
                    std::array::from_fn(|c| sums[c] + weight * rgb[c])
                });
            }
        }
        Ok(out)
    })
}

/// The old pixels under a new pixel's triangle, and their weights.
fn taps(pixel: usize, old: usize, new: usize) -> impl Iterator<Item = (usize, f64)> {
    let scale = old as f64 / new as f64;
    let (centre, reach) = ((pixel as f64 + 0.5) * scale - 0.5, scale.max(1.0));
    let span = (centre - reach + 1.0) as usize..old.min((centre + reach).ceil() as usize);
    let height = move |at: usize| reach - (at as f64 - centre).abs();
    let total: f64 = span.clone().map(height).sum();
    span.map(move |at| (at, height(at) / total))
}

/// The planes of the blocks' mean features.
fn blocks<V: Lanes>(zero: V, image: &Image<'_>) -> Result<Vec<f64>> {
    let (height, width) = (image.height / 2, image.width / 2);
    let mut blocks = filled(0.0, PLANES * height * width)?;
    let window = Region { height: 2 * height, ..image.whole() };
    octaves::rows(
        zero,
        image,
        window,
        height * width > FEW_BLOCKS,
        &mut Vec::new(),
        |plane, y, values| {
            let sums = &mut blocks[(plane * height + y / 2) * width..][..width];
            let pairs = sums.iter_mut().zip(values.as_chunks().0);
            vectorized!(zero, pairs.for_each(|(sum, [a, b])| *sum += (a + b) / 4.0))
        },
    )?;
    Ok(blocks)
}

/// The means of cells that are two blocks apart, from planes of blocks of that size.
fn cell_means<V: Lanes>(zero: V, blocks: &[f64], height: usize, width: usize) -> Result<Vec<f64>> {
    let (rows, columns) = (height / 2 - 1, width / 2 - 1);
    let mut means = filled(0.0, PLANES * rows * columns)?;
    vectorized!(zero, {
        for (index, means) in means.chunks_exact_mut(columns).enumerate() {
            let top = index / rows * height + index % rows * 2;
            for row in blocks[top * width..].chunks(width).take(4) {
                let pairs = row.as_chunks().0.iter().zip(row[2..].as_chunks().0);
                for (mean, ([a, b], [c, d])) in means.iter_mut().zip(pairs) {
                    *mean += ((a + b) + (c + d)) / 16.0;
                }
            }
        }
        Ok(means)
    })
}

/// The cells' `log(I + M)`, as one plane for each entry, from planes of blocks of that width.
fn cell_logs<V: Lanes>(
    zero: V,
    planes: [&[f64]; 7],
    width: usize,
    executor: &Executor<'_>,
) -> Result<Vec<f64>> {
    let hop = if planes[0].len() <= FEW_BLOCKS { 2 } else { 4 };
    let [rows, columns] = [planes[0].len() / width, width].map(|blocks| (blocks - 4) / hop + 1);
    let mut matrices = filled([[0.0; 8]; 8], rows * columns)?;
    let matrices = vectorized!(zero, {
        for (index, matrix) in matrices.iter_mut().enumerate() {
            let corner = (index / columns * width + index % columns) * hop;
            let mut samples = [GAINS.map(|gain| gain / 4.0); 16];
            for (k, plane) in planes.iter().enumerate() {
                (0..16).for_each(|at| samples[at][k] *= plane[corner + at / 4 * width + at % 4]);
            }
            for (i, row) in matrix.iter_mut().enumerate() {
                let mut sums = [0.0; 8];
                samples.iter().for_each(|z| (0..8).for_each(|j| sums[j] += z[i] * z[j]));
                *row = sums;
                row[i] += 1.0;
            }
        }
        matrices
    });
    let mut logs = filled([0.0; LOGS], matrices.len())?;
    let stack = Stack::real(matrices.as_flattened().as_flattened(), 8)?;
    let serial = Executor::serial().with_level(executor.level());
    crate::log_vectors(stack, None, None, logs.as_flattened_mut(), &serial)?;
    Ok((0..LOGS).flat_map(|entry| logs.iter().map(move |log| log[entry])).collect())
}

/// Lists the covariance of `len` samples of `d` planes that start `stride` apart. If `uncentred`, it
/// lists their second moments instead, with a constant 1 as a last feature.
fn list_moments<V: Lanes>(
    zero: V,
    planes: &[f64],
    [d, stride, len]: [usize; 3],
    uncentred: bool,
    out: &mut Vec<f64>,
) -> Result<()> {
    let mut accumulator = Accumulator::new(zero, d)?;
    accumulator.add(planes, stride, len, &[]);
    let (moments, size) = (&accumulator.moments, d + usize::from(uncentred));
    let mean = |i| if i < d { moments.mean_of(i) } else { 1.0 };
    for i in 0..size {
        out.extend((i..size).map(|j| {
            let covariance = if j < d { moments.scatter[j * d + i] / moments.count } else { 0.0 };
            let moment = covariance + if uncentred { mean(i) * mean(j) } else { 0.0 };
            moment * if i == j { 1.0 } else { std::f64::consts::SQRT_2 }
        }));
    }
    Ok(())
}
