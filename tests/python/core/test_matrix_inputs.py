"""What people really pass, at every function that takes matrices."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import oracle
import spdiv
from oracle import AFFINE, METRICS, cov, random_stack, signals
from spdiv import NotPositiveDefiniteError

C, y = cov(signals()), np.arange(40) % 2

# Each puts the stack under test where an argument of the given name goes.
ENTRIES = {
    "stein A": lambda X, good: spdiv.stein(X, good[0]),
    "distance B": lambda X, good: spdiv.distance(good, X, "riemann"),
    "pairwise X": lambda X, good: spdiv.pairwise(X),
    "pairwise Y": lambda X, good: spdiv.pairwise(good, X, "kullback"),
    "kernel X": lambda X, good: spdiv.kernel(X, good),
    "class_divergences X": lambda X, good: spdiv.class_divergences(X, y),
    "class_divergences queries": lambda X, good: spdiv.class_divergences(good, y, X),
    "kneighbors queries": lambda X, good: spdiv.kneighbors(X, good, 3, "thompson")[0],
    "kneighbors references": lambda X, good: spdiv.kneighbors(good, X, 3)[0],
    "mean X": lambda X, good: spdiv.pairwise(spdiv.mean(X), good),
}
every_entry = pytest.mark.parametrize("entry", ENTRIES)


def spoiled(change):
    X = C.copy()
    X[[3, 17]] = change(X[3].copy())
    return X


def with_entry(at, value):
    def change(matrix):
        matrix[at] = value
        return matrix

    return change


def flat(value):
    x = signals()
    x[3, 2] = value
    return spdiv.covariances(x)


FAULTS = {
    "NaN": (spoiled(with_entry((1, 4), np.nan)), r"NaN or infinite entry at \[1, 4\]"),
    "inf": (spoiled(with_entry((2, 2), np.inf)), r"NaN or infinite entry at \[2, 2\]"),
    "-inf twice": (spoiled(with_entry(([0, 1], [1, 0]), -np.inf)), "NaN or infinite"),
    "asymmetric": (spoiled(with_entry((5, 1), 0.5)), r"not symmetric.*\[5, 1\]"),
    "lower only": (spoiled(np.tril), "not symmetric"),
    "upper only": (spoiled(np.triu), "not symmetric"),
    "not Hermitian": (C + 0.01j * (np.arange(40) == 3)[:, None, None], "Hermitian"),
    "negative": (spoiled(np.negative), "channel 0 has a negative variance"),
    "indefinite": (spoiled(lambda _: 1.5 * np.eye(8) - 0.5), "indefinite"),
    "twice indefinite": (spoiled(lambda _: np.kron(np.eye(4), [[1, 2], [2, 1]])), "indefinite"),
    "huge correlation": (spoiled(with_entry(([0, 1], [1, 0]), 1e300)), "indefinite"),
    "zero": (spoiled(np.zeros_like), "rank 0 of 8"),
    "few samples": (spoiled(lambda _: cov(signals()[0, :, :5])), "rank 5 of 8.*Shrinkage"),
    "zero channel": (flat(0), "channel 2 is flat.*rank 7 of 8.*Shrinkage"),
    "constant channel": (flat(1.98), "channel 2 is flat.*rank 7 of 8.*Shrinkage"),
}


@every_entry
@pytest.mark.parametrize("fault", FAULTS)
def test_a_refusal_names_the_matrix_and_the_cause(entry, fault):
    X, cause = FAULTS[fault]
    name = entry.split()[1]
    with pytest.raises(NotPositiveDefiniteError, match=f"matrix 3 of {name} .*{cause}") as caught:
        ENTRIES[entry](X, C)
    assert caught.value.index == 3
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128, np.complex64])
@pytest.mark.parametrize("d", [2, 8, 64])
def test_every_average_referenced_matrix_is_refused(dtype, d):
    parts = np.random.default_rng(d).normal(size=(2, 40, d, 500))
    x = (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)
    for matrix in cov(x - x.mean(1, keepdims=True)):
        with pytest.raises(NotPositiveDefiniteError, match=f"of B .*rank {d - 1} of {d}.*drop"):
            spdiv.stein(np.eye(d), matrix)


def test_the_first_bad_matrix_is_named_whatever_the_threads():
    X = np.tile(C, (500, 1, 1))
    X[12_345:] = 0
    for n_threads in [1, 4]:
        with pytest.raises(NotPositiveDefiniteError, match="matrix 12345 "):
            spdiv.pairwise(C, X, n_threads=n_threads)


def test_a_position_in_several_axes():
    with pytest.raises(NotPositiveDefiniteError) as caught:
        spdiv.stein(FAULTS["NaN"][0].reshape(20, 2, 8, 8), C[0])
    assert caught.value.index == (1, 1)


UNITS = [np.repeat([1e-5, 1e-13], 4), np.repeat([1e-13, 1e-5], 4), np.tile([1e-5, 1e-13], 4)]


@every_entry
@pytest.mark.parametrize("scale", [1e-26, 1e-290, 1e290, *(np.outer(u, u) for u in UNITS)])
def test_units_do_not_matter(entry, scale):
    assert_allclose(ENTRIES[entry](C * scale, C * scale), ENTRIES[entry](C, C), rtol=1e-8)


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "list of arrays": list,
    "Fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "strided": lambda X: np.repeat(X, 2, axis=2)[..., ::2],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "masked": np.ma.masked_array,
    "object": lambda X: X.astype(object),
}
WHOLE = np.round(C * 100)


@every_entry
def test_dtypes_and_layouts_give_the_clean_result(entry, tmp_path):
    np.save(tmp_path / "X.npy", WHOLE)
    forms = [form(WHOLE) for form in FORMS.values()] + [np.load(tmp_path / "X.npy", mmap_mode="r")]
    forms += [WHOLE.astype(kind) for kind in ["i2", "i8", "f2", "f4", np.longdouble]]
    before, expected = WHOLE.copy(), ENTRIES[entry](WHOLE, C)
    for X in forms:
        assert_array_equal(ENTRIES[entry](X, C), expected)
    assert_array_equal(WHOLE, before)


@every_entry
def test_asymmetry_from_rounding_is_accepted(entry):
    mixing = np.random.default_rng(1).normal(size=(8, 8)).astype("f")
    X = mixing @ C.astype("f") @ mixing.T
    assert (X.swapaxes(1, 2) != X).any()
    expected = ENTRIES[entry]((X.astype(float) + X.swapaxes(1, 2)) / 2, C)
    for rounded in [X, X.astype(float)]:
        assert_allclose(ENTRIES[entry](rounded, C), expected, rtol=1e-9)


@pytest.mark.parametrize("metric", METRICS)
def test_real_and_complex_matrices_mix(metric):
    X, Y = random_stack(5, 4), random_stack(6, 4, complex_=True)
    assert_allclose(spdiv.pairwise(X, Y, metric), oracle.pairwise(X, Y, metric), rtol=1e-10)
    assert_allclose(spdiv.pairwise(Y, X, metric), oracle.pairwise(Y, X, metric), rtol=1e-10)


@every_entry
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.moveaxis(C, 0, -1), r"\(8, 8, 40\).*MATLAB.*moveaxis"),
        (signals(), r"\(40, 8, 200\).*covariances"),
        (C[:, :7, :7], r"7, 7\).*8, 8\)|8, 8\).*7, 7\)"),
        (C[0, 0], r"\(8,\)"),
        ({}, "numbers"),
        ([C[0], C[0, :3, :3]], "one shape"),
        (C.astype(str), "numbers"),
        (np.ma.masked_greater(C, 1), "masked"),
        (np.broadcast_to(1.0, (40, 2049, 2049)), "limit of 2048"),
    ],
)
def test_a_wrong_shape_names_itself_and_the_mend(entry, X, message):
    if "7, 7" in message and entry in ["pairwise X", "class_divergences X"]:
        assert len(ENTRIES[entry](X, C)) == 40  # These have no second stack to disagree with.
        return
    with pytest.raises(ValueError, match=message):
        ENTRIES[entry](X, C)


@pytest.mark.parametrize("empty", [C[:0], []])
@pytest.mark.parametrize("metric", METRICS)
def test_an_empty_stack_gives_an_empty_result(empty, metric):
    assert spdiv.pairwise(empty, metric=metric).shape == (0, 0)
    assert spdiv.pairwise(empty, C, metric).shape == (0, 40)
    assert spdiv.pairwise(C, empty, metric).shape == (40, 0)
    assert spdiv.distance(empty, C[0], metric).shape == (0,)
    assert spdiv.kneighbors(empty, C, 2, metric)[1].shape == (0, 2)
    assert spdiv.kernel(empty, C).shape == (0, 40)
    assert spdiv.class_divergences(C, y, empty).shape == (0, 2)
    assert spdiv.class_divergences(empty, []).shape == (0, 0)
    with pytest.raises(ValueError, match="no mean of no matrices"):
        spdiv.mean(empty)


@pytest.mark.parametrize("metric", ["cosine", None, len])
def test_an_unknown_metric_lists_the_known(metric):
    with pytest.raises(ValueError, match=r"unknown metric.*thompson"):
        spdiv.distance(C[0], C[1], metric)


def test_real_eeg_at_its_own_scale(data):
    X = np.load(data / "eeg/erp_covariances.npz")["X"][:30].astype(float)
    for metric in METRICS:
        unit = spdiv.pairwise(X * 1e27, metric=metric) / 1e27 ** oracle.DEGREES.get(metric, 0)
        assert_allclose(spdiv.pairwise(X, metric=metric), unit, rtol=1e-9)


@settings(max_examples=200)
@given(
    st.integers(1, 9),
    st.integers(1, 12),
    st.sampled_from(["f4", "f8", "c8", "c16"]),
    st.sampled_from(sorted(FORMS)),
    st.sampled_from(METRICS),
    st.floats(0, 1),
    st.integers(0, 2**32),
)
def test_any_valid_input_gives_the_oracles_value(n, d, dtype, form, metric, reach, seed):
    X = random_stack(n + 1, d, seed, complex_=dtype[0] == "c").astype(dtype)
    exponents = np.random.default_rng(seed).uniform(-1, 1, d if metric in AFFINE else 1)
    units = 2.0 ** np.round(exponents * reach * (np.finfo(dtype).maxexp / 2 - 20))
    scaled = (X * units[:, None] * units).astype(dtype)
    wide = X.astype(np.promote_types(dtype, float))
    wide = (wide + oracle.adjoint(wide)) / 2
    found = spdiv.pairwise(FORMS[form](scaled[:1]), FORMS[form](scaled[1:]), metric)
    found /= units[0] ** (2 * oracle.DEGREES.get(metric, 0))
    assert_allclose(found, oracle.pairwise(wide[:1], wide[1:], metric), rtol=1e-8)


@settings(max_examples=300)
@given(st.data(), st.integers(1, 4), st.sampled_from(METRICS))
def test_any_floats_give_a_finite_value_or_a_clear_error(data, d, metric):
    def matrix():
        sizes = np.sqrt([data.draw(st.floats(0)) for _ in range(d)])
        correlation = data.draw(st.floats(-1, 1) | st.floats())
        with np.errstate(all="ignore"):
            return np.where(np.eye(d), 1, correlation) * sizes * sizes[:, None]

    X = np.array([matrix(), matrix()])
    calls = [lambda: spdiv.pairwise(X, metric=metric)]
    if metric in oracle.MEANS:
        calls.append(lambda: np.linalg.cholesky(spdiv.mean(X, metric)).diagonal())
    for call in calls:
        try:
            values = call()
        except ValueError as error:
            clear = ["matrix 0", "matrix 1", "beyond the range", "did not converge"]
            if not any(words in str(error) for words in clear):
                raise
        else:
            assert np.isfinite(values).all()
            assert (values >= 0).all()
