//! The Wasserstein mean `F F'`, at which `F` is the mean of the members' factors nearest to it.
//!
//! Replacing `F` by that mean never raises the objective, and converges to the minimum
//! (Álvarez-Esteban and others, 2016).

use super::algebra::{Matrix, broadcast, too_spread};
use super::closed;
use super::descent::Progress;
use super::sample::{Sample, members};
use crate::error::{Error, Result};
use crate::function::{Cost, graded_factor, nearest_factor};
use crate::kernel::{Lanes, Matrices};

const MOST_STEPS: usize = 5000;
/// After this many steps without a new best, a residual at the level of rounding is accepted.
const PATIENCE: usize = 5;

pub(super) fn mean<V: Lanes>(zero: V, sample: &Sample<'_>, tolerance: f64) -> Result<Matrix> {
    let mut factor = sample.algebra.apply(&closed::arithmetic(zero, sample)?, graded_factor)?;
    let (mut best, mut stale, noise) = (f64::INFINITY, 0, sample.noise());
    let mut progress = Progress::default();
    let mut target = Matrices::new(zero, factor.nrows())?;
    let average = sample.averager(zero, Cost::SPECTRAL);
    for _ in 0..MOST_STEPS {
        broadcast(zero, &factor, &mut target);
        let next = average.general(&|work, batch| {
            nearest_factor(work, &*members(sample.set, work, batch)?, &target)
        })?;
        if !next.iter().all(|entry| entry.is_finite()) {
            return Err(too_spread());
        }
        // Each row of a factor is in its own channel's units.
        let rows = next.row_iter().zip(factor.row_iter());
        let residual = rows.map(|(new, old)| (new - old).amax() / new.amax()).fold(0.0, f64::max);
        factor = next;
        (best, stale) = if residual < best { (residual, 0) } else { (best, stale + 1) };
        let ends = progress.next_is_under(residual, residual, tolerance);
        if residual <= tolerance || ends || (stale >= PATIENCE && residual <= noise) {
            return sample.algebra.product(&factor, &factor.transpose());
        }
    }
    Err(Error::Convergence(best))
}
