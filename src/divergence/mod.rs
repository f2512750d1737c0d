//! The value of a pair under each metric, a block of pairs at a time.
//!
//! Each metric has a fast formula whose error is absolute, and recomputes the few pairs for which
//! that is not good enough: close ones, and those whose arithmetic would leave the range of floats.

mod inner;
mod kullback;
pub(crate) mod logeuclid;
mod riemann;
mod spectrum;
mod stein;
mod stein_careful;

use std::ops::Range;
use std::str::FromStr;

use crate::error::{Error, Result, require};
use crate::executor::{Executor, Job};
use crate::kernel::{Lanes, dispatch, vectorized};
use crate::memory::Buffer;
use crate::spd::SpdSet;
use crate::stack::Stack;

/// A measure of how far `X` is from `Y`. Below, `t` lists the logarithms of the eigenvalues of
/// `X Y^-1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The Stein divergence `J = log det((X + Y)/2) - log det(X Y)/2`, the sum of `log cosh(t/2)`.
    Stein,
    /// The square root of `J`, which obeys the triangle inequality.
    Logdet,
    /// The affine-invariant distance, the Euclidean norm of `t`.
    Riemann,
    /// The largest `|t|`.
    Thompson,
    /// The Frobenius norm of `log X - log Y`. It alone depends on the channels' units.
    LogEuclid,
    /// `(tr(Y^-1 X) - d + log det Y - log det X)/2`. It alone is asymmetric.
    Kullback,
    /// The sum of [`Metric::Kullback`] both ways.
    KullbackSym,
}

impl Metric {
    /// Every metric.
    pub const ALL: [Self; 7] = [
        Self::Stein,
        Self::Logdet,
        Self::Riemann,
        Self::Thompson,
        Self::LogEuclid,
        Self::Kullback,
        Self::KullbackSym,
    ];

    /// The name that [`FromStr`] reads.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stein => "stein",
            Self::Logdet => "logdet",
            Self::Riemann => "riemann",
            Self::Thompson => "thompson",
            Self::LogEuclid => "logeuclid",
            Self::Kullback => "kullback",
            Self::KullbackSym => "kullback_sym",
        }
    }

    /// Whether swapping the two matrices leaves the value as it is.
    pub fn is_symmetric(self) -> bool {
        self != Self::Kullback
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|metric| metric.name() == name);
        found.ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(", ");
            Error::Argument(format!("unknown metric {name:?}; the metrics are {known}"))
        })
    }
}

/// A validated set, with what its metric computes once for each matrix. Build it once to compare
/// it with many others.
pub struct Prepared {
    set: SpdSet,
    metric: Metric,
    /// A packed triangle for each matrix (a factor, logarithm or inverse); empty for `J`.
    features: Buffer,
}

impl Prepared {
    /// Validates a stack and prepares it.
    pub fn new(stack: Stack<'_>, metric: Metric, executor: &Executor<'_>) -> Result<Self> {
        let set = SpdSet::new(stack, executor)?;
        let cost_per_cube = match metric {
            Metric::Stein | Metric::Logdet => {
                let features = Buffer::zeroed(0)?;
                return Ok(Self { set, metric, features });
            }
            Metric::LogEuclid => 1.5,
            _ => 0.15,
        };
        let (d, level) = (set.layout().d() as f64, set.level());
        let len = set.layout().len() * level.width();
        let mut features = Buffer::zeroed(set.batch_count() * len)?;
        let each = cost_per_cube * (d + 8.0).powi(3);
        let (job, per_task) = Job::split("factorising", set.batch_count(), each);
        let tasks = features.chunks_mut(per_task * len).enumerate();
        executor.run(job, tasks, |(task, out)| {
            dispatch!(level, |zero| {
                let (first, out) = (task * per_task, zero.view_mut(out));
                match metric {
                    Metric::Riemann | Metric::Thompson => riemann::prepare(zero, &set, first, out),
                    Metric::LogEuclid => logeuclid::prepare(zero, &set, first, out),
                    _ => kullback::prepare(zero, &set, first, out),
                }
            })
        })?;
        Ok(Self { set, metric, features })
    }

    /// The matrices.
    pub fn set(&self) -> &SpdSet {
        &self.set
    }

    /// The number of matrices.
    pub fn len(&self) -> usize {
        self.set.len()
    }

    /// Whether there are no matrices.
    pub fn is_empty(&self) -> bool {
        self.set.is_empty()
    }

    #[inline(always)]
    fn features<V: Lanes>(&self, zero: V, batch: usize) -> &[V] {
        let len = self.set.layout().len();
        &zero.view(&self.features)[batch * len..][..len]
    }
}

/// A block's rows of values start this many floats apart, or a multiple: two of the widest vectors.
pub(crate) const ALIGN: usize = 16;

