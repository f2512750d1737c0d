//! The Kullback-Leibler divergences. With the inverses cached, `tr(Y^-1 X)` is a dot product.

use super::inner::{PRODUCTS, sums};
use super::{Block, Metric, Pairs, spectrum};
use crate::error::Result;
use crate::kernel::{Lanes, Square, vectorized};
use crate::memory::filled;
use crate::spd::{BalancedFactor, SpdSet, Summary, max_cutoff};

/// Caches the inverses of the batches from `first` on, with the entries off the diagonal doubled,
/// since each stands for two.
pub(super) fn prepare<V: Lanes>(zero: V, set: &SpdSet, first: usize, out: &mut [V]) -> Result<()> {
    let (layout, d) = (set.layout(), set.layout().d());
    let (mut balanced, mut scratch) = (BalancedFactor::new(zero, d)?, Square::new(zero, d)?);
    vectorized!(zero, {
        for (batch, out) in (first..).zip(out.chunks_exact_mut(layout.len())) {
            balanced.compute(layout, set.batch(zero, batch));
            balanced.factor.invert(&mut scratch);
            for ((i, j), entry) in layout.cells().zip(out) {
                let inverse = balanced.factor[(j, i)] * balanced.scales[i] * balanced.scales[j];
                *entry = if i == j { inverse } else { inverse + inverse };
            }
        }
        Ok(())
    })
}

pub(super) fn compute<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    block: &Block,
    out: &mut [f64],
) -> Result<()> {
    let Pairs { rows: x, columns: y } = pairs;
    let len = x.set.layout().len();
    let both_ways = pairs.metric() == Metric::KullbackSym;
    let mut back = filled(0.0, if both_ways { out.len() } else { 0 })?;
    let entries = |batch| &x.set.batch(zero, batch)[..len];
    sums::<V, PRODUCTS>(zero, block, entries, |batch| y.features(zero, batch), out);
    if both_ways {
        let entries = |batch| &y.set.batch(zero, batch)[..len];
        sums::<V, PRODUCTS>(zero, block, |batch| x.features(zero, batch), entries, &mut back);
    }
    if !from_traces(zero, pairs, block, &back, out) {
        spectrum::recompute(pairs, block, out, |logs| match both_ways {
            true => logs.iter().map(|t| 2.0 * (t / 2.0).sinh().powi(2)).sum(),
            false => logs.iter().map(|&t| excess(t) / 2.0).sum(),
        })?;
    }
    Ok(())
}

/// Turns traces into divergences, or NaN where they cannot be trusted; true if all can be.
/// `back` has the traces the other way round, or is empty.
fn from_traces<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    block: &Block,
    back: &[f64],
    out: &mut [f64],
) -> bool {
    vectorized!(zero, {
        let (d, half) = (zero.splat(pairs.rows.set.layout().d() as f64), zero.splat(0.5));
        let mut all = zero.le(zero);
        for (row, out) in block.rows_in(out) {
            let x = pairs.rows.set.summary(row);
            let mut at = (row - block.rows.start) * block.stride();
            for (batch, out) in block.batches_of::<V>(row).zip(out.chunks_exact_mut(V::WIDTH)) {
                let y = Summary::of(pairs.columns.set.batch(zero, batch));
                let value = if back.is_empty() {
                    let ratio = zero.splat(x.scale) / y.scale;
                    let log = ratio.ln_scaled(zero.splat(x.exponent) - y.exponent);
                    (zero.load(out) - d).mul_add(half, log)
                } else {
                    (zero.load(out) + zero.load(&back[at..])).mul_add(half, -d)
                };
                let cutoff = (zero.splat(x.cutoff) + y.cutoff)
                    .min(zero.splat(2.0 * max_cutoff(pairs.rows.set.layout().d())));
                let trusted = cutoff.lt(value) & value.le(zero.splat(f64::MAX));
                V::select(trusted, value, zero.splat(f64::NAN)).store(out);
                (all, at) = (all & trusted, at + V::WIDTH);
            }
        }
        !V::any(!all)
    })
}

/// `e^t - 1 - t`, by its series where the terms would cancel.
fn excess(t: f64) -> f64 {
    if t.abs() > 0.01 {
        return t.exp_m1() - t;
    }
    (2..=8).rev().fold(0.0, |sum, k| (sum + 1.0) * t / f64::from(k)) * t
}
