//! Moves batches between the caller's arrays and the lanes.
//!
//! A *vector* lists a symmetric matrix's upper triangle row by row, with the entries off the
//! diagonal times √2, so that it has the matrix's norm. For a Hermitian matrix it lists the real
//! parts so, and then the imaginary parts off the diagonal.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::ops::Range;
use std::sync::Arc;

use super::workspace::{Pooled, Workspace, matrix};
use crate::error::{Error, Result};
use crate::kernel::{
    Lanes, Layout, Level, Matrices, deinterleave, interleave, triangle, vectorized,
};
use crate::memory::filled;
use crate::spd::{Input, Packer, SUMMARY_LEN, SpdSet};
use crate::stack::Stack;

/// Matrices to read. A source of one matrix gives it for every batch.
pub(crate) enum Source<'a> {
    /// Matrices that are checked to be positive definite as they are read.
    Definite(Stack<'a>, Arc<Layout>),
    /// Matrices that are known to be symmetric up to rounding.
    Symmetric(Stack<'a>),
    /// Matrices that are known to be positive definite.
    Set(&'a SpdSet),
}

impl<'a> Source<'a> {
    pub fn definite(matrices: impl Into<Input<'a>>, level: Level) -> Result<Self> {
        Ok(match matrices.into() {
            Input::Stack(x) => Self::Definite(x, Layout::shared(x.size(), x.is_complex(), level)?),
            Input::Set(set) => Self::Set(set),
        })
    }

    pub fn reader<V: Lanes>(&self, zero: V) -> Result<Reader<'_, V>> {
        let (mut packer, mut widened) = (None, Vec::new());
        let len = match self {
            Self::Definite(stack, layout) => {
                packer = Some(Packer::new(zero, *stack, layout, false)?);
                layout.len() + SUMMARY_LEN
            }
            Self::Symmetric(stack) => {
                widened = filled(0.0, stack.scratch_len() * V::WIDTH.min(stack.len()))?;
                stack.size() * stack.size()
            }
            Self::Set(_) => 0,
        };
        Ok(Reader { source: self, packer, numbers: filled(zero, len)?, widened })
    }
}

/// A source, with one thread's scratch.
pub(crate) struct Reader<'a, V> {
    source: &'a Source<'a>,
    packer: Option<Packer<'a, V>>,
    /// The latest batch: packed, or else row by row.
    numbers: Vec<V>,
    widened: Vec<f64>,
}

impl<V: Lanes> Reader<'_, V> {
    /// A batch. Spare lanes repeat the last matrix.
    pub fn read<'w>(&mut self, work: &'w Workspace<V>, batch: usize) -> Result<Pooled<'w, V>> {
        let stack = match self.source {
            Source::Definite(stack, _) | Source::Symmetric(stack) => stack,
            Source::Set(set) => return read_set(work, set, batch),
        };
        let (zero, d, len) = (work.zero, stack.size(), stack.len());
        let (first, numbers) = (if len == 1 { 0 } else { batch * V::WIDTH }, &mut self.numbers[..]);
        if let (Some(packer), Source::Definite(_, layout)) = (&mut self.packer, self.source) {
            packer.pack(first, numbers)?;
            return unpack(work, layout, numbers);
        }
        let given = stack.matrices(first..len.min(first + V::WIDTH), &mut self.widened);
        vectorized!(zero, {
            interleave(given, numbers);
            let half = zero.splat(0.5);
            matrix!(work, (d, d), |i, j| numbers[i * d + j] * half + numbers[j * d + i] * half)
        })
    }
}

/// A batch of a set. A call on few matrices may have narrower lanes than the set was packed for.
fn read_set<'w, V: Lanes>(
    work: &'w Workspace<V>,
    set: &SpdSet,
    batch: usize,
) -> Result<Pooled<'w, V>> {
    let (zero, layout, last) = (work.zero, set.layout(), set.len() - 1);
    if set.level().width() == V::WIDTH {
        return unpack(work, layout, set.batch(zero, batch.min(last / V::WIDTH)));
    }
    let records: Vec<_> =
        (0..V::WIDTH).map(|lane| set.record(last.min(batch * V::WIDTH + lane))).collect();
    let mut packed = filled(zero, layout.len())?;
    vectorized!(zero, {
        for (at, entry) in packed.iter_mut().enumerate() {
            *entry = zero.gather(|lane| records[lane](at));
        }
        unpack(work, layout, &packed)
    })
}

