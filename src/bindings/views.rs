//! The views of raw trials, and their charts.

use numpy::prelude::*;
use numpy::{PyArray1, PyArray4, PyReadonlyArrayDyn, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Cube, slice, slice_mut};
use super::call::Call;
use crate::memory::filled;
use crate::{Chart, Motifs, Signals, View};

type Numbers<'py> = PyReadonlyArrayDyn<'py, f64>;

#[pyclass(frozen, module = "spdiv._spdiv_core")]
pub(super) struct Trials(crate::Trials);

#[pymethods]
impl Trials {
    #[new]
    fn new(signals: Cube<'_>, scales: Numbers<'_>, loudest: f64, call: Call) -> PyResult<Self> {
        let (values, d, samples) = signals.parts()?;
        let (signals, own) = (Signals::real(values, d, samples)?, slice(&scales)?);
        call.run(scales.py(), |e| crate::Trials::new(signals, own, loudest, e)).map(Self)
    }

    /// The blocks of a kind of [`View`], whose settings come as whole numbers and as floats.
    fn view<'py>(
        &self,
        kind: &str,
        counts: Vec<usize>,
        numbers: Numbers<'py>,
        call: Call,
    ) -> PyResult<Bound<'py, PyArray4<f64>>> {
        let view = match (kind, &counts[..], slice(&numbers)?) {
            ("power", [], _) => View::Power,
            ("bands", [], edges) => View::Bands(edges),
            ("delays", &[copies, lag], _) => View::Delays(copies, lag),
            ("leads", &[count, lag], &[floor]) => View::Leads(count, lag, floor),
            ("shape", &[k, level], _) => View::Shape(k, level > 0),
            ("waveform", &[k, level], &[loud]) => View::Waveform(k, level > 0, loud),
            ("spectrogram", &[k], edges) => View::Spectrogram(k, edges),
            ("motifs", &[k, ref rest @ ..], &[floor, ref weights @ ..]) if k <= rest.len() => {
                View::Motifs(Motifs { dilations: &rest[..k], channels: &rest[k..], weights, floor })
            }
            _ => {
                return Err(PyValueError::new_err(format!("the view {kind:?} has other settings")));
            }
        };
        let ((n, d), py) = (self.0.size(), numbers.py());
        let [blocks, rows, columns] = view.shape(d);
        let mut out = filled(0.0, n * blocks * rows * columns)?;
        call.run(py, |executor| self.0.view(view, &mut out, executor))?;
        PyArray1::from_vec(py, out).reshape([n, blocks, rows, columns])
    }
}

#[pyfunction]
pub(super) fn chart_vectors(
    blocks: Cube<'_>,
    arrays: [Numbers<'_>; 3],
    guards: [f64; 2],
    mut out: PyReadwriteArray2<'_, f64>,
    call: Call,
) -> PyResult<()> {
    let (offsets, whiteners, gains) = (slice(&arrays[0])?, slice(&arrays[1])?, slice(&arrays[2])?);
    let (chart, blocks) = (Chart { offsets, whiteners, gains, guards }, blocks.stack()?);
    let (py, out) = (out.py(), slice_mut(&mut out)?);
    call.run(py, |executor| chart.vectors(blocks, out, executor))
}
