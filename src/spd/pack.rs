//! Interleaves matrices into batches, and validates them a batch at a time.
//!
//! A Cholesky factorisation that succeeds proves little: rounding lets most singular matrices
//! through. The test here is that the matrix stays definite when its diagonal shrinks by a factor
//! `1 - tau`, which says that, scaled to a unit diagonal, it has no eigenvalue under `tau`.

use super::diagnose::{ASYMMETRY, diagnose};
use super::{SUMMARY_LEN, Summary};
use crate::error::Result;
use crate::kernel::dense::{floats, floats_mut, packed};
use crate::kernel::{Determinants, Lanes, Layout, Prefetcher, interleave, vectorized};
use crate::memory::filled;
use crate::stack::Stack;

/// Pivots lie between `tau` times the diagonal and the diagonal. With the diagonal in this range,
/// a product of five is a normal number.
const SAFE_VARIANCES: [f64; 2] = [1e-44, 1e58];

/// Validates and packs the matrices from `first` on, as many as `out` has room for.
pub(crate) fn pack<V: Lanes>(
    zero: V,
    stack: &Stack<'_>,
    layout: &Layout,
    first: usize,
    out: &mut [f64],
) -> Result<()> {
    Packer::new(zero, *stack, layout)?.pack(first, zero.view_mut(out))
}

/// Nanoseconds to pack and validate a batch (`cargo bench -- prepare`).
pub(crate) fn packing_cost(d: usize) -> f64 {
    50.0 + 4.0 * (d * d) as f64 + 0.07 * (d as f64).powi(3)
}

/// Scratch for packing one stack.
pub(crate) struct Packer<'a, V> {
    stack: Stack<'a>,
    layout: &'a Layout,
    /// A batch's numbers in double precision, if the stack's are not.
    widened: Vec<f64>,
    /// The same numbers, with a matrix in each lane.
    interleaved: Vec<V>,
    /// For each channel, the root of its variance times that of [`ASYMMETRY`].
    slack: Vec<V>,
    /// The diagonal, while the record's is shrunk.
    variances: Vec<V>,
    determinants: Determinants<V>,
}

impl<'a, V: Lanes> Packer<'a, V> {
    pub fn new(zero: V, stack: Stack<'a>, layout: &'a Layout) -> Result<Self> {
        let d = layout.d();
        Ok(Self {
            stack,
            layout,
            widened: filled(0.0, stack.widened_len() * V::WIDTH.min(stack.len()))?,
            interleaved: filled(zero, if V::WIDTH > 1 { stack.stride() } else { 0 })?,
            slack: filled(zero, d)?,
            variances: filled(zero, d)?,
            determinants: Determinants::new(zero, layout)?,
        })
    }

    /// Writes the records of the matrices from `first` on, as many as `out` has room for. The error
    /// names the first that is not valid.
    pub fn pack(&mut self, first: usize, out: &mut [V]) -> Result<()> {
        let records = out.chunks_exact_mut(self.layout.len() + SUMMARY_LEN);
        for (first, record) in (first..).step_by(V::WIDTH).zip(records) {
            let invalid = self.pack_batch(first, record)?;
            if invalid != 0 {
                return Err(diagnose(&self.stack, first + invalid.trailing_zeros() as usize));
            }
        }
        Ok(())
    }

