//! The Stein mean, at which `M^-1` is the weighted sum of `2 (M + X)^-1`.

use super::{Matrix, Sample, descent};
use crate::error::Result;
use crate::executor::Executor;
use crate::kernel::{Lanes, Square, vectorized};

pub(super) fn mean<V: Lanes>(
    zero: V,
    sample: &Sample<'_>,
    tolerance: f64,
    executor: &Executor<'_>,
) -> Result<Matrix> {
    let (start, layout) = (sample.start(zero, executor)?, sample.layout());
    let (d, scales) = (layout.d(), start.scales.as_slice());
    let negative_gradient = |frame: &Matrix, _: Option<&Matrix>| {
        let (transposed, nothing) = (frame.transpose(), std::iter::repeat(()));
        let guess = &(frame * &transposed);
        let inverses =
            sample.sum(zero, sample.job(0.12), nothing, executor, |batches, (), total| {
                let (mut sum, mut scratch) = (Square::new(zero, d)?, Square::new(zero, d)?);
                vectorized!(
                    zero,
                    for batch in batches {
                        for ((i, j), &entry) in layout.cells().zip(sample.set.batch(zero, batch)) {
                            let member = entry * zero.splat(scales[i]);
                            sum[(j, i)] =
                                member.mul_add(zero.splat(scales[j]), zero.splat(guess[(i, j)]));
                        }
                        sum.cholesky();
                        sum.invert(&mut scratch);
                        total.add(
                            batch,
                            #[inline(always)]
                            |_, i, j| sum[(j, i)],
                        );
                    }
                );
                Ok(())
            })?;
        // For X = M e^t this is 2 tanh(t/2).
        let mut negative_gradient =
            Matrix::identity(d, d) * 2.0 - transposed * inverses * frame * 4.0;
        negative_gradient.fill_upper_triangle_with_lower_triangle();
        Ok(negative_gradient)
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
