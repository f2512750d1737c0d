"""The classifier of whole pictures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Floats, Indices
from .._core.blas import serial_blas
from .._core.parallel import slices
from .._core.runtime import progress_bar, running
from ..images.reading import ImageLike
from ..images.region_covariance import as_sequence
from ..images.summaries import Embedding, Summaries, summarise, view_blocks
from ..images.views import learner_views
from ..learner import tuning
from ..learner.fit import fit_stack
from ..learner.model import StackedModel
from ..learner.targets import ClassesMixin
from ..learner.views import Chunks, View, gather
from ..learning import novelty, state
from ..learning.training import ClassWeight, TrainingSet, first_copies, group_numbers

# The pictures that a query holds the summaries of (48 MB).
_AT_ONCE = 1024
# About the operations that the views spend on a summary.
_WORK = 3e6


@dataclass(eq=False, repr=False)
class ImageClassifier(ClassesMixin, StackedModel):
    """Classifies pictures, with no features, size or network to choose.

    It measures colour, slopes and spots at four scales, and takes their covariances in a few ways,
    the *views*. It fits a kernel to each view, and adds up their log odds. Pictures may be grey or
    colour, of any depth, and of mixed sizes. One picture a class is enough.

    Parameters
    ----------
    views : str or list of str, optional
        The views to use, of "grey", "stripes", "colour cells", "grey cells", "detail" and
        "embedding". By default, all.
    embedding : callable, optional
        From a list of n pictures, as `read_image` gives them, to an array (n, k), such as a
        pretrained network's vectors. They become one more view, which photographs of objects and
        scenes need. It is called on the caller's thread, with up to 32 pictures at a time. `save`
        leaves it out, so give it to the loaded model with ``set_params(embedding=...)``.
    class_weight
        As for `AutoClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    views_ : dict
        The name and the share of each view in use, the greatest first. The shares sum to 1.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> noise = np.random.default_rng(0).random((8, 32, 32))
    >>> pictures = [*noise[:4], *np.sort(noise[4:], axis=1)]
    >>> model = spdiv.ImageClassifier().fit(pictures[1:7], ["rough"] * 3 + ["shaded"] * 3)
    >>> model.predict([pictures[7], pictures[0]]).tolist()
    ['shaded', 'rough']
    """

    _stored: ClassVar = {
        "side_": state.count(),
        "class_prior_": state.floats("m", positive=True),
        "level_": state.number(),
        "source_size_": state.pair(),
    }
    _fitted_mark: ClassVar = "terms_"
    _unsaved: ClassVar = ("embedding",)

    views: str | Sequence[str] | None = None
    embedding: Embedding | None = None
    _: KW_ONLY
    class_weight: ClassWeight = None

    def fit(
        self,
        X: Iterable[ImageLike],
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from labelled pictures.

        Parameters
        ----------
        X : n paths, arrays or Pillow images, or an array of shape (n, h, w) or (n, h, w, 3)
            Files are read in parallel, and only a few pictures' pixels are held at a time.
        y : array-like of shape (n,)
            Labels.
        sample_weight : array-like of shape (n,), optional
            Relative weights. A picture of weight zero is as if absent, and is not read.
        groups : array-like of shape (n,), optional
            Pictures with one value here, such as the frames of a video, are held out together
            while the views are weighed. Equal pictures always are.
        """
        with self._fitting():
            if not (self.embedding is None or callable(self.embedding)):
                raise ValueError(f"embedding must be a function or None, not {self.embedding!r}")
            views = learner_views(self.views, self.embedding is not None)
            if len(images := _pictures(X)) == 0:
                raise ValueError("X holds no images")
            rows, codes, weights, classes, _ = self._targets(y, sample_weight, len(images))
            numbers, self.side_ = group_numbers(groups, len(images))[rows], tuning.PICTURE_SIDE
            table = self._summaries(images, rows, [view.name for view in views])
            # Copies are told by their blocks, since an embedding may round each batch differently.
            firsts = first_copies(view_blocks("colour cells", table)[:, :, ::-1, ::-1])
            training, places = TrainingSet.of_targets(
                codes, weights, classes, numbers, None
            ).with_copies_joined(merge=True, firsts=firsts)
            if training.groups_per_class.max() == 1:  # With no folds, no view can earn its price.
                views = [view for view in views if not view.prices] or views
            kept = np.unique(places, return_index=True)[1]
            chunks, evidence = partial(_chunks, table, kept), tuning.PICTURE_EVIDENCE
            self._keep(fit_stack(views, chunks, training, _WORK, shrink=False, evidence=evidence))
            share = (tuning.PICTURE_REACH / tuning.LONGEST) ** 2
            self.terms_ = [replace(t, reach=t.reach and share * t.reach) for t in self.terms_]
            height, width, self.level_ = np.median(table[kept, :3], axis=0).tolist()
            self.source_size_, self.class_prior_ = (int(height), int(width)), training.prior
        return self

    def _summaries(self, images: Any, rows: Indices, views: Iterable[str]) -> Floats:
        if isinstance(images, Summaries):
            return np.asarray(images if len(rows) == len(images) else images[rows])
        if (embedded := "embedding" in views) and self.embedding is None:
            raise ValueError(
                "this model was fitted with an embedding, which a model file cannot hold: in "
                "Python, give it the same function with model.set_params(embedding=...)"
            )
        return summarise(images, rows, self.side_, self.embedding if embedded else None)

    def _blocks(self, view: str, chunk: Floats) -> Floats:
        blocks, term = view_blocks(view, chunk), next(t for t in self.terms_ if t.view == view)
        if view == "embedding" and (k := blocks.shape[3]) != len(term.centre):
            raise ValueError(f"embedding gave {k} numbers a picture, but {len(term.centre)} in fit")
        return blocks

    def _views(self, names: list[str]) -> list[View]:
        return learner_views(names, "embedding" in names)

    def _read(self, X: Any, part: slice = slice(None)) -> tuple[Callable[[Indices], Chunks], int]:
        """The chunks of any sorted rows of X, or of that part of it, and the number of rows."""
        images = _pictures(X)
        table = self._summaries(images, np.arange(len(images))[part], self.views_)
        return partial(_chunks, table, np.arange(len(table))), len(table)

    def _answers(self, X: Any) -> tuple[Floats, Floats]:
        """Each picture's scores and its novelty. Other units are refused."""
        self._check_fitted()
        images, m = _pictures(X), len(self.classes_)
        scores, (far, levels) = np.empty((len(images), m)), np.empty((2, len(images)))
        functions = self._sum_terms, _levels
        with self._running(), serial_blas(), progress_bar(len(far), "predicting", "image") as bar:
            for part in slices(len(images), 1, _AT_ONCE):
                with running(progress=False if len(images) > _AT_ONCE else None):
                    chunks, n = self._read(images, part)
                table, levels[part] = gather(chunks(np.arange(n)), n, functions, n * _WORK)
                scores[part], far[part] = table[:, :m], table[:, m:].max(axis=1)
                bar.update(n)
        self._check_unit(levels)
        return scores, far

    def _adapted(self, chunks: Callable[[Indices], Chunks], n: int) -> None:
        self._check_unit(*gather(chunks(np.arange(n)), n, [_levels], 0))

    def _check_unit(self, levels: Floats) -> None:
        level = np.median(levels) if len(levels) else 0
        low, high = sorted([level, self.level_])
        # A dark picture is ordinary, but one that is brighter than white is in another unit.
        if low > 0 and high > max(1, low * novelty.UNIT_FACTOR / 2):
            novelty.refuse_unit(level / self.level_)

    def _scores(self, X: Any) -> Floats:
        scores, far = self._answers(X)
        novelty.warn_of(far > 1)
        return scores

    def novelty(self, X: Iterable[ImageLike]) -> Floats:
        """How far out each picture in X is, in the view where it is farthest. Up to 1 is usual."""
        return self._answers(X)[1]

    def _check_loaded(self) -> None:
        probe = summarise([np.eye(16)], np.arange(1), self.side_)
        if self.side_ < 16 or not self.terms_ or set(self.views_) != {t.view for t in self.terms_}:
            raise ValueError("its views do not fit each other")
        self._sum_terms(probe, skipped=["embedding"])


def _pictures(X: Any) -> Any:
    return X if isinstance(X, Summaries) else as_sequence(X)


def _levels(chunk: Floats) -> Floats:
    return chunk[:, 2]


def _chunks(table: Floats, kept: Indices, rows: Indices) -> Chunks:
    # Each chunk reads all of a kernel's landmarks, so many rows get long ones.
    places, size = np.arange(len(rows)), min(max(len(rows) // 64 * 8, 32), 128)
    return ((places[part], table[kept[rows[part]]]) for part in slices(len(rows), 1, size))
