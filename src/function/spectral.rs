//! The logarithm and the powers of positive definite matrices.
//!
//! Each lane takes the [quadrature](super::resolvent) where that loses few digits, and the
//! [eigendecomposition](super::eigen) elsewhere.

use std::sync::Arc;

use super::eigen::{Eigen, middle_scale};
use super::quadrature::Quadrature;
use super::resolvent::{self, Centred};
use super::workspace::{Pooled, Workspace, add_to_diagonal, diagonal_range, matrix};
use crate::error::Result;
use crate::kernel::{Lanes, Matrices, Shape, vectorized};

/// The quadrature's errors are relative to the largest variance, not to each channel's own, so it can
/// lose this factor in accuracy.
pub(super) const VARIANCE_RATIO: f64 = 1024.0;
/// The condition number that the largest rule covers, rounded down.
const CONDITION: f64 = 1e11;
/// Forming `B B'` costs as many digits as its condition number has. Up to here ten are left.
const PRODUCT_CONDITION: f64 = 1e6;

pub(crate) static LOG: Quadrature = Quadrature::new(0.0);
static ROOT: Quadrature = Quadrature::new(0.5);
static INVERSE_ROOT: Quadrature = Quadrature::new(-0.5);

/// A power, with the rules for a root of it between -½ and ½.
pub(crate) struct Power {
    exponent: f64,
    squarings: u32,
    quadrature: Option<Arc<Quadrature>>,
}

impl Power {
    pub fn new(exponent: f64) -> Self {
        // Each squaring doubles the error, as the power itself does. Past eight, eigenvalues are faster.
        let squarings = (0..=8).find(|k| exponent.abs() <= 0.5 * f64::from(1 << k));
        let quadrature = squarings.map(|k| Quadrature::shared(exponent / f64::from(1 << k)));
        Self { exponent, squarings: squarings.unwrap_or(0), quadrature }
    }
}

/// A function that acts on the eigenvalues.
#[derive(Clone, Copy)]
pub(crate) enum Spectral<'a, V> {
    Log,
    Root,
    InverseRoot,
    Power(&'a Power),
    /// An exponent for each lane.
    Powers(V),
}

/// Multiplies a matrix of the given shape by some `W`.
type Whiten<'a, 'w, V> = &'a dyn Fn(&Matrices<V>, Shape) -> Result<Pooled<'w, V>>;

/// A result, and the lanes in which it holds.
pub(super) type Partial<'w, V> = Option<(Pooled<'w, V>, <V as Lanes>::Mask)>;

