//! One value for each pair of a list.
//!
//! The pairs go through two small sets, lane with lane, a few batches at a time. Nothing is read
//! twice, so the sets are refilled in place and stay in cache.

use std::ops::Range;

use crate::divergence::{Metric, Pairs, Prepared, Selection};
use crate::error::{Result, require};
use crate::executor::{Executor, Job, Pool};
use crate::kernel::{Lanes, dispatch};
use crate::memory::filled;
use crate::spd::{Packer, SpdSet, packing_cost};
use crate::stack::Stack;

/// The size of each small set: enough batches to repay a kernel's set-up (`cargo bench -- paired`).
const SET_BYTES: usize = 64 << 10;

/// Writes the value of `x[k]` and `y[k]` to `out[k]`.
///
/// Each matrix is validated as it is reached, so no packed copy of either stack is held.
///
/// # Errors
/// If the sizes do not match, or a matrix of either stack is invalid: the error gives its `k`.
pub fn paired_stacks(
    x: Stack<'_>,
    y: Stack<'_>,
    metric: Metric,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let n = out.len();
    require!(x.len() == n && y.len() == n, "both stacks must hold a matrix for each of {n} values");
    let (rows, columns) = (SpdSet::empty(&x, n, executor)?, SpdSet::empty(&y, n, executor)?);
    let caching = metric.properties().cache.map_or(0.0, |cache| cache.cost(x.size()));
    let preparing = packing_cost(x.size()) + caching;
    let (rows, columns) =
        (Prepared::unfilled(rows, metric, true)?, Prepared::unfilled(columns, metric, false)?);
    let pairs = Pairs::new(&rows, &columns)?;
    dispatch!(rows.set().level(), |zero| {
        let layout = pairs.layout();
        let packer = |stack| Packer::new(zero, stack, layout, metric.properties().reads_summaries);
        let packers = || Ok([packer(x)?, packer(y)?]);
        stream(zero, pairs, 2.0 * preparing, out, executor, packers, |packers, range, [x, y]| {
            x.refill(zero, &mut packers[0], range.clone())?;
            y.refill(zero, &mut packers[1], range)
        })
    })
}

/// Writes the value of `x[i]` and `y[j]` to `out[k]`, where `(i, j)` is `choose(k)`.
///
/// # Errors
/// If the sets differ in metric or matrix size, or a pair is out of range.
pub fn paired(
    x: &Prepared,
    y: &Prepared,
    choose: impl Fn(usize) -> (usize, usize) + Sync,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let pairs = Pairs::new(x, y)?;
    let copying = 50.0 + 8.0 * pairs.layout().len() as f64;
    dispatch!(x.set().level(), |zero| {
        let lists = || Ok((Vec::new(), Vec::new()));
        stream(zero, pairs, copying, out, executor, lists, |(rows, columns), range, sets| {
            rows.clear();
            columns.clear();
            for (i, j) in range.map(&choose) {
                require!(i < x.len() && j < y.len(), "there is no pair ({i}, {j})");
                rows.push(i);
                columns.push(j);
            }
            sets[0].choose(zero, x, rows);
            sets[1].choose(zero, y, columns);
            Ok(())
        })
    })
}

/// Compares two sets like those of `pairs` each time that `fill` has put a range of the pairs in
/// them, which takes `filling` nanoseconds a batch. `state` makes a thread's scratch for `fill`.
fn stream<V: Lanes, S: Send>(
    _: V,
    pairs: Pairs<'_>,
    filling: f64,
    out: &mut [f64],
    executor: &Executor<'_>,
    state: impl Fn() -> Result<S> + Sync,
    fill: impl Fn(&mut S, Range<usize>, &mut [Prepared; 2]) -> Result<()> + Sync,
) -> Result<()> {
    let batches = out.len().div_ceil(V::WIDTH);
    let each = filling + pairs.cost() * V::WIDTH as f64;
    let (mut job, per_task) = Job::split("divergences", batches, each);
    let per_set = Matched::batches(pairs, per_task).min(batches.max(1));
    let per_task = per_task.next_multiple_of(per_set);
    job.tasks = batches.div_ceil(per_task);
    let (per_set, per_task) = (per_set * V::WIDTH, per_task * V::WIDTH);

    let pool = Pool::new();
    let new = || Ok((Matched::new(pairs, per_set)?, state()?));
    executor.run(job, out.chunks_mut(per_task).enumerate(), |(task, out)| {
        pool.lend(new, |(matched, state)| {
            for (first, out) in (task * per_task..).step_by(per_set).zip(out.chunks_mut(per_set)) {
                fill(state, first..first + out.len(), &mut matched.sets)?;
                out.copy_from_slice(matched.compute()?);
            }
            Ok(())
        })
    })
}

/// The two small sets, and room for their values.
pub(super) struct Matched {
    pub sets: [Prepared; 2],
    values: Vec<f64>,
}

impl Matched {
    /// The batches that each set should have room for: about `most` at the most.
    pub fn batches(pairs: Pairs<'_>, most: usize) -> usize {
        // The metrics that cache something find eigenvalues two batches at a time. That speeds the d²
        // steps of the QR sweeps, which count for little in a large matrix.
        let twice = pairs.metric().properties().cache.is_some() && pairs.layout().d() < 128;
        let set = pairs.rows.set();
        let fitting = SET_BYTES / (set.record_len() * set.level().width() * size_of::<f64>());
        fitting.min(most).max(1).next_multiple_of(1 + usize::from(twice))
    }

    /// Sets like those of `pairs`, with room for `len` matrices.
    pub fn new(pairs: Pairs<'_>, len: usize) -> Result<Self> {
        let values = filled(0.0, Selection::Matched { len }.output_len())?;
        Ok(Self { sets: [pairs.rows.like(len)?, pairs.columns.like(len)?], values })
    }

    /// The value of each pair that the sets now hold.
    pub fn compute(&mut self) -> Result<&[f64]> {
        let ([x, y], len) = (&self.sets, self.sets[0].len());
        Pairs::new(x, y)?.compute(Selection::Matched { len }, &mut self.values)?;
        Ok(&self.values[..len])
    }
}
