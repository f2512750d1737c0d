//! The Stein divergence of close pairs, and of matrices with extreme entries.
//!
//! With `X + Y = L L'` and `E = L^-1 (X - Y) L^-T`, `J = -log det(I - E²)/2`. The difference is
//! taken first, so the error is relative to `J` however small that is.

use std::ops::Range;

use super::Pairs;
use crate::error::Result;
use crate::kernel::{Lanes, Layout, Shape, Square, ldl::Determinant, vectorized};
use crate::spd::{Summary, max_cutoff};

/// Recomputes the values that the plain kernel could not vouch for.
pub(super) struct Careful<'a, V> {
    pairs: Pairs<'a>,
    /// Allocated on first use: most blocks need none.
    work: Option<Work<V>>,
}

struct Work<V> {
    scales: Vec<V>,
    sum: Square<V>,
    difference: Square<V>,
}

impl<'a, V: Lanes> Careful<'a, V> {
    pub fn new(pairs: Pairs<'a>) -> Self {
        Self { pairs, work: None }
    }

    /// Recomputes one row, whose record is `query`.
    pub fn recompute(
        &mut self,
        zero: V,
        row: usize,
        query: &[f64],
        columns: Range<usize>,
        out: &mut [f64],
    ) -> Result<()> {
        let (x, y) = (&self.pairs.rows.set, &self.pairs.columns.set);
        let stein_cutoff = Summary::of(query).stein_cutoff;
        let starts = (columns.start / V::WIDTH * V::WIDTH..columns.end).step_by(V::WIDTH);
        for (first, out) in starts.zip(out.chunks_mut(V::WIDTH)) {
            let batch = y.batch(zero, first / V::WIDTH);
            let stein_cutoffs = Summary::of(batch).stein_cutoff;
            let mut values = None;
            for lane in columns.start.saturating_sub(first)..V::WIDTH.min(columns.end - first) {
                // An overflow may leave an infinity, but only behind an infinite stein_cutoff.
                if out[lane] > stein_cutoff + stein_cutoffs.lanes()[lane] {
                    continue;
                }
                if x.same(row, y, first + lane) {
                    out[lane] = 0.0;
                    continue;
                }
                let values = match values {
                    Some(values) => values,
                    None => *values.insert(self.work(zero)?.compute(x.layout(), query, batch)),
                };
                out[lane] = values.lanes()[lane];
            }
        }
        Ok(())
    }

    fn work(&mut self, zero: V) -> Result<&mut Work<V>> {
        let d = self.pairs.rows.set.layout().d();
        Ok(match &mut self.work {
            Some(work) => work,
            empty => empty.insert(Work {
                scales: vec![zero; d],
                sum: Square::new(zero, d)?,
                difference: Square::new(zero, d)?,
            }),
        })
    }
}

impl<V: Lanes> Work<V> {
    fn compute(&mut self, layout: &Layout, query: &[f64], batch: &[V]) -> V {
        vectorized!(batch[0], {
            let (d, zero) = (layout.d(), batch[0].splat(0.0));
            let (x, y) = (Summary::of(query), Summary::of(batch));
            let mut exponents = zero;
            for i in 0..d {
                let at = layout.diagonal(i);
                let exponent = batch[at].max(zero.splat(query[at])).balancing_exponent();
                (self.scales[i], exponents) = (exponent.exp2(), exponents + exponent);
            }
            for (((i, j), &a), &b) in layout.cells().zip(query).zip(batch) {
                let a = zero.splat(a) * self.scales[i] * self.scales[j];
                let b = b * self.scales[i] * self.scales[j];
                self.sum[(j, i)] = a + b;
                (self.difference[(i, j)], self.difference[(j, i)]) = (a - b, a - b);
            }
            self.sum.cholesky();
            let mut sum = Determinant::one(zero);
            for i in 0..d {
                sum.reduce();
                sum.mantissa = sum.mantissa * self.sum[(i, i)] * self.sum[(i, i)];
            }
            let exponent =
                sum.exponent - (exponents + exponents) + (zero.splat(x.exponent) + y.exponent);
            let plain = (sum.mantissa * (zero.splat(x.scale) * y.scale)).ln_scaled(exponent);
            let cutoff = (zero.splat(x.cutoff) + y.cutoff).min(zero.splat(max_cutoff(d)));
            let close = !cutoff.lt(plain);
            if !V::any(close) {
                return plain;
            }
            let (value, sound) = self.close(d);
            let value = V::select(close & sound, value, plain);
            // Lanes that are far apart may have failed, and a NaN in the padding would stay there.
            self.sum.clear();
            value
        })
    }

    /// `J` from the factor of the sum and the difference, and the lanes in which no pivot of
    /// `I - E²` came so near 0 as to spoil it.
    #[inline(always)]
    fn close(&mut self, d: usize) -> (V, V::Mask) {
        let (one, rest) = (self.scales[0].splat(1.0), &mut self.sum);
        self.difference.whiten(rest);
        rest.set_upper_product(&self.difference, &self.difference, Shape::Full);
        for j in 0..d {
            self.scales[j] = rest[(j, j)];
            for i in 0..j {
                rest[(i, j)] = -rest[(i, j)];
            }
            rest[(j, j)] = one - rest[(j, j)];
        }
        rest.cholesky();
        // Track how far each pivot falls short of 1, and how far the inverse of their product
        // exceeds it: both are sums of positive terms.
        let (mut excess, mut sound) = (one.splat(0.0), one.le(one));
        for j in 0..d {
            let mut short = self.scales[j];
            for i in 0..j {
                short = rest[(i, j)].mul_add(rest[(i, j)], short);
            }
            excess = (short / (one - short)).mul_add(one + excess, excess);
            sound = sound & short.lt(one.splat(0.99));
        }
        (one.gather(|lane| 0.5 * excess.lanes()[lane].ln_1p()), sound)
    }
}
