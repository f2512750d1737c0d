//! Each view's blocks, from one trial.

use super::View;
use super::cosines::{Cosines, band};
use super::products::{Rows, products};
use crate::error::{Result, require};
use crate::kernel::Lanes;
use crate::memory::grow;

/// What the views share of one trial.
pub(super) struct Trial<'a> {
    pub d: usize,
    pub samples: usize,
    pub rows: Rows<'a>,
    pub means: &'a [f64],
    pub power: &'a [f64],
    pub cosines: Rows<'a>,
}

impl Trial<'_> {
    /// A channel's first coefficients, after its mean if `level`. Past the trial's length they are 0.
    #[inline(always)]
    fn coefficients(&self, channel: usize, level: bool, out: &mut [f64]) {
        let (mean, out) = out.split_at_mut(usize::from(level).min(out.len()));
        let (known, rest) = out.split_at_mut(out.len().min(self.samples - 1));
        mean.fill(self.means[channel]);
        if !known.is_empty() {
            known.copy_from_slice(&self.cosines.row(channel)[..known.len()]);
        }
        rest.fill(0.0);
    }

    /// The mean products of the channels with those `lag` samples earlier.
    fn lagged<V: Lanes>(&self, zero: V, lag: usize, out: &mut [f64]) {
        let (lag, scale) = (lag.min(self.samples), 1.0 / self.samples as f64);
        let pair = [Rows(&self.rows.0[lag..], self.rows.1), self.rows];
        out.fill(0.0);
        products(zero, pair, self.samples - lag, scale, false, [self.d; 2], out);
    }

    #[inline(always)]
    pub fn write<V: Lanes>(
        &self,
        zero: V,
        view: View<'_>,
        scratch: &mut Vec<f64>,
        out: &mut [f64],
    ) -> Result<()> {
        let (&Self { d, samples, power, .. }, [_, size, _]) = (self, view.shape(self.d));
        match view {
            View::Power => out.copy_from_slice(power),
            View::Bands(edges) => {
                out.fill(0.0);
                for (edges, out) in edges.windows(2).zip(out.chunks_exact_mut(d * d)) {
                    let (range, ends) = band(edges, samples);
                    let (len, plain) =
                        (range.len(), Rows(&self.cosines.0[range.start..], self.cosines.1));
                    let (stride, places) =
                        (len.next_multiple_of(V::WIDTH), zero.gather(|lane| lane as f64));
                    let room = grow(scratch, d * stride)?;
                    for at in (0..len).step_by(V::WIDTH) {
                        let mut weights = zero.splat(1.0);
                        let last = len as f64 - 1.0;
                        for (from, weight) in [(last, ends[1]), (last + 1.0, 0.0)] {
                            let past = zero.splat(from - at as f64).le(places);
                            weights = V::select(past, zero.splat(weight), weights);
                        }
                        let first = places.le(zero.splat(-(at as f64)));
                        let weights = V::select(first, zero.splat(ends[0]), weights);
                        for c in 0..d {
                            (zero.load(&plain.row(c)[at..]) * weights)
                                .store(&mut room[c * stride + at..]);
                        }
                    }
                    products(zero, [Rows(room, stride), plain], len, 1.0, true, [d, d], out);
                }
            }
            View::Delays(copies, lag) => {
                let product = grow(scratch, d * d)?;
                product.copy_from_slice(power);
                for step in 0..copies {
                    if step > 0 {
                        self.lagged(zero, step.saturating_mul(lag), product);
                    }
                    for copy in 0..copies - step {
                        for (top, row) in (copy * d..).zip(product.chunks_exact(d)) {
                            for (right, &entry) in ((copy + step) * d..).zip(row) {
                                (out[top * size + right], out[right * size + top]) = (entry, entry);
                            }
                        }
                    }
                }
            }
            View::Leads(_, lag, floor) => {
                let (product, gains) = grow(scratch, d * d + d)?.split_at_mut(d * d);
                (0..d).for_each(|c| gains[c] = (power[c * d + c] + floor).sqrt().recip());
                for (step, out) in out.chunks_exact_mut(d * d).enumerate() {
                    self.lagged(zero, (step + 1).saturating_mul(lag), product);
                    for (i, row) in out.chunks_exact_mut(d).enumerate() {
                        let pairs = product[i * d..].iter().zip(product[i..].iter().step_by(d));
                        for ((out, (own, mirror)), gain) in row.iter_mut().zip(pairs).zip(&*gains) {
                            *out = (own - mirror) * gains[i] * gain;
                        }
                    }
                }
            }
            View::Shape(_, level) => {
                out[d * size..].fill(0.0);
                (d..size).for_each(|i| out[i * size + i] = 1.0);
                for i in 0..d {
                    let mean = if level { self.means[i] } else { 0.0 };
                    let (moments, cosines) = out[i * size..][..size].split_at_mut(d);
                    for ((out, own), other) in
                        moments.iter_mut().zip(&power[i * d..]).zip(self.means)
                    {
                        *out = own + mean * other;
                    }
                    self.coefficients(i, level, cosines);
                    (d..size).for_each(|j| out[j * size + i] = out[i * size + j]);
                }
            }
            View::Waveform(k, level, loud) => {
                let loudness = power.iter().step_by(d + 1).sum::<f64>() / d as f64;
                let gain = (1.0 + loudness / loud).sqrt().recip();
                for (c, row) in out.chunks_exact_mut(k).enumerate() {
                    self.coefficients(c, level, row);
                }
                out.iter_mut().for_each(|x| *x *= gain);
            }
            View::Spectrogram(k, edges) => {
                require!(k > 1, "a spectrogram needs two stretches");
                // They overlap a little, to get a width with no prime factor above 5.
                let smooth = |width: &usize| 30_u128.pow(26).is_multiple_of(*width as u128);
                let width = (samples.div_ceil(k)..samples).find(smooth).unwrap_or(samples);
                let stretch =
                    |i: usize| &self.rows.row(i / k)[i % k * (samples - width) / (k - 1)..];
                let cosines = grow(scratch, d * k * width)?;
                Cosines::of_length(width).transform(zero, d * k, stretch, width, cosines)?;
                for (b, edges) in edges.windows(2).enumerate() {
                    let ((range, ends), bands) = (band(edges, width), out.len() / (d * k));
                    for (i, row) in cosines.chunks_exact(width).enumerate() {
                        out[i * bands + b] = match &row[range.clone()] {
                            [] => 0.0,
                            [only] => only * only * ends[0],
                            [first, inner @ .., last] => {
                                let sum = first * first * ends[0] + last * last * ends[1];
                                inner.iter().fold(sum, |sum, c| sum + c * c)
                            }
                        };
                    }
                }
            }
            View::Motifs(motifs) => motifs.write(zero, self.rows, d, samples, scratch, out)?,
        }
        Ok(())
    }
}
