//! Local shapes: which of a few short filters respond together, whatever the trial's loudness.
//!
//! At each instant the responses `r` become `max(r, 0) / sqrt(mean(r²) + floor)`. A block holds the
//! second moments of those and of a constant 1.

use super::products::{Rows, products};
use crate::error::{Result, require};
use crate::kernel::{Lanes, MAX_WIDTH, vectorized};
use crate::memory::grow;

const FILTERS: usize = 12;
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
        [self.dilations.len(), FILTERS + 1, FILTERS + 1]
    }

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
                && self.channels.iter().all(|&channel| channel < d),
            "the motifs do not fit the trials"
        );
        for (block, out) in out.chunks_exact_mut((FILTERS + 1).pow(2)).enumerate() {
            let dilation = self.dilations[block];
            let (step, spacing) = if dilation > 3 { (dilation / 2, 2) } else { (1, dilation) };
            let (len, margin) = (samples.div_ceil(step), TAPS / 2 * spacing);
            let stride = (len + 2 * margin).next_multiple_of(MAX_WIDTH) + MAX_WIDTH;
            let room = grow(scratch, (FILTERS + 1 + d) * stride)?;
            let (responses, padded) = room.split_at_mut((FILTERS + 1) * stride);
            let channels = &self.channels[block * inputs..][..inputs];
            for c in (0..d).filter(|c| channels.contains(c)) {
                let (row, source) = (&mut padded[c * stride..][..stride], &trial.row(c)[..samples]);
                row.fill(0.0);
                row[margin..]
                    .iter_mut()
                    .zip(source.iter().step_by(step))
                    .for_each(|(a, b)| *a = *b);
            }
            let (responses, constant) = responses.split_at_mut(FILTERS * stride);
            constant[..len].fill(1.0);
            constant[len..].fill(0.0);
            let weights = &self.weights[block * inputs * TAPS..][..inputs * TAPS];
            let channels = channels.as_chunks::<FILTERS>().0;
            let weights = weights.as_chunks::<TAPS>().0.as_chunks::<FILTERS>().0;
            vectorized!(zero, {
                for at in (0..len).step_by(V::WIDTH) {
                    let mut sums = [zero.splat(0.0); FILTERS];
                    for (channels, weights) in channels.iter().zip(weights) {
                        for f in 0..FILTERS {
                            let taps =
                                &padded[channels[f] * stride + at..][..2 * margin + V::WIDTH];
                            for k in 0..TAPS {
                                let x = zero.load(&taps[k * spacing..]);
                                sums[f] = x.mul_add(zero.splat(weights[f][k]), sums[f]);
                            }
                        }
                    }
                    let mut level = zero.splat(self.floor);
                    for sum in sums {
                        level = (sum * sum).mul_add(zero.splat(1.0 / FILTERS as f64), level);
                    }
                    let gain = zero.load(&constant[at..]) / level.sqrt();
                    for f in 0..FILTERS {
                        (sums[f].max(zero.splat(0.0)) * gain)
                            .store(&mut responses[f * stride + at..]);
                    }
                }
            });
            let rows = Rows(room, stride);
            products(zero, [rows; 2], len, 1.0 / len as f64, true, FILTERS + 1, out);
        }
        Ok(())
    }
}
