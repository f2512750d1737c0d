//! Inner products of rows at any offset, with the samples across the lanes.

use crate::interrupt;
use crate::kernel::{Lanes, vectorized};

/// Rows that start a stride apart.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a>(pub &'a [f64], pub usize);

impl<'a> Rows<'a> {
    /// A row, and whatever follows it.
    #[inline(always)]
    pub fn row(self, index: usize) -> &'a [f64] {
        &self.0[index * self.1..]
    }
}

/// The rows of each side whose sums are kept in registers.
const BLOCK: usize = 3;

/// Writes `scale a b'`, for `d` rows of `len`. Those of `a` must go on with zeros to a whole vector.
pub(super) fn products<V: Lanes>(
    zero: V,
    [a, b]: [Rows<'_>; 2],
    len: usize,
    scale: f64,
    symmetric: bool,
    d: usize,
    out: &mut [f64],
) {
    vectorized!(zero, {
        let (zero, len) = (zero.splat(0.0), len.next_multiple_of(V::WIDTH));
        for top in (0..d).step_by(BLOCK).take_while(|_| !interrupt::requested_within(d)) {
            for left in (0..if symmetric { top + 1 } else { d }).step_by(BLOCK) {
                let rows: [_; BLOCK] = std::array::from_fn(|k| &a.row((top + k).min(d - 1))[..len]);
                let columns: [_; BLOCK] =
                    std::array::from_fn(|k| &b.row((left + k).min(d - 1))[..len]);
                let mut sums = [[zero; BLOCK]; BLOCK];
                let mut at = 0;
                while at + V::WIDTH <= len {
                    for j in 0..BLOCK {
                        let y = zero.load(&columns[j][at..at + V::WIDTH]);
                        for i in 0..BLOCK {
                            let x = zero.load(&rows[i][at..at + V::WIDTH]);
                            sums[i][j] = x.mul_add(y, sums[i][j]);
                        }
                    }
                    at += V::WIDTH;
                }
                for i in 0..BLOCK {
                    for j in 0..BLOCK {
                        let (row, column) = (top + i, left + j);
                        if row < d && column < if symmetric { row + 1 } else { d } {
                            out[row * d + column] = sums[i][j].total() * scale;
                            if symmetric {
                                out[column * d + row] = out[row * d + column];
                            }
                        }
                    }
                }
            }
        }
    })
}
