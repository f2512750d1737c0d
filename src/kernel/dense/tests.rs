//! What no public call can show, on every level, at sizes that leave every remainder of a panel and
//! of a run of panels. Jacobi would finish what `align` left undone, and storage seldom holds NaN.

use nalgebra::DMatrix;

use crate::kernel::{Level, Matrices, Shape, align};

type Plain = DMatrix<f64>;
type Matrix = Matrices<f64>;

fn for_each_size(test: impl Fn(usize)) {
    for level in Level::available() {
        level.make_current();
        (1..=33).chain([47, 72, 101]).for_each(&test);
    }
}

fn noise(d: usize, seed: usize) -> Plain {
    Plain::from_fn(d, d, |i, j| (((i * d + j + seed).pow(2) % 1009) as f64).sin())
}

fn definite(d: usize, seed: usize) -> Plain {
    noise(d, seed) * noise(d, seed).transpose() / d as f64 + Plain::identity(d, d)
}

fn in_panels(plain: &Plain) -> Matrix {
    let mut matrix = Matrix::rectangular(0.0, plain.nrows(), plain.ncols()).unwrap();
    matrix.fill(|i, j| plain[(i, j)]);
    matrix
}

fn plain(matrix: &Matrix, d: usize) -> Plain {
    Plain::from_fn(d, d, |i, j| matrix[(i, j)])
}

#[track_caller]
fn assert_close(found: Plain, wanted: Plain) {
    let error = (found - &wanted).norm();
    assert!(error <= 1e-13 * wanted.norm(), "off by {error} at size {}", wanted.nrows());
}

#[test]
fn factors_and_solves_ignore_what_their_storage_held() {
    for_each_size(|d| {
        let (a, b) = (definite(d, 1), noise(d, 2));
        let lower = a.clone().cholesky().unwrap().unpack();
        let mut factor = in_panels(&(&a * f64::NAN));
        factor.cholesky();
        (0..d).for_each(|j| (0..=j).for_each(|i| factor[(i, j)] = a[(i, j)]));
        factor.cholesky();
        assert_close(plain(&factor, d).upper_triangle(), lower.transpose());
        let mut whitened = in_panels(&a);
        whitened.whiten(&factor);
        assert_close(plain(&whitened, d), Plain::identity(d, d));
        for (b, shape) in [(b.lower_triangle(), Shape::Lower), (b, Shape::Full)] {
            let mut solved = in_panels(&b);
            solved.solve(&factor, shape);
            assert_close(plain(&solved, d), lower.solve_lower_triangular(&b).unwrap());
        }
    });
}

fn tridiagonal(diagonal: &[f64], beside: &[f64]) -> Plain {
    let entry = |i: usize, j| [diagonal[i], beside[i.max(j)], 0.0][i.abs_diff(j).min(2)];
    Plain::from_fn(diagonal.len(), diagonal.len(), entry)
}

#[test]
fn aligned_columns_are_orthogonal_when_eigenvalues_cluster() {
    let kinds: [fn(f64) -> [f64; 2]; 7] = [
        |i| [(i * i).sin(), (3.0 * i * i).cos()],
        |_| [1.0, 0.0],
        |_| [0.5, -0.25],
        |i| [1.0, 1e-14 * i.sin()],
        // Wilkinson's matrices, with their close pairs, glued together.
        |i| [(i % 21.0 - 10.0).abs() / 10.0, if i % 21.0 == 0.0 { 1e-10 } else { 0.1 }],
        |i| [0.1f64.powf(i), 0.1f64.powf(i)],
        |i| [1.0 + 1e-9 * i.sin(), 1e-8],
    ];
    for_each_size(|d| {
        for kind in kinds {
            let (diagonal, beside): (Vec<_>, Vec<_>) =
                (0..d).map(|i| kind(i as f64).into()).unzip();
            let gram = tridiagonal(&diagonal, &beside) + Plain::identity(d, d) * 4.0;
            let b = gram.cholesky().unwrap().unpack().transpose();
            let mut turned = in_panels(&b);
            align(&mut turned, &mut in_panels(&b), true).unwrap();
            let turned = plain(&turned, d);
            assert_close(&turned * turned.transpose(), &b * b.transpose());
            let gram = turned.tr_mul(&turned);
            assert_close(Plain::from_diagonal(&gram.diagonal()), gram);
        }
    });
}
