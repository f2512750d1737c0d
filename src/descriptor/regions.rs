//! Region covariance descriptors.

use super::batch::{Samples, accumulate, sample_cost};
use super::image::{Image, Region};
use super::moments::Accumulator;
use super::planes::{Features, Planes};
use super::running::{self, Band};
use crate::error::{Error, Result, require};
use crate::executor::{Executor, Job};

use crate::kernel::{Lanes, dispatch};
use crate::memory::reserved;
use crate::stack::MAX_SIZE;

/// A larger region is cut into slabs of about this many pixels, so that it can use every thread.
const SLAB: usize = 1 << 16;

/// Writes the covariance of the features over each region of each image, or over each whole image.
///
/// The divisor is the number of pixels less 1. Every result is positive definite: each variance is
/// raised by 1e-9 of itself, and a feature that is constant, to within the rounding of the pixels,
/// gets 1e-12. Where regions overlap heavily, each costs `O(d²)` whatever its size.
///
/// # Errors
/// If a region or an image does not fit, `out` has the wrong length, or a result is not finite.
pub fn describe(
    images: &[Image<'_>],
    features: Features,
    regions: Option<&[Region]>,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let (d, count) = (features.size(), regions.map_or(1, <[_]>::len));
    check(images, features, regions)?;
    require!(
        images.len().checked_mul(count * d * d) == Some(out.len()),
        "the output must hold {count} {d}x{d} matrices for each image"
    );
    let mut direct = reserved(images.len() * count)?;
    let mut bands = Vec::new();
    for (image, out) in images.iter().zip(out.chunks_mut((count * d * d).max(1))) {
        let whole = [image.whole()];
        let mut members = reserved(count)?;
        members.extend(regions.unwrap_or(&whole).iter().copied().zip(out.chunks_exact_mut(d * d)));
        for band in running::bands(image, members)? {
            let separately: f64 = band.regions().map(|region| features.cost((image, region))).sum();
            if band.cost(features) < separately {
                bands.push(band);
            } else {
                direct.extend(band.members.into_iter().map(|(region, out)| ((image, region), out)));
            }
        }
    }
    let cost = direct.iter().map(|&(item, _)| features.cost(item)).sum();
    accumulate(&features, direct.into_iter(), cost, executor)?;

    let cost = bands.iter().map(|band| band.cost(features)).sum();
    let (job, level) = (Job { stage: "running sums", tasks: bands.len(), cost }, executor.level());
    executor.run(
        job,
        bands.into_iter(),
        |band: Band<'_>| dispatch!(vectors level, |zero| running::sweep(zero, features, band)),
    )?;

    let spoilt = |matrix: &[f64]| matrix.iter().step_by(d + 1).any(|entry| !entry.is_finite());
    let Some(index) = out.chunks_exact(d * d).position(spoilt) else {
        return Ok(());
    };
    let image = match images.len() {
        1 => "the image".into(),
        _ => format!("image {}", index / count),
    };
    Err(match images[index / count].pixels.iter().all(|pixel| pixel.is_finite()) {
        true => Error::Range(format!("the variance of {image}")),
        false => Error::Argument(format!("{image} has a NaN or infinite pixel")),
    })
}

fn check(images: &[Image<'_>], features: Features, regions: Option<&[Region]>) -> Result<()> {
    let d = features.size();
    require!((1..=MAX_SIZE).contains(&d), "there must be 1 to {MAX_SIZE} feature planes, not {d}");
    for image @ &Image { pixels, height, width } in images {
        require!(
            height.saturating_mul(width).saturating_mul(features.depth()) == pixels.len(),
            "{} numbers do not make a {height}x{width} image for {features:?}",
            pixels.len()
        );
        // Squares of such pixels underflow, and the image would pass for a flat one.
        if pixels.iter().all(|pixel| pixel.abs() < 1e-140)
            && pixels.iter().any(|&pixel| pixel != pixels[0])
        {
            return Err(Error::Range("the variance of an image".into()));
        }
        for (index, region) in regions.unwrap_or(&[image.whole()]).iter().enumerate() {
            let Region { top, left, .. } = region;
            require!(
                region.bottom() <= height && region.right() <= width,
                "region {index} (top {top}, left {left}, height {}, width {}) is not inside the \
                 {height}x{width} image",
                region.height,
                region.width
            );
            require!(
                region.area() >= 2,
                "a covariance needs at least 2 pixels, but region {index} is {}x{}",
                region.height,
                region.width
            );
        }
    }
    Ok(())
}

impl Features {
    fn slab_height(self, region: Region) -> usize {
        SLAB.div_ceil(region.width).next_multiple_of(Planes::window(self, region.width).0)
    }
}

impl<'a> Samples<(&'a Image<'a>, Region)> for Features {
    type Scratch = Planes;

    fn channels(&self) -> usize {
        self.size()
    }

    fn cost(&self, (_, region): (&Image<'_>, Region)) -> f64 {
        (region.area() + 60) as f64 * (Planes::cost(*self) + sample_cost(self.size()))
    }

    fn slabs(&self, (_, region): (&Image<'_>, Region)) -> usize {
        region.height.div_ceil(self.slab_height(region))
    }

    fn feed<V: Lanes>(
        &self,
        (image, region): (&Image<'_>, Region),
        slab: usize,
        planes: &mut Planes,
        accumulator: &mut Accumulator<V>,
    ) -> Result<()> {
        let top = region.top + slab * self.slab_height(region);
        let height = self.slab_height(region).min(region.bottom() - top);
        self.feed_region(image, Region { top, height, ..region }, planes, accumulator)
    }

    fn write<V: Lanes>(
        &self,
        _: (&Image<'_>, Region),
        _: &mut Planes,
        accumulator: &mut Accumulator<V>,
        out: &mut [f64],
    ) -> Result<()> {
        self.write_floored(&accumulator.moments, out);
        Ok(())
    }
}
