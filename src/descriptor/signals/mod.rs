//! Covariances and filters of multichannel signals.
//!
//! A complex signal is accumulated as a real one with twice the rows: the real parts of its
//! channels, then their imaginary parts. [`Signals::make_hermitian`] joins the two.

mod band_pass;
mod input;
mod pivoted;
mod shrinkage;
mod spatial;
mod tyler;
mod views;

pub use band_pass::{BandPass, band_pass};
pub use input::Signals;
pub use spatial::spatial_filter;
pub use views::{Motifs, Trials, View};

use super::batch::{Samples, accumulate, sample_cost};
use super::moments::{Accumulator, CHUNK};
use crate::error::{Result, require};
use crate::executor::Executor;
use crate::kernel::Lanes;
use crate::memory::grow;
use crate::stack::Floats;
use pivoted::Pivoted;
use shrinkage::inverse_deviation;

/// A longer signal is cut into slabs of this many samples, so that it too can use every thread.
const SLAB: usize = 64 * CHUNK;

/// How a covariance is estimated from `n` centred samples `x`, whose scatter is `Σ x xᴴ`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Estimator {
    /// The scatter over `n`.
    Sample,
    /// The scatter over `n - 1`.
    Unbiased,
    /// The scatter scaled to a unit diagonal. A constant channel keeps its 0.
    Correlation,
    /// [`Sample`](Self::Sample), shrunk towards its mean variance by the oracle approximating rule
    /// of Chen et al. See [`Signals::with_units`].
    Oas,
    /// The same, by Ledoit and Wolf's rule.
    LedoitWolf,
    /// Tyler's robust estimate: the `C` of trace `d` that is proportional to `Σ x xᴴ / (xᴴ C⁻¹ x)`.
    Tyler,
}

impl Estimator {
    /// Every estimator.
    pub const ALL: [Self; 6] =
        [Self::Sample, Self::Unbiased, Self::Correlation, Self::Oas, Self::LedoitWolf, Self::Tyler];

    /// `"scm"`, `"cov"`, `"corr"`, `"oas"`, `"lwf"` or `"tyl"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sample => "scm",
            Self::Unbiased => "cov",
            Self::Correlation => "corr",
            Self::Oas => "oas",
            Self::LedoitWolf => "lwf",
            Self::Tyler => "tyl",
        }
    }
}

/// Writes the `d` x `d` covariance of each signal: centred, and divided by `samples - 1`.
///
/// This is [`estimate_covariances`] for [`Signals::real`] and [`Estimator::Unbiased`].
///
/// # Errors
/// As for those two.
pub fn covariances<'a>(
    signals: impl Into<Floats<'a>>,
    d: usize,
    samples: usize,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    estimate_covariances(Signals::real(signals, d, samples)?, Estimator::Unbiased, out, executor)
}

/// Writes a `d` x `d` matrix for each signal, row by row. A complex entry takes two numbers.
///
/// Unless the estimator shrinks, a constant channel gets a variance of exactly 0. Where a
/// combination of single-precision channels holds nothing but their rounding, as after an average
/// reference, the matrix is singular, as it would be from double precision.
///
/// ```
/// use spdiv::{Estimator, Executor, Signals};
///
/// let signals = Signals::real(&[1.0, 2.0, 3.0, 6.0, 4.0, 2.0][..], 2, 3)?;
/// let mut matrix = [0.0; 4];
/// spdiv::estimate_covariances(signals, Estimator::Correlation, &mut matrix, &Executor::default())?;
/// assert!((matrix[1] + 1.0).abs() < 1e-15);
/// # Ok::<(), spdiv::Error>(())
/// ```
///
/// # Errors
/// If there are too few samples, `out` has the wrong length, or a signal has no such estimate.
pub fn estimate_covariances(
    signals: Signals<'_>,
    estimator: Estimator,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let (n, d, entries) = (signals.count(), signals.channels, signals.channels * signals.rows());
    require!(signals.samples >= 2, "a covariance needs at least 2 samples, not 1");
    require!(
        n.checked_mul(entries) == Some(out.len()),
        "the output must hold one {d}x{d} matrix for each of the {n} signals"
    );
    let job = Estimation { signals, estimator };
    accumulate(&job, out.chunks_exact_mut(entries).enumerate(), n as f64 * job.cost(0), executor)
}

struct Estimation<'a> {
    signals: Signals<'a>,
    estimator: Estimator,
}

