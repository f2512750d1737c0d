//! Matrices as vectors in the tangent space at a reference `R`, and back.
//!
//! The [vectors](super::streams) hold `log(R^-½ X R^-½)` for the affine-invariant metric. For the
//! others they hold the velocity of the geodesic from `R` to `X`.

use super::spectral::{complete, log_1p};
use super::streams::read_vectors;
use super::unary::Filters;
use super::{Cost, Driver, Eigen, Form, Geometry, Pooled, Sink, Source, Spectral, Workspace};
use super::{entrywise, exponential, half_exponential, matrix, nearest_factor};
use crate::error::{Result, require};
use crate::executor::Executor;
use crate::kernel::{Lanes, Matrices, Shape, dispatch};
use crate::spd::Input;
use crate::stack::Stack;

/// A whitened logarithm with no entry above this has lost three digits to the rounding of the
/// whitened matrix, and is recomputed from `X - R`. Its norm is at most 2, at any size.
const CLOSE: f64 = 1e-3;

/// Writes each matrix's vector in the tangent space at `reference`, which is one matrix.
///
/// A vector lists an upper triangle row by row, with the entries off the diagonal times √2. For
/// complex matrices it lists the real parts so, and then the imaginary parts off the diagonal.
///
/// # Errors
/// If a matrix is not positive definite, or the sizes do not match.
pub fn tangent_vectors<'a>(
    geometry: Geometry,
    matrices: impl Into<Input<'a>>,
    reference: Stack<'_>,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let matrices = matrices.into();
    let (stack, len) = (matrices.unchecked()?, matrices.len());
    stack.require_alike(&reference)?;
    let level = executor.level().for_stack(stack.size(), len);
    let source = Source::definite(matrices, level)?;
    dispatch!(level, |zero| {
        let driver = Driver { len, ..Driver::over(zero, &stack, Cost::SPECTRAL, executor) };
        let chart = Chart::new(&driver, geometry, reference, Spectral::InverseRoot)?;
        driver.map([&source], Sink::like(&stack, Form::Vectors), out, &|work, _, [x]| {
            chart.logarithm(work, &x)
        })
    })
}

/// The inverse of [`tangent_vectors`]. The results are laid out like `reference`.
///
/// # Errors
/// If `reference` is invalid, the sizes do not match, or a vector or a result is not finite.
pub fn from_tangent_vectors(
    geometry: Geometry,
    vectors: &[f64],
    reference: Stack<'_>,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let layout = Sink::like(&reference, Form::Vectors);
    let (stride, len) = (layout.stride(), vectors.len() / layout.stride());
    require!(vectors.len() == len * stride, "each vector must have {stride} entries");
    let bad = vectors.iter().position(|entry| !entry.is_finite());
    require!(bad.is_none(), "vector {} has a NaN or infinite entry", bad.unwrap_or(0) / stride);
    let form = if geometry == Geometry::Euclid { Form::Matrices } else { Form::Definite };
    let level = executor.level().for_stack(reference.size(), len);
    dispatch!(level, |zero| {
        let driver = Driver { len, ..Driver::over(zero, &reference, Cost::SPECTRAL, executor) };
        let chart = Chart::new(&driver, geometry, reference, Spectral::Root)?;
        driver.map([], Sink::like(&reference, form), out, &|work, batch, []| {
            chart.exponential(work, &*read_vectors(work, layout, vectors, batch)?)
        })
    })
}

/// Writes the vector of `log(W (X + offset) W')` for each matrix `X`.
///
/// `w` is as for [`congruence`](super::congruence), with independent rows, and `offset` is one
/// positive semidefinite matrix. Without them, they count as the identity and zero.
///
/// # Errors
/// If a matrix is not positive definite, or the sizes do not match.
pub fn log_vectors<'a>(
    matrices: impl Into<Input<'a>>,
    w: Option<&[f64]>,
    offset: Option<Stack<'_>>,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let matrices = matrices.into();
    let (stack, len) = (matrices.unchecked()?, matrices.len());
    let filters = w.map(|w| Filters::new(w, &stack)).transpose()?;
    let sink =
        filters.as_ref().map_or(Sink::like(&stack, Form::Vectors), |w| w.sink(Form::Vectors));
    require!(sink.channels <= stack.channels(), "there are more filters than channels");
    offset.map(|offset| matrices.check_offset(offset, executor)).transpose()?;
    let level = executor.level().for_stack(stack.size(), len);
    let source = Source::definite(matrices, level)?;
    dispatch!(level, |zero| {
        let work = Workspace::new(zero);
        let w = filters.as_ref().map(|w| w.transposed(&work).map(Pooled::keep)).transpose()?;
        let read =
            |offset| Source::Symmetric(offset).reader(zero)?.read(&work, 0).map(Pooled::keep);
        let offset = offset.map(read).transpose()?;
        let driver = Driver { len, ..Driver::over(zero, &stack, Cost::SPECTRAL, executor) };
        driver.map([&source], sink, out, &|work, _, [mut x]| {
            if let Some(offset) = &offset {
                x = work.sum(&x, 1.0, offset)?;
            }
            match &w {
                Some(w) => {
                    Spectral::Log.of_whitened(work, &x, &|b, shape| work.product(w, b, shape))
                }
                None => Spectral::Log.of_matrix(work, &x),
            }
        })
    })
}

