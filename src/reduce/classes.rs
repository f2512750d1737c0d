//! Sums the values by class as they are computed, so that no n x n matrix is ever held.

use std::ops::Range;

use super::few::FewReferences;
use super::walk::{STRIP, Strip, Walk};
use crate::divergence::{Block, Prepared};
use crate::error::{Result, require};
use crate::executor::Executor;
use crate::kernel::{Lanes, MAX_WIDTH, dispatch, vectorized};
use crate::memory::filled;

/// Blocks are at least this many strips tall, so that merging their sums, which one thread does
/// at a time, is a small share of the work.
const LEAST_STRIPS: usize = 8;

/// A partition of the references.
#[derive(Clone, Copy, Debug)]
pub struct Groups<'a> {
    /// Each reference's group, under `count`.
    pub labels: &'a [usize],
    /// The number of groups.
    pub count: usize,
    /// Each reference's weight, or 1 for all.
    pub weights: Option<&'a [f64]>,
}

/// Writes to `out[i * groups.count + g]` the weighted sum of query `i`'s values over group `g`.
///
/// # Errors
/// If the sets differ in metric or matrix size, or `groups` or `out` does not fit them.
pub fn group_sums(
    queries: Option<&Prepared>,
    references: &Prepared,
    groups: Groups<'_>,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let walk = Walk::new(queries, references, LEAST_STRIPS)?;
    let (n, m, count) = (walk.pairs.rows.len(), references.len(), groups.count);
    require!(
        groups.labels.len() == m && groups.weights.is_none_or(|weights| weights.len() == m),
        "each of the {m} references needs one label and one weight"
    );
    require!(groups.labels.iter().all(|&label| label < count), "labels must be under {count}");
    require!(n.checked_mul(count) == Some(out.len()), "the output must hold {n} x {count} sums");
    out.fill(0.0);
    if out.is_empty() {
        return Ok(());
    }
    if let Some(few) = FewReferences::plan(queries, references)? {
        let outputs = out.chunks_mut(few.per_task.saturating_mul(count));
        return few.run(outputs, executor, |strip, out, first| {
            let mut partial = Partial::new(groups, 0..m, first..first + strip.block.columns.len())?;
            dispatch!(references.set().level(), |zero| partial.add_rows(zero, strip));
            partial.merge_into(out, count);
            Ok(())
        });
    }
    let sum_block = |block: Block| {
        let mut across = Partial::new(groups, block.columns.clone(), block.rows.clone())?;
        let mut down = match walk.lower {
            true => Some(Partial::new(groups, block.rows.clone(), block.columns.clone())?),
            false => None,
        };
        walk.strips(&block, |strip| {
            dispatch!(references.set().level(), |zero| {
                across.add_columns(zero, strip);
                if let Some(down) = &mut down {
                    down.add_rows(zero, strip);
                }
            })
        })?;
        Ok([Some(across), down])
    };
    executor.fold(walk.job(), walk.blocks(), sum_block, |partials| {
        for partial in partials.iter().flatten() {
            partial.merge_into(out, count);
        }
    })
}

/// Writes to `out[i * classes + c]` the mean of query `i`'s values over class `c`.
///
/// Without queries, each matrix leaves itself out of its own class. One that is alone in its
/// class gets the mean own-class entry of those that are not, or 0 if there are none.
///
/// # Errors
/// As for [`group_sums`], or if a class is empty.
pub fn class_divergences(
    queries: Option<&Prepared>,
    references: &Prepared,
    labels: &[usize],
    classes: usize,
    out: &mut [f64],
    executor: &Executor<'_>,
) -> Result<()> {
    let mut sizes = filled(0.0, classes)?;
    for &label in labels.iter().filter(|&&label| label < classes) {
        sizes[label] += 1.0;
    }
    require!(!sizes.contains(&0.0), "every class needs a matrix");
    let groups = Groups { labels, count: classes, weights: None };
    group_sums(queries, references, groups, out, executor)?;
    if queries.is_none() {
        return leave_one_out_means(out, labels, None);
    }
    for row in out.chunks_exact_mut(classes.max(1)) {
        row.iter_mut().zip(&sizes).for_each(|(sum, size)| *sum /= size);
    }
    Ok(())
}

