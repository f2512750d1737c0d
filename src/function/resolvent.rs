//! The logarithm or a small power of a matrix, without eigenvectors and without iteration.
//!
//! Householder reflections reduce the matrix to a tridiagonal `T`. The [rules](super::quadrature)
//! give `f(T)` as a sum of inverses of `T + τI`, each of which costs only `d²`, and the reflections
//! carry that back. In all it takes about `2 d³` multiply-adds. Like any tridiagonal method, it
//! resolves nothing under a rounding of the largest eigenvalue.
//!
//! The matrix is held as `cI + E`, and `f(cI + E) - f(c) I` is computed from `E` with no
//! cancellation, so a matrix near the identity keeps the digits of its logarithm.

use super::quadrature::{BLOCK, Node, Quadrature, blocks_needed};
use super::workspace::{Pooled, Tridiagonal, Workspace, lanewise};
use crate::error::Result;
use crate::interrupt;
use crate::kernel::tridiagonal::Row;
use crate::kernel::{Lanes, MAX_WIDTH, Matrices, triangle, vectorized};

/// A lane whose rule has ended adds exact zeros, so lanes do not affect each other.
const NO_NODES: [Node; BLOCK] = [Node { shift: 1.0, weight: 0.0 }; BLOCK];

/// The matrix `4^exponent (centre I + E)`, whose largest entries are near `4^exponent`. The centre
/// lies among the eigenvalues.
pub(super) struct Centred<'a, V> {
    /// The upper triangle of `E`.
    pub deviation: &'a Matrices<V>,
    pub centre: V,
    pub exponent: V,
}

/// The function that `quadrature` stands for, and the lanes in which it was computed: those whose
/// condition number is provably under `limit`.
pub(super) fn evaluate<'w, V: Lanes>(
    work: &'w Workspace<V>,
    quadrature: &Quadrature,
    Centred { deviation, centre, exponent }: Centred<'_, V>,
    limit: f64,
) -> Result<(Pooled<'w, V>, V::Mask)> {
    let (zero, d, p) = (work.zero, deviation.size().0, quadrature.exponent);
    let mut result = work.take((d, d))?;
    let Tridiagonal { householder, rows, factors, sums } = &mut *work.tridiagonal(d)?;
    vectorized!(zero, {
        let size = deviation.largest_upper().max(zero.splat(1e-300)).frexp().1;
        householder.tridiagonalise(deviation, (-size).round_exp2(), rows);
        // From here on, the second entry of a row of `T` is not squared.
        for (i, row) in rows.iter_mut().enumerate() {
            let beside = if i + 1 < d { householder.subdiagonal(i + 1) } else { zero };
            *row = [row[0] * size.round_exp2(), beside * size.round_exp2()];
        }

        let (least, most) = spectrum_bounds(rows, centre, factors.as_flattened_mut());
        let done = zero.lt(least) & most.lt(least * zero.splat(limit));
        let (logs, mut nodes) =
            ((most / least).ln_scaled(zero), [&[] as &[[Node; BLOCK]]; MAX_WIDTH]);
        for lane in (0..V::WIDTH).filter(|lane| V::bits(done) >> lane & 1 == 1) {
            nodes[lane] =
                blocks_needed(logs.lanes()[lane]).map_or(&[], |count| quadrature.get(count));
        }
        let count = nodes.iter().map(|nodes| nodes.len()).max().unwrap_or(0);
        if count == 0 {
            return Ok((result, done));
        }

        // The rules are centred on 1, so they apply to the matrix over `middle`.
        let middle = (least * most).sqrt();
        let (at_centre, factor) = match p == 0.0 {
            true => (centre.ln_scaled(exponent + exponent), middle),
            false => (power(centre, p), power(middle, p) * middle * zero.splat(p)),
        };
        sums.fill(zero);
        for block in (0..count).take_while(|_| !interrupt::requested_within(d)) {
            let (mut shifts, mut weights) = ([zero; BLOCK], [zero; BLOCK]);
            let mut blocks = [&NO_NODES; MAX_WIDTH];
            for lane in 0..V::WIDTH {
                blocks[lane] = nodes[lane].get(block).unwrap_or(&NO_NODES);
            }
            for k in 0..BLOCK {
                shifts[k] = zero.gather(|lane| blocks[lane][k].shift).mul_add(middle, centre);
                weights[k] = zero.gather(|lane| blocks[lane][k].weight) * factor;
            }
            add_inverses(rows, shifts, weights, factors, sums);
        }
        householder.restore(sums);

        let scale = if p == 0.0 { zero.splat(1.0) } else { power(exponent.round_exp2(), 2.0 * p) };
        let matrices = &mut *result;
        for i in 0..d {
            let row = &mut sums[triangle(i)..][..=i];
            row[i] = row[i] + at_centre;
            for (j, &entry) in row.iter().enumerate() {
                matrices[(j, i)] = entry * scale;
            }
        }
        matrices.mirror_upper();
        Ok((result, done))
    })
}

