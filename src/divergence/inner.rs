//! Sums over two packed triangles, for the metrics that need no decomposition for a pair.

use super::Tile;
use crate::kernel::{Lanes, vectorized};

/// The rows of a register tile. With two groups of columns they make eight accumulators.
const ROWS: usize = 4;
/// The entries summed at a time, so that two groups of them stay in the first-level cache while
/// every row passes.
const CHUNK: usize = 192;

/// What to sum.
pub(super) const PRODUCTS: bool = false;
pub(super) const SQUARED_DIFFERENCES: bool = true;

/// Writes the sum for every pair of a tile. `rows` and `columns` give a group's triangles.
#[inline(always)]
pub(super) fn sums<'a, V: Lanes + 'a, const KIND: bool>(
    zero: V,
    tile: &Tile,
    rows: impl Fn(usize) -> &'a [V],
    columns: impl Fn(usize) -> &'a [V],
    out: &mut [f64],
) {
    let (len, stride, last) = (rows(0).len(), tile.stride(), tile.rows.end - 1);
    let groups = tile.groups_of::<V>(last);
    let mut queries = vec![[0.0; ROWS]; len.min(CHUNK) * tile.rows.len().div_ceil(ROWS)];
    out.fill(0.0);
    vectorized!(zero, {
        for start in (0..len).step_by(CHUNK) {
            let chunk = start..len.min(start + CHUNK);
            for (row, at) in tile.rows.clone().zip(0..) {
                let entries = &rows(row / V::WIDTH)[chunk.clone()];
                for (query, entry) in queries[at / ROWS * chunk.len()..].iter_mut().zip(entries) {
                    query[at % ROWS] = entry.lanes()[row % V::WIDTH];
                }
            }
            for (group, at) in groups.clone().step_by(2).zip((0..).step_by(2 * V::WIDTH)) {
                let low = &columns(group)[chunk.clone()];
                let high = &columns((group + 1).min(groups.end - 1))[chunk.clone()];
                for (queries, out) in queries.chunks(chunk.len()).zip(out.chunks_mut(ROWS * stride))
                {
                    let mut sums = [[zero; 2]; ROWS];
                    for ((query, &low), &high) in queries.iter().zip(low).zip(high) {
                        for r in 0..ROWS {
                            let query = zero.splat(query[r]);
                            sums[r] = [
                                add::<V, KIND>(sums[r][0], query, low),
                                add::<V, KIND>(sums[r][1], query, high),
                            ];
                        }
                    }
                    for r in 0..ROWS {
                        if let Some(out) =
                            out.get_mut(r * stride + at..r * stride + at + 2 * V::WIDTH)
                        {
                            let (low, high) = out.split_at_mut(V::WIDTH);
                            (zero.load(low) + sums[r][0]).store(low);
                            (zero.load(high) + sums[r][1]).store(high);
                        }
                    }
                }
            }
        }
    })
}

#[inline(always)]
fn add<V: Lanes, const KIND: bool>(sum: V, a: V, b: V) -> V {
    match KIND {
        PRODUCTS => sum.plus(a, b),
        SQUARED_DIFFERENCES => sum.plus(a - b, a - b),
    }
}
