//! The Bures-Wasserstein distance, whose square is `tr X + tr Y - 2 Σ σ`, over the singular values
//! `σ` of `Lx' Ly`. It is also the least distance between a factor of `X` and a factor of `Y`.

use std::f64::consts::FRAC_1_SQRT_2;

use super::prepared::Batch;
use super::recompute::recompute;
use super::{Definition, Kernels, Mean, Pairs, Rules, Selection, riemann};
use crate::error::Result;
use crate::function::{
    Eigen, Geometry, Pooled, Workspace, diagonal_range, matrix, nearest_factor, unpack,
};
use crate::kernel::tridiagonal::{Reducer, diagonalise};
use crate::kernel::{Lanes, Layout, Shape, Square, vectorized};
use crate::memory::filled;

pub(super) struct Wasserstein;

impl Definition for Wasserstein {
    const RULES: Rules = Rules {
        name: "wasserstein",
        symmetric: true,
        depends_on_units: true,
        is_square: false,
        // The square may be out of range where the value is not, so the kernel takes the root.
        root: false,
        complex_factor: FRAC_1_SQRT_2,
        reads_summaries: false,
        mean: Some(Mean::Wasserstein),
        geometry: Some(Geometry::Wasserstein),
        cost: riemann::cost,
        worst_cost: |d| 20.0 * riemann::cost(d),
    };

    fn kernels<V: Lanes>() -> Kernels<V> {
        Kernels { cache: Some(riemann::factors()), compute }
    }
}

/// The fast formula must leave this share of the traces, so that cancellation costs three digits
/// at most. Nine are then left for matrices with a condition number of 100.
const LEAST_SHARE: f64 = 1e-3;
/// The most that the rounding of small eigenvalues may add to the fast formula's relative error.
const TOLERANCE: f64 = 1e-7;
/// Factors whose squared distance is under this share of the trace differ in their last twelve
/// digits only, and the distance is corrected from `Y - X`.
const CLOSE: f64 = 1e-8;
/// An entry of `D` under this share of its channel's deviation may be all rounding. It is left out
/// of the correction, where even its square could drown the channels in far smaller units.
const NOISE: f64 = 1e-13;

fn compute<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    selection: Selection<'_>,
    out: &mut [f64],
) -> Result<()> {
    let layout = pairs.layout();
    let mut fast = Fast::new(zero, layout)?;
    selection.for_each_batch(zero, pairs, |x, y, at| {
        fast.value(x, y).store(&mut out[at..]);
        Ok(())
    })?;
    drop(fast);
    let work = Workspace::new(zero);
    recompute(zero, pairs, selection, out, &mut |x, y, _| {
        careful(&work, unpack(&work, layout, x.record)?, unpack(&work, layout, y.record)?)
    })
}

/// Scratch for the formula in the singular values.
struct Fast<'a, V> {
    layout: &'a Layout,
    /// Each factor, over the power of two beside it.
    factors: [(Square<V>, V); 2],
    product: Square<V>,
    gram: Square<V>,
    reducer: Reducer<V>,
    rows: Vec<[V; 2]>,
}

impl<'a, V: Lanes> Fast<'a, V> {
    fn new(zero: V, layout: &'a Layout) -> Result<Self> {
        let (d, square) = (layout.d(), || Square::new(zero, layout.d()));
        Ok(Self {
            layout,
            factors: [(square()?, zero), (square()?, zero)],
            product: square()?,
            gram: square()?,
            reducer: Reducer::new(zero, d)?,
            rows: filled([zero; 2], d)?,
        })
    }