#[inline(always)]
fn power<V: Lanes>(x: V, p: f64) -> V {
    if p == 0.5 {
        x.sqrt()
    } else if p == -0.5 {
        x.sqrt().recip()
    } else {
        lanewise(x, |x| x.powf(p))
    }
}

/// Bounds on the eigenvalues of `centre I + T`: the maximum row sums of it and of its inverse. The
/// lower bound is not positive unless the matrix is definite.
#[inline(always)]
fn spectrum_bounds<V: Lanes>(rows: &[Row<V>], centre: V, scratch: &mut [[V; BLOCK]]) -> (V, V) {
    let (zero, one) = (centre.splat(0.0), centre.splat(1.0));
    // With minus signs off the diagonal, which change no eigenvalue, the inverse has no negative
    // entry, so one solve gives its row sums.
    let (mut before, mut multiplier, mut sum) = (zero, zero, zero);
    let (mut most, mut definite) = (zero, zero.le(zero));
    for (&[diagonal, beside], saved) in rows.iter().zip(&mut *scratch) {
        let pivot = multiplier.neg_mul_add(before, centre + diagonal);
        most = most.max(centre + diagonal + before + beside.abs());
        definite = definite & zero.lt(pivot);
        sum = multiplier.mul_add(sum, one);
        let inverse = pivot.recip();
        (before, multiplier) = (beside.abs(), beside.abs() * inverse);
        (saved[0], saved[1]) = (sum * inverse, multiplier);
    }
    let (mut row_sum, mut largest) = (zero, zero);
    for saved in scratch[..rows.len()].iter().rev() {
        row_sum = saved[1].mul_add(row_sum, saved[0]);
        largest = largest.max(row_sum);
    }
    (V::select(definite, largest.recip(), zero), most)
}

/// Adds `weight (I/shift - (T + shift I)^-1)` for each node to a lower triangle, stored by rows.
#[inline(always)]
fn add_inverses<V: Lanes>(
    rows: &[Row<V>],
    shifts: [V; BLOCK],
    weights: [V; BLOCK],
    scratch: &mut [[[V; BLOCK]; 3]],
    sums: &mut [V],
) {
    let zero = shifts[0].splat(0.0);
    // In the factors L D L' of T + shift I, pivot i is shift + excess, and L has -ratio below it.
    let (mut before, mut ratio, mut shares) = (zero, [zero; BLOCK], weights);
    for k in 0..BLOCK {
        shares[k] = weights[k] / shifts[k];
    }
    for (&[diagonal, beside], [ratios, inverses, differences]) in rows.iter().zip(&mut *scratch) {
        for k in 0..BLOCK {
            let excess = ratio[k].mul_add(before, diagonal);
            let inverse = (shifts[k] + excess).recip();
            ratio[k] = -beside * inverse;
            (inverses[k], differences[k]) = (inverse * weights[k], excess * inverse * shares[k]);
        }
        (before, *ratios) = (beside, ratio);
    }
    // The inverse G has G[i, i] = 1/pivot + ratio² G[i+1, i+1], and G[i, j] = ratio_j G[i, j+1].
    let mut diagonal = [zero; BLOCK];
    for i in (0..rows.len()).rev() {
        let (left, own) = sums[triangle(i)..][..=i].split_at_mut(i);
        let [ratios, inverses, differences] = scratch[i];
        for k in 0..BLOCK {
            let below = ratios[k] * ratios[k] * diagonal[k];
            own[0] = own[0] + (differences[k] - below);
            diagonal[k] = inverses[k] + below;
        }
        let mut entry = diagonal;
        for (sum, [ratios, ..]) in left.iter_mut().zip(&scratch[..i]).rev() {
            for k in 0..BLOCK {
                entry[k] = entry[k] * ratios[k];
            }
            *sum = *sum - ((entry[0] + entry[1]) + (entry[2] + entry[3]));
        }
    }
}
