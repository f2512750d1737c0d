//! The work that both the timed benchmarks and the instruction counts measure, on one thread.

use spdiv::{
    BandPass, Estimator, Executor, Features, Function, Geometry, Image, Metric, Prepared, Region,
    Signals, Stack,
};
use spdiv::{Chart, Motifs, Trials, View};

pub struct Workload {
    pub group: &'static str,
    pub name: String,
    /// The pairs, samples, pixels, regions or matrices in one run.
    pub items: usize,
    /// Builds the input, and returns the run.
    pub build: Box<dyn Fn() -> Box<dyn FnMut()>>,
}

fn workload<R: FnMut() + 'static>(
    group: &'static str,
    name: impl ToString,
    items: usize,
    build: impl Fn() -> R + 'static,
) -> Workload {
    Workload { group, name: name.to_string(), items, build: Box::new(move || Box::new(build())) }
}

fn noise(len: usize, seed: u64) -> Vec<f64> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1));
    let states = std::iter::successors(Some(seed), next).skip(2).take(len);
    states.map(|state| (state >> 11) as f64 / (1u64 << 53) as f64).collect()
}

fn matrices(n: usize, d: usize, seed: u64) -> Vec<f64> {
    let (signals, mut out) = (noise(n * d * (2 * d + 2), seed), vec![0.0; n * d * d]);
    spdiv::covariances(&signals[..], d, 2 * d + 2, &mut out, &Executor::serial()).unwrap();
    out
}

fn prepare(entries: &[f64], d: usize, metric: Metric) -> Prepared {
    Prepared::new(Stack::real(entries, d).unwrap(), metric, &Executor::serial()).unwrap()
}

fn pairs(group: &'static str, metric: Metric, n: usize, d: usize) -> Workload {
    workload(group, d, n * n, move || {
        let [x, y] = [1, 2].map(|seed| prepare(&matrices(n, d, seed), d, metric));
        let mut out = vec![0.0; n * n];
        move || spdiv::pairwise(Some(&x), &y, &mut out, &Executor::serial()).unwrap()
    })
}

fn class_sums(n: usize, d: usize) -> Workload {
    workload("class_sums", d, n * (n - 1) / 2, move || {
        let (x, mut out) = (prepare(&matrices(n, d, 1), d, Metric::Stein), vec![0.0; n * 10]);
        let labels: Vec<usize> = (0..n).map(|i| i % 10).collect();
        move || {
            spdiv::class_divergences(None, &x, &labels, 10, &mut out, &Executor::serial()).unwrap()
        }
    })
}

/// The five nearest of each matrix in its own set, with the building of the index.
fn nearest(metric: Metric, n: usize, d: usize) -> Workload {
    workload("nearest", format!("{}/{d}", metric.name()), n * n, move || {
        let x = prepare(&matrices(n, d, 1), d, metric);
        let (mut values, mut indices) = (vec![0.0; 5 * n], vec![0; 5 * n]);
        move || {
            spdiv::kneighbors(None, &x, 5, &mut values, &mut indices, &Executor::serial()).unwrap()
        }
    })
}

fn preparing(metric: Metric, n: usize, d: usize) -> Workload {
    workload("prepare", format!("{}/{d}", metric.name()), n, move || {
        let entries = matrices(n, d, 1);
        move || drop(std::hint::black_box(prepare(&entries, d, metric)))
    })
}

fn mean(metric: Metric, n: usize, d: usize) -> Workload {
    workload("mean", metric.name(), n, move || {
        let x = prepare(&matrices(n, d, 1), d, Metric::Stein);
        move || drop(spdiv::mean(x.set(), metric, None, 1e-10, &Executor::serial()).unwrap())
    })
}

fn function(name: &str, function: Function, n: usize, d: usize) -> Workload {
    workload("function", format!("{name}/{d}"), n, move || {
        let (entries, mut out) = (matrices(n, d, 1), vec![0.0; n * d * d]);
        move || {
            let stack = Stack::real(&entries[..], d).unwrap();
            spdiv::apply(function, stack, &mut out, &Executor::serial()).unwrap();
        }
    })
}

