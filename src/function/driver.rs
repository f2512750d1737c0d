//! Runs a function of a batch over a whole stack, with threads, progress and cancellation.
//!
//! Each batch is validated, transformed and written while it is in cache, so no copy of the stack
//! is made.

use std::ops::Range;

use nalgebra::DMatrix;

use super::streams::{Sink, Source};
use super::workspace::{Pooled, Workspace};
use crate::error::{Result, require};
use crate::executor::{Executor, Job, Pool};
use crate::kernel::{Lanes, vectorized};
use crate::memory::filled;
use crate::stack::Stack;

/// A function of the batch at some position.
pub(crate) type OfBatch<'a, V> =
    &'a (dyn for<'w> Fn(&'w Workspace<V>, usize) -> Result<Pooled<'w, V>> + Sync);

/// Rough nanoseconds for a batch, over `(d + 8)³`. They only size tasks and decide on threads.
#[derive(Clone, Copy)]
pub(crate) struct Cost(f64);

impl Cost {
    /// A pass over the entries.
    pub const ENTRIES: Self = Self(0.02);
    /// A few products or factorisations.
    pub const PRODUCTS: Self = Self(0.2);
    /// A logarithm, power or exponential.
    pub const SPECTRAL: Self = Self(1.5);

    /// Nanoseconds for a batch of matrices of `size` rows.
    pub fn of_batch(self, size: usize) -> f64 {
        self.0 * (size as f64 + 8.0).powi(3)
    }
}

