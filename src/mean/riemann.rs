//! The affine-invariant mean, at which the logarithms of the whitened members sum to zero.

use super::sample::members;
use super::{Matrix, Sample, broadcast, descent, single};
use crate::error::Result;
use crate::function::{Cost, Spectral, half_exponential};
use crate::kernel::{Lanes, Shape};

pub(super) fn mean<V: Lanes>(zero: V, sample: &Sample<'_>, tolerance: f64) -> Result<Matrix> {
    let (start, executor) = (sample.start(zero)?, sample.executor);
    // W', where W is the inverse of the frame, in the members' own units.
    let mut whitener = single(&start.frame, executor, |work, frame| {
        work.solve(frame, &*work.identity(frame.size().0)?, Shape::Lower)
    })?
    .transpose();
    for (mut row, scale) in whitener.row_iter_mut().zip(&start.scales) {
        row *= *scale;
    }
    let mean_logarithm = |_: &Matrix, step: Option<&Matrix>| {
        if let Some(step) = step {
            whitener *= single(&-step, executor, half_exponential)?;
        }
        let w = broadcast(zero, &whitener)?;
        sample.average(zero, Cost::SPECTRAL, &|work, batch| {
            let x = members(sample.set, work, batch)?;
            Spectral::Log.of_whitened(work, &x, &|b, shape| work.product(&w, b, shape))
        })
    };
    let frame = start.frame.clone();
    Ok(start.restore(descent::minimise(
        frame,
        tolerance,
        sample.noise(),
        executor,
        mean_logarithm,
    )?))
}
