//! Ridge regression, fitted without each fold in turn. A fit minimises
//! `Σ w_i |y_i - b - f(x_i)|² + ridge |f|²`, where the intercept `b` is free.
//!
//! Either form returns whether its equations were definite, which a tiny ridge may not make them.

use std::iter::once;

use crate::error::Result;
use crate::executor::{Executor, Job};
use crate::kernel::{Matrices, Shape};

type Matrix = Matrices<f64>;

/// Nanoseconds for a Cholesky factorisation, over the cube of its size.
const COST: f64 = 0.005;

#[inline(always)]
fn matrix(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Result<Matrix> {
    let mut result = Matrix::rectangular(0.0, rows, columns)?;
    result.fill(entry);
    Ok(result)
}

/// `a' b`.
fn product(a: &Matrix, b: &Matrix) -> Result<Matrix> {
    let mut result = Matrix::rectangular(0.0, a.size().1, b.size().1)?;
    result.set_product(a, b, Shape::Full);
    Ok(result)
}

fn factorise(a: &mut Matrix) -> bool {
    a.cholesky();
    (0..a.size().0).all(|i| a[(i, i)] > 0.0)
}

/// `a^-1 b`, if `a` is definite.
fn solve(mut a: Matrix, mut b: Matrix) -> Result<Option<Matrix>> {
    let (n, k) = b.size();
    if !factorise(&mut a) {
        return Ok(None);
    }
    b.solve(&a, Shape::Full);
    // With the unknowns in reverse order, back substitution is forward substitution.
    let mut back = matrix(n, n, |i, j| if i > j { 0.0 } else { a[(n - 1 - j, n - 1 - i)] })?;
    let mut x = matrix(n, k, |i, j| b[(n - 1 - i, j)])?;
    back.pad_factor();
    x.solve(&back, Shape::Full);
    b.fill(|i, j| x[(n - 1 - i, j)]);
    Ok(Some(b))
}

/// Writes a matrix column by column.
fn write(out: &mut [f64], rows: usize, entry: impl Fn(usize, usize) -> f64) {
    for (j, column) in out.chunks_exact_mut(rows).enumerate() {
        column.iter_mut().enumerate().for_each(|(i, out)| *out = entry(i, j));
    }
}

/// The primal form, with `size` unknowns, of which the intercept is the first.
///
/// `moments` has the sum of `w [z; y] z'` over each fold, and last over all rows. `penalty` times
/// `ridge` is added for the other unknowns, and `floor` to their diagonal. `out` gets the solutions
/// for each target, without each fold and last with all.
pub(crate) fn primal(
    moments: &[f64],
    [fits, size]: [usize; 2],
    penalty: Option<&[f64]>,
    [ridge, floor]: [f64; 2],
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<bool> {
    let (len, k) = (moments.len() / fits, out.len() / (fits * size));
    let job = Job { stage: "solving", tasks: fits, cost: COST * (fits * size.pow(3)) as f64 };
    let (all, mut definite) = (&moments[(fits - 1) * len..], true);
    let fit = |(fold, out): (usize, &mut [f64])| {
        let (own, share) = (&moments[fold * len..], f64::from(fold + 1 < fits));
        let sum = |i: usize, j: usize| all[i * size + j] - share * own[i * size + j];
        let mut a = matrix(size, size, |i, j| match penalty {
            _ if i > j => 0.0,
            Some(penalty) if i > 0 => sum(i, j) + ridge * penalty[(i - 1) * (size - 1) + j - 1],
            _ => sum(i, j),
        })?;
        (1..size).for_each(|i| a[(i, i)] += floor);
        let solution = solve(a, matrix(size, k, |i, j| sum(size + j, i))?)?;
        Ok(solution.map(|x| write(out, size, |i, j| x[(i, j)])).is_some())
    };
    executor.fold(job, out.chunks_mut(k * size).enumerate(), fit, |ok| definite &= ok)?;
    Ok(definite)
}

/// The dual form, whose one factorisation serves every fold.
///
/// With `A` the inverse of `K + ridge / w`, less its part along the intercept, the coefficients are
/// `c = A y`. Without the fold `f`, its rows have the errors `e = (A_ff)^-1 c_f`, and the
/// coefficients are `c - A_·f e`.
#[derive(Clone, Copy)]
pub(crate) struct Dual<'a> {
    pub kernel: &'a [f64],
    /// `ridge / w` for each row.
    pub slack: &'a [f64],
    /// Row by row.
    pub targets: &'a [f64],
    /// The fold of each row. Those of the last are never held out.
    pub folds: &'a [usize],
    pub last: usize,
}

impl Dual<'_> {
    /// Writes each target's coefficients, after those without each fold if they have room; each
    /// target's intercept; and each row's predictions without its fold.
    pub fn fit(self, out: [&mut [f64]; 3], executor: &Executor<'_>) -> Result<bool> {
        let cost = 3.0 * COST * self.slack.len().pow(3) as f64;
        let (job, mut definite) = (Job { stage: "solving", tasks: 1, cost }, true);
        executor.fold(job, once(out), |out| self.solve(out), |ok| definite = ok)?;
        Ok(definite)
    }

    fn solve(self, [coefficients, intercepts, held_out]: [&mut [f64]; 3]) -> Result<bool> {
        let (n, k, y) = (self.slack.len(), intercepts.len(), self.targets);
        let mut a = matrix(n, n, |i, j| self.kernel[i * n + j])?;
        (0..n).for_each(|i| a[(i, i)] += self.slack[i]);
        if !factorise(&mut a) {
            return Ok(false);
        }
        a.invert(&mut Matrix::new(0.0, n)?);
        a.mirror_upper();
        let b = product(&a, &matrix(n, k + 1, |i, j| if j < k { y[i * k + j] } else { 1.0 })?)?;
        let sums: Vec<_> = (0..n).map(|i| b[(i, k)]).collect();
        let share = sums.iter().sum::<f64>().recip();
        (0..k).for_each(|j| intercepts[j] = (0..n).map(|i| b[(i, j)]).sum::<f64>() * share);
        let c = |i: usize, j: usize| b[(i, j)] - sums[i] * intercepts[j];
        let projected = |i: usize, j: usize| a[(i, j)] - sums[i] * share * sums[j];
        let (without, whole) = coefficients.split_at_mut(coefficients.len() - n * k);
        write(whole, n, c);
        write(held_out, k, |j, i| y[i * k + j] - self.slack[i] * c(i, j));
        let mut without = without.chunks_mut(n * k);
        for fold in 0..self.last {
            let rows: Vec<_> = (0..n).filter(|&i| self.folds[i] == fold).collect();
            let (m, out) = (rows.len(), without.next().unwrap_or_default());
            if m == 0 {
                out.copy_from_slice(&whole[..out.len()]);
                continue;
            }
            let block = matrix(m, m, |i, j| projected(rows[i], rows[j]))?;
            let Some(errors) = solve(block, matrix(m, k, |i, j| c(rows[i], j))?)? else {
                return Ok(false);
            };
            for (at, &i) in rows.iter().enumerate() {
                (0..k).for_each(|j| held_out[i * k + j] = y[i * k + j] - errors[(at, j)]);
            }
            if !out.is_empty() {
                let change = product(&matrix(m, n, |i, j| projected(rows[i], j))?, &errors)?;
                write(out, n, |i, j| c(i, j) - change[(i, j)]);
            }
        }
        Ok(true)
    }
}
