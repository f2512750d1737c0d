//! Colour, and the square roots of the sizes of its differences at four scales.
//!
//! Octave `o` takes its differences between pixels that are `2^o` apart, and then smooths the image
//! with `[1, 2, 1]/4` at that spacing for the next: the "à trous" pyramid, which drops no pixel. The
//! image is mirrored at its edges. The square root keeps a few strong edges from ruling a covariance.

use std::f64::consts::FRAC_1_SQRT_2;

use super::image::{Image, Region};
use crate::error::Result;
use crate::kernel::{Lanes, vectorized};
use crate::memory::grow;

const OCTAVES: usize = 4;
/// The planes that need no colour come first: the grey level, and nine for each octave.
pub(super) const GREY: usize = 1 + 9 * OCTAVES;
/// Then come two colour differences, and their slope in each octave.
pub(super) const PLANES: usize = GREY + 2 + OCTAVES;
pub(super) const REACH: usize = (1 << OCTAVES) - 1;

/// Hands `sink` each row of each plane of a window, as (plane, row, values). If `thin`, the
/// octaves after the first, which are smooth, repeat each even row in place of the next.
pub(super) fn rows<V: Lanes>(
    zero: V,
    image: &Image<'_>,
    window: Region,
    thin: bool,
    scratch: &mut Vec<f64>,
    mut sink: impl FnMut(usize, usize, &[f64]),
) -> Result<()> {
    let (len, padded) = (window.width, window.width.next_multiple_of(V::WIDTH));
    let (height, width) = (window.height + 2 * REACH, (len + 2 * REACH).next_multiple_of(V::WIDTH));
    // The last vectors of the last row spill into one more.
    let area = (height + 1) * width;
    let (planes, out) = grow(scratch, 3 * area + 10 * padded)?.split_at_mut(3 * area);
    let (grey, colours) = planes.split_at_mut(area);
    let (red, yellow) = colours.split_at_mut(area);
    let columns: Vec<_> = (0..width).map(|x| mirrored(window.left + x, image.width)).collect();
    vectorized!(zero, {
        let (pixels, _) = image.pixels.as_chunks::<3>();
        for y in 0..height {
            let row = &pixels[mirrored(window.top + y, image.height) * image.width..];
            for (at, &x) in (y * width..).zip(&columns) {
                let [r, g, b] = row[x];
                // Written in differences, so that a grey pixel has exactly no colour.
                grey[at] = g + 0.299 * (r - g) + 0.114 * (b - g);
                (red[at], yellow[at]) = ((r - g) / 2.0, ((r - b) + (g - b)) / 4.0);
            }
        }
        for y in 0..window.height {
            for (plane, values) in [(0, &grey), (GREY, &red), (GREY + 1, &yellow)] {
                sink(plane, y, &values[(y + REACH) * width + REACH..][..len]);
            }
        }
        for octave in 0..OCTAVES {
            // Each smoothing has moved the image up and to the left by its spacing.
            let (step, margin) = (1 << octave, REACH + 1 - (1 << octave));
            for y in 0..window.height {
                let repeated = thin && octave > 0 && y % 2 == 1;
                for x in (0..if repeated { 0 } else { len }).step_by(V::WIDTH) {
                    let at = (y + margin) * width + margin + x;
                    let values = features(zero, [grey, red, yellow], at, step, step * width);
                    for k in 0..10 {
                        values[k].store(&mut out[k * padded + x..]);
                    }
                }
                for (k, values) in out.chunks_exact(padded).enumerate() {
                    let plane = if k < 9 { 1 + 9 * octave + k } else { GREY + 2 + octave };
                    sink(plane, y, &values[..len]);
                }
            }
            if octave + 1 < OCTAVES {
                for plane in [&mut *grey, red, yellow] {
                    smooth(zero, plane, step);
                    smooth(zero, plane, step * width);
                }
            }
        }
    });
    Ok(())
}

/// The pixel at `place - REACH`, along an axis of that length.
fn mirrored(place: usize, length: usize) -> usize {
    let place = (place + 2 * length * REACH - REACH) % (2 * length);
    place.min(2 * length - 1 - place)
}

/// One octave's features of a vector of pixels, whose neighbours lie `across` and `down` from `at`.
#[inline(always)]
fn features<V: Lanes>(
    zero: V,
    planes: [&[f64]; 3],
    at: usize,
    across: usize,
    down: usize,
) -> [V; 10] {
    let ([grey, red, yellow], half) = (planes, zero.splat(0.5));
    let centre = zero.load(&grey[at..]);
    let [x, xx] = differences(zero, grey, at, across, centre);
    let [y, yy] = differences(zero, grey, at, down, centre);
    let [_, falling] = differences(zero, grey, at, down + across, centre);
    let [_, rising] = differences(zero, grey, at, down - across, centre);
    let mut chroma = zero;
    for (plane, step) in [(red, across), (red, down), (yellow, across), (yellow, down)] {
        let [slope, _] = differences(zero, plane, at, step, zero);
        chroma = chroma + slope * slope;
    }
    let (turn, blob) = (zero.splat(FRAC_1_SQRT_2), (xx + yy) * half);
    let (xy, spot) = ((falling - rising) * half, blob.abs().sqrt());
    let dark = V::select(zero.lt(blob), spot, zero);
    let mut values =
        [x, y, (x + y) * turn, (x - y) * turn, xx, yy, xy, dark, spot - dark, chroma.sqrt()];
    for k in [0, 1, 2, 3, 4, 5, 6, 9] {
        values[k] = values[k].abs().sqrt();
    }
    values
}

/// `[-1, 0, 1]/2` and `[1, -2, 1]`, between values that are `step` apart.
#[inline(always)]
fn differences<V: Lanes>(zero: V, plane: &[f64], at: usize, step: usize, centre: V) -> [V; 2] {
    let (before, after) = (zero.load(&plane[at - step..]), zero.load(&plane[at + step..]));
    [(after - before) * zero.splat(0.5), (after - centre) + (before - centre)]
}

/// `[1, 2, 1]/4` in place: each value becomes the mean around the one that is `step` further on.
#[inline(always)]
fn smooth<V: Lanes>(zero: V, plane: &mut [f64], step: usize) {
    for at in (0..=plane.len() - 2 * step - V::WIDTH).step_by(V::WIDTH) {
        let (middle, ends) = (
            zero.load(&plane[at + step..]),
            zero.load(&plane[at..]) + zero.load(&plane[at + 2 * step..]),
        );
        ((ends + (middle + middle)) * zero.splat(0.25)).store(&mut plane[at..]);
    }
}
