//! Intensities, and the sizes of their first and second differences.
//!
//! A window's rows are laid end to end, so one long loop does them all. That gives the first and
//! last pixel of each row the wrong neighbour, and those are done again.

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
    let (width, len) = (window.width, window.area().next_multiple_of(V::WIDTH));
    let stride = out.len() / (5 * COLOURS);
    let margined = grow(margined, len + 2 * width)?;
    vectorized!(zero, {
        let (pixels, _) = image.pixels.as_chunks::<COLOURS>();
        let source = |y: usize| &pixels[y.min(image.height - 1) * image.width..][..image.width];
        let (before, after) = (window.left.saturating_sub(1), window.right().min(image.width - 1));
        for colour in 0..COLOURS {
            for (y, row) in (window.top..window.bottom() + 2).zip(margined.chunks_exact_mut(width))
            {
                for (out, pixel) in row.iter_mut().zip(&source(y.saturating_sub(1))[window.left..])
                {
                    *out = pixel[colour];
                }
            }
            let mut planes = out[colour * stride..].chunks_mut(COLOURS * stride);
            let mut plane =
                || &mut zero.view_mut(planes.next().expect("five planes"))[..len / V::WIDTH];
            let [level, slope_x, slope_y, bend_x, bend_y] =
                [plane(), plane(), plane(), plane(), plane()];
            let from = |start: usize| margined[start..][..len].chunks_exact(V::WIDTH);
            let across = from(width - 1).zip(from(width + 1));
            let down = from(0).zip(from(2 * width));
            for (k, (centre, (across, down))) in
                (0..len / V::WIDTH).zip(from(width).zip(across.zip(down)))
            {
                let centre = zero.load(centre);
                level[k] = centre;
                [slope_x[k], bend_x[k]] =
                    differences(zero.load(across.0), centre, zero.load(across.1));
                [slope_y[k], bend_y[k]] = differences(zero.load(down.0), centre, zero.load(down.1));
            }
            let (slopes, bends) =
                out[(COLOURS + colour) * stride..].split_at_mut(2 * COLOURS * stride);
            let rows = slopes.chunks_exact_mut(width).zip(bends.chunks_exact_mut(width));
            for (y, (slopes, bends)) in (window.top..window.bottom()).zip(rows) {
                let (row, first, last) = (source(y), window.left, window.right() - 1);
                let around = |x: [usize; 3]| {
                    differences(row[x[0]][colour], row[x[1]][colour], row[x[2]][colour])
                };
                [slopes[0], bends[0]] = around([before, first, (first + 1).min(after)]);
                [slopes[width - 1], bends[width - 1]] =
                    around([last.saturating_sub(1), last, after]);
            }
        }
        Ok(())
    })
}

#[inline(always)]
fn differences<V: Lanes>(before: V, centre: V, after: V) -> [V; 2] {
    [((after - before) * centre.splat(0.5)).abs(), ((after - centre) + (before - centre)).abs()]
}
