//! Borrowed input, not yet validated.

use std::ops::Range;

use crate::error::{Result, require};

/// The largest real matrix. A complex one counts double.
pub const MAX_SIZE: usize = 2048;

/// In single and in double precision, a matrix scaled to a unit diagonal is singular if it has an
/// eigenvalue under this times `sqrt(d)`.
///
/// Rounding the entries of a singular matrix moves its eigenvalues by about `sqrt(d)` units in the
/// last place. Double precision has room to allow for the sums that made the entries too.
pub(crate) const SINGULAR_F32: f64 = 4.0 * f32::EPSILON as f64;
pub(crate) const SINGULAR_F64: f64 = 64.0 * f64::EPSILON;

/// Numbers in either precision.
#[derive(Clone, Copy, Debug)]
pub enum Floats<'a> {
    /// Double precision.
    F64(&'a [f64]),
    /// Single precision. Arithmetic is still done in double.
    F32(&'a [f32]),
}

impl<'a> From<&'a [f64]> for Floats<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::F64(values)
    }
}

impl<'a> From<&'a [f32]> for Floats<'a> {
    fn from(values: &'a [f32]) -> Self {
        Self::F32(values)
    }
}

impl<'a> Floats<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::F64(values) => values.len(),
            Self::F32(values) => values.len(),
        }
    }

    pub(crate) fn get(self, index: usize) -> f64 {
        match self {
            Self::F64(values) => values[index],
            Self::F32(values) => values[index].into(),
        }
    }

    /// A range of them in double precision: in place, or widened into `scratch`.
    #[inline(always)]
    pub(crate) fn widened<'s>(self, range: Range<usize>, scratch: &'s mut [f64]) -> &'s [f64]
    where
        'a: 's,
    {
        match self {
            Self::F64(values) => &values[range],
            Self::F32(values) => {
                let scratch = &mut scratch[..range.len()];
                for (wide, &narrow) in scratch.iter_mut().zip(&values[range]) {
                    *wide = narrow.into();
                }
                scratch
            }
        }
    }
}

/// Square matrices, one after another, each row by row.
///
/// A complex matrix `A + iB` is handled as the real one `[[A, -B], [B, A]]`, which has each of its
/// eigenvalues twice.
#[derive(Clone, Copy, Debug)]
pub struct Stack<'a> {
    entries: Floats<'a>,
    channels: usize,
    complex: bool,
    len: usize,
}

impl<'a> Stack<'a> {
    /// Real `d` x `d` matrices.
    ///
    /// # Errors
    /// If `d` is not from 1 to [`MAX_SIZE`], or the numbers do not make whole matrices.
    pub fn real(entries: impl Into<Floats<'a>>, d: usize) -> Result<Self> {
        Self::new(entries.into(), d, false)
    }

    /// Complex `d` x `d` matrices, each entry a real part followed by an imaginary one.
    ///
    /// # Errors
    /// As for [`Stack::real`], with half the limit on `d`.
    pub fn complex(entries: impl Into<Floats<'a>>, d: usize) -> Result<Self> {
        Self::new(entries.into(), d, true)
    }

    pub(crate) fn new(entries: Floats<'a>, d: usize, complex: bool) -> Result<Self> {
        let (most, kind) = if complex { (MAX_SIZE / 2, "complex") } else { (MAX_SIZE, "real") };
        require!(
            (1..=most).contains(&d),
            "{kind} matrices must be from 1x1 to {most}x{most}, not {d}x{d}"
        );
        let stack = Self { entries, channels: d, complex, len: 0 };
        require!(
            entries.len().is_multiple_of(stack.stride()),
            "{} numbers do not make whole {kind} {d}x{d} matrices",
            entries.len()
        );
        Ok(Self { len: entries.len() / stack.stride(), ..stack })
    }

    /// The number of matrices.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no matrices.
    pub fn is_empty(&self) -> bool {
        self.entries.len() == 0
    }

    pub(crate) fn require_alike(&self, other: &Stack<'_>) -> Result<()> {
        require!(
            (self.channels, self.complex) == (other.channels, other.complex),
            "the matrices must have one size, and be all real or all complex"
        );
        Ok(())
    }

    /// The numbers in one matrix.
    pub(crate) fn stride(&self) -> usize {
        self.channels * self.size()
    }

    pub(crate) fn channels(&self) -> usize {
        self.channels
    }

    pub(crate) fn is_complex(&self) -> bool {
        self.complex
    }

    /// The size of the real matrices that the kernels see.
    pub(crate) fn size(&self) -> usize {
        self.channels << usize::from(self.complex)
    }

    /// The least eigenvalue that a matrix scaled to a unit diagonal may have.
    pub(crate) fn least_eigenvalue(&self) -> f64 {
        let unit = match self.entries {
            Floats::F64(_) => SINGULAR_F64,
            Floats::F32(_) => SINGULAR_F32,
        };
        unit * (self.size() as f64).sqrt()
    }

    /// The scratch that [`Stack::matrices`] needs for each matrix.
    pub(crate) fn scratch_len(&self) -> usize {
        match (self.entries, self.complex) {
            (Floats::F64(_), false) => 0,
            _ => self.size() * self.size(),
        }
    }

    /// The scratch that [`Stack::numbers`] needs for each matrix.
    pub(crate) fn widened_len(&self) -> usize {
        match self.entries {
            Floats::F64(_) => 0,
            Floats::F32(_) => self.stride(),
        }
    }

    /// The numbers of a range of matrices, in double precision.
    #[inline(always)]
    pub(crate) fn numbers<'s>(&'s self, range: Range<usize>, scratch: &'s mut [f64]) -> &'s [f64] {
        self.entries.widened(range.start * self.stride()..range.end * self.stride(), scratch)
    }

    /// The same, if they exist and need no widening.
    #[inline(always)]
    pub(crate) fn in_place(&self, range: Range<usize>) -> Option<&[f64]> {
        match self.entries {
            Floats::F64(all) => all.get(range.start * self.stride()..range.end * self.stride()),
            Floats::F32(_) => None,
        }
    }

    /// A range of matrices as real, double-precision ones.
    pub(crate) fn matrices<'s>(&'s self, range: Range<usize>, scratch: &'s mut [f64]) -> &'s [f64] {
        let (d, stride) = (self.channels, self.stride());
        if !self.complex {
            return self.numbers(range, scratch);
        }
        let scratch = &mut scratch[..range.len() * 4 * d * d];
        for (index, real) in range.zip(scratch.chunks_exact_mut(4 * d * d)) {
            for i in 0..d {
                for j in 0..d {
                    let at = index * stride + 2 * (i * d + j);
                    let (re, im) = (self.entries.get(at), self.entries.get(at + 1));
                    let (top, bottom) = (i * 2 * d + j, (d + i) * 2 * d + j);
                    (real[top], real[top + d]) = (re, -im);
                    (real[bottom], real[bottom + d]) = (im, re);
                }
            }
        }
        scratch
    }
}