#[derive(Default)]
struct Scratch {
    /// Samples that could not be read in place.
    window: Vec<f64>,
    /// The real matrix behind a complex result.
    embedded: Vec<f64>,
    /// The estimator's own.
    work: Vec<f64>,
    pivoted: Option<Pivoted>,
}

impl Samples<usize> for Estimation<'_> {
    type Scratch = Scratch;

    fn channels(&self) -> usize {
        self.signals.rows()
    }

    fn cost(&self, _: usize) -> f64 {
        let passes = if self.estimator == Estimator::Tyler { tyler::USUAL_PASSES } else { 1.0 };
        passes * (self.signals.samples + 40) as f64 * sample_cost(self.signals.rows())
    }

    fn slabs(&self, _: usize) -> usize {
        // Slabs are joined one signal at a time, and nearly all of Tyler's work comes after that.
        if self.estimator == Estimator::Tyler { 1 } else { self.signals.samples.div_ceil(SLAB) }
    }

    fn feed<V: Lanes>(
        &self,
        index: usize,
        slab: usize,
        scratch: &mut Scratch,
        accumulator: &mut Accumulator<V>,
    ) -> Result<()> {
        let (signals, zero) = (&self.signals, accumulator.zero);
        let end = if slab + 1 == self.slabs(index) { signals.samples } else { (slab + 1) * SLAB };
        signals.for_each_window(zero, index, slab * SLAB..end, &mut scratch.window, |window| {
            accumulator.add(window.values, window.stride, window.len, window.ahead);
        })
    }

    fn write<V: Lanes>(
        &self,
        index: usize,
        scratch: &mut Scratch,
        accumulator: &mut Accumulator<V>,
        out: &mut [f64],
    ) -> Result<()> {
        if !self.signals.complex {
            return self.estimate(index, scratch, accumulator, out);
        }
        let mut embedded = std::mem::take(&mut scratch.embedded);
        let matrix = grow(&mut embedded, self.signals.rows().pow(2))?;
        self.estimate(index, scratch, accumulator, matrix)?;
        self.signals.write_complex(matrix, out);
        scratch.embedded = embedded;
        Ok(())
    }
}

impl Estimation<'_> {
    /// Turns the moments of a whole signal into its real, or embedded, matrix.
    fn estimate<V: Lanes>(
        &self,
        index: usize,
        scratch: &mut Scratch,
        accumulator: &mut Accumulator<V>,
        matrix: &mut [f64],
    ) -> Result<()> {
        let (signals, zero, moments) = (&self.signals, accumulator.zero, &accumulator.moments);
        let Scratch { window, work, pivoted, .. } = scratch;
        let divisor = moments.count - f64::from(self.estimator == Estimator::Unbiased);
        moments.write(divisor, matrix);
        signals.check_variances(index, matrix)?;
        match self.estimator {
            Estimator::Oas => shrinkage::oas(zero, signals, work, matrix)?,
            Estimator::LedoitWolf => {
                shrinkage::ledoit_wolf(zero, signals, index, moments, [window, work], matrix)?;
            }
            Estimator::Tyler => {
                let pivoted = Pivoted::kept_in::<V>(pivoted, signals.rows())?;
                tyler::estimate(signals, index, pivoted, [window, work], accumulator, matrix)?;
            }
            Estimator::Sample | Estimator::Unbiased | Estimator::Correlation => {
                signals.make_hermitian(matrix);
                // With too few samples it is singular already.
                if signals.is_single() && signals.samples > signals.channels {
                    let pivoted = Pivoted::kept_in::<V>(pivoted, signals.rows())?;
                    pivoted.remove_rounding(zero, signals, moments, matrix);
                }
                if self.estimator == Estimator::Correlation {
                    to_unit_diagonal(matrix, grow(work, signals.rows())?);
                }
            }
        }
        Ok(())
    }
}

fn to_unit_diagonal(matrix: &mut [f64], scales: &mut [f64]) {
    let d = scales.len();
    for (i, scale) in scales.iter_mut().enumerate() {
        *scale = inverse_deviation(matrix[i * d + i]);
    }
    for (i, row) in matrix.chunks_exact_mut(d).enumerate() {
        for (entry, scale) in row.iter_mut().zip(&*scales) {
            *entry = (*entry * (scales[i] * scale)).clamp(-1.0, 1.0);
        }
        row[i] = f64::from(scales[i] > 0.0);
    }
}
