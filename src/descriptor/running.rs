//! Heavily overlapping regions, from running sums.
//!
//! A sweep down the image keeps, for each column, the sums of every product of two features. Only
//! one row of the integral image exists at a time. A region's sums are differences of those, and
//! its scatter is a difference again, so they are held in double-double arithmetic. A region whose
//! variance is too small even for that is summed directly, unless it is provably constant.

use super::batch::sample_cost;
use super::image::{Image, Region};
use super::moments::{Accumulator, Moments};
use super::planes::{Features, Planes};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::kernel::{Lanes, vectorized};
use crate::memory::{Buffer, filled, reserved};

/// Running sums are good to about 1e-29 of themselves, so a scatter above this share of them keeps
/// twelve digits.
const TRUSTED_SHARE: f64 = 1e-17;

type Member<'a> = (Region, &'a mut [f64]);

/// Regions that start at nearby pixels, sorted by their tops, with their outputs.
pub(super) struct Band<'a> {
    image: &'a Image<'a>,
    bounds: Region,
    pub members: Vec<Member<'a>>,
}

/// Cuts regions into bands that can be swept independently, by the cell of a grid that holds their
/// corner. A cell is a few regions tall and wide, which bounds both a sweep's memory and the pixels
/// that two bands both sweep.
pub(super) fn bands<'a>(
    image: &'a Image<'a>,
    mut members: Vec<Member<'a>>,
) -> Result<Vec<Band<'a>>> {
    let tall = members.iter().map(|(region, _)| 2 * region.height).fold(32, usize::max);
    let wide = members.iter().map(|(region, _)| 4 * region.width).fold(256, usize::max);
    let cell = |region: &Region| (region.top / tall, region.left / wide);
    members.sort_unstable_by_key(|(region, _)| (cell(region), region.top, region.left));
    let (mut bands, mut rest) = (Vec::new(), members.into_iter());
    while let Some(&(first, _)) = rest.as_slice().first() {
        let count = rest.as_slice().partition_point(|(region, _)| cell(region) == cell(&first));
        let mut members = reserved(count)?;
        members.extend(rest.by_ref().take(count));
        let bounds = members.iter().map(|member| member.0).fold(first, Region::union);
        bands.push(Band { image, bounds, members });
    }
    Ok(bands)
}

impl Band<'_> {
    pub fn regions(&self) -> impl Iterator<Item = Region> {
        self.members.iter().map(|member| member.0)
    }

    /// A rough time for the sweep, in nanoseconds (`cargo bench -- windows`).
    pub fn cost(&self, features: Features) -> f64 {
        let sums = 14.0 * sample_cost(features.size());
        self.bounds.area() as f64 * (Planes::cost(features) + sums)
            + self.members.len() as f64 * 3.0 * sums
    }
}

/// A number held as the sum of a high and a low part, for about 32 digits.
#[derive(Clone, Copy)]
struct DoubleDouble<V>(V, V);

impl<V: Lanes> DoubleDouble<V> {
    #[inline(always)]
    fn product(a: V, b: V) -> Self {
        Self(a * b, (a * b).product_error(a, b))
    }

    /// Knuth's two-sum: what the high parts' sum rounds away goes to the low part.
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let high = self.0 + other.0;
        let taken = high - self.0;
        let lost = (self.0 - (high - taken)) + (other.0 - taken);
        Self(high, self.1 + (other.1 + lost))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.add(Self(-other.0, -other.1))
    }

    /// The same number, with as much as possible in the high part.
    #[inline(always)]
    fn normalized(self) -> Self {
        let zero = self.0.splat(0.0);
        Self(self.0, zero).add(Self(self.1, zero))
    }

    #[inline(always)]
    fn lane(&self, lane: usize) -> DoubleDouble<f64> {
        DoubleDouble(self.0.lanes()[lane], self.1.lanes()[lane])
    }
}

/// The state of a sweep. A set of sums has, in vectors of features: the features themselves; how
/// often each differs from the pixel to its left or above; then the products' lower triangle.
struct Sweep<V> {
    zero: V,
    d: usize,
    /// The vectors that hold one pixel's features, and those that hold a set of sums.
    vectors: usize,
    len: usize,
    /// The current row and the one before, pixel by pixel.
    rows: [Buffer; 2],
    columns: Vec<DoubleDouble<V>>,
    /// The sums over everything above the current row, and left of each column.
    integral: Vec<DoubleDouble<V>>,
}