/// The affine-invariant mean, and then the vectors at it.
fn tangent_space(n: usize, d: usize) -> Workload {
    workload("tangent_space", d, n, move || {
        let (entries, mut out) = (matrices(n, d, 1), vec![0.0; n * d * (d + 1) / 2]);
        move || {
            let (x, executor) = (prepare(&entries, d, Metric::Stein), &Executor::serial());
            let mean = spdiv::mean(x.set(), Metric::Riemann, None, 1e-10, executor).unwrap();
            let [stack, at] = [&entries, &mean].map(|all| Stack::real(&all[..], d).unwrap());
            spdiv::tangent_vectors(Geometry::Riemann, stack, at, &mut out, executor).unwrap();
        }
    })
}

fn covariances(n: usize, d: usize, samples: usize) -> Workload {
    workload("covariances", format!("{d}x{samples}"), n * samples, move || {
        let (signals, mut out) = (noise(n * d * samples, 1), vec![0.0; n * d * d]);
        move || spdiv::covariances(&signals[..], d, samples, &mut out, &Executor::serial()).unwrap()
    })
}

fn estimates<T: Copy + 'static>(estimator: Estimator, precision: fn(f64) -> T, d: usize) -> Workload
where
    for<'a> &'a [T]: Into<spdiv::Floats<'a>>,
{
    let (n, samples, bits) = (512 / d, 500, 8 * size_of::<T>());
    workload("estimators", format!("{}/f{bits}/{d}", estimator.name()), n * samples, move || {
        let values: Vec<T> = noise(n * d * samples, 1).into_iter().map(precision).collect();
        let mut out = vec![0.0; n * d * d];
        move || {
            let signals = Signals::real(&values[..], d, samples).unwrap();
            spdiv::estimate_covariances(signals, estimator, &mut out, &Executor::serial()).unwrap()
        }
    })
}

/// Three bands, each padded by half the trial.
fn filters(n: usize, d: usize, samples: usize) -> Workload {
    workload("filters", format!("{d}x{samples}"), n * d * samples, move || {
        let denominators = [[-1.2, 0.6], [-1.5, 0.7], [-1.1, 0.85], [-1.8, 0.95]];
        let filters = [BandPass { gain: 0.003, denominators, padding: samples / 2, odd: false }; 3];
        let (values, mut out) = (noise(n * d * samples, 1), vec![0.0; 3 * n * d * samples]);
        move || {
            let signals = Signals::real(&values[..], d, samples).unwrap();
            spdiv::band_pass(signals, &filters, &mut out, &Executor::serial()).unwrap()
        }
    })
}

fn spatial_filters(n: usize, d: usize, samples: usize) -> Workload {
    workload("spatial_filters", format!("{d}x{samples}"), n * samples, move || {
        let (values, weights) = (noise(n * d * samples, 1), noise(8 * d, 2));
        let mut out = vec![0.0; n * 8 * samples];
        move || {
            let signals = Signals::real(&values[..], d, samples).unwrap();
            spdiv::spatial_filter(signals, &weights, &mut out, &Executor::serial()).unwrap()
        }
    })
}

/// A view of trials, from their samples to its tangent vectors.
fn trial_views(name: &str, d: usize, samples: usize) -> Workload {
    let (n, name) = (32, name.to_owned());
    workload("trial_views", format!("{name}/{d}x{samples}"), n * samples, move || {
        let (values, weights, name) =
            (noise(n * d * samples, 1), noise(6 * 24 * 9, 2), name.clone());
        let channels: Vec<_> = (0..6 * 24).map(|k| k % d).collect();
        let edges: Vec<_> = (0..=8).map(|k| f64::from(k) / 8.0).collect();
        move || {
            let dilations = &[1, 2, 4, 8, 20, 40];
            let view = match &name[..] {
                "bands" => View::Bands(&edges),
                "delays" => View::Delays(4, 1),
                "spectrogram" => View::Spectrogram(6, &edges),
                _ => View::Motifs(Motifs {
                    dilations,
                    channels: &channels,
                    weights: &weights,
                    floor: 0.01,
                }),
            };
            let ([count, k, _], executor) = (view.shape(d), Executor::serial());
            let signals = Signals::real(&values[..], d, samples).unwrap();
            let trials = Trials::new(signals, &vec![1.0; 3 * d], 1e30, &executor).unwrap();
            let (mut blocks, entries) = (vec![0.0; n * count * k * k], count * k * (k + 1) / 2);
            trials.view(view, &mut blocks, &executor).unwrap();
            let identity = (0..count * k * k).map(|at| f64::from(at % (k * k) % (k + 1) == 0));
            let (whiteners, ones) = (identity.collect::<Vec<_>>(), vec![1.0; entries]);
            let offsets = &ones[..count * k];
            let chart = Chart { offsets, whiteners: &whiteners, gains: &ones, guards: [0.0; 2] };
            let stack = Stack::real(&blocks[..], k).unwrap();
            chart.vectors(stack, &mut vec![0.0; n * entries], &executor).unwrap()
        }
    })
}

