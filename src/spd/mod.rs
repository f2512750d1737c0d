//! A set of matrices that is known to be positive definite.

mod diagnose;
mod input;
mod pack;
mod summary;

pub use diagnose::check_symmetric;
#[cfg(feature = "python")]
pub(crate) use diagnose::is_symmetric;
pub(crate) use diagnose::{Kind, check_entries};
pub use input::Input;
pub(crate) use pack::{Packer, packing_cost};
pub(crate) use summary::{SUMMARY_LEN, Summary, max_cutoff};

use std::f64::consts::LN_2;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::error::{Result, require};
use crate::executor::{Executor, Job};
use crate::kernel::{Lanes, Layout, Level, dispatch, gather_lanes};
use crate::memory::{Buffer, filled};
use crate::stack::Stack;

/// A set may meet any other of its size, so its storage cannot depend on how many matrices it has.
const ANY_NUMBER: usize = usize::MAX;

/// Validated matrices, packed for the kernels with their determinants. Holding one proves that
/// every matrix is finite, symmetric up to rounding, and positive definite beyond doubt. A clone
/// shares the matrices.
#[derive(Clone)]
pub struct SpdSet {
    level: Level,
    layout: Arc<Layout>,
    len: usize,
    complex: bool,
    /// For each batch, its entries and then its [`Summary`]. Spare lanes repeat the last matrix.
    records: Arc<Buffer>,
}

/// Whether each matrix is one that [`SpdSet::new`] accepts.
///
/// # Errors
/// Only those that any call may meet: an invalid matrix is no error here.
pub fn is_spd(stack: Stack<'_>, executor: &Executor<'_>) -> Result<Vec<bool>> {
    let set = SpdSet::empty(&stack, ANY_NUMBER, executor)?;
    let (mut valid, width) = (filled(false, stack.len())?, set.level.width());
    let each = packing_cost(stack.size());
    let (job, per_task) = Job::split("validating", stack.len().div_ceil(width), each);
    executor.run(job, valid.chunks_mut(per_task * width).enumerate(), |(task, valid)| {
        dispatch!(set.level, |zero| {
            let mut packer = Packer::new(zero, stack, &set.layout, false)?;
            let mut record = filled(zero, set.record_len())?;
            for (batch, valid) in (task * per_task..).zip(valid.chunks_mut(width)) {
                let invalid = packer.pack_batch(batch * width, &mut record)?;
                for (lane, valid) in valid.iter_mut().enumerate() {
                    *valid = invalid >> lane & 1 == 0;
                }
            }
        });
        Ok(())
    })?;
    Ok(valid)
}

/// Fails as [`SpdSet::new`] would, but keeps no packed copy.
pub(crate) fn check_definite(stack: Stack<'_>, executor: &Executor<'_>) -> Result<()> {
    let first = is_spd(stack, executor)?.iter().position(|&valid| !valid);
    first.map_or(Ok(()), |index| Err(diagnose::diagnose(&stack, Kind::Covariance, index)))
}

impl fmt::Debug for SpdSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("SpdSet").field("len", &self.len).field("channels", &self.channels()))
            .field("complex", &self.complex)
            .finish_non_exhaustive()
    }
}

impl SpdSet {
    /// Validates and packs a stack.
    ///
    /// # Errors
    /// Names the first matrix that is not positive definite.
    pub fn new(stack: Stack<'_>, executor: &Executor<'_>) -> Result<Self> {
        Self::validated(stack, true, executor)
    }

    /// The same; without `summaries`, for a caller that will not read them.
    pub(crate) fn validated(
        stack: Stack<'_>,
        summaries: bool,
        executor: &Executor<'_>,
    ) -> Result<Self> {
        let set = Self::empty(&stack, ANY_NUMBER, executor)?;
        let each = packing_cost(stack.size());
        set.written(stack.len(), ("validating", each), executor, &|first, out| {
            dispatch!(set.level, |zero| {
                Packer::new(zero, stack, &set.layout, summaries)?.pack(first, zero.view_mut(out))
            })
        })
    }

    /// A copy of the matrices at `rows`, in that order. Nothing is factorised again.
    ///
    /// # Errors
    /// If a row is out of range.
    pub fn subset(&self, rows: &[usize], executor: &Executor<'_>) -> Result<Self> {
        let len = self.len;
        require!(rows.iter().all(|&row| row < len), "the rows must be under {len}");
        let each = (self.record_len() * self.level.width()) as f64;
        self.written(rows.len(), ("copying", each), executor, &|first, out| {
            dispatch!(self.level, |zero| self.gather(zero, &rows[first..], out));
            Ok(())
        })
    }

    /// Each matrix plus `offset`, which is one positive semidefinite matrix.
    ///
    /// # Errors
    /// If `offset` differs from the matrices in size or kind, or a sum is not positive definite.
    pub fn shifted(&self, offset: Stack<'_>, executor: &Executor<'_>) -> Result<Self> {
        Input::Set(self).check_offset(offset, executor)?;
        let (width, each) = (self.level.width(), packing_cost(offset.size()));
        self.written(self.len, ("factorising", each), executor, &|first, out| {
            dispatch!(self.level, |zero| {
                let records = self.batches(zero, first / width..self.batch_count());
                Packer::new(zero, offset, &self.layout, true)?.add_to(records, zero.view_mut(out))
            })
        })
    }

