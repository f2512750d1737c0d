//! The magnitudes of 40 Gabor responses, summed over the image's own pixels.
//!
//! At scale `v` and angle `t = pi u/8`, with `k = 2^((1 - v)/2)` and `sigma = 2 pi/k`, the filter is
//!
//! ```text
//! g(a, b) = exp(-(a² + b²)/(2 sigma²)) [exp(i k (a cos t + b sin t)) - exp(-2 pi²)] / sigma²
//! ```
//!
//! for `|a|, |b| <= ceil(3 sigma)`. Both terms separate into a pass along the rows and one down the
//! columns, and the angles `t` and `pi - t` differ only in the signs with which four real
//! products combine. A scale thus takes 9 real passes along and 17 down.

use std::f64::consts::{PI, TAU};
use std::sync::LazyLock;

use super::image::{Image, Region};
use crate::error::Result;
use crate::kernel::{Lanes, Twice, vectorized};
use crate::memory::{filled, grow};

const SCALES: usize = 5;
const ANGLES: usize = 8;
pub(super) const FILTERS: usize = SCALES * ANGLES;

/// The taps of one scale, each with the envelope in it.
struct Bank {
    radius: usize,
    /// From the centre outwards: the cosines along a row for `u` = 0 to 4. The last is the envelope.
    even: Vec<[f64; 5]>,
    /// The sines for `u` = 0 to 3.
    odd: Vec<[f64; 4]>,
    /// From `-radius` to `radius`: the cosine and sine down a column, for `u` = 0 to 4.
    down: [Vec<[f64; 2]>; 5],
}

static BANKS: LazyLock<[Bank; SCALES]> = LazyLock::new(|| std::array::from_fn(Bank::new));

impl Bank {
    fn new(scale: usize) -> Self {
        let k = f64::exp2((1.0 - scale as f64) / 2.0);
        let sigma = TAU / k;
        let radius = (3.0 * sigma).ceil() as usize;
        let tap = |offset: f64, u: usize| {
            let envelope = (-0.5 * (offset / sigma).powi(2)).exp() / sigma;
            let (sine, cosine) = (k * offset * (PI * u as f64 / ANGLES as f64).sin()).sin_cos();
            [envelope * cosine, envelope * sine]
        };
        // The cosine of angle u is the sine of angle 4 - u.
        let outwards = (0..=radius).map(|a| a as f64);
        let offsets = (0..=2 * radius).map(|b| b as f64 - radius as f64);
        Self {
            radius,
            even: outwards.clone().map(|a| std::array::from_fn(|u| tap(a, 4 - u)[0])).collect(),
            odd: outwards.map(|a| std::array::from_fn(|u| tap(a, 4 - u)[1])).collect(),
            down: std::array::from_fn(|u| offsets.clone().map(|b| tap(b, u)).collect()),
        }
    }
}

/// The radius of the widest filter.
pub(super) fn reach() -> usize {
    BANKS[SCALES - 1].radius
}