/// A function of the batch at some position, of each of `N` sources.
type Map<'a, V, const N: usize> = &'a (
        dyn for<'w> Fn(&'w Workspace<V>, usize, [Pooled<'w, V>; N]) -> Result<Pooled<'w, V>> + Sync
    );
/// The same, but it writes its results itself.
type Write<'a, V, const N: usize> = &'a (
        dyn for<'w> Fn(&'w Workspace<V>, usize, [Pooled<'w, V>; N], &mut [f64]) -> Result<()> + Sync
    );

/// Jobs on `len` matrices of `size` rows.
pub(crate) struct Driver<'a, V> {
    pub zero: V,
    pub executor: &'a Executor<'a>,
    pub stage: &'static str,
    pub len: usize,
    pub size: usize,
    pub cost: Cost,
    pub workspaces: Pool<Workspace<V>>,
}

impl<'a, V: Lanes> Driver<'a, V> {
    /// For jobs on each matrix of a stack.
    pub fn over(zero: V, stack: &Stack<'_>, cost: Cost, executor: &'a Executor<'a>) -> Self {
        let (len, size, workspaces) = (stack.len(), stack.size(), Pool::new());
        Self { zero, executor, stage: "transforming", len, size, cost, workspaces }
    }

    /// Writes the function of every batch.
    pub fn map<const N: usize>(
        &self,
        sources: [&Source<'_>; N],
        sink: Sink,
        out: &mut [f64],
        function: Map<'_, V, N>,
    ) -> Result<()> {
        self.write(sources, sink.stride(), out, &|work, batch, inputs, out| {
            sink.write(&*function(work, batch, inputs)?, batch, out)
        })
    }

    /// Calls `function` for every batch, with `stride` floats of `out` for each of its matrices.
    pub fn write<const N: usize>(
        &self,
        sources: [&Source<'_>; N],
        stride: usize,
        out: &mut [f64],
        function: Write<'_, V, N>,
    ) -> Result<()> {
        let wanted = self.len * stride;
        require!(out.len() == wanted, "the result has {wanted} numbers, not {}", out.len());
        let ((job, tasks), zero, workspaces) = (self.tasks(), self.zero, &self.workspaces);
        let parts = out.chunks_mut(self.per_task() * V::WIDTH * stride);
        let (pool, new) = (Pool::new(), || all(sources.map(|source| source.reader(zero))));
        self.executor.run(job, tasks.zip(parts), |(batches, out)| {
            pool.lend(new, |readers| {
                lend(workspaces, zero, |work| {
                    batches.zip(out.chunks_mut(V::WIDTH * stride)).try_for_each(|(batch, out)| {
                        let inputs =
                            all(readers.each_mut().map(|reader| reader.read(work, batch)))?;
                        function(work, batch, inputs, out)
                    })
                })
            })
        })
    }

    /// The weighted sum of the function's values; of their upper triangles, mirrored, if they are
    /// `symmetric`. The weights fill whole batches.
    pub fn sum(
        &self,
        weights: &[f64],
        symmetric: bool,
        function: OfBatch<'_, V>,
    ) -> Result<DMatrix<f64>> {
        let ((job, tasks), zero, d) = (self.tasks(), self.zero, self.size);
        let rows = move |j: usize| if symmetric { j + 1 } else { d };
        let workspaces = &self.workspaces;
        let task = |batches: Range<usize>| {
            lend(workspaces, zero, |work| {
                let mut sums = work.take((d, d))?;
                let mut part = filled(0.0, d * d)?;
                vectorized!(zero, {
                    sums.clear();
                    for batch in batches {
                        let weights = zero.load(&weights[batch * V::WIDTH..]);
                        sums.add_scaled(&*function(work, batch)?, weights, symmetric);
                    }
                    for (j, column) in part.chunks_exact_mut(d).enumerate() {
                        for (i, entry) in column[..rows(j)].iter_mut().enumerate() {
                            *entry = sums[(i, j)].total();
                        }
                    }
                    Ok(DMatrix::from_vec(d, d, part))
                })
            })
        };
        let mut total = DMatrix::from_vec(d, d, filled(0.0, d * d)?);
        self.executor.fold(job, tasks, task, |part| total += part)?;
        if symmetric {
            total.fill_lower_triangle_with_upper_triangle();
        }
        Ok(total)
    }

    /// Does the work of one batch, so that it too can be cancelled.
    pub fn once<T: Send>(&self, function: impl Fn(&Workspace<V>) -> Result<T> + Sync) -> Result<T> {
        let job = Job { stage: self.stage, tasks: 1, cost: self.batch_cost() };
        let (zero, workspaces, mut result) = (self.zero, &self.workspaces, None);
        let task = |()| lend(workspaces, zero, &function);
        self.executor.fold(job, std::iter::once(()), task, |value| result = Some(value))?;
        Ok(result.expect("the one task has run"))
    }

    fn batch_cost(&self) -> f64 {
        self.cost.of_batch(self.size)
    }

    /// A task's partial sum is new memory, so it takes several batches where that
    /// leaves enough tasks to share.
    fn per_task(&self) -> usize {
        let batches = self.len.div_ceil(V::WIDTH);
        Job::split(self.stage, batches, self.batch_cost()).1.max((batches / 4).min(8))
    }

    fn tasks(&self) -> (Job, impl Iterator<Item = Range<usize>> + Send + use<V>) {
        let (batches, per_task) = (self.len.div_ceil(V::WIDTH), self.per_task());
        let cost = batches as f64 * self.batch_cost();
        let job = Job { stage: self.stage, tasks: batches.div_ceil(per_task), cost };
        (job, (0..batches).step_by(per_task).map(move |at| at..batches.min(at + per_task)))
    }
}

fn lend<V: Lanes, T>(
    pool: &Pool<Workspace<V>>,
    zero: V,
    task: impl FnOnce(&Workspace<V>) -> Result<T>,
) -> Result<T> {
    pool.lend(|| Ok(Workspace::new(zero)), |work| task(work))
}

/// Every value, or the first error.
fn all<T, const N: usize>(results: [Result<T>; N]) -> Result<[T; N]> {
    match results.iter().find_map(|result| result.as_ref().err()) {
        Some(error) => Err(error.clone()),
        None => Ok(results.map(|result| result.expect("no error is left"))),
    }
}
