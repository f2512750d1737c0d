//! The learner's solves, kernels and calibration.

use numpy::prelude::*;
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArrayDyn};
use pyo3::prelude::*;

use super::arrays::{slice, slice_mut};
use super::call::Call;
use crate::executor::Job;
use crate::kernel::dispatch;
use crate::learner::{self, Dual, Labels};

type Out<'py> = PyReadwriteArrayDyn<'py, f64>;
type Row<'py, T = f64> = PyReadonlyArray1<'py, T>;

#[pyfunction]
pub(super) fn radial(
    table: PyReadonlyArray2<'_, f64>,
    squares: Option<[Row<'_>; 2]>,
    width: f64,
    mut out: Out<'_>,
    call: Call,
) -> PyResult<()> {
    let squares =
        squares.as_ref().map(|[a, b]| PyResult::Ok([slice(a)?, slice(b)?])).transpose()?;
    let (values, columns, out) = (slice(&table)?, table.shape()[1], slice_mut(&mut out)?);
    call.run(table.py(), |e| learner::radial(values, columns, squares, width, out, e))
}

#[pyfunction]
pub(super) fn primal_ridge(
    moments: PyReadonlyArray3<'_, f64>,
    penalty: Option<PyReadonlyArray2<'_, f64>>,
    factors: [f64; 2],
    mut out: Out<'_>,
    call: Call,
) -> PyResult<bool> {
    let (sums, shape) = (slice(&moments)?, [moments.shape()[0], moments.shape()[2]]);
    let (penalty, out) = (penalty.as_ref().map(slice).transpose()?, slice_mut(&mut out)?);
    call.run(moments.py(), |e| learner::primal(sums, shape, penalty, factors, out, e))
}

#[pyfunction]
pub(super) fn dual_ridge(
    tables: [PyReadonlyArray2<'_, f64>; 2],
    slack: Row<'_>,
    folds: Row<'_, usize>,
    last: usize,
    mut out: [Out<'_>; 3],
    call: Call,
) -> PyResult<bool> {
    let (kernel, targets, [a, b, c]) = (slice(&tables[0])?, slice(&tables[1])?, &mut out);
    let dual = Dual { kernel, slack: slice(&slack)?, targets, folds: slice(&folds)?, last };
    let out = [slice_mut(a)?, slice_mut(b)?, slice_mut(c)?];
    call.run(slack.py(), |executor| dual.fit(out, executor))
}

#[pyfunction]
pub(super) fn calibrate(
    tables: PyReadonlyArray3<'_, f64>,
    codes: Row<'_, usize>,
    rows: [Row<'_>; 3],
    call: Call,
) -> PyResult<Vec<[f64; 3]>> {
    let (shares, log_prior, log_sizes) = (slice(&rows[0])?, slice(&rows[1])?, slice(&rows[2])?);
    let labels = Labels { codes: slice(&codes)?, shares, log_prior, log_sizes };
    let (scores, size) = (slice(&tables)?, shares.len() * log_prior.len());
    call.run(tables.py(), |executor| {
        let (tasks, cost) = (scores.len() / size, 10.0 * scores.len() as f64);
        let (job, level, mut found) =
            (Job { stage: "calibrating", tasks, cost }, executor.level(), Vec::new());
        let fit = |table| dispatch!(vectors level, |zero| labels.calibrate(zero, table));
        executor.fold(job, scores.chunks(size), fit, |own| found.push(own))?;
        Ok(found)
    })
}
