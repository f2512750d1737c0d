use spdiv::Metric;

use crate::support::*;

#[test]
fn each_mean_solves_its_equation() {
    for (n, d) in [(1, 1), (2, 3), (13, 4), (19, 11)] {
        let (x, identity) = (matrices(n, d, 0), Matrix::identity(d, d));
        let weights: Vec<f64> = (1..=n).map(|i| i as f64 / (n * n) as f64).collect();
        for metric in [Metric::Stein, Metric::Riemann, Metric::LogEuclid] {
            for executor in every_level() {
                let set = prepare(&x, Metric::Stein, &executor);
                let mean =
                    spdiv::mean(set.set(), metric, Some(&weights), 1e-11, &executor).unwrap();
                let mean = Matrix::from_vec(d, d, mean);
                let term = |x| match metric {
                    Metric::Stein => {
                        (whiten(x, &mean) + &identity).try_inverse().unwrap() * 2.0 - &identity
                    }
                    Metric::Riemann => log(&whiten(x, &mean)),
                    _ => log(x) - log(&mean),
                };
                let residual =
                    x.iter().zip(&weights).map(|(x, &w)| term(x) * w).sum::<Matrix>().norm();
                assert!(
                    residual < 1e-9,
                    "{residual} for {metric:?} at d = {d}, {:?}",
                    executor.level()
                );
            }
        }
    }
}
