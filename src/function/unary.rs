//! Functions of each matrix of a stack.

use super::spectral::Power;
use super::{Cost, Driver, Form, Pooled, Sink, Source, Spectral, Workspace, exponential, matrix};
use crate::error::{Result, require};
use crate::executor::Executor;
use crate::kernel::{Lanes, Matrices, dispatch};
use crate::spd::{Input, Kind, check_entries, check_symmetric};
use crate::stack::{MAX_SIZE, Stack};

/// A function of one matrix, which must be positive definite for all but [`Function::Exp`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Function {
    /// The logarithm.
    Log,
    /// The exponential of a symmetric (or Hermitian) matrix.
    Exp,
    /// The positive definite matrix with the eigenvalues raised to this power.
    Power(f64),
    /// The lower triangular `L` with `X = L L'`.
    Cholesky,
}

/// Writes the function of each matrix to `out`, which is laid out like the stack.
///
/// ```
/// use spdiv::{Executor, Function, Stack};
///
/// let (matrix, mut root) = (Stack::real(&[5.0, 4.0, 4.0, 5.0][..], 2)?, [0.0; 4]);
/// spdiv::apply(Function::Power(0.5), matrix, &mut root, &Executor::default())?;
/// assert!((root[0] - 2.0).abs() < 1e-14 && (root[1] - 1.0).abs() < 1e-14);
/// # Ok::<(), spdiv::Error>(())
/// ```
///
/// # Errors
/// If a matrix is outside the function's domain, `out` has the wrong length, or a result overflows.
pub fn apply(
    function: Function,
    stack: Stack<'_>,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    if let Function::Power(p) = function {
        require!(p.is_finite(), "the exponent must be finite, not {p}");
    }
    let level = executor.level().for_stack(stack.size(), stack.len());
    let source = match function {
        Function::Exp => {
            check_entries(stack, Kind::Logarithm, executor).map(|()| Source::Symmetric(stack))?
        }
        _ => Source::definite(stack, level)?,
    };
    let power = Power::new(if let Function::Power(p) = function { p } else { 0.0 });
    let form = if function == Function::Log { Form::Matrices } else { Form::Definite };
    let cost = match function {
        Function::Cholesky | Function::Power(-1.0 | 0.0 | 1.0 | 2.0) => Cost::PRODUCTS,
        _ => Cost::SPECTRAL,
    };
    dispatch!(level, |zero| {
        let driver = Driver::over(zero, &stack, cost, executor);
        driver.map([&source], Sink::like(&stack, form), out, &|work, _, [x]| match function {
            Function::Log => Spectral::Log.of_matrix(work, &x),
            Function::Exp => exponential(work, &x),
            Function::Power(-1.0) => work.inverse(&x, |_| 1.0),
            Function::Power(-0.5) => Spectral::InverseRoot.of_matrix(work, &x),
            Function::Power(0.0) => work.identity(stack.size()),
            Function::Power(0.5) => Spectral::Root.of_matrix(work, &x),
            Function::Power(1.0) => Ok(x),
            Function::Power(2.0) => work.gram(&x),
            Function::Power(_) => Spectral::Power(&power).of_matrix(work, &x),
            Function::Cholesky if stack.is_complex() => complex_cholesky(work, &x),
            Function::Cholesky => work.cholesky(&x),
        })
    })
}

/// With each channel's two parts side by side, the real factor is that of the complex matrix.
fn complex_cholesky<'w, V: Lanes>(
    work: &'w Workspace<V>,
    x: &Matrices<V>,
) -> Result<Pooled<'w, V>> {
    let (zero, d) = (work.zero, x.size().0 / 2);
    let (apart, together) = (|i: usize| i / 2 + i % 2 * d, |i: usize| i % d * 2 + i / d);
    let lower = work.cholesky(&*matrix!(work, x.size(), |i, j| x[(apart(i), apart(j))])?)?;
    matrix!(work, x.size(), |i, j| match i.abs_diff(j) == d {
        true => zero,
        false => lower[(together(i), together(j))],
    })
}

/// Writes `W X W'` for each matrix `X`, which may be singular.
///
/// `w` lists the rows of `W`, each laid out like a row of the stack's matrices.
///
/// # Errors
/// If a matrix is not finite and symmetric, the sizes do not match, or a result overflows.
pub fn congruence(
    stack: Stack<'_>,
    w: &[f64],
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    filter(stack.into(), false, w, out, executor)
}

/// [`congruence`], which in the same pass may also require the matrices to be `definite`.
pub(crate) fn filter(
    matrices: Input<'_>,
    definite: bool,
    w: &[f64],
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let (stack, len) = (matrices.unchecked()?, matrices.len());
    let filters = Filters::new(w, &stack)?;
    let level = executor.level().for_stack(stack.size(), len);
    let source = match matrices {
        Input::Stack(_) if !definite => {
            check_symmetric(stack, executor).map(|()| Source::Symmetric(stack))?
        }
        _ => Source::definite(matrices, level)?,
    };
    dispatch!(level, |zero| {
        let w = filters.transposed(&Workspace::new(zero))?.keep();
        let driver = Driver { len, ..Driver::over(zero, &stack, Cost::PRODUCTS, executor) };
        driver.map([&source], filters.sink(Form::Matrices), out, &|work, _, [x]| {
            work.congruence(&x, &w)
        })
    })
}

/// A matrix `W` that mixes a stack's channels into `count` new ones.
pub(crate) struct Filters<'a> {
    entries: &'a [f64],
    pub count: usize,
    channels: usize,
    complex: bool,
}

impl<'a> Filters<'a> {
    pub fn new(entries: &'a [f64], stack: &Stack<'_>) -> Result<Self> {
        let (count, channels) = (entries.len() / stack.size(), stack.channels());
        let most = MAX_SIZE >> usize::from(stack.is_complex());
        require!(
            entries.len() == count * stack.size() && (1..=most).contains(&count),
            "the filters must be from 1 to {most} rows of {channels} channels"
        );
        require!(entries.iter().all(|entry| entry.is_finite()), "the filters must be finite");
        Ok(Self { entries, count, channels, complex: stack.is_complex() })
    }

    pub fn sink(&self, form: Form) -> Sink {
        Sink { form, channels: self.count, complex: self.complex }
    }

    /// `W'` in every lane, embedded like the stack's matrices if it is complex.
    pub fn transposed<'w, V: Lanes>(&self, work: &'w Workspace<V>) -> Result<Pooled<'w, V>> {
        let (zero, d, k, parts) = (work.zero, self.channels, self.count, 1 + self.complex as usize);
        matrix!(work, (parts * d, parts * k), |j, i| {
            let entry = &self.entries[parts * (i % k * d + j % d)..];
            zero.splat(match (i < k, j < d) {
                (true, false) => -entry[1],
                (false, true) => entry[1],
                _ => entry[0],
            })
        })
    }
}
