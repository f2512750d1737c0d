import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import spdiv
from pictures import BLURS, texture
from spdiv.images import segmentation


@pytest.mark.parametrize("features", ["texture", "person", "face"])
@pytest.mark.filterwarnings("ignore:.* of X is far")
def test_blocks_equal_a_vote_over_the_whole_picture(monkeypatch, features):
    image = np.random.default_rng(0).random((23, 150, 3))
    boxes = [(y, x, 12, 10) for y in (0, 4, 8, 11) for x in range(0, 141, 4)]
    windows = spdiv.describe(image, features, regions=boxes)
    classifier = spdiv.NearestMeanClassifier().fit(windows[[0, 50, 100]], [0, 1, 2])
    rows, columns = np.indices((23, 150, 1))[:2] + 0.5
    votes = np.zeros((23, 150, 3))
    for (y, x, h, w), vote in zip(boxes, classifier.predict_proba(windows), strict=True):
        down, across = h - abs(rows - y - h / 2), w - abs(columns - x - w / 2)
        votes += down.clip(0) * across.clip(0) * vote
    monkeypatch.setattr(segmentation, "_BLOCK_SIDE", 21)
    labels = segmentation.label_pixels(image, features, classifier, (12, 10), 4)
    assert len(np.unique(labels)) == 3
    chosen = np.take_along_axis(votes, labels[..., None], axis=2)[..., 0]
    np.testing.assert_allclose(chosen, votes.max(axis=2), rtol=1e-9)


@pytest.fixture(scope="module")
def model():
    steps = make_pipeline(spdiv.RegionCovariance(tile=16), spdiv.SteinRidgeClassifier()).steps
    return spdiv.TilePipeline(steps).fit([texture(name, (64, 64), 0) for name in BLURS], [*BLURS])


def test_units_are_judged_on_the_whole_image(model, monkeypatch):
    monkeypatch.setattr(segmentation, "_BLOCK_SIDE", 32)
    scene = np.hstack([texture("fine", (32, 160), 1), np.full((32, 80), 255, np.uint8)])
    with pytest.warns(UserWarning, match="16 of 64 windows"):
        assert (spdiv.segment(model, scene).codes[:, :128] == 2).all()
    with pytest.raises(ValueError, match="units"):
        spdiv.segment(model, scene.astype(float))
    # Blocks of a deep shadow, which by themselves would pass for other units.
    shadow = np.hstack([scene[:, :160] / 255, texture("fine", (32, 80), 2) / 255_000])
    with pytest.warns(UserWarning, match="16 of 64 windows"):
        assert (spdiv.segment(model, shadow).codes[:, :128] == 2).all()


def test_segment_labels_a_mosaic(model):
    mosaic = np.hstack([texture(name, (40, 60), 1) for name in BLURS])
    codes, *settings = spdiv.segment(model, mosaic)
    assert settings == [None, (16, 16), 2]
    clear_of_borders = np.r_[:44, 76:104, 136:180]
    assert (codes[:, clear_of_borders] == clear_of_borders // 60).all()
    assert spdiv.segment(model, mosaic, 8, 4, (20, 90)).codes.shape == mosaic.shape
    for arguments, message in [
        ((model[-1], mosaic), "does not label pictures"),
        ((model, mosaic[0]), "an image has shape"),
        ((model, mosaic, 16, 0), "stride must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            spdiv.segment(*arguments)
