//! The exponential of a symmetric matrix: halve it, sum the series, and square back.
//!
//! Products alone keep the small entries of a result whose channels are in very different units.

use super::workspace::{Pooled, Workspace, diagonal_range, lanewise, matrix};
use crate::error::Result;
use crate::kernel::{Lanes, Square, vectorized};

/// Up to this norm, the series to the 16th power is right to 2e-17.
const RADIUS: f64 = 0.75;
/// A norm that takes more halvings than this is far beyond the range of floats.
const MOST_HALVINGS: f64 = 13.0;

/// `exp(s/2)`, a symmetric factor of `exp(s)`. A product of factors keeps its small eigenvalues.
pub(crate) fn half_exponential<'w, V: Lanes>(
    work: &'w Workspace<V>,
    s: &Square<V>,
) -> Result<Pooled<'w, V>> {
    vectorized!(work.zero, {
        let (zero, half, size) = (work.zero, work.zero.splat(0.5), s.size());
        // A common scale would only add halvings.
        let (least, most) = diagonal_range(s);
        let middle = least.mul_add(half, most * half);
        let x =
            matrix!(work, size, |i, j| half * if i == j { s[(i, i)] - middle } else { s[(i, j)] })?;
        let x2 = work.gram(&x)?;
        let (x3, x4) = (work.symmetric_product(&x, &x2)?, work.gram(&x2)?);

        // The eighth root of the sum of the eigenvalues' eighth powers is a close bound on the norm.
        let norm = x4.squared_norm().sqrt().sqrt().sqrt() * zero.splat(1.0 / RADIUS);
        let halvings = lanewise(norm, |norm| norm.log2().ceil()).max(zero);
        let in_range = halvings.le(zero.splat(MOST_HALVINGS));
        let halvings = V::select(in_range, halvings, zero);
        let mut terms = [zero.splat(1.0); 17];
        for k in 1..terms.len() {
            terms[k] = terms[k - 1] * (-halvings).exp2() * zero.splat(1.0 / k as f64);
        }

        // Horner's rule in x⁴, whose coefficients are cubics in x (Paterson and Stockmeyer).
        let mut sum = matrix!(work, size, |i, j| x4[(i, j)] * terms[16])?;
        for (block, c) in terms.chunks_exact(4).enumerate().rev() {
            sum = matrix!(work, size, |i, j| {
                let high = c[3].mul_add(x3[(i, j)], sum[(i, j)]);
                let entry = c[1].mul_add(x[(i, j)], c[2].mul_add(x2[(i, j)], high));
                if i == j { entry + c[0] } else { entry }
            })?;
            if block > 0 {
                sum = work.symmetric_product(&x4, &sum)?;
            }
        }
        let mut done = zero;
        while V::any(done.lt(halvings)) {
            sum = work.select(done.lt(halvings), &*work.gram(&sum)?, &sum)?;
            done = done + zero.splat(1.0);
        }
        let scale = V::select(in_range, lanewise(middle * half, f64::exp), zero.splat(f64::NAN));
        matrix!(work, size, |i, j| sum[(i, j)] * scale)
    })
}

/// `exp(s)`.
pub(crate) fn exponential<'w, V: Lanes>(
    work: &'w Workspace<V>,
    s: &Square<V>,
) -> Result<Pooled<'w, V>> {
    work.gram(&*half_exponential(work, s)?)
}
