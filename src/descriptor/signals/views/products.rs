//! Inner products of rows at any offset, with the samples across the lanes.

use crate::interrupt;
use crate::kernel::{Lanes, MAX_WIDTH, vectorized};

/// Rows that start a stride apart.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a>(pub &'a [f64], pub usize);

impl<'a> Rows<'a> {
    /// A row, and whatever follows it.
    #[inline(always)]
    pub fn row(self, index: usize) -> &'a [f64] {
        &self.0[index * self.1..]
    }

    #[inline(always)]
    fn three(self, [i, j, k]: [usize; BLOCK], at: usize, len: usize) -> [&'a [f64]; BLOCK] {
        [&self.row(i)[at..][..len], &self.row(j)[at..][..len], &self.row(k)[at..][..len]]
    }
}

/// The rows of each side whose sums are kept in registers.
const BLOCK: usize = 3;
/// The samples of a long trial that are worked on at a time, and so stay in cache.
pub(super) const SPAN: usize = 512;

/// Adds `scale a b'`, for `d` rows of `len`, to rows that are `stride` apart. Those of `a` must go
/// on with zeros to a whole vector.
pub(super) fn products<V: Lanes>(
    zero: V,
    [a, b]: [Rows<'_>; 2],
    len: usize,
    scale: f64,
    symmetric: bool,
    [d, stride]: [usize; 2],
    out: &mut [f64],
) {
    vectorized!(zero, {
        let (zero, all) = (zero.splat(0.0), len.next_multiple_of(V::WIDTH));
        // Past the last row, a tile repeats it, and so writes the same entries again.
        let block = |first: usize| [first, (first + 1).min(d - 1), (first + 2).min(d - 1)];
        for start in (0..all).step_by(SPAN) {
            let len = SPAN.min(all - start);
            for top in (0..d).step_by(BLOCK).take_while(|_| !interrupt::requested_within(d)) {
                let down = block(top);
                let rows = a.three(down, start, len);
                for left in (0..if symmetric { top + 1 } else { d }).step_by(BLOCK) {
                    let on = block(left);
                    let columns = b.three(on, start, len);
                    let mut sums = [zero; BLOCK * BLOCK];
                    let mut at = 0;
                    while at + V::WIDTH <= len {
                        for j in 0..BLOCK {
                            let y = zero.load(&columns[j][at..at + V::WIDTH]);
                            for i in 0..BLOCK {
                                let x = zero.load(&rows[i][at..at + V::WIDTH]);
                                sums[i * BLOCK + j] = x.mul_add(y, sums[i * BLOCK + j]);
                            }
                        }
                        at += V::WIDTH;
                    }
                    let mut totals = totals(sums, scale);
                    for k in 0..BLOCK * BLOCK {
                        totals[k] += out[down[k / BLOCK] * stride + on[k % BLOCK]];
                    }
                    for i in 0..BLOCK {
                        for j in 0..BLOCK {
                            out[down[i] * stride + on[j]] = totals[i * BLOCK + j];
                            if symmetric {
                                out[on[j] * stride + down[i]] = totals[i * BLOCK + j];
                            }
                        }
                    }
                }
            }
        }
    })
}

/// Each vector's total, times `scale`. Summed side by side, they take half as many shuffles.
#[inline(always)]
fn totals<V: Lanes>(mut sums: [V; MAX_WIDTH + 1], scale: f64) -> [f64; MAX_WIDTH + 1] {
    let mut totals = [sums[MAX_WIDTH].total() * scale; MAX_WIDTH + 1];
    for group in 0..MAX_WIDTH / V::WIDTH {
        let first = group * V::WIDTH;
        for half in [4, 2, 1] {
            for k in 0..if half < V::WIDTH { half } else { 0 } {
                let (low, high) = sums[first + k].zip(sums[first + k + half]);
                sums[first + k] = low + high;
            }
        }
        (sums[first] * sums[first].splat(scale)).store(&mut totals[first..]);
    }
    totals
}
