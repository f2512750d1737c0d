//! The logarithm and small powers as short sums of simple fractions.
//!
//! For `|p| < 1`, with the left side read as `log x` at `p = 0`,
//!
//! ```text
//! (x^p - 1)/p = sin(πp)/(πp) ∫ t^p (1/(1 + t) - 1/(x + t)) dt,   over t > 0.
//! ```
//!
//! A Gauss-Jacobi rule in `w`, with `t = (1 + w)/(1 - w)`, gives the Padé approximant, which needs
//! about `κ^¼` nodes to cover a condition number `κ`. Here `w` first goes through the conformal map
//! that takes the rule's ellipse of convergence onto the whole plane, less the integrand's poles
//! (Hale and Trefethen's "transplanted" quadrature, 2008). The error with `n` nodes is then about
//! `exp(-2π² n / log 16κ)`: 16 nodes cover `κ = 250`, and 32 cover `κ = 10^6`.

use std::cell::Cell;
use std::f64::consts::{FRAC_2_PI, PI};
use std::sync::{Arc, OnceLock};

use crate::kernel::tridiagonal::diagonalise;

/// Rules have a multiple of this many nodes.
pub(super) const BLOCK: usize = 4;
/// The most blocks in a rule, which cover a condition number of 3e11.
pub(super) const MOST_BLOCKS: usize = 14;
/// The error is a small multiple of `exp(-DIGITS)`, which is under a rounding.
const DIGITS: f64 = 38.0;

/// `(x^p - 1)/p` is the sum of `weight (1/(1 + shift) - 1/(x + shift))`.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub shift: f64,
    pub weight: f64,
}

/// The rules for one exponent, each made when it is first needed.
pub(crate) struct Quadrature {
    pub exponent: f64,
    rules: [OnceLock<Vec<Node>>; MOST_BLOCKS],
}

impl Quadrature {
    pub const fn new(exponent: f64) -> Self {
        Self { exponent, rules: [const { OnceLock::new() }; MOST_BLOCKS] }
    }

    /// The thread's last rules, if they were for this exponent. Making one takes longer than the
    /// power of a small matrix, and a loop of such calls seldom changes its exponent.
    pub fn shared(exponent: f64) -> Arc<Self> {
        thread_local!(static LAST: Cell<Option<Arc<Quadrature>>> = const { Cell::new(None) });
        let last = LAST.take().filter(|last| last.exponent.to_bits() == exponent.to_bits());
        let rules = last.unwrap_or_else(|| Arc::new(Self::new(exponent)));
        LAST.set(Some(Arc::clone(&rules)));
        rules
    }

    /// The rule with this many blocks. It holds from `1/√κ` to `√κ`: see [`blocks_needed`].
    pub fn get(&self, blocks: usize) -> &[[Node; BLOCK]] {
        self.rules[blocks - 1].get_or_init(|| rule(self.exponent, blocks * BLOCK)).as_chunks().0
    }
}

/// The blocks that cover a condition number, given its logarithm, unless no rule does.
pub(crate) fn blocks_needed(log_condition: f64) -> Option<usize> {
    let blocks = (log_condition + 16f64.ln()) * (DIGITS / (2.0 * PI * PI * BLOCK as f64));
    (blocks > 0.0 && blocks < MOST_BLOCKS as f64).then_some(blocks as usize + 1)
}

fn rule(p: f64, n: usize) -> Vec<Node> {
    // About log(16κ)/2: π times the ratio of the elliptic function's periods.
    let b = n as f64 * PI * PI / DIGITS;
    let node = |(w, share): (f64, f64)| {
        // t = (1 + sn)/(1 - sn) at y quarter periods, as the product over its zeros and poles.
        let y = FRAC_2_PI * w.asin();
        let (mut log, mut slope, mut sign) = (b * y, b, 2.0);
        for odd in (1..(DIGITS / b) as u32 + 3).step_by(2).map(f64::from) {
            let (zero, pole) = (b * (odd + y), b * (odd - y));
            log += sign * ((-zero).exp_m1() / (-pole).exp_m1()).ln();
            slope += sign * b * (zero.exp_m1().recip() + pole.exp_m1().recip());
            sign = -sign;
        }
        let shift = log.exp();
        let derivative = shift * slope * FRAC_2_PI / ((1.0 - w) * (1.0 + w)).sqrt();
        Node { shift, weight: 2.0 * share * derivative * (shift * (1.0 - w) / (1.0 + w)).powf(p) }
    };
    gauss_jacobi(p, n).map(node).collect()
}

/// The Gauss rule for the weight `((1 + w)/(1 - w))^p` on `[-1, 1]`, scaled to sum to 1.
fn gauss_jacobi(p: f64, n: usize) -> impl Iterator<Item = (f64, f64)> {
    // The orthonormal polynomials obey w P_k = a_k P_k + b_k P_(k-1) + b_(k+1) P_(k+1).
    let a = move |k: usize| if k == 0 { p } else { 0.0 };
    let square = |k: usize| ((k * k) as f64 - p * p) / (4.0 * (k * k) as f64 - 1.0);
    let b: Vec<f64> = (0..=n).map(|k| square(k).abs().sqrt()).collect();
    let mut rows: Vec<[f64; 2]> = (0..n).map(|k| [a(k), square(k + 1)]).collect();
    diagonalise(&mut rows);
    // The sum of P_k² over k < n, and Newton's step towards a zero of P_n.
    let evaluate = move |w: f64| {
        let (mut before, mut now, mut squares) = (0.0, 1.0, 0.0);
        for k in 0..n {
            squares += now * now;
            (before, now) = (now, ((w - a(k)) * now - b[k] * before) / b[k + 1]);
        }
        (squares, now * before * b[n] / squares)
    };
    rows.into_iter().map(move |[w, _]| {
        let w = w - evaluate(w).1;
        (w, evaluate(w).0.recip())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_is_right_to_rounding_over_its_range() {
        for p in [0.0, 0.5, -0.5, 0.3, -1e-9] {
            let rules = Quadrature::new(p);
            for log_condition in (1..260).map(|k| f64::from(k) / 10.0) {
                let nodes = rules.get(blocks_needed(log_condition).unwrap());
                for log in (-20..=20).map(|k| log_condition * f64::from(k) / 40.0) {
                    let term = |node: &Node| {
                        node.weight * log.exp_m1() / ((1.0 + node.shift) * (log.exp() + node.shift))
                    };
                    let found: f64 = nodes.as_flattened().iter().map(term).sum();
                    let exact = if p == 0.0 { log } else { (p * log).exp_m1() / p };
                    let error = (found - exact).abs();
                    assert!(error <= 2e-14 * exact.abs(), "{error:e} at {p}, {log}");
                }
            }
        }
    }
}
