//! A whole picture as a few matrices: the moments of its [octaves](super::Features::Octaves).
//!
//! The picture is shrunk and divided by its level, so that neither its resolution nor its exposure
//! matters. Its features are averaged over blocks of 2 x 2 pixels, and a *cell* is 4 x 4 blocks.

use std::ops::Range;

use super::image::Image;
use super::moments::Accumulator;
use super::octaves::{self, GREY, PLANES};
use crate::error::{Result, require};
use crate::executor::Executor;
use crate::kernel::{Lanes, dispatch, triangle, vectorized};
use crate::memory::filled;
use crate::stack::Stack;

/// The size of a cell's matrix: seven features and a constant.
const CELL: usize = 8;
/// The entries of its logarithm.
const LOGS: usize = triangle(CELL);
/// Logarithms are costly, so their cells overlap only in a picture of at most this many blocks.
const FEW_BLOCKS: usize = 32 * 32;

/// What [`summarise`] makes of a picture.
#[derive(Clone, Copy, Debug)]
pub struct Recipe<'a> {
    /// A picture is shrunk to about the square of this many pixels. No side ends up under 16.
    pub side: usize,
    /// The number of horizontal stripes.
    pub stripes: usize,
    /// For each kind of cell, the seven planes that it holds.
    pub cells: &'a [[usize; CELL - 1]],
    /// The factors of those planes, and then the constant.
    pub gains: [f64; CELL],
}

impl Recipe<'_> {
    /// The numbers in a summary.
    pub fn length(&self) -> usize {
        1 + triangle(GREY) + self.stripes * triangle(PLANES) + self.cells.len() * triangle(LOGS + 1)
    }
}

