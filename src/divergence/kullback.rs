//! The Kullback-Leibler divergences. With the inverses cached, `tr(Y^-1 X)` is a dot product.

use super::inner::{PRODUCTS, sums};
use super::{Metric, Pairs, Tile, spectrum};
use crate::error::Result;
use crate::kernel::{Lanes, Square, vectorized};
use crate::memory::filled;
use crate::spd::{BalancedFactor, Facts, SpdSet, most_doubt};

/// Caches the inverses of the groups from `first` on, with the entries off the diagonal doubled,
/// since each stands for two.
pub(super) fn prepare<V: Lanes>(zero: V, set: &SpdSet, first: usize, out: &mut [V]) -> Result<()> {
    let (layout, d) = (set.layout(), set.layout().d());
    let (mut balanced, mut scratch) = (BalancedFactor::new(zero, d)?, Square::new(zero, d)?);
    vectorized!(zero, {
        for (group, out) in (first..).zip(out.chunks_exact_mut(layout.len())) {
            balanced.compute(layout, set.group(zero, group));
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
    tile: &Tile,
    out: &mut [f64],
) -> Result<()> {
    let Pairs { rows: x, columns: y } = pairs;
    let len = x.set.layout().len();
    let both_ways = pairs.metric() == Metric::KullbackSym;
    let mut back = filled(0.0, if both_ways { out.len() } else { 0 })?;
    let entries = |group| &x.set.group(zero, group)[..len];
    sums::<V, PRODUCTS>(zero, tile, entries, |group| y.features(zero, group), out);
    if both_ways {
        let entries = |group| &y.set.group(zero, group)[..len];
        sums::<V, PRODUCTS>(zero, tile, |group| x.features(zero, group), entries, &mut back);
    }
    if !from_traces(zero, pairs, tile, &back, out) {
        spectrum::mend(pairs, tile, out, |logs| match both_ways {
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
    tile: &Tile,
    back: &[f64],
    out: &mut [f64],
) -> bool {
    vectorized!(zero, {
        let (d, half) = (zero.splat(pairs.rows.set.layout().d() as f64), zero.splat(0.5));
        let mut all = zero.le(zero);
        for (row, out) in tile.rows_in(out) {
            let x = pairs.rows.set.facts(row);
            let mut at = (row - tile.rows.start) * tile.stride();
            for (group, out) in tile.groups_of::<V>(row).zip(out.chunks_exact_mut(V::WIDTH)) {
                let y = Facts::of(pairs.columns.set.group(zero, group));
                let value = if back.is_empty() {
                    let ratio = zero.splat(x.scale) / y.scale;
                    let log = ratio.ln_scaled(zero.splat(x.exponent) - y.exponent);
                    log.plus(zero.load(out) - d, half)
                } else {
                    (-d).plus(zero.load(out) + zero.load(&back[at..]), half)
                };
                let doubt = (zero.splat(x.doubt) + y.doubt)
                    .min(zero.splat(2.0 * most_doubt(pairs.rows.set.layout().d())));
                let trusted = doubt.lt(value) & value.le(zero.splat(f64::MAX));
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
