use spdiv::{Cause, Error, MAX_SIZE, SpdSet, Stack};

use crate::support::*;

#[test]
fn a_bad_matrix_is_found_in_any_lane() {
    type Spoil = fn(&mut Matrix);
    let faults: [(Spoil, Cause); 6] = [
        (|m| m[(1, 3)] = f64::NAN, Cause::NotFinite(1, 3)),
        (|m| m[(4, 0)] += 1.0, Cause::Asymmetric(4, 0)),
        (|m| m[(2, 2)] = -1.0, Cause::NegativeVariance(2)),
        (|m| *m = Matrix::identity(5, 5).add_scalar(-0.4), Cause::Indefinite),
        (|m| *m = m.columns(0, 3) * m.rows(0, 3), Cause::Singular { rank: 3, flat: None }),
        (
            |m| *m = m.clone().resize(4, 4, 0.0).resize(5, 5, 0.0),
            Cause::Singular { rank: 4, flat: Some(4) },
        ),
    ];
    for (spoil, cause) in faults {
        for (index, executor) in (0..11).flat_map(|index| every_level().map(move |e| (index, e))) {
            let mut stack = matrices(11, 5, 0);
            spoil(&mut stack[index]);
            // nalgebra stores columns first.
            stack[index].transpose_mut();
            let entries = flat(&stack);
            let stack = Stack::real(&entries[..], 5).unwrap();
            assert_eq!(spdiv::is_spd(stack, &executor), Ok((0..11).map(|k| k != index).collect()));
            let found = SpdSet::new(stack, &executor);
            assert_eq!(found.err(), Some(Error::Matrix { index, cause }));
        }
    }
}

#[test]
fn the_threshold_follows_the_precision() {
    let narrow = [1.0f32, 1.0, 1.0, 1.0 + 2.0 * f32::EPSILON];
    let wide = narrow.map(f64::from);
    for executor in every_level() {
        assert!(SpdSet::new(Stack::real(&narrow[..], 2).unwrap(), &executor).is_err());
        assert!(SpdSet::new(Stack::real(&wide[..], 2).unwrap(), &executor).is_ok());
    }
}

#[test]
fn sizes_are_checked() {
    let entries = &[1.0; 6][..];
    for d in [0, 2, MAX_SIZE + 1, usize::MAX] {
        assert!(matches!(Stack::real(entries, d), Err(Error::Argument(_))));
    }
    assert_eq!(Stack::complex(entries, 1).unwrap().len(), 3);
}
