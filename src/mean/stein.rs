//! The Stein mean, at which `M^-1` is the weighted sum of `2 (M + X)^-1`.

use super::algebra::Matrix;
use super::descent;
use super::sample::Sample;
use crate::error::Result;
use crate::function::{Cost, unpack_upper};
use crate::kernel::Lanes;

pub(super) fn mean<V: Lanes>(zero: V, sample: &Sample<'_>, tolerance: f64) -> Result<Matrix> {
    let (start, d) = (sample.start(zero)?, sample.set.layout().d());
    let (scales, algebra) = (start.scales.as_slice(), &sample.algebra);
    let average = sample.averager(zero, Cost::PRODUCTS);
    let negative_gradient = |frame: &Matrix| {
        let transposed = frame.transpose();
        let guess = algebra.product(frame, &transposed)?;
        let inverses = average.symmetric(&|work, batch| {
            let mut sum = unpack_upper(
                work,
                sample.set.layout(),
                sample.set.batch(zero, batch),
                #[inline(always)]
                |i, j, x| {
                    (x * zero.splat(scales[i]))
                        .mul_add(zero.splat(scales[j]), zero.splat(guess[(i, j)]))
                },
            )?;
            sum.cholesky();
            sum.invert(&mut *work.take((d, d))?);
            Ok(sum)
        })?;
        // 2 I - 4 F'(M + X)^-1 F, with M = F F'. For X = F e^t F' it is 2 tanh(t/2).
        let whitened = algebra.product(&algebra.product(&transposed, &inverses)?, frame)?;
        let mut gradient = Matrix::identity(d, d) * 2.0 - whitened * 4.0;
        gradient.fill_upper_triangle_with_lower_triangle();
        Ok(gradient)
    };
    let (frame, noise) = (start.frame.clone(), sample.noise());
    // An estimate of the Hessian would cost as much as a gradient.
    let frame =
        descent::minimise(frame, tolerance, noise, algebra, negative_gradient, |_| Ok(None))?;
    start.restore(frame, algebra)
}
