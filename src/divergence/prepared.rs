//! A validated set, with what its metric caches for each matrix.

use std::fmt;
use std::ops::Range;

use super::metric::Metric;
use crate::error::Result;
use crate::executor::{Executor, Job};
use crate::kernel::{Lanes, dispatch, gather_lanes};
use crate::memory::Buffer;
use crate::spd::{Input, Packer, SpdSet, Summary};

/// A validated set, with what its metric computes once for each matrix. Build it once to compare
/// it with many others.
///
/// ```
/// use spdiv::{Executor, Metric, Prepared, Stack};
///
/// // The identity, and four times the identity.
/// let entries = [1.0, 0.0, 0.0, 1.0, 4.0, 0.0, 0.0, 4.0];
/// let executor = Executor::default();
/// let set = Prepared::new(Stack::real(&entries[..], 2)?, Metric::Stein, &executor)?;
///
/// let mut values = [0.0; 4];
/// spdiv::pairwise(None, &set, &mut values, &executor)?;
/// assert!((values[1] - 2.0 * 1.25f64.ln()).abs() < 1e-15);
/// # Ok::<(), spdiv::Error>(())
/// ```
pub struct Prepared {
    pub(super) set: SpdSet,
    pub(super) metric: Metric,
    /// [`Prepared::cache_len`] vectors for each batch.
    cache: Buffer,
    /// The length of a packed triangle, or 0 if the metric caches nothing.
    cache_len: usize,
    /// Whether the set may only be the metric's first argument, for which it may cache less.
    pub(super) only_queries: bool,
}

/// One matrix in each lane.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a, V> {
    /// The packed entries, and then their [`Summary`].
    pub record: &'a [V],
    pub cache: &'a [V],
    /// Whether a visitor was given these same matrices the time before.
    pub repeated: bool,
}

impl<V: Lanes> Batch<'_, V> {
    #[inline(always)]
    pub fn summary(&self) -> Summary<V> {
        Summary::of(self.record)
    }
}

impl Prepared {
    /// Prepares a [`Stack`](crate::Stack), which it validates, or an [`SpdSet`], which it shares.
    ///
    /// # Errors
    /// If a matrix is not positive definite.
    pub fn new<'a>(
        matrices: impl Into<Input<'a>>,
        metric: Metric,
        executor: &Executor<'_>,
    ) -> Result<Self> {
        Self::for_role(matrices.into(), metric, true, false, executor)
    }

    /// The same. Unless it is `averaged`, a stack gets only the summaries that the metric reads.
    /// With `only_queries`, the set will never be the references.
    pub(crate) fn for_role(
        matrices: Input<'_>,
        metric: Metric,
        averaged: bool,
        only_queries: bool,
        executor: &Executor<'_>,
    ) -> Result<Self> {
        let summaries = averaged || metric.properties().reads_summaries;
        let set = match matrices {
            Input::Stack(stack) => SpdSet::validated(stack, summaries, executor)?,
            Input::Set(set) => set.clone(),
        };
        let mut prepared = Self::unfilled(set, metric, only_queries)?;
        let Self { set, cache, cache_len, .. } = &mut prepared;
        if let Some(kind) = metric.properties().cache.filter(|_| *cache_len > 0) {
            let each = kind.cost(set.layout().d());
            let (job, per_task) = Job::split("factorising", set.batch_count(), each);
            let tasks = cache.chunks_mut(per_task * *cache_len * set.level().width()).enumerate();
            executor.run(job, tasks, |(task, out)| {
                dispatch!(set.level(), |zero| kind.fill(zero, set, task * per_task, out))
            })?;
        }
        Ok(prepared)
    }

    /// A set with room for its cache.
    pub(crate) fn unfilled(set: SpdSet, metric: Metric, only_queries: bool) -> Result<Self> {
        let properties = metric.properties();
        let cached = properties.cache.is_some() && (properties.caches_queries || !only_queries);
        let cache_len = if cached { set.layout().len() } else { 0 };
        let cache = Buffer::zeroed(set.batch_count() * cache_len * set.level().width())?;
        Ok(Self { set, metric, cache, cache_len, only_queries })
    }

    /// Replaces the matrices by a range of the packer's stack, no more than there is room for.
    pub(crate) fn refill<V: Lanes>(
        &mut self,
        zero: V,
        packer: &mut Packer<'_, V>,
        range: Range<usize>,
    ) -> Result<()> {
        self.set.refill(zero, packer, range)?;
        let len = self.set.batch_count() * self.cache_len * V::WIDTH;
        let kind = self.metric.properties().cache.filter(|_| len > 0);
        kind.map_or(Ok(()), |kind| kind.fill(zero, &self.set, 0, &mut self.cache[..len]))
    }

    /// Replaces the matrices by some of another set's, no more than there is room for.
    pub(crate) fn choose<V: Lanes>(&mut self, zero: V, from: &Self, indices: &[usize]) {
        self.set.choose(zero, &from.set, indices);
        if self.cache_len > 0 {
            let caches = zero.view_mut(&mut self.cache).chunks_exact_mut(self.cache_len);
            for (out, indices) in caches.zip(indices.chunks(V::WIDTH)) {
                gather_lanes(|batch| from.cache(zero, batch), indices, out);
            }
        }
    }

    /// The matrices.
    pub fn set(&self) -> &SpdSet {
        &self.set
    }

    /// The metric that the set was prepared for.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// The number of matrices.
    pub fn len(&self) -> usize {
        self.set.len()
    }

    /// Whether there are no matrices.
    pub fn is_empty(&self) -> bool {
        self.set.is_empty()
    }

    /// An unfilled set like this one, with room for `len` matrices.
    pub(crate) fn like(&self, len: usize) -> Result<Self> {
        Self::unfilled(self.set.like(len)?, self.metric, self.only_queries)
    }

    /// What the metric has cached for a batch.
    #[inline(always)]
    pub(super) fn cache<V: Lanes>(&self, zero: V, batch: usize) -> &[V] {
        &zero.view(&self.cache)[batch * self.cache_len..][..self.cache_len]
    }

    #[inline(always)]
    pub(super) fn batch<V: Lanes>(&self, zero: V, batch: usize) -> Batch<'_, V> {
        let record = self.set.batch(zero, batch);
        Batch { record, cache: self.cache(zero, batch), repeated: false }
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Prepared");
        fields.field("set", &self.set).field("metric", &self.metric).finish_non_exhaustive()
    }
}
