#![doc = include_str!("../CRATE.md")]
//!
//! [`distance`] and [`distance_matrix`] take nalgebra's matrices, real or complex.
//!
//! Beneath them is a layer that copies less and reuses more. Wrap numbers in a [`Stack`], validate
//! them once into a [`Prepared`] set, and reduce pairs of sets with [`pairwise`],
//! [`class_divergences`] or [`kneighbors`]. [`covariances`] and [`describe`] make such matrices from
//! signals and images. An [`SpdSet`] is validated once for any number of metrics, [means](mean())
//! and [logarithms](log_vectors). An [`Executor`] sets the threads and can cancel a call; results
//! do not depend on the thread count. Besides the errors that it lists, a call may fail with
//! [`Error::Memory`], [`Error::Threads`] or [`Error::Cancelled`].

#[cfg(feature = "python")]
mod bindings;
mod descriptor;
mod divergence;
mod error;
mod executor;
mod function;
mod interrupt;
mod kernel;
#[cfg(feature = "python")]
mod learner;
mod matrices;
mod mean;
mod memory;
mod reduce;
mod spd;
mod stack;

pub use descriptor::{
    BandPass, Estimator, Features, Image, Region, Signals, band_pass, covariances, describe,
    estimate_covariances, spatial_filter, summarise,
};
pub use descriptor::{Motifs, Trials, View};
pub use divergence::{Metric, Prepared};
pub use error::{Cause, Error, Result, SignalCause};
pub use executor::{Executor, Observer, Progress, Threads};
pub use function::{Chart, Function, Geometry, apply, congruence, eigh, geodesic};
pub use function::{from_tangent_vectors, log_vectors, tangent_vectors};
pub use kernel::Level;
pub use matrices::{Entry, distance, distance_matrix};
pub use mean::{harmonic_mean, mean};
pub use nalgebra;
pub use reduce::{
    Groups, class_divergences, group_sums, kneighbors, paired, paired_stacks, pairwise,
};
pub use spd::{Input, SpdSet, check_symmetric, is_spd};
pub use stack::{Floats, MAX_SIZE, Stack};
