//! Local shapes: which of a few short filters respond together, whatever the trial's loudness.
//!
//! At each instant the responses `r` become `max(r, 0) / sqrt(mean(r²) + floor)`. A block holds the
//! second moments of those and of a constant 1.

use super::products::{Rows, SPAN, products};
use crate::error::{Result, require};
use crate::kernel::{Lanes, MAX_WIDTH, vectorized};
use crate::memory::grow;

const FILTERS: usize = 12;
/// The rows of a block.
const SIZE: usize = FILTERS + 1;
const TAPS: usize = 9;

/// For each block, 12 filters of 9 taps on each of a few channels.
#[derive(Clone, Copy, Debug)]
pub struct Motifs<'a> {
    /// The samples between a block's taps. A dilation of over 3 is rounded down to an even one, and
    /// only two instants in each of its spans are looked at.
    pub dilations: &'a [usize],
    /// With the axes (blocks, inputs, filters).
    pub channels: &'a [usize],
    /// With the axes (blocks, inputs, filters, taps).
    pub weights: &'a [f64],
    /// Keeps the responses to silence small.
    pub floor: f64,
}

impl Motifs<'_> {
    pub(super) fn shape(self) -> [usize; 3] {
        [self.dilations.len(), SIZE, SIZE]
    }

    #[inline(always)]
    pub(super) fn write<V: Lanes>(
        self,
        zero: V,
        trial: Rows<'_>,
        d: usize,
        samples: usize,
        scratch: &mut Vec<f64>,
        out: &mut [f64],
    ) -> Result<()> {
        let inputs = self.channels.len() / self.dilations.len();
        require!(
            inputs.is_multiple_of(FILTERS)
                && self.weights.len() == self.channels.len() * TAPS
                && !self.dilations.contains(&0)
                && self.channels.iter().all(|&channel| channel < d),
            "the motifs do not fit the trials"
        );
        for (block, out) in out.chunks_exact_mut(SIZE * SIZE).enumerate() {
            let dilation = self.dilations[block];
            let (step, spacing) = if dilation > 3 { (dilation / 2, 2) } else { (1, dilation) };
            let (all, margin) = (samples.div_ceil(step), TAPS / 2 * spacing);
            let stride = (all.min(SPAN) + 2 * margin).next_multiple_of(MAX_WIDTH) + MAX_WIDTH;
            let room = grow(scratch, (SIZE + d) * stride)?;
            let channels = &self.channels[block * inputs..][..inputs];
            let weights = &self.weights[block * inputs * TAPS..][..inputs * TAPS];
            let weights = weights.as_chunks::<TAPS>().0.as_chunks::<FILTERS>().0;
            let respond = [respond::<V, 1>, respond::<V, 2>, respond::<V, 3>][spacing - 1];
            out.fill(0.0);
            out[SIZE * SIZE - 1] = 1.0;
            for start in (0..all).step_by(SPAN) {
                let (len, first) = (SPAN.min(all - start), start.saturating_sub(margin));
                let (responses, padded) = room.split_at_mut(SIZE * stride);
                for c in (0..d).filter(|c| channels.contains(c)) {
                    let (row, source) = (&mut padded[c * stride..][..stride], trial.row(c));
                    row.fill(0.0);
                    let count = all.min(start + len + margin) - first;
                    let row = &mut row[first + margin - start..][..count];
                    match step {
                        1 => row.copy_from_slice(&source[first..][..count]),
                        _ => (0..count).for_each(|t| row[t] = source[(first + t) * step]),
                    }
                }
                responses[FILTERS * stride..][..len].fill(1.0);
                responses[FILTERS * stride + len..].fill(0.0);
                let (padded, channels) = (Rows(padded, stride), channels.as_chunks().0);
                let sums = respond(zero, padded, len, channels, weights, self.floor, responses);
                let (rows, scale) = (Rows(room, stride), 1.0 / all as f64);
                products(zero, [rows; 2], len, scale, true, [FILTERS, SIZE], out);
                for f in 0..FILTERS {
                    out[f * SIZE + FILTERS] += sums[f].total() * scale;
                    out[FILTERS * SIZE + f] = out[f * SIZE + FILTERS];
                }
            }
        }
        Ok(())
    }
}

/// Writes `len` responses of each filter, and returns their sums. The last row of the
/// `responses` holds the constant.
fn respond<V: Lanes, const SPACING: usize>(
    zero: V,
    padded: Rows<'_>,
    len: usize,
    channels: &[[usize; FILTERS]],
    weights: &[[[f64; TAPS]; FILTERS]],
    floor: f64,
    responses: &mut [f64],
) -> [V; FILTERS] {
    vectorized!(zero, {
        let (zero, stride) = (zero.splat(0.0), padded.1);
        let mut totals = [zero; FILTERS];
        for at in (0..len).step_by(V::WIDTH) {
            let (mut sums, mut taps) = ([zero; FILTERS], [zero; TAPS]);
            for (channels, weights) in channels.iter().zip(weights) {
                for f in 0..FILTERS {
                    if f == 0 || channels[f] != channels[f - 1] {
                        let row = &padded.row(channels[f])[at..][..(TAPS - 1) * SPACING + V::WIDTH];
                        for k in 0..TAPS {
                            taps[k] = zero.load(&row[k * SPACING..]);
                        }
                    }
                    for k in 0..TAPS {
                        sums[f] = taps[k].mul_add(zero.splat(weights[f][k]), sums[f]);
                    }
                }
            }
            let mut level = [zero; 2];
            for f in 0..FILTERS {
                level[f % 2] = sums[f].mul_add(sums[f], level[f % 2]);
            }
            let level =
                (level[0] + level[1]).mul_add(zero.splat(1.0 / FILTERS as f64), zero.splat(floor));
            let gain = zero.load(&responses[FILTERS * stride + at..]) / level.sqrt();
            for f in 0..FILTERS {
                let response = sums[f].max(zero) * gain;
                response.store(&mut responses[f * stride + at..]);
                totals[f] = totals[f] + response;
            }
        }
        totals
    })
}
