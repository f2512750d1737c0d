//! Accumulates means and scatter, with the samples across the lanes.
//!
//! Samples are taken a chunk at a time, centred on the chunk's own mean, and chunks are merged by
//! Chan's formula, so nothing large ever cancels. Each channel's first sample is subtracted before
//! anything else, which leaves a constant channel a variance of exactly 0.

use crate::error::Result;
use crate::interrupt;
use crate::kernel::{Lanes, vectorized};
use crate::memory::{Buffer, filled};

/// The samples in a chunk: enough to hide the sums across lanes that end each tile, few enough
/// that three channels stay in the first-level cache (`cargo bench -- covariances`).
pub(super) const CHUNK: usize = 512;

/// What is known of the samples so far.
pub(super) struct Moments {
    pub count: f64,
    pub origin: Vec<f64>,
    /// Measured from the origin.
    pub mean: Vec<f64>,
    /// The lower triangle of a full matrix: the sum of the centred samples' outer products.
    pub scatter: Vec<f64>,
}

impl Moments {
    pub fn new(d: usize) -> Result<Self> {
        Ok(Self {
            count: 0.0,
            origin: vec![0.0; d],
            mean: vec![0.0; d],
            scatter: filled(0.0, d * d)?,
        })
    }

    /// Takes in the moments of further samples.
    pub fn merge(&mut self, other: &Self) {
        let (d, share) = (self.mean.len(), other.count / (self.count + other.count));
        let gap = |i: usize| (other.origin[i] - self.origin[i]) + (other.mean[i] - self.mean[i]);
        let gaps: Vec<f64> = (0..d).map(gap).collect();
        for i in 0..d {
            for j in 0..=i {
                self.scatter[i * d + j] +=
                    other.scatter[i * d + j] + gaps[i] * gaps[j] * self.count * share;
            }
            self.mean[i] += gaps[i] * share;
        }
        self.count += other.count;
    }

    /// Writes the covariance matrix, with the divisor `count - 1`.
    pub fn write(&self, out: &mut [f64]) {
        let (d, scale) = (self.mean.len(), 1.0 / (self.count - 1.0));
        for (i, row) in self.scatter.chunks_exact(d).enumerate() {
            for (j, &sum) in row[..=i].iter().enumerate() {
                (out[i * d + j], out[j * d + i]) = (sum * scale, sum * scale);
            }
        }
    }
}

pub(super) struct Accumulator<V> {
    pub zero: V,
    pub moments: Moments,
    centred: Buffer,
}

impl<V: Lanes> Accumulator<V> {
    /// The floats between channels: a chunk and a spare sample, off the cache's critical strides.
    const STRIDE: usize = CHUNK + 8;

    pub fn new(zero: V, d: usize) -> Result<Self> {
        let centred = Buffer::zeroed(d * Self::STRIDE)?;
        Ok(Self { zero, moments: Moments::new(d)?, centred })
    }

    pub fn reset(&mut self) {
        self.moments.count = 0.0;
        self.moments.mean.fill(0.0);
        self.moments.scatter.fill(0.0);
    }

    /// Adds `len` samples. Channel `c` starts at `samples[c * stride]`.
    pub fn add(&mut self, samples: &[f64], stride: usize, len: usize) {
        let size = len.div_ceil(len.div_ceil(CHUNK)).next_multiple_of(V::WIDTH);
        for start in (0..len).step_by(size) {
            let vectors = self.centre(&samples[start..], stride, size.min(len - start));
            self.multiply(vectors);
        }
    }

