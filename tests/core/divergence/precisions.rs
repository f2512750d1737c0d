//! Complex and single-precision matrices.

use nalgebra::{Complex, DMatrix};
use spdiv::{Executor, Metric, Prepared, Stack};

use super::{by_nalgebra, of_logs};
use crate::support::*;

type Hermitian = DMatrix<Complex<f64>>;

/// Whole numbers, which single precision holds exactly.
fn hermitian(n: usize, d: usize, seed: u64) -> Vec<Hermitian> {
    let mut noise = noise(seed).map(|x| (8.0 * x).round());
    let mut next = || Complex::new(noise.next().unwrap(), noise.next().unwrap());
    let one = |_| {
        let samples = Hermitian::from_fn(d, d + 4, |_, _| next());
        &samples * samples.adjoint() + Hermitian::identity(d, d)
    };
    (0..n).map(one).collect()
}

fn floats(matrices: &[Hermitian]) -> Vec<f64> {
    let by_rows =
        |m: &Hermitian| m.transpose().iter().flat_map(|z| [z.re, z.im]).collect::<Vec<_>>();
    matrices.iter().flat_map(by_rows).collect()
}

fn narrow(floats: &[f64]) -> Vec<f32> {
    floats.iter().map(|&x| x as f32).collect()
}

fn values(stacks: [spdiv::Result<Stack>; 2], metric: Metric, executor: &Executor) -> Vec<f64> {
    let [x, y] = stacks.map(|stack| Prepared::new(stack.unwrap(), metric, executor).unwrap());
    let mut out = vec![f64::NAN; x.len() * y.len()];
    spdiv::pairwise(Some(&x), &y, &mut out, executor).unwrap();
    out
}

fn expected(metric: Metric, x: &Hermitian, y: &Hermitian) -> f64 {
    let inverse = y.clone().cholesky().unwrap().l().try_inverse().unwrap();
    let t = (&inverse * x * inverse.adjoint()).symmetric_eigenvalues().map(f64::ln);
    // The other metrics are Frobenius norms, whose squares the real form doubles.
    of_logs(metric, &t).unwrap_or_else(|| {
        let real_form = |m: &Hermitian| {
            let (a, b) = (m.map(|z| z.re), m.map(|z| z.im));
            let d = m.nrows();
            Matrix::from_fn(2 * d, 2 * d, |i, j| match (i < d, j < d) {
                (true, false) => -b[(i, j - d)],
                (false, true) => b[(i - d, j)],
                _ => a[(i % d, j % d)],
            })
        };
        by_nalgebra(metric, &real_form(x), &real_form(y)) / 2f64.sqrt()
    })
}

#[test]
fn complex_matrices_match_nalgebra_in_both_precisions() {
    for d in (1..=9).chain([14, 23]) {
        let (x, y) = (hermitian(2, d, 1), hermitian(9, d, 2));
        let wide = [floats(&x), floats(&y)];
        let single = [narrow(&wide[0]), narrow(&wide[1])];
        for metric in Metric::ALL {
            let wanted: Vec<_> = (0..18).map(|k| expected(metric, &x[k / 9], &y[k % 9])).collect();
            for executor in every_level() {
                let double = wide.each_ref().map(|all| Stack::complex(&all[..], d));
                let single = single.each_ref().map(|all| Stack::complex(&all[..], d));
                for stacks in [double, single] {
                    let found = values(stacks, metric, &executor);
                    assert_close(&found, &wanted, 1e-9, &(executor.level(), metric, d));
                }
            }
        }
    }
}

#[test]
fn a_lone_pair_matches_nalgebra_at_every_remainder_of_a_panel() {
    for (d, metric) in DENSE_SIZES.flat_map(|d| Metric::ALL.map(|metric| (d, metric))) {
        let (real, complex) = (matrices(2, d, 1), hermitian(2, d, 2));
        let wanted =
            [by_nalgebra(metric, &real[0], &real[1]), expected(metric, &complex[0], &complex[1])];
        let entries = [0, 1].map(|k| (flat(&real[k..=k]), floats(&complex[k..=k])));
        let real = entries.each_ref().map(|own| Stack::real(&own.0[..], d).unwrap());
        let complex = entries.each_ref().map(|own| Stack::complex(&own.1[..], d).unwrap());
        for executor in every_level() {
            let mut found = [f64::NAN; 2];
            for ([x, y], out) in [real, complex].into_iter().zip(found.chunks_mut(1)) {
                spdiv::paired_stacks(x, y, metric, out, &executor).unwrap();
            }
            assert_close(&found, &wanted, 1e-9, &(executor.level(), metric, d));
        }
    }
}

#[test]
fn single_precision_gives_the_values_of_the_same_numbers_in_double() {
    for d in [1, 3, 8, 9, 22] {
        let single = [3, 11].map(|n| narrow(&flat(&matrices(n, d, n as u64))));
        let wide = single.each_ref().map(|all| all.iter().map(|&x| x.into()).collect::<Vec<f64>>());
        for (metric, executor) in
            Metric::ALL.into_iter().flat_map(|m| every_level().map(move |e| (m, e)))
        {
            let found =
                values(single.each_ref().map(|x| Stack::real(&x[..], d)), metric, &executor);
            let wanted = values(wide.each_ref().map(|x| Stack::real(&x[..], d)), metric, &executor);
            assert_close(&found, &wanted, 1e-9, &(executor.level(), metric, d));
        }
    }
}

/// `Y = X + h v v'` has one eigenvalue other than 1, and with whole numbers it is exact.
#[test]
fn close_complex_pairs_keep_their_digits() {
    for (d, power) in [(1, -12), (2, -20), (5, -30), (12, -36)] {
        let (x, h) = (hermitian(1, d, 3), 2f64.powi(power));
        let v = Hermitian::from_fn(d, 1, |i, _| Complex::new(1.0, i as f64 % 3.0));
        let y = [&x[0] + (&v * v.adjoint()).scale(h)];
        let stretch = h * v.dotc(&x[0].clone().cholesky().unwrap().solve(&v)).re;
        let t = nalgebra::DVector::from_element(1, -stretch.ln_1p());
        let entries = [floats(&x), floats(&y)];
        for metric in Metric::ALL {
            let Some(wanted) = of_logs(metric, &t) else { continue };
            for executor in every_level() {
                let stacks = entries.each_ref().map(|all| Stack::complex(&all[..], d));
                let found = values(stacks, metric, &executor);
                assert_close(&found, &[wanted], 1e-12, &(executor.level(), metric, d));
            }
        }
    }
}
