//! The Kullback-Leibler divergences of close pairs, still in `d²` operations a pair.
//!
//! With `D = X - Y`, they are `(tr(Y^-1 D) - log(det X / det Y))/2` one way and
//! `tr(D (Y^-1 - X^-1))/2` both ways. For a difference of size `h` the values are of size `h²`, and
//! `h` may be one rounding. To keep 16 digits of them takes 32 of each inverse, which is multiplied
//! by `D`, and 48 of each determinant. A matrix is given those the first time that it needs them.

use super::kullback::Ways;
use super::recompute::different;
use super::{Pairs, Prepared, Selection};
use crate::error::Result;
use crate::kernel::multiword::{mul_add2, mul_add3, normalise, recip3, two_sum};
use crate::kernel::{Lanes, Layout, gather_lanes, triangle, vectorized};
use crate::memory::filled;
use crate::spd::Summary;

/// Under this value, a pair differs by less than a rounding of its variances, and more digits
/// would be needed.
const LEAST_VALUE: f64 = 1e-34;
/// One way, the last step subtracts two terms. They may be this many times the value: they reach
/// `d` times it if `X` is a multiple of `Y`.
const MOST_CANCELLATION: f64 = 256.0;

/// Replaces the NaNs among the selected values where it can, and returns whether it could all.
pub(super) fn recompute_close<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    selection: Selection<'_>,
    ways: Ways,
    out: &mut [f64],
) -> Result<bool> {
    let (Pairs { rows, columns, .. }, len) = (pairs, pairs.layout().len());
    let mut row_record = filled(zero, rows.set.record_len())?;
    let mut row_precise = filled(zero, precise_len(pairs.layout()))?;
    let mut all = true;
    vectorized!(zero, {
        for line in selection.lines() {
            if !line.any_flagged(zero, out) {
                continue;
            }
            let (mut has_record, mut has_precise) = (false, false);
            for (batch, at) in line.batches::<V>().zip((line.at..).step_by(V::WIDTH)) {
                let values = zero.load(&out[at..]);
                let mut wanted = line.flagged(batch, values);
                if wanted == 0 {
                    continue;
                }
                if let Some(row) = line.row.filter(|_| !std::mem::replace(&mut has_record, true)) {
                    let source = rows.set.batch(zero, row / V::WIDTH);
                    gather_lanes(source, &[row % V::WIDTH], &mut row_record);
                }
                let of_rows = if has_record { &row_record } else { rows.set.batch(zero, batch) };
                let (x, y) = pairs.arguments(of_rows, columns.set.batch(zero, batch));
                let different = different(x, y, wanted);
                let mut found = V::select(different, zero.splat(f64::NAN), zero);
                if wanted & V::bits(different) != 0 {
                    if let Some(row) =
                        line.row.filter(|_| !std::mem::replace(&mut has_precise, true))
                    {
                        let source = precise(zero, rows, row / V::WIDTH)?;
                        gather_lanes(source, &[row % V::WIDTH], &mut row_precise);
                    }
                    let of_rows =
                        if has_precise { &row_precise } else { precise(zero, rows, batch)? };
                    let (of_x, of_y) = pairs.arguments(of_rows, precise(zero, columns, batch)?);
                    let value = match ways {
                        Ways::One => one_way(&x[..len], &y[..len], of_x, of_y),
                        Ways::Both => both_ways(&x[..len], &y[..len], of_x, of_y),
                    };
                    // The low words could underflow where the Stein kernel's pivots could.
                    let cutoff = Summary::of(x).stein_cutoff + Summary::of(y).stein_cutoff;
                    let finite = (value + cutoff).le(zero.splat(f64::MAX));
                    found = V::select(
                        different & finite & zero.splat(LEAST_VALUE).lt(value),
                        value,
                        found,
                    );
                }
                V::select(values.le(values), values, found).store(&mut out[at..]);
                wanted &= !V::bits(found.le(found));
                all &= wanted == 0;
            }
        }
        Ok(all)
    })
}

#[inline(always)]
fn both_ways<V: Lanes>(x: &[V], y: &[V], of_x: &[V], of_y: &[V]) -> V {
    let mut sum = x[0].splat(0.0);
    let inverses = of_x.as_chunks::<2>().0.iter().zip(of_y.as_chunks::<2>().0);
    for ((&x, &y), (of_x, of_y)) in x.iter().zip(y).zip(inverses) {
        sum = (x - y).mul_add((of_y[0] - of_x[0]) + (of_y[1] - of_x[1]), sum);
    }
    sum * sum.splat(0.5)
}

