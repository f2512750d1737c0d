//! Matrices in, matrices out. Results go to flat arrays that the Python layer has allocated.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Cube, slice, slice_mut};
use super::call::Call;
use super::packed::Matrices;
use super::refusal::Needs;
use crate::{Executor, Function, Geometry, Metric, Stack};

type Numbers<'py> = PyReadonlyArray1<'py, f64>;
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
    let stack = matrices.stack()?;
    let needs = if matches!(function, Function::Exp) { Needs::Logarithm } else { Needs::Definite };
    fill(out, (stack, needs), &call, |out, executor| crate::apply(function, stack, out, executor))
}

#[pyfunction]
pub(super) fn eigh(matrices: Cube<'_>, out: Output<'_>, call: Call) -> PyResult<()> {
    let stack = matrices.stack()?;
    fill(out, (stack, Needs::Definite), &call, |out, executor| crate::eigh(stack, out, executor))
}

#[pyfunction]
pub(super) fn congruence(
    matrices: Matrices<'_>,
    definite: bool,
    filters: Numbers<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let (x, w) = (matrices.input()?, slice(&filters)?);
    let needs = if definite { Needs::Definite } else { Needs::Symmetric };
    fill(out, (x.unchecked()?, needs), &call, |out, executor| {
        crate::function::filter(x, definite, w, out, executor)
    })
}

#[pyfunction]
pub(super) fn geodesic(
    metric: &str,
    starts: Cube<'_>,
    ends: Cube<'_>,
    times: Numbers<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let (geometry, t) = (geometry(metric)?, slice(&times)?);
    let (a, b) = (starts.stack()?, ends.stack()?);
    fill(out, (a, Needs::Definite), &call, |out, executor| {
        crate::geodesic(geometry, a, b, t, out, executor)
    })
}

#[pyfunction]
pub(super) fn tangent_vectors(
    metric: &str,
    matrices: Matrices<'_>,
    reference: Cube<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let (geometry, x, r) = (geometry(metric)?, matrices.input()?, reference.stack()?);
    fill(out, (x.unchecked()?, Needs::Definite), &call, |out, executor| {
        crate::tangent_vectors(geometry, x, r, out, executor)
    })
}

#[pyfunction]
pub(super) fn from_tangent_vectors(
    metric: &str,
    vectors: Numbers<'_>,
    reference: Cube<'_>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let (geometry, v, r) = (geometry(metric)?, slice(&vectors)?, reference.stack()?);
    fill(out, (r, Needs::Definite), &call, |out, executor| {
        crate::from_tangent_vectors(geometry, v, r, out, executor)
    })
}

#[pyfunction]
pub(super) fn log_vectors(
    matrices: Matrices<'_>,
    whitener: Option<Numbers<'_>>,
    offset: Option<Cube<'_>>,
    out: Output<'_>,
    call: Call,
) -> PyResult<()> {
    let (x, w) = (matrices.input()?, whitener.as_ref().map(slice).transpose()?);
    let offset = offset.as_ref().map(Cube::stack).transpose()?;
    fill(out, (x.unchecked()?, Needs::Definite), &call, |out, executor| {
        crate::log_vectors(x, w, offset, out, executor)
    })
}
