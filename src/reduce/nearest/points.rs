//! Each matrix `X` as the vector of `log(W X W')`. For any one `W`, the distance between two such
//! points is within the metric's radius for their pair's value. The bound is
//! tightest near `(W'W)^-1`, so `W` whitens a mean of the references.
//!
//! Rounding moves a point, and a computed value, by some multiple of `u (T + κ)`. Here `T` measures
//! the [conditioning](crate::spd::Summary) of the matrix and of the mean, and `κ` is the condition
//! number of `W X W'`. That is a matrix's *slack*.

use std::f64::consts::SQRT_2;

use crate::divergence::Metric;
use crate::error::{Error, Result};
use crate::executor::{Executor, Job};
use crate::function::{Cost, Filters, Function, Spectral, Workspace, apply, unpack};
use crate::kernel::{Lanes, Shape, dispatch, triangle, vectorized};
use crate::mean::mean;
use crate::memory::{Buffer, filled};
use crate::spd::{SpdSet, Summary};
use crate::stack::Stack;

/// The references that are averaged, and the tolerance of their mean. A rough one is enough.
pub(super) const SAMPLE: usize = 128;
const TOLERANCE: f64 = 0.1;
/// The largest `κ` of a point. The Riemannian kernel loses no more digits than this does.
const CONDITION: f64 = 1e8;
/// The multiple, for each channel. Errors of either sign cancel, and keep far below it.
const ROUNDINGS: f64 = 8.0 * f64::EPSILON;
/// One matrix with more slack than this would loosen the bound of all the others.
const MOST_SLACK: f64 = 1e-3;
/// Up to this logarithm, no step on the way to it has left the normal floats.
const LARGEST_LOG: f64 = 500.0;
/// There is room for a multiple of this many points.
pub(super) const GROUP: usize = 32;

/// The length of a point.
pub(super) fn dimensions(set: &SpdSet) -> usize {
    if set.is_complex() { set.channels().pow(2) } else { triangle(set.channels()) }
}

/// The points of a set, one in each lane.
pub(super) struct Points {
    coordinates: Buffer,
    pub dimensions: usize,
    /// The logarithm of the number of lanes, to base 2.
    shift: u32,
    /// The slack of each matrix. It is infinite for a *stray*, which has no point.
    pub slacks: Vec<f64>,
}

impl Points {
    #[inline(always)]
    pub fn batch<V: Lanes>(&self, zero: V, batch: usize) -> &[V] {
        &zero.view(&self.coordinates)[batch * self.dimensions..][..self.dimensions]
    }

    #[inline(always)]
    fn place(&self, point: usize, axis: usize) -> usize {
        let (batch, lane) = (point >> self.shift, point & ((1 << self.shift) - 1));
        ((batch * self.dimensions + axis) << self.shift) + lane
    }

    #[inline(always)]
    pub fn coordinate(&self, point: usize, axis: usize) -> f64 {
        self.coordinates[self.place(point, axis)]
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        let (a, b) = (self.place(a, 0), self.place(b, 0));
        for step in (0..self.dimensions).map(|axis| axis << self.shift) {
            self.coordinates.swap(a + step, b + step);
        }
    }
}

pub(super) struct Whitener {
    /// `W`, laid out like one matrix of a stack.
    entries: Vec<f64>,
    /// The mean's `T`.
    inverse_trace: f64,
}

impl Whitener {
    /// None if the matrices are too far apart to have a mean. Stein's heeds outliers least.
    pub fn new(set: &SpdSet, executor: &Executor<'_>) -> Result<Option<Self>> {
        let rows: Vec<usize> = (0..set.len()).step_by(set.len().div_ceil(SAMPLE)).collect();
        let whitener = || {
            let centre =
                mean(&set.subset(&rows, executor)?, Metric::Stein, None, TOLERANCE, executor)?;
            let (mut entries, centre) = (filled(0.0, centre.len())?, like(set, &centre)?);
            apply(Function::Power(-0.5), centre, &mut entries, executor)?;
            Ok(Self {
                entries,
                inverse_trace: SpdSet::new(centre, executor)?.summary(0).inverse_trace,
            })
        };
        match whitener() {
            Err(Error::Matrix { .. } | Error::Range(_) | Error::Convergence(_)) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub fn points(&self, set: &SpdSet, executor: &Executor<'_>) -> Result<Points> {
        let (dimensions, width) = (dimensions(set), set.level().width());
        let mut coordinates = Buffer::zeroed(set.len().next_multiple_of(GROUP) * dimensions)?;
        let mut slacks = filled(0.0, set.batch_count() * width)?;
        let each = Cost::SPECTRAL.of_batch(set.layout().d());
        let (job, per_task) = Job::split("indexing", set.batch_count(), each);
        let parts = coordinates.chunks_mut(per_task * width * dimensions);
        let tasks = parts.zip(slacks.chunks_mut(per_task * width)).enumerate();
        executor.run(job, tasks, |(task, (out, slacks))| {
            dispatch!(set.level(), |zero| self.fill(zero, set, task * per_task, out, slacks))
        })?;
        slacks.truncate(set.len());
        Ok(Points { coordinates, dimensions, shift: width.ilog2(), slacks })
    }

    /// Writes the batches from `first` on, as many as `slacks` has room for.
    fn fill<V: Lanes>(
        &self,
        zero: V,
        set: &SpdSet,
        first: usize,
        out: &mut [f64],
        slacks: &mut [f64],
    ) -> Result<()> {
        let (work, layout, c) = (&Workspace::new(zero), set.layout(), set.channels());
        let w = Filters::new(&self.entries, &like(set, &self.entries)?)?.transposed(work)?;
        let outputs =
            zero.view_mut(out).chunks_mut(dimensions(set)).zip(slacks.chunks_mut(V::WIDTH));
        vectorized!(zero, {
            for (batch, (out, slacks)) in (first..).zip(outputs) {
                let record = set.batch(zero, batch);
                let factor = work.cholesky(&*unpack(work, layout, record)?)?;
                let whitened = work.product(&w, &factor, Shape::Lower)?;
                let (log, done) =
                    Spectral::Log.of_product(work, whitened, 0.0, CONDITION)?.expect("a rule");
                let shared = zero.splat(self.inverse_trace + CONDITION);
                let slack = (Summary::of(record).inverse_trace + shared)
                    * zero.splat(ROUNDINGS * layout.d() as f64);
                let mut usable = done & slack.lt(zero.splat(MOST_SLACK));
                // The rest of a complex matrix's real form repeats these entries.
                let cells = layout.cells().filter(|&(i, j)| i < c || j + c < i && j < c);
                for ((i, j), out) in cells.zip(out) {
                    *out = log[(i, j)] * zero.splat(if i == j { 1.0 } else { SQRT_2 });
                    usable = usable & out.abs().lt(zero.splat(LARGEST_LOG));
                }
                V::select(usable, slack, zero.splat(f64::INFINITY)).store(slacks);
            }
            Ok(())
        })
    }
}

/// Entries as matrices of the set's size and kind.
fn like<'a>(set: &SpdSet, entries: &'a [f64]) -> Result<Stack<'a>> {
    Stack::new(entries.into(), set.channels(), set.is_complex())
}
