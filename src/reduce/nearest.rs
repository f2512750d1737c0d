//! Keeps the `k` least values of each query.

use std::collections::BinaryHeap;
use std::sync::Mutex;

use super::few::FewReferences;
use super::walk::{Strip, Walk};
use crate::divergence::Prepared;
use crate::error::{Result, require};
use crate::executor::{Executor, Job, lock};
use crate::memory::reserved;

/// A value's bits, which sort like the value since it is never negative, and its reference.
type Candidate = (u64, usize);

/// Writes each query's `k` nearest references, nearest first, to `values` and `indices`. The
/// search is exact, and of equal values the lower index wins.
///
/// Without queries, each matrix finds itself, at 0.
pub fn kneighbors(
    queries: Option<&Prepared>,
    references: &Prepared,
    k: usize,
    values: &mut [f64],
    indices: &mut [usize],
    executor: &Executor<'_>,
) -> Result<()> {
    let walk = Walk::new(Some(queries.unwrap_or(references)), references, 1)?;
    let (n, m) = (walk.pairs.rows.len(), references.len());
    require!((1..=m).contains(&k), "k must be from 1 to the number of references, {m}, not {k}");
    require!(
        n.checked_mul(k) == Some(values.len()) && indices.len() == values.len(),
        "the outputs must each hold {n} x {k} items"
    );
    if let Some(few) = FewReferences::plan(queries, references)? {
        let outputs = values.chunks_mut(few.per_task * k).zip(indices.chunks_mut(few.per_task * k));
        return few.run(outputs, executor, |strip, (values, indices), first| {
            keep_least(strip, k, &mut values[first * k..], &mut indices[first * k..]);
            Ok(())
        });
    }
    let mut heaps = reserved(n)?;
    for _ in 0..n {
        heaps.push(Mutex::new(BinaryHeap::from(reserved::<Candidate>(k)?)));
    }
    executor.run(walk.job(), walk.blocks(), |block| {
        walk.strips(&block, |strip| offer(strip, &heaps, k))
    })?;
    let (job, per_task) = Job::split("sorting", n, 30.0 * k as f64);
    let outputs = values.chunks_mut(per_task * k).zip(indices.chunks_mut(per_task * k));
    executor.run(job, heaps.chunks(per_task).zip(outputs), |(heaps, (values, indices))| {
        let sorted =
            heaps.iter().flat_map(|heap| std::mem::take(&mut *lock(heap)).into_sorted_vec());
        for ((bits, reference), (value, index)) in sorted.zip(values.iter_mut().zip(indices)) {
            (*value, *index) = (f64::from_bits(bits), reference);
        }
        Ok(())
    })
}

fn offer(strip: &Strip<'_>, heaps: &[Mutex<BinaryHeap<Candidate>>], k: usize) {
    for row in strip.block.rows.clone() {
        let mut heap = lock(&heaps[row]);
        let mut bound = f64::INFINITY;
        for (column, &value) in strip.block.columns.clone().zip(strip.row(row)) {
            if value > bound {
                continue;
            }
            let candidate = (value.to_bits(), column);
            if heap.len() < k {
                heap.push(candidate);
            } else if let Some(mut worst) = heap.peek_mut() {
                bound = f64::from_bits(worst.0);
                if candidate < *worst {
                    *worst = candidate;
                }
            }
        }
    }
}

/// Writes the `k` least of each column of a strip that has every reference, by insertion.
fn keep_least(strip: &Strip<'_>, k: usize, values: &mut [f64], indices: &mut [usize]) {
    let outputs = values.chunks_exact_mut(k).zip(indices.chunks_exact_mut(k));
    for (column, (values, indices)) in outputs.take(strip.block.columns.len()).enumerate() {
        for reference in strip.block.rows.clone() {
            let value = strip.values[reference * strip.block.stride() + column];
            if reference >= k && values[k - 1] <= value {
                continue;
            }
            let mut at = reference.min(k - 1);
            while at > 0 && value < values[at - 1] {
                (values[at], indices[at]) = (values[at - 1], indices[at - 1]);
                at -= 1;
            }
            (values[at], indices[at]) = (value, reference);
        }
    }
}
