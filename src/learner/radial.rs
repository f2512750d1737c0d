//! Kernel values, `exp(-width distance)`.

use std::f64::consts::{LN_2, LOG2_E};

use crate::error::{Result, require};
use crate::executor::{Executor, Job};
use crate::kernel::{Lanes, ROUND, dispatch, vectorized};

/// `e^x` for `x <= 0`, with an error under 2e-16. It stays over 1e-150, so that products of two
/// such values do not slow the CPU by underflowing.
#[inline(always)]
pub(super) fn exp<V: Lanes>(x: V) -> V {
    let (x, round) = (x.max(x.splat(-340.0)), x.splat(ROUND));
    let whole = x.mul_add(x.splat(LOG2_E), round) - round;
    // Taylor's series, for a rest of at most ln(2) / 2.
    let (rest, mut sum, mut term) = (whole.neg_mul_add(x.splat(LN_2), x), x.splat(0.0), 1.0);
    (1..=12).for_each(|k| term /= f64::from(k));
    for k in (0..=12).rev() {
        (sum, term) = (sum.mul_add(rest, x.splat(term)), term * f64::from(k));
    }
    sum * whole.round_exp2()
}

/// Writes the kernel of a table of distances, in rows of `columns`. With the squared lengths of its
/// rows and of its columns, the table holds inner products, and the distance is the squared one.
pub(crate) fn radial(
    table: &[f64],
    columns: usize,
    squares: Option<[&[f64]; 2]>,
    width: f64,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let fits = squares.is_none_or(|[a, b]| b.len() == columns && a.len() * columns == out.len());
    require!(columns > 0 && fits, "the lengths do not fit the table");
    let (job, rows) = Job::split("kernel", out.len() / columns, 0.4 * columns as f64);
    let level = executor.level();
    executor.run(job, out.chunks_mut(rows * columns).enumerate(), |(task, out)| {
        dispatch!(vectors level, |zero| vectorized!(zero, {
            for (i, out) in (task * rows..).zip(out.chunks_mut(columns)) {
                let row = out.iter_mut().zip(&table[i * columns..]);
                match squares {
                    Some([a, b]) => row.zip(b).for_each(|((out, x), b)| *out = a[i] + b - 2.0 * x),
                    None => row.for_each(|(out, x)| *out = *x),
                }
            }
            decay(zero, width, out);
        }));
        Ok(())
    })
}

#[inline(always)]
fn decay<V: Lanes>(zero: V, width: f64, values: &mut [f64]) {
    let (mut whole, rate) = (values.chunks_exact_mut(V::WIDTH), zero.splat(-width));
    for part in &mut whole {
        exp(zero.load(part).max(zero) * rate).store(part);
    }
    for value in whole.into_remainder() {
        *value = exp(zero.splat(*value).max(zero) * rate).lanes()[0];
    }
}
