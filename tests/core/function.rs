use spdiv::{Function, Geometry, Stack};

use crate::support::*;

/// The textbook Jacobi method. nalgebra's own decompositions can leave errors of 1e-7 here.
fn by_jacobi(x: &Matrix, function: impl Fn(f64) -> f64) -> Matrix {
    let (d, mut a) = (x.nrows(), x.clone());
    let mut vectors = Matrix::identity(d, d);
    for (i, j) in (0..12).flat_map(|_| (0..d).flat_map(|j| (0..j).map(move |i| (i, j)))) {
        let (sine, cosine) = ((2.0 * a[(i, j)] / (a[(j, j)] - a[(i, i)])).atan() / 2.0).sin_cos();
        let turn = |p: f64, q: f64| (cosine * p - sine * q, sine * p + cosine * q);
        for k in 0..d {
            (a[(k, i)], a[(k, j)]) = turn(a[(k, i)], a[(k, j)]);
            (vectors[(k, i)], vectors[(k, j)]) = turn(vectors[(k, i)], vectors[(k, j)]);
        }
        for k in 0..d {
            (a[(i, k)], a[(j, k)]) = turn(a[(i, k)], a[(j, k)]);
        }
    }
    &vectors * Matrix::from_diagonal(&a.diagonal().map(function)) * vectors.transpose()
}

/// Every third matrix has variances far enough apart to take the eigendecomposition.
fn varied(n: usize, d: usize) -> Vec<Matrix> {
    let mut x = matrices(n, d, 7);
    x.iter_mut().step_by(3).for_each(|matrix| matrix[(0, 0)] *= 4000.0);
    x
}

#[test]
fn functions_match_jacobi_at_every_size_and_level() {
    let in_lanes = (1..=13).chain([24, 41]).map(|d| (11, d));
    for (n, d) in in_lanes.chain(DENSE_SIZES.map(|d| (2, d))) {
        let x = varied(n, d);
        let logs: Vec<Matrix> = x.iter().map(|x| by_jacobi(x, f64::ln)).collect();
        let power =
            |p| (Function::Power(p), &x, x.iter().map(|x| by_jacobi(x, |v| v.powf(p))).collect());
        let mut cases = Vec::from([-1.0, -0.5, 0.5, 1.3, 3.0].map(power));
        cases.extend([(Function::Log, &x, logs.clone()), (Function::Exp, &logs, x.clone())]);
        for (function, input, expected) in cases {
            for executor in every_level() {
                let (entries, mut out) = (flat(input), vec![f64::NAN; n * d * d]);
                let stack = Stack::real(&entries[..], d).unwrap();
                spdiv::apply(function, stack, &mut out, &executor).unwrap();
                assert_matrices_close(
                    &out,
                    &flat(&expected),
                    d,
                    1e-9,
                    &(function, d, executor.level()),
                );
            }
        }
    }
}

#[test]
fn half_a_tangent_vector_leads_to_the_middle_of_the_geodesic() {
    use Geometry::*;
    for (geometry, d) in [Riemann, LogEuclid, Euclid, Wasserstein].into_iter().zip([7, 5, 3, 8]) {
        let (entries, start) = (flat(&varied(11, d)), flat(&matrices(1, d, 1)));
        let [x, start] = [&entries, &start].map(|all| Stack::real(&all[..], d).unwrap());
        for executor in &every_level().collect::<Vec<_>>() {
            let mut vectors = vec![f64::NAN; 11 * d * (d + 1) / 2];
            spdiv::tangent_vectors(geometry, x, start, &mut vectors, executor).unwrap();
            vectors.iter_mut().for_each(|entry| *entry /= 2.0);
            let (mut found, mut middle) = (entries.clone(), entries.clone());
            spdiv::from_tangent_vectors(geometry, &vectors, start, &mut found, executor).unwrap();
            spdiv::geodesic(geometry, start, x, &[0.5], &mut middle, executor).unwrap();
            assert_matrices_close(&found, &middle, d, 1e-10, &(geometry, executor.level()));
        }
    }
}

#[test]
fn a_result_of_the_wrong_length_is_refused() {
    let stack = Stack::real(&[2.0, 3.0][..], 1).unwrap();
    let refusal = spdiv::apply(Function::Log, stack, &mut [0.0], &Default::default());
    assert_eq!(refusal.unwrap_err().to_string(), "the result has 2 numbers, not 1");
}