/// Turns each labelled matrix's row of weighted sums by class into means, in which it leaves itself
/// out. A row of weight 0 is in no sum, like a query.
///
/// That mean is 0/0 for a matrix alone in its class. No query has a 0 there, so it gets the mean
/// own-class entry of those that are not alone.
pub(crate) fn leave_one_out_means(
    sums: &mut [f64],
    labels: &[usize],
    weights: Option<&[f64]>,
) -> Result<()> {
    let (n, classes) = (labels.len(), sums.len() / labels.len().max(1));
    require!(
        sums.len() == n * classes
            && labels.iter().all(|&label| label < classes)
            && weights.is_none_or(|weights| weights.len() == n),
        "each row of sums needs one weight, and the label of one of its columns"
    );
    let weight = |i: usize| weights.map_or(1.0, |weights| weights[i]);
    let (mut totals, mut members) = (filled(0.0, classes)?, filled(0, classes)?);
    for (i, &label) in labels.iter().enumerate().filter(|&(i, _)| weight(i) > 0.0) {
        (totals[label], members[label]) = (totals[label] + weight(i), members[label] + 1);
    }
    let (mut usual, mut usual_weight, mut alone) = (0.0, 0.0, Vec::new());
    for (i, (row, &label)) in sums.chunks_exact_mut(classes.max(1)).zip(labels).enumerate() {
        let own = row[label] / (totals[label] - weight(i));
        row.iter_mut().zip(&totals).for_each(|(sum, total)| *sum /= total);
        row[label] = own;
        if weight(i) > 0.0 && members[label] == 1 {
            alone.push(i * classes + label);
        } else if weight(i) > 0.0 {
            (usual, usual_weight) = (usual + weight(i) * own, usual_weight + weight(i));
        }
    }
    for at in alone {
        sums[at] = if usual_weight > 0.0 { usual / usual_weight } else { 0.0 };
    }
    Ok(())
}

/// One block's sums: for each of its `owners`, over the groups that its members belong to.
struct Partial {
    first_member: usize,
    /// Each member's slot in `present`, and its weight.
    members: Vec<(usize, f64)>,
    present: Vec<usize>,
    owners: Range<usize>,
    /// A row for each slot, [`Partial::stride`] long.
    sums: Vec<f64>,
}

impl Partial {
    fn new(groups: Groups<'_>, members: Range<usize>, owners: Range<usize>) -> Result<Self> {
        let (mut slots, mut present) = (filled(u32::MAX, groups.count)?, Vec::new());
        let member = |j: usize| {
            let slot = &mut slots[groups.labels[j]];
            if *slot == u32::MAX {
                *slot = present.len() as u32;
                present.push(groups.labels[j]);
            }
            (*slot as usize, groups.weights.map_or(1.0, |weights| weights[j]))
        };
        Ok(Self {
            first_member: members.start,
            members: members.map(member).collect(),
            sums: filled(0.0, present.len() * owners.len().next_multiple_of(STRIP))?,
            present,
            owners,
        })
    }

    #[inline(always)]
    fn stride(&self) -> usize {
        self.owners.len().next_multiple_of(STRIP)
    }

    /// Adds a strip whose rows are owners and whose columns are the members.
    fn add_columns<V: Lanes>(&mut self, zero: V, strip: &Strip<'_>) {
        vectorized!(zero, {
            let (stride, width) = (self.stride(), strip.block.stride());
            let (top, len) = (strip.block.rows.start - self.owners.start, self.members.len());
            for row in (0..strip.block.rows.len()).step_by(V::WIDTH) {
                let mut rows = [&strip.values[..len]; MAX_WIDTH];
                for lane in 0..V::WIDTH {
                    rows[lane] = &strip.values[(row + lane) * width..][..len];
                }
                for (column, &(slot, weight)) in self.members.iter().enumerate() {
                    let sums = &mut self.sums[slot * stride + top + row..];
                    let values = zero.gather(|lane| rows[lane][column]);
                    values.mul_add(zero.splat(weight), zero.load(sums)).store(sums);
                }
            }
        })
    }

    /// Adds a strip whose rows are members and whose columns are the owners.
    fn add_rows<V: Lanes>(&mut self, zero: V, strip: &Strip<'_>) {
        vectorized!(zero, {
            let stride = self.stride();
            for (row, values) in strip.block.rows.clone().zip(strip.values.chunks_exact(stride)) {
                let (slot, weight) = self.members[row - self.first_member];
                let sums = self.sums[slot * stride..][..stride].chunks_exact_mut(V::WIDTH);
                for (sums, values) in sums.zip(values.chunks_exact(V::WIDTH)) {
                    zero.load(values).mul_add(zero.splat(weight), zero.load(sums)).store(sums);
                }
            }
        })
    }

    fn merge_into(&self, out: &mut [f64], count: usize) {
        for (&group, sums) in self.present.iter().zip(self.sums.chunks_exact(self.stride())) {
            for (owner, sum) in self.owners.clone().zip(sums) {
                out[owner * count + group] += sum;
            }
        }
    }
}