/// Fills a plane for each filter, the angle running fastest.
pub(super) fn write<V: Lanes>(
    zero: V,
    image: &Image<'_>,
    window: Region,
    margined: &mut Vec<f64>,
    out: &mut [f64],
) -> Result<()> {
    let (banks, strip) = (&*BANKS, Twice::<V>::WIDTH);
    let (margin, stride) = (reach(), out.len() / FILTERS);
    let rows_within = |radius: usize, top: usize, bottom: usize| {
        top.saturating_sub(radius)..image.height.min(bottom + radius)
    };
    let rows = rows_within(margin, window.top, window.bottom());
    let pitch = window.width.next_multiple_of(strip) + 2 * margin;
    let margined = grow(margined, rows.len() * pitch)?;
    margined.fill(0.0);
    let columns = window.left.saturating_sub(margin)..image.width.min(window.right() + margin);
    for (y, row) in rows.clone().zip(margined.chunks_exact_mut(pitch)) {
        let source = &image.pixels[y * image.width..][columns.clone()];
        row[columns.start + margin - window.left..][..source.len()].copy_from_slice(source);
    }
    // For each `u` and row, a strip's cosine and sine sums along that row.
    let mut along = filled([Twice(zero, zero); 2], 5 * rows.len())?;

    vectorized!(zero, {
        let zero = Twice(zero, zero).splat(0.0);
        let offset = zero.splat((-2.0 * PI * PI).exp());
        for (bank, out) in banks.iter().zip(out.chunks_exact_mut(ANGLES * stride)) {
            // The last strip spills into the start of the next row, so it goes first.
            for x in (0..window.width).step_by(strip).rev() {
                let left = window.left + x;
                let taps = bank.radius.min((left + strip).max(image.width - left));
                for y in rows_within(bank.radius, window.top, window.bottom()) {
                    let y = y - rows.start;
                    let line = &margined[y * pitch + margin + x - taps..][..2 * taps + strip];
                    let even = filter_row::<_, 5, false>(zero, line, &bank.even[..=taps]);
                    let odd = filter_row::<_, 4, true>(zero, line, &bank.odd[..=taps]);
                    for u in 0..5 {
                        along[u * rows.len() + y] = [even[u], if u < 4 { odd[u] } else { zero }];
                    }
                }
                for y in window.top..window.bottom() {
                    let near = rows_within(bank.radius, y, y + 1);
                    let inputs =
                        |u: usize| &along[u * rows.len() + near.start - rows.start..][..near.len()];
                    let taps =
                        |u: usize| &bank.down[u][near.start + bank.radius - y..][..near.len()];
                    let out = &mut out[(y - window.top) * window.width + x..];

                    // At 0 and at a right angle, one of the two passes is the envelope alone.
                    let mut sums = [zero; 5];
                    for ((flat, upright), (envelope, wave)) in
                        inputs(0).iter().zip(inputs(4)).zip(taps(0).iter().zip(taps(4)))
                    {
                        let envelope = zero.splat(envelope[0]);
                        for k in 0..2 {
                            sums[k] = flat[k].mul_add(envelope, sums[k]);
                        }
                        sums[4] = upright[0].mul_add(envelope, sums[4]);
                        for k in 0..2 {
                            sums[2 + k] = upright[0].mul_add(zero.splat(wave[k]), sums[2 + k]);
                        }
                    }
                    let level = sums[4] * offset;
                    magnitude(sums[0] - level, sums[1]).store(out);
                    magnitude(sums[2] - level, sums[3]).store(&mut out[4 * stride..]);
                    for u in 1..4 {
                        let [[cc, cs], [sc, ss]] = products(zero, inputs(u), taps(u));
                        magnitude(cc - ss - level, cs + sc).store(&mut out[u * stride..]);
                        magnitude(cc + ss - level, cs - sc)
                            .store(&mut out[(ANGLES - u) * stride..]);
                    }
                }
            }
        }
        Ok(())
    })
}

/// `N` even or odd filters at the middle of a line. Mirrored pixels share a tap.
#[inline(always)]
fn filter_row<V: Lanes, const N: usize, const ODD: bool>(
    zero: V,
    line: &[f64],
    taps: &[[f64; N]],
) -> [V; N] {
    let middle = taps.len() - 1;
    let mut sums = [zero.load(&line[middle..]); N];
    for k in 0..N {
        sums[k] = sums[k] * zero.splat(taps[0][k]);
    }
    let before = line[..middle + V::WIDTH - 1].windows(V::WIDTH).rev();
    for ((taps, before), after) in
        taps[1..].iter().zip(before).zip(line[middle + 1..].windows(V::WIDTH))
    {
        let (before, after) = (zero.load(before), zero.load(after));
        let pair = if ODD { after - before } else { after + before };
        for k in 0..N {
            sums[k] = pair.mul_add(zero.splat(taps[k]), sums[k]);
        }
    }
    sums
}

/// Each of two inputs under each of two filters.
#[inline(always)]
fn products<V: Lanes>(zero: V, inputs: &[[V; 2]], taps: &[[f64; 2]]) -> [[V; 2]; 2] {
    let mut sums = [[zero; 2]; 2];
    for (input, tap) in inputs.iter().zip(taps) {
        for i in 0..2 {
            for k in 0..2 {
                sums[i][k] = input[i].mul_add(zero.splat(tap[k]), sums[i][k]);
            }
        }
    }
    sums
}

#[inline(always)]
fn magnitude<V: Lanes>(real: V, imaginary: V) -> V {
    imaginary.mul_add(imaginary, real * real).sqrt()
}
