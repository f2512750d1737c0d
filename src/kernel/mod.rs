//! Arithmetic on many small matrices at once, generic over the vector width.
//!
//! A small factorisation does not vectorise within itself, so each lane holds a different matrix.
//! A *batch* is as many matrices as there are lanes, stored entry by entry.

mod algebra;
mod balance;
pub(crate) mod close;
mod crout;
mod dense;
mod determinants;
mod eigenvectors;
pub(crate) mod jacobi;
mod lanes;
mod layout;
pub(crate) mod ldl;
pub(crate) mod level;
mod matrices;
mod prefetch;
mod probes;
mod shuffle;
mod simd;
pub(crate) mod sources;
pub(crate) mod sums;
mod symmetrise;
mod triangle;
pub(crate) mod tridiagonal;
mod twice;

pub(crate) use balance::{Balance, cholesky_factors, in_range};
pub(crate) use determinants::{Batches, Determinants};
pub(crate) use eigenvectors::align;
#[cfg(feature = "python")]
pub(crate) use lanes::ROUND;
pub(crate) use lanes::{Lanes, vectorized};
pub(crate) use layout::Layout;
pub(crate) use ldl::{Determinant, by_size};
pub use level::Level;
pub(crate) use level::dispatch;
pub(crate) use matrices::{Matrices, Shape};
pub(crate) use prefetch::Prefetcher;
pub(crate) use shuffle::{MAX_WIDTH, chosen_lanes, deinterleave, gather_lanes, interleave};
pub(crate) use sources::prefetch_steps;
pub(crate) use symmetrise::{ASYMMETRY, Symmetriser};
pub(crate) use triangle::{position, triangle};
pub(crate) use twice::Twice;