    /// Writes the record of the batch that starts at `first`, and returns a bit for each lane whose
    /// matrix is not valid. Spare lanes repeat the stack's last matrix.
    pub fn pack_batch(&mut self, first: usize, record: &mut [V]) -> Result<u64> {
        vectorized!(record[0], {
            let (layout, zero) = (self.layout, record[0].splat(0.0));
            let (entries, summary) = record.split_at_mut(layout.len());
            let symmetric = self.symmetrise(first, entries);
            let mut in_range = zero.le(zero);
            for &variance in &self.variances {
                let (least, most) = (zero.splat(SAFE_VARIANCES[0]), zero.splat(SAFE_VARIANCES[1]));
                in_range = in_range & least.lt(variance) & variance.lt(most);
            }

            // Powers of two change no digit, so lanes that needed none get the same result.
            let mut exponents = zero;
            let mut balanced;
            let entries = if V::any(!in_range) {
                let mut scales = filled(zero, layout.d())?;
                for (scale, variance) in scales.iter_mut().zip(&mut self.variances) {
                    let exponent = variance.balancing_exponent();
                    (*scale, exponents) = (exponent.exp2(), exponents + exponent);
                    *variance = *variance * *scale * *scale;
                }
                balanced = filled(zero, layout.len())?;
                for (((i, j), &entry), out) in layout.cells().zip(&*entries).zip(&mut balanced) {
                    *out = entry * scales[i] * scales[j];
                }
                &mut balanced[..]
            } else {
                entries
            };

            let tau = self.stack.least_eigenvalue();
            for (i, &variance) in self.variances.iter().enumerate() {
                entries[layout.diagonal(i)] = variance.neg_mul_add(zero.splat(tau), variance);
            }
            let shrunk = self.determinants.of(entries);
            for (i, &variance) in self.variances.iter().enumerate() {
                entries[layout.diagonal(i)] = variance;
            }
            let mut whole = self.determinants.of(entries);

            // To first order in tau, the determinant shrinks by tau times this trace.
            let ratio = whole.mantissa / shrunk.mantissa;
            let log_ratio = ratio.ln_scaled(whole.exponent - shrunk.exponent);
            let inverse_trace = log_ratio.abs() * zero.splat(1.0 / tau);
            whole.exponent = whole.exponent - (exponents + exponents);
            Summary::new(layout.d(), whole, inverse_trace, in_range).write(summary);
            Ok(V::bits(!(symmetric & whole.definite & shrunk.definite)))
        })
    }

    /// Writes the mean of each entry and its mirror image, and sets the variances. Returns the
    /// lanes in which the two are finite and agree.
    #[inline(always)]
    fn symmetrise(&mut self, first: usize, entries: &mut [V]) -> V::Mask {
        let (stack, zero) = (&self.stack, entries[0].splat(0.0));
        let given = stack.numbers(first..stack.len().min(first + V::WIDTH), &mut self.widened);
        let numbers = if V::WIDTH > 1 {
            interleave(given, &mut self.interleaved);
            &self.interleaved[..]
        } else {
            zero.view(given)
        };
        let (c, complex) = (stack.channels(), stack.is_complex());
        for (i, (variance, slack)) in self.variances.iter_mut().zip(&mut self.slack).enumerate() {
            let channel = if i < c { i } else { i - c };
            *variance = numbers[(channel * c + channel) << usize::from(complex)];
            *slack = variance.sqrt() * zero.splat(ASYMMETRY.sqrt());
        }
        if V::WIDTH == 1 {
            let agree =
                packed::symmetrise(given, floats(&self.slack), complex, floats_mut(entries));
            return zero.lt(zero.splat(agree.into()));
        }
        // The rest of a batch's work reads no new memory, so fetch the next batch meanwhile.
        let next = stack.in_place(first + V::WIDTH..first + 2 * V::WIDTH);
        let mut ahead = Prefetcher::new(next.unwrap_or(given), entries.len());
        let (slack, mut symmetric) = (&self.slack[..], zero.le(zero));
        for ((i, j), entry) in self.layout.cells().zip(entries) {
            ahead.step();
            let (lower, mirror) = match (complex, i < c, j < c) {
                (false, ..) => (numbers[i * c + j], numbers[j * c + i]),
                // The real form of `A + iB` is `[[A, -B], [B, A]]`.
                (true, false, true) => {
                    (numbers[2 * ((i - c) * c + j) + 1], -numbers[2 * (j * c + i - c) + 1])
                }
                (true, top, _) => {
                    let (i, j) = if top { (i, j) } else { (i - c, j - c) };
                    (numbers[2 * (i * c + j)], numbers[2 * (j * c + i)])
                }
            };
            let gap = mirror - lower;
            // NaN and infinite entries fail this too.
            symmetric = symmetric & gap.abs().le(slack[i] * slack[j]);
            *entry = gap.mul_add(zero.splat(0.5), lower);
        }
        symmetric
    }
}
