//! A set of matrices that is known to be positive definite.

mod diagnose;
mod pack;

pub(crate) use diagnose::ASYMMETRY;
pub use diagnose::check_symmetric;
pub(crate) use pack::pack;

use std::f64::consts::LN_2;
use std::ops::Range;

use crate::error::Result;
use crate::executor::{Executor, Job};
use crate::kernel::{Lanes, Layout, Level, Square, dispatch, vectorized};
use crate::memory::Buffer;
use crate::stack::Stack;

/// The most lanes that any level has.
pub(crate) const MAX_WIDTH: usize = 8;

/// Validated matrices, packed for the kernels with their determinants. Holding one proves that
/// every matrix is finite, symmetric up to rounding, and positive definite beyond doubt.
pub struct SpdSet {
    level: Level,
    layout: Layout,
    len: usize,
    complex: bool,
    /// For each batch, its entries and then its [`Summary`]. Spare lanes repeat the last matrix.
    records: Buffer,
}

/// What is cached about a matrix.
#[derive(Clone, Copy)]
pub(crate) struct Summary<T> {
    /// `scale 2^exponent` is `det(2X)^(-1/2)`.
    pub scale: T,
    pub exponent: T,
    /// This matrix's share of the Stein divergence below which the plain formula keeps too few
    /// digits, before [`max_cutoff`] caps it.
    pub cutoff: T,
    /// The capped share, or infinity if the plain kernel's pivots could overflow.
    pub stein_cutoff: T,
}

pub(crate) const SUMMARY_LEN: usize = 4;

/// Above this Stein divergence, recomputing a pair gains nothing: the plain formula's error is then
/// no larger than what rounding the matrices' entries would cause.
pub(crate) fn max_cutoff(d: usize) -> f64 {
    (d as f64 / 16.0).max(1.0)
}

impl<T: Copy> Summary<T> {
    /// Reads the end of a record.
    #[inline(always)]
    pub fn of(record: &[T]) -> Self {
        let &[scale, exponent, cutoff, stein_cutoff] = record.last_chunk().expect("a whole record");
        Self { scale, exponent, cutoff, stein_cutoff }
    }
}

impl SpdSet {
    /// Validates and packs a stack. The error names the first matrix that fails.
    pub fn new(stack: Stack<'_>, executor: &Executor<'_>) -> Result<Self> {
        let (level, d) = (executor.level(), stack.size());
        let (layout, width) = (Layout::new(d)?, level.width());
        let (batches, record) = (stack.len().div_ceil(width), (layout.len() + SUMMARY_LEN) * width);
        let mut records = Buffer::zeroed(batches * record)?;
        let each = 50.0 + 4.0 * (d * d) as f64 + 0.07 * (d as f64).powi(3);
        let (job, per_task) = Job::filling("validating", batches, each, record * size_of::<f64>());
        let tasks = records.chunks_mut(per_task * record).enumerate();
        executor.run(job, tasks, |(task, out)| {
            let first = task * per_task * width;
            dispatch!(level, |zero| pack::pack(zero, &stack, &layout, first, out))
        })?;
        Ok(Self { level, layout, len: stack.len(), complex: stack.is_complex(), records })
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

    /// One matrix's record.
    pub(crate) fn record(&self, index: usize) -> impl Iterator<Item = f64> {
        let width = self.level.width();
        let len = self.record_len() * width;
        let batch = &self.records[index / width * len..][..len];
        let lane = index % width;
        batch.chunks_exact(width).map(move |vector| vector[lane])
    }

    pub(crate) fn summary(&self, index: usize) -> Summary<f64> {
        let width = self.level.width();
        let end = (index / width + 1) * self.record_len() * width + index % width;
        Summary::of(&[4, 3, 2, 1].map(|back| self.records[end - back * width]))
    }

    /// The natural logarithm of a (real or embedded) matrix's determinant.
    pub(crate) fn log_determinant(&self, index: usize) -> f64 {
        let summary = self.summary(index);
        -2.0 * summary.scale.ln() - (2.0 * summary.exponent + self.layout.d() as f64) * LN_2
    }

    /// Whether a matrix here equals one of another set.
    pub(crate) fn same(&self, index: usize, other: &Self, other_index: usize) -> bool {
        let len = self.layout.len();
        (self.record(index).take(len)).eq(other.record(other_index).take(len))
    }
}

/// The Cholesky factor of `S X S`, for powers of two `S` that bring the diagonal near 1. Those
/// change no digit, and keep the arithmetic in range whatever the channels' units.
pub(crate) struct BalancedFactor<V> {
    pub factor: Square<V>,
    /// The exponents of `S`.
    pub exponents: Vec<V>,
    /// `S`.
    pub scales: Vec<V>,
}

impl<V: Lanes> BalancedFactor<V> {
    pub fn new(zero: V, d: usize) -> Result<Self> {
        Ok(Self { factor: Square::new(zero, d)?, exponents: vec![zero; d], scales: vec![zero; d] })
    }

    pub fn compute(&mut self, layout: &Layout, packed: &[V]) {
        vectorized!(packed[0], {
            for i in 0..layout.d() {
                self.exponents[i] = packed[layout.diagonal(i)].balancing_exponent();
                self.scales[i] = self.exponents[i].exp2();
            }
            for ((i, j), &entry) in layout.cells().zip(packed) {
                self.factor[(j, i)] = entry * self.scales[i] * self.scales[j];
            }
            self.factor.cholesky();
        })
    }

    /// Entry `(i, j)`, with `i >= j`, of the lower Cholesky factor of `X` itself.
    #[inline(always)]
    pub fn lower(&self, i: usize, j: usize) -> V {
        self.factor[(j, i)] * (-self.exponents[i]).exp2()
    }
}
