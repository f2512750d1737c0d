//! The sum of `log²λ` over the eigenvalues of a tridiagonal matrix, without finding them.
//!
//! The logarithm's quadrature is `log y = Σ w (1/(1 + s) - 1/(y + s))`, in which the shifts `s` and
//! `1/s` have the same `w/s`. Integrate it against `2 dy/y`, and add over the eigenvalues `μ` of a
//! matrix `T` whose spectrum the rule covers from its middle `m`:
//!
//! ```text
//! Σ log²μ = 2 L(0) log m + 2 Σ (w/s) (L(ms) + L(m/s) - L(0)),   over s < 1,
//! L(s) = log det((T + sI)/(1 + s)).
//! ```
//!
//! Each determinant is a recurrence of `d` steps with no division, where QR sweeps take `d²` steps
//! that wait for divisions. One rule serves every matrix, so the lanes have nothing to choose.
//! The error is absolute, about `1e-15 d` for a well-conditioned matrix.

use crate::function::{LOG, blocks_needed};
use crate::kernel::tridiagonal::{Row, determinants};
use crate::kernel::{Lanes, vectorized};

/// Eigenvalues have an error of a few roundings of their sum. One under this share of the sum
/// would keep fewer than seven digits, and its pair is recomputed.
pub(super) const LEAST_SHARE: f64 = 1e-8;

/// The rule for one size, which covers every `μ` from the least share to the whole sum.
pub(super) struct SquaredLogs {
    log_middle: f64,
    /// `w/s`, and `1/(1 + shift)` for the shifts `ms` and `m/s`.
    nodes: Vec<(f64, [f64; 2])>,
}

impl SquaredLogs {
    pub fn new(d: usize) -> Self {
        let middle = d as f64 * LEAST_SHARE.sqrt();
        let rule = LOG.get(blocks_needed(-LEAST_SHARE.ln()).expect("a rule covers that range"));
        let nodes = rule.as_flattened().iter().filter(|node| node.shift < 1.0).map(|node| {
            let shifts = [middle * node.shift, middle / node.shift];
            (node.weight / node.shift, shifts.map(|shift| (1.0 + shift).recip()))
        });
        Self { log_middle: middle.ln(), nodes: nodes.collect() }
    }

    /// The sum of `(log μ + offset)²`, given `T - I` with no trace. It is NaN if some `μ` has less
    /// than the least share.
    pub fn sum<V: Lanes>(&self, rows: &[Row<V>], offset: V) -> V {
        vectorized!(offset, {
            let (zero, d) = (offset.splat(0.0), rows.len() as f64);
            let [whole, lowered] = determinants(rows, [1.0, (1.0 - d * LEAST_SHARE).recip()]);
            let log_whole = whole.mantissa.ln_scaled(whole.exponent);
            let mut sum = (offset + zero.splat(self.log_middle)) * log_whole;
            for &(weight, factors) in &self.nodes {
                let [low, high] = determinants(rows, factors);
                let log = (low.mantissa * high.mantissa).ln_scaled(low.exponent + high.exponent);
                sum = (log - log_whole).mul_add(zero.splat(weight), sum);
            }
            let value = (offset * offset).mul_add(zero.splat(d), sum + sum);
            V::select(lowered.definite, value, zero.splat(f64::NAN))
        })
    }
}
