"""The comparators as classifiers, on the inputs that people really bring."""

import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import spdiv
import tasks
from oracle import cov
from sklearn_adapter import check_all
from spdiv._core.parallel import slices
from spdiv.baselines import RLPP, LogEuclideanSRC, TensorSparseCoding, _tensor_coding

CLASSIFIERS = [RLPP, LogEuclideanSRC, TensorSparseCoding]
every_classifier = pytest.mark.parametrize("make", CLASSIFIERS)


SIGNALS = np.random.default_rng(0).normal(size=(36, 4, 200))
Y = np.arange(36) % 3
SIGNALS[np.arange(36), Y] *= 2
C = cov(SIGNALS)


def scores(make, X, **fit_options):
    return make().fit(X[:24], Y[:24], **fit_options).decision_function(X[24:])


def assert_same(actual, expected):
    # Tensor sparse coding stops near its central path, not on it.
    np.testing.assert_allclose(actual, expected, atol=2e-3)


@every_classifier
def test_scikit_learn_checks(make, monkeypatch):
    solve, solved = _tensor_coding.solve, {}

    def solve_once(B):
        """The checks pose the same few hundred convex problems over and over."""
        key = B.shape, hash(B.tobytes())
        if key not in solved:
            solved[key] = solve(B)
        return solved[key]

    monkeypatch.setattr(_tensor_coding, "solve", solve_once)
    reason = "a repeat of a held-out matrix stays in the training set, and changes the calibration"
    check_all(make(), {"check_sample_weight_equivalence_on_dense_data": reason})


@every_classifier
def test_labels_and_confident_probabilities(make):
    names = np.array(["b", "c", "a"])[Y]
    model = make().fit(C[:24], names[:24])
    probabilities = model.predict_proba(C[24:])
    assert model.predict(C[24:]).tolist() == names[24:].tolist()
    assert model.classes_[probabilities.argmax(axis=1)].tolist() == names[24:].tolist()
    assert probabilities.max(axis=1).mean() > 0.85
    assert model.predict(C[30]).shape == (1,)
    assert model.predict_proba(C[:0]).shape == (0, 3)


@every_classifier
def test_random_labels_give_doubtful_probabilities(make):
    y = np.random.default_rng(0).integers(2, size=30)
    assert make().fit(C[:30], y).predict_proba(C[30:]).max(axis=1).mean() < 0.75


@every_classifier
@pytest.mark.parametrize(
    "units", [1e-13, 1e-145, 1e145, [1e-5, 1e-5, 1e-13, 1e-13], [1e-100, 1e100, 1, 1e-13]]
)
def test_units_do_not_matter(make, units):
    D = np.ones(4) * units
    assert_same(scores(make, C * np.outer(D, D)), scores(make, C))


@pytest.mark.parametrize("make", [RLPP, TensorSparseCoding])
@pytest.mark.parametrize("imaginary", [0, 1j])
def test_mixing_the_channels_does_not_matter(make, imaginary):
    real, other = np.random.default_rng(1).normal(size=(2, 4, 4))
    assert_same(scores(make, cov((real + imaginary * other) @ SIGNALS)), scores(make, C))


@every_classifier
def test_classes_that_differ_only_in_phase(make):
    x = SIGNALS[:, :2] / SIGNALS[:, :2].std(axis=2, keepdims=True) + 0j
    y = np.arange(36) % 2
    x[:, 1] += np.where(y, 1j, -1j)[:, None] * x[:, 0]
    model = make().fit(cov(x[:24]), y[:24])
    assert model.score(cov(x[24:]), y[24:]) == 1
    assert np.isfinite(model.decision_function(cov(x).real)).all()


@every_classifier
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_shared_null_space_is_dropped(make, dtype):
    X = cov(SIGNALS - SIGNALS.mean(axis=1, keepdims=True)).astype(dtype)
    model = make().fit(X[:24], Y[:24])
    assert model.rank_ == 3
    kept = X[:, model.channels_][:, :, model.channels_]
    assert_same(model.decision_function(X[24:]), scores(make, kept))


@every_classifier
def test_far_and_ill_conditioned_matrices_get_finite_scores(make):
    rotations = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 4, 4)))[0]
    thin = rotations * np.logspace(0, -10, 4) @ rotations.swapaxes(1, 2)
    far = [1e-300 * C[0], 1e300 * C[0], np.diag([1e-250, 1, 1e250, 1]), np.diag([1e-30, 1, 1, 1])]
    odd = np.concatenate([thin, far])
    for training in (C[:12], thin, odd[4:]):
        model = make().fit(training, Y[:12])
        assert np.isfinite(model.decision_function(np.concatenate([odd, C[:3]]))).all()


