//! The `k` nearest references of each query, exactly.
//!
//! The [`full`] walk computes every pair. Where the metric has a radius, the [`pruned`] search
//! computes only those that a bound leaves in doubt. Both take their values from the same kernels, so
//! the choice between them changes the time and nothing else.

mod budget;
mod full;
mod points;
mod pruned;
#[cfg(test)]
mod tests;
mod tree;

use std::sync::OnceLock;

use self::budget::{Costs, Credit};
use self::points::Whitener;
use self::pruned::Search;
use self::tree::Tree;
use crate::divergence::{Pairs, Prepared};
use crate::error::{Result, require};
use crate::executor::Executor;
use crate::kernel::dispatch;
use crate::memory::filled;

/// Writes each query's `k` nearest references, nearest first, to `values` and `indices`. The
/// search is exact, and of equal values the lower index wins.
///
/// Without queries, each matrix finds itself, at 0.
///
/// # Errors
/// If the sets differ in metric or matrix size, or `k` or an output does not fit them.
pub fn kneighbors(
    queries: Option<&Prepared>,
    references: &Prepared,
    k: usize,
    values: &mut [f64],
    indices: &mut [usize],
    executor: &Executor<'_>,
) -> Result<()> {
    Index::default().kneighbors(queries, references, k, values, indices, executor)
}

/// What the searches of one set of references keep for the next.
#[derive(Default)]
pub(crate) struct Index {
    /// Built once the credit covers it. It holds nothing if the references have no mean.
    built: OnceLock<Option<(Whitener, Tree)>>,
    credit: Credit,
}

impl Index {
    /// [`kneighbors`], which must be given the same references each time.
    pub fn kneighbors(
        &self,
        queries: Option<&Prepared>,
        references: &Prepared,
        k: usize,
        values: &mut [f64],
        indices: &mut [usize],
        executor: &Executor<'_>,
    ) -> Result<()> {
        let pairs = Pairs::new(queries.unwrap_or(references), references)?;
        let (n, m) = (pairs.rows.len(), references.len());
        require!(
            (1..=m).contains(&k),
            "k must be from 1 to the number of references, {m}, not {k}"
        );
        require!(
            n.checked_mul(k) == Some(values.len()) && indices.len() == values.len(),
            "the outputs must each hold {n} x {k} items"
        );
        match self.prune(pairs, Costs::of(pairs), k, values, indices, executor)? {
            Some(left) if left.len() < n => walk_some(pairs, &left, k, values, indices, executor),
            _ => full::walk(queries, references, k, values, indices, executor),
        }
    }

    /// Runs the pruned search if that is worth trying, and returns the queries that it left.
    fn prune(
        &self,
        pairs: Pairs<'_>,
        costs: Costs,
        k: usize,
        values: &mut [f64],
        indices: &mut [usize],
        executor: &Executor<'_>,
    ) -> Result<Option<Vec<usize>>> {
        let (queries, references) = (pairs.rows, pairs.columns);
        let Some(radius) = pairs.metric().properties().radius else { return Ok(None) };
        if queries.is_empty() || costs.most_candidates() < 2 * k {
            return Ok(None);
        }
        let own = std::ptr::eq(queries, references);
        let building = if self.built.get().is_some() { 0.0 } else { costs.index() };
        let placing = if own { 0.0 } else { costs.tree(queries.len()) };
        self.credit.add(costs.stake(queries.len()));
        if !self.credit.spend(building + placing) {
            return Ok(None);
        }
        let tree = |whitener: &Whitener, set: &Prepared| {
            Tree::new(whitener.points(set.set(), executor)?, executor)
        };
        if self.built.get().is_none() {
            let whitener = Whitener::new(references.set(), executor)?;
            let built = whitener.map(|w| tree(&w, references).map(|tree| (w, tree))).transpose()?;
            self.built.get_or_init(|| built);
        }
        let Some(Some((whitener, columns))) = self.built.get() else { return Ok(None) };
        if columns.len() < k || columns.strays().len() + 2 * k > costs.most_candidates() {
            return Ok(None);
        }
        let rows = if own { None } else { Some(tree(whitener, queries)?) };
        let (rows, credit) = (rows.as_ref().unwrap_or(columns), &self.credit);
        let search = Search { pairs, rows, columns, k, radius, costs, credit };
        search.run(values, indices, executor).map(Some)
    }
}

/// The full walk for some of the queries, which are copied a part at a time.
fn walk_some(
    pairs: Pairs<'_>,
    rows: &[usize],
    k: usize,
    values: &mut [f64],
    indices: &mut [usize],
    executor: &Executor<'_>,
) -> Result<()> {
    for rows in rows.chunks((pairs.rows.len() / 8).max(64)) {
        let mut part = pairs.rows.like(rows.len())?;
        dispatch!(part.set().level(), |zero| part.choose(zero, pairs.rows, rows));
        let (mut found, mut places) = (filled(0.0, rows.len() * k)?, filled(0, rows.len() * k)?);
        full::walk(Some(&part), pairs.columns, k, &mut found, &mut places, executor)?;
        for (row, (found, places)) in rows.iter().zip(found.chunks(k).zip(places.chunks(k))) {
            values[row * k..][..k].copy_from_slice(found);
            indices[row * k..][..k].copy_from_slice(places);
        }
    }
    Ok(())
}
