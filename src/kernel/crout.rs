//! LDL' by rows on entries that are more than one number, one matrix in each lane.
//!
//! An entry here fills several registers, so a tile is two columns wide, not the three of
//! [`ldl`](super::ldl). The lower triangle is stored row by row, and `U = L D` overwrites it.

use super::ldl::Determinant;
use super::{Lanes, triangle};
use crate::interrupt;

/// A real number `[x]` or a complex one `[re, im]`.
pub(crate) trait Scalar<V>: Copy {
    fn re(self) -> V;
    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// `self * b + c`.
    fn mul_add(self, b: Self, c: Self) -> Self;
    /// The conjugate times a real number.
    fn conjugate_times(self, factor: V) -> Self;
    /// The same, plus `c`.
    fn conjugate_mul_add(self, factor: V, c: Self) -> Self;
}

impl<V: Lanes, const N: usize> Scalar<V> for [V; N] {
    #[inline(always)]
    fn re(self) -> V {
        self[0]
    }
    #[inline(always)]
    fn add(self, b: Self) -> Self {
        number(self[0] + b[0], self[N - 1] + b[N - 1])
    }
    #[inline(always)]
    fn mul(self, b: Self) -> Self {
        add_imaginary_times(self, b, number(self[0] * b[0], self[0] * b[N - 1]))
    }
    #[inline(always)]
    fn mul_add(self, b: Self, c: Self) -> Self {
        let sum = number(self[0].mul_add(b[0], c[0]), self[0].mul_add(b[N - 1], c[N - 1]));
        add_imaginary_times(self, b, sum)
    }
    #[inline(always)]
    fn conjugate_times(self, factor: V) -> Self {
        number(self[0] * factor, self[N - 1] * -factor)
    }
    #[inline(always)]
    fn conjugate_mul_add(self, factor: V, c: Self) -> Self {
        number(self[0].mul_add(factor, c[0]), self[N - 1].neg_mul_add(factor, c[N - 1]))
    }
}

/// A real number drops `im`, and the compiler drops the work that made it.
#[inline(always)]
fn number<V: Copy, const N: usize>(re: V, im: V) -> [V; N] {
    let mut parts = [im; N];
    parts[0] = re;
    parts
}

/// `c + i Im(a) b`.
#[inline(always)]
fn add_imaginary_times<V: Lanes, const N: usize>(a: [V; N], b: [V; N], c: [V; N]) -> [V; N] {
    if N == 1 { c } else { number(a[1].neg_mul_add(b[1], c[0]), a[1].mul_add(b[0], c[1])) }
}

/// The arithmetic of elimination.
pub(crate) trait Element<V>: Copy {
    /// What is kept of a diagonal entry, to divide by it.
    type Pivot: Copy;
    type Multiplier: Copy;

    fn pivot(self) -> Self::Pivot;
    /// `l = -conj(self) / pivot`.
    fn multiplier(self, pivot: &Self::Pivot) -> Self::Multiplier;
    /// `self + u l`.
    fn eliminate(self, u: Self, l: &Self::Multiplier) -> Self;
}

/// Factorises `rows` and sets the `pivots`, whose number is the size. The tiles are `ROWS` tall: 1,
/// 2 or 4, as the registers allow. `multipliers` is scratch, as long as `pivots`.
///
/// The matrix's entries are `given(place, what rows holds there)`, so they may lie elsewhere.
#[inline(always)]
pub(crate) fn factorise<V, E: Element<V>, const ROWS: usize>(
    rows: &mut [E],
    multipliers: &mut [[E::Multiplier; 2]],
    pivots: &mut [E::Pivot],
    given: impl Fn(usize, E) -> E + Copy,
) {
    let d = pivots.len();
    // The first column needs no elimination, so an odd size leaves an even number to do.
    if d % 2 == 1 {
        for i in 0..d {
            rows[triangle(i)] = given(triangle(i), rows[triangle(i)]);
        }
        pivots[0] = rows[0].pivot();
    }
    for j in (d % 2..d).step_by(2) {
        let (top, rest) = rows[triangle(j)..].split_at_mut(j + 1);
        let (bottom, mut rest) = rest.split_at_mut(j + 2);
        let (multipliers, (earlier, next)) = (&mut multipliers[..j], pivots.split_at_mut(j));
        let (mut a, at) = (given(triangle(j) + j, top[j]), triangle(j + 1) + j);
        let (mut b, mut c) = (given(at, bottom[j]), given(at + 1, bottom[j + 1]));
        for k in 0..j {
            let l = [top[k].multiplier(&earlier[k]), bottom[k].multiplier(&earlier[k])];
            a = a.eliminate(top[k], &l[0]);
            (b, c) = (b.eliminate(bottom[k], &l[0]), c.eliminate(bottom[k], &l[1]));
            multipliers[k] = l;
        }
        (next[0], bottom[j]) = (a.pivot(), b);
        let corner = b.multiplier(&next[0]);
        next[1] = c.eliminate(b, &corner).pivot();

        let mut i = j + 2;
        while i + ROWS <= d {
            tile::<V, E, ROWS>(&mut rest, i, multipliers, &corner, given);
            i += ROWS;
        }
        if ROWS > 2 && i < d {
            tile::<V, E, 2>(&mut rest, i, multipliers, &corner, given);
        }
        if interrupt::requested_within(d) {
            return;
        }
    }
}