impl<'a, V: Lanes> Spectral<'a, V> {
    /// `f(x)`.
    pub fn of_matrix<'w>(self, work: &'w Workspace<V>, x: &Matrices<V>) -> Result<Pooled<'w, V>> {
        let fast = vectorized!(work.zero, {
            let alike = variances_alike(x);
            if !V::any(alike) {
                return Ok(None);
            }
            let exponent = diagonal_range(x).1.balancing_exponent();
            let scaled = work.scaled(x, exponent.round_exp2())?;
            let fast = self.of_scaled(work, scaled, -exponent, CONDITION)?;
            Ok(fast.map(|(result, done)| (result, done & alike)))
        })?;
        complete(work, fast, || self.of_eigen(work, &Eigen::of_matrix(work, x)?))
    }

    /// `f(W x W')`. It works on factors of `x`, which have half as many digits to lose.
    pub fn of_whitened<'w>(
        self,
        work: &'w Workspace<V>,
        x: &Matrices<V>,
        whiten: Whiten<'_, 'w, V>,
    ) -> Result<Pooled<'w, V>> {
        let b = whiten(&*work.cholesky(x)?, Shape::Lower)?;
        if b.size() != x.size() {
            return self.of_matrix(work, &*work.gram(&*work.transposed(&b)?)?);
        }
        let fast = self.of_product(work, b, 0.0, PRODUCT_CONDITION)?;
        complete(work, fast, || {
            // Unless `x` is in mixed units, no column of its Cholesky factor is lost in another's
            // rounding, even once `W` has mixed the rows.
            let (b, alike) = (whiten(&*graded_factor(work, x)?, Shape::Full)?, variances_alike(x));
            self.of_eigen(work, &Eigen::of_factor(work, &b, middle_scale(&b), alike)?)
        })
    }

    /// `f(b b' + damping tr(b b') I)`, in the lanes where its condition number is under `limit`.
    pub(crate) fn of_product<'w>(
        self,
        work: &'w Workspace<V>,
        b: Pooled<'w, V>,
        damping: f64,
        limit: f64,
    ) -> Result<Partial<'w, V>> {
        vectorized!(work.zero, {
            let exponent = b.largest().frexp().1;
            let scale = (-exponent).round_exp2();
            let rows = matrix!(work, b.size(), |i, j| b[(j, i)] * scale)?;
            drop(b);
            let mut product = work.take(rows.size())?;
            product.set_upper_product(&rows, &rows, Shape::Full);
            drop(rows);
            let shift = product.trace() * exponent.splat(damping);
            add_to_diagonal(&mut product, shift);
            self.of_scaled(work, product, exponent, limit)
        })
    }

    /// `f(4^exponent a)`, from the upper triangle of `a`.
    fn of_scaled<'w>(
        self,
        work: &'w Workspace<V>,
        mut a: Pooled<'w, V>,
        exponent: V,
        limit: f64,
    ) -> Result<Partial<'w, V>> {
        vectorized!(work.zero, {
            let d = a.size().0;
            let centre = a.trace() / exponent.splat(d as f64);
            add_to_diagonal(&mut a, -centre);
            self.of_centred(work, Centred { deviation: &a, centre, exponent }, limit)
        })
    }

    fn of_centred<'w>(
        self,
        work: &'w Workspace<V>,
        a: Centred<'_, V>,
        limit: f64,
    ) -> Result<Partial<'w, V>> {
        let (quadrature, squarings) = match self {
            Self::Log => (&LOG, 0),
            Self::Root => (&ROOT, 0),
            Self::InverseRoot => (&INVERSE_ROOT, 0),
            // The rules for an exponent of zero are the logarithm's.
            Self::Power(Power { quadrature: Some(quadrature), squarings, .. })
                if quadrature.exponent != 0.0 =>
            {
                (&**quadrature, *squarings)
            }
            Self::Power(_) | Self::Powers(_) => return Ok(None),
        };
        let (root, done) = resolvent::evaluate(work, quadrature, a, limit)?;
        Ok(Some(((0..squarings).try_fold(root, |root, _| work.gram(&root))?, done)))
    }

    /// `f` of the matrix that was decomposed.
    pub fn of_eigen<'w>(
        self,
        work: &'w Workspace<V>,
        eigen: &Eigen<'w, V>,
    ) -> Result<Pooled<'w, V>> {
        vectorized!(work.zero, {
            let (zero, mut values) = (work.zero, eigen.roots.clone());
            let exponent = match self {
                Self::Log => return logarithm(work, eigen),
                Self::Root => zero.splat(0.5),
                Self::InverseRoot => zero.splat(-0.5),
                Self::Power(power) => zero.splat(power.exponent),
                Self::Powers(exponents) => exponents,
            };
            for value in &mut values {
                let root = *value * eigen.scale;
                *value = zero.gather(|lane| root.lanes()[lane].powf(2.0 * exponent.lanes()[lane]));
            }
            eigen.compose(work, &values)
        })
    }
}

/// The lanes whose channels are not in mixed units.
#[inline(always)]
pub(super) fn variances_alike<V: Lanes>(x: &Matrices<V>) -> V::Mask {
    let (least, most) = diagonal_range(x);
    (most / least).le(most.splat(VARIANCE_RATIO))
}

/// A factor of `x`: Cholesky's, or in mixed units `U Σ`, whose columns each have a scale of their own.
pub(crate) fn graded_factor<'w, V: Lanes>(
    work: &'w Workspace<V>,
    x: &Matrices<V>,
) -> Result<Pooled<'w, V>> {
    let plain = Some((work.cholesky(x)?, variances_alike(x)));
    complete(work, plain, || Eigen::of_matrix(work, x)?.factor(work))
}

/// `log(I + e)`. It holds only in the lanes where `I + e` is well conditioned.
pub(super) fn log_1p<'w, V: Lanes>(
    work: &'w Workspace<V>,
    e: &Matrices<V>,
) -> Result<Pooled<'w, V>> {
    let centred = Centred { deviation: e, centre: work.zero.splat(1.0), exponent: work.zero };
    Ok(resolvent::evaluate(work, &LOG, centred, CONDITION)?.0)
}

/// The common scale goes straight to the diagonal, so that it adds no rounding to other entries.
#[inline(always)]
fn logarithm<'w, V: Lanes>(work: &'w Workspace<V>, eigen: &Eigen<'w, V>) -> Result<Pooled<'w, V>> {
    let (zero, mut logs) = (work.zero, eigen.roots.clone());
    for log in &mut logs {
        *log = V::select(zero.lt(*log), log.ln_scaled(zero) * zero.splat(2.0), *log);
    }
    let mut result = eigen.compose(work, &logs)?;
    add_to_diagonal(&mut result, eigen.scale.ln_scaled(zero) * zero.splat(2.0));
    Ok(result)
}

/// Fills the lanes that a partial result lacks from `rest`, which is called only if there are any.
pub(super) fn complete<'w, V: Lanes>(
    work: &'w Workspace<V>,
    partial: Partial<'w, V>,
    rest: impl FnOnce() -> Result<Pooled<'w, V>>,
) -> Result<Pooled<'w, V>> {
    match partial {
        Some((result, done)) if !V::any(!done) => Ok(result),
        Some((result, done)) if V::any(done) => work.select(done, &result, &*rest()?),
        unused => {
            drop(unused);
            rest()
        }
    }
}
