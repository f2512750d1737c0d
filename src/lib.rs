//! Fast, trustworthy divergences between symmetric positive definite matrices.
//!
//! Wrap numbers in a [`Stack`], validate them once into a [`Prepared`] set, and reduce pairs of
//! sets with [`pairwise`], [`class_divergences`] or [`kneighbors`]. [`covariances`] and
//! [`describe`] make such matrices from signals and images, and [`mean`] averages them. An
//! [`Executor`] sets the threads and can cancel a call; results do not depend on the thread count.
//!
//! ```
//! use spdiv::{Executor, Metric, Prepared, Stack};
//!
//! // The identity, and four times the identity.
//! let entries = [1.0, 0.0, 0.0, 1.0, 4.0, 0.0, 0.0, 4.0];
//! let executor = Executor::default();
//! let set = Prepared::new(Stack::real(&entries[..], 2)?, Metric::Stein, &executor)?;
//!
//! let mut values = [0.0; 4];
//! spdiv::pairwise(None, &set, &mut values, &executor)?;
//! assert!((values[1] - 2.0 * 1.25f64.ln()).abs() < 1e-15);
//! # Ok::<(), spdiv::Error>(())
//! ```

#[cfg(feature = "python")]
mod bindings;
mod descriptor;
mod divergence;
mod error;
mod executor;
mod function;
mod interrupt;
mod kernel;
mod mean;
mod memory;
mod reduce;
mod spd;
mod stack;

pub use descriptor::{Features, Image, Region, covariances, describe};
pub use divergence::{Metric, Prepared};
pub use error::{Cause, Error, Result};
pub use executor::{Executor, Observer, Progress, Threads};
pub use function::{Function, Geometry, apply, congruence, eigh, geodesic};
pub use function::{from_tangent_vectors, log_vectors, tangent_vectors};
pub use kernel::Level;
pub use mean::{harmonic_mean, mean};
pub use reduce::{Groups, class_divergences, group_sums, kneighbors, paired, pairwise};
pub use spd::{SpdSet, check_symmetric};
pub use stack::{Floats, MAX_SIZE, Stack};
