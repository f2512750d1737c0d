//! The metrics, and all that the rest of the crate knows of each.

use std::f64::consts::FRAC_1_SQRT_2;
use std::str::FromStr;

use super::cache::Cache;
use crate::error::{Error, Result};
use crate::function::Geometry;

/// A measure of how far `X` is from `Y`. Below, `t` lists the logarithms of the eigenvalues of
/// `X Y^-1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metric {
    /// The Stein divergence `J = log det((X + Y)/2) - log det(X Y)/2`, the sum of `log cosh(t/2)`.
    Stein,
    /// The square root of `J`, which obeys the triangle inequality.
    Logdet,
    /// The affine-invariant distance, the Euclidean norm of `t`.
    Riemann,
    /// The largest `|t|`.
    Thompson,
    /// The Frobenius norm of `log X - log Y`.
    LogEuclid,
    /// `(tr(Y^-1 X) - d + log det Y - log det X)/2`, which is asymmetric.
    Kullback,
    /// The sum of [`Metric::Kullback`] both ways.
    KullbackSym,
    /// The Frobenius norm of `X - Y`.
    Euclid,
    /// The Bures-Wasserstein distance, the root of `tr(X + Y - 2 (X^½ Y X^½)^½)`.
    Wasserstein,
}

/// The facts about a metric that do not depend on the instruction set.
pub(crate) struct Properties {
    pub name: &'static str,
    /// Whether the two matrices may be swapped, so that a set against itself is half the work.
    pub symmetric: bool,
    /// See [`Metric::depends_on_units`].
    pub depends_on_units: bool,
    /// See [`Metric::is_square`].
    pub is_square: bool,
    /// Whether the value is the square root of what the kernel writes.
    pub root: bool,
    /// Multiplies what the kernel writes for complex matrices. Their real form has each eigenvalue
    /// twice, so this is 1/2 for a sum over the eigenvalues and 1 for a maximum.
    pub complex_factor: f64,
    /// Whether the kernels read each matrix's [`Summary`](crate::spd::Summary), which can cost one
    /// more factorisation.
    pub reads_summaries: bool,
    /// What is kept for each reference, and whether it is for each query too.
    pub cache: Option<Cache>,
    pub caches_queries: bool,
    pub has_mean: bool,
    /// See [`Metric::geometry`].
    pub geometry: Option<Geometry>,
    /// The largest `‖log X - log Y‖` of a pair with this value, in any coordinates, if that lets a
    /// search rule pairs out. The eigenvalues of `log X - log Y` are majorised by `t`, so the sum of
    /// a convex function over them is at most its sum over `t`. `error` is how far rounding may have
    /// lowered the distance, or `J`.
    pub radius: Option<fn(value: f64, error: f64) -> f64>,
    /// Nanoseconds for a pair of size `d` on four lanes (`cargo bench`). It only sizes tasks, so a
    /// factor of two is fine.
    pub cost: fn(d: f64) -> f64,
    /// The same if every pair were recomputed, where that is over ten times as much. It decides
    /// whether a job is long enough to watch for cancellation.
    pub worst_cost: fn(d: f64) -> f64,
}

const STEIN: Properties = Properties {
    name: "stein",
    symmetric: true,
    depends_on_units: false,
    is_square: true,
    root: false,
    complex_factor: 0.5,
    reads_summaries: true,
    cache: None,
    caches_queries: true,
    has_mean: true,
    geometry: None,
    radius: Some(|j, error| stein_radius(j + error)),
    cost: determinant_cost,
    worst_cost: determinant_cost,
};
const LOGDET: Properties = Properties {
    name: "logdet",
    is_square: false,
    root: true,
    radius: Some(|root, error| stein_radius(root * root + error)),
    ..STEIN
};
const RIEMANN: Properties = Properties {
    name: "riemann",
    cache: Some(Cache::Factors),
    geometry: Some(Geometry::Riemann),
    radius: Some(|distance, error| distance + error),
    cost: tridiagonal_cost,
    worst_cost: eigenvalue_cost,
    ..LOGDET
};
const THOMPSON: Properties = Properties {
    name: "thompson",
    root: false,
    complex_factor: 1.0,
    has_mean: false,
    geometry: None,
    radius: None,
    cost: eigenvalue_cost,
    ..RIEMANN
};
const KULLBACK_SYM: Properties = Properties {
    name: "kullback_sym",
    cache: Some(Cache::Inverses),
    has_mean: false,
    radius: None,
    cost: sum_cost,
    worst_cost: eigenvalue_cost,
    ..STEIN
};
const KULLBACK: Properties =
    Properties { name: "kullback", symmetric: false, caches_queries: false, ..KULLBACK_SYM };
