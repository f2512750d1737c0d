//! Eigenvalues of symmetric matrices, one in each lane: Householder reduction, then QR sweeps
//! without square roots. The error is a few roundings of the matrix's norm, which must be near 1.

use super::dense::householder::Householder;
use super::lanes::{floats_mut, is_dense};
use super::ldl::eliminate;
use super::{Determinant, Lanes, Matrices, triangle, vectorized};
use crate::error::Result;
use crate::interrupt;
use crate::memory::filled;

/// A tridiagonal matrix's row: its diagonal entry, and the square of the entry to its right.
pub(crate) type Row<V> = [V; 2];

/// The eigenvalues of one `d` x `d` matrix, given its upper triangle and a bound on its norm.
pub(crate) fn eigenvalues(upper: &Matrices<f64>, d: usize, norm: f64) -> Result<Vec<f64>> {
    let mut rows = vec![[0.0; 2]; d];
    Tridiagonaliser::new(0.0, d)?.tridiagonalise(upper, 1.0 / norm, &mut rows);
    diagonalise(&mut rows);
    Ok(rows.iter().map(|row| row[0] * norm).collect())
}

/// Scratch for reducing matrices of one size.
pub(crate) struct Tridiagonaliser<V> {
    /// The lower triangle, row by row. A finished row holds its reflection instead.
    matrix: Vec<V>,
    columns: Vec<Column<V>>,
    subdiagonal: Vec<V>,
    /// With one lane, this does the work, and `matrix` is empty.
    dense: Option<Householder>,
}

/// One entry of each vector in the update `A - v w' - w v'`, and in the next step's `p = A u`.
#[derive(Clone, Copy)]
struct Column<V> {
    v: V,
    w: V,
    u: V,
    p: V,
}

impl<V: Lanes> Tridiagonaliser<V> {
    pub fn new(zero: V, d: usize) -> Result<Self> {
        let [v, w, u, p] = [zero; 4];
        let dense = is_dense::<V>().then(|| Householder::new(d)).transpose()?;
        Ok(Self {
            matrix: filled(zero, if dense.is_some() { 0 } else { triangle(d) })?,
            columns: filled(Column { v, w, u, p }, d)?,
            subdiagonal: vec![zero; d],
            dense,
        })
    }

    /// The normal and `beta` of the reflection `I - beta normal normal'` that cleared a row.
    #[inline(always)]
    fn reflection(&self, row: usize) -> (&[V], V) {
        (&self.matrix[triangle(row)..][..row], self.matrix[triangle(row) + row])
    }

    /// The entry left of a row's diagonal one, with its sign.
    #[inline(always)]
    pub fn subdiagonal(&self, row: usize) -> V {
        self.subdiagonal[row]
    }

    /// Reduces `scale` times the symmetric matrix whose upper triangle is given.
    pub fn tridiagonalise(&mut self, upper: &Matrices<V>, scale: V, out: &mut [Row<V>]) {
        if let Some(dense) = &mut self.dense {
            let (out, _) = floats_mut(out.as_flattened_mut()).as_chunks_mut();
            let subdiagonal = floats_mut(&mut self.subdiagonal);
            return dense.tridiagonalise(upper.as_dense(), scale.total(), out, subdiagonal);
        }
        vectorized!(scale, {
            let (d, zero) = (out.len(), scale.splat(0.0));
            for i in 0..d {
                for (j, entry) in self.matrix[triangle(i)..][..=i].iter_mut().enumerate() {
                    *entry = upper[(j, i)] * scale;
                }
                (self.columns[i].v, self.columns[i].w) = (zero, zero);
            }
            // Each step finishes the last row, and reflects it onto the subdiagonal. One pass over
            // the rest then applies the previous reflection and multiplies by the new one.
            for last in (0..d).rev() {
                let (rest, row) = self.matrix[..triangle(last + 1)].split_at_mut(triangle(last));
                let (columns, own) = self.columns[..=last].split_at_mut(last);
                let own = own[0];
                out[last][0] = (own.v + own.v).neg_mul_add(own.w, row[last]);
                if last == 0 || interrupt::requested_within(d) {
                    break;
                }
                let mut squares = zero;
                for (column, &entry) in columns.iter_mut().zip(&*row) {
                    column.u = own.w.neg_mul_add(column.v, own.v.neg_mul_add(column.w, entry));
                    column.p = zero;
                    squares = column.u.mul_add(column.u, squares);
                }
                out[last - 1][1] = squares;
                let (norm, head) = (squares.sqrt(), columns[last - 1].u);
                self.subdiagonal[last] = V::select(head.lt(zero), norm, -norm);
                columns[last - 1].u = head - self.subdiagonal[last];
                let beta = head.abs().mul_add(norm, squares).recip();
                let beta = V::select(zero.splat(1e-200).lt(squares), beta, zero);
                sweep(rest, columns);
                set_update(columns, beta);
                row[last] = beta;
                for (column, entry) in columns.iter().zip(row) {
                    *entry = column.u;
                }
            }
        })
    }