    /// The distance, or NaN where it cannot be trusted.
    fn value(&mut self, x: Batch<'_, V>, y: Batch<'_, V>) -> V {
        vectorized!(x.record[0], {
            let (zero, layout) = (x.record[0].splat(0.0), self.layout);
            let mut traces = [zero; 2];
            for (k, batch) in [x, y].into_iter().enumerate() {
                let mut largest = zero;
                for i in 0..layout.d() {
                    largest = largest.max(batch.record[layout.diagonal(i)]);
                }
                let (scale, (factor, size)) =
                    (largest.balancing_exponent().exp2(), &mut self.factors[k]);
                for i in 0..layout.d() {
                    traces[k] =
                        (batch.record[layout.diagonal(i)] * scale).mul_add(scale, traces[k]);
                }
                if !batch.repeated {
                    *size = scale.recip();
                    for ((i, j), &entry) in layout.cells().zip(batch.cache) {
                        factor[(i, j)] = entry * scale;
                    }
                }
            }
            let [(x_factor, x_size), (y_factor, y_size)] = &self.factors;
            self.product.set_product(x_factor, y_factor, Shape::Lower);
            self.gram.set_upper_product(&self.product, &self.product, Shape::Full);
            let total = self.gram.trace().max(zero.splat(1e-200));
            self.reducer.reduce(&self.gram, total.recip(), &mut self.rows);
            diagonalise(&mut self.rows);

            // Each eigenvalue is off by about a rounding of their sum, which is now 1.
            let (mut roots, mut error, rounding) = (zero, zero, zero.splat(f64::EPSILON));
            for &[eigenvalue, _] in &self.rows {
                let root = V::select(eigenvalue.lt(rounding), rounding, eigenvalue).sqrt();
                (roots, error) = (roots + root, error + rounding / root);
            }
            let size = x_size.max(*y_size);
            let (a, b) = (*x_size / size, *y_size / size);
            let (trace, cross) = (a * a * traces[0] + b * b * traces[1], a * b * total.sqrt());
            let square = (cross + cross).neg_mul_add(roots, trace);
            let trusted = (trace * zero.splat(LEAST_SHARE)).lt(square)
                & (cross * error).lt(square * zero.splat(TOLERANCE));
            V::select(trusted, square.sqrt() * size, zero.splat(f64::NAN))
        })
    }
}

/// The norm of `D = G - F`, where `F = U Σ` is a factor of `X`, and `G` the nearest factor of `Y`.
fn careful<V: Lanes>(work: &Workspace<V>, x: Pooled<'_, V>, y: Pooled<'_, V>) -> Result<V> {
    vectorized!(work.zero, {
        let zero = work.zero;
        let scale = diagonal_range(&x).1.max(diagonal_range(&y).1).balancing_exponent().exp2();
        let (x, y) = (work.scaled(&x, scale)?, work.scaled(&y, scale)?);
        let eigen = Eigen::of_matrix(work, &x)?;
        let factor = eigen.factor(work)?;
        let step = work.sum(&*nearest_factor(work, &y, &factor)?, -1.0, &factor)?;
        let mut square = step.squared_norm();
        let close = square.lt(x.trace() * zero.splat(CLOSE));
        if V::any(close) {
            // D = E F for the symmetric E with E X + X E = Y - X - D D', where the rounding of D
            // hardly matters. In the basis U, that equation is solved entry by entry.
            let noise: Vec<V> =
                (0..x.size().0).map(|i| x[(i, i)].sqrt() * zero.splat(NOISE)).collect();
            let rows = matrix!(work, x.size(), |k, i| V::select(
                step[(i, k)].abs().lt(noise[i]),
                zero,
                step[(i, k)]
            ))?;
            let second_order = work.gram(&rows)?;
            let change = work.sum(&*work.sum(&y, -1.0, &x)?, -1.0, &second_order)?;
            let (change, mut sum) = (work.congruence(&change, &eigen.vectors)?, zero);
            for (j, &a) in eigen.roots.iter().enumerate() {
                for (i, &b) in eigen.roots.iter().enumerate() {
                    let entry = change[(i, j)] / eigen.scale;
                    sum = entry.mul_add(entry / a.mul_add(a, b * b), sum);
                }
            }
            square = V::select(close, sum * zero.splat(0.5), square);
        }
        Ok(square.sqrt() / scale)
    })
}
