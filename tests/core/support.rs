use std::fmt::Debug;
use std::ops::Range;

use nalgebra::DMatrix;
use spdiv::{Executor, Level, Metric, Prepared, Stack};

pub type Matrix = DMatrix<f64>;

/// At these sizes a call on one or two matrices takes the kernels for large ones. They leave every
/// remainder of a panel, and of a run of panels.
pub const DENSE_SIZES: Range<usize> = 32..57;

/// Seeded numbers in [-1, 1).
pub fn noise(seed: u64) -> impl Iterator<Item = f64> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1));
    let states = std::iter::successors(Some(seed ^ 0x9e37_79b9_7f4a_7c15), next);
    states.skip(3).map(|state| (state >> 11) as f64 / (1u64 << 52) as f64 - 1.0)
}

pub fn matrices(n: usize, d: usize, seed: u64) -> Vec<Matrix> {
    let mut noise = noise(seed);
    let one = |_| {
        let samples = Matrix::from_iterator(d, d + 4, noise.by_ref().take(d * (d + 4)));
        &samples * samples.transpose() + Matrix::identity(d, d) * 0.05
    };
    (0..n).map(one).collect()
}

pub fn flat(matrices: &[Matrix]) -> Vec<f64> {
    matrices.iter().flat_map(|matrix| matrix.iter().copied()).collect()
}

pub fn every_level() -> impl Iterator<Item = Executor<'static>> {
    Level::available().map(|level| Executor::default().with_level(level))
}

pub fn prepare(matrices: &[Matrix], metric: Metric, executor: &Executor) -> Prepared {
    let entries = flat(matrices);
    Prepared::new(Stack::real(&entries[..], matrices[0].nrows()).unwrap(), metric, executor)
        .unwrap()
}

pub fn pairwise(x: &[Matrix], y: &[Matrix], metric: Metric, executor: &Executor) -> Matrix {
    let mut out = vec![f64::NAN; x.len() * y.len()];
    let (rows, columns) = (prepare(x, metric, executor), prepare(y, metric, executor));
    spdiv::pairwise(Some(&rows), &columns, &mut out, executor).unwrap();
    Matrix::from_row_slice(x.len(), y.len(), &out)
}

/// The kernel's scalar twin: a textbook LDL', one matrix at a time.
pub fn log_determinant(mut a: Matrix) -> f64 {
    for k in 0..a.nrows() {
        for j in k + 1..a.nrows() {
            let multiplier = a[(j, k)] / a[(k, k)];
            for i in j..a.nrows() {
                a[(i, j)] -= a[(i, k)] * multiplier;
            }
        }
    }
    a.diagonal().iter().map(|pivot| pivot.ln()).sum()
}

pub fn stein(x: &Matrix, y: &Matrix) -> f64 {
    log_determinant((x + y) / 2.0) - (log_determinant(x.clone()) + log_determinant(y.clone())) / 2.0
}

/// `L^-1 x L^-T`, where `by = L L'`.
pub fn whiten(x: &Matrix, by: &Matrix) -> Matrix {
    let inverse = by.clone().cholesky().unwrap().l().try_inverse().unwrap();
    &inverse * x * inverse.transpose()
}

pub fn log(x: &Matrix) -> Matrix {
    let mut svd = x.clone().svd(true, true);
    svd.singular_values.apply(|value| *value = value.ln());
    svd.recompose().unwrap()
}

/// Each value is within `tolerance` of its own size.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, context: &dyn Debug) {
    assert_within(found, expected, |at| tolerance * expected[at].abs(), context);
}

/// For `d` x `d` matrices, whose entries may be 0: each is within `tolerance` of its own matrix's
/// largest.
#[track_caller]
pub fn assert_matrices_close(
    found: &[f64],
    expected: &[f64],
    d: usize,
    tolerance: f64,
    context: &dyn Debug,
) {
    let largest = |all: &[f64]| all.iter().fold(0.0, |most: f64, entry| most.max(entry.abs()));
    let sizes: Vec<f64> = expected.chunks(d * d).map(largest).collect();
    let allowed = |at: usize| tolerance * sizes[at / (d * d)];
    assert_within(found, expected, allowed, context);
}

#[track_caller]
fn assert_within(
    found: &[f64],
    expected: &[f64],
    allowed: impl Fn(usize) -> f64,
    context: &dyn Debug,
) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (found - expected).abs() <= allowed(at);
        assert!(close, "{found} is not {expected}, at {at} of {context:?}");
    }
}
