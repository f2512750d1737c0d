//! The value of a pair of matrices under each metric.
//!
//! Each metric has a fast formula whose error is absolute, and recomputes the few pairs for which
//! that is not good enough: close ones, and those whose arithmetic would leave the range of floats.

mod cache;
mod euclid;
mod kullback;
mod logeuclid;
mod metric;
mod pairs;
mod prepared;
mod recompute;
mod riemann;
mod spectrum;
mod squared_logs;
mod stein;
mod wasserstein;

pub use metric::Metric;
pub(crate) use pairs::{ALIGN, Block, Pairs, Selection};
pub use prepared::Prepared;
pub(crate) use recompute::set_bits;

use crate::error::Result;
use crate::kernel::{Lanes, dispatch, vectorized};

impl Pairs<'_> {
    /// Writes the selected values, all finite and none negative. A value depends on its two matrices
    /// alone, not on the other lanes or on how the pairs were cut into blocks.
    pub fn compute(self, selection: Selection<'_>, out: &mut [f64]) -> Result<()> {
        let (out, properties) = (&mut out[..selection.output_len()], self.metric().properties());
        let factor = if self.rows.set.is_complex() { properties.complex_factor } else { 1.0 };
        dispatch!(self.rows.set.level(), |zero| {
            match self.metric() {
                Metric::Stein | Metric::Logdet => stein::compute(zero, self, selection, out)?,
                Metric::Riemann | Metric::Thompson => riemann::compute(zero, self, selection, out)?,
                Metric::LogEuclid => logeuclid::compute(zero, self, selection, out),
                Metric::Kullback | Metric::KullbackSym => {
                    kullback::compute(zero, self, selection, out)?
                }
                Metric::Euclid => euclid::compute(zero, self, selection, out)?,
                Metric::Wasserstein => wasserstein::compute(zero, self, selection, out)?,
            }
            if factor != 1.0 || properties.root {
                finish(zero, out, factor, properties.root);
            }
        });
        Ok(())
    }
}

fn finish<V: Lanes>(zero: V, out: &mut [f64], factor: f64, root: bool) {
    vectorized!(zero, {
        for values in out.chunks_exact_mut(V::WIDTH) {
            let value = zero.load(values) * zero.splat(factor);
            if root { value.sqrt() } else { value }.store(values);
        }
    })
}
