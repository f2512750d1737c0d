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

fn by_nalgebra(metric: Metric, x: &Matrix, y: &Matrix) -> f64 {
    let t = whiten(x, y).symmetric_eigenvalues().map(f64::ln);
    match metric {
        Metric::Stein => t.map(|t| (t / 2.0).cosh().ln()).sum(),
        Metric::Logdet => by_nalgebra(Metric::Stein, x, y).sqrt(),
        Metric::Riemann => t.norm(),
        Metric::Thompson => t.amax(),
        Metric::LogEuclid => (log(x) - log(y)).norm(),
        Metric::Kullback => t.map(|t| t.exp_m1() - t).sum() / 2.0,
        Metric::KullbackSym => t.map(|t| t.cosh() - 1.0).sum(),
        Metric::Euclid => (x - y).norm(),
        Metric::Wasserstein => {
            let [a, b] = [x, y].map(|m| m.clone().cholesky().unwrap().l());
            (x.trace() + y.trace() - 2.0 * (a.transpose() * b).singular_values().sum()).sqrt()
        }
        other => panic!("{other:?} needs a formula here"),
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
    for (d, scale) in [(1, 1.0), (5, 1.0), (17, 1.0), (4, 2f64.powi(-900)), (10, 2f64.powi(900))] {
        let x: Vec<_> =
            matrices(9, d, 5).iter().map(|m| m.map(|e| (e * 256.0).round() * scale)).collect();
        let y: Vec<_> = x.iter().map(|m| m * (1.0 + step)).collect();
        let squares = d as f64 * t * t;
        for (metric, expected) in [
            (Metric::Stein, squares / 8.0),
            (Metric::Riemann, squares.sqrt()),
            (Metric::Thompson, t),
            (Metric::KullbackSym, squares / 2.0),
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
