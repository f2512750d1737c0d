"""Queries far from every training matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import spdiv
from estimator_cases import CLASSIFIERS, labelled, signals
from spdiv import baselines
from tasks import TASKS

X, y = labelled(n=90, d=4, samples=100)
TRAIN = np.r_[0:45, 45:90:3]
EVERY = CLASSIFIERS | {name: getattr(baselines, name) for name in baselines.__all__}
EVERY |= {"MDM": spdiv.MDM, "FgMDM": spdiv.FgMDM}
every = pytest.mark.parametrize("make", EVERY.values(), ids=EVERY)
far_is_expected = pytest.mark.filterwarnings("ignore:Most of X is far")


@every
@pytest.mark.filterwarnings("error")
def test_other_units_are_refused_and_other_far_calls_get_a_warning(make):
    model = make().fit(X[TRAIN], y[TRAIN])
    for method in (model.predict, model.predict_proba, model.decision_function):
        for amplitude, text in [(1e6, r"1e\+06"), (1e-6, "1e-06"), (255, r"2.\de\+02")]:
            with pytest.raises(ValueError, match=f"other units.*about ({text}|9.\\de)"):
                method(X * amplitude**2)
    with pytest.raises(ValueError, match="other units"):
        model.predict(X[0] * 255**2)
    gains = np.array([1e3, 1e-3, 30, 1 / 30])
    for far in (X * 9, X * 50**2, X * gains * gains[:, None]):
        assert (model.novelty(far) > 1).all()
        with pytest.warns(UserWarning, match="novelty") as warned:
            model.predict_proba(far)
        assert [warning.filename for warning in warned] == [__file__]
    assert (model.novelty(X.reshape(9, 10, 4, 4)) <= 1).all()
    # A stray among ordinary queries is neither.
    mixed = [X[1], X[1] * 1e12, *[X[2]] * 8]
    assert (model.novelty(mixed) > 1).tolist() == [False, True] + [False] * 8
    assert model.predict(mixed)[:3:2].tolist() == [1, 2]


@pytest.mark.parametrize("kind", [spdiv.AutoClassifier, spdiv.AutoRegressor, spdiv.MDM])
@pytest.mark.parametrize(("n", "count"), [(4, 1), (90, 36), (3000, 330)])
@pytest.mark.parametrize("scattered", [False, True])
def test_one_warning_counts_the_far_queries(kind, n, count, scattered):
    model, queries = kind().fit(X, y), np.resize(X, (n, 4, 4))
    rows = np.random.default_rng(0).permutation(n) if scattered else np.arange(n)
    queries[rows[-count:]] *= 1e12
    with pytest.warns(UserWarning, match=rf"Part of X .*\({count} of {n} queries") as warned:
        model.predict(queries)
    assert len(warned) == 1


@pytest.mark.parametrize("features", ["texture", "person"])
def test_a_blank_picture_is_in_no_other_unit(features):
    pictures = np.random.default_rng(0).random((9, 24, 24, 3))
    pictures[-1] = 0.7
    C = spdiv.RegionCovariance(features).transform(pictures)
    with pytest.warns(UserWarning, match="novelty"):
        spdiv.KNeighborsClassifier().fit(C[:8], np.arange(8) % 2).predict(C[8])


def test_a_glitch_in_one_channel_is_in_no_other_unit():
    gains = np.array([1e4, 1, 1, 1])
    with pytest.warns(UserWarning, match="novelty"):
        spdiv.MDM().fit(X, y).predict(X[0] * gains * gains[:, None])


def test_another_subject_in_another_unit_is_refused():
    gains = np.array([3, 1 / 3, 2, 1 / 2])
    with pytest.raises(ValueError, match="other units"):
        spdiv.MDM().fit(X, y).predict(1e12 * X * gains * gains[:, None])


@far_is_expected
@pytest.mark.parametrize("n", [100, 101])
def test_a_change_in_an_idle_channel_costs_nothing(n):
    x, labels = signals(n=301, d=8, samples=500, classes=2, gain=1.5)
    x[101:, 7] *= 3
    C = spdiv.covariances(x)
    assert spdiv.AutoClassifier().fit(C[:n], labels[:n]).score(C[101:], labels[101:]) == 1


@far_is_expected
@pytest.mark.parametrize("name", ["auto", "tangent", "ridge", "mean", "1nn", "MDM", "FgMDM"])
def test_the_clearest_cases_of_a_rare_class_get_its_label(name):
    x, rare = signals(n=220, d=8, samples=500, gain=1)[0], np.arange(200) % 10 == 0
    x[:, 0] *= np.r_[np.where(rare, 1.5, 1), np.full(20, 4)][:, None]
    C = spdiv.covariances(x)
    model = EVERY[name]().fit(C[:200], rare)
    assert model.predict(C[200:]).all()
    assert (model.predict_proba(C[200:])[:, 1] > 0.5).all()


@far_is_expected
@pytest.mark.parametrize("name", ["auto", "tangent", "ridge"])
def test_probabilities_are_the_scores_own_at_any_distance(name):
    model = EVERY[name]().fit(X[TRAIN], y[TRAIN])
    queries = X * np.geomspace(1e-3, 1e3, len(X))[:, None, None]
    scores = model.decision_function(queries)
    assert_allclose(model.predict_proba(queries), softmax(scores, axis=1), atol=1e-12)
    assert_array_equal(model.predict(queries), scores.argmax(axis=1))


@far_is_expected
def test_real_flashes_at_another_gain_or_averaged(data):
    with np.load(data / "eeg" / "p300_trials.npz") as file:
        own = file["subject"] == 2
        trials, target = file["X"][own].astype(float), file["y"][own]
    front = spdiv.XdawnCovariances(4, estimator="oas").fit(trials[:800], target[:800])
    model = spdiv.AutoClassifier().fit(front.transform(trials[:800]), target[:800])
    trials, target = trials[800:], target[800:]
    assert roc_auc_score(target, model.predict_proba(front.transform(3 * trials))[:, 1]) > 0.9
    for label in np.unique(target):
        averages = trials[target == label][:40].reshape(4, 10, 8, -1).mean(axis=1)
        assert (model.predict(front.transform(averages)) == label).all()


def test_the_gap_between_distant_clusters_is_far_too():
    C = X * np.where(np.arange(len(X)) < 75, 1, 1e12)[:, None, None]
    model = spdiv.KNeighborsClassifier().fit(C, y)
    assert model.novelty(C).max() <= 1 < model.novelty(X * 1e6).min()


@pytest.mark.parametrize("task", TASKS)
def test_real_test_sets_are_near_and_other_units_are_far(data, task):
    C, labels, queries, _ = TASKS[task](data)[0]
    model = spdiv.NearestMeanClassifier().fit(C, labels)
    assert model.novelty(queries).max() <= 1
    with pytest.raises(ValueError, match="other units"):
        model.predict(queries * 255**2)
    # Twelve bits stored in sixteen.
    with pytest.warns(UserWarning, match="novelty"):
        model.predict(queries / 16**2)
