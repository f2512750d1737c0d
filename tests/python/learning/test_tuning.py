"""The classifiers' own choices, under imbalance, repeats, artefacts and very many classes."""

import tracemalloc

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

import spdiv
from estimator_cases import CLASSIFIERS, every_classifier, labelled
from oracle import cov
from spdiv import baselines
from spdiv.learning.sampling import stratified_subset
from tasks import ssvep

EVERY = CLASSIFIERS | {name: getattr(baselines, name) for name in baselines.__all__}


def drawn(sizes, gain, samples=60, d=4, seed=0):
    """Classes of those sizes, of which class c > 0 is louder on channel c."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    x = np.random.default_rng(seed).normal(size=(len(y), d, samples))
    x[y > 0, y[y > 0]] *= gain
    return cov(x), y


@pytest.mark.parametrize("tight", [[300], [200, 200]])
def test_large_tight_classes_do_not_set_the_scale(tight):
    rng = np.random.default_rng(0)

    def sample(sizes):
        C, y = drawn([0, *[sizes[-1]] * 3], 4, samples=30, seed=rng.integers(99))
        quiet = [(1 + i) * cov(rng.normal(size=(n, 4, 4000))) for i, n in enumerate(sizes[:-1])]
        return np.concatenate([C, *quiet]), np.r_[
            y, np.repeat(4 + np.arange(len(tight)), sizes[:-1])
        ]

    model = spdiv.SteinRidgeClassifier().fit(*sample([*tight, 15]))
    assert model.score(*sample([5] * len(tight) + [100])) > 0.98


def test_every_class_gets_a_landmark():
    rng = np.random.default_rng(0)
    C = cov(rng.normal(size=(300, 1, 4, 4)) @ rng.normal(size=(300, 3, 4, 60)))
    model = spdiv.SteinRidgeClassifier(n_landmarks=200)
    model.fit(C[:, :2].reshape(-1, 4, 4), np.arange(300).repeat(2))
    right = model.predict(C[:, 2]) == np.arange(300)
    assert min(right[:100].mean(), right[200:].mean()) > 0.9


def test_a_sample_does_not_depend_on_how_labels_sort():
    rng = np.random.default_rng(0)
    codes, names = rng.permutation(np.arange(1000) % 400), rng.permutation(400)
    for size, at_least in (100, 2), (300, 1), (900, 0):
        rows = stratified_subset(codes, size, at_least)
        assert len(rows) == size
        # The cut may fall within one class.
        assert len(np.setdiff1d(rows, stratified_subset(names[codes], size, at_least))) <= 1
        assert 150 < codes[rows].mean() < 250


@every_classifier
def test_repeating_the_rows_changes_nothing(make):
    if getattr(make(), "n_neighbors", 1) > 1:
        pytest.skip("copies do vote")
    (C, y), (queries, _) = labelled(gain=1.3), labelled(gain=1.3, seed=1)
    twice = make().fit(np.concatenate([C, C]), np.r_[y, y]).predict_proba(queries)
    assert_allclose(twice, make().fit(C, y).predict_proba(queries), atol=0.05)


def windows(n=40):
    """Five overlapping windows of each trial, with labels that mean nothing."""
    x = np.random.default_rng(0).normal(size=(n, 3, 48))
    C = np.concatenate([cov(x[..., start : start + 44]) for start in range(5)])
    return C, np.tile(np.arange(n) % 2, 5), np.tile(np.arange(n), 5)


@pytest.mark.parametrize("make", EVERY.values(), ids=EVERY)
def test_groups_are_held_out_together(make):
    C, y, trials = windows(40 if make is baselines.TensorSparseCoding else 120)
    queries = cov(np.random.default_rng(1).normal(size=(30, 3, 44)))
    model = make().fit(C, y, groups=[f"trial {i}" for i in trials])
    assert model.predict_proba(queries).max(axis=1).mean() < 0.7


@every_classifier
@pytest.mark.parametrize("groups", ["one", "classes", "two", "lopsided"])
def test_any_grouping_leaves_every_class_learnt(make, groups):
    C, y = labelled(n=60, gain=3)
    rows = np.arange(45)
    given = {
        "one": 0 * rows,
        "classes": y[:45],
        "two": rows < 20,
        "lopsided": (rows % 6) * (y[:45] > 0),
    }
    model = make().fit(C[:45], y[:45], groups=given[groups])
    assert model.predict_proba(C[45:])[np.arange(15), y[45:]].mean() > 0.8


def test_groups_are_routed_unasked():
    C, y, trials = windows()
    model = make_pipeline(spdiv.Shrinkage(), spdiv.KNeighborsClassifier(class_weight="balanced"))
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"cv": GroupKFold(5), "scoring": "neg_log_loss", "params": {"groups": trials}}
        assert cross_validate(model, C, y, **options)["test_score"].mean() > -0.8
    with pytest.raises(ValueError, match="groups has shape"):
        spdiv.RDC().fit(C, y, groups=trials[1:])


@every_classifier
def test_probabilities_include_the_class_proportions(make):
    model, (queries, y) = make().fit(*drawn([250, 50], 1.08)), drawn([1500, 300], 1.08, seed=1)
    odds = model.predict_proba(queries)
    assert log_loss(y, odds) < log_loss(y, np.tile([5 / 6, 1 / 6], (len(y), 1))) + 0.01
    assert_allclose(odds[:, 1].mean(), 1 / 6, atol=0.03)


def test_a_distance_rule_keeps_its_labels():
    (C, y), (queries, _) = drawn([250, 50], 1.1), drawn([100, 100], 1.1, seed=1)
    model = spdiv.NearestMeanClassifier().fit(C, y)
    assert_array_equal(model.predict(queries), spdiv.pairwise(queries, model.means_).argmin(axis=1))


@every_classifier
def test_balanced_class_weights_find_the_rare_class(make):
    (C, y), (queries, truth) = drawn([750, 15], 1.35), drawn([300, 300], 1.35, seed=1)
    model = make().set_params(class_weight="balanced").fit(C, y)
    assert recall_score(truth, model.predict(queries), average=None).min() > 0.7
    assert_array_equal(model.predict(queries), model.predict_proba(queries).argmax(axis=1))


@pytest.mark.parametrize("make", EVERY.values(), ids=EVERY)
def test_class_weights_by_label(make):
    C, y = labelled(n=40, d=3, classes=2, gain=1.1)
    names, queries = np.array(["a", "b"])[y], labelled(n=20, d=3, gain=1, seed=1)[0]

    def fitted(class_weight):
        return make().set_params(class_weight=class_weight).fit(C, names)

    assert (fitted({"b": 1e4}).predict(queries) == "b").mean() > 0.85
    assert fitted({"a": 0}).classes_.tolist() == ["b"]
    for bad in ("equal", {"c": 2}, {"a": -1}, {"a": 0, "b": 0}):
        with pytest.raises(ValueError, match="class_weight"):
            fitted(bad)


def test_class_weights_multiply_sample_weights():
    C, y = labelled(gain=1.3)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    found = spdiv.SteinRidgeClassifier(class_weight={1: 3}).fit(C, y, weights)
    expected = spdiv.SteinRidgeClassifier().fit(C, y, weights * np.where(y == 1, 3, 1))
    assert_allclose(found.predict_proba(C), expected.predict_proba(C), atol=1e-7)
    assert_allclose(
        found.set_params(class_weight="balanced").fit(C, y, weights).class_prior_, 1 / 3
    )


@pytest.mark.parametrize("amplitude", [1e3, 1e-3])
@pytest.mark.parametrize("steps", [[], [spdiv.Shrinkage()]], ids=["plain", "shrunk"])
def test_one_artefact_does_not_spoil_real_recordings(data, steps, amplitude):
    model, scores = make_pipeline(*steps, spdiv.SteinRidgeClassifier()), []
    for C, y, queries, truth in ssvep(data):
        spoilt = C * np.r_[amplitude**2, np.ones(len(C) - 1)][:, None, None]
        scores.append([model.fit(X, y).score(queries, truth) for X in (C, spoilt)])
    clean, found = np.mean(scores, axis=0)
    assert found > clean - 0.025


def test_shrinkage_ignores_an_artefact():
    C, _ = labelled(gain=1)
    spoilt = C * np.r_[1e6, np.ones(len(C) - 1)][:, None, None]
    assert_allclose(spdiv.Shrinkage().fit(spoilt).target_, 1, atol=0.1)


@pytest.mark.parametrize("name", ["mean", "1nn", "3nn"])
@pytest.mark.parametrize("size", [1, 2])
def test_memory_follows_the_data_with_thousands_of_classes(name, size):
    C = cov(np.random.default_rng(0).normal(size=(4000 * size, 2, 9)))
    tracemalloc.start()
    try:
        CLASSIFIERS[name]().fit(C, np.arange(len(C)) // size)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # One table of every row's score for every class would be 128 MB or more.
    assert peak < 60e6
