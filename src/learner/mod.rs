//! The arithmetic of the Python package's learner that grows as the square or the cube of its rows.

mod calibration;
mod radial;
mod ridge;

pub(crate) use calibration::Labels;
pub(crate) use radial::radial;
pub(crate) use ridge::{Dual, primal};
