//! Covariances of multichannel signals.

use super::batch::{Samples, accumulate, sample_cost, variances};
use super::moments::{Accumulator, CHUNK, Moments};
use crate::error::{Error, Result, require};
use crate::executor::Executor;
use crate::kernel::Lanes;
use crate::memory::grow;
use crate::stack::{Floats, MAX_SIZE};

/// A longer signal is cut into slabs of this many samples, so that it too can use every thread.
const SLAB: usize = 64 * CHUNK;

/// A signal of up to this many numbers stays cached if it is fetched during the one before.
const PREFETCHED: usize = 1 << 18;

/// Writes the `d` x `d` covariance of each signal: centred, and divided by `samples - 1`.
///
/// A signal is `d` channels of `samples` numbers, one channel after another. A constant channel
/// gets a variance of exactly 0.
pub fn covariances<'a>(
    signals: impl Into<Floats<'a>>,
    d: usize,
    samples: usize,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let signals = Signals { values: signals.into(), d, samples };
    require!((1..=MAX_SIZE).contains(&d), "signals must have 1 to {MAX_SIZE} channels, not {d}");
    require!(samples >= 2, "a covariance needs at least 2 samples, not {samples}");
    let n = out.len() / (d * d);
    require!(
        out.len() == n * d * d && (n * d).checked_mul(samples) == Some(signals.values.len()),
        "the output must hold one {d}x{d} matrix for each signal of {d} x {samples} numbers"
    );
    let items = out.chunks_exact_mut(d * d).enumerate();
    accumulate(&signals, items, n as f64 * signals.cost(0), executor)?;
    for (index, channel, _) in variances(out, d).filter(|found| !found.2.is_normal()) {
        let sample = |t: usize| signals.values.get((index * d + channel) * samples + t);
        if let Some(t) = (0..samples).find(|&t| !sample(t).is_finite()) {
            return Err(Error::Argument(format!(
                "signal {index} has a NaN or infinite value in channel {channel}, at sample {t}"
            )));
        }
        if (1..samples).any(|t| sample(t) != sample(0)) {
            return Err(Error::Range(format!(
                "the variance of channel {channel} in signal {index}"
            )));
        }
    }
    Ok(())
}

struct Signals<'a> {
    values: Floats<'a>,
    d: usize,
    samples: usize,
}

impl Samples<usize> for Signals<'_> {
    type Scratch = Vec<f64>;

    fn channels(&self) -> usize {
        self.d
    }

    fn cost(&self, _: usize) -> f64 {
        (self.samples + 40) as f64 * sample_cost(self.d)
    }

    fn slabs(&self, _: usize) -> usize {
        self.samples.div_ceil(SLAB)
    }

    fn feed<V: Lanes>(
        &self,
        index: usize,
        slab: usize,
        wide: &mut Vec<f64>,
        accumulator: &mut Accumulator<V>,
    ) -> Result<()> {
        let size = self.d * self.samples;
        let (first, len) = (index * size + slab * SLAB, SLAB.min(self.samples - slab * SLAB));
        if let Floats::F64(values) = self.values {
            let next = values[(index + 1) * size..].get(..size).filter(|_| size <= PREFETCHED);
            accumulator.add(&values[first..], self.samples, len, next.unwrap_or_default());
            return Ok(());
        }
        for start in (0..len).step_by(CHUNK) {
            let len = CHUNK.min(len - start);
            let wide = grow(wide, self.d * len)?;
            for (channel, wide) in wide.chunks_exact_mut(len).enumerate() {
                let from = first + start + channel * self.samples;
                self.values.widened(from..from + len, wide);
            }
            accumulator.add(wide, len, len, &[]);
        }
        Ok(())
    }

    fn write(&self, moments: &Moments, out: &mut [f64]) {
        moments.write(out);
    }
}
