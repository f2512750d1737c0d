//! Covariances of signals and images, and filters.

use std::collections::BTreeMap;

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray3, PyReadonlyArray2, PyReadonlyArrayDyn};
use numpy::{PyReadwriteArray3, PyReadwriteArray4};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Cube, slice, slice_mut};
use super::call::Call;
use crate::memory::reserved;
use crate::{BandPass, Estimator, Features, Image, Region, Signals};

const FEATURE_SETS: [(&str, Features); 5] = [
    ("texture", Features::Texture),
    ("face", Features::Face),
    ("person", Features::Person),
    ("octaves", Features::Octaves),
    ("grey-octaves", Features::GreyOctaves),
];

/// The size and the reach of each named set of features.
pub(super) fn feature_sets() -> BTreeMap<&'static str, (usize, usize)> {
    FEATURE_SETS.map(|(name, features)| (name, (features.size(), features.reach()))).into()
}

/// Complex signals and matrices come viewed as floats, in rows twice as long.
#[pyfunction]
pub(super) fn covariances(
    signals: Cube<'_>,
    estimator: &str,
    units: Option<Vec<usize>>,
    mut out: PyReadwriteArray3<'_, f64>,
    call: Call,
) -> PyResult<()> {
    let estimator = (Estimator::ALL.into_iter().find(|known| known.name() == estimator))
        .ok_or_else(|| PyValueError::new_err(format!("unknown estimator {estimator:?}")))?;
    let mut signals = as_signals(&signals, out.shape()[2] != out.shape()[1])?;
    if let Some(units) = &units {
        signals = signals.with_units(units)?;
    }
    let (py, out) = (out.py(), slice_mut(&mut out)?);
    call.run(py, |executor| crate::estimate_covariances(signals, estimator, out, executor))
}

/// Each row of `designs` is a filter's gain, and then the two coefficients of each denominator.
#[pyfunction]
pub(super) fn band_pass(
    signals: Cube<'_>,
    complex: bool,
    designs: PyReadonlyArray2<'_, f64>,
    paddings: Vec<usize>,
    odd: bool,
    mut out: PyReadwriteArray3<'_, f64>,
    call: Call,
) -> PyResult<()> {
    let signals = as_signals(&signals, complex)?;
    let filters: Vec<_> = (slice(&designs)?.as_chunks::<9>().0.iter().zip(paddings))
        .map(|([gain, rest @ ..], padding)| BandPass {
            gain: *gain,
            denominators: bytemuck::cast(*rest),
            padding,
            odd,
        })
        .collect();
    let (py, out) = (out.py(), slice_mut(&mut out)?);
    call.run(py, |executor| crate::band_pass(signals, &filters, out, executor))
}

#[pyfunction]
pub(super) fn spatial_filter(
    signals: Cube<'_>,
    complex: bool,
    weights: PyReadonlyArray2<'_, f64>,
    mut out: PyReadwriteArray3<'_, f64>,
    call: Call,
) -> PyResult<()> {
    let (signals, weights) = (as_signals(&signals, complex)?, slice(&weights)?);
    let (py, out) = (out.py(), slice_mut(&mut out)?);
    call.run(py, |executor| crate::spatial_filter(signals, weights, out, executor))
}

fn as_signals<'a>(array: &'a Cube<'_>, complex: bool) -> PyResult<Signals<'a>> {
    let (values, d, len) = array.parts()?;
    Ok(if complex { Signals::complex(values, d, len / 2) } else { Signals::real(values, d, len) }?)
}

#[pyfunction]
pub(super) fn describe(
    images: Vec<PyReadonlyArrayDyn<'_, f64>>,
    features: &str,
    regions: Option<PyReadonlyArray2<'_, usize>>,
    mut out: PyReadwriteArray4<'_, f64>,
    call: Call,
) -> PyResult<()> {
    let named = FEATURE_SETS.into_iter().find(|(name, _)| *name == features);
    let features = named.map_or(Features::Planes(out.shape()[3]), |(_, features)| features);
    let images = images.iter().map(|array| image(array, features)).collect::<PyResult<Vec<_>>>()?;
    let regions = regions.as_ref().map(rectangles).transpose()?;
    let (py, out) = (out.py(), slice_mut(&mut out)?);
    call.run(py, |executor| crate::describe(&images, features, regions.as_deref(), out, executor))
}

/// The pixels are bytes or floats, with an axis for their channels.
#[pyfunction]
pub(super) fn summarise<'py>(
    pixels: &Bound<'py, PyAny>,
    size: [usize; 2],
    call: Call,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let summary = match pixels.cast::<PyArray3<u8>>() {
        Ok(bytes) => summary_of(bytes, 255.0, size, call),
        Err(_) => summary_of(pixels.cast::<PyArray3<f64>>()?, 1.0, size, call),
    };
    Ok(summary?.into_pyarray(pixels.py()))
}

fn summary_of<T: Element + Copy + Into<f64>>(
    array: &Bound<'_, PyArray3<T>>,
    white: f64,
    size: [usize; 2],
    call: Call,
) -> PyResult<Vec<f64>> {
    let array = array.try_readonly()?;
    let (pixels, shape) = (slice(&array)?, array.as_array().dim().into());
    call.run(array.py(), |executor| crate::summarise(pixels, shape, white, size, executor))
}

fn image<'a>(array: &'a PyReadonlyArrayDyn<'_, f64>, features: Features) -> PyResult<Image<'a>> {
    match (features, array.shape()) {
        (Features::Texture | Features::Face, &[height, width])
        | (Features::Person | Features::Octaves | Features::GreyOctaves, &[height, width, 3])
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
