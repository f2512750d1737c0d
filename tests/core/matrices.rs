use nalgebra::{Complex, Matrix2, Matrix3};
use spdiv::{Cause, Error, Metric, distance, distance_matrix};

use crate::support::*;

#[test]
fn every_type_of_entry_and_storage_gives_the_same_value() {
    let (a, b) = (Matrix2::new(2.0, 1.0, 1.0, 2.0), Matrix3::identity());
    let (b, expected) = (b.fixed_view::<2, 2>(1, 1), 2f64.ln() - 3f64.ln() / 2.0);
    let turned = Matrix2::new(2.0.into(), Complex::i(), -Complex::<f64>::i(), 2.0.into());
    let found = [
        distance(&a, &b, Metric::Stein),
        distance(&a.cast::<f32>(), &Matrix2::identity(), Metric::Stein),
        distance(&turned, &Matrix2::identity(), Metric::Stein),
        distance(&turned.cast::<Complex<f32>>(), &Matrix2::identity(), Metric::Stein),
    ];
    assert_close(&found.map(Result::unwrap), &[expected; 4], 1e-14, &());
}

#[test]
fn rows_are_the_first_argument() {
    let (x, y) = (matrices(3, 4, 1), matrices(5, 4, 2));
    for y in [&y, &x] {
        let each = |i: usize, j: usize| distance(&x[i], &y[j], Metric::Kullback).unwrap();
        assert_eq!(distance_matrix(&x, y, Metric::Kullback), Ok(Matrix::from_fn(3, y.len(), each)));
    }
    assert_eq!(distance_matrix(&x, &y[..0], Metric::Stein).unwrap().shape(), (3, 0));
    assert_eq!(distance_matrix(&x[..0], &y, Metric::Stein).unwrap().shape(), (0, 5));
}

#[test]
fn errors_name_the_matrix_and_its_entry() {
    let (good, mut bad) = (Matrix::identity(3, 3), Matrix::identity(3, 3));
    bad[(0, 2)] = f64::NAN;
    let error = Error::Matrix { index: 1, cause: Cause::NotFinite(0, 2) };
    assert_eq!(distance(&good, &bad, Metric::Riemann), Err(error));
    for other in [Matrix::identity(2, 2), Matrix::identity(3, 2)] {
        assert!(matches!(distance(&good, &other, Metric::Stein), Err(Error::Argument(_))));
    }
}
