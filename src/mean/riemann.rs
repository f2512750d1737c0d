//! The affine-invariant mean, at which the logarithms of the whitened members sum to zero.
//!
//! Each member is kept as a factor `B` of its whitened matrix. Jacobi leaves the columns of `B`
//! orthogonal, and a step hardly disturbs them, so later iterations need only a sweep or two.

use super::{Matrix, Sample, Start, descent};
use crate::error::Result;
use crate::executor::Executor;
use crate::kernel::jacobi::Logarithm;
use crate::kernel::{Lanes, Shape, Square, vectorized};
use crate::memory::Buffer;
use crate::spd::BalancedFactor;

pub(super) fn mean<V: Lanes>(
    zero: V,
    sample: &Sample<'_>,
    tolerance: f64,
    executor: &Executor<'_>,
) -> Result<Matrix> {
    let (start, d) = (&sample.start(zero, executor)?, sample.layout().d());
    let mut factors = Buffer::zeroed(sample.weights.len() * d * d)?;
    let (job, per_task) = sample.job(2.0);
    let negative_gradient = |frame: &Matrix, step: Option<&Matrix>| {
        // The first guess's factor, to solve by; or what a step does to a whitened factor.
        let change = match step {
            None => broadcast(zero, &frame.transpose())?,
            Some(step) => broadcast(zero, &descent::exponential(&(step / -2.0), executor)?)?,
        };
        let states = zero.view_mut(&mut factors).chunks_mut(per_task * d * d);
        sample.sum(zero, (job, per_task), states, executor, |batches, factors, total| {
            let (mut balanced, mut logarithm) =
                (BalancedFactor::new(zero, d)?, Logarithm::new(zero, d)?);
            let (mut whitened, change) = (Square::new(zero, d)?, &change);
            vectorized!(zero, {
                for (batch, columns) in batches.zip(factors.chunks_exact_mut(d * d)) {
                    if step.is_none() {
                        balanced.compute(sample.layout(), sample.set.batch(zero, batch));
                        set_factor(&mut whitened, &balanced, start, batch);
                        whitened.solve(change, Shape::Lower);
                        logarithm.start(&mut whitened, columns);
                    } else {
                        balanced.factor.set_columns(columns);
                        whitened.set_product(change, &balanced.factor);
                        whitened.write_columns(columns);
                    }
                    logarithm.compute(columns)?;
                    total.add(
                        batch,
                        #[inline(always)]
                        |_, i, j| logarithm.upper[(j, i)],
                    );
                }
                Ok(())
            })
        })
    };
    let frame = descent::minimise(
        start.frame.clone(),
        tolerance,
        sample.noise(),
        executor,
        negative_gradient,
    )?;
    Ok(start.restore(frame))
}

/// The lower Cholesky factors of a batch, in the start's units and with its determinant. Scaling a
/// member only scales the mean, and these scales cancel.
#[inline(always)]
fn set_factor<V: Lanes>(
    out: &mut Square<V>,
    balanced: &BalancedFactor<V>,
    start: &Start,
    batch: usize,
) {
    let shrink = balanced.scales[0].load(&start.shrink[batch * V::WIDTH..]);
    out.clear();
    for (i, &scale) in start.scales.iter().enumerate() {
        for j in 0..=i {
            out[(i, j)] = balanced.lower(i, j) * shrink * shrink.splat(scale);
        }
    }
}

/// One matrix in every lane.
fn broadcast<V: Lanes>(zero: V, matrix: &Matrix) -> Result<Square<V>> {
    let mut square = Square::new(zero, matrix.nrows())?;
    vectorized!(zero, {
        for (j, column) in matrix.column_iter().enumerate() {
            for (i, &entry) in column.iter().enumerate() {
                square[(i, j)] = zero.splat(entry);
            }
        }
        square.pad_factor();
        Ok(square)
    })
}
