"""The recipe of docs/radar.md, on a real scene."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import spdiv


@pytest.mark.parametrize(("name", "least"), [("SteinRidgeClassifier", 0.89), ("MDM", 0.8)])
def test_san_francisco(data, name, least):
    with np.load(data / "radar" / "san_francisco.npz") as file:
        scene, truth = file["T"], file["labels"]
    valid, known = spdiv.is_spd(scene), np.zeros(truth.shape, bool)
    rng = np.random.default_rng(0)
    for label in range(1, 6):
        known.flat[rng.choice(np.flatnonzero(valid & (truth == label)), 100, replace=False)] = True
    model = getattr(spdiv, name)().fit(scene[known], truth[known])

    ((row, column),) = np.argwhere(~valid)
    with pytest.raises(spdiv.NotPositiveDefiniteError, match="is_spd") as refusal:
        model.predict(scene)
    assert refusal.value.index == (row, column)

    labels = np.zeros_like(truth)
    labels[valid] = model.predict(scene[valid])
    accuracy = (labels == truth)[valid & ~known & (truth > 0)].mean()
    print(f"{name}: {accuracy:.1%}")
    assert accuracy > least
    assert_array_equal(model.predict(scene[:row][-9:]), labels[:row][-9:])
