use std::cell::Cell;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;

use spdiv::{Error, Executor, Metric, Progress, Threads};

use crate::support::*;

#[test]
fn the_thread_count_changes_no_bit() {
    let x = matrices(700, 9, 0);
    let labels: Vec<usize> = (0..700).map(|i| i % 3).collect();
    let patterns = |threads| {
        let executor = Executor::new(Threads::exactly(NonZeroUsize::new(threads).unwrap()));
        let (set, mut out) = (prepare(&x, Metric::Stein, &executor), vec![0.0; 2100]);
        spdiv::class_divergences(None, &set, &labels, 3, &mut out, &executor).unwrap();
        out
    };
    assert_eq!(patterns(1), patterns(2));
    assert_eq!(patterns(1), patterns(9));
}

#[test]
fn an_observer_cancels_a_call_that_would_take_minutes() {
    let n = 100_000;
    let set = prepare(&matrices(n, 6, 0), Metric::Riemann, &Executor::default());
    let seen = Cell::new(None);
    let observer = |progress: Progress| {
        seen.set(Some(progress));
        ControlFlow::Break(())
    };
    let executor = Executor::default().with_observer(&observer);
    let found = spdiv::class_divergences(None, &set, &vec![0; n], 1, &mut vec![0.0; n], &executor);
    assert_eq!(found, Err(Error::Cancelled));
    assert!(
        seen.get().is_some_and(|progress| progress.stage == "divergences" && progress.done < 1.0)
    );
}
