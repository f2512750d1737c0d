//! The means that have a closed form.

use super::algebra::{Matrix, with_room};
use super::sample::{Sample, members};
use crate::error::Result;
use crate::function::{Cost, Spectral, exponential};
use crate::kernel::{Lanes, vectorized};
use crate::memory::filled;

/// The entries are added as they are packed, which goes as fast as memory delivers them.
pub(super) fn arithmetic<V: Lanes>(zero: V, sample: &Sample<'_>) -> Result<Matrix> {
    let (set, layout, d) = (sample.set, sample.set.layout(), sample.set.layout().d());
    let mut sums = filled(zero.splat(0.0), layout.len())?;
    let mut mean = Matrix::from_vec(d, d, filled(0.0, d * d)?);
    vectorized!(zero, {
        for (batch, weights) in sample.weights.chunks_exact(V::WIDTH).enumerate() {
            let weights = zero.load(weights);
            for (sum, entry) in sums.iter_mut().zip(set.batch(zero, batch)) {
                *sum = entry.mul_add(weights, *sum);
            }
        }
        for ((i, j), sum) in layout.cells().zip(sums) {
            (mean[(i, j)], mean[(j, i)]) = (sum.total(), sum.total());
        }
        with_room(mean)
    })
}

/// The exponential of the mean logarithm.
pub(super) fn log_euclidean<V: Lanes>(zero: V, sample: &Sample<'_>) -> Result<Matrix> {
    let log = sample.averager(zero, Cost::SPECTRAL).symmetric(&|work, batch| {
        Spectral::Log.of_matrix(work, &*members(sample.set, work, batch)?)
    })?;
    sample.algebra.apply(&log, exponential)
}

/// See [`super::harmonic_mean`].
pub(super) fn harmonic<V: Lanes>(zero: V, sample: &Sample<'_>, margin: f64) -> Result<Matrix> {
    // In units of each channel's least deviation, no inverse overflows.
    let least = |channel| sample.variances(zero, channel).fold(f64::MAX, f64::min).sqrt();
    let units: Vec<f64> = (0..sample.set.layout().d()).map(least).collect();
    let mut precision = sample.averager(zero, Cost::PRODUCTS).symmetric(&|work, batch| {
        work.inverse(&*members(sample.set, work, batch)?, |i| units[i])
    })?;
    precision.set_diagonal(&(precision.diagonal() * (1.0 + margin)));
    sample.algebra.apply(&precision, |work, x| work.inverse(x, |i| units[i]))
}
