//! Borrowed signals, read as rows of double-precision samples.

use std::ops::Range;

use crate::descriptor::moments::CHUNK;
use crate::error::{Error, Result, SignalCause, require};
use crate::interrupt;
use crate::kernel::{Lanes, vectorized};
use crate::memory::grow;
use crate::stack::{Floats, MAX_SIZE};

/// A signal of up to this many bytes stays cached if it is fetched during the one before.
const PREFETCHED: usize = 2 << 20;

/// Signals, one after another. Each holds its channels one after another.
#[derive(Clone, Copy, Debug)]
pub struct Signals<'a> {
    values: Floats<'a>,
    pub(super) channels: usize,
    pub(super) samples: usize,
    pub(super) complex: bool,
    units: Option<&'a [usize]>,
}

/// Consecutive samples of every row of one signal.
pub(super) struct Window<'a> {
    /// Row `r` starts at `values[r * stride]`.
    pub values: &'a [f64],
    pub stride: usize,
    /// The position of the first sample in the signal.
    pub start: usize,
    pub len: usize,
    /// Memory to fetch meanwhile: this window's share of the next signal.
    pub ahead: &'a [f64],
}

impl<'a> Signals<'a> {
    /// Real signals, each of `channels` x `samples` numbers.
    ///
    /// # Errors
    /// If a size is out of range, or the numbers do not make whole signals.
    pub fn real(values: impl Into<Floats<'a>>, channels: usize, samples: usize) -> Result<Self> {
        Self { values: values.into(), channels, samples, complex: false, units: None }.checked()
    }

    /// Complex signals, each sample a real part followed by an imaginary one.
    ///
    /// # Errors
    /// As for [`Signals::real`].
    pub fn complex(values: impl Into<Floats<'a>>, channels: usize, samples: usize) -> Result<Self> {
        Self { values: values.into(), channels, samples, complex: true, units: None }.checked()
    }

    /// Says which channels share a unit, by a label under `channels` for each. By default all do.
    ///
    /// An estimator that shrinks then takes each channel towards the mean variance of its own
    /// unit. Without this, channels in volts would drown those in tesla.
    ///
    /// # Errors
    /// If a channel lacks such a label.
    pub fn with_units(self, units: &'a [usize]) -> Result<Self> {
        let d = self.channels;
        require!(
            units.len() == d && units.iter().all(|&unit| unit < d),
            "each of the {d} channels needs a unit, numbered under {d}"
        );
        Ok(Self { units: Some(units), ..self })
    }

    fn checked(self) -> Result<Self> {
        let Self { channels: d, samples, .. } = self;
        let most = MAX_SIZE >> usize::from(self.complex);
        require!((1..=most).contains(&d), "signals must have 1 to {most} channels, not {d}");
        require!(samples > 0, "the signals have no samples");
        require!(
            self.rows().checked_mul(samples).is_some_and(|n| self.values.len().is_multiple_of(n)),
            "{} numbers do not make whole signals of {d} x {samples} samples",
            self.values.len()
        );
        Ok(self)
    }

    pub(super) fn count(&self) -> usize {
        self.values.len() / (self.rows() * self.samples)
    }

    /// The real series in one signal.
    pub(super) fn rows(&self) -> usize {
        self.channels << usize::from(self.complex)
    }

    /// The rows that hold a channel: its real part, and any imaginary part.
    pub(super) fn rows_of(&self, channel: usize) -> impl Iterator<Item = usize> + use<> {
        (channel..self.rows()).step_by(self.channels)
    }

    pub(super) fn unit_of(&self, row: usize) -> usize {
        self.units.map_or(0, |units| units[row % self.channels])
    }

    pub(super) fn is_single(&self) -> bool {
        matches!(self.values, Floats::F32(_))
    }

    /// The position of a row's first sample, and the step to the next.
    fn locate(&self, index: usize, row: usize) -> (usize, usize) {
        let (step, part) = (1 + usize::from(self.complex), usize::from(row >= self.channels));
        let channel = row - part * self.channels;
        ((index * self.channels + channel) * self.samples * step + part, step)
    }

    /// Shows a range of a signal's samples: all at once where they can be read in place, and
    /// otherwise a chunk at a time, converted into `buffer`.
    pub(super) fn for_each_window<V: Lanes>(
        &self,
        zero: V,
        index: usize,
        range: Range<usize>,
        buffer: &mut Vec<f64>,
        mut visit: impl FnMut(Window<'_>),
    ) -> Result<()> {
        let ahead = self.memory_of(index + 1);
        if let (Floats::F64(values), false) = (self.values, self.complex) {
            let (start, len) = (range.start, range.len());
            let values = &values[self.locate(index, 0).0 + start..];
            visit(Window { values, stride: self.samples, start, len, ahead });
            return Ok(());
        }
        let chunks = range.len().div_ceil(CHUNK);
        let size = range.len().div_ceil(chunks).next_multiple_of(V::WIDTH);
        let mut shares = ahead.chunks(ahead.len().div_ceil(chunks).max(1));
        let values = grow(buffer, self.rows() * size)?;
        for start in range.clone().step_by(size) {
            let (len, ahead) = (size.min(range.end - start), shares.next().unwrap_or_default());
            self.convert(zero, index, start, len, values);
            visit(Window { values, stride: size, start, len, ahead });
            interrupt::check_within(self.rows())?;
        }
        Ok(())
    }

    /// The memory that holds a signal, if there is one and it is small enough to fetch.
    fn memory_of(&self, index: usize) -> &'a [f64] {
        let size = self.rows() * self.samples;
        let range = index * size..(index + 1) * size;
        let memory = match self.values {
            Floats::F64(values) => values.get(range),
            Floats::F32(values) => values.get(range).map(|part| bytemuck::pod_align_to(part).1),
        };
        memory.filter(|memory| size_of_val(*memory) <= PREFETCHED).unwrap_or_default()
    }

