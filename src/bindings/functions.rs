//! Matrices in, matrices out. Results go to flat arrays that the Python layer has allocated.

use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Cube, slice, slice_mut};
use super::call::{Call, blame};
use crate::{Executor, Function, Geometry, SpdSet};

type Input<'py> = PyReadonlyArray1<'py, f64>;
type Output<'py> = PyReadwriteArray1<'py, f64>;

/// Runs `work` on `out`. A refused matrix is blamed on `X`; the Python layer knows better.
fn fill(
    mut out: Output<'_>,
    d: usize,
    call: &Call,
    work: impl FnOnce(&mut [f64], &Executor<'_>) -> crate::Result<()> + Send,
) -> PyResult<()> {
    let (py, out) = (out.py(), slice_mut(&mut out)?);
    call.attempt(py, |executor| work(out, executor))?.map_err(|error| blame(error, "X", d))
}

fn geometry(metric: &str) -> PyResult<Geometry> {
    match metric {
        "riemann" => Ok(Geometry::Riemann),
        "logeuclid" => Ok(Geometry::LogEuclid),
        "euclid" => Ok(Geometry::Euclid),
        "wasserstein" => Ok(Geometry::Wasserstein),
        _ => Err(PyValueError::new_err(format!("{metric} has no geodesics"))),
    }
}

/// `function` is "log", "exp", "cholesky", or else the power `exponent`.
#[pyfunction]
pub(super) fn apply(
    function: &str,
    exponent: f64,
    matrices: Cube<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let function = match function {
        "log" => Function::Log,
        "exp" => Function::Exp,
        "cholesky" => Function::Cholesky,
        _ => Function::Power(exponent),
    };
    let (stack, d) = matrices.stack()?;
    fill(out, d, &call, |out, executor| crate::apply(function, stack, out, executor))
}

#[pyfunction]
pub(super) fn eigh(matrices: Cube<'_>, out: Output<'_>, call: Call) -> PyResult<()> {
    let (stack, d) = matrices.stack()?;
    fill(out, d, &call, |out, executor| crate::eigh(stack, out, executor))
}

#[pyfunction]
pub(super) fn congruence(
    matrices: Cube<'_>,
    filters: Input<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let ((stack, d), w) = (matrices.stack()?, slice(&filters)?);
    fill(out, d, &call, |out, executor| crate::congruence(stack, w, out, executor))
}

#[pyfunction]
pub(super) fn geodesic(
    metric: &str,
    starts: Cube<'_>,
    ends: Cube<'_>,
    times: Input<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let (geometry, t) = (geometry(metric)?, slice(&times)?);
    let ((a, d), (b, _)) = (starts.stack()?, ends.stack()?);
    fill(out, d, &call, |out, executor| crate::geodesic(geometry, a, b, t, out, executor))
}

#[pyfunction]
pub(super) fn tangent_vectors(
    metric: &str,
    matrices: Cube<'_>,
    reference: Cube<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let (geometry, (x, d), (r, _)) = (geometry(metric)?, matrices.stack()?, reference.stack()?);
    fill(out, d, &call, |out, executor| crate::tangent_vectors(geometry, x, r, out, executor))
}

#[pyfunction]
pub(super) fn from_tangent_vectors(
    metric: &str,
    vectors: Input<'_>,
    reference: Cube<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let (geometry, v, (r, d)) = (geometry(metric)?, slice(&vectors)?, reference.stack()?);
    fill(out, d, &call, |out, executor| crate::from_tangent_vectors(geometry, v, r, out, executor))
}

#[pyfunction]
pub(super) fn log_vectors(
    matrices: Cube<'_>,
    whitener: Option<Input<'_>>,
    offset: Option<Cube<'_>>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let ((stack, d), w) = (matrices.stack()?, whitener.as_ref().map(slice).transpose()?);
    let offset = offset.as_ref().map(Cube::stack).transpose()?.map(|(offset, _)| offset);
    fill(out, d, &call, |out, executor| crate::log_vectors(stack, w, offset, out, executor))
}

/// The mean's entries, laid out like one of the matrices.
#[pyfunction]
pub(super) fn harmonic_mean<'py>(
    matrices: Cube<'py>,
    weights: Input<'py>,
    margin: f64,
    call: Call,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, (stack, d), weights) = (weights.py(), matrices.stack()?, slice(&weights)?);
    let mean = call.attempt(py, |executor| {
        crate::harmonic_mean(&SpdSet::new(stack, executor)?, Some(weights), margin, executor)
    })?;
    Ok(PyArray1::from_vec(py, mean.map_err(|error| blame(error, "X", d))?))
}