/// A packed batch, whole.
pub(crate) fn unpack<'w, V: Lanes>(
    work: &'w Workspace<V>,
    layout: &Layout,
    packed: &[V],
) -> Result<Pooled<'w, V>> {
    let mut result = unpack_upper(work, layout, packed, |_, _, entry| entry)?;
    result.mirror_upper();
    Ok(result)
}

/// The upper triangle whose entry `(j, i)` is `map(i, j, x[i, j])`, for a packed batch `x`.
#[inline(always)]
pub(crate) fn unpack_upper<'w, V: Lanes>(
    work: &'w Workspace<V>,
    layout: &Layout,
    packed: &[V],
    map: impl Fn(usize, usize, V) -> V,
) -> Result<Pooled<'w, V>> {
    let mut result = work.take((layout.d(), layout.d()))?;
    let upper = &mut *result;
    vectorized!(work.zero, {
        for ((i, j), &entry) in layout.cells().zip(packed) {
            upper[(j, i)] = map(i, j, entry);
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
    pub fn write<V: Lanes>(self, x: &Matrices<V>, batch: usize, out: &mut [f64]) -> Result<()> {
        let (d, zero) = (self.channels, x[(0, 0)].splat(0.0));
        let stride = self.stride();
        vectorized!(zero, {
            let (half, root, in_range) = (zero.splat(0.5), zero.splat(SQRT_2), zero.le(zero));
            let staged = &mut [zero; STAGED];
            let mut writer = Writer { out, stride, staged, len: 0, written: 0, in_range };
            let imaginary = {
                #[inline(always)]
                |i: usize, j: usize| x[(d + i, j)] * half - x[(i, d + j)] * half
            };
            for i in 0..d {
                if self.form == Form::Definite {
                    writer.in_range = writer.in_range & zero.lt(x[(i, i)]);
                }
                if self.form == Form::Vectors {
                    writer.extend(
                        i..d,
                        #[inline(always)]
                        |j| if j == i { x[(i, i)] } else { x[(i, j)] * root },
                    );
                } else if self.complex {
                    writer.extend(
                        0..2 * d,
                        #[inline(always)]
                        |k| if k % 2 == 0 { x[(i, k / 2)] } else { imaginary(i, k / 2) },
                    );
                } else {
                    writer.extend(
                        0..d,
                        #[inline(always)]
                        |j| x[(i, j)],
                    );
                }
            }
            for i in 0..if self.form == Form::Vectors && self.complex { d - 1 } else { 0 } {
                writer.extend(
                    i + 1..d,
                    #[inline(always)]
                    |j| imaginary(i, j) * root,
                );
            }
            writer.flush();
            match V::bits(!writer.in_range).trailing_zeros() as usize {
                lane if lane >= writer.out.len() / stride => Ok(()),
                lane => Err(Error::Range(format!("result {}", batch * V::WIDTH + lane))),
            }
        })
    }
}

/// The entries that are written at a time: enough to fill vectors, few enough to stay in cache.
const STAGED: usize = 64;

/// Deals a batch's entries, in order, to the results that lie `stride` apart in `out`.
struct Writer<'a, V: Lanes> {
    out: &'a mut [f64],
    stride: usize,
    staged: &'a mut [V; STAGED],
    /// The numbers of entries that are staged, and that are in `out`.
    len: usize,
    written: usize,
    /// The lanes whose entries have all been finite.
    in_range: V::Mask,
}

impl<V: Lanes> Writer<'_, V> {
    /// Stages `entry(j)` for each `j`.
    #[inline(always)]
    fn extend(&mut self, mut range: Range<usize>, entry: impl Fn(usize) -> V) {
        while !range.is_empty() {
            if self.len == STAGED {
                self.flush();
            }
            let count = range.len().min(STAGED - self.len);
            for (k, slot) in self.staged[self.len..][..count].iter_mut().enumerate() {
                *slot = entry(range.start + k);
            }
            (self.len, range.start) = (self.len + count, range.start + count);
        }
    }

    #[inline(always)]
    fn flush(&mut self) {
        let staged = &self.staged[..self.len];
        for entry in staged {
            self.in_range = self.in_range & entry.abs().le(entry.splat(f64::MAX));
        }
        deinterleave(staged, &mut self.out[self.written..], self.stride);
        (self.written, self.len) = (self.written + self.len, 0);
    }
}
