"""Learning from the tiles of pictures, and labelling a picture by their vote."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_consistent_length, has_fit_parameter

from .._core.arrays import Array, Floats, Indices, as_weights, encode_labels
from ..learning.calibration import probabilities
from ..learning.namesake import NamesakeMixin
from ..learning.novelty import unchecked, warn_of
from .novelty import novelty_limits, picture_novelty
from .reading import ImageLike
from .region_covariance import RegionCovariance
from .summaries import WholePictures


class TilePipeline(Pipeline):
    """A pipeline from `RegionCovariance` to a classifier, in which the tiles of an image vote.

    It learns from every tile, where a plain Pipeline learns from each image's mean descriptor. So
    a few large images are enough. ``spdiv fit`` makes one whenever it cuts pictures into tiles.

    It takes the parameters of scikit-learn's Pipeline. The first step is a `RegionCovariance` with
    a `tile`, and the last has `predict_proba`.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> rough, smooth = np.random.default_rng(0).random((2, 64, 64)) * [[[1]], [[0.1]]]
    >>> steps = [("describe", spdiv.RegionCovariance(tile=16)), ("classify", spdiv.RDC())]
    >>> model = spdiv.TilePipeline(steps).fit([rough, smooth], ["rough", "smooth"])
    >>> model.predict([smooth.T]).tolist()
    ['smooth']
    """

    def __getitem__(self, index: Any) -> Any:
        # Only the whole has a vote.
        part = isinstance(index, slice) and len(self.steps[index]) < len(self)
        return Pipeline(self.steps[index]) if part else super().__getitem__(index)

    def fit(
        self,
        X: Iterable[ImageLike],
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from the tiles of n images.

        Parameters
        ----------
        X : n arrays, Pillow images or paths
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            Relative to the other images of its class. An image shares it among its tiles.
        groups : array-like of shape (n,), optional
            Images that are held out together while the classifier tunes itself. The tiles of one
            image are, unless its class has no other.
        """
        tiles, owners = descriptor_of(self).fit(X).transform_tiles(X)
        check_consistent_length(np.bincount(owners), y, groups)
        fit_tiles(self, tiles, owners, np.asarray(y), sample_weight, groups)
        return self

    def fit_transform(self, X: Sequence[ImageLike], y: ArrayLike, **params: Any) -> Any:
        """`fit`, then `transform`, which takes each image's mean descriptor through the steps."""
        return self.fit(X, y, **params).transform(X)

    def _voters(self, distinct: Indices) -> Indices | slice:
        return distinct

    def predict_proba(self, X: Iterable[ImageLike]) -> Floats:
        """Each image's vote, shape (n, n_classes)."""
        _, votes, novelty = label_images(self, X)
        warn_of(novelty > 1, "A backdrop that the training images lack is a common cause. ")
        return votes

    def novelty(self, X: Iterable[ImageLike]) -> Floats:
        """How far out each image is, shape (n,). Up to 1 is like the training set.

        It is NaN if the classifier has no `novelty`.
        """
        with unchecked():
            return label_images(self, X)[2]

    def predict_log_proba(self, X: Iterable[ImageLike]) -> Floats:
        """The logarithm of the vote, which is kept finite."""
        logs: Floats = np.log(np.maximum(self.predict_proba(X), np.finfo(np.float64).tiny))
        return logs

    def decision_function(self, X: Iterable[ImageLike]) -> Floats:
        """The logarithm of the vote or, with two classes, the log odds of `classes_[1]`."""
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def predict(self, X: Iterable[ImageLike]) -> NDArray[Any]:
        """The class that wins each image's vote, shape (n,)."""
        labels: NDArray[Any] = self.classes_[self.predict_proba(X).argmax(axis=1)]
        return labels

    score = ClassifierMixin.score


def descriptor_of(model: Any) -> Any:
    """The first step of a model that labels pictures, or `WholePictures` if it has no steps."""
    if hasattr(model, "side_"):
        return WholePictures(model)
    first = model[0] if isinstance(model, Pipeline) else None
    if not (isinstance(first, RegionCovariance) and hasattr(model[-1], "predict_proba")):
        raise ValueError(
            "the model does not label pictures: make one with 'spdiv fit', or as a fitted "
            "ImageClassifier, or a Pipeline from RegionCovariance to a classifier"
        )
    return first


