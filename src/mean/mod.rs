//! Weighted means: the matrix with the least sum of divergences, or squared distances, to a set.

mod algebra;
mod closed;
mod descent;
mod riemann;
mod sample;
mod stein;
mod wasserstein;

use self::algebra::{Matrix, too_spread};
use self::sample::Sample;
use crate::divergence::Metric;
use crate::error::{Error, Result, require};
use crate::executor::Executor;
use crate::kernel::dispatch;
use crate::spd::{SpdSet, check_definite};
use crate::stack::Stack;

/// The mean under a metric that [has one](Metric::has_mean), laid out like one matrix of the stack.
///
/// The Stein and affine-invariant means iterate until the gradient and the step are both under
/// `tolerance`, or down to rounding. Both are measured in coordinates where the mean is the identity,
/// so they have no units. The Wasserstein mean's step is measured against each channel's deviation.
///
/// # Errors
/// If the set is empty, an argument is invalid, or the matrices are too far apart to converge.
pub fn mean(
    set: &SpdSet,
    metric: Metric,
    weights: Option<&[f64]>,
    tolerance: f64,
    executor: &Executor<'_>,
) -> Result<Vec<f64>> {
    require!(tolerance > 0.0, "the tolerance must be positive, not {tolerance}");
    let sample = Sample::new(set, weights, executor)?;
    let mean = dispatch!(set.level(), |zero| match metric {
        Metric::Stein | Metric::Logdet => stein::mean(zero, &sample, tolerance),
        Metric::Riemann => riemann::mean(zero, &sample, tolerance),
        Metric::LogEuclid => closed::log_euclidean(zero, &sample),
        Metric::Euclid => closed::arithmetic(zero, &sample),
        Metric::Wasserstein => wasserstein::mean(zero, &sample, tolerance),
        Metric::Thompson | Metric::Kullback | Metric::KullbackSym => Err(no_mean(metric)),
    })?;
    entries(set, &mean, executor)
}

fn no_mean(metric: Metric) -> Error {
    let known = Metric::ALL.into_iter().filter(|metric| metric.has_mean());
    let (name, known) = (metric.name(), known.map(Metric::name).collect::<Vec<_>>().join(", "));
    Error::Argument(format!("there is no mean for {name}; use one of {known}"))
}

/// The inverse of the weighted mean of the inverses, laid out like one matrix of the stack.
///
/// The diagonal of the mean inverse first grows by the share `margin`. A margin of many roundings
/// keeps the result valid when a member is at the edge of validity.
///
/// # Errors
/// If the set is empty, the weights are invalid, or the result is out of range.
pub fn harmonic_mean(
    set: &SpdSet,
    weights: Option<&[f64]>,
    margin: f64,
    executor: &Executor<'_>,
) -> Result<Vec<f64>> {
    let sample = Sample::new(set, weights, executor)?;
    entries(set, &dispatch!(set.level(), |zero| closed::harmonic(zero, &sample, margin))?, executor)
}

/// Checks a mean, and undoes the complex embedding.
fn entries(set: &SpdSet, mean: &Matrix, executor: &Executor<'_>) -> Result<Vec<f64>> {
    check_definite(Stack::real(mean.as_slice(), mean.nrows())?, executor).map_err(|error| {
        if matches!(error, Error::Matrix { .. }) { too_spread() } else { error }
    })?;
    let d = set.channels();
    let entry = |i: usize, j: usize| mean[(i.max(j), i.min(j))];
    let cells = (0..d).flat_map(|i| (0..d).map(move |j| (i, j)));
    Ok(match set.is_complex() {
        true => cells
            .flat_map(|(i, j)| [entry(i, j), entry(d + i, j) / 2.0 - entry(d + j, i) / 2.0])
            .collect(),
        false => cells.map(|(i, j)| entry(i, j)).collect(),
    })
}
