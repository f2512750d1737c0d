use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spdiv::{Executor, Metric};

use crate::support::*;

fn values(x: &[Matrix], metric: Metric) -> Matrix {
    pairwise(x, x, metric, &Executor::default())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn stein_is_exactly_symmetric_and_zero_only_on_equal_input(d in 1..24usize, seed: u64) {
        let found = values(&matrices(9, d, seed), Metric::Stein);
        prop_assert_eq!(&found, &found.transpose());
        prop_assert_eq!(found.map(|value| value > 0.0), Matrix::identity(9, 9).map(|e| e == 0.0));
    }

    #[test]
    fn stein_is_invariant_under_congruence_and_inversion(d in 1..16usize, seed: u64) {
        let (x, mixing) = (matrices(5, d, seed), matrices(1, d, !seed).remove(0).cholesky().unwrap().l());
        let mixed: Vec<_> = x.iter().map(|m| &mixing * m * mixing.transpose()).collect();
        let inverted: Vec<_> = x.iter().map(|m| m.clone().try_inverse().unwrap()).collect();
        let expected = values(&x, Metric::Stein);
        for changed in [mixed, inverted] {
            assert_close(values(&changed, Metric::Stein).as_slice(), expected.as_slice(), 1e-9, &d);
        }
    }

    #[test]
    fn the_root_obeys_the_triangle_inequality(d in 1..16usize, seed: u64) {
        let found = values(&matrices(3, d, seed), Metric::Logdet);
        prop_assert!(found[(0, 2)] <= found[(0, 1)] + found[(1, 2)] + 1e-13);
    }
}
