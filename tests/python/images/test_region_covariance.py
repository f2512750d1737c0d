import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.validation import validate_data

import spdiv
from spdiv import RegionCovariance


def two_planes(image):
    return np.array([image[..., 0], image[..., 1] ** 2])


@pytest.fixture
def images():
    rng = np.random.default_rng(0)
    sizes = [(20, 24), (20, 24), (33, 17), (20, 24), (16, 16)]
    return [rng.integers(0, 256, (*size, 3), dtype=np.uint8) for size in sizes]


@pytest.fixture
def paths(images, tmp_path):
    for index, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
    return sorted(tmp_path.iterdir())


@pytest.mark.parametrize("features", ["texture", "person", "face", two_planes])
@pytest.mark.parametrize("size", [None, (12, 18)])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_equals_describe(images, paths, features, size, n_threads):
    expected = [spdiv.describe(image, features, size) for image in images]
    transformer = RegionCovariance(features, size, n_threads=n_threads)
    for X in (images, paths):
        assert np.array_equal(transformer.fit_transform(X), expected)


def test_any_collection(images, paths):
    expected = RegionCovariance().transform(images)
    names = [str(path) for path in paths]
    for X in (
        tuple(names),
        np.array(names),
        pd.Series(names, index=[9, 3, 1, 0, 2]),
        pd.DataFrame({"file": names}),
        (path for path in paths),
        [paths[0], Image.fromarray(images[1]), *images[2:]],
    ):
        assert np.array_equal(RegionCovariance().fit_transform(X), expected)
    assert np.array_equal(RegionCovariance().transform(np.array(images[:2])), expected[:2])
    assert RegionCovariance("person").transform([]).shape == (0, 17, 17)


def test_tiles(images, paths):
    tiles = [spdiv.describe(image, tile=8) for image in images]
    matrices, owners = RegionCovariance(tile=8).transform_tiles(paths)
    assert np.array_equal(matrices, np.concatenate(tiles))
    assert owners.tolist() == [index for index, each in enumerate(tiles) for _ in each]
    means = [each.mean(axis=0) for each in tiles]
    np.testing.assert_allclose(RegionCovariance(tile=8).transform(paths), means, rtol=1e-12)


def test_order_holds_across_batches():
    images = np.random.default_rng(0).random((600, 6, 7))
    result = RegionCovariance(size=5, n_threads=3).transform(images)
    assert np.array_equal(result, [spdiv.describe(image, size=5) for image in images])
    images[517, 2, 2] = np.nan
    with pytest.raises(ValueError, match=r"^image 517: .*finite"):
        RegionCovariance().transform(images)


def test_files_are_read_as_needed(tmp_path):
    Image.new("L", (512, 512)).save(tmp_path / "a.png")
    tracemalloc.start()
    RegionCovariance(n_threads=2).transform([tmp_path / "a.png"] * 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 512 * 512 * 8


@pytest.mark.parametrize("n_threads", [1, 3])
def test_errors_name_the_file(paths, tmp_path, n_threads):
    transformer = RegionCovariance(n_threads=n_threads)
    with pytest.raises(ValueError, match=r"4\.png: .*smaller than one tile"):
        clone(transformer).set_params(tile=17).transform(paths)
    with pytest.raises(FileNotFoundError, match=r"absent\.png"):
        transformer.transform([*paths, tmp_path / "absent.png"])
    Image.new("F", (9, 9), np.nan).save(tmp_path / "nan.tif")
    with pytest.raises(ValueError, match=r"nan\.tif: .*finite"):
        transformer.transform([paths[0], tmp_path / "nan.tif", paths[1]])
    paths[2].write_bytes(paths[2].read_bytes()[:200])
    with pytest.raises(ValueError, match=r"2\.png: .*truncated"):
        transformer.transform(paths)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, "a.png", "list of images"),
        ({}, np.ones((9, 9)), r"\[image\]"),
        ({}, np.ones((9, 9, 3)), r"\[image\]"),
        ({}, [], "no images"),
        ({}, [np.ones((9, 9)), np.ones((9, 9), int)], "image 1: .*no evident range"),
        ({"features": "gabor"}, [np.ones((9, 9))], "features must be"),
        ({"size": -1}, [np.ones((9, 9))], "size must be"),
        (
            {"features": lambda image: image.transpose(2, 0, 1)},
            [np.ones((9, 9, 3)), np.ones((9, 9, 2))],
            "image 1: features returned 2 planes",
        ),
    ],
)
def test_refusals(options, X, message):
    with pytest.raises(ValueError, match=message):
        RegionCovariance(**options).fit_transform(X)


def test_in_a_pipeline(tmp_path):
    rng = np.random.default_rng(0)
    y = ["across", "down"] * 8
    X = [gaussian_filter(rng.random((24, 24)), (0, 1) if c == "across" else (1, 0)) for c in y]
    pipeline = make_pipeline(RegionCovariance(), spdiv.SteinRidgeClassifier())
    search = GridSearchCV(pipeline, {"regioncovariance__tile": [None, 8]}, cv=2).fit(X, y)
    assert search.cv_results_["mean_test_score"].tolist() == [1, 1]
    spdiv.save(search.best_estimator_, tmp_path / "model.npz")
    for model in (spdiv.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(search))):
        assert model.predict(X).tolist() == y


class RowsAsImages(TransformerMixin, BaseEstimator):
    """Lets scikit-learn's checks, which feed tables, reach the transformer."""

    def __init__(self, inner):
        self.inner = inner

    def _images(self, X, reset):
        return [np.outer([1, 2, 4], row) for row in validate_data(self, X, reset=reset)]

    def fit(self, X, y=None):
        self.inner_ = clone(self.inner).fit(self._images(X, reset=True), y)
        return self

    def transform(self, X):
        images = [image.astype(float) for image in self._images(X, reset=False)]
        return self.inner_.transform(images).reshape(len(images), -1)


def test_scikit_learn_checks():
    results = estimator_checks.check_estimator(RowsAsImages(RegionCovariance()), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30
    assert not get_tags(RegionCovariance()).requires_fit
    for check in (
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_mixin_order,
    ):
        check("RegionCovariance", RegionCovariance())