/// What each geometry needs to know of the reference, in every lane.
enum Chart<V> {
    /// `root` is `R^-½` on the way to the tangent space, and `R^½` on the way back.
    Riemann {
        reference: Matrices<V>,
        root: Matrices<V>,
    },
    /// `slopes` holds the logarithmic means of the eigenvalues: the derivative of the exponential.
    LogEuclid {
        log: Matrices<V>,
        basis: Basis<V>,
        slopes: Matrices<V>,
    },
    Euclid {
        reference: Matrices<V>,
    },
    /// `factor` is `U Σ`, and `roots` the diagonal of `Σ`.
    Wasserstein {
        factor: Matrices<V>,
        basis: Basis<V>,
        roots: Vec<V>,
    },
}

/// The reference's eigenvectors `U`, and `U'`.
struct Basis<V> {
    columns: Matrices<V>,
    rows: Matrices<V>,
}

impl<V: Lanes> Chart<V> {
    fn new(
        driver: &Driver<'_, V>,
        geometry: Geometry,
        reference: Stack<'_>,
        root: Spectral<'_, V>,
    ) -> Result<Self> {
        require!(reference.len() == 1, "the reference must be one matrix");
        let source = Source::definite(
            reference,
            driver.executor.level().for_stack(driver.size, driver.len),
        )?;
        driver.once(|work| {
            let r = source.reader(work.zero)?.read(work, 0)?;
            let decompose = || {
                let eigen = Eigen::of_matrix(work, &r)?;
                let rows = work.transposed(&eigen.vectors)?.keep();
                let basis = Basis { columns: work.transposed(&rows)?.keep(), rows };
                let roots: Vec<V> = eigen.roots.iter().map(|&root| root * eigen.scale).collect();
                Ok((eigen, basis, roots))
            };
            Ok(match geometry {
                Geometry::Riemann => {
                    Self::Riemann { root: root.of_matrix(work, &r)?.keep(), reference: r.keep() }
                }
                Geometry::LogEuclid => {
                    let (_, basis, roots) = decompose()?;
                    let slopes = matrix!(work, r.size(), |i, j| {
                        work.zero.splat(logarithmic_mean(roots[i].lanes()[0], roots[j].lanes()[0]))
                    })?;
                    let log = Spectral::Log.of_matrix(work, &r)?.keep();
                    Self::LogEuclid { log, basis, slopes: slopes.keep() }
                }
                Geometry::Euclid => Self::Euclid { reference: r.keep() },
                Geometry::Wasserstein => {
                    let (eigen, basis, roots) = decompose()?;
                    Self::Wasserstein { factor: eigen.factor(work)?.keep(), basis, roots }
                }
            })
        })
    }

    fn logarithm<'w>(&self, work: &'w Workspace<V>, x: &Matrices<V>) -> Result<Pooled<'w, V>> {
        match self {
            Self::Riemann { reference, root } => {
                let whiten = |b: &Matrices<V>, shape| work.product(root, b, shape);
                let log = Spectral::Log.of_whitened(work, x, &whiten)?;
                let far = !log.largest_upper().lt(work.zero.splat(CLOSE));
                complete(work, Some((log, far)), || {
                    let excess = work.congruence(&*work.sum(x, -1.0, reference)?, root)?;
                    log_1p(work, &excess)
                })
            }
            Self::LogEuclid { log, basis, slopes } => {
                let step = work.sum(&*Spectral::Log.of_matrix(work, x)?, -1.0, log)?;
                let step = work.congruence(&step, &basis.columns)?;
                let velocity = entrywise!(work, |step, slopes| step * slopes)?;
                work.congruence(&velocity, &basis.rows)
            }
            Self::Euclid { reference } => work.sum(x, -1.0, reference),
            Self::Wasserstein { factor, .. } => {
                // The path is (F + t D)(F + t D)'.
                let step = work.sum(&*nearest_factor(work, x, factor)?, -1.0, factor)?;
                let (step, factor) = (work.transposed(&step)?, work.transposed(factor)?);
                let half = work.product(&step, &factor, Shape::Full)?;
                matrix!(work, x.size(), |i, j| half[(i, j)] + half[(j, i)])
            }
        }
    }

    fn exponential<'w>(&self, work: &'w Workspace<V>, s: &Matrices<V>) -> Result<Pooled<'w, V>> {
        match self {
            Self::Riemann { root, .. } => {
                work.gram(&*work.product(&*half_exponential(work, s)?, root, Shape::Full)?)
            }
            Self::LogEuclid { log, basis, slopes } => {
                let velocity = work.congruence(s, &basis.columns)?;
                let step = entrywise!(work, |velocity, slopes| velocity / slopes)?;
                exponential(work, &*work.sum(log, 1.0, &*work.congruence(&step, &basis.rows)?)?)
            }
            Self::Euclid { reference } => work.sum(reference, 1.0, s),
            Self::Wasserstein { basis, roots, .. } => {
                // The result is (I + E) R (I + E), where E R + R E = S. This is Σ (I + U'EU).
                let velocity = work.congruence(s, &basis.columns)?;
                let moved = matrix!(work, s.size(), |i, j| {
                    let sum = roots[j].mul_add(roots[j] / roots[i], roots[i]);
                    velocity[(j, i)] / sum + if i == j { roots[i] } else { work.zero }
                })?;
                work.gram(&*work.product(&*work.transposed(&moved)?, &basis.rows, Shape::Full)?)
            }
        }
    }
}

/// The logarithmic mean of `a²` and `b²`.
fn logarithmic_mean(a: f64, b: f64) -> f64 {
    let (small, large) = (a.min(b), a.max(b));
    let log = ((large - small) / small).ln_1p();
    if log == 0.0 { a * b } else { (large - small) / log * f64::midpoint(a, b) }
}
