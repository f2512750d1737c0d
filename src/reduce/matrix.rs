//! Keeps every value.

use std::sync::Mutex;

use super::few::FewReferences;
use super::walk::{STRIP, Strip, Walk};
use crate::divergence::{Block, Prepared};
use crate::error::{Result, require};
use crate::executor::{Executor, lock};

/// Writes the value of query `i` and reference `j` to `out[i * references.len() + j]`.
///
/// Without queries the result has an exact zero diagonal and, if the metric is symmetric, is
/// exactly symmetric.
///
/// # Errors
/// If the sets differ in metric or matrix size, or `out` has the wrong length.
pub fn pairwise(
    queries: Option<&Prepared>,
    references: &Prepared,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let walk = Walk::new(queries, references, 1)?;
    let (n, m) = (walk.pairs.rows.len(), references.len());
    require!(n.checked_mul(m) == Some(out.len()), "the output must hold {n} x {m} values");
    if out.is_empty() {
        return Ok(());
    }
    if let Some(few) = FewReferences::plan(queries, references)? {
        return few.run(out.chunks_mut(few.per_task * m), executor, |strip, out, first| {
            for j in 0..m {
                for (out, &value) in out[first * m..].chunks_exact_mut(m).zip(strip.row(j)) {
                    out[j] = value;
                }
            }
            Ok(())
        });
    }
    out[0] = 0.0;
    let bands: Vec<_> = out.chunks_mut(STRIP * m).map(Mutex::new).collect();
    executor.run(walk.job(), walk.blocks(), |block| {
        walk.strips(&block, |strip| {
            write(strip, &mut lock(&bands[strip.block.rows.start / STRIP]), m);
            if walk.lower {
                mirror(strip, &bands, m);
            }
        })
    })
}

fn write(strip: &Strip<'_>, band: &mut [f64], m: usize) {
    for row in strip.block.rows.clone() {
        let (values, out) = (strip.row(row), &mut band[row % STRIP * m..][..m]);
        out[strip.block.columns.start..][..values.len()].copy_from_slice(values);
        if strip.block.lower && strip.block.columns.start == 0 {
            out[row] = 0.0;
        }
    }
}

/// Writes a strip from below the diagonal to its place above.
fn mirror(strip: &Strip<'_>, bands: &[Mutex<&mut [f64]>], m: usize) {
    let (Block { rows, columns, .. }, stride) = (strip.block, strip.block.stride());
    let end = columns.end.min(rows.end - 1);
    for left in (columns.start..end).step_by(STRIP) {
        let mut band = lock(&bands[left / STRIP]);
        for (column, out) in (left..end).zip(band.chunks_exact_mut(m)) {
            let top = rows.start.max(column + 1);
            let values = strip.values[(top - rows.start) * stride..].chunks_exact(stride);
            for (out, values) in out[top..rows.end].iter_mut().zip(values) {
                *out = values[column - columns.start];
            }
        }
    }
}