    /// Replaces `b` by `Q'b`, for the `Q` of the latest reduction `T = Q'AQ`.
    pub(super) fn reflect(&self, b: &mut Matrices<V>) {
        if let Some(dense) = &self.dense {
            return dense.reflect(b.as_dense_mut());
        }
        vectorized!(b.zero(), {
            let (d, zero) = (b.d, b.zero());
            for panel in b.panels_mut().take_while(|_| !interrupt::requested_within(d)) {
                let (rows, _) = panel.as_chunks_mut::<3>();
                for last in (1..d).rev() {
                    let ((normal, beta), mut dots) = (self.reflection(last), [zero; 3]);
                    for (&row, &u) in rows.iter().zip(normal) {
                        dots = eliminate(dots, row, -u);
                    }
                    let dots = [dots[0] * beta, dots[1] * beta, dots[2] * beta];
                    for (row, &u) in rows.iter_mut().zip(normal) {
                        *row = eliminate(*row, dots, u);
                    }
                }
            }
        })
    }

    /// Undoes the latest reduction `T = Q'AQ` on another symmetric matrix `M`, which becomes `QMQ'`.
    /// It is given as a lower triangle, row by row.
    pub fn restore(&mut self, lower: &mut [V]) {
        if let Some(dense) = &mut self.dense {
            return dense.restore(floats_mut(lower));
        }
        vectorized!(lower[0], {
            let (d, zero) = (self.columns.len(), lower[0].splat(0.0));
            // Reflection k mixes the first k channels, so it meets the later rows from one side only.
            for first in (1..d).step_by(4).take_while(|_| !interrupt::requested_within(d)) {
                let rows = &mut lower[triangle(first)..];
                match d - first {
                    1 => self.reflect_rows::<1>(first, rows),
                    2 => self.reflect_rows::<2>(first, rows),
                    3 => self.reflect_rows::<3>(first, rows),
                    _ => self.reflect_rows::<4>(first, rows),
                }
            }
            self.columns.fill(Column { v: zero, w: zero, u: zero, p: zero });
            for k in (1..d).take_while(|_| !interrupt::requested_within(d)) {
                let (columns, reflection) = (&mut self.columns[..k], &self.matrix[triangle(k)..]);
                for (column, &entry) in columns.iter_mut().zip(reflection) {
                    (column.u, column.p) = (entry, zero);
                }
                sweep(lower, columns);
                set_update(columns, reflection[k]);
            }
            for (i, own) in self.columns[..d - 1].iter().enumerate() {
                for (entry, column) in lower[triangle(i)..][..=i].iter_mut().zip(&self.columns) {
                    *entry = own.w.neg_mul_add(column.v, own.v.neg_mul_add(column.w, *entry));
                }
            }
        })
    }

