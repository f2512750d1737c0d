//! The log-Euclidean distance, between cached logarithms. Differences are taken entry by entry:
//! expanding the square would lose every digit on close pairs.

use std::f64::consts::SQRT_2;

use super::inner::{SQUARED_DIFFERENCES, sums};
use super::{Block, Pairs};
use crate::error::{Error, Result};
use crate::function::{Spectral, Workspace, unpack};
use crate::kernel::{Lanes, vectorized};
use crate::spd::SpdSet;

/// Caches the logarithms of the batches from `first` on, with the entries off the diagonal times
/// √2, since each stands for two.
pub(crate) fn prepare<V: Lanes>(zero: V, set: &SpdSet, first: usize, out: &mut [V]) -> Result<()> {
    let (layout, work) = (set.layout(), &Workspace::new(zero));
    vectorized!(zero, {
        for (batch, out) in (first..).zip(out.chunks_exact_mut(layout.len())) {
            let x = unpack(work, layout, set.batch(zero, batch))?;
            let log = Spectral::Log.of_matrix(work, &x)?;
            for ((i, j), entry) in layout.cells().zip(&mut *out) {
                *entry = if i == j { log[(i, j)] } else { log[(i, j)] * zero.splat(SQRT_2) };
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
