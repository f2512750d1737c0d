//! The feature planes of any window of an image, computed when asked for. No image's planes are
//! ever held whole, and a pixel's features do not depend on the window.

use super::image::{Features, Image, Region};
use super::moments::CHUNK;
use super::{derivatives, gabor};
use crate::error::Result;
use crate::kernel::Lanes;
use crate::memory::grow;

/// Room after each plane, for a last row's vectors to spill into.
const SPILL: usize = 16;

/// Buffers for one window at a time.
#[derive(Default)]
pub(super) struct Planes {
    values: Vec<f64>,
    /// The window with the margin that its filters reach.
    margined: Vec<f64>,
}

impl Planes {
    /// The size of window that suits a region this wide: one chunk of samples, unless the filters
    /// are so wide that small windows would be mostly margin.
    pub fn window(features: Features, width: usize) -> (usize, usize) {
        match features {
            Features::Face => (128, 64),
            _ => ((CHUNK / width).max(1), CHUNK),
        }
    }

    /// A rough time for one pixel, in nanoseconds.
    pub fn cost(features: Features) -> f64 {
        match features {
            Features::Face => 350.0,
            _ => 0.25 * features.size() as f64,
        }
    }

    /// Returns the window's planes, each row by row, and the distance from one to the next.
    pub fn compute<V: Lanes>(
        &mut self,
        zero: V,
        features: Features,
        image: &Image<'_>,
        window: Region,
    ) -> Result<(&[f64], usize)> {
        let stride = (window.area() + SPILL).next_multiple_of(V::WIDTH);
        let values = grow(&mut self.values, features.size() * stride)?;
        match features {
            Features::Texture => {
                derivatives::write::<V, 1>(zero, image, window, &mut self.margined, values)?
            }
            Features::Person => {
                let (place, rest) = values.split_at_mut(2 * stride);
                positions(window, place);
                derivatives::write::<V, 3>(zero, image, window, &mut self.margined, rest)?;
            }
            Features::Face => {
                copy(image.pixels, image.width, window, values);
                let (place, rest) = values[stride..].split_at_mut(2 * stride);
                positions(window, place);
                gabor::write(zero, image, window, &mut self.margined, rest)?;
            }
            Features::Planes(_) => {
                let planes = image.pixels.chunks_exact(image.height * image.width);
                for (plane, out) in planes.zip(values.chunks_exact_mut(stride)) {
                    copy(plane, image.width, window, out);
                }
            }
        }
        Ok((values, stride))
    }
}

fn copy(plane: &[f64], width: usize, window: Region, out: &mut [f64]) {
    for (y, row) in (window.top..window.bottom()).zip(out.chunks_exact_mut(window.width)) {
        row.copy_from_slice(&plane[y * width + window.left..][..window.width]);
    }
}

/// Fills two planes with each pixel's column and row.
fn positions(window: Region, out: &mut [f64]) {
    let (xs, ys) = out.split_at_mut(out.len() / 2);
    let (first, xs) = xs[..window.area()].split_at_mut(window.width);
    (window.left..).zip(&mut *first).for_each(|(x, out)| *out = x as f64);
    xs.chunks_exact_mut(window.width).for_each(|row| row.copy_from_slice(first));
    for (y, row) in (window.top..window.bottom()).zip(ys.chunks_exact_mut(window.width)) {
        row.fill(y as f64);
    }
}