    /// A set like this one, of `len` matrices. `write` fills some records, given the position of
    /// their first matrix, and takes `each` nanoseconds a batch.
    fn written(
        &self,
        len: usize,
        (stage, each): (&'static str, f64),
        executor: &Executor<'_>,
        write: &(dyn Fn(usize, &mut [f64]) -> Result<()> + Sync),
    ) -> Result<Self> {
        let (mut set, width) = (self.like(len)?, self.level.width());
        let record = set.record_len() * width;
        let (job, per_task) =
            Job::filling(stage, set.batch_count(), each, record * size_of::<f64>());
        let tasks = set.records_mut().chunks_mut(per_task * record).enumerate();
        executor.run(job, tasks, |(task, out)| write(task * per_task * width, out))?;
        Ok(set)
    }

    fn records_mut(&mut self) -> &mut [f64] {
        Arc::get_mut(&mut self.records).expect("a set is written before it is shared")
    }

    /// No matrices yet, with the level and layout that suit a call on `count` like a stack's.
    pub(crate) fn empty(stack: &Stack<'_>, count: usize, executor: &Executor<'_>) -> Result<Self> {
        let complex = stack.is_complex();
        let level = executor.level().for_matrices(stack.size(), complex, count);
        let layout = Layout::shared(stack.size(), complex, level)?;
        Ok(Self { level, layout, len: 0, complex, records: Buffer::zeroed(0)?.into() })
    }

    /// A set like this one, with room for `len` matrices that the caller must write.
    pub(crate) fn like(&self, len: usize) -> Result<Self> {
        let records = Buffer::zeroed(len.next_multiple_of(self.level.width()) * self.record_len())?;
        Ok(Self { layout: self.layout.clone(), len, records: records.into(), ..*self })
    }

    /// Replaces the matrices by a range of the packer's stack, no more than there is room for. The
    /// range must be whole batches, or reach the stack's end.
    pub(crate) fn refill<V: Lanes>(
        &mut self,
        zero: V,
        packer: &mut Packer<'_, V>,
        range: Range<usize>,
    ) -> Result<()> {
        self.len = range.len();
        let used = self.len.div_ceil(V::WIDTH) * self.record_len();
        packer.pack(range.start, &mut zero.view_mut(self.records_mut())[..used])
    }

    /// Replaces the matrices by some of another set's, no more than there is room for.
    pub(crate) fn choose<V: Lanes>(&mut self, zero: V, from: &Self, indices: &[usize]) {
        self.len = indices.len();
        from.gather(zero, indices, self.records_mut());
    }

    /// Writes the records of the matrices at `indices`, as many as `out` has room for.
    fn gather<V: Lanes>(&self, zero: V, indices: &[usize], out: &mut [f64]) {
        let records = zero.view_mut(out).chunks_exact_mut(self.record_len());
        for (out, indices) in records.zip(indices.chunks(V::WIDTH)) {
            gather_lanes(|batch| self.batch(zero, batch), indices, out);
        }
    }

    /// The number of matrices.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no matrices.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number of rows in each matrix.
    pub fn channels(&self) -> usize {
        self.layout.d() >> usize::from(self.complex)
    }

    /// Whether the matrices are complex.
    pub fn is_complex(&self) -> bool {
        self.complex
    }

    pub(crate) fn level(&self) -> Level {
        self.level
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn batch_count(&self) -> usize {
        self.len.div_ceil(self.level.width())
    }

    /// The number of entries and summary of one matrix.
    #[inline(always)]
    pub(crate) fn record_len(&self) -> usize {
        self.layout.len() + SUMMARY_LEN
    }

    /// The records of a range of batches.
    #[inline(always)]
    pub(crate) fn batches<V: Lanes>(&self, zero: V, batches: Range<usize>) -> &[V] {
        let len = self.record_len();
        &zero.view(&self.records)[batches.start * len..batches.end * len]
    }

    #[inline(always)]
    pub(crate) fn batch<V: Lanes>(&self, zero: V, batch: usize) -> &[V] {
        self.batches(zero, batch..batch + 1)
    }

    /// The numbers of one matrix's record, whatever the lanes of the caller.
    pub(crate) fn record(&self, index: usize) -> impl Fn(usize) -> f64 {
        let width = self.level.width();
        let numbers = &self.records[index / width * self.record_len() * width + index % width..];
        move |at| numbers[at * width]
    }

    pub(crate) fn summary(&self, index: usize) -> Summary<f64> {
        let (record, start) = (self.record(index), self.layout.len());
        Summary::of(&std::array::from_fn::<_, SUMMARY_LEN, _>(|at| record(start + at)))
    }

    /// The natural logarithm of a (real or embedded) matrix's determinant.
    pub(crate) fn log_determinant(&self, index: usize) -> f64 {
        let summary = self.summary(index);
        -2.0 * summary.scale.ln() - (2.0 * summary.exponent + self.layout.d() as f64) * LN_2
    }
}
