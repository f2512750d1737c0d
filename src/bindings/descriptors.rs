//! Covariances of signals and images.

use numpy::prelude::*;
use numpy::{PyReadonlyArray2, PyReadonlyArrayDyn, PyReadwriteArray3, PyReadwriteArray4};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Cube, slice, slice_mut};
use super::call::Call;
use crate::memory::reserved;
use crate::{Features, Image, Region};

#[pyfunction]
pub(super) fn covariances(
    signals: Cube<'_>,
    mut out: PyReadwriteArray3<'_, f64>,
    call: Call,
) -> PyResult<()> {
    let (signals, d, samples) = signals.parts()?;
    let (py, out) = (out.py(), slice_mut(&mut out)?);
    call.run(py, |executor| crate::covariances(signals, d, samples, out, executor))
}

#[pyfunction]
pub(super) fn describe(
    images: Vec<PyReadonlyArrayDyn<'_, f64>>,
    features: &str,
    regions: Option<PyReadonlyArray2<'_, usize>>,
    mut out: PyReadwriteArray4<'_, f64>,
    call: Call,
) -> PyResult<()> {
    let features = match features {
        "texture" => Features::Texture,
        "face" => Features::Face,
        "person" => Features::Person,
        _ => Features::Planes(out.shape()[3]),
    };
    let images = images.iter().map(|array| image(array, features)).collect::<PyResult<Vec<_>>>()?;
    let regions = regions.as_ref().map(rectangles).transpose()?;
    let (py, out) = (out.py(), slice_mut(&mut out)?);
    call.run(py, |executor| crate::describe(&images, features, regions.as_deref(), out, executor))
}

fn image<'a>(array: &'a PyReadonlyArrayDyn<'_, f64>, features: Features) -> PyResult<Image<'a>> {
    match (features, array.shape()) {
        (Features::Texture | Features::Face, &[height, width])
        | (Features::Person, &[height, width, 3])
        | (Features::Planes(_), &[_, height, width]) => {
            Ok(Image { pixels: slice(array)?, height, width })
        }
        (_, shape) => Err(PyValueError::new_err(format!(
            "an image of shape {shape:?} does not suit {features:?}"
        ))),
    }
}

fn rectangles(array: &PyReadonlyArray2<'_, usize>) -> PyResult<Vec<Region>> {
    let (rows, _) = slice(array)?.as_chunks();
    let mut regions = reserved(rows.len())?;
    regions.extend(rows.iter().map(|&[top, left, height, width]| Region {
        top,
        left,
        height,
        width,
    }));
    Ok(regions)
}
