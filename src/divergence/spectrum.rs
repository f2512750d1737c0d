//! The logarithms of the eigenvalues of `X Y^-1` for one pair, as accurately as they can be had.
//! Every metric but `J` and log-Euclidean falls back on this.

use std::f64::consts::LN_2;

use super::{Block, Pairs};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::kernel::tridiagonal::eigenvalues;
use crate::kernel::{Lanes, Shape, Square, jacobi};
use crate::memory::filled;
use crate::spd::SpdSet;

/// Replaces each NaN among a block's values by `value` of the pair's spectrum.
pub(super) fn recompute(
    pairs: Pairs<'_>,
    block: &Block,
    out: &mut [f64],
    value: impl Fn(&[f64]) -> f64,
) -> Result<()> {
    let (x, y) = (&pairs.rows.set, &pairs.columns.set);
    for (i, out) in block.rows_in(out) {
        let out = &mut out[block.columns.start % x.level().width()..];
        for (j, out) in block.columns_of(i).zip(out).filter(|(_, out)| out.is_nan()) {
            if interrupt::requested() {
                return Err(Error::Cancelled);
            }
            *out = 0.0;
            if !x.same(i, y, j) {
                let logs = log_eigenvalues(Balanced::new(x, i)?, Balanced::new(y, j)?)?;
                *out = value(&logs);
                if !out.is_finite() || logs.iter().any(|t| !t.is_finite()) {
                    let name = pairs.metric().name();
                    return Err(Error::Range(format!("the {name} value of a pair")));
                }
            }
        }
    }
    Ok(())
}

/// A whole matrix, and exponents that would bring its diagonal near 1.
struct Balanced {
    entries: Square<f64>,
    exponents: Vec<f64>,
}

impl Balanced {
    fn new(set: &SpdSet, index: usize) -> Result<Self> {
        let d = set.layout().d();
        let mut entries = Square::new(0.0, d)?;
        for ((i, j), entry) in set.layout().cells().zip(set.record(index)) {
            (entries[(i, j)], entries[(j, i)]) = (entry, entry);
        }
        let exponents = (0..d).map(|i| entries[(i, i)].balancing_exponent()).collect();
        Ok(Self { entries, exponents })
    }

    /// A matrix with these entries, balanced like this one and with its channels in `order`.
    fn arrange(
        &self,
        order: &[usize],
        entry: impl Fn((usize, usize)) -> f64,
    ) -> Result<Square<f64>> {
        let scales: Vec<f64> = self.exponents.iter().map(|&e| Lanes::exp2(e)).collect();
        let mut arranged = Square::new(0.0, order.len())?;
        for (a, &i) in order.iter().enumerate() {
            for (b, &j) in order.iter().enumerate() {
                arranged[(a, b)] = entry((i, j)) * scales[i] * scales[j];
            }
        }
        Ok(arranged)
    }

    fn factor(&self, order: &[usize]) -> Result<Square<f64>> {
        let mut factor = self.arrange(order, |at| self.entries[at])?;
        factor.cholesky();
        Ok(factor)
    }
}

fn log_eigenvalues(x: Balanced, y: Balanced) -> Result<Vec<f64>> {
    // Channels go from the one where X most exceeds Y to the one where it falls furthest short.
    // `Ly^-1 Lx` is then a well-conditioned matrix times a diagonal one, as Jacobi needs.
    let d = x.exponents.len();
    let excess = |i: usize| y.exponents[i] - x.exponents[i];
    let mut order: Vec<usize> = (0..d).collect();
    order.sort_by(|&i, &j| excess(j).total_cmp(&excess(i)));
    let y_factor = y.factor(&order)?;

    // Close pairs: the eigenvalues are 1 plus those of the whitened difference.
    let mut difference = y.arrange(&order, |at| x.entries[at] - y.entries[at])?;
    difference.whiten(&y_factor);
    let cells = (0..d).flat_map(|i| (0..d).map(move |j| (i, j)));
    let norm = cells.map(|at| difference[at].powi(2)).sum::<f64>().sqrt();
    if norm < 0.9 {
        return Ok(eigenvalues(&difference, d, norm.max(1e-200))?
            .into_iter()
            .map(f64::ln_1p)
            .collect());
    }

    let middle = ((excess(order[0]) + excess(order[d - 1])) / 2.0).round();
    let (x_factor, mut whitened) = (x.factor(&order)?, Square::new(0.0, d)?);
    for i in 0..d {
        let scale = f64::exp2(excess(order[i]) - middle);
        for j in 0..=i {
            whitened[(i, j)] = x_factor[(j, i)] * scale;
        }
    }
    whitened.solve(&y_factor, Shape::Lower);
    let (mut columns, mut squares) = (filled(0.0, d * d)?, vec![0.0; d]);
    whitened.write_columns(&mut columns);
    jacobi::orthogonalise(&mut columns, &mut squares)?;
    let log = |square: f64| if square.is_normal() { square.ln() } else { f64::NAN };
    Ok(squares.iter().map(|&s| log(s) + 2.0 * middle * LN_2).collect())
}