/// Square regions of `side` at every `step`, which count by pixel if they tile the image.
fn descriptors(
    features: Features,
    [height, width]: [usize; 2],
    side: usize,
    step: usize,
) -> Workload {
    let starts = move |len: usize| (0..=len - side).step_by(step);
    let place =
        move |top| starts(width).map(move |left| Region { top, left, height: side, width: side });
    let regions: Vec<Region> = starts(height).flat_map(place).collect();
    let (group, items) =
        if step == side { ("descriptors", height * width) } else { ("windows", regions.len()) };
    workload(group, format!("{features:?}/{side}").to_lowercase(), items, move || {
        let (pixels, regions) = (noise(height * width * features.depth(), 1), regions.clone());
        let mut out = vec![0.0; regions.len() * features.size().pow(2)];
        move || {
            let images = [Image { pixels: &pixels, height, width }];
            spdiv::describe(&images, features, Some(&regions), &mut out, &Executor::serial())
                .unwrap();
        }
    })
}

/// One colour picture of that side, as `ImageClassifier` sees it.
fn summary(side: usize) -> Workload {
    workload("summary", side.to_string(), 1, move || {
        let pixels: Vec<_> = noise(3 * side * side, 1).iter().map(|x| (x * 255.0) as u8).collect();
        move || {
            spdiv::summarise(&pixels, [side, side, 3], 255.0, [80; 2], &Executor::serial())
                .unwrap();
        }
    })
}

/// One pair, with its validation.
fn single(metric: Metric, d: usize) -> Workload {
    workload("single", format!("{}/{d}", metric.name()), 1, move || {
        let [x, y] = [1, 2].map(|seed| matrices(1, d, seed));
        move || {
            let [x, y] = [&x, &y].map(|entries| Stack::real(&entries[..], d).unwrap());
            spdiv::paired_stacks(x, y, metric, &mut [0.0], &Executor::serial()).unwrap();
        }
    })
}

/// Two stacks, matrix with matrix, with their validation.
fn paired(metric: Metric, n: usize, d: usize) -> Workload {
    workload("paired", format!("{}/{d}", metric.name()), n, move || {
        let ([x, y], mut out) = ([1, 2].map(|seed| matrices(n, d, seed)), vec![0.0; n]);
        move || {
            let [x, y] = [&x, &y].map(|entries| Stack::real(&entries[..], d).unwrap());
            spdiv::paired_stacks(x, y, metric, &mut out, &Executor::serial()).unwrap();
        }
    })
}

/// All pairs of `n` queries and `m` references, which `set` makes from a count and a seed.
fn rectangle(
    group: &'static str,
    name: impl ToString,
    [n, m]: [usize; 2],
    set: impl Fn(usize, u64) -> Prepared + 'static,
) -> Workload {
    workload(group, name, n * m, move || {
        let (x, y, mut out) = (set(n, 1), set(m, 2), vec![0.0; n * m]);
        move || spdiv::pairwise(Some(&x), &y, &mut out, &Executor::serial()).unwrap()
    })
}

fn few_references(n: usize, d: usize) -> Workload {
    rectangle("few", d, [n, 2], move |n, seed| prepare(&matrices(n, d, seed), d, Metric::Stein))
}

fn complex(n: usize, d: usize) -> Workload {
    rectangle("complex", d, [n, n], move |n, seed| {
        // A skew imaginary part, too small to spoil definiteness.
        let imaginary =
            |at: usize| 1e-3 / d as f64 * ((at / d % d) as f64 - (at % d) as f64).clamp(-1.0, 1.0);
        let real = matrices(n, d, seed).into_iter().enumerate();
        let entries: Vec<f64> = real.flat_map(|(at, re)| [re, imaginary(at)]).collect();
        let stack = Stack::complex(&entries[..], d).unwrap();
        Prepared::new(stack, Metric::Stein, &Executor::serial()).unwrap()
    })
}

