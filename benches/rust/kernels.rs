//! Times every workload: `cargo bench`.

mod workloads;

use std::time::Duration;

use criterion::{Criterion, Throughput};

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .sample_size(30)
        .configure_from_args();
    for workload in workloads::all() {
        let (mut group, mut run) = (criterion.benchmark_group(workload.group), None);
        group.throughput(Throughput::Elements(workload.items as u64));
        group.bench_function(&workload.name, |bencher| {
            bencher.iter(run.get_or_insert_with(&workload.build));
        });
    }
    criterion.final_summary();
}
