//! Weighted means: the matrix with the least sum of divergences, or squared distances, to a set.

mod descent;
mod riemann;
mod stein;

use std::f64::consts::{LN_2, SQRT_2};
use std::ops::Range;

use nalgebra::{DMatrix, DVector};

use crate::divergence::{Metric, logeuclid};
use crate::error::{Error, Result, require};
use crate::executor::{Executor, Job};
use crate::kernel::{Lanes, Layout, dispatch, vectorized};
use crate::memory::{filled, reserved};
use crate::spd::SpdSet;

type Matrix = DMatrix<f64>;

/// More than an iteration holds at once, its history and the lanes' scratch included.
const DENSE_MATRICES: usize = 64;

/// The mean under [`Metric::Stein`] (or [`Metric::Logdet`]), [`Metric::Riemann`] or
/// [`Metric::LogEuclid`], laid out like one matrix of the stack.
///
/// The first two iterate until the gradient and the step are both under `tolerance`, or down to
/// rounding. Both are measured in coordinates where the mean is the identity, so they have no units.
pub fn mean(
    set: &SpdSet,
    metric: Metric,
    weights: Option<&[f64]>,
    tolerance: f64,
    executor: &Executor<'_>,
) -> Result<Vec<f64>> {
    require!(!set.is_empty(), "there is no mean of no matrices");
    require!(tolerance > 0.0, "the tolerance must be positive, not {tolerance}");
    // nalgebra aborts when it cannot allocate, so ask first for as much as it will hold.
    reserved::<f64>(DENSE_MATRICES * set.layout().d().pow(2))?;
    let sample = Sample { set, weights: normalised(set, weights)? };
    let mean = dispatch!(set.level(), |zero| match metric {
        Metric::Stein | Metric::Logdet => stein::mean(zero, &sample, tolerance, executor),
        Metric::Riemann => riemann::mean(zero, &sample, tolerance, executor),
        Metric::LogEuclid => log_euclidean(zero, &sample, executor),
        _ => Err(Error::Argument(format!(
            "there is no mean for {}; use stein, logdet, riemann or logeuclid",
            metric.name()
        ))),
    })?;
    // Members that are hundreds of orders of magnitude apart can defeat the arithmetic.
    if !mean.iter().all(|entry| entry.is_finite()) || mean.clone().cholesky().is_none() {
        return Err(Error::Range("the spread of the matrices".into()));
    }
    let d = set.channels();
    let entry = |i: usize, j: usize| mean[(i.max(j), i.min(j))];
    let cells = (0..d).flat_map(|i| (0..d).map(move |j| (i, j)));
    Ok(match set.is_complex() {
        true => cells
            .flat_map(|(i, j)| [entry(i, j), (entry(d + i, j) - entry(d + j, i)) / 2.0])
            .collect(),
        false => cells.map(|(i, j)| entry(i, j)).collect(),
    })
}

/// Weights that sum to 1, with zeros for the spare lanes.
fn normalised(set: &SpdSet, weights: Option<&[f64]>) -> Result<Vec<f64>> {
    let mut shares = filled(0.0, set.batch_count() * set.level().width())?;
    shares[..set.len()].fill(1.0);
    if let Some(weights) = weights {
        let most = weights.iter().copied().fold(0.0, f64::max);
        require!(
            weights.len() == set.len()
                && most > 0.0
                && weights.iter().all(|w| (0.0..=f64::MAX).contains(w)),
            "each matrix needs a finite weight, with none negative and not all zero"
        );
        shares.iter_mut().zip(weights).for_each(|(share, weight)| *share = weight / most);
    }
    let total: f64 = shares.iter().sum();
    shares.iter_mut().for_each(|share| *share /= total);
    Ok(shares)
}

/// The matrices to average.
struct Sample<'a> {
    set: &'a SpdSet,
    weights: Vec<f64>,
}

