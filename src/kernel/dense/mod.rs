//! Arithmetic on one large matrix at a time, with the vectors running along its rows.
//!
//! A batch of large matrices falls out of the cache, and a lone one would be stored once a lane. So
//! they get the lane type `f64`, a batch of one. The generic code above this module then runs as it
//! is, and hands the operations that cost `d³` to the kernels here.
//!
//! A matrix is stored in *panels* of eight columns, each row by row, so that one [`Row`] of a panel
//! is one cache line. The size is padded to a multiple of eight at the top and the left, where the
//! sums of a factorisation are shortest.

mod block;
mod cholesky;
pub(crate) mod columns;
mod divide;
mod hermitian;
mod householder;
mod matrix;
pub(crate) mod packed;
mod rows;
mod secular;
pub(crate) mod sums;
#[cfg(test)]
mod tests;

pub(crate) use divide::turn_to_eigenvectors;
pub(crate) use householder::Householder;
pub(crate) use matrix::Matrix;

use std::ops::Range;

use super::Lanes;

/// The columns of a panel.
pub(crate) const PANEL: usize = 8;

/// One row of a panel.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(crate) struct Row(pub [f64; PANEL]);

impl Row {
    /// The vector that starts at a column.
    #[inline(always)]
    pub fn load<V: Lanes>(&self, zero: V, column: usize) -> V {
        zero.load(&self.0[column..])
    }

    #[inline(always)]
    pub fn store<V: Lanes>(&mut self, column: usize, vector: V) {
        vector.store(&mut self.0[column..]);
    }
}

/// The first column of each vector in a [`Row`].
#[inline(always)]
pub(crate) fn vectors<V: Lanes>() -> impl Iterator<Item = usize> {
    (0..PANEL / V::WIDTH).map(|k| k * V::WIDTH)
}

/// The rows, and columns, that come before a matrix's own.
#[inline(always)]
const fn padding(d: usize) -> usize {
    d.next_multiple_of(PANEL) - d
}

/// The matrix's own columns in panel `p`.
#[inline(always)]
pub(crate) fn own_columns(d: usize, p: usize) -> Range<usize> {
    (PANEL * p).saturating_sub(padding(d))..PANEL * (p + 1) - padding(d)
}

/// Vectors, seen as floats.
#[inline(always)]
pub(crate) fn floats<V: Lanes>(vectors: &[V]) -> &[f64] {
    // SAFETY: the trait's contract gives a vector the layout of `WIDTH` floats.
    unsafe { std::slice::from_raw_parts(vectors.as_ptr().cast(), vectors.len() * V::WIDTH) }
}

#[inline(always)]
pub(crate) fn floats_mut<V: Lanes>(vectors: &mut [V]) -> &mut [f64] {
    // SAFETY: as in `floats`; and by the same contract, any floats leave a valid vector.
    unsafe { std::slice::from_raw_parts_mut(vectors.as_mut_ptr().cast(), vectors.len() * V::WIDTH) }
}

/// Evaluates an expression with `zero` of the vector type that this thread's call runs on.
macro_rules! with_vectors {
    (|$zero:ident| $body:expr) => {
        $crate::kernel::dispatch!(vectors $crate::kernel::Level::current(), |$zero| $body)
    };
}
pub(crate) use with_vectors;
