//! The affine-invariant and Thompson distances, from the eigenvalues of `B'B`, where
//! `B = Lx^-1 Ly` comes from the cached Cholesky factors.

use super::{Block, Metric, Pairs, spectrum};
use crate::error::Result;
use crate::kernel::tridiagonal::{Reducer, Row, diagonalise};
use crate::kernel::{Lanes, Shape, Square, Twice, vectorized};
use crate::spd::{BalancedFactor, SpdSet, Summary};

/// Eigenvalues have an error of a few roundings of their sum. One under this share of the sum
/// would keep fewer than seven digits, and its pair is recomputed.
const LEAST_SHARE: f64 = 1e-8;

/// Caches the lower Cholesky factors of the batches from `first` on.
pub(super) fn prepare<V: Lanes>(zero: V, set: &SpdSet, first: usize, out: &mut [V]) -> Result<()> {
    let layout = set.layout();
    let mut balanced = BalancedFactor::new(zero, layout.d())?;
    vectorized!(zero, {
        for (batch, out) in (first..).zip(out.chunks_exact_mut(layout.len())) {
            balanced.compute(layout, set.batch(zero, batch));
            for ((i, j), entry) in layout.cells().zip(out) {
                *entry = balanced.lower(i, j);
            }
        }
        Ok(())
    })
}

/// Writes the squared affine-invariant distance, or the Thompson distance.
pub(super) fn compute<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    block: &Block,
    out: &mut [f64],
) -> Result<()> {
    let thompson = pairs.metric() == Metric::Thompson;
    plain(zero, pairs, block, thompson, out)?;
    spectrum::recompute(pairs, block, out, |logs| match thompson {
        true => logs.iter().fold(0.0, |most, t| t.abs().max(most)),
        false => logs.iter().map(|t| t * t).sum(),
    })
}

/// Leaves NaN where the value cannot be trusted.
fn plain<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    block: &Block,
    thompson: bool,
    out: &mut [f64],
) -> Result<()> {
    let Pairs { rows: x, columns: y } = pairs;
    let (layout, d) = (x.set.layout(), x.set.layout().d());
    let mut factor = Square::new(zero, d)?;
    let (mut whitened, mut product) = (Square::new(zero, d)?, Square::new(zero, d)?);
    let mut reducer = Reducer::new(zero, d)?;
    let mut reduced = [vec![[zero; 2]; d], vec![[zero; 2]; d]];
    let mut both = vec![[Twice(zero, zero); 2]; d];
    vectorized!(zero, {
        factor.pad_factor();
        for (row, out) in block.rows_in(out) {
            for ((i, j), entry) in layout.cells().zip(x.features(zero, row / V::WIDTH)) {
                factor[(j, i)] = zero.splat(entry.lanes()[row % V::WIDTH]);
            }
            let (batches, cutoff) = (block.batches_of::<V>(row), x.set.summary(row).cutoff);
            // The QR sweeps are chains of divisions, so they take two batches at once.
            for (first, out) in batches.clone().step_by(2).zip(out.chunks_exact_mut(2 * V::WIDTH)) {
                let count = (batches.end - first).min(2);
                let (mut exponents, mut cutoffs) = ([zero; 2], [zero; 2]);
                for k in 0..count {
                    whitened.set_lower(layout, y.features(zero, first + k));
                    whitened.solve(&factor, Shape::Lower);
                    product.set_upper_product(&whitened, &whitened, Shape::Lower);
                    let trace = product.trace();
                    let in_range = zero.splat(1e-280).lt(trace) & trace.lt(zero.splat(1e280));
                    exponents[k] = V::select(in_range, trace.split().1, zero.splat(f64::NAN));
                    let scale = V::select(in_range, (-exponents[k]).exp2(), zero);
                    reducer.reduce(&product, scale, &mut reduced[k]);
                    cutoffs[k] =
                        Summary::of(y.set.batch(zero, first + k)).cutoff + zero.splat(cutoff);
                }
                for (i, row) in both.iter_mut().enumerate() {
                    let (low, high) = (reduced[0][i], reduced[count - 1][i]);
                    *row = [Twice(low[0], high[0]), Twice(low[1], high[1])];
                }
                diagonalise(&mut both);
                let exponent = Twice(exponents[0], exponents[1]);
                summarise(&both, exponent, Twice(cutoffs[0], cutoffs[1]), thompson).store(out);
            }
        }
        Ok(())
    })
}

/// The metric's value, from eigenvalues that were divided by `2^exponent`.
#[inline(always)]
fn summarise<V: Lanes>(rows: &[Row<V>], exponent: V, cutoff: V, thompson: bool) -> V {
    let zero = exponent.splat(0.0);
    let (mut squares, mut most, mut trusted) = (zero, zero, zero.le(zero));
    for &[eigenvalue, _] in rows {
        let log = eigenvalue.ln_scaled(exponent);
        (squares, most) = (log.mul_add(log, squares), most.max(log.abs()));
        trusted = trusted & zero.splat(LEAST_SHARE).lt(eigenvalue);
    }
    trusted = trusted & cutoff.min(zero.splat(0.25)).lt(most);
    V::select(trusted, if thompson { most } else { squares }, zero.splat(f64::NAN))
}