    /// Multiplies each of the `N` rows from `first` on by the reflections up to its own.
    #[inline(always)]
    fn reflect_rows<const N: usize>(&self, first: usize, mut rest: &mut [V]) {
        let zero = rest[0].splat(0.0);
        let mut rows: [&mut [V]; N] =
            std::array::from_fn(|r| rest.split_off_mut(..first + r + 1).expect("a whole triangle"));
        // One pass applies a reflection and takes the dot products with the next.
        let mut dots = [zero; N];
        for k in 0..first {
            let (normal, (next, beta)) = (&self.matrix[triangle(k)..][..k], self.reflection(k + 1));
            let mut sums = [zero; N];
            let heads = rows.each_mut().map(|row| &mut row[..=k]);
            for r in 0..N {
                sums[r] = heads[r][k] * next[k];
            }
            for (j, (&u, &next)) in normal.iter().zip(next).enumerate() {
                for r in 0..N {
                    let entry = dots[r].neg_mul_add(u, heads[r][j]);
                    (heads[r][j], sums[r]) = (entry, entry.mul_add(next, sums[r]));
                }
            }
            for r in 0..N {
                dots[r] = sums[r] * beta;
            }
        }
        for (r, row) in rows.iter_mut().enumerate() {
            let mut dot = dots[r];
            for k in first..=first + r {
                let (normal, _) = self.reflection(k);
                let (next, beta) =
                    if k < first + r { self.reflection(k + 1) } else { (normal, zero) };
                let mut sum = row[k] * next[next.len() - 1];
                for ((entry, &u), &next) in row.iter_mut().zip(normal).zip(next) {
                    *entry = dot.neg_mul_add(u, *entry);
                    sum = entry.mul_add(next, sum);
                }
                dot = sum * beta;
            }
        }
    }
}

/// Given `p = A u`, sets the update that reflects `A` on both sides by `I - beta u u'`.
#[inline(always)]
fn set_update<V: Lanes>(columns: &mut [Column<V>], beta: V) {
    let mut dot = beta.splat(0.0);
    for column in &*columns {
        dot = column.u.mul_add(column.p, dot);
    }
    let along = dot * beta * beta.splat(0.5);
    for column in columns {
        (column.v, column.w) = (column.u, along.neg_mul_add(column.u, column.p) * beta);
    }
}

/// Applies the update to `matrix` and adds `matrix u` to `p`, two rows at a time so that the
/// multiply-adds outnumber the loads.
#[inline(always)]
fn sweep<V: Lanes>(matrix: &mut [V], columns: &mut [Column<V>]) {
    let odd = columns.len() % 2;
    if odd == 1 {
        let own = &mut columns[0];
        matrix[0] = (own.v + own.v).neg_mul_add(own.w, matrix[0]);
        own.p = matrix[0] * own.u;
    }
    for i in (odd..columns.len()).step_by(2) {
        let (top, bottom) = matrix[triangle(i)..][..2 * i + 3].split_at_mut(i + 1);
        let (left, own) = columns[..i + 2].split_at_mut(i);
        let (a, b) = (own[0], own[1]);
        top[i] = (a.v + a.v).neg_mul_add(a.w, top[i]);
        bottom[i] = b.w.neg_mul_add(a.v, b.v.neg_mul_add(a.w, bottom[i]));
        bottom[i + 1] = (b.v + b.v).neg_mul_add(b.w, bottom[i + 1]);
        let mut top_sum = bottom[i].mul_add(b.u, top[i] * a.u);
        let mut bottom_sum = bottom[i + 1].mul_add(b.u, bottom[i] * a.u);
        for ((column, top), bottom) in left.iter_mut().zip(top).zip(bottom) {
            let Column { v, w, u, p } = *column;
            let x = a.w.neg_mul_add(v, a.v.neg_mul_add(w, *top));
            let y = b.w.neg_mul_add(v, b.v.neg_mul_add(w, *bottom));
            (*top, *bottom) = (x, y);
            (top_sum, bottom_sum) = (x.mul_add(u, top_sum), y.mul_add(u, bottom_sum));
            column.p = y.mul_add(b.u, x.mul_add(a.u, p));
        }
        (own[0].p, own[1].p) = (top_sum, bottom_sum);
    }
}

