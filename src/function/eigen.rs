//! Eigendecompositions that keep the small eigenvalues, and the small entries of the eigenvectors,
//! of a matrix whose channels are in very different units.

use super::order::ChannelOrder;
use super::workspace::{Pooled, Workspace, diagonal_range, matrix};
use crate::error::Result;
use crate::kernel::{self, Lanes, Matrices, Shape, jacobi, vectorized};
use crate::memory::filled;

/// Aligning mixes the columns that it cannot resolve, and Jacobi then needs a sweep
/// for each power of ten between them. Past this ratio of variances, sorting the channels is faster.
const MOST_ALIGNED_RATIO: f64 = 1e24;

/// The matrix `U (scale Σ)² U'`, with its eigenvalues in no order.
pub(crate) struct Eigen<'w, V> {
    /// `U`.
    pub vectors: Pooled<'w, V>,
    /// The diagonal of `Σ`; NaN where its square is beyond the range of floats.
    pub roots: Vec<V>,
    /// A power of two.
    pub scale: V,
}

impl<'w, V: Lanes> Eigen<'w, V> {
    /// Decomposes `B B'`, for a square `B` whose rows or columns may differ in scale.
    ///
    /// Aligning the lanes of `align` saves most of the sweeps, but there a small column would be lost
    /// in a large one's rounding. `scale` is a power of two midway between `B`'s singular values.
    pub fn of_factor(
        work: &'w Workspace<V>,
        b: &Matrices<V>,
        scale: V,
        align: V::Mask,
    ) -> Result<Self> {
        let (zero, d) = (work.zero, b.size().0);
        vectorized!(zero, {
            let inverse = scale.recip();
            let mut turned = matrix!(work, (d, d), |i, j| b[(i, j)] * inverse)?;
            kernel::align(&mut turned, &mut *work.take((d, d))?, align)?;
            let (mut columns, mut roots) = (filled(zero, d * d)?, vec![zero; d]);
            turned.write_columns(&mut columns);
            jacobi::orthogonalise(&mut columns, &mut roots)?;
            for (root, column) in roots.iter_mut().zip(columns.chunks_exact_mut(d)) {
                *root = checked_root(*root);
                let inverse = root.recip();
                for entry in column {
                    *entry = *entry * inverse;
                }
            }
            turned.set_columns(&columns);
            Ok(Self { vectors: turned, roots, scale })
        })
    }

    /// Decomposes a positive definite matrix.
    ///
    /// With `X = L L'`, Jacobi gives `U Σ = L V`, and each entry of `U` is off by a rounding. Where
    /// channel `i` has a deviation `sᵢ` far above `σₖ`, `U[i, k]` is only about `σₖ/sᵢ`, so that is
    /// too much. There, one step of inverse iteration, `U = X^-1 U Σ²`, has the smaller error.
    pub fn of_matrix(work: &'w Workspace<V>, x: &Matrices<V>) -> Result<Self> {
        let (zero, d) = (work.zero, x.size().0);
        let (factor, scales) = work.balanced_factor(x)?;
        vectorized!(zero, {
            let (least, most) = diagonal_range(x);
            let graded = zero.splat(MOST_ALIGNED_RATIO).lt(most / least);
            let mut b = work.unbalanced(&factor, scales.clone())?;
            if V::any(graded) {
                // Cholesky's method from the largest variance to the least gives a well-conditioned
                // matrix times a diagonal one, on which Jacobi converges in a few sweeps.
                let order = ChannelOrder::by::<V>(d, graded, |i, lane| -x[(i, i)].lanes()[lane]);
                b = order
                    .inverse()
                    .apply(work, work.cholesky(&*order.apply(work, work.copy(x)?)?)?)?;
            }
            let Self { vectors, roots, scale } =
                Self::of_factor(work, &b, middle_scale(&b), !graded)?;
            drop(b);
            // σₖ/sᵢ.
            let ratio = {
                #[inline(always)]
                |i: usize, k: usize| roots[k] * scale * scales[i]
            };
            let mut inverse = work.identity(d)?;
            inverse.solve(&factor, Shape::Lower);
            // The step leaves an error of `growth σₖ/sᵢ` roundings, since each of its two solves can
            // multiply one by the norm of the balanced factor's inverse.
            let growth = inverse.largest() * inverse.largest();
            let (mut least_root, mut least_scale) = (roots[0], scales[0]);
            for k in 1..d {
                (least_root, least_scale) = (least_root.min(roots[k]), least_scale.min(scales[k]));
            }
            if !V::any((least_root * scale * least_scale * growth).lt(zero.splat(0.25))) {
                return Ok(Self { vectors, roots, scale });
            }
            let mut right = matrix!(work, (d, d), |i, k| vectors[(i, k)] * ratio(i, k))?;
            right.solve(&factor, Shape::Full);
            let other = work.product(&inverse, &right, Shape::Full)?;
            let vectors = matrix!(work, (d, d), |i, k| {
                let better = (ratio(i, k) * growth).lt(zero.splat(0.25));
                V::select(better, other[(i, k)] * ratio(i, k), vectors[(i, k)])
            })?;
            Ok(Self { vectors, roots, scale })
        })
    }

    /// `U scale Σ`: a factor whose columns are orthogonal.
    pub fn factor(&self, work: &'w Workspace<V>) -> Result<Pooled<'w, V>> {
        let vectors = &*self.vectors;
        matrix!(work, vectors.size(), |i, k| vectors[(i, k)] * self.roots[k] * self.scale)
    }

    /// `U diag(values) U'`.
    pub fn compose(&self, work: &'w Workspace<V>, values: &[V]) -> Result<Pooled<'w, V>> {
        let rows = work.transposed(&self.vectors)?;
        let weighted = matrix!(work, rows.size(), |k, i| rows[(k, i)] * values[k])?;
        work.symmetric_product(&rows, &weighted)
    }
}

/// The power of two midway between the sizes of the least and the greatest row. Dividing by it
/// keeps the squared singular values in range.
#[inline(always)]
pub(super) fn middle_scale<V: Lanes>(b: &Matrices<V>) -> V {
    let ((rows, columns), zero) = (b.size(), b[(0, 0)].splat(0.0));
    let (mut least, mut most) = (zero.splat(f64::MAX), zero);
    for i in 0..rows {
        let mut size = zero;
        for j in 0..columns {
            size = size.max(b[(i, j)].abs());
        }
        (least, most) = (least.min(size), most.max(size));
    }
    ((least.frexp().1 + most.frexp().1) * zero.splat(0.5)).round_exp2()
}

/// The square root of a normal number, and NaN for any other.
#[inline(always)]
pub(super) fn checked_root<V: Lanes>(square: V) -> V {
    let normal = square.splat(f64::MIN_POSITIVE).le(square) & square.le(square.splat(f64::MAX));
    V::select(normal, square.sqrt(), square.splat(f64::NAN))
}