/// Writes the descriptors of a band's regions.
pub(super) fn sweep<V: Lanes>(zero: V, features: Features, band: Band<'_>) -> Result<()> {
    let Band { image, bounds, mut members } = band;
    let mut sweep = Sweep::new(zero, features.size(), bounds.width)?;
    let (mut planes, mut spare_planes) = (Planes::default(), Planes::default());
    let mut accumulator = Accumulator::new(zero, features.size())?;
    let mut by_bottom = reserved(members.len())?;
    by_bottom.extend(0..members.len());
    by_bottom.sort_unstable_by_key(|&index| (members[index].0.bottom(), index));
    let (mut opened, mut closing) = (0, by_bottom.into_iter().peekable());
    // Each open region has a slot for its sums above its top; closed regions hand theirs on.
    let (mut slots, mut slot_of, mut free) = (Vec::new(), filled(0, members.len())?, Vec::new());
    let span = |region: Region| (region.left - bounds.left, region.right() - bounds.left);

    let height = Planes::window(features, bounds.width).0.min(64);
    for window in bounds.pieces(height, bounds.width) {
        let (values, stride) = planes.compute(zero, features, image, window)?;
        for y in window.top..window.bottom() {
            while let Some(&(region, _)) = members.get(opened).filter(|member| member.0.top == y) {
                slot_of[opened] = free.pop().unwrap_or(slots.len());
                if slot_of[opened] == slots.len() {
                    slots
                        .try_reserve(sweep.len)
                        .map_err(|_| Error::Memory(size_of_val(&slots[..])))?;
                    slots.resize(slots.len() + sweep.len, DoubleDouble(zero, zero));
                }
                sweep.open(span(region), &mut slots[slot_of[opened]..]);
                opened += 1;
            }
            sweep.add_row(&values[(y - window.top) * bounds.width..], stride, y == bounds.top);
            let ends = closing.peek().is_some_and(|&index| members[index].0.bottom() == y + 1);
            if ends || members.get(opened).is_some_and(|member| member.0.top == y + 1) {
                sweep.integrate();
            }
            while let Some(index) = closing.next_if(|&index| members[index].0.bottom() == y + 1) {
                let (region, out) = &mut members[index];
                let sums = &mut slots[slot_of[index]..];
                if !sweep.close(span(*region), region.area(), sums, &mut accumulator.moments) {
                    accumulator.reset();
                    features.feed_region(image, *region, &mut spare_planes, &mut accumulator)?;
                }
                features.write_floored(&accumulator.moments, out);
                free.push(slot_of[index]);
            }
            interrupt::check()?;
        }
    }
    Ok(())
}

impl<V: Lanes> Sweep<V> {
    fn new(zero: V, d: usize, width: usize) -> Result<Self> {
        let vectors = d.div_ceil(V::WIDTH);
        let len = 2 * vectors + (0..d).map(|i| i / V::WIDTH + 1).sum::<usize>();
        let row = || Buffer::zeroed(width * vectors * V::WIDTH);
        Ok(Self {
            zero,
            d,
            vectors,
            len,
            rows: [row()?, row()?],
            columns: filled(DoubleDouble(zero, zero), width * len)?,
            integral: filled(DoubleDouble(zero, zero), (width + 1) * len)?,
        })
    }

    /// Adds a row of pixels to the column sums. Plane `c` starts at `planes[c * stride]`.
    fn add_row(&mut self, planes: &[f64], stride: usize, first: bool) {
        vectorized!(self.zero, {
            let (zero, vectors) = (self.zero.splat(0.0), self.vectors);
            self.rows.swap(0, 1);
            for c in 0..self.d {
                for (pixel, &value) in
                    self.rows[0].chunks_exact_mut(vectors * V::WIDTH).zip(&planes[c * stride..])
                {
                    pixel[c] = value;
                }
            }
            let (row, above) =
                (zero.view(&self.rows[0]), zero.view(&self.rows[usize::from(!first)]));
            let mut left = &row[..vectors];
            let pixels = row.chunks_exact(vectors).zip(above.chunks_exact(vectors));
            for ((pixel, above), sums) in pixels.zip(self.columns.chunks_exact_mut(self.len)) {
                for (k, &value) in pixel.iter().enumerate() {
                    sums[k] = sums[k].add(DoubleDouble(value, zero));
                    let same = ((value - left[k]).abs() + (value - above[k]).abs()).le(zero);
                    sums[vectors + k].0 =
                        sums[vectors + k].0 + V::select(same, zero, zero.splat(1.0));
                }
                let mut at = 2 * vectors;
                for i in 0..self.d {
                    let own = zero.splat(pixel[i / V::WIDTH].lanes()[i % V::WIDTH]);
                    for (sum, &value) in sums[at..=at + i / V::WIDTH].iter_mut().zip(pixel) {
                        *sum = sum.add(DoubleDouble::product(own, value));
                    }
                    at += i / V::WIDTH + 1;
                }
                left = pixel;
            }
        })
    }

