//! The affine-invariant mean, at which the logarithms of the whitened members sum to zero.

use super::algebra::broadcast;
use super::sample::members;
use super::{Matrix, Sample, descent};
use crate::error::Result;
use crate::function::{Cost, Spectral, half_exponential};
use crate::kernel::{Lanes, Shape, Square};

pub(super) fn mean<V: Lanes>(zero: V, sample: &Sample<'_>, tolerance: f64) -> Result<Matrix> {
    let (start, algebra) = (sample.start(zero)?, &sample.algebra);
    // W', where W is the inverse of the frame, in the members' own units.
    let mut whitener = algebra
        .apply(&start.frame, |work, frame| {
            work.solve(frame, &*work.identity(frame.size().0)?, Shape::Lower)
        })?
        .transpose();
    for (mut row, scale) in whitener.row_iter_mut().zip(&start.scales) {
        row *= *scale;
    }
    let mut w = Square::new(zero, whitener.nrows())?;
    let average = sample.averager(zero, Cost::SPECTRAL);
    let mean_logarithm = |_: &Matrix, step: Option<&Matrix>| {
        if let Some(step) = step {
            whitener = algebra.product(&whitener, &algebra.apply(&-step, half_exponential)?)?;
        }
        broadcast(zero, &whitener, &mut w);
        average.symmetric(&|work, batch| {
            let x = members(sample.set, work, batch)?;
            Spectral::Log.of_whitened(work, &x, &|b, shape| work.product(&w, b, shape))
        })
    };
    let (frame, noise) = (start.frame.clone(), sample.noise());
    start.restore(descent::minimise(frame, tolerance, noise, algebra, mean_logarithm)?, algebra)
}
