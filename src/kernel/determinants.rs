//! The determinants of packed batches, by the factorisation that their [`Layout`] is ordered for.

use super::dense::{floats, packed::Factoriser};
use super::ldl::{self, Determinant};
use super::{Lanes, Layout, Prefetcher, crout, triangle, vectorized};
use crate::error::Result;
use crate::memory::filled;

/// Scratch for matrices of one layout.
pub(crate) enum Determinants<V> {
    Real { d: usize, scratch: Vec<V> },
    Complex { channels: usize, scratch: Vec<V> },
    Dense(Factoriser),
}

impl<V: Lanes> Determinants<V> {
    pub fn new(zero: V, layout: &Layout) -> Result<Self> {
        let d = layout.d();
        Ok(match V::WIDTH {
            1 => Self::Dense(Factoriser::new(d, layout.is_complex())?),
            _ if layout.is_complex() => Self::Complex {
                channels: d / 2,
                scratch: filled(zero, crout::hermitian_scratch_len(d / 2))?,
            },
            _ => Self::Real { d, scratch: filled(zero, ldl::scratch_len(d))? },
        })
    }

    /// `ahead` may take its steps meanwhile.
    #[inline(always)]
    pub fn of(&mut self, entries: &[V], ahead: Prefetcher) -> Determinant<V> {
        match self {
            Self::Real { d, scratch } => ldl::determinant(*d, entries, ahead, scratch),
            Self::Complex { channels, scratch } => {
                let len = 2 * triangle(*channels);
                scratch[..len].copy_from_slice(&entries[..len]);
                crout::hermitian_determinant(*channels, scratch)
            }
            Self::Dense(dense) => in_lane(entries[0], dense.determinant([floats(entries)])),
        }
    }

    #[inline(always)]
    pub fn of_sum(&mut self, x: &[V], y: &[V]) -> Determinant<V> {
        match self {
            Self::Real { d, scratch } => ldl::determinant_of_sum(*d, x, y, scratch),
            Self::Complex { channels, scratch } => vectorized!(x[0], {
                for ((sum, &a), &b) in scratch[..2 * triangle(*channels)].iter_mut().zip(x).zip(y) {
                    *sum = a + b;
                }
                crout::hermitian_determinant(*channels, scratch)
            }),
            Self::Dense(dense) => in_lane(x[0], dense.determinant([floats(x), floats(y)])),
        }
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
