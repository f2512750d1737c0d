//! The log-Euclidean distance, between cached logarithms. Differences are taken entry by entry:
//! expanding the square would lose every digit on close pairs.

use std::f64::consts::{LN_2, SQRT_2};

use super::inner::{SQUARED_DIFFERENCES, sums};
use super::{Block, Pairs};
use crate::error::{Error, Result};
use crate::kernel::jacobi::Logarithm;
use crate::kernel::{Lanes, Square, vectorized};
use crate::memory::filled;
use crate::spd::{BalancedFactor, SpdSet};

/// Caches the logarithms of the batches from `first` on, with the entries off the diagonal times
/// √2, since each stands for two.
pub(crate) fn prepare<V: Lanes>(zero: V, set: &SpdSet, first: usize, out: &mut [V]) -> Result<()> {
    let (layout, d) = (set.layout(), set.layout().d());
    let (mut balanced, mut logarithm) = (BalancedFactor::new(zero, d)?, Logarithm::new(zero, d)?);
    let (mut lower, mut columns) = (Square::new(zero, d)?, filled(zero, d * d)?);
    vectorized!(zero, {
        for (batch, out) in (first..).zip(out.chunks_exact_mut(layout.len())) {
            balanced.compute(layout, set.batch(zero, batch));
            // Taking out a common power of two keeps the squared lengths in range.
            let (mut least, mut most) = (balanced.exponents[0], balanced.exponents[0]);
            for &exponent in &balanced.exponents {
                (least, most) = (least.min(exponent), most.max(exponent));
            }
            let common = ((least + most) * zero.splat(0.5)).exp2();
            for j in 0..d {
                for i in 0..d {
                    lower[(i, j)] = if i < j { zero } else { balanced.lower(i, j) * common };
                }
            }
            logarithm.start(&mut lower, &mut columns);
            logarithm.compute(&mut columns)?;
            let shift = common.split().1 * zero.splat(2.0 * LN_2);
            for ((i, j), entry) in layout.cells().zip(&mut *out) {
                let log = logarithm.upper[(j, i)];
                *entry = if i == j { log - shift } else { log * zero.splat(SQRT_2) };
            }
            if !out[0].total().is_finite() {
                return Err(Error::Range("the condition number of a matrix".into()));
            }
        }
        Ok(())
    })
}

/// Writes the squared distance.
pub(super) fn compute<V: Lanes>(
    zero: V,
    pairs: Pairs<'_>,
    block: &Block,
    out: &mut [f64],
) -> Result<()> {
    let rows = |batch| pairs.rows.features(zero, batch);
    let columns = |batch| pairs.columns.features(zero, batch);
    sums::<V, SQUARED_DIFFERENCES>(zero, block, rows, columns, out);
    Ok(())
}
