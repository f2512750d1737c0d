use std::f64::consts::PI;

use spdiv::{BandPass, Error, Estimator, Executor, Features, Image, Region, Signals};

use crate::support::*;

/// The covariance of a matrix's rows.
fn covariance(mut samples: Matrix) -> Matrix {
    let mean = samples.column_mean();
    samples.column_iter_mut().for_each(|mut sample| sample -= &mean);
    &samples * samples.transpose() / (samples.ncols() - 1) as f64
}

#[test]
fn covariances_match_the_definition() {
    for (d, samples) in
        (1..=10).flat_map(|d| [2, 9, 512, 1029].map(|t| (d, t))).chain([(4, 40_000)])
    {
        let signals: Vec<f64> = noise(0).take(2 * d * samples).map(|value| value + 50.0).collect();
        let each =
            signals.chunks(d * samples).map(|signal| Matrix::from_row_slice(d, samples, signal));
        let expected = flat(&each.map(covariance).collect::<Vec<_>>());
        for executor in every_level() {
            let mut out = vec![f64::NAN; 2 * d * d];
            spdiv::covariances(&signals[..], d, samples, &mut out, &executor).unwrap();
            assert_matrices_close(&out, &expected, d, 1e-12, &(executor.level(), d, samples));
        }
    }
}

fn estimate(signals: Signals<'_>, estimator: Estimator, d: usize, executor: &Executor) -> Matrix {
    let mut out = Matrix::zeros(d, d);
    spdiv::estimate_covariances(signals, estimator, out.as_mut_slice(), executor).unwrap();
    out
}

#[test]
fn estimators_match_their_definitions() {
    for (d, n, executor) in [(2, 9), (9, 70), (13, 1029)]
        .into_iter()
        .flat_map(|(d, n)| every_level().map(move |executor| (d, n, executor)))
    {
        let mixing = Matrix::from_iterator(d, d, noise(1).take(d * d));
        let mut x = mixing * Matrix::from_iterator(d, n, noise(2).take(d * n).map(|v| v.powi(3)));
        let values = x.transpose().add_scalar(5.0);
        let signals = Signals::real(values.as_slice(), d, n).unwrap();
        let mean = x.column_mean();
        x.column_iter_mut().for_each(|mut sample| sample -= &mean);

        let (n, s) = (n as f64, &x * x.transpose() / n as f64);
        let target = Matrix::identity(d, d) * s.trace() / d as f64;
        let distance = (&s - &target).norm_squared();
        let shrunk = |rho: f64| &s + (&target - &s) * rho.min(1.0);
        let oas = (s.norm_squared() + s.trace().powi(2)) / (n + 1.0);
        let errors = x.column_iter().map(|x| (x * x.transpose() - &s).norm_squared() / (n * n));
        let tyler = estimate(signals, Estimator::Tyler, d, &executor);
        let inverse = tyler.clone().try_inverse().unwrap();
        let terms = x.column_iter().map(|x| x * x.transpose() / x.dot(&(&inverse * x)));
        for (estimator, expected, tolerance) in [
            (Estimator::Sample, s.clone(), 1e-12),
            (Estimator::Oas, shrunk(oas / distance), 1e-12),
            (Estimator::LedoitWolf, shrunk(errors.sum::<f64>() / distance), 1e-12),
            (Estimator::Tyler, terms.sum::<Matrix>() * d as f64 / n, 1e-8),
        ] {
            let error = (estimate(signals, estimator, d, &executor) - &expected).norm();
            assert!(error < tolerance * expected.norm(), "{estimator:?} {:?}", executor.level());
        }
    }
}

