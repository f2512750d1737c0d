//! Plain calls on nalgebra's matrices. They use every core; [`Prepared`] and [`Executor`] give the
//! same values with more control.

use nalgebra::{Complex, DMatrix, Dim, Matrix, RawStorage, Scalar};

use crate::divergence::{Metric, Prepared};
use crate::error::{Error, Result, require};
use crate::executor::Executor;
use crate::memory::{filled, reserved};
use crate::reduce::pairwise;
use crate::stack::Stack;

/// The types of entry that a matrix may have: `f64`, `f32`, and [`Complex`] of either.
pub trait Entry: Scalar + Copy + sealed::Parts {}

mod sealed {
    use crate::stack::Floats;

    pub trait Parts {
        type Float: PartialEq;
        const COMPLEX: bool;

        fn push_to(self, floats: &mut Vec<Self::Float>);
        fn floats(floats: &[Self::Float]) -> Floats<'_>;
    }
}

macro_rules! entries {
    ($($entry:ty, $float:ty, $complex:expr, $parts:expr;)*) => {$(
        impl Entry for $entry {}

        impl sealed::Parts for $entry {
            type Float = $float;
            const COMPLEX: bool = $complex;

            fn push_to(self, floats: &mut Vec<$float>) {
                floats.extend($parts(self));
            }

            fn floats(floats: &[$float]) -> crate::stack::Floats<'_> {
                floats.into()
            }
        }
    )*};
}

entries! {
    f64, f64, false, |x| [x];
    f32, f32, false, |x| [x];
    Complex<f64>, f64, true, |z: Self| [z.re, z.im];
    Complex<f32>, f32, true, |z: Self| [z.re, z.im];
}

/// The divergence or distance between two positive definite matrices.
///
/// # Errors
/// If the sizes differ, or a matrix is invalid: [`Error::Matrix`] has index 0 for `a`, 1 for `b`.
pub fn distance<T: Entry, R: Dim, C: Dim>(
    a: &Matrix<T, R, C, impl RawStorage<T, R, C>>,
    b: &Matrix<T, R, C, impl RawStorage<T, R, C>>,
    metric: Metric,
) -> Result<f64> {
    Ok(distance_matrix(std::slice::from_ref(a), std::slice::from_ref(b), metric)?[0])
}

/// The value of every `x[i]` against every `y[j]`, at row `i` and column `j`. Passing one slice
/// twice is half the work, if the metric is symmetric.
///
/// ```
/// use spdiv::{Metric, nalgebra::Matrix2};
///
/// let x = [1.0, 2.0, 8.0].map(|scale| Matrix2::identity() * scale);
/// let values = spdiv::distance_matrix(&x, &x, Metric::Thompson)?;
/// assert!((values[(1, 2)] - 4f64.ln()).abs() < 1e-15);
/// # Ok::<(), spdiv::Error>(())
/// ```
///
/// # Errors
/// As for [`distance`]. The index counts through `x`, and then on through `y`.
pub fn distance_matrix<T: Entry, R: Dim, C: Dim>(
    x: &[Matrix<T, R, C, impl RawStorage<T, R, C>>],
    y: &[Matrix<T, R, C, impl RawStorage<T, R, C>>],
    metric: Metric,
) -> Result<DMatrix<f64>> {
    let (n, m, executor) = (x.len(), y.len(), Executor::default());
    let d = x.first().map(Matrix::nrows).or(y.first().map(Matrix::nrows)).unwrap_or(1);
    let (of_x, of_y) = (row_by_row(x, d)?, row_by_row(y, d)?);
    let mut values = filled(0.0, n.saturating_mul(m))?;
    let prepare = |floats: &[T::Float], before: usize| {
        let stack = Stack::new(T::floats(floats), d, T::COMPLEX)?;
        Prepared::new(stack, metric, &executor).map_err(|error| match error {
            Error::Matrix { index, cause } => Error::Matrix { index: before + index, cause },
            other => other,
        })
    };
    let rows = prepare(&of_x, 0)?;
    if of_x == of_y {
        pairwise(None, &rows, &mut values, &executor)?;
    } else {
        pairwise(Some(&rows), &prepare(&of_y, n)?, &mut values, &executor)?;
    }
    let mut columns = reserved(values.len())?;
    columns.extend((0..m).flat_map(|j| values.iter().skip(j).step_by(m)));
    Ok(DMatrix::from_vec(n, m, columns))
}

/// The entries of `d` x `d` matrices, in the order of a [`Stack`].
fn row_by_row<T: Entry, R: Dim, C: Dim>(
    matrices: &[Matrix<T, R, C, impl RawStorage<T, R, C>>],
    d: usize,
) -> Result<Vec<T::Float>> {
    for (rows, columns) in matrices.iter().map(Matrix::shape) {
        require!((rows, columns) == (d, d), "every matrix must be {d}x{d}, not {rows}x{columns}");
    }
    let mut floats = reserved((matrices.len() * d * d) << usize::from(T::COMPLEX))?;
    for matrix in matrices {
        for i in 0..d {
            (0..d).for_each(|j| matrix[(i, j)].push_to(&mut floats));
        }
    }
    Ok(floats)
}
