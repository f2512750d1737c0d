//! Runs a function of a batch over a whole stack, with threads, progress and cancellation.
//!
//! The function reads its own batch from a [`Source`](super::Source), so each batch is validated,
//! transformed and written while it is in cache, and no copy of the stack is made.

use std::ops::Range;

use nalgebra::DMatrix;

use super::streams::Sink;
use super::workspace::{Pooled, Workspace};
use crate::error::{Result, require};
use crate::executor::{Executor, Job};
use crate::kernel::{Lanes, vectorized};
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
}

/// A job on `len` matrices of `size` rows.
#[derive(Clone, Copy)]
pub(crate) struct Driver<'a, V> {
    pub zero: V,
    pub executor: &'a Executor<'a>,
    pub stage: &'static str,
    pub len: usize,
    pub size: usize,
    pub cost: Cost,
}

impl<'a, V: Lanes> Driver<'a, V> {
    /// A job on each matrix of a stack.
    pub fn over(zero: V, stack: &Stack<'_>, cost: Cost, executor: &'a Executor<'a>) -> Self {
        Self { zero, executor, stage: "transforming", len: stack.len(), size: stack.size(), cost }
    }

    /// Writes the function of every batch.
    pub fn map(&self, sink: Sink, out: &mut [f64], function: OfBatch<'_, V>) -> Result<()> {
        self.write(sink.stride(), out, &|work, batch, out| {
            sink.write(&*function(work, batch)?, batch, out)
        })
    }

    /// Calls `function` for every batch, with `stride` floats of `out` for each of its matrices.
    #[expect(clippy::type_complexity, reason = "a name for the closure would be used once")]
    pub fn write(
        &self,
        stride: usize,
        out: &mut [f64],
        function: &(dyn Fn(&Workspace<V>, usize, &mut [f64]) -> Result<()> + Sync),
    ) -> Result<()> {
        let wanted = self.len * stride;
        require!(out.len() == wanted, "the result has {wanted} numbers, not {}", out.len());
        let ((job, tasks), zero) = (self.tasks(), self.zero);
        let parts = out.chunks_mut(self.per_task() * V::WIDTH * stride);
        self.executor.run(job, tasks.zip(parts), |(batches, out)| {
            let work = Workspace::new(zero);
            let mut parts = batches.zip(out.chunks_mut(V::WIDTH * stride));
            parts.try_for_each(|(batch, out)| function(&work, batch, out))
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
        let task = |batches: Range<usize>| {
            let work = &Workspace::new(zero);
            let mut sums = work.take((d, d))?.keep();
            vectorized!(zero, {
                for batch in batches {
                    let weights = zero.load(&weights[batch * V::WIDTH..]);
                    sums.add_scaled(&*function(work, batch)?, weights, symmetric);
                }
                Ok(sums)
            })
        };
        let mut total = DMatrix::zeros(d, d);
        self.executor.fold(job, tasks, task, |sums| {
            for (i, j) in (0..d).flat_map(|j| (0..rows(j)).map(move |i| (i, j))) {
                total[(i, j)] += sums[(i, j)].lanes().iter().sum::<f64>();
            }
        })?;
        if symmetric {
            total.fill_lower_triangle_with_upper_triangle();
        }
        Ok(total)
    }

    /// Does the work of one batch, so that it too can be cancelled.
    pub fn once<T: Send>(&self, function: impl Fn(&Workspace<V>) -> Result<T> + Sync) -> Result<T> {
        let job = Job { stage: self.stage, tasks: 1, cost: self.batch_cost() };
        let (zero, mut result) = (self.zero, None);
        let task = |()| function(&Workspace::new(zero));
        self.executor.fold(job, std::iter::once(()), task, |value| result = Some(value))?;
        Ok(result.expect("the one task has run"))
    }

    fn batch_cost(&self) -> f64 {
        self.cost.0 * (self.size as f64 + 8.0).powi(3)
    }

    /// Setting up a workspace costs about as much as a batch, so a task takes several batches where
    /// that leaves enough tasks to share.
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