#[test]
fn a_single_precision_reference_leaves_a_singular_matrix() {
    let (d, n) = (11, 600);
    for (parts, executor) in [1, 2].into_iter().flat_map(|p| every_level().map(move |e| (p, e))) {
        let mut values: Vec<f32> = noise(0).take(d * n * parts).map(|v| v as f32 + 9.0).collect();
        let is_valid = |values: &[f32]| {
            let mut out = vec![0.0; d * d * parts];
            let new = if parts == 1 { Signals::real } else { Signals::complex };
            let signals = new(values, d, n).unwrap();
            spdiv::estimate_covariances(signals, Estimator::Sample, &mut out, &executor).unwrap();
            let new = if parts == 1 { spdiv::Stack::real } else { spdiv::Stack::complex };
            spdiv::SpdSet::new(new(&out[..], d).unwrap(), &executor).is_ok()
        };
        assert!(is_valid(&values));
        for t in 0..n * parts {
            let mean = values[t..].iter().step_by(n * parts).sum::<f32>() / d as f32;
            values[t..].iter_mut().step_by(n * parts).for_each(|value| *value -= mean);
        }
        assert!(!is_valid(&values), "{parts} {:?}", executor.level());
    }
}

/// One pixel's features, straight from their formulas.
fn features_at(features: Features, image: &Image, y: usize, x: usize) -> Vec<f64> {
    let at = |dy: isize, dx: isize, colour: usize| {
        let y = y.saturating_add_signed(dy).min(image.height - 1);
        let x = x.saturating_add_signed(dx).min(image.width - 1);
        image.pixels[(y * image.width + x) * features.depth() + colour]
    };
    let derivative = |(kind, c)| match kind {
        0 => at(0, 0, c),
        1 => (at(0, 1, c) - at(0, -1, c)).abs() / 2.0,
        2 => (at(1, 0, c) - at(-1, 0, c)).abs() / 2.0,
        3 => (at(0, 1, c) - 2.0 * at(0, 0, c) + at(0, -1, c)).abs(),
        _ => (at(1, 0, c) - 2.0 * at(0, 0, c) + at(-1, 0, c)).abs(),
    };
    let gabor = |filter: usize| {
        let (k, angle) =
            (f64::exp2((1.0 - (filter / 8) as f64) / 2.0), PI * (filter % 8) as f64 / 8.0);
        let (sigma, mut re, mut im) = (2.0 * PI / k, 0.0, 0.0);
        for (index, pixel) in image.pixels.iter().enumerate() {
            let (a, b) =
                (x as f64 - (index % image.width) as f64, y as f64 - (index / image.width) as f64);
            if a.abs().max(b.abs()) <= (3.0 * sigma).ceil() {
                let weight =
                    pixel * (-(a * a + b * b) / (2.0 * sigma * sigma)).exp() / (sigma * sigma);
                let (sine, cosine) = (k * (a * angle.cos() + b * angle.sin())).sin_cos();
                (re, im) = (re + weight * (cosine - (-2.0 * PI * PI).exp()), im + weight * sine);
            }
        }
        re.hypot(im)
    };
    let place = [x as f64, y as f64].into_iter();
    match features {
        Features::Texture => (0..5).map(|kind| derivative((kind, 0))).collect(),
        Features::Person => place.chain((0..15).map(|k| derivative((k / 3, k % 3)))).collect(),
        Features::Face => {
            [at(0, 0, 0)].into_iter().chain(place).chain((0..40).map(gabor)).collect()
        }
        Features::Planes(_) => image
            .pixels
            .chunks(image.height * image.width)
            .map(|p| p[y * image.width + x])
            .collect(),
        _ => panic!("{features:?} has no formula here"),
    }
}

