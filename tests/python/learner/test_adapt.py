"""`adapt`: a model for a new person or camera, from a few of their rows."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.exceptions import NotFittedError

import spdiv
from raw_cases import noise
from tasks import new_people

pytestmark = pytest.mark.filterwarnings("ignore:.* of X is far")
NAMES = np.array(["a", "b", "c"])


def person(gains, seed=0, n=150, channels=(0, 1, 2)):
    """Class c is louder in one channel."""
    X, y = noise(n=n, samples=200, classes=3, seed=seed)
    X[np.arange(n), np.take(channels, y)] *= 1.4
    return X * np.c_[gains], NAMES[y]


X, y = person([1, 1, 1, 1])
NEW, LABELS = person([2.5, 1, 0.6, 1], seed=1)


@pytest.fixture(scope="module")
def model():
    return spdiv.TrialClassifier().fit(X, y)


def test_unlabelled_trials_mend_a_new_persons_gains_and_the_old_model_stays(model):
    before = pickle.dumps(model.predict_proba(NEW))
    adapted = model.adapt(NEW[:30])
    assert model.score(NEW, LABELS) < 0.5 < 0.95 < adapted.score(NEW[30:], LABELS[30:])
    assert pickle.dumps(model.predict_proba(NEW)) == before
    assert adapted.novelty(NEW[30:]).max() < 1 < np.median(model.novelty(NEW))


def test_the_training_trials_change_nothing(model):
    assert_allclose(model.adapt(X).predict_proba(X), model.predict_proba(X), atol=1e-9)


def test_rare_classes_need_only_their_training_proportions():
    kept = (y == "a") | (np.arange(150) < 30)
    model = spdiv.TrialClassifier(class_weight="balanced").fit(X[kept], y[kept])
    assert model.adapt(NEW[kept]).score(NEW[30:], LABELS[30:]) > 0.95


def test_labels_teach_what_the_old_model_never_saw(model):
    other, labels = person([1, 1, 1, 1], seed=2, channels=(3, 0, 1))
    assert model.adapt(other[:30]).score(other[30:], labels[30:]) < 0.4
    adapted = model.adapt(other[:30], labels[:30])
    assert adapted.score(other[30:], labels[30:]) > 0.95
    assert_allclose(sum(adapted.views_.values()), 1)


@pytest.mark.parametrize("known", [["a"], ["a", "c"]])
def test_labelled_trials_need_not_hold_every_class(model, known):
    rows = np.flatnonzero(np.isin(LABELS[:45], known))
    adapted = model.adapt(NEW[rows], LABELS[rows])
    assert_array_equal(adapted.classes_, NAMES)
    assert adapted.score(NEW[45:], LABELS[45:]) > 0.95


@pytest.mark.parametrize("rows", [None, np.arange(30), np.flatnonzero(LABELS != "b")[:20]])
def test_it_works_after_load_and_again_after_that(model, rows, tmp_path):
    def reloaded(model):
        spdiv.save(model, tmp_path / "model.npz")
        return spdiv.load(tmp_path / "model.npz")

    calibration = (NEW[:30],) if rows is None else (NEW[rows], LABELS[rows])
    adapted = reloaded(reloaded(model).adapt(*calibration))
    assert_array_equal(adapted.predict_proba(NEW), model.adapt(*calibration).predict_proba(NEW))
    third, labels = person([0.5, 2, 1, 1], seed=3)
    for again in (adapted.adapt(third[:30]), adapted.adapt(third[:30], labels[:30])):
        assert reloaded(again).score(third[30:], labels[30:]) > 0.9


@pytest.mark.parametrize("name", ["trials", "trials-regressor"])
def test_a_model_of_an_older_format_adapts(name):
    folder = Path(__file__).parents[1] / "models" / "version3"
    model = spdiv.load(folder / f"{name}.npz")
    queries = np.load(folder / "outputs.npz")[f"{name}/queries"]
    for labels in (None, [0, 1, 2, 0]):
        assert np.isfinite(model.adapt(queries, labels)._scores(queries)).all()


def test_refusals(model):
    with pytest.raises(ValueError, match="too short to give a mean"):
        model.adapt(NEW[:3])
    with pytest.raises(ValueError, match="the label 'd', but fit saw only"):
        model.adapt(NEW[:4], list("abcd"))
    with pytest.raises(ValueError, match="y has shape"):
        model.adapt(NEW[:6], LABELS[:5])
    with pytest.raises(ValueError, match="other units"):
        model.adapt(NEW * 1e6)
    with pytest.raises(ValueError, match="trials of 4 channels"):
        model.adapt(NEW[:, :3])
    with pytest.raises(NotFittedError):
        spdiv.TrialClassifier().adapt(NEW)


def test_a_regressor():
    trials, effort = noise(n=300, samples=200)[0], np.random.default_rng(1).uniform(0, 1, 300)
    trials[:, 0] *= np.exp(effort)[:, None]
    model = spdiv.TrialRegressor().fit(trials[:100], 50 * effort[:100])
    trials, effort = trials[100:] * np.c_[[2, 1, 0.7, 1]], 50 * effort[100:]
    low = np.flatnonzero(effort < 25)[:12]
    assert model.score(trials, effort) < 0
    for calibration in (
        (trials[:60],),
        (trials[low], effort[low]),
        (trials[low[:1]].repeat(4, 0), effort[low[:1]].repeat(4)),
    ):
        assert model.adapt(*calibration).score(trials, effort) > 0.8


def test_pictures_from_a_new_camera(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(120) % 3
    sharp = [gaussian_filter(rng.random((48, 48)), (0.8, 0.6 + 0.2 * c)) for c in labels]
    dull = [0.6 * gaussian_filter(picture, 0.5) for picture in sharp[60:]]
    model = spdiv.ImageClassifier().fit(sharp[:60], labels[:60])
    plain = model.score(dull[18:], labels[78:])
    for given in (None, labels[60:78]):
        spdiv.save(model.adapt(dull[:18], given), tmp_path / "model.npz")
        assert spdiv.load(tmp_path / "model.npz").score(dull[18:], labels[78:]) > plain + 0.15
    with pytest.raises(ValueError, match="other units"):
        model.adapt([255 * picture for picture in dull])


def test_real_people_with_an_armband(data):
    known, people = new_people(data, "armband")[0]
    model = spdiv.TrialClassifier().fit(known.X, known.y, groups=known.groups)
    models = [(model, model.adapt(p.X), model.adapt(p.X, p.y)) for p in people]
    scores = [
        [m.score(p.X_test, p.y_test) for m in own] for own, p in zip(models, people, strict=True)
    ]
    plain, unlabelled, labelled = np.mean(scores, axis=0)
    assert plain + 0.04 < unlabelled < 0.95 < labelled
