//! The Stein divergence of close pairs, and of matrices with extreme entries.
//!
//! With `X + Y = L L'` and `E = L^-1 (X - Y) L^-T`, `J = -log det(I - E²)/2`. The difference is
//! taken first, so the error is relative to `J` however small that is.

use super::prepared::Batch;
use crate::error::Result;
use crate::kernel::{Lanes, Layout, Shape, Square, ldl::Determinant, vectorized};
use crate::spd::max_cutoff;

/// Scratch for pairs of one size.
pub(super) struct Careful<'a, V> {
    layout: &'a Layout,
    scales: Vec<V>,
    sum: Square<V>,
    difference: Square<V>,
}

impl<'a, V: Lanes> Careful<'a, V> {
    pub fn new(zero: V, layout: &'a Layout) -> Result<Self> {
        let d = layout.d();
        let (sum, difference) = (Square::new(zero, d)?, Square::new(zero, d)?);
        Ok(Self { layout, scales: vec![zero; d], sum, difference })
    }

    pub fn compute(&mut self, x: Batch<'_, V>, y: Batch<'_, V>, _wanted: u64) -> V {
        vectorized!(x.record[0], {
            let (layout, query, batch) = (self.layout, x.record, y.record);
            let (d, zero) = (layout.d(), batch[0].splat(0.0));
            let (x, y) = (x.summary(), y.summary());
            let mut exponents = zero;
            for i in 0..d {
                let at = layout.diagonal(i);
                let exponent = batch[at].max(query[at]).balancing_exponent();
                (self.scales[i], exponents) = (exponent.exp2(), exponents + exponent);
            }
            for (((i, j), &a), &b) in layout.cells().zip(query).zip(batch) {
                let a = a * self.scales[i] * self.scales[j];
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
            let exponent = sum.exponent - (exponents + exponents) + (x.exponent + y.exponent);
            let plain = (sum.mantissa * (x.scale * y.scale)).ln_scaled(exponent);
            let cutoff = (x.cutoff + y.cutoff).min(zero.splat(max_cutoff(d)));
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