@every_classifier
@pytest.mark.parametrize(
    "rows", [[0, 1, 2], [0, 3, 6, 1, 4, 2], [0, 1, 2] * 8, [0, 0, 0, 0, 0, 0, 1, 2]], ids=str
)
def test_singletons_and_duplicates(make, rows):
    model = make().fit(C[rows], Y[rows])
    assert model.score(C[24:], Y[24:]) == 1
    assert np.isfinite(model.predict_proba(C[24:])).all()


@every_classifier
@pytest.mark.parametrize("y", [[0], [0, 0, 0], [0, 1, 0, 1]], ids=str)
@pytest.mark.parametrize("d", [1, 4])
def test_identical_matrices(make, y, d):
    model = make().fit([np.eye(d)] * len(y), y)
    np.testing.assert_allclose(model.predict_proba(C[:3, :d, :d]).sum(axis=1), 1)


@pytest.mark.parametrize("make", [RLPP, LogEuclideanSRC])
def test_classes_that_differ_only_in_scale(make):
    y = np.arange(12) % 2
    X = C[::3] * np.where(y, 4, 1)[:, None, None]
    assert make().fit(X[:6], y[:6]).score(X[6:], y[6:]) == 1


@every_classifier
def test_zero_weight_is_absence(make):
    X = C.copy()
    X[0] = np.nan
    weighted = scores(make, X, sample_weight=np.arange(24) > 0)
    np.testing.assert_array_equal(weighted, make().fit(C[1:24], Y[1:24]).decision_function(C[24:]))


@every_classifier
def test_a_bad_query_is_named(make):
    queries = np.tile(C, (400, 1, 1))
    queries[14000, 2] = queries[14000, :, 2] = 0
    with pytest.raises(spdiv.NotPositiveDefiniteError) as caught:
        make().fit(C, Y).predict(queries)
    assert caught.value.index == 14000


@every_classifier
def test_threads_and_blocks_do_not_change_the_result(make, monkeypatch):
    monkeypatch.setattr(slices, "__defaults__", (100,))
    one, three = (scores(lambda n=n: make(n_threads=n), C) for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    monkeypatch.undo()
    assert_same(one, scores(make, C))


@every_classifier
def test_a_model_survives_storage_and_its_input_being_overwritten(make, tmp_path):
    X = C.copy()
    model = make().fit(X, Y)
    expected = model.predict_proba(C)
    X[:] = np.eye(4)
    spdiv.save(model, tmp_path / "model.npz")
    for copy in (model, spdiv.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(C), expected)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (RLPP(n_neighbors=0), "n_neighbors"),
        (RLPP(width=np.inf), "width"),
        (RLPP(ridge=0), "ridge"),
        (LogEuclideanSRC(penalty=1), "penalty"),
        (LogEuclideanSRC(penalty="auto"), "penalty"),
        (TensorSparseCoding(penalty=np.nan), "penalty"),
    ],
)
def test_bad_parameters(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(C, Y)
    with pytest.raises(NotFittedError):
        model.predict(C)


@pytest.mark.parametrize(
    ("make", "floor"), [(RLPP, 0.89), (LogEuclideanSRC, 0.84), (TensorSparseCoding, 0.80)]
)
def test_real_textures(data, make, floor):
    splits = tasks.repeats(tasks.randen(data, "16c"), 5, count=3)
    accuracies, confidences = [], []
    for X, y, Q, truth in splits:
        probabilities = make().fit(X, y).predict_proba(Q[::4])
        accuracies.append(np.mean(probabilities.argmax(axis=1) == truth[::4]))
        confidences.append(probabilities.max(axis=1).mean())
    assert np.mean(confidences) == pytest.approx(np.mean(accuracies), abs=0.12)
    assert np.mean(accuracies) > floor


def test_tensor_coding_with_many_atoms():
    X = spdiv.covariances(np.random.default_rng(0).normal(size=(1500, 5, 10)))
    model = TensorSparseCoding().fit(X, np.arange(1500) % 20)
    assert model.predict(X[:5]).tolist() == [0, 1, 2, 3, 4]