/// With `z = det X / det Y - 1`, twice the value is `(tr(Y^-1 D) - z) + (z - log(1 + z))`. Both
/// terms are of second order, so only the first needs the extra words.
#[inline(always)]
fn one_way<V: Lanes>(x: &[V], y: &[V], of_x: &[V], of_y: &[V]) -> V {
    let zero = x[0].splat(0.0);
    let mut trace = [zero; 2];
    for ((&x, &y), &inverse) in x.iter().zip(y).zip(of_y.as_chunks::<2>().0) {
        trace = mul_add2(two_sum(x, -y), inverse, trace);
    }
    let (&[x0, x1, x2, x_exponent], &[y0, y1, y2, y_exponent]) =
        (of_x.last_chunk().expect("a determinant"), of_y.last_chunk().expect("a determinant"));
    let shift = -(x_exponent - y_exponent).max(zero.splat(-1e3)).min(zero.splat(1e3)).exp2();
    let gap = normalise(mul_add3([x0, x1, x2], [shift, zero, zero], [y0, y1, y2]));
    let first = mul_add2(two_sum(trace[0], trace[1]), [y0, y1], [gap[0], gap[1]]);
    let inverse = y0.recip();
    let (first, z) = ((first[0] + first[1]) * inverse, -gap[0] * inverse);
    let second = shortfall(z);
    let value = (first + second) * zero.splat(0.5);
    let sound = zero.splat(-0.9).lt(z) & second.le(value * zero.splat(MOST_CANCELLATION));
    V::select(sound, value, zero.splat(f64::NAN))
}

/// `z - log(1 + z)`. Near 0 it is `z s - 2 (atanh s - s)`, with `s = z/(2 + z)`, by its series.
#[inline(always)]
fn shortfall<V: Lanes>(z: V) -> V {
    let s = z / (z.splat(2.0) + z);
    let mut series = z.splat(0.0);
    for k in (1..=10).rev() {
        series = series.mul_add(s * s, z.splat(2.0 / f64::from(2 * k + 1)));
    }
    let (near, small) = (s * (s * s).neg_mul_add(series, z), z.abs().lt(z.splat(0.25)));
    if V::any(!small) { V::select(small, near, z - z.ln_1p()) } else { near }
}

/// The vectors that [`precise`] gives for a batch.
fn precise_len(layout: &Layout) -> usize {
    2 * layout.len() + 4
}

/// A batch's inverses in two words an entry, doubled off the diagonal; then its determinants, as a
/// mantissa of three words and an exponent.
#[inline(always)]
fn precise<V: Lanes>(zero: V, set: &Prepared, batch: usize) -> Result<&[V]> {
    let layout = set.set.layout();
    set.late_cache(zero, batch, precise_len(layout), |out| {
        invert(layout, set.set.batch(zero, batch), out)
    })
}

/// `X = L D L'` in three words, then `W = L^-1` and `X^-1 = W' D^-1 W` in two.
fn invert<V: Lanes>(layout: &Layout, packed: &[V], out: &mut [V]) -> Result<()> {
    let (d, zero) = (layout.d(), packed[0].splat(0.0));
    // `-L` row by row, with `D^-1` on the diagonal; and the current row of `L D`.
    let (mut factor, mut row) = (filled([zero; 3], layout.len())?, filled([zero; 3], d)?);
    // `W` and `D^-1 W`, column by column from the bottom up.
    let mut columns = filled([zero; 2], layout.len())?;
    let mut divided = filled([zero; 2], layout.len())?;
    vectorized!(zero, {
        for ((i, j), &entry) in layout.cells().zip(packed) {
            factor[triangle(i) + j][0] = entry;
        }
        let (mut mantissa, mut exponent) = ([zero.splat(1.0), zero, zero], zero);
        for i in 0..d {
            for j in 0..=i {
                let mut sum = factor[triangle(i) + j];
                for (&u, &l) in row[..j].iter().zip(&factor[triangle(j)..]) {
                    sum = mul_add3(u, l, sum);
                }
                let [a, b, c] = normalise(sum);
                row[j] = [a, b, c];
                factor[triangle(i) + j] = match j < i {
                    true => normalise(mul_add3([-a, -b, -c], factor[triangle(j) + j], [zero; 3])),
                    false => recip3(row[j]),
                };
            }
            let [a, b, c] = normalise(mul_add3(mantissa, row[i], [zero; 3]));
            let scale = (-a.split().1).exp2();
            (mantissa, exponent) = ([a * scale, b * scale, c * scale], exponent + a.split().1);
        }

        for j in 0..d {
            let column = &mut columns[triangle(d - 1 - j)..][..d - j];
            for i in j..d {
                let (factor, mut sum) = (&factor[triangle(i)..][..=i], [zero; 2]);
                for (l, &w) in factor[j..i].iter().zip(column.iter().rev()) {
                    sum = mul_add2([l[0], l[1]], w, sum);
                }
                let w = if i == j { [zero.splat(1.0), zero] } else { two_sum(sum[0], sum[1]) };
                let quotient = mul_add2(w, [factor[i][0], factor[i][1]], [zero; 2]);
                column[d - 1 - i] = w;
                divided[triangle(d - 1 - j) + d - 1 - i] = two_sum(quotient[0], quotient[1]);
            }
        }
        let (inverse, determinant) = out.split_at_mut(2 * layout.len());
        for ((i, j), out) in layout.cells().zip(inverse.as_chunks_mut::<2>().0) {
            let mut sum = [zero; 2];
            let column = &columns[triangle(d - 1 - i)..][..d - i];
            for (&a, &b) in column.iter().zip(&divided[triangle(d - 1 - j)..]) {
                sum = mul_add2(a, b, sum);
            }
            let [high, low] = two_sum(sum[0], sum[1]);
            *out = if i == j { [high, low] } else { [high + high, low + low] };
        }
        determinant.copy_from_slice(&[mantissa[0], mantissa[1], mantissa[2], exponent]);
        Ok(())
    })
}
