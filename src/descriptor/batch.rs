//! Spreads many covariances over the threads: small ones in batches, large ones in slabs.

use super::moments::{Accumulator, Moments};
use crate::error::Result;
use crate::executor::{Executor, Job, TASK_COST};
use crate::kernel::{Lanes, dispatch};

/// Items to take the covariance of.
pub(super) trait Samples<I>: Sync {
    /// Buffers that one task reuses from item to item.
    type Scratch: Default;

    fn channels(&self) -> usize;
    /// A rough time in nanoseconds.
    fn cost(&self, item: I) -> f64;
    /// The number of parts that an item is cut into, which must depend on its size alone.
    fn slabs(&self, item: I) -> usize;
    fn feed<V: Lanes>(
        &self,
        item: I,
        slab: usize,
        scratch: &mut Self::Scratch,
        accumulator: &mut Accumulator<V>,
    ) -> Result<()>;
    fn write(&self, moments: &Moments, out: &mut [f64]);
}

/// A rough time to accumulate one sample, in nanoseconds.
pub(super) fn sample_cost(d: usize) -> f64 {
    d as f64 * (0.3 + 0.025 * d as f64)
}

enum Task<'a, I> {
    Whole(Vec<(I, &'a mut [f64])>),
    /// The last slab of an item carries its output.
    Slab(I, usize, Option<&'a mut [f64]>),
}

/// Writes each item's matrix. `cost` is the sum of the items' costs.
pub(super) fn accumulate<'a, I: Copy + Send, S: Samples<I>>(
    samples: &S,
    items: impl Iterator<Item = (I, &'a mut [f64])> + Send,
    cost: f64,
    executor: &Executor<'_>,
) -> Result<()> {
    let job = Job { stage: "covariances", tasks: (cost / TASK_COST).ceil() as usize, cost };
    let level = executor.level();
    let mut so_far: Option<Moments> = None;
    let run = |task| dispatch!(level, |zero| run(zero, samples, task));
    executor.fold(job, tasks(samples, items), run, |part| {
        let Some((moments, out)) = part else { return };
        match &mut so_far {
            Some(so_far) => so_far.merge(&moments),
            None => so_far = Some(moments),
        }
        if let Some((out, whole)) = out.and_then(|out| Some((out, so_far.take()?))) {
            samples.write(&whole, out);
        }
    })
}

fn tasks<'a, I: Copy + Send, S: Samples<I>>(
    samples: &S,
    items: impl Iterator<Item = (I, &'a mut [f64])>,
) -> impl Iterator<Item = Task<'a, I>> {
    let (mut items, mut slab) = (items.peekable(), 0);
    std::iter::from_fn(move || {
        let item = items.peek()?.0;
        if samples.slabs(item) > 1 {
            let this = slab;
            slab = (slab + 1) % samples.slabs(item);
            return Some(Task::Slab(item, this, items.next_if(|_| slab == 0).map(|(_, out)| out)));
        }
        let (mut batch, mut cost) = (Vec::new(), 0.0);
        while let Some(next) = items.next_if(|next| cost < TASK_COST && samples.slabs(next.0) == 1)
        {
            cost += samples.cost(next.0);
            batch.push(next);
        }
        Some(Task::Whole(batch))
    })
}

/// A slab's moments, with its item's output if it is the last.
type Part<'a> = (Moments, Option<&'a mut [f64]>);

fn run<'a, V: Lanes, I: Copy + Send, S: Samples<I>>(
    zero: V,
    samples: &S,
    task: Task<'a, I>,
) -> Result<Option<Part<'a>>> {
    let mut accumulator = Accumulator::new(zero, samples.channels())?;
    let mut scratch = S::Scratch::default();
    match task {
        Task::Slab(item, slab, out) => {
            samples.feed(item, slab, &mut scratch, &mut accumulator)?;
            Ok(Some((accumulator.moments, out)))
        }
        Task::Whole(batch) => {
            for (item, out) in batch {
                samples.feed(item, 0, &mut scratch, &mut accumulator)?;
                samples.write(&accumulator.moments, out);
                accumulator.reset();
            }
            Ok(None)
        }
    }
}

/// Each variance of some `d` x `d` matrices, with its matrix and channel.
pub(super) fn variances(matrices: &[f64], d: usize) -> impl Iterator<Item = (usize, usize, f64)> {
    let each = matrices.chunks_exact(d * d).enumerate();
    each.flat_map(move |(index, matrix)| (0..d).map(move |c| (index, c, matrix[c * d + c])))
}
