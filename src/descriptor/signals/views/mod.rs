//! The views of raw trials: small blocks of moments, each of which keeps something that a plain
//! covariance forgets.

mod cosines;
mod motifs;
mod products;
mod trial;

use std::sync::OnceLock;

pub use motifs::Motifs;

use super::Signals;
use crate::error::{Result, require};
use crate::executor::{Executor, Job};
use crate::kernel::{Lanes, MAX_WIDTH, dispatch, vectorized};
use crate::memory::Buffer;
use cosines::Cosines;
use products::{Rows, products};
use trial::Trial;

/// A way to look at a trial `X` of `d` centred channels. `F` holds its cosine coefficients, slowest
/// first and without the constant, scaled so that `F F'` is its covariance.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum View<'a> {
    /// The covariance.
    Power,
    /// One covariance for each band, from the bands' edges as shares of half the rate.
    Bands(&'a [f64]),
    /// The covariance of so many copies, each a lag behind the last, with zeros beyond the ends.
    Delays(usize, usize),
    /// `R - R'`, for the correlations `R` at so many multiples of a lag. Variances get a floor.
    Leads(usize, usize, f64),
    /// The second moments of the trial stacked on so many cosines. The flag puts the mean back,
    /// and makes the constant the first cosine.
    Shape(usize, bool),
    /// So many columns of `F`, over `sqrt(1 + mean variance / loud)`; with the flag, after the mean.
    Waveform(usize, bool, f64),
    /// Each channel's power in so many evenly spread stretches, in these bands.
    Spectrogram(usize, &'a [f64]),
    /// The moments of the responses to short filters.
    Motifs(Motifs<'a>),
}

impl View<'_> {
    /// The number of blocks for a trial of `d` channels, and their rows and columns.
    pub fn shape(self, d: usize) -> [usize; 3] {
        match self {
            Self::Power => [1, d, d],
            Self::Bands(edges) => [edges.len().saturating_sub(1), d, d],
            Self::Delays(copies, _) => [1, copies * d, copies * d],
            Self::Leads(count, ..) => [count, d, d],
            Self::Shape(k, _) => [1, d + k, d + k],
            Self::Waveform(k, ..) => [1, d, k],
            Self::Spectrogram(k, edges) => [d * k * edges.len().saturating_sub(1), 1, 1],
            Self::Motifs(motifs) => motifs.shape(),
        }
    }
}

/// Real, finite trials of one length, in their channels' usual deviations and less their means.
pub struct Trials {
    d: usize,
    samples: usize,
    /// The floats from one row to the next. Zeros fill what the samples leave.
    stride: usize,
    /// For each trial its rows, and then its means.
    centred: Buffer,
    power: OnceLock<Result<Buffer>>,
    cosines: OnceLock<Result<Buffer>>,
}

impl Trials {
    /// `scales` has three rows of `d`: deviations, centres and gains. A channel is divided by its
    /// deviation, or ignored if that is 0, and cut off at `loudest`. Its mean is measured from the
    /// centre, and multiplied by the gain.
    ///
    /// # Errors
    /// If the signals are complex, or `scales` has the wrong length.
    pub fn new(
        signals: Signals<'_>,
        scales: &[f64],
        loudest: f64,
        executor: &Executor<'_>,
    ) -> Result<Self> {
        let (d, samples, level) = (signals.channels, signals.samples, executor.level());
        require!(!signals.complex && scales.len() == 3 * d, "each real channel needs three scales");
        let stride = (samples + MAX_WIDTH).next_multiple_of(MAX_WIDTH);
        let size = d * stride + d.next_multiple_of(MAX_WIDTH);
        let mut centred = Buffer::zeroed(signals.count() * size)?;
        each_trial(&mut centred, size, size, executor, |index, out, _| {
            let (rows, means) = out.split_at_mut(d * stride);
            for (c, row) in rows.chunks_exact_mut(stride).enumerate().filter(|c| scales[c.0] > 0.0)
            {
                let (row, unit) = (&mut row[..samples], scales[c]);
                let mean = dispatch!(vectors level, |zero| vectorized!(zero, {
                    signals.copy_channel(index * d + c, 0, row, &mut []);
                    (row[0] - scales[d + c]) / unit + centre(row, unit, loudest)
                }));
                means[c] = mean.max(-loudest).min(loudest) * scales[2 * d + c];
            }
            Ok(())
        })?;
        Ok(Self { d, samples, stride, centred, power: OnceLock::new(), cosines: OnceLock::new() })
    }

    /// The number of trials and of channels.
    pub fn size(&self) -> (usize, usize) {
        (self.centred.len() / self.trial_len(), self.d)
    }

    fn trial_len(&self) -> usize {
        self.d * self.stride + self.d.next_multiple_of(MAX_WIDTH)
    }

    /// A trial's rows, and its means.
    fn trial(&self, index: usize) -> (Rows<'_>, &[f64]) {
        let own = &self.centred[index * self.trial_len()..][..self.trial_len()];
        (Rows(own, self.stride), &own[self.d * self.stride..][..self.d])
    }

    /// A table of `size` floats a trial, which is filled when it is first needed.
    fn cached<'s>(
        &'s self,
        table: &'s OnceLock<Result<Buffer>>,
        size: usize,
        executor: &Executor<'_>,
        fill: impl Fn(Rows<'_>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<&'s [f64]> {
        let make = || {
            let mut table = Buffer::zeroed(self.size().0 * size)?;
            let work = self.trial_len() * 4;
            each_trial(&mut table, size, work, executor, |i, out, _| fill(self.trial(i).0, out))?;
            Ok(table)
        };
        table.get_or_init(make).as_deref().map_err(Clone::clone)
    }

    /// Writes each trial's blocks.
    ///
    /// # Errors
    /// If the view does not fit the trials, or `out` has the wrong length.
    pub fn view(&self, view: View<'_>, out: &mut [f64], executor: &Executor<'_>) -> Result<()> {
        let ((n, d), samples, stride) = (self.size(), self.samples, self.stride);
        let (size, level) = (view.shape(d).iter().product(), executor.level());
        require!(size > 0 && out.len() == n * size, "each trial has {size} numbers in this view");
        let power = self.cached(&self.power, d * d, executor, |rows, out| {
            let scale = 1.0 / samples as f64;
            dispatch!(vectors level, |zero| products(zero, [rows; 2], samples, scale, true, [d, d], out));
            Ok(())
        })?;
        let mut cosines: &[f64] = &[];
        if matches!(view, View::Bands(_) | View::Shape(2.., _) | View::Waveform(2.., ..))
            || matches!(view, View::Shape(_, false) | View::Waveform(_, false, _))
        {
            let plan = Cosines::of_length(samples);
            cosines = self.cached(&self.cosines, d * stride, executor, |rows, out| {
                dispatch!(vectors level, |zero| plan.transform(zero, d, |c| rows.row(c), stride, out))
            })?;
        }
        each_trial(out, size, self.trial_len() * (2 + d / 8), executor, |index, out, scratch| {
            let ((rows, means), power) = (self.trial(index), &power[index * d * d..][..d * d]);
            let cosines = Rows(cosines.get(index * d * stride..).unwrap_or_default(), stride);
            let trial = Trial { d, samples, rows, means, power, cosines };
            dispatch!(vectors level, |zero| vectorized!(zero, trial.write(zero, view, scratch, out)))
        })
    }
}

/// Scales a row and takes out its mean, which it returns less the first sample. Flat becomes 0.
#[inline(always)]
fn centre(row: &mut [f64], unit: f64, loudest: f64) -> f64 {
    let (first, mut sums) = (row[0], [0.0; 2 * MAX_WIDTH]);
    // The unit's own reciprocal could overflow.
    let gain = unit.sqrt().recip();
    for x in &mut *row {
        *x = Lanes::min(Lanes::max((*x - first) * gain * gain, -loudest), loudest);
    }
    let (whole, rest) = row.as_chunks::<{ 2 * MAX_WIDTH }>();
    whole.iter().for_each(|part| (0..part.len()).for_each(|k| sums[k] += part[k]));
    let mean = sums.iter().chain(rest).sum::<f64>() / row.len() as f64;
    row.iter_mut().for_each(|x| *x -= mean);
    mean
}

/// Calls `fill` with each trial's number, its `size` floats of `out`, and scratch.
fn each_trial(
    out: &mut [f64],
    size: usize,
    cost: usize,
    executor: &Executor<'_>,
    fill: impl Fn(usize, &mut [f64], &mut Vec<f64>) -> Result<()> + Sync,
) -> Result<()> {
    let (job, per_task) = Job::split("views", out.len() / size, 0.5 * cost as f64);
    executor.run(job, out.chunks_mut(per_task * size).enumerate(), |(task, out)| {
        let (mut trials, mut scratch) = ((task * per_task..).zip(out.chunks_mut(size)), Vec::new());
        trials.try_for_each(|(index, out)| fill(index, out, &mut scratch))
    })
}
