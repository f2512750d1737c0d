//! The affine-invariant and Thompson distances, from the eigenvalues of `B'B`, where
//! `B = Lx^-1 Ly` comes from the cached Cholesky factors. Their logarithms are `t`.
//!
//! The affine-invariant distance needs only the sum of `t²`, which [determinants](SquaredLogs) give
//! sooner than QR sweeps do. Their error in that sum is absolute, so near pairs keep the sweeps.

use super::metric::Metric;
use super::pairs::{Pairs, Selection};
use super::prepared::Batch;
use super::spectrum::recompute_from_spectrum;
use super::squared_logs::{LEAST_SHARE, SquaredLogs};
use crate::error::Result;
use crate::kernel::tridiagonal::{Row, Tridiagonaliser, diagonalise};
use crate::kernel::{Lanes, Layout, Matrices, Shape, Twice, vectorized};
use crate::memory::filled;

/// From this mean of `t²` on, determinants leave a distance twelve digits.
const FAR: f64 = 1e-3;
/// Up to this many channels, the sweeps are about as fast (`cargo bench -- riemann`).
const SMALL: usize = 4;
/// However ill-conditioned the matrices, recomputing gains nothing once some `|t|` is over this.
const MAX_CUTOFF: f64 = 0.25;

pub(super) fn compute<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    selection: Selection<'_>,
    out: &mut [f64],
) -> Result<()> {
    let thompson = pairs.metric() == Metric::Thompson;
    let mut solver = Solver::new(zero, pairs.layout(), thompson)?;
    selection.for_each_batch(zero, pairs, |x, y, at| {
        solver.push(x, y, at, out);
        if solver.waiting.len() == 2 {
            solver.finish(out);
        }
        Ok(())
    })?;
    solver.finish(out);
    drop(solver);
    let value: fn(&[f64]) -> f64 = match thompson {
        false => |logs| logs.iter().map(|t| t * t).sum(),
        true => |logs| logs.iter().fold(0.0, |most, t| t.abs().max(most)),
    };
    recompute_from_spectrum(zero, pairs, selection, out, value)
}

/// The fast formula. Its QR sweeps are chains of divisions, so they take two batches at once.
struct Solver<V> {
    /// Where a packed factor's entries go in a matrix's upper triangle, and in its lower one.
    upper: Vec<u32>,
    lower: Vec<u32>,
    /// Whether the value is the largest `|t|`, and not the sum of `t²`.
    thompson: bool,
    /// The rule of the determinants, if they are of use.
    rule: Option<SquaredLogs>,
    /// The latest tridiagonal matrix over its mean eigenvalue, less the identity.
    centred: Vec<Row<V>>,
    factor: Matrices<V>,
    whitened: Matrices<V>,
    product: Matrices<V>,
    householder: Tridiagonaliser<V>,
    /// The tridiagonal matrices of the batches that wait, apart and then side by side.
    reduced: [Vec<Row<V>>; 2],
    both: Vec<Row<Twice<V>>>,
    waiting: Vec<Waiting<V>>,
}

#[derive(Clone, Copy)]
struct Waiting<V> {
    /// The place of the values in the output.
    at: usize,
    /// The matrix was divided by 2 to this power. It is NaN in a lane whose output is final.
    exponent: V,
    /// The pair is too close for this formula if no `|t|` exceeds this.
    cutoff: V,
}

impl<V: Lanes> Solver<V> {
    fn new(zero: V, layout: &Layout, thompson: bool) -> Result<Self> {
        let d = layout.d();
        let channels = if layout.is_complex() { d / 2 } else { d };
        let factor = Matrices::new(zero, d)?;
        Ok(Self {
            upper: factor.places(layout.cells().map(|(i, j)| (j, i)))?,
            lower: factor.places(layout.cells())?,
            thompson,
            rule: (!thompson && channels > SMALL).then(|| SquaredLogs::new(d)),
            centred: filled([zero; 2], d)?,
            factor,
            whitened: Matrices::new(zero, d)?,
            product: Matrices::new(zero, d)?,
            householder: Tridiagonaliser::new(zero, d)?,
            reduced: [filled([zero; 2], d)?, filled([zero; 2], d)?],
            both: filled([Twice(zero, zero); 2], d)?,
            waiting: Vec::with_capacity(2),
        })
    }

