"""What every estimator does with the matrices, labels and weights that people bring."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import spdiv
from estimator_cases import (
    every_classifier,
    every_model,
    labelled,
    one_dropped,
    output,
    sees_sensors,
    signals,
)
from oracle import cov

X, y = labelled(gain=1.5)
Q, _ = labelled(n=12, gain=1.5, seed=1)
MIXED = np.array([1e-5, 1e-13, 1e-5, 1e-13, 1e100, 1e-100])
MIXING = np.random.default_rng(2).normal(size=(6, 6))
PHASES = np.exp(1j * np.arange(6))
CHANGES = {
    "tiny": lambda C: C * 1e-290,
    "huge": lambda C: C * 1e290,
    "mixed units": lambda C: C * MIXED * MIXED[:, None],
    "mixed channels": lambda C: MIXING @ C @ MIXING.T,
    "complex": lambda C: C * PHASES * PHASES.conj()[:, None],
    "fortran": np.asfortranarray,
    "list": np.ndarray.tolist,
}


@every_model
def test_results_ignore_units_mixing_and_layout(make):
    expected = output(make().fit(X, y), Q)
    for name, change in CHANGES.items():
        if name == "mixed channels" and sees_sensors(make()):
            continue
        found = output(make().fit(change(X), y), change(Q))
        assert_allclose(found, expected, atol=1e-6, err_msg=name)


@every_model
def test_single_precision_with_its_asymmetry(make):
    skew = 1 + np.float32(2e-7) * np.tri(6, k=-1, dtype=np.float32)
    found = output(make().fit(X.astype(np.float32) * skew, y), Q.astype(np.float32) * skew)
    assert found.dtype == np.float64
    assert_allclose(found, output(make().fit(X, y), Q), atol=1e-3)


@every_classifier
def test_classes_that_differ_only_in_phase(make):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 3, 50)) + 1j * rng.normal(size=(60, 3, 50))
    labels = np.arange(60) % 2
    x[:, 1] += np.where(labels, 1j, -1j)[:, None] * x[:, 0]
    C = cov(x)
    model = make().fit(C[:40], labels[:40])
    assert model.score(C[40:], labels[40:]) == 1
    assert_allclose(output(model, C.real), output(model, C.real + 0j), atol=1e-9)


@every_classifier
def test_classes_at_opposite_ends_of_the_range(make):
    labels = np.arange(len(X)) % 2
    C = X * np.where(labels, 1e150, 1e-150)[:, None, None]
    model = make().fit(C[:30], labels[:30])
    assert model.score(C[30:], labels[30:]) == 1
    assert model.rank_ == 6


@every_model
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_average_reference_is_as_if_a_channel_were_dropped(make, dtype):
    x, _ = signals(gain=1.5)
    C = cov((x - x.mean(axis=1, keepdims=True)).astype(dtype))
    model = make().fit(C[:33], y[:33])
    assert model.rank_ == len(model.channels_) == 5
    kept = one_dropped(model, C)
    expected = output(make().fit(kept[:33], y[:33]), kept[33:])
    assert_allclose(output(model, C[33:]), expected, atol=1e-6 if dtype is np.float64 else 2e-3)


@every_model
def test_flat_channel_and_removed_components_in_mixed_units(make):
    x, _ = signals()
    x[:, 3:] = 0
    x = MIXING @ x
    x[:, 1] = 0
    C = cov(x * MIXED[:, None])
    model = make().fit(C, y)
    assert model.rank_ == 3
    assert_array_equal(model.channels_, make().fit(cov(x), y).channels_)
    sources = cov(x[:, model.channels_] if sees_sensors(model) else signals()[0][:, :3])
    assert_allclose(output(model, C), output(make().fit(sources, y), sources), atol=1e-6)


@every_model
def test_errors_name_the_callers_matrix_and_channel(make):
    x, _ = signals()
    x[:, 0] = 0
    model = make().fit(cov(x), y)
    x[7, 4] = 0
    weights = np.arange(len(x)) > 2
    for call in (lambda: make().fit(cov(x), y, weights), lambda: model.predict(cov(x))):
        with pytest.raises(spdiv.NotPositiveDefiniteError, match="channel 4") as caught:
            call()
        assert caught.value.index == 7


@every_model
@pytest.mark.parametrize("fault", ["nan", "asymmetric", "indefinite", "negative"])
def test_a_fault_cannot_hide_in_a_dropped_channel(make, fault):
    x, _ = signals()
    x[:, 0] = 0
    C = cov(x)
    model = make().fit(C, y)
    match fault:
        case "nan":
            C[5, 0, 0] = np.nan
        case "asymmetric":
            C[5, 0, 1] = 1
        case "indefinite":
            C[5, 0, 1] = C[5, 1, 0] = 0.5
        case "negative":
            C[5, 0, 0] = -1
    for call in (lambda: make().fit(C, y, np.arange(len(C)) > 2), lambda: model.predict(C)):
        with pytest.raises(spdiv.NotPositiveDefiniteError) as caught:
            call()
        assert caught.value.index == 5


@every_model
def test_a_shared_negative_direction_is_no_null_space(make):
    with pytest.raises(spdiv.NotPositiveDefiniteError):
        make().fit(X + 20 * (1 - np.eye(6)), y)


@every_model
@pytest.mark.parametrize("d", [6, 40])
def test_too_few_samples_need_shrinkage(make, d):
    # At d = 40 the matrices do share a null space, yet are singular outside it too.
    C, labels = labelled(n=9, d=d, samples=4)
    with pytest.raises(spdiv.NotPositiveDefiniteError, match="Shrinkage"):
        make().fit(C, labels)
    assert make_pipeline(spdiv.Shrinkage(), make()).fit(C, labels)[-1].rank_ == d


@every_model
def test_a_bad_query_is_found_in_any_block(make):
    queries = np.tile(Q, (1500, 1, 1))
    queries[17_001] = 1
    queries[[17_002, -1]] *= -1
    with pytest.raises(spdiv.NotPositiveDefiniteError) as caught:
        output(make().fit(X, y), queries)
    assert (caught.value.index, caught.value.count) == (17_001, 3)


@every_model
def test_shapes(make):
    with pytest.raises(NotFittedError):
        make().predict(Q)
    with pytest.raises(ValueError, match="empty"):
        make().fit(X[:0], y[:0])
    with pytest.raises(ValueError, match=r"\(6, 6, 45\)"):
        make().fit(X.T, y)
    model = make().fit(X, y)
    assert model.predict(Q[0]).shape == (1,)
    assert model.predict(Q[:0]).shape == (0,)
    assert output(model, Q[:0]).shape == (0, 3)
    with pytest.raises(ValueError, match=r"\(12, 5, 5\).*6 x 6"):
        model.predict(Q[:, :5, :5])


@every_model
def test_zero_weight_is_absence(make):
    spoilt, labels = np.concatenate([X[:2] * np.nan, X]), np.r_[9, 0, y]
    weights = np.r_[0, 0, 1 + np.arange(len(X)) % 4]
    expected = output(make().fit(X, y, weights[2:]), Q)
    assert_array_equal(output(make().fit(spoilt, labels, weights), Q), expected)
    assert_allclose(output(make().fit(X, y, weights[2:] * 1e-200), Q), expected, atol=1e-7)


@every_classifier
def test_weights_of_very_different_sizes(make):
    weights = 10.0 ** np.linspace(-200, 200, len(X))
    assert_allclose(make().fit(X, y, weights).predict_proba(Q).sum(axis=1), 1)


@every_model
def test_the_caller_may_overwrite_its_arrays(make):
    mine, labels, weights = X.copy(), y.copy(), np.ones(len(y))
    model = make().fit(mine, labels, weights)
    assert_array_equal(mine, X)
    before = output(model, Q)
    mine[:], labels[:], weights[:] = np.nan, 0, 0
    assert_array_equal(output(model, Q), before)


@every_model
def test_a_failed_fit_keeps_the_last_model(make):
    model = make().fit(X, y)
    before = output(model, Q)
    with pytest.raises(spdiv.NotPositiveDefiniteError):
        model.fit(-X[:, :4, :4], y)
    assert_array_equal(output(model, Q), before)


@every_classifier
def test_labels_come_back_as_given(make):
    C, codes = labelled(classes=2, gain=3)
    names = np.array(["rest", "=move"])[codes]
    for labels in (
        names,
        names.tolist(),
        pd.Series(names, index=np.arange(45)[::-1]),
        pd.Series(names, dtype="category"),
        codes == 1,
        (100 - 107 * codes).astype(np.int8),
    ):
        found = make().fit(C, labels).predict(C)
        assert found.tolist() == list(labels)
        assert found.dtype == np.asarray(labels).dtype


@every_classifier
def test_a_class_of_one_can_be_predicted(make):
    if getattr(make(), "n_neighbors", 1) > 1:
        pytest.skip("one matrix cannot win a vote of three")
    x, _ = signals(n=2, samples=200, gain=1, seed=3)
    x[:, 5] *= 3
    odd = cov(x)
    model = make().fit(np.concatenate([X, odd[:1]]), np.r_[y, 7])
    assert model.predict(odd).tolist() == [7, 7]
    # Even one that is no different from the rest is recognised when it comes again.
    assert make().fit(X, np.r_[7, y[1:]]).predict(X[0]).tolist() == [7]


@every_classifier
def test_degenerate_training_sets(make):
    copies = np.repeat(X[:3], 8, axis=0)
    assert_array_equal(make().fit(copies, np.repeat(y[:3], 8)).predict(X[:3]), y[:3])
    same = make().fit(copies[:8], np.arange(8) % 2)
    assert_allclose(same.predict_proba(Q), 0.5, atol=0.01)
    assert_array_equal(make().fit(X, np.zeros_like(y)).predict_proba(Q), np.ones((12, 1)))
    if getattr(make(), "n_neighbors", 1) == 1:
        assert_array_equal(make().fit(X[:9], np.arange(9)).predict(X[:9]), np.arange(9))
        assert make().fit(X[:1], ["only"]).predict(Q[0]).tolist() == ["only"]


@every_classifier
def test_probabilities_are_calibrated(make):
    for gain, classes in ((1.0, 2), (1.2, 3), (3.0, 2)):
        C, labels = labelled(n=900, gain=gain, classes=classes)
        model = make().fit(C[:150], labels[:150])
        proba, predicted = model.predict_proba(C[150:]), model.predict(C[150:])
        assert_allclose(proba.sum(axis=1), 1)
        assert_array_equal(proba.argmax(axis=1), predicted)
        assert abs(proba.max(axis=1).mean() - np.mean(predicted == labels[150:])) < 0.1
        decision = model.decision_function(C[150:])
        assert_array_equal(decision > 0 if classes == 2 else decision.argmax(axis=1), predicted)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (spdiv.RDC(shrinkage=-0.1), "shrinkage"),
        (spdiv.RDC(shrinkage=np.nan), "shrinkage"),
        (spdiv.RDC(shrinkage="best"), "shrinkage"),
        (spdiv.RDC(rule="nearest"), "rule"),
        (spdiv.RDC(n_prototypes=0), "n_prototypes"),
        (spdiv.RDC(n_threads=0), "n_threads"),
        (spdiv.SteinRidgeClassifier(n_landmarks=2.5), "n_landmarks"),
        (spdiv.KNeighborsClassifier(46), "n_neighbors"),
        (spdiv.KNeighborsClassifier(metric="cosine"), "metric"),
        (spdiv.NearestMeanClassifier("thompson"), "thompson"),
        (spdiv.KMeans(46), "n_clusters"),
        (spdiv.KMeans(2, n_init=0), "n_init"),
        (spdiv.Shrinkage(1.5), "amount"),
    ],
)
def test_bad_parameters_are_named(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(X, y)


@every_model
def test_a_flat_trial_is_named_though_it_hides_the_null_space(make):
    x, _ = signals()
    x -= x.mean(axis=1, keepdims=True)
    x[3, 2] = 0
    with pytest.raises(spdiv.NotPositiveDefiniteError, match=r"matrix 3 .*channel 2 is flat"):
        make().fit(cov(x), y)


def test_shrinkage_does_not_hide_an_indefinite_matrix():
    with pytest.raises(spdiv.NotPositiveDefiniteError, match=r"matrix 1 .*indefinite"):
        spdiv.Shrinkage().fit_transform([np.eye(2), [[1, 1.04], [1.04, 1]]])


@every_model
def test_queries_keep_their_leading_axes(make):
    model, scene = make().fit(X, y), Q.reshape(2, 2, 3, 6, 6).copy()
    assert_array_equal(model.predict(scene), model.predict(Q).reshape(2, 2, 3))
    assert_array_equal(output(model, scene), output(model, Q).reshape(2, 2, 3, 3))
    scene[1, 0, 2] *= -1
    with pytest.raises(spdiv.NotPositiveDefiniteError) as caught:
        model.predict(scene)
    assert caught.value.index == (1, 0, 2)


@pytest.mark.parametrize(
    ("shape", "mend"),
    [
        ((9, 6, 6, 4), r"moveaxis\(X, -1, -3\)"),
        ((9, 6), "triangle of a 3x3"),
        ((30, 20, 6), "triangle of a 3x3"),
        ((9, 200, 8), r"covariances\(X.swapaxes"),
        ((9, 8, 200), r"covariances\(X\)"),
    ],
)
def test_a_wrong_shape_is_told_its_mend(shape, mend):
    with pytest.raises(ValueError, match=mend):
        spdiv.RDC().fit(np.ones(shape), np.arange(shape[0]) % 2)


def test_a_singular_matrix_is_told_its_mend():
    x, _ = signals()
    with pytest.raises(spdiv.NotPositiveDefiniteError, match="swapaxes"):
        spdiv.RDC().fit(cov(x.swapaxes(1, 2)), y)
    x[:, 2] = (x[:, 1] + x[:, 3]) / 2
    with pytest.raises(spdiv.NotPositiveDefiniteError, match=r"interpolated .*Shrinkage"):
        spdiv.RDC().fit(X, y).predict(cov(x))