/// A rectangle of pairs, which has one column or starts with a batch. Its rows of values always
/// start with a batch.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Whether only the pairs below the diagonal are wanted.
    pub lower: bool,
}

impl Block {
    /// The distance between rows in the output. What lies past a row's last pair means nothing.
    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.columns.len().next_multiple_of(ALIGN)
    }

    /// The columns that are wanted of a row.
    #[inline(always)]
    pub fn columns_of(&self, row: usize) -> Range<usize> {
        let Range { start, end } = self.columns;
        start..if self.lower { row.clamp(start, end) } else { end }
    }

    /// The batches that hold them.
    #[inline(always)]
    fn batches_of<V: Lanes>(&self, row: usize) -> Range<usize> {
        self.columns.start / V::WIDTH..self.columns_of(row).end.div_ceil(V::WIDTH)
    }

    /// Each row with its part of the output.
    #[inline(always)]
    fn rows_in<'a>(
        &self,
        out: &'a mut [f64],
    ) -> impl Iterator<Item = (usize, &'a mut [f64])> + use<'a> {
        self.rows.clone().zip(out.chunks_exact_mut(self.stride()))
    }
}

/// Every pair of a row from one set and a column from another.
#[derive(Clone, Copy)]
pub(crate) struct Pairs<'a> {
    pub rows: &'a Prepared,
    pub columns: &'a Prepared,
}

impl<'a> Pairs<'a> {
    pub fn new(rows: &'a Prepared, columns: &'a Prepared) -> Result<Self> {
        let (x, y) = (&rows.set, &columns.set);
        require!(
            x.channels() == y.channels(),
            "cannot compare {0}x{0} matrices with {1}x{1} ones",
            x.channels(),
            y.channels()
        );
        require!(
            (rows.metric, x.level(), x.is_complex()) == (columns.metric, y.level(), y.is_complex()),
            "both sets must have one metric and SIMD level, and be both real or both complex"
        );
        Ok(Self { rows, columns })
    }

    pub fn metric(&self) -> Metric {
        self.rows.metric
    }

    /// A rough time for one pair in nanoseconds. It only sizes tasks, so a factor of two is fine.
    pub fn cost(&self) -> f64 {
        let d = self.rows.set.layout().d() as f64;
        let on_four_lanes = match self.metric() {
            Metric::Stein | Metric::Logdet => 1.0 + d * d * (0.05 + 0.008 * d),
            Metric::Riemann | Metric::Thompson => d * (20.0 + d * (3.0 + 0.05 * d)),
            _ => 2.0 + 0.03 * d * d,
        };
        on_four_lanes * 4.0 / self.rows.set.level().width() as f64
    }

    /// The same, allowing for recomputed pairs where they could otherwise make a job that looks
    /// too short to watch for cancellation last seconds.
    pub fn cautious_cost(&self) -> f64 {
        let kullback = matches!(self.metric(), Metric::Kullback | Metric::KullbackSym);
        self.cost() * if kullback { self.rows.set.layout().d() as f64 } else { 1.0 }
    }

    /// The value of one pair.
    pub fn single(&self, row: usize, column: usize) -> Result<f64> {
        let block = Block { rows: row..row + 1, columns: column..column + 1, lower: false };
        let mut values = [0.0; ALIGN];
        self.compute(&block, &mut values)?;
        Ok(values[column % self.rows.set.level().width()])
    }

    /// Writes a block's values, all finite and none negative.
    pub fn compute(&self, block: &Block, out: &mut [f64]) -> Result<()> {
        let out = &mut out[..block.rows.len() * block.stride()];
        let metric = self.metric();
        dispatch!(self.rows.set.level(), |zero| {
            match metric {
                Metric::Stein | Metric::Logdet => stein::compute(zero, *self, block, out),
                Metric::Riemann | Metric::Thompson => riemann::compute(zero, *self, block, out),
                Metric::LogEuclid => logeuclid::compute(zero, *self, block, out),
                Metric::Kullback | Metric::KullbackSym => {
                    kullback::compute(zero, *self, block, out)
                }
            }?;
            // The kernels give sums over the eigenvalues, which the complex embedding doubles.
            let halve = self.rows.set.is_complex() && metric != Metric::Thompson;
            let root = matches!(metric, Metric::Logdet | Metric::Riemann | Metric::LogEuclid);
            if halve || root {
                finish(zero, out, if halve { 0.5 } else { 1.0 }, root);
            }
        });
        Ok(())
    }
}

fn finish<V: Lanes>(zero: V, out: &mut [f64], factor: f64, root: bool) {
    vectorized!(zero, {
        for values in out.chunks_exact_mut(V::WIDTH) {
            let value = zero.load(values) * zero.splat(factor);
            if root { value.sqrt() } else { value }.store(values);
        }
    })
}