const EUCLID: Properties = Properties {
    name: "euclid",
    symmetric: true,
    depends_on_units: true,
    is_square: false,
    // The square may be out of range where the value is not, so the kernel takes the root.
    root: false,
    complex_factor: FRAC_1_SQRT_2,
    reads_summaries: false,
    cache: None,
    caches_queries: false,
    has_mean: true,
    geometry: Some(Geometry::Euclid),
    radius: None,
    cost: sum_cost,
    worst_cost: |d| 20.0 * sum_cost(d),
};
const LOG_EUCLID: Properties = Properties {
    name: "logeuclid",
    root: true,
    complex_factor: 0.5,
    cache: Some(Cache::Logarithms),
    caches_queries: true,
    geometry: Some(Geometry::LogEuclid),
    worst_cost: sum_cost,
    ..EUCLID
};
const WASSERSTEIN: Properties = Properties {
    name: "wasserstein",
    cache: Some(Cache::Factors),
    geometry: Some(Geometry::Wasserstein),
    cost: eigenvalue_cost,
    worst_cost: |d| 20.0 * eigenvalue_cost(d),
    ..EUCLID
};

/// `log cosh(t/2)` is concave in `t²`, so `J ≥ log cosh(r/2)` at radius `r`. This is its inverse,
/// `2 acosh(e^J)`, in a form that cannot overflow.
fn stein_radius(j: f64) -> f64 {
    2.0 * (j + (-(-2.0 * j).exp_m1()).sqrt().ln_1p())
}

fn sum_cost(d: f64) -> f64 {
    2.0 + 0.03 * d * d
}

fn determinant_cost(d: f64) -> f64 {
    1.0 + d * d * (0.05 + 0.008 * d)
}

fn tridiagonal_cost(d: f64) -> f64 {
    d * (18.0 + d * (1.0 + 0.05 * d))
}

fn eigenvalue_cost(d: f64) -> f64 {
    d * (20.0 + d * (3.0 + 0.05 * d))
}

impl Metric {
    /// Every metric.
    pub const ALL: [Self; 9] = {
        use Metric::*;
        [Stein, Logdet, Riemann, Thompson, LogEuclid, Kullback, KullbackSym, Euclid, Wasserstein]
    };

    pub(crate) fn properties(self) -> &'static Properties {
        match self {
            Self::Stein => &STEIN,
            Self::Logdet => &LOGDET,
            Self::Riemann => &RIEMANN,
            Self::Thompson => &THOMPSON,
            Self::LogEuclid => &LOG_EUCLID,
            Self::Kullback => &KULLBACK,
            Self::KullbackSym => &KULLBACK_SYM,
            Self::Euclid => &EUCLID,
            Self::Wasserstein => &WASSERSTEIN,
        }
    }

    /// The name that [`FromStr`] reads.
    pub fn name(self) -> &'static str {
        self.properties().name
    }

    /// Whether swapping the two matrices leaves the value as it is.
    pub fn is_symmetric(self) -> bool {
        self.properties().symmetric
    }

    /// Whether the value is like a squared distance: for close matrices, it grows with the square
    /// of their difference.
    pub fn is_square(self) -> bool {
        self.properties().is_square
    }

    /// Whether giving a channel other units, in both matrices, changes the value.
    pub fn depends_on_units(self) -> bool {
        self.properties().depends_on_units
    }

    /// Whether [`mean`](crate::mean()) takes this metric.
    pub fn has_mean(self) -> bool {
        self.properties().has_mean
    }

    /// The geodesics and tangent spaces of which this is the distance, if there are any.
    pub fn geometry(self) -> Option<Geometry> {
        self.properties().geometry
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|metric| metric.name() == name);
        found.ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(", ");
            Error::Argument(format!("unknown metric {name:?}; the metrics are {known}"))
        })
    }
}