    /// Centres a chunk, and returns the vectors that each channel then takes.
    fn centre(&mut self, samples: &[f64], stride: usize, len: usize) -> usize {
        vectorized!(self.zero, {
            let (zero, moments) = (self.zero.splat(0.0), &mut self.moments);
            let (first, share) = (moments.count == 0.0, len as f64 / (moments.count + len as f64));
            // Chan's term for the gap between the means goes in as one more sample.
            let (weight, inverse) = ((moments.count * share).sqrt(), 1.0 / len as f64);
            let padded = (len + usize::from(!first)).next_multiple_of(V::WIDTH);
            for (c, centred) in self.centred.chunks_exact_mut(Self::STRIDE).enumerate() {
                let samples = &samples[c * stride..][..len];
                if first {
                    moments.origin[c] = samples[0];
                }
                let origin = moments.origin[c];
                let mean = shifted_sum(zero, samples, origin) * inverse;
                let gap = mean - moments.mean[c];
                moments.mean[c] += gap * share;

                let whole = len / V::WIDTH * V::WIDTH;
                let (body, tail) = centred[..padded].split_at_mut(whole);
                for (out, sample) in
                    body.chunks_exact_mut(V::WIDTH).zip(samples.chunks_exact(V::WIDTH))
                {
                    (zero.load(sample) - zero.splat(origin) - zero.splat(mean)).store(out);
                }
                for (at, out) in (whole..).zip(tail) {
                    *out = match samples.get(at) {
                        Some(sample) => sample - origin - mean,
                        None if at == len => gap * weight,
                        None => 0.0,
                    };
                }
            }
            moments.count += len as f64;
            padded / V::WIDTH
        })
    }

    /// Adds the centred chunk's products to the scatter, in 3 x 3 register tiles.
    fn multiply(&mut self, vectors: usize) {
        vectorized!(self.zero, {
            let (zero, d) = (self.zero.splat(0.0), self.moments.mean.len());
            let (centred, scatter) = (zero.view(&self.centred), &mut self.moments.scatter[..]);
            // A last, partial tile repeats the last channel, and drops what it finds.
            let channel =
                |c: usize| &centred[c.min(d - 1) * (Self::STRIDE / V::WIDTH)..][..vectors];
            for j in (0..d).step_by(3) {
                let columns = [channel(j), channel(j + 1), channel(j + 2)];
                keep::<V, true>(products::<V, true>(zero, columns, columns), scatter, d, j, j);
                for i in (j + 3..d).step_by(3) {
                    let rows = [channel(i), channel(i + 1), channel(i + 2)];
                    keep::<V, false>(products::<V, false>(zero, rows, columns), scatter, d, i, j);
                }
                if interrupt::requested_within(d) {
                    return;
                }
            }
        })
    }
}

#[inline(always)]
fn shifted_sum<V: Lanes>(zero: V, samples: &[f64], origin: f64) -> f64 {
    let (mut sums, blocks) = ([zero; 4], samples.chunks_exact(4 * V::WIDTH));
    let rest: f64 = blocks.remainder().iter().map(|sample| sample - origin).sum();
    for block in blocks {
        for k in 0..4 {
            sums[k] = sums[k] + (zero.load(&block[k * V::WIDTH..]) - zero.splat(origin));
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).total() + rest
}

#[inline(always)]
fn products<V: Lanes, const DIAGONAL: bool>(
    zero: V,
    rows: [&[V]; 3],
    columns: [&[V]; 3],
) -> [[V; 3]; 3] {
    let mut sums = [[zero; 3]; 3];
    for k in 0..rows[0].len() {
        for i in 0..3 {
            for j in 0..if DIAGONAL { i + 1 } else { 3 } {
                sums[i][j] = sums[i][j].plus(rows[i][k], columns[j][k]);
            }
        }
    }
    sums
}

#[inline(always)]
fn keep<V: Lanes, const DIAGONAL: bool>(
    sums: [[V; 3]; 3],
    scatter: &mut [f64],
    d: usize,
    top: usize,
    left: usize,
) {
    for i in 0..3 {
        if top + i < d {
            let len = if DIAGONAL { i + 1 } else { 3 };
            let row = &mut scatter[(top + i) * d + left..][..len];
            for j in 0..len {
                row[j] += sums[i][j].total();
            }
        }
    }
}
