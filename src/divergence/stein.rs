//! The Stein divergence by its plain formula: one determinant and one logarithm a pair.
//!
//! `J` is the logarithm of `det(X + Y) det(2X)^(-1/2) det(2Y)^(-1/2)`. The last two factors are
//! cached, and the ratio is formed before the logarithm, so nothing cancels between large numbers.
//! A row's logarithms are taken in a pass of their own, where they do not wait on the divisions.

use super::stein_careful::Careful;
use super::{Block, Pairs};
use crate::error::Result;
use crate::kernel::ldl::{self, Determinant, Source, advance};
use crate::kernel::{Lanes, triangle, vectorized};
use crate::memory::filled;
use crate::spd::{SUMMARY_LEN, Summary};

/// `e^J` as `mantissa 2^exponent`, with the reference's stein_cutoff.
#[derive(Clone, Copy)]
struct Ratio<V> {
    mantissa: V,
    exponent: V,
    stein_cutoff: V,
}

pub(super) fn compute<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    block: &Block,
    out: &mut [f64],
) -> Result<()> {
    let (x, y) = (&pairs.rows.set, &pairs.columns.set);
    let d = x.layout().d();
    let (mut query, mut scratch) =
        (filled(0.0, x.record_len())?, filled(zero, ldl::scratch_len(d))?);
    let mut ratios = vec![
        Ratio { mantissa: zero, exponent: zero, stein_cutoff: zero };
        block.stride() / V::WIDTH
    ];
    let mut careful = Careful::new(pairs);
    for (i, out) in block.rows_in(out) {
        for (entry, vector) in query.iter_mut().zip(x.batch(zero, i / V::WIDTH)) {
            *entry = vector.lanes()[i % V::WIDTH];
        }
        let (query, wanted) = (&query[..], block.batches_of::<V>(i));
        let (ratios, batches) = (&mut ratios[..wanted.len()], y.batches(zero, wanted));
        match (d, d % 3) {
            (1, _) => unrolled::<V, 1, 1>(zero, query, batches, ratios),
            (2, _) => unrolled::<V, 2, 2>(zero, query, batches, ratios),
            (3, _) => unrolled::<V, 3, 0>(zero, query, batches, ratios),
            (4, _) => unrolled::<V, 4, 1>(zero, query, batches, ratios),
            (5, _) => unrolled::<V, 5, 2>(zero, query, batches, ratios),
            (6, _) => unrolled::<V, 6, 0>(zero, query, batches, ratios),
            (7, _) => unrolled::<V, 7, 1>(zero, query, batches, ratios),
            (8, _) => unrolled::<V, 8, 2>(zero, query, batches, ratios),
            (_, 0) => tiled::<V, 0>(d, query, batches, &mut scratch, ratios),
            (_, 1) => tiled::<V, 1>(d, query, batches, &mut scratch, ratios),
            _ => tiled::<V, 2>(d, query, batches, &mut scratch, ratios),
        }
        if !logarithms(zero, ratios, Summary::of(query).stein_cutoff, out) {
            careful.recompute(zero, i, query, block.columns_of(i), out)?;
        }
    }
    Ok(())
}

/// The entries of one query plus those of a batch.
struct Sum<'a, V> {
    query: &'a [f64],
    batch: &'a [V],
}

impl<V: Lanes> Source<V> for Sum<'_, V> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> [V; N] {
        let (mut entries, query) = (self.batch.take::<N>(), advance::<_, N>(&mut self.query));
        for k in 0..N {
            entries[k] = entries[k] + entries[k].splat(query[k]);
        }
        entries
    }
}

#[inline(always)]
fn ratio<V: Lanes>(sum: Determinant<V>, x: Summary<f64>, y: Summary<V>) -> Ratio<V> {
    Ratio {
        mantissa: sum.mantissa * (y.scale.splat(x.scale) * y.scale),
        exponent: sum.exponent + (y.scale.splat(x.exponent) + y.exponent),
        stein_cutoff: y.stein_cutoff,
    }
}

#[inline(never)]
fn unrolled<V: Lanes, const D: usize, const LEAD: usize>(
    zero: V,
    query: &[f64],
    batches: &[V],
    out: &mut [Ratio<V>],
) {
    vectorized!(zero, {
        let (query, zero) = (&query[..triangle(D) + SUMMARY_LEN], zero.splat(0.0));
        let x = Summary::of(query);
        for (batch, out) in batches.chunks_exact(query.len()).zip(out) {
            *out = ratio(
                ldl::unrolled::<V, D, LEAD>(zero, Sum { query, batch }),
                x,
                Summary::of(batch),
            );
        }
    })
}

#[inline(never)]
fn tiled<V: Lanes, const LEAD: usize>(
    d: usize,
    query: &[f64],
    batches: &[V],
    scratch: &mut [V],
    out: &mut [Ratio<V>],
) {
    vectorized!(scratch[0], {
        let (x, zero) = (Summary::of(query), scratch[0].splat(0.0));
        for (batch, out) in batches.chunks_exact(query.len()).zip(out) {
            let sum = ldl::factorise::<V, LEAD>(zero, d, Sum { query, batch }, scratch);
            *out = ratio(sum, x, Summary::of(batch));
        }
    })
}

/// Writes `J`, and says whether every value can be trusted.
#[inline(never)]
fn logarithms<V: Lanes>(zero: V, ratios: &[Ratio<V>], stein_cutoff: f64, out: &mut [f64]) -> bool {
    vectorized!(zero, {
        let mut trusted = zero.le(zero);
        for (ratio, out) in ratios.iter().zip(out.chunks_exact_mut(V::WIDTH)) {
            let value = ratio.mantissa.ln_scaled(ratio.exponent);
            value.store(out);
            trusted = trusted & (zero.splat(stein_cutoff) + ratio.stein_cutoff).lt(value);
        }
        !V::any(!trusted)
    })
}