impl Sample<'_> {
    fn layout(&self) -> &Layout {
        self.set.layout()
    }

    /// A job over the batches at about `cost_per_cube d³` each, and the batches in one task.
    fn job(&self, cost_per_cube: f64) -> (Job, usize) {
        let each = cost_per_cube * (self.layout().d() as f64 + 8.0).powi(3);
        Job::split("averaging", self.set.batch_count(), each)
    }

    /// The weighted sum of a symmetric matrix for each member. `terms` is called for each task with
    /// its batches and its item of `states`, and adds its terms to a [`Total`].
    fn sum<V: Lanes, S>(
        &self,
        zero: V,
        (job, per_task): (Job, usize),
        states: impl Iterator<Item = S> + Send,
        executor: &Executor<'_>,
        terms: impl Fn(Range<usize>, S, &mut Total<'_, V>) -> Result<()> + Sync,
    ) -> Result<Matrix> {
        let (layout, batches) = (self.layout(), self.set.batch_count());
        let mut sum = Matrix::zeros(layout.d(), layout.d());
        let task = |(first, state)| {
            let mut total = Total { sample: self, sums: filled(zero, layout.len())? };
            terms(first..batches.min(first + per_task), state, &mut total)?;
            Ok(total.sums)
        };
        executor.fold(job, (0..batches).step_by(per_task).zip(states), task, |sums| {
            for (cell, lanes) in layout.cells().zip(&sums) {
                sum[cell] += lanes.lanes().iter().sum::<f64>();
            }
        })?;
        sum.fill_upper_triangle_with_lower_triangle();
        Ok(sum)
    }

    /// A first guess with the right determinant: the arithmetic mean of the members, each first
    /// scaled to one determinant so that the large ones do not drown the rest.
    fn start<V: Lanes>(&self, zero: V, executor: &Executor<'_>) -> Result<Start> {
        let (set, layout, d) = (self.set, self.layout(), self.layout().d());
        let mut exponents = DVector::<f64>::zeros(d);
        for (batch, weights) in self.weights.chunks_exact(V::WIDTH).enumerate() {
            for (i, sum) in exponents.iter_mut().enumerate() {
                let variances = set.batch(zero, batch)[layout.diagonal(i)];
                let terms = variances.lanes().iter().zip(weights);
                *sum += terms.map(|(v, w)| v.balancing_exponent() * w).sum::<f64>();
            }
        }
        exponents.apply(|exponent| *exponent = exponent.round());
        let scales = exponents.map(f64::exp2);
        let log_size = |i: usize| {
            let log = set.log_determinant(i.min(set.len() - 1)) + 2.0 * LN_2 * exponents.sum();
            log / d as f64
        };
        let log_sizes: Vec<f64> = (0..self.weights.len()).map(log_size).collect();
        let wanted: f64 = log_sizes.iter().zip(&self.weights).map(|(s, w)| s * w).sum();
        let shrink: Vec<f64> = log_sizes.iter().map(|s| ((wanted - s) / 2.0).exp()).collect();

        let nothing = std::iter::repeat(());
        let sum = self.sum(zero, self.job(0.02), nothing, executor, |batches, (), total| {
            let (scales, shrink) = (scales.as_slice(), shrink.as_slice());
            vectorized!(
                zero,
                for batch in batches {
                    let (entries, shrink) =
                        (set.batch(zero, batch), zero.load(&shrink[batch * V::WIDTH..]));
                    total.add(
                        batch,
                        #[inline(always)]
                        |k, i, j| {
                            entries[k]
                                * (shrink * zero.splat(scales[i]))
                                * (shrink * zero.splat(scales[j]))
                        },
                    );
                }
            );
            Ok(())
        })?;
        let frame =
            sum.cholesky().ok_or(Error::Range("the spread of the matrices".into()))?.unpack();
        let found = 2.0 * frame.diagonal().map(f64::ln).mean();
        Ok(Start { frame: frame * ((wanted - found) / 2.0).exp(), scales, shrink })
    }

    /// The residual that rounding alone may leave, given the worst conditioning in the set.
    fn noise(&self) -> f64 {
        let cutoffs = (0..self.set.len()).map(|i| self.set.summary(i).cutoff);
        1e-4 * cutoffs.fold(0.0, f64::max)
    }
}

/// A task's share of a weighted sum.
struct Total<'a, V> {
    sample: &'a Sample<'a>,
    sums: Vec<V>,
}

impl<V: Lanes> Total<'_, V> {
    /// Adds a batch's term, whose `k`-th packed entry, at row `i` and column `j`, is `entry(k, i, j)`.
    #[inline(always)]
    fn add(&mut self, batch: usize, entry: impl Fn(usize, usize, usize) -> V) {
        let weights = self.sums[0].load(&self.sample.weights[batch * V::WIDTH..]);
        for (k, ((i, j), sum)) in self.sample.layout().cells().zip(&mut self.sums).enumerate() {
            *sum = entry(k, i, j).mul_add(weights, *sum);
        }
    }
}

/// Where an iteration begins. It works on `S X S`, whose channels have no units.
struct Start {
    /// The diagonal of `S`: powers of two.
    scales: DVector<f64>,
    /// The lower Cholesky factor of the first guess.
    frame: Matrix,
    /// For each member, the root of the number that gives it the guess's determinant.
    shrink: Vec<f64>,
}

impl Start {
    /// The matrix `F F'` in the caller's units.
    fn restore(&self, mut frame: Matrix) -> Matrix {
        for (mut row, scale) in frame.row_iter_mut().zip(&self.scales) {
            row /= *scale;
        }
        &frame * frame.transpose()
    }
}

fn log_euclidean<V: Lanes>(
    zero: V,
    sample: &Sample<'_>,
    executor: &Executor<'_>,
) -> Result<Matrix> {
    let nothing = std::iter::repeat(());
    let mut log = sample.sum(zero, sample.job(1.5), nothing, executor, |batches, (), total| {
        let len = sample.layout().len();
        let mut logs = filled(zero, batches.len() * len)?;
        logeuclid::prepare(zero, sample.set, batches.start, &mut logs)?;
        vectorized!(
            zero,
            for (batch, log) in batches.zip(logs.chunks_exact(len)) {
                total.add(
                    batch,
                    #[inline(always)]
                    |k, _, _| log[k],
                );
            }
        );
        Ok(())
    })?;
    // The exponential is cheaper and more accurate with the common scale taken out.
    let diagonal = log.diagonal();
    let middle = (diagonal.min() + diagonal.max()) / 2.0;
    log /= SQRT_2;
    log.set_diagonal(&diagonal.add_scalar(-middle));
    // As a product with its transpose, the result keeps its small eigenvalues.
    let root = descent::exponential(&(log / 2.0), executor)? * (middle / 2.0).exp();
    Ok(&root * root.transpose())
}
