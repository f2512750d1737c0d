//! Matrices in, matrices out. Results go to flat arrays that the Python layer has allocated.

use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Cube, slice, slice_mut};
use super::call::Call;
use super::refusal::Needs;
use crate::{Executor, Function, Geometry, Metric, SpdSet, Stack};

type Input<'py> = PyReadonlyArray1<'py, f64>;
type Output<'py> = PyReadwriteArray1<'py, f64>;

/// Runs `work` on `out`. A refused matrix is blamed on `X`; the Python layer knows better.
fn fill(
    mut out: Output<'_>,
    (stack, needs): (Stack<'_>, Needs),
    call: &Call,
    work: impl FnOnce(&mut [f64], &Executor<'_>) -> crate::Result<()> + Send,
) -> PyResult<()> {
    let (py, out) = (out.py(), slice_mut(&mut out)?);
    call.run_on(py, (stack, "X", needs), |executor| work(out, executor))
}

fn geometry(metric: &str) -> PyResult<Geometry> {
    let geometry = metric.parse::<Metric>()?.geometry();
    geometry.ok_or_else(|| PyValueError::new_err(format!("{metric} has no geodesics")))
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
    let (stack, _) = matrices.stack()?;
    let needs = if matches!(function, Function::Exp) { Needs::Logarithm } else { Needs::Definite };
    fill(out, (stack, needs), &call, |out, executor| crate::apply(function, stack, out, executor))
}

#[pyfunction]
pub(super) fn eigh(matrices: Cube<'_>, out: Output<'_>, call: Call) -> PyResult<()> {
    let (stack, _) = matrices.stack()?;
    fill(out, (stack, Needs::Definite), &call, |out, executor| crate::eigh(stack, out, executor))
}

#[pyfunction]
pub(super) fn congruence(
    matrices: Cube<'_>,
    filters: Input<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let ((stack, _), w) = (matrices.stack()?, slice(&filters)?);
    fill(out, (stack, Needs::Symmetric), &call, |out, executor| {
        crate::congruence(stack, w, out, executor)
    })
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
    let ((a, _), (b, _)) = (starts.stack()?, ends.stack()?);
    fill(out, (a, Needs::Definite), &call, |out, executor| {
        crate::geodesic(geometry, a, b, t, out, executor)
    })
}

#[pyfunction]
pub(super) fn tangent_vectors(
    metric: &str,
    matrices: Cube<'_>,
    reference: Cube<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let (geometry, (x, _), (r, _)) = (geometry(metric)?, matrices.stack()?, reference.stack()?);
    fill(out, (x, Needs::Definite), &call, |out, executor| {
        crate::tangent_vectors(geometry, x, r, out, executor)
    })
}

#[pyfunction]
pub(super) fn from_tangent_vectors(
    metric: &str,
    vectors: Input<'_>,
    reference: Cube<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let (geometry, v, (r, _)) = (geometry(metric)?, slice(&vectors)?, reference.stack()?);
    fill(out, (r, Needs::Definite), &call, |out, executor| {
        crate::from_tangent_vectors(geometry, v, r, out, executor)
    })
}

#[pyfunction]
pub(super) fn log_vectors(
    matrices: Cube<'_>,
    whitener: Option<Input<'_>>,
    offset: Option<Cube<'_>>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let ((stack, _), w) = (matrices.stack()?, whitener.as_ref().map(slice).transpose()?);
    let offset = offset.as_ref().map(Cube::stack).transpose()?.map(|(offset, _)| offset);
    fill(out, (stack, Needs::Definite), &call, |out, executor| {
        crate::log_vectors(stack, w, offset, out, executor)
    })
}

/// The mean's entries, laid out like one of the matrices.
#[pyfunction]
pub(super) fn harmonic_mean<'py>(
    matrices: Cube<'py>,
    weights: Input<'py>,
    margin: f64,
    call: Call,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, (stack, _), weights) = (weights.py(), matrices.stack()?, slice(&weights)?);
    let mean = call.run_on(py, (stack, "X", Needs::Definite), |executor| {
        crate::harmonic_mean(&SpdSet::new(stack, executor)?, Some(weights), margin, executor)
    })?;
    Ok(PyArray1::from_vec(py, mean))
}
