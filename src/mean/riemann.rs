//! The affine-invariant mean, at which the logarithms of the whitened members sum to zero.
//!
//! Each pass needs a whitener, so the iteration moves a frame `G` of the mean's inverse. It starts
//! from the identity, in the coordinates where the first guess `F F'` is the identity too.
//!
//! With `L` a member's logarithm and `[A, B] = A B - B A`, the Hessian takes a step `S` to the mean of
//! `S + [L, [L, S]] / 12`, less terms of the fourth order in `L`. That costs a quarter of a pass, and
//! spares a third of the passes (`cargo bench -- mean`).

use std::sync::Mutex;

use super::algebra::{Matrix, broadcast};
use super::descent;
use super::sample::{Sample, members};
use crate::error::Result;
use crate::executor::lock;
use crate::function::{Cost, Spectral};
use crate::kernel::{Lanes, Matrices, Shape};

/// The logarithms are kept for the Hessian if they have no more entries than this (8 MB).
const MOST_KEPT: usize = 1 << 20;

pub(super) fn mean<V: Lanes>(zero: V, sample: &Sample<'_>, tolerance: f64) -> Result<Matrix> {
    let (start, algebra, d) = (sample.start(zero)?, &sample.algebra, sample.set.layout().d());
    // F^-T, in the members' own units.
    let mut first = algebra.apply(&start.frame, |work, frame| {
        work.transposed(&*work.solve(frame, &*work.identity(d)?, Shape::Lower)?)
    })?;
    for (mut row, scale) in first.row_iter_mut().zip(&start.scales) {
        row *= *scale;
    }
    let (mut w, average) = (Matrices::new(zero, d)?, sample.averager(zero, Cost::SPECTRAL));
    let batches = sample.set.batch_count();
    // The logarithms of two members commute with every step.
    let worthwhile = sample.set.len() > 2 && batches * V::WIDTH * d * d <= MOST_KEPT;
    let kept = if worthwhile { batches } else { 0 };
    let logs =
        (0..kept).map(|_| Matrices::new(zero, d).map(Mutex::new)).collect::<Result<Vec<_>>>()?;
    let negative_gradient = |frame: &Matrix| {
        broadcast(zero, &algebra.product(&first, frame)?, &mut w);
        let mean_logarithm = average.symmetric(&|work, batch| {
            let x = members(sample.set, work, batch)?;
            let log =
                Spectral::Log.of_whitened(work, &x, &|b, shape| work.product(&w, b, shape))?;
            if let Some(kept) = logs.get(batch) {
                lock(kept).copy_from(&log);
            }
            Ok(log)
        })?;
        Ok(-mean_logarithm)
    };
    let (mut s, quickly) =
        (Matrices::new(zero, if kept > 0 { d } else { 0 })?, sample.averager(zero, Cost::PRODUCTS));
    let bend = |step: &Matrix| {
        if logs.is_empty() {
            return Ok(None);
        }
        broadcast(zero, step, &mut s);
        let half = quickly.general(&|work, batch| {
            let log = lock(&logs[batch]);
            let mut commutator = work.product(&log, &s, Shape::Full)?;
            commutator.subtract_transpose();
            work.product(&log, &commutator, Shape::Full)
        })?;
        Ok(Some((half.transpose() + half) / 12.0))
    };
    let (identity, noise) = (Matrix::identity(d, d), sample.noise());
    let frame = descent::minimise(identity, tolerance, noise, algebra, negative_gradient, bend)?;
    // With G G' = L L', the mean is F L^-T L^-1 F'.
    let inverse = algebra.apply(&frame, |work, frame| {
        let lower = work.cholesky(&*work.gram(&*work.transposed(frame)?)?)?;
        work.transposed(&*work.solve(&lower, &*work.identity(d)?, Shape::Lower)?)
    })?;
    start.restore(algebra.product(&start.frame, &inverse)?, algebra)
}
