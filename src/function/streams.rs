//! Moves batches between the caller's arrays and the lanes.
//!
//! A *vector* lists a symmetric matrix's upper triangle row by row, with the entries off the
//! diagonal times √2, so that it has the matrix's norm. For a Hermitian matrix it lists the real
//! parts so, and then the imaginary parts off the diagonal.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::workspace::{Pooled, Workspace, matrix};
use crate::error::{Error, Result};
use crate::kernel::{Lanes, Layout, Level, Square, triangle, vectorized};
use crate::memory::{filled, grow};
use crate::spd::{SUMMARY_LEN, pack};
use crate::stack::Stack;

/// Matrices to read. A source of one matrix gives it for every batch.
pub(crate) enum Source<'a> {
    /// Matrices that are checked to be positive definite as they are read.
    Definite(Stack<'a>, Layout),
    /// Matrices that are known to be symmetric up to rounding.
    Symmetric(Stack<'a>),
}

impl<'a> Source<'a> {
    pub fn definite(stack: Stack<'a>, level: Level) -> Result<Self> {
        Ok(Self::Definite(stack, Layout::new(stack.size(), stack.is_complex(), level)?))
    }

    /// A batch. Spare lanes repeat the last matrix.
    pub fn read<'w, V: Lanes>(
        &self,
        work: &'w Workspace<V>,
        batch: usize,
    ) -> Result<Pooled<'w, V>> {
        let (Self::Definite(stack, _) | Self::Symmetric(stack)) = self;
        let (zero, d) = (work.zero, stack.size());
        let first = if stack.len() == 1 { 0 } else { batch * V::WIDTH };
        if let Self::Definite(_, layout) = self {
            let mut packed = work.packed.borrow_mut();
            let record = grow(&mut packed, (layout.len() + SUMMARY_LEN) * V::WIDTH)?;
            pack(zero, stack, layout, first, record)?;
            return unpack(work, layout, zero.view(record));
        }
        let count = V::WIDTH.min(stack.len() - first);
        let mut wide = filled(0.0, stack.scratch_len() * count)?;
        let all = stack.matrices(first..first + count, &mut wide);
        let mut result = matrix!(work, (d, d), |i, j| {
            zero.gather(|lane| all[(lane.min(count - 1) * d + i) * d + j])
        })?;
        let square = &mut *result;
        vectorized!(zero, {
            for (i, j) in (0..d).flat_map(|i| (0..i).map(move |j| (i, j))) {
                let mean =
                    (square[(j, i)] - square[(i, j)]).mul_add(zero.splat(0.5), square[(i, j)]);
                (square[(i, j)], square[(j, i)]) = (mean, mean);
            }
        });
        Ok(result)
    }
}

/// A packed batch, whole.
pub(crate) fn unpack<'w, V: Lanes>(
    work: &'w Workspace<V>,
    layout: &Layout,
    packed: &[V],
) -> Result<Pooled<'w, V>> {
    let mut result = work.take((layout.d(), layout.d()))?;
    let square = &mut *result;
    vectorized!(work.zero, {
        for ((i, j), &entry) in layout.cells().zip(packed) {
            (square[(i, j)], square[(j, i)]) = (entry, entry);
        }
    });
    Ok(result)
}

/// The matrices of a batch of vectors, for `sink` of the form [`Form::Vectors`].
pub(super) fn read_vectors<'w, V: Lanes>(
    work: &'w Workspace<V>,
    sink: Sink,
    vectors: &[f64],
    batch: usize,
) -> Result<Pooled<'w, V>> {
    let (zero, d, stride) = (work.zero, sink.channels, sink.stride());
    let vectors = &vectors[batch * V::WIDTH * stride..];
    let last = vectors.len() / stride - 1;
    matrix!(work, (sink.size(), sink.size()), |row, column| {
        let (i, j) = (row % d, column % d);
        let (top, right) = (i.min(j), i.max(j));
        let real = triangle(d) - triangle(d - top) + right - top;
        let (at, factor) = match (row / d == column / d, i == j) {
            (true, true) => (real, 1.0),
            (true, false) => (real, FRAC_1_SQRT_2),
            (false, true) => (real, 0.0),
            (false, false) => {
                let sign = if (row > column) == (i < j) { 1.0 } else { -1.0 };
                (triangle(d) + real - top - 1, sign * FRAC_1_SQRT_2)
            }
        };
        zero.gather(|lane| vectors[lane.min(last) * stride + at]) * zero.splat(factor)
    })
}

