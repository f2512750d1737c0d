//! The weighted matrices to average, and where an iteration over them begins.

use std::f64::consts::LN_2;

use nalgebra::DVector;

use super::algebra::{Algebra, Matrix, STAGE, too_spread, with_room};
use crate::error::{Result, require};
use crate::executor::{Executor, Pool};
use crate::function::{Cost, Driver, OfBatch, Pooled, Workspace, unpack, unpack_upper};
use crate::kernel::Lanes;
use crate::memory::filled;
use crate::spd::SpdSet;

/// Rounding moves a gradient by about `1.1e-16 T`, where `T` is the trace of a member's inverse once
/// it is scaled to a unit diagonal. This allows two hundred times that.
const NOISE_PER_TRACE: f64 = 2e-14;
/// However small `T` is, an iteration that stalls under this for each channel, and ten channels
/// more, has gone as far as the logarithms and products of a pass can show.
const NOISE_PER_CHANNEL: f64 = 5e-10;

pub(super) struct Sample<'a> {
    pub set: &'a SpdSet,
    pub algebra: Algebra<'a>,
    executor: &'a Executor<'a>,
    /// They sum to 1, and are zero for the spare lanes.
    pub weights: Vec<f64>,
}

impl<'a> Sample<'a> {
    pub fn new(set: &'a SpdSet, given: Option<&[f64]>, executor: &'a Executor<'a>) -> Result<Self> {
        require!(!set.is_empty(), "there is no mean of no matrices");
        let mut weights = filled(0.0, set.batch_count() * set.level().width())?;
        weights[..set.len()].fill(1.0);
        if let Some(given) = given {
            let most = given.iter().copied().fold(0.0, f64::max);
            require!(
                given.len() == set.len()
                    && most > 0.0
                    && given.iter().all(|w| (0.0..=f64::MAX).contains(w)),
                "each matrix needs a finite weight, with none negative and not all zero"
            );
            weights.iter_mut().zip(given).for_each(|(weight, given)| *weight = given / most);
        }
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Ok(Self { set, algebra: Algebra::new(set.layout().d(), executor), executor, weights })
    }

    /// Something to average functions of the members with, any number of times.
    pub fn averager<V: Lanes>(&self, zero: V, cost: Cost) -> Averager<'_, V> {
        let (len, size, executor) = (self.set.len(), self.set.layout().d(), self.executor);
        let workspaces = Pool::new();
        let driver = Driver { zero, executor, stage: STAGE, len, size, cost, workspaces };
        Averager { driver, weights: &self.weights }
    }

    /// Each member's variance in one channel.
    pub fn variances<V: Lanes>(&self, zero: V, channel: usize) -> impl Iterator<Item = f64> {
        let at = self.set.layout().diagonal(channel);
        (0..self.set.len())
            .map(move |i| self.set.batch(zero, i / V::WIDTH)[at].lanes()[i % V::WIDTH])
    }

    /// A first guess with the right determinant: the arithmetic mean of the members, each first
    /// scaled to one determinant so that the large ones do not drown the rest.
    pub fn start<V: Lanes>(&self, zero: V) -> Result<Start> {
        let (set, d) = (self.set, self.set.layout().d());
        let exponents = DVector::from_fn(d, |channel, _| {
            let terms = self.variances(zero, channel).zip(&self.weights);
            terms.map(|(v, w)| v.balancing_exponent() * w).sum::<f64>().round()
        });
        let (scales, common) = (exponents.map(f64::exp2), 2.0 * LN_2 * exponents.sum());
        let log_size = |i: usize| (set.log_determinant(i.min(set.len() - 1)) + common) / d as f64;
        let log_sizes: Vec<f64> = (0..self.weights.len()).map(log_size).collect();
        let wanted: f64 = log_sizes.iter().zip(&self.weights).map(|(s, w)| s * w).sum();
        // With s = log det(S X S)/d, the member e^(wanted - s) X has the guess's determinant.
        // `resize` is the root of that factor.
        let resize: Vec<f64> = log_sizes.iter().map(|s| ((wanted - s) / 2.0).exp()).collect();

        let sum = self.averager(zero, Cost::ENTRIES).symmetric(&|work, batch| {
            let (resize, scales) = (zero.load(&resize[batch * V::WIDTH..]), scales.as_slice());
            unpack_upper(
                work,
                set.layout(),
                set.batch(zero, batch),
                #[inline(always)]
                |i, j, x| x * (resize * zero.splat(scales[i])) * (resize * zero.splat(scales[j])),
            )
        })?;
        let frame = self.algebra.apply(&sum, Workspace::cholesky)?;
        let found = 2.0 * frame.diagonal().map(f64::ln).mean();
        if !found.is_finite() {
            return Err(too_spread());
        }
        Ok(Start { frame: frame * ((wanted - found) / 2.0).exp(), scales })
    }

    /// The residual that rounding alone may leave, given the worst conditioning in the set.
    pub fn noise(&self) -> f64 {
        let traces = (0..self.set.len()).map(|i| self.set.summary(i).inverse_trace);
        NOISE_PER_TRACE * traces.fold(0.0, f64::max)
            + NOISE_PER_CHANNEL * (self.set.layout().d() + 10) as f64
    }
}

pub(super) struct Averager<'a, V> {
    driver: Driver<'a, V>,
    weights: &'a [f64],
}

impl<V: Lanes> Averager<'_, V> {
    /// The weighted mean of a symmetric function of the members, from its upper triangle.
    pub fn symmetric(&self, term: OfBatch<'_, V>) -> Result<Matrix> {
        self.driver.sum(self.weights, true, term).and_then(with_room)
    }

    /// The same for a function that is not symmetric.
    pub fn general(&self, term: OfBatch<'_, V>) -> Result<Matrix> {
        self.driver.sum(self.weights, false, term).and_then(with_room)
    }
}

/// A batch of members, whole.
pub(super) fn members<'w, V: Lanes>(
    set: &SpdSet,
    work: &'w Workspace<V>,
    batch: usize,
) -> Result<Pooled<'w, V>> {
    unpack(work, set.layout(), set.batch(work.zero, batch))
}

/// Where an iteration begins. It works on `S X S`, whose channels have no units.
pub(super) struct Start {
    /// The diagonal of `S`: powers of two.
    pub scales: DVector<f64>,
    /// The lower Cholesky factor of the first guess.
    pub frame: Matrix,
}

impl Start {
    /// The matrix `F F'` in the caller's units.
    pub fn restore(&self, mut frame: Matrix, algebra: &Algebra<'_>) -> Result<Matrix> {
        for (mut row, scale) in frame.row_iter_mut().zip(&self.scales) {
            row /= *scale;
        }
        algebra.product(&frame, &frame.transpose())
    }
}
