//! Tyler's estimator (1987), by its fixed-point iteration.
//!
//! It seeks a factor `w` for each centred sample `x`, such that every `w x` has the same Mahalanobis
//! length under `C = Σ w² x xᴴ`. Each step whitens the samples of the step before, so the matrix
//! that it factors is close to the identity, and neither units nor conditioning limit the digits.
//! Channels that depend on others take no part, and depend on them in the result too.

use super::Signals;
use super::pivoted::Pivoted;
use crate::descriptor::moments::Accumulator;
use crate::error::{Error, Result, SignalCause};
use crate::interrupt;
use crate::kernel::{Lanes, vectorized};
use crate::memory::grow;

/// The iteration ends when the samples' squared lengths agree to this share.
const TOLERANCE: f64 = 1e-8;
/// Once they agree to this share, the error shrinks at a steady rate.
const STEADY_SPREAD: f64 = 0.05;
/// Ordinary trials take 10 to 20 steps, and those with barely more samples than channels hundreds.
const MOST_STEPS: usize = 5000;
/// The usual cost, in passes over the samples (`cargo bench -- estimators`).
pub(super) const USUAL_PASSES: f64 = 30.0;
/// The vectors of samples that are whitened together, to hide the latency of a multiply-add.
const BLOCK: usize = 4;

/// Replaces the sample covariance of the rows by Tyler's estimate.
pub(super) fn estimate<V: Lanes>(
    signals: &Signals<'_>,
    index: usize,
    pivoted: &mut Pivoted,
    [buffer, work]: [&mut Vec<f64>; 2],
    accumulator: &mut Accumulator<V>,
    matrix: &mut [f64],
) -> Result<()> {
    let (zero, size) = (accumulator.zero, signals.rows());
    signals.make_hermitian(matrix);
    pivoted.set_floors(signals, &accumulator.moments, matrix);
    pivoted.choose(zero, signals, matrix);
    if pivoted.pivots.is_empty() {
        return Ok(());
    }

    let len = signals.samples.next_multiple_of(BLOCK * V::WIDTH);
    // A power of two between rows would make them compete for the same cache sets.
    let stride = len + V::WIDTH;
    let (factors, rest) = grow(work, (3 + size) * stride)?.split_at_mut(stride);
    let (lengths, rest) = rest.split_at_mut(stride);
    let (changes, samples) = rest.split_at_mut(stride);
    let (factors, lengths) = (&mut factors[..len], &mut lengths[..len]);
    let largest = (0..size).map(|row| matrix[row * (size + 1)]).fold(0.0, f64::max);
    let centre: Vec<_> = (0..size)
        .map(|row| (matrix[row * (size + 1)] > 0.0).then(|| accumulator.moments.mean_of(row)))
        .collect();
    let mut load = |samples: &mut [f64]| {
        samples.fill(0.0);
        signals.for_each_window(zero, index, 0..signals.samples, buffer, |window| {
            for (row, mean) in centre.iter().enumerate() {
                let Some(mean) = mean else { continue };
                let values = &window.values[row * window.stride..][..window.len];
                for (out, value) in samples[row * stride + window.start..].iter_mut().zip(values) {
                    *out = value - mean;
                }
            }
        })
    };
    let mut scatter = |samples: &[f64], factors: &[f64], matrix: &mut [f64]| {
        accumulator.reset();
        accumulator.add_scaled(samples, stride, factors);
        accumulator.moments.write(signals.samples as f64, matrix);
        signals.make_hermitian(matrix);
    };

    load(samples)?;
    factors.fill(1.0);
    changes.fill(0.0);
    let mut steps = Steps { changes, spread: f64::INFINITY, rate: 0.0 };
    for step in 0.. {
        interrupt::check()?;
        if step == MOST_STEPS || !pivoted.refactor(zero, matrix) {
            return Err(no_estimate(index));
        }
        whiten(zero, pivoted, samples, stride, lengths);
        if steps.take(zero, lengths, factors) < TOLERANCE {
            break;
        }
        scatter(samples, factors, matrix);
    }

    load(samples)?;
    // Brought near 1, so that the trace cannot overflow.
    factors.iter_mut().for_each(|factor| *factor /= largest.sqrt());
    scatter(samples, factors, matrix);
    let mean_variance = (0..size).map(|row| matrix[row * (size + 1)]).sum::<f64>() / size as f64;
    matrix.iter_mut().for_each(|entry| *entry /= mean_variance);
    if !pivoted.refactor(zero, matrix) {
        return Err(no_estimate(index));
    }
    pivoted.make_the_rest_dependent(zero, matrix);
    Ok(())
}

