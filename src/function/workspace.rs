//! Matrix algebra on a batch, in storage that one thread reuses from batch to batch.
//!
//! Every result is written whole: a symmetric one has both triangles, and a triangular one its zeros.

use std::cell::{RefCell, RefMut};
use std::ops::{Deref, DerefMut};

use super::quadrature::BLOCK;
use crate::error::Result;
use crate::kernel::tridiagonal::{Row, Tridiagonaliser};
use crate::kernel::{Balance, Lanes, Matrices, Shape, triangle, vectorized};
use crate::memory::filled;

/// The scratch of one thread.
pub(crate) struct Workspace<V> {
    pub zero: V,
    /// They are boxed since they change hands so often that moving their fields would show.
    #[allow(clippy::vec_box)]
    spare: RefCell<Vec<Box<Matrices<V>>>>,
    tridiagonal: RefCell<Option<Tridiagonal<V>>>,
}

/// Scratch for a reduction to tridiagonal form, and for the [sums](super::resolvent) on its result.
pub(crate) struct Tridiagonal<V> {
    pub householder: Tridiagonaliser<V>,
    pub rows: Vec<Row<V>>,
    /// What the factorisations of a block of nodes keep for each row.
    pub(super) factors: Vec<[[V; BLOCK]; 3]>,
    /// The lower triangle of the sum, row by row.
    pub(super) sums: Vec<V>,
}

/// A matrix for each lane, whose storage goes back to the workspace when it is dropped.
pub(crate) struct Pooled<'w, V> {
    matrices: Option<Box<Matrices<V>>>,
    work: &'w Workspace<V>,
}

impl<V> Pooled<'_, V> {
    /// The matrix, to outlive its workspace.
    pub fn keep(mut self) -> Matrices<V> {
        *self.matrices.take().expect("present until dropped")
    }
}

impl<V> Deref for Pooled<'_, V> {
    type Target = Matrices<V>;

    #[inline(always)]
    fn deref(&self) -> &Matrices<V> {
        self.matrices.as_ref().expect("present until dropped")
    }
}

impl<V> DerefMut for Pooled<'_, V> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Matrices<V> {
        self.matrices.as_mut().expect("present until dropped")
    }
}

impl<V> Drop for Pooled<'_, V> {
    fn drop(&mut self) {
        self.work.spare.borrow_mut().extend(self.matrices.take());
    }
}

/// A new matrix of the given `(rows, columns)`, from a formula for entry `(i, j)`.
macro_rules! matrix {
    ($work:expr, $size:expr, |$i:pat_param, $j:pat_param| $entry:expr) => {
        $work.build(
            $size,
            #[inline(always)]
            |$i, $j| $entry,
        )
    };
}
pub(crate) use matrix;

/// A new matrix, from a formula in the same entry of each of the named ones. It is faster than
/// [`matrix`], since it runs straight through their storage.
macro_rules! entrywise {
    ($work:expr, |$($name:ident),+| $entry:expr) => {
        $work.combine(
            [$(&$name),+],
            #[inline(always)]
            |[$($name),+]| $entry,
        )
    };
}
pub(crate) use entrywise;

impl<V: Lanes> Workspace<V> {
    pub fn new(zero: V) -> Self {
        Self { zero, spare: RefCell::default(), tridiagonal: None.into() }
    }

