//! Points on the shortest path between two matrices.

use super::order::ChannelOrder;
use super::spectral::{Power, VARIANCE_RATIO};
use super::{Cost, Driver, Form, Pooled, Sink, Source, Spectral, Workspace};
use super::{entrywise, exponential, graded_factor, nearest_factor};
use crate::error::{Result, require};
use crate::executor::Executor;
use crate::kernel::{Lanes, Matrices, Shape, dispatch, vectorized};
use crate::stack::Stack;

/// A Riemannian metric, which has geodesics and tangent spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Geometry {
    /// The affine-invariant metric.
    Riemann,
    /// The flat metric on the logarithms.
    LogEuclid,
    /// The flat metric on the entries.
    Euclid,
    /// The Bures-Wasserstein metric.
    Wasserstein,
}

/// Writes the point at `t` on the geodesic that leaves `a` at 0 and reaches `b` at 1.
///
/// Each of `a`, `b` and `t` has one item for each result, or one for all.
///
/// # Errors
/// If an end is not positive definite, the sizes do not match, or `t` or a result is not finite.
pub fn geodesic(
    geometry: Geometry,
    a: Stack<'_>,
    b: Stack<'_>,
    t: &[f64],
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    a.require_alike(&b)?;
    let lengths = [a.len(), b.len(), t.len()];
    let len = lengths.into_iter().find(|&len| len != 1).unwrap_or(1);
    require!(lengths.iter().all(|&n| n == 1 || n == len), "the lengths {lengths:?} do not match");
    require!(t.iter().all(|t| t.is_finite()), "t must be finite");
    let (form, cost) = match geometry {
        Geometry::Euclid => (Form::Matrices, Cost::PRODUCTS),
        _ => (Form::Definite, Cost::SPECTRAL),
    };
    let level = executor.level().for_stack(a.size(), len);
    let (starts, ends) = (Source::definite(a, level)?, Source::definite(b, level)?);
    let power = (t.len() == 1).then(|| Power::new(t[0].min(1.0 - t[0]) / 2.0));
    dispatch!(level, |zero| {
        let driver = Driver { len, ..Driver::over(zero, &a, cost, executor) };
        driver.map([&starts, &ends], Sink::like(&a, form), out, &|work, batch, [a, b]| {
            between(work, geometry, [a, b], t, batch, power.as_ref())
        })
    })
}

fn between<'w, V: Lanes>(
    work: &'w Workspace<V>,
    geometry: Geometry,
    [a, b]: [Pooled<'w, V>; 2],
    times: &[f64],
    batch: usize,
    power: Option<&Power>,
) -> Result<Pooled<'w, V>> {
    vectorized!(work.zero, {
        let (zero, half) = (work.zero, work.zero.splat(0.5));
        let t = zero.gather(|lane| times[(batch * V::WIDTH + lane).min(times.len() - 1)]);
        // Errors grow with the length of the path, so start from the nearer end.
        let (far, t) = (half.lt(t), t.min(zero.splat(1.0) - t));
        let (a, b) = match V::any(far) {
            true => (work.select(far, &b, &a)?, work.select(far, &a, &b)?),
            false => (a, b),
        };
        let point = match geometry {
            Geometry::Riemann => {
                // With A = L L', the point is L (L^-1 B L^-T)^t L'.
                let order = by_growth(&a, &b);
                let lower = work.cholesky(&*order.apply(work, work.copy(&a)?)?)?;
                let b = order.apply(work, b)?;
                // A quadrature serves one exponent. Several in a batch need the eigenvalues.
                let own = t.single().map(|t| Power::new(t / 2.0));
                let power =
                    power.or(own.as_ref()).map_or(Spectral::Powers(t * half), Spectral::Power);
                let root = power.of_whitened(work, &b, &|b, shape| work.solve(&lower, b, shape))?;
                let factor = work.product(&root, &*work.transposed(&lower)?, Shape::Full)?;
                order.inverse().apply(work, work.gram(&factor)?)?
            }
            Geometry::LogEuclid => {
                let log = |x| Spectral::Log.of_matrix(work, x);
                exponential(work, &*blend(work, &*log(&a)?, &*log(&b)?, t)?)?
            }
            Geometry::Euclid => blend(work, &a, &b, t)?,
            Geometry::Wasserstein => {
                let start = graded_factor(work, &a)?;
                let factor = blend(work, &start, &*nearest_factor(work, &b, &start)?, t)?;
                work.gram(&*work.transposed(&factor)?)?
            }
        };
        let at_start = t.abs().le(zero);
        if V::any(at_start) { work.select(at_start, &a, &point) } else { Ok(point) }
    })
}

/// Sorts the channels from the one whose variance grows least to the one that grows most.
///
/// Whitening subtracts earlier channels from later ones. In this order it takes small numbers from
/// large ones, and so loses no channel when the two ends are in different units.
#[inline(always)]
fn by_growth<V: Lanes>(a: &Matrices<V>, b: &Matrices<V>) -> ChannelOrder {
    let (d, zero) = (a.size().0, a[(0, 0)].splat(0.0));
    // The base-2 logarithm of each channel's deviation in `b` over that in `a`.
    let (mut growth, mut least, mut most) =
        (vec![zero; d], zero.splat(f64::MAX), zero.splat(f64::MIN));
    for i in 0..d {
        growth[i] = a[(i, i)].balancing_exponent() - b[(i, i)].balancing_exponent();
        (least, most) = (least.min(growth[i]), most.max(growth[i]));
    }
    // Two ends whose variances are each within that ratio have no need.
    let mixed = least.splat(VARIANCE_RATIO.log2()).lt(most - least);
    ChannelOrder::by::<V>(d, mixed, |i, lane| growth[i].lanes()[lane])
}

/// `(1 - t) a + t b`.
fn blend<'w, V: Lanes>(
    work: &'w Workspace<V>,
    a: &Matrices<V>,
    b: &Matrices<V>,
    t: V,
) -> Result<Pooled<'w, V>> {
    entrywise!(work, |a, b| t.mul_add(b, t.neg_mul_add(a, a)))
}
