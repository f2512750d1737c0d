//! Runs the named workload once, for callgrind to count; with no name, lists them.

mod workloads;

/// Callgrind counts only what happens inside this function.
#[unsafe(no_mangle)]
#[inline(never)]
fn measured(run: &mut dyn FnMut()) {
    run();
    // Without this the call would be a jump, and callgrind would never see the function return.
    std::hint::black_box(run);
}

fn main() {
    let wanted = std::env::args().nth(1);
    for workload in workloads::all() {
        let name = format!("{}/{}", workload.group, workload.name);
        match &wanted {
            None => println!("{name}\t{}", workload.items),
            Some(wanted) if *wanted == name => measured(&mut (workload.build)()),
            Some(_) => {}
        }
    }
}
