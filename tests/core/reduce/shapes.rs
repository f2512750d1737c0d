//! A value is the same to the last bit whatever the shape of the call.

use spdiv::{Error, Executor, Groups, Metric, Stack};

use crate::support::*;

/// Unrelated matrices, among which are copies, near copies and extreme scales of the first.
fn mixture(n: usize, d: usize, seed: u64) -> Vec<Matrix> {
    let base = matrices(1, d, 0).remove(0);
    let one = |(k, other): (usize, Matrix)| match k % 7 {
        0 | 1 => &base + other * 1e-7,
        3 if k % 2 == 0 => base.clone(),
        3 => other * 1e-60,
        _ => other,
    };
    matrices(n, d, seed).into_iter().enumerate().map(one).collect()
}

#[test]
fn few_references_and_paired_calls_give_the_values_of_the_full_matrix() {
    for (d, metric) in [3, 10].into_iter().flat_map(|d| Metric::ALL.map(|metric| (d, metric))) {
        let (x, y) = (mixture(67, d, 1), mixture(67, d, 2));
        for executor in every_level() {
            let (full, context) =
                (pairwise(&x, &y, metric, &executor), (executor.level(), metric, d));
            let rows = prepare(&x, metric, &executor);
            for m in [1, 2, 11] {
                assert_eq!(
                    pairwise(&x, &y[..m], metric, &executor),
                    full.columns(0, m),
                    "{context:?}"
                );

                let (few, k) = (prepare(&y[..m], metric, &executor), m.min(3));
                let (mut values, mut indices) = (vec![0.0; 67 * k], vec![0; 67 * k]);
                spdiv::kneighbors(Some(&rows), &few, k, &mut values, &mut indices, &executor)
                    .unwrap();
                let labels: Vec<usize> = (0..m).map(|j| j % 2 * 2).collect();
                let (groups, mut sums) =
                    (Groups { labels: &labels, count: 3, weights: None }, [0.0; 67 * 3]);
                spdiv::group_sums(Some(&rows), &few, groups, &mut sums, &executor).unwrap();
                for i in 0..67 {
                    let mut order: Vec<usize> = (0..m).collect();
                    order.sort_by(|&a, &b| full[(i, a)].total_cmp(&full[(i, b)]));
                    assert_eq!(indices[i * k..][..k], order[..k]);
                    assert_eq!(values[i * k], full[(i, order[0])]);
                    let sum = |first| (first..m).step_by(2).map(|j| full[(i, j)]).sum::<f64>();
                    assert_eq!(sums[3 * i..][..3], [sum(0), 0.0, sum(1)]);
                }
            }
            let (entries, mut out) = ([flat(&x), flat(&y)], [f64::NAN; 67]);
            let [a, b] = entries.each_ref().map(|all| Stack::real(&all[..], d).unwrap());
            spdiv::paired_stacks(a, b, metric, &mut out, &executor).unwrap();
            assert_eq!(out, full.diagonal().as_slice(), "{context:?}");
        }
    }
}

#[test]
fn long_stacks_are_paired_through_many_refills() {
    let (x, y) = (mixture(5003, 4, 1), mixture(5003, 4, 2));
    let (entries, executor) = ([flat(&x), flat(&y)], Executor::default());
    let [a, b] = entries.each_ref().map(|all| Stack::real(&all[..], 4).unwrap());
    for metric in [Metric::Stein, Metric::Kullback, Metric::Riemann] {
        let mut out = vec![f64::NAN; 5003];
        spdiv::paired_stacks(a, b, metric, &mut out, &executor).unwrap();
        for k in (0..5003).rev().step_by(41) {
            assert_eq!(out[k], spdiv::distance(&x[k], &y[k], metric).unwrap());
        }
        let found = spdiv::paired_stacks(a, b, metric, &mut out[1..], &executor);
        assert!(matches!(found, Err(Error::Argument(_))));
    }
}
