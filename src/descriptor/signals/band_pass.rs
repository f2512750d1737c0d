//! Zero-phase band-pass filters, with one row of samples in each lane.
//!
//! A row is extended at both ends by its mirror image, filtered forwards, and then backwards. Each
//! pass starts as if its first input had always stood. That is SciPy's `sosfiltfilt`.
//!
//! Rows are worked on in *stretches*, so that memory does not grow with their length. The forward
//! pass keeps its state at the start of each, and repeats a stretch when the backward pass needs it.

use std::ops::Range;

use super::Signals;
use crate::error::{Error, Result, SignalCause, require};
use crate::executor::{Executor, Job, Pool};
use crate::interrupt;
use crate::kernel::{Lanes, deinterleave, dispatch, interleave, vectorized};
use crate::memory::grow;

/// The most samples in a stretch. Most trials are shorter, so that nothing is repeated, and four
/// stretches of eight lanes fit the second-level cache.
const STRETCH: usize = 2048;
const SECTIONS: usize = 4;
/// Nanoseconds for one step of a pass (`cargo bench -- filters`).
const STEP_COST: f64 = 2.0;

/// The filter `gain Π (1 - z⁻²) / (1 + a₁ z⁻¹ + a₂ z⁻²)`, over four second-order sections.
///
/// A Butterworth band-pass of order 4 has this form, since its zeros are all at ±1. A section then
/// takes two multiplications where a general one takes five, and a constant row gives exact zeros.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BandPass {
    /// The factor in front.
    pub gain: f64,
    /// `[a₁, a₂]` of each section, with the poles nearest the unit circle last.
    pub denominators: [[f64; 2]; SECTIONS],
    /// The samples added at each end of a row: at least one, and fewer than it has.
    pub padding: usize,
    /// Whether the mirror image is also turned upside down, about the row's end.
    pub odd: bool,
}

/// Filters each signal forwards and backwards with each filter.
///
/// The output has the axes (signals, filters, channels, samples). A complex sample takes two numbers.
///
/// # Errors
/// If there is no filter, a padding or `out` does not fit, or a value is not finite.
pub fn band_pass(
    signals: Signals<'_>,
    filters: &[BandPass],
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let Signals { channels: d, samples, .. } = signals;
    let (n, parts, bands) = (signals.count(), signals.rows() / d, filters.len());
    require!(
        bands > 0 && filters.iter().all(|filter| (1..samples).contains(&filter.padding)),
        "there must be filters, each with a padding of 1 to {} samples",
        samples - 1
    );
    let row = parts * samples;
    require!(
        (n * d * row).checked_mul(bands) == Some(out.len()),
        "the output must hold {bands} copies of the signals"
    );
    let steps: usize = filters.iter().map(|filter| 2 * samples + 3 * filter.padding).sum();
    // The rows of the output in the order of the work: a channel's bands come together.
    let mut rows = out.chunks_exact_mut(bands * d * row).flat_map(|signal| {
        let mut copies: Vec<_> =
            signal.chunks_exact_mut(d * row).map(|copy| copy.chunks_exact_mut(row)).collect();
        (0..d * bands).filter_map(move |at| copies[at % bands].next())
    });
    let (level, pool) = (executor.level(), Pool::new());
    let at_once = level.width() / parts;
    let bytes = at_once * bands * row * size_of::<f64>();
    let (job, per_task) =
        Job::filling("filters", (n * d).div_ceil(at_once), steps as f64 * STEP_COST, bytes);
    let tasks = (0..n * d)
        .step_by(per_task * at_once)
        .map(|first| (first, rows.by_ref().take(per_task * at_once * bands).collect::<Vec<_>>()));
    executor.run(job, tasks, |(first, mut rows)| {
        let task = |memory: &mut Vec<f64>| {
            for (batch, rows) in rows.chunks_mut(at_once * bands).enumerate() {
                let first = first + batch * at_once;
                dispatch!(vectors level, |zero| {
                    filter_batch(zero, &signals, first, filters, memory, rows)
                })?;
            }
            Ok(())
        };
        pool.lend(|| Ok(Vec::new()), task)
    })
}

