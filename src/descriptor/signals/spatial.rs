//! Spatial filters: weighted sums of a signal's channels, with the samples across the lanes.

use super::input::Window;
use super::{SLAB, Signals};
use crate::error::{Error, Result, require};
use crate::executor::{Executor, Job};
use crate::interrupt;
use crate::kernel::{Lanes, Prefetcher, dispatch, vectorized};

/// The filters, and the vectors of samples, whose sums are kept in registers.
const FILTERS: usize = 4;
const VECTORS: usize = 2;

/// Writes `W x` for each signal `x`, with the axes (signals, filters, samples).
///
/// `weights` holds the real matrix `W`, row by row. For a complex signal, a row has the weights of
/// the channels' real parts, and then those of their imaginary parts.
///
/// # Errors
/// If `weights` or `out` has the wrong length, or a result is not finite.
pub fn spatial_filter(
    signals: Signals<'_>,
    weights: &[f64],
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let (n, d, samples) = (signals.count(), signals.rows(), signals.samples);
    let size = weights.len() / d * samples;
    require!(
        size > 0 && weights.len().is_multiple_of(d) && n.checked_mul(size) == Some(out.len()),
        "each filter needs {d} weights, and a row of the output for each signal"
    );
    let cost = d as f64 * (0.3 * samples as f64 + 0.03 * size as f64);
    let (job, per_task) = Job::filling("spatial filters", n, cost, size * size_of::<f64>());
    let (level, tasks) = (executor.level(), out.chunks_mut(per_task * size).enumerate());
    executor.run(job, tasks, |(task, out)| {
        let mut buffer = Vec::new();
        for (index, out) in (task * per_task..).zip(out.chunks_exact_mut(size)) {
            let mut finite = true;
            for start in (0..samples).step_by(SLAB) {
                let slab = start..samples.min(start + SLAB);
                dispatch!(vectors level, |zero| {
                    signals.for_each_window(zero, index, slab, &mut buffer, |window| {
                        finite &= filter_window(zero, &window, weights, d, out);
                    })
                })?;
                interrupt::check()?;
            }
            if !finite {
                (0..signals.channels)
                    .try_for_each(|channel| signals.check_finite(index, channel))?;
                return Err(Error::Range(format!("a spatial filter's output for signal {index}")));
            }
        }
        Ok(())
    })
}

/// Writes the window's part of each row of `out`, and says whether that is finite.
fn filter_window<V: Lanes>(
    zero: V,
    window: &Window<'_>,
    weights: &[f64],
    d: usize,
    out: &mut [f64],
) -> bool {
    vectorized!(zero, {
        let (count, step, zero) = (weights.len() / d, VECTORS * V::WIDTH, zero.splat(0.0));
        let (samples, mut zeros) = (out.len() / count, zero);
        let mut ahead = Prefetcher::of(
            Some(window.ahead).filter(|ahead| !ahead.is_empty()),
            window.len.div_ceil(step) * count.div_ceil(FILTERS) * d * VECTORS,
        );
        for at in (0..window.len).step_by(step) {
            // The last step overlaps the one before it, so that every sample is rounded alike.
            let (at, len) = (at.min(window.len.saturating_sub(step)), step.min(window.len));
            for first in (0..count).step_by(FILTERS) {
                let filters: [&[f64]; FILTERS] =
                    std::array::from_fn(|k| &weights[(first + k).min(count - 1) * d..][..d]);
                let mut sums = [[zero; VECTORS]; FILTERS];
                for c in 0..d {
                    let row = &window.values[c * window.stride + at..][..len];
                    for v in 0..VECTORS {
                        ahead.step();
                        let x = match len == step {
                            true => zero.load(&row[v * V::WIDTH..]),
                            false => zero.gather(|lane| row[(v * V::WIDTH + lane).min(len - 1)]),
                        };
                        for k in 0..FILTERS {
                            sums[k][v] = zero.splat(filters[k][c]).mul_add(x, sums[k][v]);
                        }
                    }
                }
                for (filter, sums) in (first..count).zip(sums) {
                    let out = &mut out[filter * samples + window.start + at..][..len];
                    for (out, sum) in out.chunks_mut(V::WIDTH).zip(sums) {
                        // 0 times what is not finite is NaN, and so is any sum with that.
                        zeros = zeros + zero * sum;
                        match len == step {
                            true => sum.store(out),
                            false => out.copy_from_slice(&sum.lanes()[..out.len()]),
                        }
                    }
                }
            }
        }
        zeros.total() == 0.0
    })
}
