//! The determinants of packed batches, by the factorisation that their [`Layout`] is ordered for.

use super::dense::{floats, packed::Factoriser};
use super::ldl::{self, Determinant};
use super::{Lanes, Layout, vectorized};
use crate::error::Result;
use crate::memory::filled;

/// Scratch for matrices of one layout.
pub(crate) enum Determinants<V> {
    InLanes { d: usize, scratch: Vec<V>, sum: Vec<V> },
    Dense(Factoriser),
}

impl<V: Lanes> Determinants<V> {
    pub fn new(zero: V, layout: &Layout) -> Result<Self> {
        let d = layout.d();
        Ok(match V::WIDTH {
            1 => Self::Dense(Factoriser::new(d, layout.is_complex())?),
            _ => Self::InLanes { d, scratch: filled(zero, ldl::scratch_len(d))?, sum: Vec::new() },
        })
    }

    #[inline(always)]
    pub fn of(&mut self, entries: &[V]) -> Determinant<V> {
        match self {
            Self::InLanes { d, scratch, .. } => ldl::determinant(*d, entries, scratch),
            Self::Dense(dense) => in_lane(entries[0], dense.determinant([floats(entries)])),
        }
    }

    #[inline(always)]
    pub fn of_sum(&mut self, x: &[V], y: &[V]) -> Result<Determinant<V>> {
        Ok(match self {
            Self::InLanes { d, scratch, sum } => {
                if sum.is_empty() {
                    *sum = filled(x[0], super::triangle(*d))?;
                }
                vectorized!(x[0], {
                    for ((sum, &a), &b) in sum.iter_mut().zip(x).zip(y) {
                        *sum = a + b;
                    }
                    ldl::determinant(*d, sum, scratch)
                })
            }
            Self::Dense(dense) => in_lane(x[0], dense.determinant([floats(x), floats(y)])),
        })
    }
}

#[inline(always)]
fn in_lane<V: Lanes>(any: V, found: Determinant<f64>) -> Determinant<V> {
    Determinant {
        mantissa: any.splat(found.mantissa),
        exponent: any.splat(found.exponent),
        definite: any.splat(0.0).lt(any.splat(found.definite.into())),
    }
}