/// Filters a vector's worth of channels from `first` on, counted through all the signals.
fn filter_batch<V: Lanes>(
    zero: V,
    signals: &Signals<'_>,
    first: usize,
    filters: &[BandPass],
    memory: &mut Vec<f64>,
    out: &mut [&mut [f64]],
) -> Result<()> {
    let size = signals.samples.min(STRETCH) * V::WIDTH;
    let (rows, vectors) = grow(memory, 4 * size)?.split_at_mut(size);
    let (window, outputs) = zero.view_mut(vectors).split_at_mut(size / V::WIDTH);
    let channels = first..first + out.len() / filters.len();
    let mut batch = Batch { signals, channels: channels.clone(), rows, window, held: 0..0 };
    let mut finite = true;
    for (band, filter) in filters.iter().enumerate() {
        finite &= batch.there_and_back(filter, outputs, &mut out[band..], filters.len())?;
    }
    if !finite {
        for (at, copies) in channels.zip(out.chunks(filters.len())) {
            if !copies.iter().all(|copy| copy.iter().all(|y| y.is_finite())) {
                let (index, channel) = (at / signals.channels, at % signals.channels);
                signals.check_finite(index, channel)?;
                return Err(Error::Signal { index, cause: SignalCause::Range(channel) });
            }
        }
    }
    Ok(())
}

/// The channels that share the lanes. A complex one takes two lanes.
struct Batch<'a, V> {
    signals: &'a Signals<'a>,
    channels: Range<usize>,
    /// A stretch of each lane, one after another, on its way in or out.
    rows: &'a mut [f64],
    /// The samples `held`.
    window: &'a mut [V],
    held: Range<usize>,
}

/// Some samples, read forwards, or else backwards as part of the mirror image about `end`.
struct Stretch<V> {
    samples: Range<usize>,
    end: Option<V>,
}

impl<V: Lanes> Batch<'_, V> {
    /// Writes one band into every `step`-th row of `out`, and says whether it is finite.
    fn there_and_back(
        &mut self,
        filter: &BandPass,
        outputs: &mut [V],
        out: &mut [&mut [f64]],
        step: usize,
    ) -> Result<bool> {
        vectorized!(outputs[0], {
            let (samples, padding) = (self.signals.samples, filter.padding);
            let (own, mirrored) = outputs.split_at_mut(outputs.len() / 2);
            let (first, outermost) = (self.read(0..1)[0], self.read(padding..padding + 1)[0]);
            let mut state =
                State::resting(if filter.odd { flip(outermost, first) } else { outermost });
            for stretch in stretches(1..padding + 1, Some(first)).rev() {
                self.forwards(filter, &mut state, &stretch, mirrored)?;
            }
            let last = self.read(samples - 1..samples)[0];
            let after = stretches(samples - 1 - padding..samples - 1, Some(last)).rev();
            let onwards = stretches(0..samples, None).chain(after);
            // The row's last stretch, and the mirror image's, are not overwritten.
            let is_kept = |stretch: &Stretch<V>| match stretch.end {
                None => stretch.samples.end == samples,
                Some(_) => stretch.samples.start == samples - 1 - padding,
            };
            let (mut starts, mut latest) = (Vec::new(), last);
            for stretch in onwards.clone() {
                if !is_kept(&stretch) {
                    starts.push(state);
                }
                let output = if stretch.end.is_some() { &mut *mirrored } else { &mut *own };
                self.forwards(filter, &mut state, &stretch, output)?;
                latest = output[stretch.samples.len() - 1];
            }
            let mut state = State::resting(latest);
            for stretch in onwards.rev() {
                let is_mirrored = stretch.end.is_some();
                let output = if is_mirrored { &mut *mirrored } else { &mut *own };
                let output = &mut output[..stretch.samples.len()];
                if let Some(mut start) = starts.pop_if(|_| !is_kept(&stretch)) {
                    self.forwards(filter, &mut start, &stretch, output)?;
                }
                state.run(filter, output.iter_mut().rev().map(|y| (*y, y)));
                if !is_mirrored {
                    self.write(output, stretch.samples.start, out.iter_mut().step_by(step));
                }
            }
            // What is not finite stays in the state for good.
            let y = state.0[SECTIONS][0];
            Ok(!V::any(!y.abs().le(y.splat(f64::MAX))))
        })
    }

    fn forwards(
        &mut self,
        filter: &BandPass,
        state: &mut State<V>,
        stretch: &Stretch<V>,
        output: &mut [V],
    ) -> Result<()> {
        let input = self.read(stretch.samples.clone());
        let output = &mut output[..input.len()];
        match stretch.end {
            None => state.run(filter, input.iter().copied().zip(output)),
            Some(end) if filter.odd => {
                state.run(filter, input.iter().rev().map(|&x| flip(x, end)).zip(output));
            }
            Some(_) => state.run(filter, input.iter().rev().copied().zip(output)),
        }
        interrupt::check()
    }

    /// A stretch of the input. Rows that fit the window are transposed only once.
    fn read(&mut self, samples: Range<usize>) -> &[V] {
        vectorized!(self.window[0], {
            if samples.start < self.held.start || samples.end > self.held.end {
                let len = self.window.len();
                let start = samples.start.min(self.signals.samples - len);
                self.held = start..start + len;
                let parts = 1 + usize::from(self.signals.complex);
                let rows = &mut self.rows[..self.channels.len() * parts * len];
                for (at, row) in self.channels.clone().zip(rows.chunks_exact_mut(parts * len)) {
                    let (real, imaginary) = row.split_at_mut(len);
                    self.signals.copy_channel(at, start, real, imaginary);
                }
                interleave(rows, self.window);
            }
            &self.window[samples.start - self.held.start..][..samples.len()]
        })
    }

    #[inline(always)]
    fn write<'o, 'r: 'o>(
        &mut self,
        output: &[V],
        start: usize,
        out: impl Iterator<Item = &'o mut &'r mut [f64]>,
    ) {
        let (len, parts) = (output.len(), 1 + usize::from(self.signals.complex));
        let rows = &mut self.rows[..self.channels.len() * parts * len];
        deinterleave(output, rows, len);
        for (out, row) in out.zip(rows.chunks_exact(parts * len)) {
            let out = &mut out[parts * start..][..parts * len];
            if self.signals.complex {
                let pairs = row.iter().zip(&row[len..]);
                for (out, (&re, &im)) in out.as_chunks_mut().0.iter_mut().zip(pairs) {
                    *out = [re, im];
                }
            } else {
                out.copy_from_slice(row);
            }
        }
    }
}

