//! The Stein divergence by its plain formula: one determinant and one logarithm a pair.
//!
//! `J` is the logarithm of `det(X + Y) det(2X)^(-1/2) det(2Y)^(-1/2)`. The last two factors are
//! cached, and the ratio is formed before the logarithm, so nothing cancels between large numbers.
//! A row's logarithms are taken in a pass of their own, where they do not wait on the divisions.

use super::stein_careful::Careful;
use super::{Pairs, Tile};
use crate::error::Result;
use crate::kernel::ldl::{self, Determinant, Source, advance};
use crate::kernel::{Lanes, triangle, vectorized};
use crate::memory::filled;
use crate::spd::{FACTS, Facts};

/// `e^J` as `mantissa 2^exponent`, with the reference's gate.
#[derive(Clone, Copy)]
struct Ratio<V> {
    mantissa: V,
    exponent: V,
    gate: V,
}

pub(super) fn compute<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    tile: &Tile,
    out: &mut [f64],
) -> Result<()> {
    let (x, y) = (&pairs.rows.set, &pairs.columns.set);
    let d = x.layout().d();
    let (mut query, mut scratch) =
        (filled(0.0, x.record_len())?, filled(zero, ldl::scratch_len(d))?);
    let mut ratios =
        vec![Ratio { mantissa: zero, exponent: zero, gate: zero }; tile.stride() / V::WIDTH];
    let mut careful = Careful::new(pairs);
    for (i, out) in tile.rows_in(out) {
        for (entry, vector) in query.iter_mut().zip(x.group(zero, i / V::WIDTH)) {
            *entry = vector.lanes()[i % V::WIDTH];
        }
        let (query, wanted) = (&query[..], tile.groups_of::<V>(i));
        let (ratios, groups) = (&mut ratios[..wanted.len()], y.groups(zero, wanted));
        match (d, d % 3) {
            (1, _) => unrolled::<V, 1, 1>(zero, query, groups, ratios),
            (2, _) => unrolled::<V, 2, 2>(zero, query, groups, ratios),
            (3, _) => unrolled::<V, 3, 0>(zero, query, groups, ratios),
            (4, _) => unrolled::<V, 4, 1>(zero, query, groups, ratios),
            (5, _) => unrolled::<V, 5, 2>(zero, query, groups, ratios),
            (6, _) => unrolled::<V, 6, 0>(zero, query, groups, ratios),
            (7, _) => unrolled::<V, 7, 1>(zero, query, groups, ratios),
            (8, _) => unrolled::<V, 8, 2>(zero, query, groups, ratios),
            (_, 0) => tiled::<V, 0>(d, query, groups, &mut scratch, ratios),
            (_, 1) => tiled::<V, 1>(d, query, groups, &mut scratch, ratios),
            _ => tiled::<V, 2>(d, query, groups, &mut scratch, ratios),
        }
        if !logarithms(zero, ratios, Facts::of(query).gate, out) {
            careful.mend(zero, i, query, tile.columns_of(i), out)?;
        }
    }
    Ok(())
}

/// The entries of one query plus those of a group.
struct Sum<'a, V> {
    query: &'a [f64],
    group: &'a [V],
}

impl<V: Lanes> Source<V> for Sum<'_, V> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> [V; N] {
        let (mut entries, query) = (self.group.take::<N>(), advance::<_, N>(&mut self.query));
        for k in 0..N {
            entries[k] = entries[k] + entries[k].splat(query[k]);
        }
        entries
    }
}

#[inline(always)]
fn ratio<V: Lanes>(sum: Determinant<V>, x: Facts<f64>, y: Facts<V>) -> Ratio<V> {
    Ratio {
        mantissa: sum.mantissa * (y.scale.splat(x.scale) * y.scale),
        exponent: sum.exponent + (y.scale.splat(x.exponent) + y.exponent),
        gate: y.gate,
    }
}

#[inline(never)]
fn unrolled<V: Lanes, const D: usize, const LEAD: usize>(
    zero: V,
    query: &[f64],
    groups: &[V],
    out: &mut [Ratio<V>],
) {
    vectorized!(zero, {
        let (query, zero) = (&query[..triangle(D) + FACTS], zero.splat(0.0));
        let x = Facts::of(query);
        for (group, out) in groups.chunks_exact(query.len()).zip(out) {
            *out =
                ratio(ldl::unrolled::<V, D, LEAD>(zero, Sum { query, group }), x, Facts::of(group));
        }
    })
}

#[inline(never)]
fn tiled<V: Lanes, const LEAD: usize>(
    d: usize,
    query: &[f64],
    groups: &[V],
    scratch: &mut [V],
    out: &mut [Ratio<V>],
) {
    vectorized!(scratch[0], {
        let (x, zero) = (Facts::of(query), scratch[0].splat(0.0));
        for (group, out) in groups.chunks_exact(query.len()).zip(out) {
            let sum = ldl::factorise::<V, LEAD>(zero, d, Sum { query, group }, scratch);
            *out = ratio(sum, x, Facts::of(group));
        }
    })
}

/// Writes `J`, and says whether every value can be trusted.
#[inline(never)]
fn logarithms<V: Lanes>(zero: V, ratios: &[Ratio<V>], gate: f64, out: &mut [f64]) -> bool {
    vectorized!(zero, {
        let mut trusted = zero.le(zero);
        for (ratio, out) in ratios.iter().zip(out.chunks_exact_mut(V::WIDTH)) {
            let value = ratio.mantissa.ln_scaled(ratio.exponent);
            value.store(out);
            trusted = trusted & (zero.splat(gate) + ratio.gate).lt(value);
        }
        !V::any(!trusted)
    })
}