    fn convert<V: Lanes>(&self, zero: V, index: usize, start: usize, len: usize, out: &mut [f64]) {
        vectorized!(zero, {
            let stride = out.len() / self.rows();
            let (real, imaginary) = out.split_at_mut(self.channels * stride);
            for (channel, real) in real.chunks_exact_mut(stride).enumerate() {
                let imaginary = imaginary.get_mut(channel * stride..).unwrap_or_default();
                self.copy_channel(
                    index * self.channels + channel,
                    start,
                    &mut real[..len],
                    imaginary,
                );
            }
        })
    }

    /// Fills `real`, and for a complex signal as much of `imaginary`, with the samples from `start`
    /// on. The channel is counted through all the signals.
    #[inline(always)]
    pub(super) fn copy_channel(
        &self,
        channel: usize,
        start: usize,
        real: &mut [f64],
        imaginary: &mut [f64],
    ) {
        let first = (channel * self.samples + start) << usize::from(self.complex);
        let imaginary = self.complex.then_some(imaginary);
        match self.values {
            Floats::F64(source) => widen(&source[first..], real, imaginary),
            Floats::F32(source) => widen(&source[first..], real, imaginary),
        }
    }

    /// Refuses a signal with a variance that is neither a normal number nor a constant row's 0.
    pub(super) fn check_variances(&self, index: usize, matrix: &[f64]) -> Result<()> {
        for row in (0..self.rows()).filter(|row| !matrix[row * (self.rows() + 1)].is_normal()) {
            let ((first, step), channel) = (self.locate(index, row), row % self.channels);
            let sample = |t: usize| self.values.get(first + t * step);
            if (1..self.samples).any(|t| sample(t) - sample(0) != 0.0) {
                self.check_finite(index, channel)?;
                return Err(Error::Signal { index, cause: SignalCause::Range(channel) });
            }
        }
        Ok(())
    }

    /// Refuses a channel with a sample that is NaN or infinite.
    pub(super) fn check_finite(&self, index: usize, channel: usize) -> Result<()> {
        let (first, step) = self.locate(index, channel);
        match (0..self.samples * step).find(|at| !self.values.get(first + at).is_finite()) {
            Some(at) => {
                Err(Error::Signal { index, cause: SignalCause::NotFinite(channel, at / step) })
            }
            None => Ok(()),
        }
    }

    /// Turns the covariance of the rows into that of the complex channels, `A + iB`, embedded as
    /// `[[A, -B], [B, A]]`. A real signal's is left as it is.
    pub(super) fn make_hermitian(&self, matrix: &mut [f64]) {
        if !self.complex {
            return;
        }
        let d = self.channels;
        let (top, bottom) = matrix.split_at_mut(2 * d * d);
        for (top, bottom) in top.chunks_exact_mut(2 * d).zip(bottom.chunks_exact_mut(2 * d)) {
            for j in 0..d {
                let (a, b) = (top[j] + bottom[d + j], bottom[j] - top[d + j]);
                (top[j], top[d + j], bottom[j], bottom[d + j]) = (a, -b, b, a);
            }
        }
    }

    /// Writes an embedded matrix as complex entries, exactly Hermitian.
    pub(super) fn write_complex(&self, embedded: &[f64], out: &mut [f64]) {
        let (d, (out, _)) = (self.channels, out.as_chunks_mut());
        for i in 0..d {
            for j in 0..i {
                let (a, b) = (embedded[i * 2 * d + j], embedded[(d + i) * 2 * d + j]);
                (out[i * d + j], out[j * d + i]) = ([a, b], [a, -b]);
            }
            out[i * d + i] = [embedded[i * 2 * d + i], 0.0];
        }
    }
}

#[inline(always)]
fn widen<T: Copy + Into<f64>>(source: &[T], real: &mut [f64], imaginary: Option<&mut [f64]>) {
    if let Some(imaginary) = imaginary {
        for ((re, im), &[a, b]) in real.iter_mut().zip(imaginary).zip(source.as_chunks().0) {
            (*re, *im) = (a.into(), b.into());
        }
    } else {
        for (out, &sample) in real.iter_mut().zip(source) {
            *out = sample.into();
        }
    }
}