#[test]
fn descriptors_match_their_formulas_summed_directly_or_by_running_sums() {
    let (height, width) = (19, 21);
    let window =
        |at: usize| Region { top: at / 6, left: at % 6, height: 14, width: 16 - at % 6 / 2 };
    let few = vec![
        Region { top: 0, left: 0, height, width },
        Region { top: 3, left: 17, height: 9, width: 3 },
    ];
    let many: Vec<_> = (0..36).cycle().take(400).map(window).collect();
    for features in [Features::Texture, Features::Person, Features::Face, Features::Planes(9)] {
        let d = features.size();
        // An offset that would cost plain running sums twelve digits.
        let offset = if features == Features::Planes(9) { 1e6 } else { 0.0 };
        let count = height * width * features.depth();
        let pixels: Vec<f64> = noise(0).take(count).map(|pixel| offset + pixel).collect();
        let image = Image { pixels: &pixels, height, width };
        let all: Vec<_> = (0..height * width)
            .map(|at| features_at(features, &image, at / width, at % width))
            .collect();
        let direct = |r: &Region| {
            let pixel = |p: usize| (r.top + p / r.width) * width + r.left + p % r.width;
            let mut expected =
                covariance(Matrix::from_fn(d, r.height * r.width, |c, p| all[pixel(p)][c]));
            expected.set_diagonal(&(expected.diagonal() * (1.0 + 1e-9)));
            expected
        };
        for (regions, executor) in
            [&few, &many].into_iter().flat_map(|r| every_level().map(move |e| (r, e)))
        {
            let mut out = vec![f64::NAN; regions.len() * d * d];
            spdiv::describe(&[image], features, Some(regions), &mut out, &executor).unwrap();
            for (found, region) in out.chunks(d * d).zip(regions).take(40) {
                let (found, expected) = (Matrix::from_column_slice(d, d, found), direct(region));
                let scale = Matrix::from_diagonal(&expected.diagonal().map(|v| v.sqrt().recip()));
                let error = (&scale * (found - expected) * &scale).amax();
                assert!(
                    error < 1e-11,
                    "{error} for {features:?}, {region:?}, {:?}",
                    executor.level()
                );
            }
        }
    }
}

#[test]
fn a_flat_patch_in_a_busy_image_gets_the_floor_alone() {
    let pixel = |(at, value): (usize, f64)| if at % 64 > 30 { 0.3 } else { 1e6 * value };
    let pixels: Vec<f64> = noise(0).take(64 * 64).enumerate().map(pixel).collect();
    let regions: Vec<_> = (0..40 * 40)
        .map(|at| Region { top: at / 40, left: at % 40, height: 24, width: 24 })
        .collect();
    for executor in every_level() {
        let (image, mut out) =
            (Image { pixels: &pixels, height: 64, width: 64 }, vec![0.0; 1600 * 25]);
        spdiv::describe(&[image], Features::Texture, Some(&regions), &mut out, &executor).unwrap();
        for (found, _) in out.chunks(25).zip(&regions).filter(|(_, region)| region.left > 31) {
            assert_eq!(found, (Matrix::identity(5, 5) * 1e-12).as_slice());
        }
    }
}

#[test]
fn a_region_must_lie_inside_the_image() {
    let image = Image { pixels: &[0.0; 12], height: 3, width: 4 };
    for (top, height, width) in [(2, 2, 2), (usize::MAX, 2, 2), (0, 1, 1), (0, 0, 4)] {
        let regions = [Region { top, left: 0, height, width }];
        let found = spdiv::describe(
            &[image],
            Features::Texture,
            Some(&regions),
            &mut [0.0; 25],
            &Executor::default(),
        );
        assert!(matches!(found, Err(Error::Argument(_))));
    }
}

/// One pass by the difference equations, from the state that a constant input leaves.
fn filter_pass(filter: &BandPass, row: &[f64]) -> Vec<f64> {
    let mut x: Vec<f64> = row.iter().map(|value| filter.gain * (value - row[0])).collect();
    for [a1, a2] in filter.denominators {
        let mut y = vec![0.0; 2];
        for t in 0..x.len() {
            let earlier = if t < 2 { 0.0 } else { x[t - 2] };
            y.push(x[t] - earlier - a1 * y[t + 1] - a2 * y[t]);
        }
        x = y.split_off(2);
    }
    x.reverse();
    x
}

