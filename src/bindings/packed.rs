//! A set that Python holds, so that it is validated once for all that is computed from it.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Cube, slice};
use super::call::Call;
use super::refusal::Needs;
use crate::{Input, SpdSet};

/// A validated, packed stack.
#[pyclass(frozen, module = "spdiv._spdiv_core")]
pub(super) struct Packed(SpdSet);

/// An argument that takes matrices in either form.
pub(super) enum Matrices<'py> {
    Raw(Cube<'py>),
    Packed(Bound<'py, Packed>),
}

// Deriving this would build an exception for each variant that does not match, on every call.
impl<'py> FromPyObject<'_, 'py> for Matrices<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match object.cast::<Packed>() {
            Ok(packed) => Ok(Self::Packed(packed.to_owned())),
            Err(_) => object.extract().map(Self::Raw),
        }
    }
}

impl Matrices<'_> {
    pub fn input(&self) -> PyResult<Input<'_>> {
        Ok(match self {
            Self::Raw(cube) => cube.stack()?.into(),
            Self::Packed(packed) => Input::Set(&packed.get().0),
        })
    }
}

#[pymethods]
impl Packed {
    #[new]
    fn new(py: Python<'_>, matrices: Cube<'_>, name: &str, call: Call) -> PyResult<Self> {
        let stack = matrices.stack()?;
        call.run_on(py, (stack, name, Needs::Definite), |e| SpdSet::new(stack, e)).map(Self)
    }

    fn subset(&self, rows: PyReadonlyArray1<'_, usize>, call: Call) -> PyResult<Self> {
        let (py, rows) = (rows.py(), slice(&rows)?);
        call.run(py, |executor| self.0.subset(rows, executor)).map(Self)
    }

    fn shifted(&self, py: Python<'_>, offset: Cube<'_>, call: Call) -> PyResult<Self> {
        let offset = offset.stack()?;
        let blamed = (offset, "the offset", Needs::Symmetric);
        call.run_on(py, blamed, |executor| self.0.shifted(offset, executor)).map(Self)
    }

    /// The mean's entries, laid out like one of the matrices.
    fn mean<'py>(
        &self,
        metric: &str,
        weights: PyReadonlyArray1<'py, f64>,
        tolerance: f64,
        call: Call,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, metric, weights) = (weights.py(), metric.parse()?, Some(slice(&weights)?));
        let mean = call.run(py, |e| crate::mean(&self.0, metric, weights, tolerance, e))?;
        Ok(PyArray1::from_vec(py, mean))
    }

    fn harmonic_mean<'py>(
        &self,
        weights: PyReadonlyArray1<'py, f64>,
        margin: f64,
        call: Call,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, weights) = (weights.py(), Some(slice(&weights)?));
        let mean = call.run(py, |e| crate::harmonic_mean(&self.0, weights, margin, e))?;
        Ok(PyArray1::from_vec(py, mean))
    }
}