def classifier_of(model: Any) -> Any:
    """The part of such a model that takes the descriptors."""
    return model[1:] if isinstance(model, Pipeline) else model


def fit_tiles(
    model: Pipeline,
    tiles: Floats,
    owners: Indices,
    y: Array,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> None:
    """Fit the steps after the descriptor. `y`, the weights and the groups are the images'."""
    # As in the vote. A backdrop's copies would otherwise be most of what a class averages.
    kept = _distinct(tiles, owners)
    described = tiles, owners, kept
    tiles, owners, codes = tiles[kept], owners[kept], encode_labels(y, len(y))[1]
    # Each image has its weight however many tiles it has, and each class the same total.
    weights = as_weights(sample_weight, len(y))[owners] / np.bincount(owners)[owners]
    weights /= np.where(weights > 0, np.bincount(codes[owners], weights)[codes[owners]], 1)
    groups = owners if groups is None else np.asarray(groups)[owners]
    given = {"sample_weight": weights, "groups": groups}
    *middle, last = (step for _, step in model.steps[1:] if step not in (None, "passthrough"))
    for step in middle:
        tiles = step.fit_transform(tiles, y[owners])
    last.fit(tiles, y[owners], **{k: v for k, v in given.items() if has_fit_parameter(last, k)})
    if getattr(last, "cover_", None) is not None:
        model[0].novelty_limits_ = novelty_limits(model, *described, codes)


def _distinct(tiles: Floats, owners: Indices) -> Indices:
    """The row of the first of each image's equal tiles, which are one piece of evidence."""
    return np.sort(np.unique(np.c_[owners, tiles.reshape(len(tiles), -1)], True, axis=0)[1])


def ballots(classifier: Any, tiles: Floats) -> Floats:
    """The probabilities that a classifier would give if all classes were equally common.

    A tile that says nothing, such as a backdrop, gets the class proportions. Counted once a tile,
    they would outvote the few tiles that do say something. `fit_tiles` makes them equal, but some
    classifiers take no weights, and others were fitted by the user. A `class_weight` stands.
    """
    odds: Floats = classifier.predict_proba(tiles)
    last = classifier[-1] if isinstance(classifier, Pipeline) else classifier
    # pyRiemann's probabilities, which a namesake gives unless it calibrates, hold no proportions.
    plain = isinstance(last, NamesakeMixin) and getattr(last, "class_offsets_", None) is None
    prior = None if plain else getattr(last, "class_prior_", None)
    if prior is None or getattr(last, "class_weight", None):
        return odds
    odds /= prior
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def answers(model: Any, tiles: Floats, owners: Indices) -> tuple[Indices, Floats, Floats]:
    """Each image's position in `classes_`, probabilities and novelty, from its descriptors.

    Tiles give their mean ballot. Other units are refused, but far images are left to the caller.
    """
    if not isinstance(model, Pipeline):
        scores, novelty = model._answers(tiles)
        return scores.argmax(axis=1), probabilities(scores, 1.0), novelty
    kept = _distinct(tiles, owners)
    novelty = picture_novelty(model, tiles, owners, kept)
    with unchecked():
        if not isinstance(model, TilePipeline):
            codes = (model[1:].predict(tiles)[:, None] == model.classes_).argmax(axis=1)
            return codes, model[1:].predict_proba(tiles), novelty
        voters = model._voters(kept)
        tiles, owners = tiles[voters], owners[voters]
        _, starts, counts = np.unique(owners, return_index=True, return_counts=True)
        votes = np.add.reduceat(ballots(model[1:], tiles), starts) / counts[:, None]
    return votes.argmax(axis=1), votes, novelty


def label_images(model: Any, X: Iterable[ImageLike]) -> tuple[Indices, Floats, Floats]:
    """The `answers` for images, from one reading of each."""
    descriptor = descriptor_of(model)
    if not isinstance(model, TilePipeline):
        matrices: Any = descriptor.transform(X) if isinstance(model, Pipeline) else X
        return answers(model, matrices, np.arange(len(matrices)))
    parts = [(np.empty(0, np.intp), np.empty((0, len(model.classes_))), np.empty(0))]
    parts += [answers(model, *part) for part in descriptor.iter_tiles(X)]
    codes, votes, novelty = map(np.concatenate, zip(*parts, strict=True))
    return codes, votes, novelty