/// Summarises a picture of `height` rows, with 1 or 3 `channels` that are white at `white`.
///
/// `out` gets the picture's level, the root mean square of its pixels over `white`, and then these matrices, each
/// listed like a [tangent vector](crate::tangent_vectors):
///
/// 1. The covariance of the cells' mean features, for the 37 planes that need no colour.
/// 2. The same for all 43 planes, in each stripe.
/// 3. For each kind of cell, the second moments of `[v, 1]`. Here `v` lists `log(I + M)`, for the
///    second moments `M` within a cell, and the level's logarithm is added to its first entry. This
///    follows T. Matsukawa et al., "Hierarchical Gaussian descriptor", CVPR, 2016.
///
/// One picture is too little work to share, so call it from a thread for each.
///
/// # Errors
/// If the sizes do not fit each other, or a pixel is not finite.
pub fn summarise<T: Copy + Into<f64>>(
    pixels: &[T],
    [height, width, channels]: [usize; 3],
    white: f64,
    recipe: &Recipe<'_>,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let count = height.saturating_mul(width).saturating_mul(channels);
    require!(
        count == pixels.len() && count > 0 && matches!(channels, 1 | 3),
        "{} numbers do not make a {height}x{width} picture of 1 or 3 channels",
        pixels.len()
    );
    require!(
        (16..=1024).contains(&recipe.side)
            && recipe.stripes <= out.len()
            && recipe.cells.as_flattened().iter().all(|&plane| plane < PLANES)
            && recipe.length() == out.len(),
        "the recipe is invalid, or does not fit the output"
    );
    let scale = (recipe.side as f64 / ((height * width) as f64).sqrt()).min(1.0);
    let longest = recipe.side * recipe.side / 16;
    let size =
        [height, width].map(|old| ((old as f64 * scale).round() as usize).clamp(16, longest));
    dispatch!(vectors executor.level(), |zero| {
        let mut pixels = resized(zero, pixels, [height, width, channels], size)?;
        let squares: f64 = pixels.iter().map(|pixel| pixel * pixel).sum();
        require!(squares.is_finite(), "the image has a NaN, infinite or huge pixel");
        let level = (squares / pixels.len() as f64).sqrt();
        let unit = if level > 0.0 { level } else { white };
        pixels.iter_mut().for_each(|pixel| *pixel *= unit.recip());
        out[0] = level / white;
        let image = Image { pixels: &pixels, height: size[0], width: size[1] };
        write(zero, &image, (unit / white).ln(), recipe, &mut out[1..], executor)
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
    let (down, across) = (taps(height, size[0]), taps(width, size[1]));
    vectorized!(zero, {
        for ((top, weights), out) in down.iter().zip(out.chunks_exact_mut(3 * size[1])) {
            row.fill(0.0);
            for (weight, old) in weights.iter().zip(pixels[top * row.len()..].chunks(row.len())) {
                row.iter_mut().zip(old).for_each(|(sum, &pixel)| *sum += weight * pixel.into());
            }
            for ((left, weights), out) in across.iter().zip(out.as_chunks_mut::<3>().0) {
                let mut sums = [0.0; 3];
                for (x, weight) in (*left..).zip(weights) {
                    let pixel = &row[x * channels..][..channels];
                    let rgb = <[f64; 3]>::try_from(pixel).unwrap_or([pixel[0]; 3]);
                    (0..3).for_each(|c| sums[c] += weight * rgb[c]);
                }
                *out = sums;
            }
        }
        Ok(out)
    })
}

/// For each new pixel, the first old pixel under its triangle, and the weights from there on.
fn taps(old: usize, new: usize) -> Vec<(usize, Vec<f64>)> {
    let scale = old as f64 / new as f64;
    let reach = scale.max(1.0);
    let under = |pixel: usize| {
        let centre = (pixel as f64 + 0.5) * scale - 0.5;
        let span = (centre - reach + 1.0) as usize..old.min((centre + reach).ceil() as usize);
        let heights = span.clone().map(|at| reach - (at as f64 - centre).abs());
        let total: f64 = heights.clone().sum();
        (span.start, heights.map(|height| height / total).collect())
    };
    (0..new).map(under).collect()
}

/// Writes the matrices of a picture that has its final size and level.
fn write<V: Lanes>(
    zero: V,
    image: &Image<'_>,
    log_level: f64,
    recipe: &Recipe<'_>,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let (height, width) = (image.height / 2, image.width / 2);
    let mut blocks = filled(0.0, PLANES * height * width)?;
    octaves::rows(
        zero,
        image,
        image.whole(),
        &mut Vec::new(),
        #[inline(always)]
        |plane, y, values| {
            if y / 2 < height {
                let sums = &mut blocks[(plane * height + y / 2) * width..][..width];
                sums.iter_mut()
                    .zip(values.as_chunks().0)
                    .for_each(|(sum, [a, b])| *sum += (a + b) / 4.0);
            }
        },
    )?;

    let (rows, columns) = (height / 2 - 1, width / 2 - 1);
    let means = cell_means(zero, &blocks, height, width)?;
    let (count, mut out) = (rows * columns, out.iter_mut());
    list_moments(zero, &means[..GREY * count], count, 0..count, false, &mut out)?;
    for stripe in 0..recipe.stripes {
        let (top, bottom) =
            (stripe * rows / recipe.stripes, ((stripe + 1) * rows).div_ceil(recipe.stripes));
        list_moments(zero, &means, count, top * columns..bottom * columns, false, &mut out)?;
    }
    for planes in recipe.cells {
        let planes = planes.map(|plane| &blocks[plane * height * width..][..height * width]);
        let mut logs = cell_logs(zero, planes, recipe.gains, width, executor)?;
        let count = logs.len() / LOGS;
        logs[..count].iter_mut().for_each(|entry| *entry += log_level);
        list_moments(zero, &logs, count, 0..count, true, &mut out)?;
    }
    Ok(())
}

/// The means of cells that are two blocks apart, from planes of blocks of that size.
fn cell_means<V: Lanes>(zero: V, blocks: &[f64], height: usize, width: usize) -> Result<Vec<f64>> {
    let (rows, columns) = (height / 2 - 1, width / 2 - 1);
    let (mut means, mut sums) = (filled(0.0, PLANES * rows * columns)?, filled(0.0, width)?);
    vectorized!(zero, {
        for (index, means) in means.chunks_exact_mut(columns).enumerate() {
            let top = index / rows * height + index % rows * 2;
            let [a, b, c, d] = [0, 1, 2, 3].map(|y| &blocks[(top + y) * width..][..width]);
            (0..width).for_each(|x| sums[x] = (a[x] + b[x]) + (c[x] + d[x]));
            let (pairs, _) = sums.as_chunks();
            for (mean, ([a, b], [c, d])) in means.iter_mut().zip(pairs.iter().zip(&pairs[1..])) {
                *mean = ((a + b) + (c + d)) / 16.0;
            }
        }
        Ok(means)
    })
}

/// The cells' `log(I + M)`, as one plane for each entry, from planes of blocks of that width.
fn cell_logs<V: Lanes>(
    zero: V,
    planes: [&[f64]; CELL - 1],
    gains: [f64; CELL],
    width: usize,
    executor: &Executor<'_>,
) -> Result<Vec<f64>> {
    let hop = if planes[0].len() <= FEW_BLOCKS { 2 } else { 4 };
    let [rows, columns] = [planes[0].len() / width, width].map(|blocks| (blocks - 4) / hop + 1);
    let mut matrices = filled([[0.0; CELL]; CELL], rows * columns)?;
    let matrices = vectorized!(zero, {
        for (index, matrix) in matrices.iter_mut().enumerate() {
            let corner = (index / columns * width + index % columns) * hop;
            let mut samples = [gains.map(|gain| gain / 4.0); 16];
            for (k, plane) in planes.iter().enumerate() {
                (0..16).for_each(|at| samples[at][k] *= plane[corner + at / 4 * width + at % 4]);
            }
            for (i, row) in matrix.iter_mut().enumerate() {
                let mut sums = [0.0; CELL];
                samples.iter().for_each(|z| (0..CELL).for_each(|j| sums[j] += z[i] * z[j]));
                *row = sums;
                row[i] += 1.0;
            }
        }
        matrices
    });
    let mut logs = filled([0.0; LOGS], matrices.len())?;
    let stack = Stack::real(matrices.as_flattened().as_flattened(), CELL)?;
    let serial = Executor::serial().with_level(executor.level());
    crate::log_vectors(stack, None, None, logs.as_flattened_mut(), &serial)?;
    Ok((0..LOGS).flat_map(|entry| logs.iter().map(move |log| log[entry])).collect())
}

/// Lists the covariance of some samples of planes that are `stride` long. If `uncentred`, it lists
/// their second moments instead, with a constant 1 as a last feature.
fn list_moments<'a, V: Lanes>(
    zero: V,
    planes: &[f64],
    stride: usize,
    samples: Range<usize>,
    uncentred: bool,
    out: &mut impl Iterator<Item = &'a mut f64>,
) -> Result<()> {
    let d = planes.len() / stride;
    let mut accumulator = Accumulator::new(zero, d)?;
    accumulator.add(&planes[samples.start..], stride, samples.len(), &[]);
    let (moments, size) = (&accumulator.moments, d + usize::from(uncentred));
    let mean = |i| if i < d { moments.mean_of(i) } else { 1.0 };
    for ((i, j), out) in (0..size).flat_map(|i| (i..size).map(move |j| (i, j))).zip(out) {
        let covariance = if j < d { moments.scatter[j * d + i] / moments.count } else { 0.0 };
        let moment = covariance + if uncentred { mean(i) * mean(j) } else { 0.0 };
        *out = moment * if i == j { 1.0 } else { std::f64::consts::SQRT_2 };
    }
    Ok(())
}