fn stretches<V: Copy>(
    samples: Range<usize>,
    end: Option<V>,
) -> impl DoubleEndedIterator<Item = Stretch<V>> + Clone {
    let stop = samples.end;
    samples.step_by(STRETCH).map(move |at| Stretch { samples: at..stop.min(at + STRETCH), end })
}

#[inline(always)]
fn flip<V: Lanes>(sample: V, about: V) -> V {
    about + (about - sample)
}

/// The latest two inputs, and then the latest two outputs of each section. The later is first.
#[derive(Clone, Copy)]
struct State<V>([[V; 2]; SECTIONS + 1]);

impl<V: Lanes> State<V> {
    /// After a constant input, which no section passes.
    #[inline(always)]
    fn resting(input: V) -> Self {
        let mut history = [[input.splat(0.0); 2]; SECTIONS + 1];
        history[0] = [input; 2];
        Self(history)
    }

    /// Filters each input into the place that comes with it.
    ///
    /// A section waits on its own last output for only one multiplication, so the processor
    /// overlaps the sections of successive samples, and one vector keeps it busy.
    fn run<'a>(&mut self, filter: &BandPass, steps: impl Iterator<Item = (V, &'a mut V)>)
    where
        V: 'a,
    {
        vectorized!(self.0[0][0], {
            let (mut history, zero) = (self.0, self.0[0][0].splat(0.0));
            let (gain, mut feedback) = (zero.splat(filter.gain), [[zero; 2]; SECTIONS]);
            for (feedback, [a1, a2]) in feedback.iter_mut().zip(filter.denominators) {
                *feedback = [zero.splat(-a1), zero.splat(-a2)];
            }
            for (x, out) in steps {
                let mut difference = (x - history[0][1]) * gain;
                history[0] = [x, history[0][0]];
                for k in 0..SECTIONS {
                    let ([y1, y2], [c1, c2]) = (history[k + 1], feedback[k]);
                    let y = c1.mul_add(y1, c2.mul_add(y2, difference));
                    (history[k + 1], difference) = ([y, y1], y - y2);
                }
                *out = history[SECTIONS][0];
            }
            // In silence a section would ring for ever among the subnormal numbers, which are slow.
            for [y1, y2] in &mut history[1..] {
                let silent = (y1.abs() + y2.abs()).lt(zero.splat(f64::MIN_POSITIVE));
                (*y1, *y2) = (V::select(silent, zero, *y1), V::select(silent, zero, *y2));
            }
            self.0 = history;
        })
    }
}
