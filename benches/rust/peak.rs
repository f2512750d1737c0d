//! Prints one core's peak rate of multiply-adds, in GFLOP/s.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

/// Independent sums: enough for two pipes with a latency of six cycles.
const SUMS: usize = 12;
const STEPS: usize = 200_000;

/// Returns the operations done.
#[inline(always)]
fn multiply_add<S: Simd>(simd: S) -> usize {
    let factor = S::f64s::splat(simd, black_box(0.5));
    let mut sums = black_box([factor; SUMS]);
    for _ in 0..STEPS {
        for k in 0..SUMS {
            sums[k] = sums[k].mul_add(factor, factor);
        }
    }
    let total = sums.into_iter().fold(factor, |total, sum| total + sum);
    black_box(total);
    2 * S::f64s::LEN * SUMS * STEPS
}

fn main() {
    let rate = |_| {
        let start = Instant::now();
        let operations = dispatch!(Level::new(), simd => multiply_add(simd));
        operations as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    println!("{:.1}", (0..5000).map(rate).fold(0.0, f64::max));
}
