import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline

import spdiv
from pictures import BACKDROPS, BLURS, on_backdrop, texture
from spdiv.images import region_covariance
from spdiv.images.voting import ballots


def tiled(classifier, tile=16):
    return spdiv.TilePipeline(make_pipeline(spdiv.RegionCovariance(tile=tile), *classifier).steps)


@pytest.fixture(scope="module")
def pictures():
    y = np.repeat(list(BLURS), [4, 2, 2])
    return [texture(name, (48, 32 + 16 * (i % 2)), i) for i, name in enumerate(y)], y


@pytest.fixture(scope="module")
def model(pictures):
    return tiled([spdiv.Shrinkage(0.01), "passthrough", spdiv.RDC()]).fit(*pictures)


def test_every_method_gives_the_vote(model, pictures, monkeypatch):
    X, y = pictures
    votes = model.predict_proba(X)
    assert_allclose(votes.sum(axis=1), 1)
    assert_array_equal(model.classes_[votes.argmax(axis=1)], y)
    assert_array_equal(model.predict(iter(X)), y)
    assert_allclose(np.exp(model.decision_function(X)), votes, atol=1e-300)
    assert model.score(X, y) == 1
    assert model.predict_proba([]).shape == (0, 3)
    assert_allclose(votes[0], model[1:].predict_proba(spdiv.describe(X[0], tile=16)).mean(axis=0))
    monkeypatch.setattr(region_covariance, "_PART_VALUES", 400)
    assert_allclose(model.predict_proba(X), votes)


def test_it_is_a_pipeline(model, pictures, tmp_path):
    X, y = pictures
    assert isinstance(model, Pipeline)
    assert_array_equal(model[:1].transform(X), model[0].transform(X))
    spdiv.save(model, tmp_path / "model.npz")
    copies = spdiv.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))
    for copy in (*copies, clone(model).fit(X, y), model[:]):
        assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    assert cross_val_score(clone(model), X, y, cv=2, scoring="roc_auc_ovr").tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:Most of X is far")
def test_copies_of_a_tile_share_one_vote(pictures):
    X, y = pictures
    model = tiled([spdiv.SteinRidgeClassifier()]).fit(X, y)
    scene = np.pad(X[0][:16, :16], ((0, 0), (0, 80)))
    each = model[1:].predict_proba(spdiv.describe(scene, tile=16))
    assert_allclose(model.predict_proba([scene])[0], each[:3].mean(axis=0))


def test_tiles_share_their_pictures_weight_and_group(pictures):
    class Recorder(spdiv.NearestMeanClassifier):
        def fit(self, X, y, sample_weight=None, groups=None):
            self.seen = sample_weight, groups

    X, y = pictures
    owners = np.repeat(np.arange(8), [6, 9] * 4)
    weights, groups = tiled([Recorder()]).fit(X, y, np.arange(8))[-1].seen
    assert_allclose(np.bincount(owners, weights), np.arange(8) / np.repeat([6, 9, 13], [4, 2, 2]))
    assert_array_equal(groups, owners)
    assert_array_equal(tiled([Recorder()]).fit(X, y, groups=y)[-1].seen[1], y[owners])
    with pytest.raises(ValueError, match="inconsistent"):
        tiled([Recorder()]).fit(X, y[1:])


@pytest.mark.parametrize(
    ("kind", "backdrop"),
    [
        *((spdiv.SteinRidgeClassifier, backdrop) for backdrop in BACKDROPS),
        (spdiv.KNeighborsClassifier, "plain"),
        (spdiv.KNeighborsClassifier, "noisy"),
        (spdiv.AutoClassifier, "plain"),
        (spdiv.RDC, "plain"),
        (spdiv.NearestMeanClassifier, "plain"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_backdrop_does_not_vote_for_the_large_class(kind, backdrop):
    y = np.repeat(np.arange(4), [8, 3, 3, 3])
    model = tiled([kind()], 32).fit([on_backdrop(c, i, backdrop) for i, c in enumerate(y)], y)
    new = np.arange(12) % 4
    assert_array_equal(
        model.predict([on_backdrop(c, 99 + i, backdrop) for i, c in enumerate(new)]), new
    )


@pytest.mark.parametrize("tile", [None, 16])
def test_pixels_in_other_units(pictures, tile):
    X, y = pictures
    model = tiled([spdiv.SteinRidgeClassifier()], tile)
    model = (model if tile else Pipeline(model.steps)).fit(X, y)
    with pytest.raises(ValueError, match="units"):
        model.predict([np.float32(image) for image in X])
    with pytest.warns(UserWarning, match="far from the training set"):
        model.predict([image.astype(np.uint16) << 4 for image in X])


def test_probabilities_without_proportions_are_their_own_ballots(pictures):
    X = spdiv.RegionCovariance().transform(pictures[0])
    model = spdiv.MDM().fit(X, pictures[1])
    assert_array_equal(ballots(model, X), model.predict_proba(X))


@pytest.mark.parametrize("kind", [spdiv.SteinRidgeClassifier, spdiv.KNeighborsClassifier])
@pytest.mark.parametrize("known", BACKDROPS)
def test_a_new_backdrop_gives_one_warning(kind, known, recwarn, monkeypatch, tmp_path):
    y = np.arange(16) % 4
    model = tiled([kind()], 32).fit([on_backdrop(c, i, known) for i, c in enumerate(y)], y)
    spdiv.save(model, tmp_path / "model.npz")
    model = spdiv.load(tmp_path / "model.npz")
    usual = [on_backdrop(c, 99 + i, known) for i, c in enumerate(y)]
    model.predict(usual)
    assert not recwarn
    monkeypatch.setattr(region_covariance, "_BATCH_IMAGES", 2)
    for backdrop in BACKDROPS.keys() - {known}:
        X = [*usual[:6], *(on_backdrop(c, 50, backdrop) for c in range(4))]
        with pytest.warns(UserWarning, match="4 of 10") as caught:
            model.predict(X)
        assert len(caught) == 1
        novelty = model.novelty(X)
        assert_array_equal(novelty > 1, np.arange(10) >= 6)
        assert_array_equal(novelty[-1:], model.novelty(X[-1:]))
        with pytest.warns(UserWarning, match="of 64 windows"):
            spdiv.segment(model, X[-1], stride=32)


def test_a_known_backdrop_hides_no_new_object():
    X = [np.pad(texture(name, (64, 64), 0), 96) for name in BLURS]
    model = tiled([spdiv.SteinRidgeClassifier()]).fit(X, [*BLURS])
    assert (model.novelty([X[0], np.float32(X[0])]) > 1).tolist() == [False, True]
