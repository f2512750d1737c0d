//! Checks the entries of matrices that need not be definite, and finds out why a matrix was refused.

use crate::error::{Cause, Error, Result};
use crate::executor::{Executor, Job};
use crate::kernel::tridiagonal::eigenvalues;
use crate::kernel::{ASYMMETRY, Matrices};
use crate::memory::filled;
use crate::stack::Stack;

/// Scaled eigenvalues down to this are blamed on rounding, and the matrix is called singular.
const NEGATIVE: f64 = -2e-5;

/// What a symmetric matrix stands for, which sets the scale of its asymmetry.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// Each channel has its own scale, and no variance is negative.
    Covariance,
    /// The diagonal may have any sign, so the scale is the largest entry, or if that is tiny, enough
    /// to allow for the rounding of a logarithm.
    Logarithm,
}

/// Checks all that [`SpdSet::new`](super::SpdSet::new) does short of definiteness: that each
/// matrix is finite and symmetric, with no negative variance.
///
/// # Errors
/// Names the first matrix that fails.
pub fn check_symmetric(stack: Stack<'_>, executor: &Executor<'_>) -> Result<()> {
    check_entries(stack, Kind::Covariance, executor)
}

/// Checks that each matrix is finite, and symmetric for its kind.
pub(crate) fn check_entries(stack: Stack<'_>, kind: Kind, executor: &Executor<'_>) -> Result<()> {
    let Some(index) = is_symmetric(stack, kind, executor)?.iter().position(|&passed| !passed)
    else {
        return Ok(());
    };
    Err(diagnose(&stack, kind, index))
}

/// Whether each matrix passes [`check_entries`].
pub(crate) fn is_symmetric(
    stack: Stack<'_>,
    kind: Kind,
    executor: &Executor<'_>,
) -> Result<Vec<bool>> {
    let each = 20.0 + 0.4 * stack.size().pow(2) as f64;
    let (job, per_task) = Job::split("validating", stack.len(), each);
    let mut passed = filled(false, stack.len())?;
    executor.run(job, passed.chunks_mut(per_task).enumerate(), |(task, passed)| {
        let (mut scratch, mut slack) = (filled(0.0, stack.scratch_len())?, vec![0.0; stack.size()]);
        for (index, passed) in (task * per_task..).zip(passed) {
            let matrix = stack.matrices(index..index + 1, &mut scratch);
            *passed = bad_entry(&stack, kind, matrix, &mut slack).is_none();
        }
        Ok(())
    })?;
    Ok(passed)
}

/// The error for a matrix that failed validation.
#[cold]
pub(super) fn diagnose(stack: &Stack<'_>, kind: Kind, index: usize) -> Error {
    let cause = filled(0.0, stack.scratch_len()).and_then(|mut scratch| {
        let matrix = stack.matrices(index..index + 1, &mut scratch);
        // Callers may have lifted the zeros to the edge of the range of floats.
        let empty = matrix.iter().step_by(stack.size() + 1).all(|entry| entry.abs() <= 1e-300);
        if kind == Kind::Covariance && empty && matrix.iter().any(|entry| entry.abs() > 1e-100) {
            return Ok(Cause::ZeroDiagonal);
        }
        let cause = bad_entry(stack, kind, matrix, &mut vec![0.0; stack.size()]);
        cause.map_or_else(|| bad_spectrum(stack, matrix), Ok)
    });
    cause.map_or_else(|error| error, |cause| Error::Matrix { index, cause })
}

fn bad_entry(stack: &Stack<'_>, kind: Kind, matrix: &[f64], slack: &mut [f64]) -> Option<Cause> {
    let (d, channels) = (stack.size(), stack.channels());
    let largest = (kind == Kind::Logarithm)
        .then(|| matrix.iter().fold(1e-8, |most, e| e.abs().max(most)).min(f64::MAX));
    for (i, slack) in slack.iter_mut().enumerate() {
        *slack = largest.unwrap_or(matrix[i * d + i]).sqrt() * ASYMMETRY.sqrt();
    }
    // Whether each entry of a row, up to the diagonal, agrees with its mirror image. One that is not
    // finite never does, nor does a negative variance.
    let slack = &*slack;
    let agreements = |i: usize| {
        let pairs = matrix[i * d..][..=i].iter().zip(matrix.chunks_exact(d)).zip(slack);
        pairs.map(move |((entry, row), own)| (row[i] - entry).abs() <= slack[i] * own)
    };
    let i = (0..d).find(|&i| !agreements(i).fold(true, |all, agrees| all & agrees))?;
    if let Some(at) = matrix.iter().position(|entry| !entry.is_finite()) {
        return Some(Cause::NotFinite(at / d % channels, at % channels));
    }
    if let Some(channel) = slack.iter().position(|slack| slack.is_nan()) {
        return Some(Cause::NegativeVariance(channel));
    }
    let j = agreements(i).position(|agrees| !agrees)?;
    Some(Cause::Asymmetric(i % channels, j % channels))
}

fn bad_spectrum(stack: &Stack<'_>, matrix: &[f64]) -> Result<Cause> {
    let d = stack.size();
    let deviation: Vec<f64> = (0..d).map(|i| matrix[i * d + i].sqrt()).collect();
    let mut scaled = Matrices::new(0.0, d)?;
    for (i, j) in (0..d).flat_map(|j| (0..=j).map(move |i| (i, j))) {
        let entry = f64::midpoint(matrix[i * d + j], matrix[j * d + i]);
        if entry != 0.0 {
            scaled[(i, j)] = entry / deviation[i] / deviation[j];
        }
        // No correlation exceeds 1. Stopping here also keeps infinities from the eigensolver.
        if scaled[(i, j)].abs() > 1.0 - NEGATIVE {
            return Ok(Cause::Indefinite);
        }
    }
    let eigenvalues = eigenvalues(&scaled, d, d as f64)?;
    let least = eigenvalues.iter().copied().fold(0.0, f64::min);
    if least < NEGATIVE {
        return Ok(Cause::Indefinite);
    }
    let noise = stack.least_eigenvalue().max(-8.0 * least);
    let count = eigenvalues.iter().filter(|&&value| value > noise).count();
    Ok(Cause::Singular {
        rank: (count * stack.channels() / d).min(stack.channels() - 1),
        flat: deviation.iter().position(|&value| value == 0.0),
    })
}
