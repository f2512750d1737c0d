//! The eigenvalues and eigenvectors of `diag(poles) + rho z z'`.
//!
//! The eigenvalues are the roots of the secular equation `1/rho + Σ z_i²/(pole_i - x) = 0`, one
//! after each pole. Each is held as an offset from the nearer pole, so that its distance to every
//! pole keeps all its digits.

use super::with_vectors;
use crate::kernel::{Lanes, vectorized};

/// A root takes about five. One that has not converged still gives an orthogonal vector.
const MOST_STEPS: usize = 50;

/// Replaces the poles, which ascend strictly, by the eigenvalues, and calls `keep(i, row)` with
/// entry `i` of every eigenvector. `z` has no zero and a norm up to 1, and `rho` is positive.
pub(super) fn solve(poles: &mut [f64], z: &[f64], rho: f64, keep: &mut dyn FnMut(usize, &[f64])) {
    with_vectors!(|zero| solve_with(zero, poles, z, rho, keep));
}

fn solve_with<V: Lanes>(
    zero: V,
    poles: &mut [f64],
    z: &[f64],
    rho: f64,
    keep: &mut dyn FnMut(usize, &[f64]),
) {
    vectorized!(zero, {
        let n = poles.len();
        let mut storage = vec![0.0; 5 * (n + V::WIDTH)];
        let mut parts = storage.chunks_exact_mut(n + V::WIDTH);
        let [origins, offsets, weights, scales, row] =
            std::array::from_fn(|_| parts.next().expect("five parts"));
        for first in (0..n).step_by(V::WIDTH) {
            let (origin, offset) = roots(zero, poles, z, rho, first);
            origin.store(&mut origins[first..]);
            offset.store(&mut offsets[first..]);
        }
        let (origins, offsets, weights) = (&origins[..n], &offsets[..n], &mut weights[..n]);
        let (scales, row) = (&mut scales[..n], &mut row[..n]);

        // The `z` of which these are the exact roots gives vectors that are orthogonal to rounding,
        // however close the roots are (Gu and Eisenstat, 1994).
        weights.fill(1.0);
        for k in 0..n {
            for i in 0..n {
                let gap = if i == k { rho } else { poles[k] - poles[i] };
                weights[i] *= (offsets[k] - (poles[i] - origins[k])) / gap;
            }
        }
        for i in 0..n {
            weights[i] = weights[i].sqrt().copysign(z[i]);
            for k in 0..n {
                scales[k] += (weights[i] / (poles[i] - origins[k] - offsets[k])).powi(2);
            }
        }
        for length in &mut *scales {
            *length = length.sqrt();
        }
        for i in 0..n {
            for k in 0..n {
                row[k] = weights[i] / ((poles[i] - origins[k] - offsets[k]) * scales[k]);
            }
            keep(i, row);
        }
        for k in 0..n {
            poles[k] = origins[k] + offsets[k];
        }
    })
}

/// The roots from `first` on, one in each lane, as a pole and an offset from it.
#[inline(always)]
fn roots<V: Lanes>(zero: V, poles: &[f64], z: &[f64], rho: f64, first: usize) -> (V, V) {
    let (half, last) = (zero.splat(0.5), poles.len() - 1);
    let index = |lane: usize| last.min(first + lane);
    let left = zero.gather(|lane| poles[index(lane)]);
    let right = zero.gather(|lane| poles[last.min(index(lane) + 1)]);
    // The last root is within `rho` of the last pole; a pole of no weight stands to its right.
    let inner = left.lt(right);
    let gap = V::select(inner, right - left, zero.splat(2.0 * rho));
    let mut at = Secular::at(poles, z, rho, left, gap * half);
    let nearer_right = inner & at.value.lt(zero);
    let (origin, start) =
        (V::select(nearer_right, right, left), V::select(nearer_right, -gap, zero));
    let end = start + gap;
    let (mut offset, mut low, mut high) = (gap.mul_add(half, start), start, end);
    for _ in 0..MOST_STEPS {
        let slope = at.slopes[0] + at.slopes[1];
        let error = slope.mul_add(offset.abs(), at.size) * zero.splat(2.0 * f64::EPSILON);
        let active = error.lt(at.value.abs());
        if !V::any(active) {
            break;
        }
        let below = at.value.lt(zero);
        (low, high) = (V::select(below, offset, low), V::select(below, high, offset));
        // The root of `c + s/(start - x) + t/(end - x)`, which matches the value and both slopes.
        let (to_start, to_end) = (start - offset, end - offset);
        let (s, t) = (at.slopes[0] * to_start * to_start, at.slopes[1] * to_end * to_end);
        let c = at.value - at.slopes[0] * to_start - at.slopes[1] * to_end;
        let (a, b, e) = (c * (start + end) + s + t, s * end + t * start, c * gap - s + t);
        let root = e.mul_add(e, zero.splat(4.0) * s * t).sqrt();
        let next = V::select(zero.lt(a), (b + b) / (a + root), (a - root) / (c + c));
        let next = V::select(low.lt(next) & next.lt(high), next, (low + high) * half);
        offset = V::select(active, next, offset);
        at = Secular::at(poles, z, rho, origin, offset);
    }
    (origin, offset)
}

/// The secular function at a point.
struct Secular<V> {
    value: V,
    /// The sum of the sizes of its terms.
    size: V,
    /// The derivatives of the terms whose poles are to the left, and to the right.
    slopes: [V; 2],
}

impl<V: Lanes> Secular<V> {
    #[inline(always)]
    fn at(poles: &[f64], z: &[f64], rho: f64, origin: V, offset: V) -> Self {
        let zero = origin.splat(0.0);
        let (mut sums, mut slopes) = ([zero; 2], [zero; 2]);
        for (&pole, &z) in poles.iter().zip(z) {
            let (z, distance) = (zero.splat(z), zero.splat(pole) - origin - offset);
            let (ratio, left) = (z / distance, distance.lt(zero));
            let ratios = [V::select(left, ratio, zero), V::select(left, zero, ratio)];
            for side in 0..2 {
                sums[side] = ratios[side].mul_add(z, sums[side]);
                slopes[side] = ratios[side].mul_add(ratio, slopes[side]);
            }
        }
        let right = zero.splat(1.0 / rho) + sums[1];
        Self { value: right + sums[0], size: right - sums[0], slopes }
    }
}