/// Computes the next two columns of the rows from `i` on, and splits those rows off `rest`.
#[inline(always)]
fn tile<V, E: Element<V>, const ROWS: usize>(
    rest: &mut &mut [E],
    i: usize,
    multipliers: &[[E::Multiplier; 2]],
    corner: &E::Multiplier,
    given: impl Fn(usize, E) -> E,
) {
    let (j, mut sums) = (multipliers.len(), [[rest[0]; 2]; ROWS]);
    let mut rows: [&mut [E]; ROWS] = std::array::from_fn(|_| Default::default());
    for r in 0..ROWS {
        let row;
        (row, *rest) = std::mem::take(rest).split_at_mut(i + r + 1);
        rows[r] = &mut row[..j + 2];
        let at = triangle(i + r) + j;
        sums[r] = [given(at, rows[r][j]), given(at + 1, rows[r][j + 1])];
    }
    let lefts: [&[E]; ROWS] = std::array::from_fn(|r| &rows[r][..j]);
    for k in 0..j {
        for r in 0..ROWS {
            let (u, l) = (lefts[r][k], &multipliers[k]);
            sums[r] = [sums[r][0].eliminate(u, &l[0]), sums[r][1].eliminate(u, &l[1])];
        }
    }
    for r in 0..ROWS {
        (rows[r][j], rows[r][j + 1]) = (sums[r][0], sums[r][1].eliminate(sums[r][0], corner));
    }
}

impl<V: Lanes> Element<V> for [V; 2] {
    /// The pivot, and minus its reciprocal.
    type Pivot = [V; 2];
    type Multiplier = [V; 2];

    #[inline(always)]
    fn pivot(self) -> [V; 2] {
        [self[0], self[0].splat(-1.0) / self[0]]
    }
    #[inline(always)]
    fn multiplier(self, pivot: &[V; 2]) -> [V; 2] {
        self.conjugate_times(pivot[1])
    }
    #[inline(always)]
    fn eliminate(self, u: Self, l: &[V; 2]) -> Self {
        u.mul_add(*l, self)
    }
}

/// The vectors of scratch for a Hermitian matrix: its entries, and the multipliers and pivots.
pub(crate) const fn hermitian_scratch_len(channels: usize) -> usize {
    2 * triangle(channels) + 6 * channels
}

/// The determinants of the real forms of Hermitian matrices, which are the squares of their own.
/// `entry` gives the entries of the lower triangle, by their place row by row.
#[inline(always)]
pub(crate) fn hermitian_determinant<V: Lanes>(
    channels: usize,
    scratch: &mut [V],
    entry: impl Fn(usize) -> [V; 2],
) -> Determinant<V> {
    super::vectorized!(scratch[0], {
        let mut determinant = Determinant::one(scratch[0].splat(0.0));
        let (rows, rest) = scratch.as_chunks_mut::<2>().0.split_at_mut(triangle(channels));
        let (pivots, multipliers) = rest.split_at_mut(channels);
        let (multipliers, _) = multipliers.as_chunks_mut::<2>();
        let given = {
            #[inline(always)]
            |at, _| entry(at)
        };
        // The level with eight lanes has 32 registers, and the others may have only 16.
        if V::WIDTH >= 8 {
            factorise::<V, [V; 2], 4>(rows, multipliers, pivots, given);
        } else {
            factorise::<V, [V; 2], 2>(rows, multipliers, pivots, given);
        }
        for pivots in pivots.chunks(4) {
            for &[pivot, _] in pivots {
                determinant.require_positive(pivot);
                determinant.mantissa = determinant.mantissa * pivot;
            }
            determinant.normalise();
        }
        determinant.mantissa = determinant.mantissa * determinant.mantissa;
        determinant.exponent = determinant.exponent + determinant.exponent;
        determinant.normalise();
        determinant
    })
}