/// How results are laid out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// Like a stack.
    Matrices,
    /// The same, for matrices whose diagonal is positive unless it has underflowed.
    Definite,
    Vectors,
}

/// Results to write.
#[derive(Clone, Copy)]
pub(crate) struct Sink {
    pub form: Form,
    pub channels: usize,
    pub complex: bool,
}

impl Sink {
    /// For results of the size and kind of a stack's matrices.
    pub fn like(stack: &Stack<'_>, form: Form) -> Self {
        Self { form, channels: stack.channels(), complex: stack.is_complex() }
    }

    /// The size of the real matrices that the kernels see.
    pub fn size(self) -> usize {
        self.channels << usize::from(self.complex)
    }

    /// The floats in one result.
    pub fn stride(self) -> usize {
        match (self.form, self.complex) {
            (Form::Vectors, false) => triangle(self.channels),
            (Form::Vectors, true) => self.channels * self.channels,
            (Form::Matrices | Form::Definite, _) => self.channels * self.size(),
        }
    }

    /// Writes as many of a batch's results as `out` has room for.
    pub fn write<V: Lanes>(self, x: &Square<V>, batch: usize, out: &mut [f64]) -> Result<()> {
        let (d, stride, zero) = (self.channels, self.stride(), x[(0, 0)].splat(0.0));
        vectorized!(zero, {
            let (half, root) = (zero.splat(0.5), zero.splat(SQRT_2));
            let (mut real, mut imaginary) = (vec![zero; d], vec![zero; self.size() - d]);
            let (mut in_range, mut pairs) = (zero.le(zero), vec![[zero; 2]; imaginary.len()]);
            for i in 0..d {
                let from = if self.form == Form::Vectors { i } else { 0 };
                for j in from..d {
                    real[j] = x[(i, j)];
                }
                for j in from..imaginary.len() {
                    imaginary[j] = x[(d + i, j)] * half - x[(i, d + j)] * half;
                }
                if self.form == Form::Definite {
                    in_range = in_range & zero.lt(real[i]);
                }
                let written = if self.form == Form::Vectors {
                    for entry in real.iter_mut().skip(i + 1).chain(imaginary.iter_mut().skip(i + 1))
                    {
                        *entry = *entry * root;
                    }
                    let (at, rest) = (triangle(d) - triangle(d - i), imaginary.get(i + 1..));
                    if let Some(rest) = rest {
                        in_range =
                            in_range & scatter(rest, out, stride, triangle(d) + at - i, zero);
                    }
                    scatter(&real[i..], out, stride, at, zero)
                } else if self.complex {
                    for j in 0..d {
                        pairs[j] = [real[j], imaginary[j]];
                    }
                    scatter(pairs.as_flattened(), out, stride, 2 * d * i, zero)
                } else {
                    scatter(&real, out, stride, d * i, zero)
                };
                in_range = in_range & written;
            }
            match V::bits(!in_range).trailing_zeros() as usize {
                lane if lane >= out.len() / stride => Ok(()),
                lane => Err(Error::Range(format!("result {}", batch * V::WIDTH + lane))),
            }
        })
    }
}

/// Writes each lane of `entries` to its own result, from `at` on. Returns the finite lanes.
#[inline(always)]
fn scatter<V: Lanes>(entries: &[V], out: &mut [f64], stride: usize, at: usize, zero: V) -> V::Mask {
    for (lane, result) in (0..V::WIDTH).zip(out.chunks_exact_mut(stride)) {
        for (out, entry) in result[at..][..entries.len()].iter_mut().zip(entries) {
            *out = entry.lanes()[lane];
        }
    }
    let mut finite = zero.le(zero);
    for entry in entries {
        finite = finite & entry.abs().le(zero.splat(f64::MAX));
    }
    finite
}
