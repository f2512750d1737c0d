//! NumPy arrays as slices.

use numpy::ndarray::Dimension;
use numpy::prelude::*;
use numpy::{
    Element, PyArray2, PyReadonlyArray, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::{Floats, Stack};

/// `as_slice` alone would also accept Fortran order.
fn require_c_order(is_c_order: bool) -> PyResult<()> {
    is_c_order.then_some(()).ok_or_else(|| PyValueError::new_err("the array must be C-contiguous"))
}

pub(super) fn slice<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<'_, T, D>,
) -> PyResult<&'a [T]> {
    require_c_order(array.is_c_contiguous())?;
    Ok(array.as_slice()?)
}

pub(super) fn slice_mut<'a, T: Element, D: Dimension>(
    array: &'a mut PyReadwriteArray<'_, T, D>,
) -> PyResult<&'a mut [T]> {
    require_c_order(array.is_c_contiguous())?;
    Ok(array.as_slice_mut()?)
}

/// The object as a float64 matrix, if it is a plain array that can be read in place.
pub(super) fn plain_matrix<'py>(object: &Bound<'py, PyAny>) -> Option<PyReadonlyArray2<'py, f64>> {
    let array = object.cast_exact::<PyArray2<f64>>().ok()?;
    (array.is_c_contiguous() && array.is_aligned()).then(|| array.try_readonly().ok())?
}

/// Three axes of floats.
#[derive(FromPyObject)]
pub(super) enum Cube<'py> {
    F64(PyReadonlyArray3<'py, f64>),
    F32(PyReadonlyArray3<'py, f32>),
}

impl Cube<'_> {
    /// The numbers, and the lengths of the last two axes.
    pub fn parts(&self) -> PyResult<(Floats<'_>, usize, usize)> {
        let (floats, shape) = match self {
            Self::F64(array) => (Floats::F64(slice(array)?), array.shape()),
            Self::F32(array) => (Floats::F32(slice(array)?), array.shape()),
        };
        Ok((floats, shape[1], shape[2]))
    }

    /// The matrices. Complex ones come viewed as floats, in rows twice as long.
    pub fn stack(&self) -> PyResult<Stack<'_>> {
        let (floats, d, columns) = self.parts()?;
        Ok(Stack::new(floats, d, columns != d)?)
    }
}