    fn integrate(&mut self) {
        vectorized!(self.zero, {
            for (x, column) in self.columns.chunks_exact(self.len).enumerate() {
                let (before, after) = self.integral[x * self.len..].split_at_mut(self.len);
                for ((after, before), &column) in after.iter_mut().zip(before).zip(column) {
                    *after = before.add(column);
                }
            }
        })
    }

    #[inline(always)]
    fn at(&self, x: usize) -> &[DoubleDouble<V>] {
        &self.integral[x * self.len..][..self.len]
    }

    /// Writes the sums above the current row, between two columns.
    fn open(&self, (left, right): (usize, usize), sums: &mut [DoubleDouble<V>]) {
        vectorized!(self.zero, {
            for ((sum, &left), &right) in sums.iter_mut().zip(self.at(left)).zip(self.at(right)) {
                *sum = right.sub(left);
            }
        })
    }

    /// Turns what `open` wrote into the region's moments; false if they cannot be trusted.
    fn close(
        &self,
        (left, right): (usize, usize),
        area: usize,
        sums: &mut [DoubleDouble<V>],
        out: &mut Moments,
    ) -> bool {
        vectorized!(self.zero, {
            let (zero, d, count) = (self.zero.splat(0.0), self.d, area as f64);
            for ((sum, &left), &right) in sums.iter_mut().zip(self.at(left)).zip(self.at(right)) {
                *sum = right.sub(left).sub(*sum);
            }
            let (totals, products) = sums.split_at_mut(2 * self.vectors);
            let (totals, changes) = totals.split_at_mut(self.vectors);
            for total in &mut *totals {
                *total = total.normalized();
            }
            let (mut at, mut trusted) = (0, true);
            for i in 0..d {
                let (k, lane) = (i / V::WIDTH, i % V::WIDTH);
                let own = totals[k].lane(lane);
                let (own_high, own_low) = (zero.splat(own.0), zero.splat(own.1));
                for (j, (total, product)) in totals[..=k].iter().zip(&products[at..]).enumerate() {
                    // count sum(a b) - sum(a) sum(b)
                    let mut scaled = DoubleDouble::product(product.0, zero.splat(count));
                    scaled.1 = product.1.mul_add(zero.splat(count), scaled.1);
                    let mut cross = DoubleDouble::product(own_high, total.0);
                    cross.1 = own_low.mul_add(total.0, own_high.mul_add(total.1, cross.1));
                    let DoubleDouble(high, low) = scaled.sub(cross);
                    let scatter = (high + low) * zero.splat(1.0 / count);
                    let row = &mut out.scatter[i * d + j * V::WIDTH..];
                    match row.len() >= V::WIDTH {
                        // What spills past the diagonal is never read, or is written again.
                        true => scatter.store(row),
                        false => row.copy_from_slice(&scatter.lanes()[..row.len()]),
                    }
                }
                let running = self.at(right)[2 * self.vectors + at + k].lane(lane).0;
                if changes[k].lane(lane).0 == 0.0 {
                    // A NaN elsewhere in the band spoils the sums of every region after it.
                    trusted &= out.scatter[i * d + i].is_finite();
                    out.scatter[i * d + i] = 0.0;
                } else {
                    trusted &= out.scatter[i * d + i] > TRUSTED_SHARE * running;
                }
                (out.origin[i], out.mean[i]) = (own.0 / count, 0.0);
                at += k + 1;
            }
            out.count = count;
            trusted
        })
    }
}