fn no_estimate(index: usize) -> Error {
    Error::Signal { index, cause: SignalCause::NoTylerEstimate }
}

/// Multiplies each sample by the inverse of the Cholesky factor, and writes its squared length.
fn whiten<V: Lanes>(
    zero: V,
    pivoted: &Pivoted,
    samples: &mut [f64],
    stride: usize,
    lengths: &mut [f64],
) {
    vectorized!(zero, {
        let (samples, stride) = (zero.view_mut(samples), stride / V::WIDTH);
        for (block, lengths) in zero.view_mut(lengths).chunks_exact_mut(BLOCK).enumerate() {
            let (samples, mut squares) = (&mut samples[block * BLOCK..], [zero.splat(0.0); BLOCK]);
            for (k, &(row, scale)) in pivoted.pivots.iter().enumerate() {
                let mut x = [zero; BLOCK];
                x.copy_from_slice(&samples[row * stride..][..BLOCK]);
                for (&(earlier, _), weight) in pivoted.pivots[..k].iter().zip(pivoted.column(row)) {
                    let earlier = &samples[earlier * stride..][..BLOCK];
                    for v in 0..BLOCK {
                        x[v] = zero.splat(weight).neg_mul_add(earlier[v], x[v]);
                    }
                }
                for v in 0..BLOCK {
                    x[v] = x[v] * zero.splat(scale);
                    squares[v] = x[v].mul_add(x[v], squares[v]);
                }
                samples[row * stride..][..BLOCK].copy_from_slice(&x);
            }
            lengths.copy_from_slice(&squares);
            if interrupt::requested_within(pivoted.pivots.len()) {
                return;
            }
        }
    })
}

/// Moves the factors towards the fixed point.
///
/// A plain step gives every sample the mean length. Close to the fixed point that shrinks the error
/// by a steady rate `r`, which is then measured, and Polyak's momentum improves it to
/// `(1 - s) / (1 + s)`, with `s = sqrt(1 - r)`. Real trials take a third fewer steps.
struct Steps<'a> {
    /// The share by which each factor last changed.
    changes: &'a mut [f64],
    /// The last step's spread, and the rate.
    spread: f64,
    rate: f64,
}

impl Steps<'_> {
    /// Takes a step, given the samples' squared lengths without their factors. Returns the share by
    /// which the lengths differed with them. A sample at the centre is left out.
    fn take<V: Lanes>(&mut self, zero: V, lengths: &[f64], factors: &mut [f64]) -> f64 {
        vectorized!(zero, {
            let [zero, one, infinity] =
                [zero.splat(0.0), zero.splat(1.0), zero.splat(f64::INFINITY)];
            let (factors, lengths) = (zero.view_mut(factors), zero.view(lengths));
            let (mut least, mut most, mut sum, mut count) = (infinity, zero, zero, zero);
            for (&factor, &length) in factors.iter().zip(lengths) {
                let length = factor * factor * length;
                least = least.min(V::select(zero.lt(length), length, infinity));
                (most, sum) = (most.max(length), sum + length);
                count = count + V::select(zero.lt(length), one, zero);
            }
            let least = least.lanes().iter().copied().fold(f64::INFINITY, f64::min);
            let spread = most.lanes().iter().copied().fold(0.0, f64::max) / least - 1.0;
            if spread > STEADY_SPREAD {
                self.rate = 0.0;
            } else if self.rate == 0.0 && spread < self.spread {
                self.rate = (spread / self.spread).min(0.99);
            }
            self.spread = spread;

            let s = (1.0 - self.rate).sqrt();
            let reach = zero.splat(4.0 / (1.0 + s).powi(2));
            let momentum = zero.splat(((1.0 - s) / (1.0 + s)).powi(2));
            let mean = zero.splat(sum.total() / count.total());
            let changes = zero.view_mut(self.changes);
            for ((factor, &length), change) in factors.iter_mut().zip(lengths).zip(changes) {
                let length = *factor * *factor * length;
                let plain = V::select(zero.lt(length), (mean / length).sqrt() - one, zero);
                *change = reach.mul_add(plain, momentum * *change);
                *factor = *factor * (one + *change);
            }
            spread
        })
    }
}