/// Matrices that all differ from one in the sixth digit.
fn close(metric: Metric, n: usize, d: usize) -> Workload {
    rectangle("close", format!("{}/{d}", metric.name()), [n, n], move |n, seed| {
        let (centre, steps) = (matrices(1, d, 0), matrices(n, d, seed));
        let entries: Vec<f64> =
            steps.iter().zip(centre.iter().cycle()).map(|(step, x)| x + 1e-6 * step).collect();
        prepare(&entries, d, metric)
    })
}

/// Calls other than all pairs of unrelated real matrices.
fn shapes() -> Vec<Workload> {
    let mut all = Vec::new();
    for (n, d) in [(4096, 3), (1024, 8), (256, 22), (32, 64)] {
        all.extend([
            paired(Metric::Stein, n, d),
            paired(Metric::Riemann, n, d),
            few_references(n, d),
        ]);
    }
    all.extend([complex(256, 3), complex(64, 22), complex(16, 64)]);
    for metric in [Metric::Stein, Metric::Riemann, Metric::Kullback] {
        all.extend([close(metric, 64, 5), close(metric, 32, 22)]);
    }
    all
}

/// Sizes that are worked on one matrix at a time.
fn large() -> Vec<Workload> {
    vec![
        pairs("pairs", Metric::Stein, 8, 200),
        pairs("pairs", Metric::Stein, 2, 512),
        pairs("riemann", Metric::Riemann, 2, 200),
        pairs("kullback", Metric::Kullback, 32, 200),
        single(Metric::Stein, 64),
        single(Metric::Stein, 400),
        single(Metric::Riemann, 64),
        function("log", Function::Log, 1, 200),
        function("exp", Function::Exp, 1, 200),
        function("power", Function::Power(129.0), 1, 200),
    ]
}

pub fn all() -> Vec<Workload> {
    let sizes = [
        (512, 2),
        (512, 5),
        (256, 8),
        (256, 12),
        (128, 17),
        (128, 22),
        (64, 43),
        (64, 64),
        (16, 128),
    ];
    let mut all = Vec::from(sizes.map(|(n, d)| pairs("pairs", Metric::Stein, n, d)));
    let sizes = [(128, 3), (128, 4), (128, 5), (64, 8), (32, 22), (16, 64)];
    all.extend(sizes.map(|(n, d)| pairs("riemann", Metric::Riemann, n, d)));
    all.extend([
        pairs("logeuclid", Metric::LogEuclid, 256, 22),
        pairs("kullback", Metric::Kullback, 256, 22),
        class_sums(1024, 5),
        class_sums(256, 17),
        nearest(Metric::Stein, 256, 17),
        nearest(Metric::Stein, 8192, 3),
        nearest(Metric::Riemann, 1024, 5),
        nearest(Metric::Riemann, 256, 17),
        preparing(Metric::Stein, 4096, 5),
        preparing(Metric::Stein, 256, 43),
        preparing(Metric::LogEuclid, 64, 22),
        mean(Metric::Stein, 128, 22),
        mean(Metric::Riemann, 32, 22),
        pairs("euclid", Metric::Euclid, 256, 22),
        pairs("wasserstein", Metric::Wasserstein, 32, 22),
        function("log", Function::Log, 512, 8),
        function("log", Function::Log, 128, 22),
        function("log", Function::Log, 16, 64),
        function("exp", Function::Exp, 128, 22),
        tangent_space(512, 8),
        tangent_space(64, 22),
        tangent_space(45, 64),
        covariances(256, 8, 256),
        covariances(64, 22, 500),
        covariances(8, 64, 1000),
        estimates(Estimator::Sample, |x| x as f32, 8),
        estimates(Estimator::Sample, |x| x as f32, 64),
        estimates(Estimator::Oas, |x| x, 22),
        estimates(Estimator::LedoitWolf, |x| x, 22),
        estimates(Estimator::Tyler, |x| x, 22),
        filters(32, 8, 128),
        filters(8, 22, 500),
        filters(1, 8, 20_000),
        spatial_filters(64, 22, 500),
        descriptors(Features::Texture, [256, 256], 32, 32),
        descriptors(Features::Person, [64, 32], 32, 32),
        descriptors(Features::Face, [64, 64], 64, 64),
        descriptors(Features::Octaves, [128, 128], 32, 32),
        summary(200),
        descriptors(Features::Texture, [128, 128], 16, 1),
        descriptors(Features::Texture, [176, 176], 64, 1),
    ]);
    all.extend(["bands", "delays", "spectrogram", "motifs"].map(|name| trial_views(name, 8, 500)));
    all.extend(shapes());
    all.extend(large());
    all
}
