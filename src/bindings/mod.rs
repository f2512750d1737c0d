//! The Python extension module. The package's Python layer checks shapes and allocates results;
//! here arrays are borrowed, the GIL is released, and errors are translated.

mod arrays;
mod call;
mod descriptors;
mod functions;
mod learner;
mod packed;
mod refusal;
mod sets;
mod views;

// A call reads the environment, which only the GIL keeps Python threads from writing meanwhile.
// Free-threaded Python turns the GIL on for a module that says so.
#[pyo3::pymodule(gil_used = true)]
mod _spdiv_core {
    use pyo3::prelude::*;

    use crate::Metric;

    #[pymodule_export]
    use super::call::{default_threads, limit_threads, simd_level};
    #[pymodule_export]
    use super::descriptors::{band_pass, covariances, describe, spatial_filter, summarise};
    #[pymodule_export]
    use super::functions::{
        apply, congruence, eigh, from_tangent_vectors, geodesic, log_vectors, tangent_vectors,
    };
    #[pymodule_export]
    use super::learner::{calibrate, dual_ridge, primal_ridge, radial};
    #[pymodule_export]
    use super::packed::Packed;
    #[pymodule_export]
    use super::sets::{Set, check, is_spd, leave_one_out_means, paired_stacks, single};
    #[pymodule_export]
    use super::views::{Trials, chart_vectors};

    #[pymodule_export]
    const MAX_SIZE: usize = crate::MAX_SIZE;
    #[pymodule_export]
    const SINGULAR_F32: f64 = crate::stack::SINGULAR_F32;
    #[pymodule_export]
    const SINGULAR_F64: f64 = crate::stack::SINGULAR_F64;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        module.add("ESTIMATORS", crate::Estimator::ALL.map(crate::Estimator::name))?;
        module.add("FEATURES", super::descriptors::feature_sets())?;
        let names = |test: fn(Metric) -> bool| {
            Metric::ALL.into_iter().filter(|&m| test(m)).map(Metric::name).collect::<Vec<_>>()
        };
        module.add("METRICS", names(|_| true))?;
        module.add("SYMMETRIC", names(Metric::is_symmetric))?;
        module.add("SQUARES", names(Metric::is_square))?;
        module.add("WITH_UNITS", names(Metric::depends_on_units))?;
        module.add("GEOMETRIES", names(|metric| metric.geometry().is_some()))?;
        // Nothing reads the list that pyo3 keeps, and the stub would have to repeat it.
        module.delattr("__all__")
    }
}
