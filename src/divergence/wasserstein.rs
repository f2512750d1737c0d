//! The Bures-Wasserstein distance, whose square is `tr X + tr Y - 2 Σ σ`, over the singular values
//! `σ` of `Lx' Ly`. It is also the least distance between a factor of `X` and a factor of `Y`.

use std::f64::consts::FRAC_1_SQRT_2;

use super::prepared::Batch;
use super::recompute::recompute;
use super::wasserstein_careful::Careful;
use super::{Definition, Kernels, Mean, Pairs, Rules, Selection, riemann};
use crate::error::Result;
use crate::function::{Geometry, Workspace};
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
    let mut careful = Careful::new(&work, layout);
    recompute(zero, pairs, selection, out, &mut |x, y, wanted| careful.value(x, y, wanted))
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
