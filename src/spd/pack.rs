//! Interleaves matrices into batches, and validates them a batch at a time.
//!
//! A Cholesky factorisation that succeeds proves little: rounding lets most singular matrices
//! through. The test here is that the matrix stays definite when its diagonal shrinks by a factor
//! `1 - tau`, which says that, scaled to a unit diagonal, it has no eigenvalue under `tau`.

use super::diagnose::{ASYMMETRY, diagnose};
use super::{MAX_WIDTH, SUMMARY_LEN, max_cutoff};
use crate::error::Result;
use crate::kernel::{Lanes, Layout, Prefetcher, ldl, vectorized};
use crate::memory::filled;
use crate::stack::Stack;

/// Pivots lie between `tau` times the diagonal and the diagonal. With the diagonal in this range,
/// a product of five is a normal number.
const SAFE_VARIANCES: [f64; 2] = [1e-44, 1e58];

/// Packs the matrices from `first` on, as many as `out` has room for.
pub(crate) fn pack<V: Lanes>(
    zero: V,
    stack: &Stack<'_>,
    layout: &Layout,
    first: usize,
    out: &mut [f64],
) -> Result<()> {
    let (d, len, tau) = (layout.d(), layout.len(), stack.least_eigenvalue());
    let mut wide = filled(0.0, stack.scratch_len() * V::WIDTH.min(stack.len()))?;
    let mut work = filled(zero, len + 2 * d + ldl::scratch_len(d))?;
    vectorized!(zero, {
        let (balanced, rest) = work.split_at_mut(len);
        let (channels, scratch) = rest.split_at_mut(2 * d);
        let (channels, _) = channels.as_chunks_mut::<2>();
        for (batch, record) in zero.view_mut(out).chunks_exact_mut(len + SUMMARY_LEN).enumerate() {
            let start = first + batch * V::WIDTH;
            let count = V::WIDTH.min(stack.len() - start);
            let all = stack.matrices(start..start + count, &mut wide);
            let mut matrices = [all; MAX_WIDTH];
            for lane in 0..V::WIDTH {
                matrices[lane] = &all[lane.min(count - 1) * d * d..][..d * d];
            }

            let (mut in_range, mut exponents) = (zero.le(zero), zero);
            for (i, channel) in channels.iter_mut().enumerate() {
                let variance = zero.gather(|lane| matrices[lane][i * d + i]);
                let exponent = variance.balancing_exponent();
                *channel = [exponent.exp2(), variance.sqrt() * zero.splat(ASYMMETRY.sqrt())];
                in_range = in_range
                    & zero.splat(SAFE_VARIANCES[0]).lt(variance)
                    & variance.lt(zero.splat(SAFE_VARIANCES[1]));
                exponents = exponents + exponent;
            }
            // The gathers jump about too much for the CPU to foresee, so fetch the next batch meanwhile.
            let next = stack.in_place(start + V::WIDTH..start + 2 * V::WIDTH);
            let mut ahead = Prefetcher::new(next.unwrap_or(all), len);
            let mut symmetric = zero.le(zero);
            for (((i, j), entry), balanced) in layout.cells().zip(&mut *record).zip(&mut *balanced)
            {
                ahead.step();
                let lower = zero.gather(|lane| matrices[lane][i * d + j]);
                let gap = zero.gather(|lane| matrices[lane][j * d + i]) - lower;
                let ([row_scale, row_slack], [scale, slack]) = (channels[i], channels[j]);
                // NaN and infinite entries fail this too.
                symmetric = symmetric & gap.abs().le(row_slack * slack);
                *entry = gap.mul_add(zero.splat(0.5), lower);
                *balanced = *entry * row_scale * scale;
            }

            let whole = ldl::determinant(d, balanced, scratch);
            for i in 0..d {
                let variance = &mut balanced[layout.diagonal(i)];
                *variance = variance.neg_mul_add(zero.splat(tau), *variance);
            }
            let shrunk = ldl::determinant(d, balanced, scratch);
            let invalid = V::bits(!(symmetric & whole.definite & shrunk.definite));
            if invalid != 0 {
                let lane = invalid.trailing_zeros() as usize;
                return Err(diagnose(stack, start + lane, matrices[lane]));
            }

            // The relative change in the determinant, over tau, is the trace of the scaled matrix's inverse, and the
            // plain formula's error is about that many roundings. The constant terms keep nine
            // digits up to condition number 100, and the last keeps five beyond it.
            let log_ratio =
                (whole.mantissa / shrunk.mantissa).ln_scaled(whole.exponent - shrunk.exponent);
            let cutoff = log_ratio
                .abs()
                .mul_add(zero.splat(2e-10 / tau), zero.splat(5e-5 + 5e-6 * d as f64));
            record[len..].copy_from_slice(&[
                whole.mantissa.sqrt().recip(),
                (whole.exponent + zero.splat(d as f64)).neg_mul_add(zero.splat(0.5), exponents),
                cutoff,
                V::select(
                    in_range,
                    cutoff.min(zero.splat(max_cutoff(d) / 2.0)),
                    zero.splat(f64::INFINITY),
                ),
            ]);
        }
        Ok(())
    })
}
