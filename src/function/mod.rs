//! Matrices in, matrices out.
//!
//! [`driver`] maps a function of a batch over a stack. Such functions are written in the algebra of
//! a [`Workspace`], with one matrix in each lane. They keep their digits in mixed units and near the
//! identity, and a lane's result does not depend on the other lanes.

mod chart;
mod driver;
mod eigen;
mod eigh;
mod exponential;
mod geodesic;
mod order;
mod procrustes;
mod quadrature;
mod resolvent;
mod spectral;
mod streams;
mod tangent;
mod unary;
mod workspace;

pub use chart::Chart;
pub(crate) use driver::{Cost, Driver, OfBatch};
pub(crate) use eigen::Eigen;
pub use eigh::eigh;
pub(crate) use exponential::{exponential, half_exponential};
pub use geodesic::{Geometry, geodesic};
pub(crate) use order::ChannelOrder;
pub(crate) use procrustes::nearest_factor;
pub(crate) use quadrature::blocks_needed;
pub(crate) use spectral::{LOG, Spectral, graded_factor};
pub(crate) use streams::{Form, Sink, Source, unpack, unpack_upper};
pub use tangent::{from_tangent_vectors, log_vectors, tangent_vectors};
pub(crate) use unary::Filters;
#[cfg(feature = "python")]
pub(crate) use unary::filter;
pub use unary::{Function, apply, congruence};
pub(crate) use workspace::{Pooled, Workspace, diagonal_range, entrywise, matrix};