/// `det(I + aE)` for each factor `a`, by the recurrence of the leading minors. The eigenvalues of
/// `I + aE` must lie between 1e-9 and 1e9; if some are smaller, only `definite` has a meaning.
#[inline(always)]
pub(crate) fn determinants<V: Lanes>(rows: &[Row<V>], factors: [f64; 2]) -> [Determinant<V>; 2] {
    /// The product of this many such eigenvalues is a normal float.
    const STEPS: usize = 32;
    let (zero, one) = (rows[0][0].splat(0.0), rows[0][0].splat(1.0));
    let (mut minors, mut couplings) = ([Determinant::one(zero); 2], [zero; 2]);
    for rows in rows.chunks(STEPS) {
        for &[diagonal, square] in rows {
            for k in 0..2 {
                let (a, minor) = (zero.splat(factors[k]), minors[k].mantissa);
                let next = diagonal.mul_add(a, one).mul_add(minor, couplings[k]);
                (minors[k].mantissa, couplings[k]) = (next, square * -(a * a) * minor);
                minors[k].require_positive(next);
            }
        }
        for k in 0..2 {
            couplings[k] = couplings[k] * (-minors[k].mantissa.frexp().1).round_exp2();
            minors[k].normalise();
        }
    }
    minors
}

/// Leaves the eigenvalues on the diagonal, in no order; NaN in a lane that did not converge.
///
/// A lane that has converged sits out the other lanes' sweeps, so its result does not depend on
/// which matrices share its vector.
pub(crate) fn diagonalise<V: Lanes>(rows: &mut [Row<V>]) {
    const MOST_SWEEPS: usize = 60;
    vectorized!(rows[0][0], {
        let zero = rows[0][0].splat(0.0);
        let negligible = zero.splat(1e-32);
        for last in (1..rows.len()).rev() {
            for sweeps in 0..=MOST_SWEEPS {
                let active = negligible.lt(rows[last - 1][1]);
                if !V::any(active) || interrupt::requested_within(rows.len()) {
                    break;
                }
                if sweeps < MOST_SWEEPS {
                    qr_sweep(&mut rows[..=last], active);
                } else {
                    rows[last][0] = V::select(active, zero.splat(f64::NAN), rows[last][0]);
                }
            }
        }
    })
}

/// One QR step with Wilkinson's shift, in Reinsch's rational form.
#[inline(always)]
fn qr_sweep<V: Lanes>(rows: &mut [Row<V>], active: V::Mask) {
    let last = rows.len() - 1;
    let ([before, square], end) = (rows[last - 1], rows[last][0]);
    let zero = end.splat(0.0);
    let shift = wilkinson_shift(before, square, end);

    // `pivot` is that of the shifted matrix's LDL', and `gamma` is it times the squared cosine.
    let mut pivot = away_from_zero(rows[0][0] - shift, 1e-20);
    let (mut gamma, mut sine) = (pivot, zero);
    for i in 0..last {
        let (square, next) = (rows[i][1], rows[i + 1][0] - shift);
        let p = pivot * gamma;
        let r = p + square;
        if i > 0 {
            rows[i - 1][1] = V::select(active, sine * r, rows[i - 1][1]);
        }
        let inverse = r.recip();
        sine = square * inverse;
        rows[i][0] = V::select(active, sine.mul_add(gamma + next, gamma + shift), rows[i][0]);
        pivot = away_from_zero(next - square / pivot, 1e-20);
        gamma = pivot * p * inverse;
    }
    rows[last - 1][1] = V::select(active, sine * pivot * gamma, square);
    rows[last][0] = V::select(active, gamma + shift, end);
}

/// The eigenvalue of the last 2 x 2 block that is nearer its last entry.
#[inline(always)]
pub(super) fn wilkinson_shift<V: Lanes>(before: V, square: V, end: V) -> V {
    let half_gap = (before - end) * end.splat(0.5);
    let root = half_gap.mul_add(half_gap, square).sqrt();
    end - square / (half_gap + V::select(half_gap.lt(end.splat(0.0)), -root, root))
}

#[inline(always)]
pub(super) fn away_from_zero<V: Lanes>(pivot: V, tiny: f64) -> V {
    let tiny = pivot.splat(tiny);
    V::select(pivot.abs().lt(tiny), tiny, pivot)
}
