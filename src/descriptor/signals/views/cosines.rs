//! The cosine transform `F_k = (√2 / n) Σ_t x_t cos(π k (t + ½) / n)`, for `k` from 1 to `n - 1`.
//!
//! By Makhoul's rule, `F_k` is the real part of a turned Fourier coefficient of the even samples
//! followed by the odd ones reversed. Two real rows share one complex transform.

use std::cell::Cell;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};
use std::ops::Range;
use std::sync::Arc;

use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftPlanner};

use crate::error::Result;
use crate::kernel::{Lanes, vectorized};
use crate::memory::filled;

pub(super) struct Cosines {
    fft: Arc<dyn Fft<f64>>,
    /// The real and the imaginary parts of each coefficient's turn.
    turns: (Vec<f64>, Vec<f64>),
}

impl Cosines {
    /// A thread remembers its last two: those of a trial, and of its stretches.
    pub fn of_length(n: usize) -> Arc<Self> {
        thread_local!(static LAST: Cell<[Option<Arc<Cosines>>; 2]> = Cell::default());
        let [newer, older] = LAST.take();
        let fits = |plan: &Option<Arc<Self>>| plan.as_ref().is_some_and(|p| p.fft.len() == n);
        let (found, other) =
            if fits(&newer) { (newer, older) } else { (older.filter(|p| p.fft.len() == n), newer) };
        let plan = found.unwrap_or_else(|| {
            let (size, angle) = (FRAC_1_SQRT_2 / n as f64, -FRAC_PI_2 / n as f64);
            let turns = (1..n).map(|k| Complex64::from_polar(size, angle * k as f64));
            let turns = turns.map(|turn| (turn.re, turn.im));
            Arc::new(Self { fft: FftPlanner::new().plan_fft_forward(n), turns: turns.collect() })
        });
        LAST.set([Some(plan.clone()), other]);
        plan
    }

    /// Writes the coefficients of `count` rows, `stride` apart.
    pub fn transform<'a, V: Lanes>(
        &self,
        zero: V,
        count: usize,
        row: impl Fn(usize) -> &'a [f64],
        stride: usize,
        out: &mut [f64],
    ) -> Result<()> {
        let n = self.fft.len();
        let mut buffer = filled(Complex64::ZERO, n + self.fft.get_inplace_scratch_len())?;
        let (z, scratch) = buffer.split_at_mut(n);
        vectorized!(zero, {
            for (pair, out) in out[..count * stride].chunks_mut(2 * stride).enumerate() {
                let (a, b) = (&row(2 * pair)[..n], &row((2 * pair + 1).min(count - 1))[..n]);
                // Each row is scaled to one size, so that neither is lost in the other's rounding.
                let sizes = [size(a), size(b)];
                let gains = sizes.map(|size| if size > 1e-200 { size.recip() } else { 0.0 });
                let both = |a: f64, b: f64| Complex64::new(a * gains[0], b * gains[1]);
                z[n / 2] = both(a[n - 1], b[n - 1]);
                let twos = || a.as_chunks::<2>().0.iter().zip(b.as_chunks::<2>().0);
                for (z, (a, b)) in z.iter_mut().zip(twos()) {
                    *z = both(a[0], b[0]);
                }
                for (z, (a, b)) in z.iter_mut().rev().zip(twos()) {
                    *z = both(a[1], b[1]);
                }
                self.fft.process_with_scratch(z, scratch);
                let (first, second) = out.split_at_mut(stride);
                let mirrored = || z[1..].iter().zip(z[1..].iter().rev());
                let terms = || mirrored().zip(self.turns.0.iter().zip(&self.turns.1));
                for (out, ((own, mirror), (c, s))) in first.iter_mut().zip(terms()) {
                    *out = (c * (own.re + mirror.re) - s * (own.im - mirror.im)) * sizes[0];
                }
                for (out, ((own, mirror), (c, s))) in second.iter_mut().zip(terms()) {
                    *out = (c * (own.im + mirror.im) - s * (mirror.re - own.re)) * sizes[1];
                }
            }
        });
        Ok(())
    }
}

/// The sum of the absolute values, in an order that vectorises.
#[inline(always)]
fn size(row: &[f64]) -> f64 {
    let ((whole, rest), mut sums) = (row.as_chunks::<8>(), [0.0; 8]);
    whole.iter().for_each(|part| (0..8).for_each(|k| sums[k] += part[k].abs()));
    sums.iter().sum::<f64>() + rest.iter().map(|x| x.abs()).sum::<f64>()
}

/// The coefficients between two edges, for `n` samples, and the shares of the first and the last
/// that lie inside. Cosine `k` has the frequencies from `k - ½` to `k + ½`.
#[inline(always)]
pub(super) fn band(edges: &[f64], n: usize) -> (Range<usize>, [f64; 2]) {
    let cut = |edge: f64| (edge * n as f64 - 0.5).max(0.0).min(n as f64 - 1.0);
    let (low, high) = (cut(edges[0]), cut(edges[1]).max(cut(edges[0])));
    let (first, end) = (low.floor(), high.ceil());
    let ends =
        if end - first > 1.0 { [first + 1.0 - low, high + 1.0 - end] } else { [high - low, 1.0] };
    (first as usize..end as usize, ends)
}
