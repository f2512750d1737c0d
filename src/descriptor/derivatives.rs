//! Intensities, and the sizes of their first and second differences.

use super::image::{Image, Region};
use crate::error::Result;
use crate::kernel::{Lanes, vectorized};
use crate::memory::grow;

/// Fills `5 COLOURS` planes: the colours, then their `|Ix|`, `|Iy|`, `|Ixx|` and `|Iyy|`.
pub(super) fn write<V: Lanes, const COLOURS: usize>(
    zero: V,
    image: &Image<'_>,
    window: Region,
    margined: &mut Vec<f64>,
    out: &mut [f64],
) -> Result<()> {
    let (width, padded) = (window.width, window.width.next_multiple_of(V::WIDTH));
    let (pitch, stride) = (padded + 2, out.len() / (5 * COLOURS));
    let margined = grow(margined, (window.height + 2) * pitch)?;
    vectorized!(zero, {
        let (pixels, _) = image.pixels.as_chunks::<COLOURS>();
        for colour in 0..COLOURS {
            for (y, row) in (window.top..).zip(margined.chunks_exact_mut(pitch)) {
                let y = y.saturating_sub(1).min(image.height - 1);
                let source = &pixels[y * image.width..][..image.width];
                let inside = &source[window.left..][..width];
                if COLOURS == 1 {
                    row[1..=width].copy_from_slice(inside.as_flattened());
                } else {
                    for (out, pixel) in row[1..=width].iter_mut().zip(inside) {
                        *out = pixel[colour];
                    }
                }
                row[0] = source[window.left.saturating_sub(1)][colour];
                row[width + 1] = source[window.right().min(image.width - 1)][colour];
            }
            let mut planes = out[colour * stride..].chunks_mut(COLOURS * stride);
            let mut plane = || &mut planes.next().expect("five planes")[..stride];
            let mut planes = [plane(), plane(), plane(), plane(), plane()];
            // A row's last vector may spill into the next row, which is written after it.
            for y in 0..window.height {
                let rows = &margined[y * pitch..][..3 * pitch];
                let (above, row, below) = (
                    &rows[1..=padded],
                    &rows[pitch..][..padded + 2],
                    &rows[2 * pitch + 1..][..padded],
                );
                let lines = row.windows(V::WIDTH + 2).step_by(V::WIDTH);
                let columns = above.chunks_exact(V::WIDTH).zip(below.chunks_exact(V::WIDTH));
                let mut at = y * width;
                for (line, down) in lines.zip(columns) {
                    let centre = zero.load(&line[1..]);
                    let [slope_x, bend_x] = differences(centre, (line, &line[2..]));
                    let [slope_y, bend_y] = differences(centre, down);
                    for (plane, value) in
                        planes.iter_mut().zip([centre, slope_x, slope_y, bend_x, bend_y])
                    {
                        value.store(&mut plane[at..at + V::WIDTH]);
                    }
                    at += V::WIDTH;
                }
            }
        }
        Ok(())
    })
}

#[inline(always)]
fn differences<V: Lanes>(centre: V, (before, after): (&[f64], &[f64])) -> [V; 2] {
    let (before, after) = (centre.load(before), centre.load(after));
    [((after - before) * centre.splat(0.5)).abs(), ((after - centre) + (before - centre)).abs()]
}