#[test]
fn filters_match_their_difference_equations() {
    let denominators = [[-1.2, 0.6], [-1.5, 0.7], [-1.1, 0.85], [-1.8, 0.95]];
    for (d, samples, padding) in [(1, 2, 1), (3, 61, 27), (11, 130, 129), (2, 4500, 2100)] {
        let filters = [false, true].map(|odd| BandPass { gain: 0.003, denominators, padding, odd });
        let values: Vec<f64> = noise(0).take(2 * d * samples).map(|value| value + 3.0).collect();
        let mut expected = Vec::new();
        for (signal, filter) in values.chunks(d * samples).flat_map(|s| filters.map(|f| (s, f))) {
            for row in signal.chunks(samples) {
                let image = |at: usize, end: usize| {
                    if filter.odd { 2.0 * row[end] - row[at] } else { row[at] }
                };
                let before = (1..=padding).rev().map(|k| image(k, 0));
                let after = (1..=padding).map(|k| image(samples - 1 - k, samples - 1));
                let extended: Vec<f64> = before.chain(row.iter().copied()).chain(after).collect();
                let twice = filter_pass(&filter, &filter_pass(&filter, &extended));
                expected.extend_from_slice(&twice[padding..][..samples]);
            }
        }
        for executor in every_level() {
            let (signals, mut out) =
                (Signals::real(&values[..], d, samples).unwrap(), vec![f64::NAN; expected.len()]);
            spdiv::band_pass(signals, &filters, &mut out, &executor).unwrap();
            let close = out.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-12);
            assert!(close, "{:?}, {d} x {samples}", executor.level());
        }
    }
}

#[test]
fn spatial_filters_are_matrix_products() {
    for (k, d, samples) in [(1, 1, 1), (3, 5, 7), (4, 2, 16), (9, 11, 531)] {
        let weights: Vec<f64> = noise(1).take(k * d).collect();
        let values: Vec<f64> = noise(2).take(d * samples).collect();
        let expected = Matrix::from_column_slice(samples, d, &values)
            * Matrix::from_column_slice(d, k, &weights);
        for executor in every_level() {
            let (signals, mut out) =
                (Signals::real(&values[..], d, samples).unwrap(), Matrix::zeros(samples, k));
            spdiv::spatial_filter(signals, &weights, out.as_mut_slice(), &executor).unwrap();
            assert!((out - &expected).amax() < 1e-13, "{:?}, {k} x {d}", executor.level());
        }
    }
}

/// The Python tests check the values against NumPy's.
#[test]
fn octaves_and_summaries_are_the_same_with_every_instruction_set() {
    let pixels: Vec<f64> = noise(3).take(41 * 75 * 3).collect();
    let found = every_level().map(|executor| {
        let (images, mut out) =
            ([Image { pixels: &pixels, height: 41, width: 75 }], vec![0.0; 43 * 43]);
        spdiv::describe(&images, Features::Octaves, None, &mut out, &executor).unwrap();
        out.extend(spdiv::summarise(&pixels, [41, 75, 3], 1.0, [35, 50], &executor).unwrap());
        out
    });
    for pair in found.collect::<Vec<_>>().windows(2) {
        assert!(pair[0].iter().zip(&pair[1]).all(|(a, b)| (a - b).abs() < 1e-10));
    }
}

#[test]
fn a_summary_refuses_what_is_no_picture() {
    for (pixels, shape, size) in [
        (&[0.5; 6][..], [2, 2, 1], [16, 16]),
        (&[0.5; 8], [2, 2, 2], [16, 16]),
        (&[], [0, 2, 1], [16, 16]),
        (&[0.5; 4], [2, 2, 1], [15, 16]),
        (&[0.5, 0.5, f64::NAN, 0.5], [2, 2, 1], [16, 16]),
    ] {
        let result = spdiv::summarise(pixels, shape, 1.0, size, &Executor::serial());
        assert!(matches!(result, Err(Error::Argument(_))));
    }
}
