//! Minimises a geodesically convex function of a positive definite matrix, by L-BFGS.
//!
//! The iterate is `F F'`, and a step `S` takes the frame `F` to `F exp(S/2)`. That follows the
//! geodesic and carries the frame along it, so gradients from different iterates, each written in
//! its own frame, can be compared as plain symmetric matrices.

use std::collections::VecDeque;
use std::iter::once;

use super::algebra::{Algebra, Matrix, too_spread};
use crate::error::{Error, Result};
use crate::function::half_exponential;

/// The steps remembered.
const MEMORY: usize = 6;
/// No step changes an eigenvalue by more than this in the logarithm.
const LONGEST_STEP: f64 = 6.0;
/// Up to this size, three terms of the exponential series miss a step by a thousandth of it, which
/// the next step makes good.
const SHORT_STEP: f64 = 0.15;
/// Steps that each cut the residual to under this share of itself can be relied on to do so again.
const FAST: f64 = 0.1;
const MOST_STEPS: usize = 1000;
/// After this many steps without a new best, a residual at the level of rounding is accepted.
const PATIENCE: usize = 5;

/// The residuals of the last two iterates.
#[derive(Default)]
pub(super) struct Progress([f64; 2]);

impl Progress {
    /// Notes a residual, and says whether one more step takes an error of `size` under the
    /// tolerance, even if it gains only half of what the poorer of the last two did. A pass over the
    /// members only to confirm that would be up to a quarter of the work.
    pub fn next_is_under(&mut self, residual: f64, size: f64, tolerance: f64) -> bool {
        let [earlier, last] = self.0;
        self.0 = [last, residual];
        let rate = (residual / last).max(last / earlier);
        earlier > 0.0 && rate < FAST && 2.0 * rate * size <= tolerance
    }
}

/// Returns the frame at the minimum.
///
/// `negative_gradient(frame)` is written in that frame, and scaled so that it is the right step for
/// tightly clustered data. `bend(step)`, if it is known, estimates the Hessian less the identity,
/// times that step, in the frame of the last gradient. It must cost a small part of a gradient.
pub(super) fn minimise(
    mut frame: Matrix,
    tolerance: f64,
    noise: f64,
    algebra: &Algebra<'_>,
    mut negative_gradient: impl FnMut(&Matrix) -> Result<Matrix>,
    mut bend: impl FnMut(&Matrix) -> Result<Option<Matrix>>,
) -> Result<Matrix> {
    let mut gradient = negative_gradient(&frame)?;
    let mut history = VecDeque::<(Matrix, Matrix)>::new();
    let (mut best, mut best_frame, mut stale, mut gain) = (f64::INFINITY, frame.clone(), 0, 1.0);
    // The share of the estimated bend that the last step bore out.
    let (mut progress, mut trust) = (Progress::default(), 1.0);
    for _ in 0..MOST_STEPS {
        let residual = gradient.norm();
        if !residual.is_finite() {
            return Err(too_spread());
        }
        let mut step = direction(&gradient, history.iter(), gain);
        if residual.max(step.norm()) <= tolerance {
            return Ok(frame);
        }
        // The step is first tried on the estimate, and what that shows counts as the newest memory.
        let trial = bend(&step)?.map(|bend| (step.clone(), bend));
        if let Some((_, bend)) = &trial {
            let change = &step + bend * trust;
            let (gain, tried) = (step.dot(&change) / change.norm_squared(), (step, change));
            step = direction(&gradient, once(&tried).chain(&history), gain);
        }
        if progress.next_is_under(residual, residual.max(step.norm()), tolerance) {
            return algebra.product(&frame, &movement(step, algebra)?);
        }
        stale += 1;
        if residual < best {
            (best, best_frame, stale) = (residual, frame.clone(), 0);
        }
        if stale >= PATIENCE && best <= noise.max(tolerance) {
            break;
        }
        step *= (LONGEST_STEP / spectral_bound(&step)).min(1.0);

        // The function is convex along the step, so its rate of descent falls from `slope` to
        // `now`. If that is under -slope/2, go back to where the line through the two is zero.
        let (slope, mut length, mut change) = (gradient.dot(&step), 0.0, 1.0);
        let mut tries = 0;
        let next = loop {
            frame = algebra.product(&frame, &movement(&step * change, algebra)?)?;
            let next = negative_gradient(&frame)?;
            (length, tries) = (length + change, tries + 1);
            let now = next.dot(&step);
            if now >= -0.5 * slope || tries == 4 || residual <= noise || !now.is_finite() {
                break next;
            }
            change = length * (slope / (slope - now) - 1.0);
        };
        step *= length;
        let gradient_change = &gradient - &next;
        if let Some((tried, bend)) = trial {
            let share = tried.dot(&(&gradient_change - &step)) / step.dot(&bend);
            trust = if share > 0.0 { share.min(1.0) } else { 0.0 };
        }
        let curvature = step.dot(&gradient_change);
        if curvature > 1e-12 * slope * length {
            gain = curvature / gradient_change.norm_squared();
            history.push_front((step, gradient_change));
            history.truncate(MEMORY);
        } else {
            // Far from every matrix, the Stein gradient 2 tanh(t/2) is constant and shows no
            // curvature. Doubling the steps crosses that distance in its logarithm.
            history.clear();
            gain = (2.0 * gain).min(1e12);
        }
        gradient = next;
    }
    match best <= noise.max(tolerance) {
        true => Ok(best_frame),
        false => Err(Error::Convergence(best)),
    }
}

/// What a step multiplies the frame by: `exp(step/2)`, or near enough.
fn movement(step: Matrix, algebra: &Algebra<'_>) -> Result<Matrix> {
    if spectral_bound(&step) > SHORT_STEP {
        return algebra.apply(&step, half_exponential);
    }
    let mut sum = algebra.product(&step, &step)? / 8.0 + step / 2.0;
    sum.set_diagonal(&sum.diagonal().add_scalar(1.0));
    Ok(sum)
}

/// The two-loop recursion, over (step, change in the gradient) from the newest to the oldest.
/// `gain` times the identity is its first guess at the inverse Hessian.
fn direction<'a>(
    gradient: &Matrix,
    history: impl Iterator<Item = &'a (Matrix, Matrix)>,
    gain: f64,
) -> Matrix {
    let mut direction = gradient.clone();
    let mut shares = Vec::new();
    for (step, gradient_change) in history {
        let curvature = step.dot(gradient_change);
        let share = step.dot(&direction) / curvature;
        direction.zip_apply(gradient_change, |entry, change| *entry -= share * change);
        shares.push((step, gradient_change, curvature, share));
    }
    direction *= gain;
    for (step, gradient_change, curvature, share) in shares.into_iter().rev() {
        let share = share - gradient_change.dot(&direction) / curvature;
        direction.zip_apply(step, |entry, step| *entry += share * step);
    }
    direction
}

/// An upper bound on a symmetric matrix's largest eigenvalue in size.
fn spectral_bound(matrix: &Matrix) -> f64 {
    let sums = matrix.column_iter().map(|column| column.lp_norm(1));
    sums.fold(0.0, f64::max).min(matrix.norm())
}
