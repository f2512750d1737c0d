//! Each matrix's eigenvalues and eigenvectors, sorted.

use nalgebra::{Complex, DVector};

use super::{Cost, Driver, Eigen, Source};
use crate::error::{Error, Result};
use crate::executor::Executor;
use crate::interrupt;
use crate::kernel::{Lanes, dispatch};
use crate::stack::Stack;

/// For each positive definite matrix, writes the eigenvectors as the columns of a matrix like it,
/// and then the eigenvalues, in ascending order. Small eigenvalues keep their digits in mixed units.
///
/// # Errors
/// If a matrix is not positive definite, or `out` has the wrong length.
pub fn eigh(stack: Stack<'_>, out: &mut [f64], executor: &Executor<'_>) -> Result<()> {
    let level = executor.level().for_stack(stack.size(), stack.len());
    let (source, d) = (Source::definite(stack, level)?, stack.channels());
    let stride = d * stack.size() + d;
    dispatch!(level, |zero| {
        let driver = Driver::over(zero, &stack, Cost::SPECTRAL, executor);
        driver.write([&source], stride, out, &|work, _, [x], out| {
            let eigen = Eigen::of_matrix(work, &x)?;
            let mut results = out.chunks_exact_mut(stride).enumerate();
            results.try_for_each(|(lane, out)| write(&eigen, lane, d, out))
        })
    })
}

type Pair = (f64, DVector<Complex<f64>>);

fn write<V: Lanes>(eigen: &Eigen<'_, V>, lane: usize, d: usize, out: &mut [f64]) -> Result<()> {
    let (size, scale) = (eigen.roots.len(), eigen.scale.lanes()[lane]);
    let pair = |k: usize| {
        let entry = |i: usize| if i < size { eigen.vectors[(i, k)].lanes()[lane] } else { 0.0 };
        let vector = DVector::from_fn(d, |i, _| Complex::new(entry(i), entry(d + i)));
        ((eigen.roots[k].lanes()[lane] * scale).powi(2), vector)
    };
    let mut pairs: Vec<Pair> = (0..size).map(pair).collect();
    if !pairs.iter().all(|(value, _)| *value > 0.0 && value.is_finite()) {
        return Err(Error::Range("an eigenvalue".into()));
    }
    if size > d {
        keep_independent_half(&mut pairs);
    }
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let ((vectors, values), parts) = (out.split_at_mut(d * size), size / d);
    for (k, (value, vector)) in pairs.iter().enumerate() {
        values[k] = *value;
        for (row, entry) in vectors.chunks_exact_mut(size).zip(vector) {
            row[parts * k..][..parts].copy_from_slice(&[entry.re, entry.im][..parts]);
        }
    }
    Ok(())
}

/// The real embedding has both `z` and `iz` for each eigenvector. Gram-Schmidt with pivoting picks
/// one of each, also among repeated eigenvalues.
fn keep_independent_half(pairs: &mut Vec<Pair>) {
    let d = pairs.len() / 2;
    for k in (0..d).take_while(|_| !interrupt::requested_within(d)) {
        let norms = pairs.iter().map(|(_, vector)| vector.norm_squared()).enumerate().skip(k);
        let (longest, square) = norms.max_by(|a, b| a.1.total_cmp(&b.1)).expect("d pairs are left");
        pairs.swap(k, longest);
        let ((_, kept), rest) = pairs[k..].split_first_mut().expect("d pairs are left");
        kept.unscale_mut(square.sqrt());
        for (_, vector) in rest {
            vector.axpy(-kept.dotc(vector), kept, 1.0.into());
        }
    }
    pairs.truncate(d);
}
