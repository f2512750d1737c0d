//! Tangent vectors of rows of semidefinite blocks, where each block has a chart of its own.

use std::sync::OnceLock;

use super::workspace::add_to_diagonal;
use super::{Cost, Driver, Form, Pooled, Sink, Source, Spectral, matrix};
use crate::error::{Result, require};
use crate::executor::Executor;
use crate::kernel::{Lanes, MAX_WIDTH, Shape, dispatch, vectorized};
use crate::stack::Stack;

/// A block `X` becomes the [vector](super::tangent_vectors) of `log(W (X + S) W')`, times gains.
#[derive(Clone, Copy, Debug)]
pub struct Chart<'a> {
    /// The positive diagonal of each block's `S`.
    pub offsets: &'a [f64],
    /// Each block's `W`, row by row.
    pub whiteners: &'a [f64],
    /// One for each entry of a row's vector.
    pub gains: &'a [f64],
    /// These keep a block definite when one of its rows dwarfs the rest. `S` grows by the first
    /// times the mean of `1 + X_ii / S_ii`. The whitened diagonal grows by the second times its sum.
    pub guards: [f64; 2],
}

impl Chart<'_> {
    /// Writes the vectors of real, semidefinite `blocks`, in which those of a row follow each other.
    ///
    /// # Errors
    /// If the sizes do not match, or a block has no finite logarithm.
    pub fn vectors(
        self,
        blocks: Stack<'_>,
        out: &mut [f64],
        executor: &Executor<'_>,
    ) -> Result<()> {
        let (d, sink) = (blocks.size(), Sink::like(&blocks, Form::Vectors));
        let (count, stride) = (self.offsets.len() / d, sink.stride());
        require!(
            !blocks.is_complex()
                && self.offsets.iter().all(|&offset| offset > 0.0)
                && count > 0
                && [self.whiteners.len(), self.gains.len()] == [count * d * d, count * stride],
            "the chart does not fit the blocks"
        );
        if let (1, Some(powers)) = (d, blocks.in_place(0..blocks.len())) {
            let charts = self.offsets.iter().zip(self.whiteners).zip(self.gains).cycle();
            for ((out, x), ((offset, w), gain)) in out.iter_mut().zip(powers).zip(charts) {
                *out = ((x + offset) * (1.0 + self.guards[0]) * w * w).ln() * gain;
            }
            return Ok(());
        }
        dispatch!(executor.level().for_stack(d, blocks.len()), |zero| {
            let driver = Driver::over(zero, &blocks, Cost::SPECTRAL, executor);
            // The whiteners of a full batch, by the block that it starts with.
            let known: Vec<_> = (0..count).map(|_| OnceLock::new()).collect();
            driver.write([&Source::Symmetric(blocks)], stride, out, &|work, batch, [mut x], out| {
                let (first, used) = (batch * zero.lanes().len(), out.len() / stride);
                // Spare lanes repeat the last block.
                let own: [usize; MAX_WIDTH] =
                    std::array::from_fn(|lane| (first + lane.min(used - 1)) % count);
                let known = &known;
                let white = vectorized!(zero, {
                    let (one, mut size) = (zero.splat(1.0), zero.splat(d as f64));
                    for i in 0..d {
                        size =
                            size + x[(i, i)] / zero.gather(|lane| self.offsets[own[lane] * d + i]);
                    }
                    let share = size.mul_add(zero.splat(self.guards[0] / d as f64), one);
                    for i in 0..d {
                        let offset = zero.gather(|lane| self.offsets[own[lane] * d + i]);
                        x[(i, i)] = offset.mul_add(share, x[(i, i)]);
                    }
                    let gather = || {
                        let w = matrix!(work, (d, d), |i, j| {
                            zero.gather(|lane| self.whiteners[(own[lane] * d + j) * d + i])
                        });
                        w.map(Pooled::keep)
                    };
                    let last = OnceLock::new();
                    let w = if used == zero.lanes().len() { &known[own[0]] } else { &last };
                    let w = w.get_or_init(gather).as_ref().map_err(Clone::clone)?;
                    // Unlike `W X W'`, the square of a whitened factor stays semidefinite in rounding.
                    x.cholesky();
                    let lower = matrix!(work, (d, d), |i, j| if i < j { zero } else { x[(j, i)] })?;
                    let factor = work.product(w, &lower, Shape::Lower)?;
                    let mut white = work.gram(&*work.transposed(&factor)?)?;
                    let trace = white.trace();
                    let valid = trace.lanes().iter().all(|&sum| sum > 0.0 && sum.is_finite());
                    require!(valid, "a block is not finite and semidefinite");
                    add_to_diagonal(&mut white, trace * zero.splat(self.guards[1]));
                    Ok(white)
                })?;
                let log = Spectral::Log.of_matrix(work, &white)?;
                sink.write(&log, batch, out)?;
                vectorized!(zero, {
                    for (vector, block) in out.chunks_exact_mut(stride).zip(own) {
                        let gains = &self.gains[block * stride..];
                        vector.iter_mut().zip(gains).for_each(|(v, g)| *v *= g);
                    }
                });
                Ok(())
            })
        })
    }
}
