//! The Stein divergence by its plain formula: one determinant and one logarithm a pair.
//!
//! `J` is the logarithm of `det(X + Y) det(2X)^(-1/2) det(2Y)^(-1/2)`. The last two factors are
//! cached, and the ratio is formed before the logarithm, so nothing cancels between large numbers.

use super::stein_careful::Careful;
use super::{Pairs, Tile};
use crate::error::Result;
use crate::kernel::ldl::{self, Determinant, Source, advance};
use crate::kernel::{Lanes, Twice, vectorized};
use crate::memory::filled;
use crate::spd::Facts;

/// Up to this size two groups are factorised in turn. Beyond it their factors no longer fit the
/// first-level cache together (`cargo bench -- pairs`).
const INTERLEAVED: usize = 30;

pub(super) fn compute<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    tile: &Tile,
    out: &mut [f64],
) -> Result<()> {
    let (x, y) = (&pairs.rows.set, &pairs.columns.set);
    let d = x.layout().d();
    let mut query = filled(0.0, x.record_len())?;
    let mut scratch = filled(zero, ldl::scratch_len(d) * if d <= INTERLEAVED { 2 } else { 1 })?;
    let mut careful = Careful::new(pairs);
    for (i, out) in tile.rows_in(out) {
        for (entry, vector) in query.iter_mut().zip(x.group(zero, i / V::WIDTH)) {
            *entry = vector.lanes()[i % V::WIDTH];
        }
        let (query, groups) = (&query[..], y.groups(zero, tile.groups_of::<V>(i)));
        let scratch = &mut scratch[..];
        let trusted = match (d, d % 3) {
            (1, _) => unrolled::<V, 1, 1>(zero, query, groups, out),
            (2, _) => unrolled::<V, 2, 2>(zero, query, groups, out),
            (3, _) => unrolled::<V, 3, 0>(zero, query, groups, out),
            (4, _) => unrolled::<V, 4, 1>(zero, query, groups, out),
            (5, _) => unrolled::<V, 5, 2>(zero, query, groups, out),
            (6, _) => unrolled::<V, 6, 0>(zero, query, groups, out),
            (7, _) => unrolled::<V, 7, 1>(zero, query, groups, out),
            (8, _) => unrolled::<V, 8, 2>(zero, query, groups, out),
            (_, 0) => tiled::<V, 0>(d, query, groups, scratch, out),
            (_, 1) => tiled::<V, 1>(d, query, groups, scratch, out),
            _ => tiled::<V, 2>(d, query, groups, scratch, out),
        };
        if !trusted {
            careful.mend(zero, i, query, tile.columns_of(i), out)?;
        }
    }
    Ok(())
}

/// The entries of one query plus those of a group.
struct Sum<'a, S> {
    query: &'a [f64],
    group: S,
}

impl<V: Lanes, S: Source<V>> Source<V> for Sum<'_, S> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> [V; N] {
        let (mut entries, query) = (self.group.take::<N>(), advance::<_, N>(&mut self.query));
        for k in 0..N {
            entries[k] = entries[k] + entries[k].splat(query[k]);
        }
        entries
    }
}

impl<V: Lanes> Source<Twice<V>> for Twice<&[V]> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> [Twice<V>; N] {
        let (low, high) = (self.0.take::<N>(), self.1.take::<N>());
        let mut entries = [Twice(low[0], high[0]); N];
        for k in 0..N {
            entries[k] = Twice(low[k], high[k]);
        }
        entries
    }
}

/// Stores `J`, and returns the lanes in which it can be trusted.
#[inline(always)]
fn finish<V: Lanes>(sum: Determinant<V>, x: Facts<f64>, y: Facts<V>, out: &mut [f64]) -> V::Mask {
    let zero = y.scale;
    let ratio = sum.mantissa * (zero.splat(x.scale) * y.scale);
    let value = ratio.ln_scaled(sum.exponent + (zero.splat(x.exponent) + y.exponent));
    value.store(out);
    (zero.splat(x.gate) + y.gate).le(value)
}

/// One row of small matrices. With the size known, the factor lives in registers.
#[inline(never)]
fn unrolled<V: Lanes, const D: usize, const LEAD: usize>(
    zero: V,
    query: &[f64],
    groups: &[V],
    out: &mut [f64],
) -> bool {
    vectorized!(zero, {
        let len = crate::kernel::triangle(D) + 4;
        let query = &query[..len];
        let (x, zero) = (Facts::of(query), Twice(zero, zero).splat(0.0));
        let mut trusted = zero.le(zero);
        for (both, out) in groups.chunks(2 * len).zip(out.chunks_exact_mut(2 * V::WIDTH)) {
            let (low, high) = (&both[..len], &both[both.len() - len..]);
            let source = Sum { query, group: Twice(low, high) };
            let mut scratch = [zero; ldl::scratch_len(8)];
            let mut ldl = ldl::Ldl::<_, _, LEAD>::start(zero, D, source, &mut scratch);
            if D >= 3 {
                ldl.diagonal(0);
            }
            if D >= 6 {
                ldl.below(1);
                ldl.diagonal(1);
            }
            let y = Facts::of(&Twice(&low[len - 4..], &high[len - 4..]).take::<4>());
            trusted = trusted & finish(ldl.determinant, x, y, out);
        }
        !Twice::<V>::any(!trusted)
    })
}

/// One row of larger matrices.
#[inline(never)]
fn tiled<V: Lanes, const LEAD: usize>(
    d: usize,
    query: &[f64],
    mut groups: &[V],
    scratch: &mut [V],
    out: &mut [f64],
) -> bool {
    vectorized!(scratch[0], {
        let (x, zero, len) = (Facts::of(query), scratch[0].splat(0.0), query.len());
        let (mut trusted, mut at) = (zero.le(zero), 0);
        while d <= INTERLEAVED && groups.len() >= 2 * len {
            let both = [&groups[..len], &groups[len..2 * len]];
            let sources = [Sum { query, group: both[0] }, Sum { query, group: both[1] }];
            let sums = ldl::two_groups::<V, _, LEAD>(zero, d, sources, scratch);
            for k in 0..2 {
                trusted = trusted & finish(sums[k], x, Facts::of(both[k]), &mut out[at..]);
                at += V::WIDTH;
            }
            groups = &groups[2 * len..];
        }
        for group in groups.chunks_exact(len) {
            let sum = ldl::one_group::<V, LEAD>(zero, d, Sum { query, group }, scratch);
            trusted = trusted & finish(sum, x, Facts::of(group), &mut out[at..]);
            at += V::WIDTH;
        }
        !V::any(!trusted)
    })
}