    /// A matrix that holds anything.
    pub fn take(&self, (rows, columns): (usize, usize)) -> Result<Pooled<'_, V>> {
        let mut spare = self.spare.borrow_mut();
        // The latest to be returned is the likeliest to be in cache.
        let matrices = match spare.iter().rposition(|matrices| matrices.size() == (rows, columns)) {
            Some(at) => spare.remove(at),
            None => Box::new(Matrices::rectangular(self.zero, rows, columns)?),
        };
        Ok(Pooled { matrices: Some(matrices), work: self })
    }

    /// The scratch for `d` x `d` matrices.
    pub fn tridiagonal(&self, d: usize) -> Result<RefMut<'_, Tridiagonal<V>>> {
        let (zero, mut slot) = (self.zero, self.tridiagonal.borrow_mut());
        if slot.as_ref().is_none_or(|scratch| scratch.rows.len() != d) {
            *slot = Some(Tridiagonal {
                householder: Tridiagonaliser::new(zero, d)?,
                rows: filled([zero; 2], d)?,
                factors: filled([[zero; BLOCK]; 3], d)?,
                sums: filled(zero, triangle(d))?,
            });
        }
        Ok(RefMut::map(slot, |slot| slot.as_mut().expect("just filled")))
    }

    /// See [`matrix`].
    #[inline(always)]
    pub fn build(
        &self,
        size: (usize, usize),
        entry: impl FnMut(usize, usize) -> V,
    ) -> Result<Pooled<'_, V>> {
        let mut result = self.take(size)?;
        let matrices = &mut *result;
        vectorized!(self.zero, matrices.fill(entry));
        Ok(result)
    }

    /// See [`entrywise`].
    #[inline(always)]
    pub fn combine<const N: usize>(
        &self,
        others: [&Matrices<V>; N],
        entry: impl Fn([V; N]) -> V,
    ) -> Result<Pooled<'_, V>> {
        let mut result = self.take(others[0].size())?;
        let matrices = &mut *result;
        vectorized!(self.zero, matrices.combine(others, entry));
        Ok(result)
    }

    pub fn copy(&self, a: &Matrices<V>) -> Result<Pooled<'_, V>> {
        entrywise!(self, |a| a)
    }

    pub fn identity(&self, d: usize) -> Result<Pooled<'_, V>> {
        let zero = self.zero;
        matrix!(self, (d, d), |i, j| if i == j { zero.splat(1.0) } else { zero })
    }

    pub fn transposed(&self, a: &Matrices<V>) -> Result<Pooled<'_, V>> {
        let (rows, columns) = a.size();
        matrix!(self, (columns, rows), |i, j| a[(j, i)])
    }

    /// `a + share b`.
    pub fn sum(&self, a: &Matrices<V>, share: f64, b: &Matrices<V>) -> Result<Pooled<'_, V>> {
        let zero = self.zero;
        entrywise!(self, |a, b| zero.splat(share).mul_add(b, a))
    }

    /// `root² a`, even where `root²` is out of range.
    pub fn scaled(&self, a: &Matrices<V>, root: V) -> Result<Pooled<'_, V>> {
        entrywise!(self, |a| a * root * root)
    }

    /// `yes` in the lanes of the mask, and `no` in the others.
    pub fn select(
        &self,
        mask: V::Mask,
        yes: &Matrices<V>,
        no: &Matrices<V>,
    ) -> Result<Pooled<'_, V>> {
        entrywise!(self, |yes, no| V::select(mask, yes, no))
    }

    /// `a' b`, where `b` has the given shape.
    pub fn product(&self, a: &Matrices<V>, b: &Matrices<V>, shape: Shape) -> Result<Pooled<'_, V>> {
        let mut result = self.take((a.size().1, b.size().1))?;
        result.set_product(a, b, shape);
        Ok(result)
    }

    /// `a' b`, where that is known to be symmetric.
    pub fn symmetric_product(&self, a: &Matrices<V>, b: &Matrices<V>) -> Result<Pooled<'_, V>> {
        let mut result = self.take((a.size().1, b.size().1))?;
        result.set_upper_product(a, b, Shape::Full);
        result.mirror_upper();
        Ok(result)
    }

    /// `a' a`.
    pub fn gram(&self, a: &Matrices<V>) -> Result<Pooled<'_, V>> {
        self.symmetric_product(a, a)
    }

    /// `w' x w`, for a symmetric `x`.
    pub fn congruence(&self, x: &Matrices<V>, w: &Matrices<V>) -> Result<Pooled<'_, V>> {
        self.symmetric_product(w, &*self.product(x, w, Shape::Full)?)
    }

    /// The [factor](Matrices::cholesky) of `S x S`, and the diagonal of its [`Balance`] `S`.
    pub fn balanced_factor(&self, x: &Matrices<V>) -> Result<(Pooled<'_, V>, Vec<V>)> {
        vectorized!(self.zero, {
            let mut balance = Balance::new(self.zero, x.size().0);
            balance.set(|i| x[(i, i)]);
            let scales = balance.scales;
            let mut factor = matrix!(self, x.size(), |i, j| x[(i, j)] * scales[i] * scales[j])?;
            factor.cholesky();
            Ok((factor, scales))
        })
    }

    /// The lower triangular `L` with `x = L L'`.
    pub fn cholesky(&self, x: &Matrices<V>) -> Result<Pooled<'_, V>> {
        let (factor, scales) = self.balanced_factor(x)?;
        self.unbalanced(&factor, scales)
    }

    /// The same, from what [`Workspace::balanced_factor`] gave.
    pub fn unbalanced(&self, factor: &Matrices<V>, scales: Vec<V>) -> Result<Pooled<'_, V>> {
        vectorized!(self.zero, {
            let (zero, mut deviations) = (self.zero, scales);
            for deviation in &mut deviations {
                *deviation = deviation.recip();
            }
            matrix!(self, factor.size(), |i, j| match i < j {
                true => zero,
                false => factor[(j, i)] * deviations[i],
            })
        })
    }

    /// `lower^-1 b`, where `b` has the given shape.
    pub fn solve(
        &self,
        lower: &Matrices<V>,
        b: &Matrices<V>,
        shape: Shape,
    ) -> Result<Pooled<'_, V>> {
        let mut factor = self.transposed(lower)?;
        factor.pad_factor();
        let mut result = self.copy(b)?;
        result.solve(&factor, shape);
        Ok(result)
    }

    /// `U x^-1 U`, for a positive definite `x` and the diagonal `U` that `units` gives.
    pub fn inverse(&self, x: &Matrices<V>, units: impl Fn(usize) -> f64) -> Result<Pooled<'_, V>> {
        let (mut factor, mut scales) = self.balanced_factor(x)?;
        factor.invert(&mut *self.take(x.size())?);
        vectorized!(self.zero, {
            for (i, scale) in scales.iter_mut().enumerate() {
                *scale = *scale * scale.splat(units(i));
            }
            let mut inverse =
                matrix!(self, x.size(), |i, j| factor[(i, j)] * scales[i] * scales[j])?;
            inverse.mirror_upper();
            Ok(inverse)
        })
    }
}

/// Applies a function of one number to each lane.
#[inline(always)]
pub(crate) fn lanewise<V: Lanes>(x: V, function: impl Fn(f64) -> f64) -> V {
    x.gather(|lane| function(x.lanes()[lane]))
}

/// The least and the greatest entry on the diagonal.
#[inline(always)]
pub(crate) fn diagonal_range<V: Lanes>(x: &Matrices<V>) -> (V, V) {
    let (mut least, mut most) = (x[(0, 0)], x[(0, 0)]);
    for i in 1..x.size().0 {
        (least, most) = (least.min(x[(i, i)]), most.max(x[(i, i)]));
    }
    (least, most)
}

/// Adds a multiple of the identity.
#[inline(always)]
pub(crate) fn add_to_diagonal<V: Lanes>(x: &mut Matrices<V>, amount: V) {
    for i in 0..x.size().0 {
        x[(i, i)] = x[(i, i)] + amount;
    }
}
