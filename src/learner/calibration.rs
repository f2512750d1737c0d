//! Temperature scaling: the `a` and `g` for which the log odds `a scores + log_prior + g log_sizes`
//! have the least weighted log loss. `g` has a unit normal prior.

use super::radial::exp;
use crate::error::Result;
use crate::kernel::{Lanes, vectorized};
use crate::memory::filled;

/// The temperature stays within this factor of the typical gap between the two best scores.
const BOUND: f64 = 1e3;

/// Each row's class and share of the weight, and two numbers for each class.
#[derive(Clone, Copy)]
pub(crate) struct Labels<'a> {
    pub codes: &'a [usize],
    pub shares: &'a [f64],
    pub log_prior: &'a [f64],
    pub log_sizes: &'a [f64],
}

impl Labels<'_> {
    /// `1 / a`, `g` and the mean loss, for scores given row by row. If no row's own class differs
    /// from its best rival, the temperature is NaN.
    ///
    /// Scores without an error would drive the temperature to 0. So a share `1 / (2n + 2)`, Jeffreys'
    /// estimate of the error rate after `n` successes, of each target goes to the best wrong class.
    pub fn calibrate<V: Lanes>(self, zero: V, scores: &[f64]) -> Result<[f64; 3]> {
        let (n, m) = (self.codes.len(), self.log_prior.len());
        // For each batch of rows: each class's gap to the best, and then the rows' shares.
        let mut gaps = filled(zero, n.div_ceil(V::WIDTH) * (m + 1))?;
        let mut leads = filled(0.0, n)?;
        for (i, (row, &code)) in scores.chunks_exact(m).zip(self.codes).enumerate() {
            let rival = row[..code].iter().chain(&row[code + 1..]).fold(f64::MIN, |a, &b| a.max(b));
            let values = row.iter().map(|x| x - rival.max(row[code])).chain([self.shares[i]]);
            for (gap, value) in gaps[i / V::WIDTH * (m + 1)..].iter_mut().zip(values) {
                gap.lanes_mut()[i % V::WIDTH] = value;
            }
            leads[i] = row[code] - rival;
        }
        let mut sizes: Vec<_> = leads.iter().map(|x| x.abs()).filter(|&x| x > 0.0).collect();
        let Some(last) = sizes.len().checked_sub(1) else { return Ok([f64::NAN; 3]) };
        let middle = [last / 2, last.div_ceil(2)];
        let middle = middle.map(|k| *sizes.select_nth_unstable_by(k, f64::total_cmp).1);
        let scale = f64::midpoint(middle[0], middle[1]);
        // What the rows' own classes add to the log odds, for each of `a`, `g` and the prior.
        let mut own = [0.0; 3];
        for ((lead, &code), share) in leads.iter().zip(self.codes).zip(self.shares) {
            // The lead is capped, or a few very easy rows would make all the others timid.
            let smoothed = (lead.min(0.0) - lead.min(scale) / (2 * n + 2) as f64) / scale;
            let terms = [smoothed, self.log_sizes[code], self.log_prior[code]];
            (0..3).for_each(|k| own[k] += share * terms[k]);
        }
        for batch in gaps.chunks_exact_mut(m + 1) {
            batch[..m].iter_mut().flat_map(V::lanes_mut).for_each(|gap| *gap /= scale);
        }
        let ([a, g], loss) = minimise(|[a, g]| {
            let [value, da, dg, aa, ag, gg] = self.log_sums(zero, &gaps, a, g);
            let (pull, rest) = (g / n as f64, value - a * own[0] - g * own[1] - own[2]);
            [rest + g * pull / 2.0, da - own[0], dg - own[1] + pull, aa, ag, gg + 1.0 / n as f64]
        });
        Ok([scale / a, g, loss])
    }

    /// The mean of `log Σ exp(log odds)`, its gradient, and its Hessian's triangle.
    fn log_sums<V: Lanes>(self, zero: V, gaps: &[V], a: f64, g: f64) -> [f64; 6] {
        vectorized!(zero, {
            let (m, mut found) = (self.log_prior.len(), [zero; 6]);
            for batch in gaps.chunks_exact(m + 1) {
                let odds = {
                    #[inline(always)]
                    |c: usize| {
                        let offset = self.log_prior[c] + g * self.log_sizes[c];
                        batch[c].mul_add(zero.splat(a), zero.splat(offset))
                    }
                };
                let (mut peak, mut sums) = (odds(0), [zero; 6]);
                for c in 1..m {
                    peak = peak.max(odds(c));
                }
                for c in 0..m {
                    let (p, x, s) = (exp(odds(c) - peak), batch[c], zero.splat(self.log_sizes[c]));
                    for (k, term) in [zero.splat(1.0), x, s, x * x, x * s, s * s].iter().enumerate()
                    {
                        sums[k] = term.mul_add(p, sums[k]);
                    }
                }
                let ([total, x, s, xx, xs, ss], unit) = (sums, sums[0].recip());
                let (log, x, s) = (total.ln_scaled(zero) + peak, x * unit, s * unit);
                let terms = [log, x, s, xx * unit - x * x, xs * unit - x * s, ss * unit - s * s];
                for k in 0..6 {
                    found[k] = terms[k].mul_add(batch[m], found[k]);
                }
            }
            found.map(V::total)
        })
    }
}

/// Newton's method on a convex loss, with `a` within [`BOUND`] of 1. Returns the point and the loss.
fn minimise(expand: impl Fn([f64; 2]) -> [f64; 6]) -> ([f64; 2], f64) {
    let (mut point, mut damping) = ([1.0, 0.0], 1.0);
    let mut found = expand(point);
    for _ in 0..200 {
        let ([value, da, dg, aa, ag, gg], [a, g]) = (found, point);
        let step = (ag * dg - gg * da) / (aa * gg - ag * ag).max(1e-12 * gg);
        // Where the odds saturate the curvature vanishes, so a step spans one decade at most.
        let step = (a + step).max(a / 10.0).max(1.0 / BOUND).min(a * 10.0).min(BOUND) - a;
        let moves = [step, -(dg + ag * step) / gg];
        if -damping * (da * moves[0] + dg * moves[1]) < 1e-12 {
            let last = moves.map(|x| if x.abs() < 1e-3 { x } else { 0.0 });
            return ([a + last[0], g + last[1]], value);
        }
        let trial = [a + moves[0] * damping, g + moves[1] * damping];
        match expand(trial) {
            tried if tried[0] <= value => (point, found, damping) = (trial, tried, 1.0),
            _ => damping /= 2.0,
        }
    }
    (point, found[0])
}
