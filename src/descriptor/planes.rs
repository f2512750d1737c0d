//! The features of a pixel, and their planes over any window of an image. No image's planes are ever
//! held whole, and a pixel's features do not depend on the window.

use super::image::{Image, Region};
use super::moments::{Accumulator, CHUNK, Moments};
use super::{derivatives, gabor, octaves};
use crate::error::Result;
use crate::interrupt;
use crate::kernel::Lanes;
use crate::memory::grow;

/// The share by which each variance is raised, so that dependent planes (grey stored as colour, or
/// fewer pixels than features) still give a definite matrix.
const RELATIVE_FLOOR: f64 = 1e-9;
/// The variance given to a plane that has none.
const ABSOLUTE_FLOOR: f64 = 1e-12;
/// Room after each plane, for a last row's vectors to spill into.
const SPILL: usize = 16;

/// The numbers that describe a pixel. `x` is its column and `y` its row.
///
/// Derivatives are `[-1, 0, 1]/2` and `[1, -2, 1]`, taken on the whole image with the edge pixel
/// repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Features {
    /// `I, |Ix|, |Iy|, |Ixx|, |Iyy|` of a grey image.
    Texture,
    /// `I, x, y` and 40 Gabor magnitudes (five scales, each at eight angles) of a grey image.
    Face,
    /// `x, y, RGB, |RGB x|, |RGB y|, |RGB xx|, |RGB yy|` of an image whose pixels are triples.
    Person,
    /// Grey level, colour, and the roots of ten sizes of differences in each of four octaves, of an
    /// image whose pixels are triples. Here the image is mirrored at its edges.
    Octaves,
    /// The first 37 of those, which do not see colour.
    GreyOctaves,
    /// This many planes, given one after another and taken as they are.
    Planes(usize),
}

impl Features {
    /// The number of features, which is the descriptor's size.
    pub fn size(self) -> usize {
        match self {
            Self::Texture => 5,
            Self::Face => 3 + gabor::FILTERS,
            Self::Person => 17,
            Self::Octaves => octaves::PLANES,
            Self::GreyOctaves => octaves::GREY,
            Self::Planes(count) => count,
        }
    }

    /// How many pixels away, along a row or a column, a pixel's features can look.
    pub fn reach(self) -> usize {
        match self {
            Self::Texture | Self::Person => 1,
            Self::Face => gabor::reach(),
            Self::Octaves | Self::GreyOctaves => octaves::REACH,
            Self::Planes(_) => 0,
        }
    }

    /// The numbers that an image holds for each pixel.
    pub fn depth(self) -> usize {
        match self {
            Self::Texture | Self::Face => 1,
            Self::Person | Self::Octaves | Self::GreyOctaves => 3,
            Self::Planes(count) => count,
        }
    }

    /// The plane of intensities that a plane was computed from, and whose rounding it inherits.
    fn source_of(self, plane: usize) -> Option<usize> {
        match self {
            Self::Texture | Self::Octaves | Self::GreyOctaves => Some(0),
            Self::Face => (plane == 0 || plane > 2).then_some(0),
            Self::Person => (plane >= 2).then(|| 2 + (plane - 2) % 3),
            Self::Planes(_) => Some(plane),
        }
    }

    /// Adds a region's pixels.
    pub(super) fn feed_region<V: Lanes>(
        self,
        image: &Image<'_>,
        region: Region,
        planes: &mut Planes,
        accumulator: &mut Accumulator<V>,
    ) -> Result<()> {
        let (height, width) = Planes::window(self, region.width);
        for window in region.pieces(height, width) {
            let (values, stride) = planes.compute(accumulator.zero, self, image, window)?;
            accumulator.add(values, stride, window.area(), &[]);
            interrupt::check()?;
        }
        Ok(())
    }

    /// Writes a covariance, made definite by [`RELATIVE_FLOOR`] and [`ABSOLUTE_FLOOR`].
    pub(super) fn write_floored(self, moments: &Moments, out: &mut [f64]) {
        let d = self.size();
        moments.write(moments.count - 1.0, out);
        for plane in 0..d {
            let variance = out[plane * d + plane];
            let rounding = self.source_of(plane).map_or(0.0, |source| {
                let spread = (moments.scatter[source * d + source] / moments.count).sqrt();
                4.0 * f64::EPSILON * (moments.mean_of(source).abs() + spread)
            });
            if variance.is_finite() && (variance < f64::MIN_POSITIVE || variance.sqrt() <= rounding)
            {
                for other in 0..d {
                    (out[plane * d + other], out[other * d + plane]) = (0.0, 0.0);
                }
                out[plane * d + plane] = ABSOLUTE_FLOOR;
            } else {
                out[plane * d + plane] = variance * (1.0 + RELATIVE_FLOOR);
            }
        }
    }
}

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
            Features::Face | Features::Octaves | Features::GreyOctaves => (128, 64),
            _ => ((CHUNK / width).max(1), CHUNK),
        }
    }

    /// A rough time for one pixel, in nanoseconds.
    pub fn cost(features: Features) -> f64 {
        match features {
            Features::Face => 350.0,
            Features::Octaves | Features::GreyOctaves => 30.0,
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
            Features::Octaves | Features::GreyOctaves => {
                octaves::rows(zero, image, window, false, &mut self.margined, |plane, y, row| {
                    if plane < features.size() {
                        values[plane * stride + y * row.len()..][..row.len()].copy_from_slice(row)
                    }
                })?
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