    /// Brings `B'B` to tridiagonal form, and leaves it waiting unless that settles every lane.
    fn push(&mut self, x: Batch<'_, V>, y: Batch<'_, V>, at: usize, out: &mut [f64]) {
        vectorized!(x.record[0], {
            let zero = x.record[0].splat(0.0);
            if !x.repeated {
                self.factor.scatter(&self.upper, x.cache);
                self.factor.pad_factor();
            }
            self.whitened.scatter(&self.lower, y.cache);
            self.whitened.solve(&self.factor, Shape::Lower);
            self.product.set_upper_product(&self.whitened, &self.whitened, Shape::Lower);
            let trace = self.product.trace();
            let in_range = zero.splat(1e-280).lt(trace) & trace.lt(zero.splat(1e280));
            let exponent = trace.frexp().1;
            let scale = V::select(in_range, (-exponent).round_exp2(), zero);
            let rows = &mut self.reduced[self.waiting.len()];
            self.householder.tridiagonalise(&self.product, scale, rows);
            let cutoff =
                x.summary().cutoff(y.summary(), self.both.len()).min(zero.splat(MAX_CUTOFF));
            let open = in_range & !self.settle(trace * scale, exponent, cutoff, &mut out[at..]);
            if V::any(open) {
                let exponent = V::select(open, exponent, zero.splat(f64::NAN));
                self.waiting.push(Waiting { at, exponent, cutoff });
            }
            if V::any(!in_range) {
                // An overflow leaves NaN where later pairs count on zeros.
                self.whitened.clear();
            }
        })
    }

    /// Writes the latest batch's far pairs, and NaN for the rest. Says which lanes need no sweeps.
    #[inline(always)]
    fn settle(&mut self, trace: V, exponent: V, cutoff: V, out: &mut [f64]) -> V::Mask {
        let (zero, nan) = (trace.splat(0.0), trace.splat(f64::NAN));
        nan.store(out);
        let Some(rule) = &self.rule else { return zero.lt(zero) };
        let (rows, d) = (&self.reduced[self.waiting.len()], zero.splat(self.both.len() as f64));
        let (scale, offset) = (d / trace, (trace / d).ln_scaled(exponent));
        // The sum of t², to first order in the eigenvalues' spread about their mean.
        let mut estimate = d * offset * offset;
        for (row, &[diagonal, square]) in self.centred.iter_mut().zip(rows) {
            *row = [diagonal.mul_add(scale, zero.splat(-1.0)), square * (scale * scale)];
            estimate = estimate + row[0].mul_add(row[0], row[1] + row[1]);
        }
        let far = zero.lt(trace) & (d * zero.splat(FAR).max(cutoff * cutoff)).lt(estimate);
        if V::any(far) {
            V::select(far, rule.sum(&self.centred, offset), nan).store(out);
        }
        far | estimate.lt(cutoff * cutoff)
    }

    /// Writes the values of the batches that wait, where they can be trusted.
    fn finish(&mut self, out: &mut [f64]) {
        let (Some(&low), Some(&high)) = (self.waiting.first(), self.waiting.last()) else { return };
        vectorized!(low.cutoff, {
            let (lows, highs) = (&self.reduced[0], &self.reduced[self.waiting.len() - 1]);
            for ((row, low), high) in self.both.iter_mut().zip(lows).zip(highs) {
                *row = [Twice(low[0], high[0]), Twice(low[1], high[1])];
            }
            diagonalise(&mut self.both);
            let exponent = Twice(low.exponent, high.exponent);
            let zero = exponent.splat(0.0);
            let (mut squares, mut most, mut trusted) = (zero, zero, exponent.le(exponent));
            for &[eigenvalue, _] in &self.both {
                let log = eigenvalue.ln_scaled(exponent);
                (squares, most) = (log.mul_add(log, squares), most.max(log.abs()));
                trusted = trusted & zero.splat(LEAST_SHARE).lt(eigenvalue);
            }
            trusted = trusted & Twice(low.cutoff, high.cutoff).lt(most);
            let value = if self.thompson { most } else { squares };
            V::select(trusted.0, value.0, zero.0.load(&out[low.at..])).store(&mut out[low.at..]);
            V::select(trusted.1, value.1, zero.0.load(&out[high.at..])).store(&mut out[high.at..]);
            self.waiting.clear();
        })
    }
}
