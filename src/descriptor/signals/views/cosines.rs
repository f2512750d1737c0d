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
    turns: Vec<Complex64>,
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
            let turns = (0..=n / 2).map(|k| Complex64::from_polar(size, angle * k as f64));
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
                let ((even, odd), rows) =
                    (z.split_at_mut(n.div_ceil(2)), [a, b].map(<[_]>::as_chunks));
                let places = even.iter_mut().zip(odd.iter_mut().rev());
                for ((even, odd), (&[a, c], &[b, d])) in places.zip(rows[0].0.iter().zip(rows[1].0))
                {
                    (*even, *odd) = (both(a, b), both(c, d));
                }
                self.fft.process_with_scratch(z, scratch);
                let (first, second) = out.split_at_mut(stride);
                self.turn(z, sizes[0], first, |own, mirror| own + mirror);
                if !second.is_empty() {
                    let part = |own: Complex64, mirror: Complex64| {
                        Complex64::new(own.im - mirror.im, mirror.re - own.re)
                    };
                    self.turn(z, sizes[1], second, part);
                }
            }
        });
        Ok(())
    }

    /// Writes one row's coefficients, whose Fourier ones are a `part` of `z`'s and their mirrors'.
    #[inline(always)]
    fn turn(
        &self,
        z: &[Complex64],
        size: f64,
        out: &mut [f64],
        part: impl Fn(Complex64, Complex64) -> Complex64,
    ) {
        let (low, high) = out[..z.len() - 1].split_at_mut(z.len() / 2);
        let (pairs, turns) = (z[1..].iter().zip(z.iter().rev()), &self.turns[1..]);
        let turned = |((own, mirror), turn): ((&Complex64, &Complex64), &Complex64)| {
            part(*own, mirror.conj()) * turn * size
        };
        let (middle, places) =
            (low.len().saturating_sub(1), low.iter_mut().zip(high.iter_mut().rev()));
        for ((low, high), terms) in places.zip(pairs.clone().zip(turns)) {
            (*low, *high) = (turned(terms).re, -turned(terms).im);
        }
        if let Some(terms) = pairs.zip(turns).nth(middle) {
            low[middle] = turned(terms).re;
        }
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
