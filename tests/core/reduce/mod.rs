mod shapes;

use spdiv::{Error, Executor, Groups, Metric};

use crate::support::*;

#[test]
fn every_reduction_agrees_with_the_full_matrix() {
    for (n, d, metric) in [
        (1, 2, Metric::Stein),
        (530, 3, Metric::Stein),
        (83, 40, Metric::Stein),
        (70, 4, Metric::Kullback),
        (70, 4, Metric::Riemann),
    ] {
        let x = matrices(n, d, 0);
        let labels: Vec<usize> = (0..n).map(|i| i * i % 5).collect();
        let weights: Vec<f64> = noise(1).take(n).map(f64::abs).collect();
        let members = Matrix::from_fn(n, 5, |j, g| if labels[j] == g { weights[j] } else { 0.0 });
        for executor in every_level() {
            let (full, set) = (pairwise(&x, &x, metric, &executor), prepare(&x, metric, &executor));
            let (rows, context) = (full.transpose(), (executor.level(), n, metric));
            for queries in [None, Some(&set)] {
                let mut out = vec![f64::NAN; n * n];
                spdiv::pairwise(queries, &set, &mut out, &executor).unwrap();
                assert_close(&out, rows.as_slice(), 1e-11, &context);

                let groups = Groups { labels: &labels, count: 5, weights: Some(&weights) };
                let mut sums = vec![f64::NAN; n * 5];
                spdiv::group_sums(queries, &set, groups, &mut sums, &executor).unwrap();
                assert_close(&sums, (&full * &members).transpose().as_slice(), 1e-11, &context);
            }

            let k = n.min(4);
            let (mut values, mut indices) = (vec![0.0; n * k], vec![0; n * k]);
            spdiv::kneighbors(None, &set, k, &mut values, &mut indices, &executor).unwrap();
            for i in 0..n {
                let mut order: Vec<usize> = (0..n).collect();
                order.sort_by(|&a, &b| full[(i, a)].total_cmp(&full[(i, b)]));
                assert_eq!(indices[i * k..][..k], order[..k]);
                assert_eq!(values[i * k + k - 1], full[(i, order[k - 1])]);
            }

            let mut out = vec![f64::NAN; n];
            spdiv::paired(&set, &set, |i| (i, i * 7 % n), &mut out, &executor).unwrap();
            assert!((0..n).all(|i| out[i] == full[(i, i * 7 % n)]), "{context:?}");
        }
    }
}

#[test]
fn a_matrix_is_left_out_of_its_own_class() {
    let (x, executor, mut out) = (matrices(3, 4, 0), Executor::default(), [0.0; 6]);
    let set = prepare(&x, Metric::Stein, &executor);
    spdiv::class_divergences(None, &set, &[0, 0, 1], 2, &mut out, &executor).unwrap();
    let [a, b, c] = [(0, 1), (0, 2), (1, 2)].map(|(i, j)| stein(&x[i], &x[j]));
    assert_close(&out, &[a, b, a, c, (b + c) / 2.0, a], 1e-12, &());
}

#[test]
fn sets_that_do_not_match_are_refused() {
    let executor = Executor::default();
    let set = |d, metric| prepare(&matrices(1, d, 0), metric, &executor);
    for (other, len) in
        [(set(3, Metric::Stein), 1), (set(2, Metric::Riemann), 1), (set(2, Metric::Stein), 2)]
    {
        let found =
            spdiv::pairwise(Some(&other), &set(2, Metric::Stein), &mut vec![0.0; len], &executor);
        assert!(matches!(found, Err(Error::Argument(_))));
    }
}
