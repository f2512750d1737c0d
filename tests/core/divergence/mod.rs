mod laws;
mod precisions;

use nalgebra::DVector;
use spdiv::Metric;

use crate::support::*;

#[test]
fn stein_matches_its_scalar_twin_at_every_size_and_lane_remainder() {
    for d in (1..=70).chain([96, 97, 128, 161]) {
        let (x, y) = (matrices(2, d, 1), matrices(if d <= 70 { 17 } else { 9 }, d, 2));
        let expected = Matrix::from_fn(2, y.len(), |i, j| stein(&x[i], &y[j]));
        for executor in every_level() {
            let width = executor.level().width();
            for n in (1..=width + 1).chain([y.len()]) {
                let found = pairwise(&x, &y[..n], Metric::Stein, &executor);
                let context = (executor.level(), d, n);
                assert_close(found.as_slice(), &expected.as_slice()[..2 * n], 1e-11, &context);
            }
        }
    }
}

/// The value from the logarithms of the eigenvalues of `X Y^-1`, if it depends on those alone.
fn of_logs(metric: Metric, t: &DVector<f64>) -> Option<f64> {
    let cosh_m1 = |t: f64| 2.0 * (t / 2.0).sinh().powi(2);
    let sinh_less_t =
        |t: f64| if t.abs() < 1e-3 { t.powi(3) * (20.0 + t * t) / 120.0 } else { t.sinh() - t };
    Some(match metric {
        Metric::Stein => t.map(|t| cosh_m1(t / 2.0).ln_1p()).sum(),
        Metric::Logdet => of_logs(Metric::Stein, t)?.sqrt(),
        Metric::Riemann => t.norm(),
        Metric::Thompson => t.amax(),
        Metric::Kullback => t.map(|t| cosh_m1(t) + sinh_less_t(t)).sum() / 2.0,
        Metric::KullbackSym => t.map(cosh_m1).sum(),
        _ => return None,
    })
}

fn by_nalgebra(metric: Metric, x: &Matrix, y: &Matrix) -> f64 {
    match metric {
        Metric::LogEuclid => (log(x) - log(y)).norm(),
        Metric::Euclid => (x - y).norm(),
        Metric::Wasserstein => {
            let [a, b] = [x, y].map(|m| m.clone().cholesky().unwrap().l());
            (x.trace() + y.trace() - 2.0 * (a.transpose() * b).singular_values().sum()).sqrt()
        }
        _ => {
            of_logs(metric, &whiten(x, y).symmetric_eigenvalues().map(f64::ln)).expect("a formula")
        }
    }
}

#[test]
fn every_metric_matches_nalgebra() {
    for d in (1..=12).chain([20, 31]) {
        let (x, y) = (matrices(5, d, 3), matrices(19, d, 4));
        for metric in Metric::ALL {
            let expected = Matrix::from_fn(5, 19, |i, j| by_nalgebra(metric, &x[i], &y[j]));
            for executor in every_level() {
                let (found, context) =
                    (pairwise(&x, &y, metric, &executor), (executor.level(), metric, d));
                assert_close(found.as_slice(), expected.as_slice(), 1e-9, &context);
            }
        }
    }
}

/// Scaling by a power of two is exact, and these entries leave room for the step to be exact too.
#[test]
fn close_pairs_keep_their_digits_in_every_lane_and_at_every_scale() {
    let step = 2f64.powi(-36);
    let t = step.ln_1p();
    for (d, scale) in (1..=7)
        .chain([17, 40])
        .map(|d| (d, 1.0))
        .chain([(4, 2f64.powi(-900)), (10, 2f64.powi(900))])
    {
        let x: Vec<_> =
            matrices(9, d, 5).iter().map(|m| m.map(|e| (e * 256.0).round() * scale)).collect();
        let y: Vec<_> = x.iter().map(|m| m * (1.0 + step)).collect();
        let squares = d as f64 * t * t;
        for (metric, expected) in [
            (Metric::Stein, squares / 8.0),
            (Metric::Riemann, squares.sqrt()),
            (Metric::Thompson, t),
            (Metric::KullbackSym, squares / 2.0),
            (Metric::Kullback, squares / 4.0 * (1.0 - t / 3.0)),
        ] {
            for executor in every_level() {
                let found = pairwise(&x, &y, metric, &executor).diagonal();
                assert_close(
                    found.as_slice(),
                    &[expected; 9],
                    1e-12,
                    &(executor.level(), metric, d),
                );
            }
        }
    }
}
