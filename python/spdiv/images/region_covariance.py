"""Images to a stack of descriptors, as a scikit-learn transformer."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .._core.arrays import Floats
from .._core.parallel import in_threads
from .._core.runtime import progress_bar, thread_count
from ..learning import state
from ..learning.base import Estimator, StackTransformerMixin
from .descriptors import (
    Features,
    Shape,
    as_pair,
    as_size,
    extent,
    feature_kind,
    prepare,
    tile_regions,
)
from .planes import DIMENSIONS, region_covariances
from .reading import ImageLike, naming, pixels_of

# A batch is handed to the core once it holds this many values (8 MB) or images.
_BATCH_VALUES = 1 << 20
_BATCH_IMAGES = 256
# Each reader holds one decoded image. Large ones get fewer readers: 256 MB of floats between them.
MAX_READERS = 8
_READ_AHEAD_VALUES = 1 << 25
# The readers are counted anew once each has read this many.
_IMAGES_A_TURN = 32
# `iter_tiles` gives about this many values at a time (32 MB).
_PART_VALUES = 1 << 22


@dataclass(eq=False, repr=False)
class RegionCovariance(StackTransformerMixin, Estimator):
    """Turn images, or paths of image files, into region covariance descriptors.

    Each image gives ``describe(image, features, size)``. Files are read as they are needed, in
    parallel, so a long list of paths costs little more memory than its descriptors. Nothing is
    learned: `transform` works without `fit`.

    Parameters
    ----------
    features : {"texture", "person", "face", "octaves", "grey-octaves"} or callable
        As for `describe`. A callable may be called from several threads at once.
    size : (height, width) or int, optional
        Resize each image first. "person" and "face" hold pixel positions, so they need it when
        the images differ in size.
    tile : (height, width) or int, optional
        Cut each image into whole tiles. `transform_tiles` gives the descriptor of each tile;
        `transform` gives their arithmetic mean, and so still one matrix an image.
        In a `TilePipeline` the tiles vote instead.

    Attributes
    ----------
    source_size_ : (height, width)
        Only in a model made by ``spdiv fit``: the median size of its training pictures, from
        which ``spdiv segment`` takes its scale and window.
    novelty_limits_ : ndarray of shape (4,)
        Only in a `TilePipeline`: the limits of the median and the upper quartile of the novelty of
        an image's tiles, and then of its distinct tiles. Without it they are 1.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> images = np.random.default_rng(0).random((4, 64, 48))
    >>> spdiv.RegionCovariance().fit_transform(images).shape
    (4, 5, 5)
    >>> tiles, owners = spdiv.RegionCovariance(tile=32).transform_tiles(images)
    >>> tiles.shape, owners.tolist()
    ((8, 5, 5), [0, 0, 1, 1, 2, 2, 3, 3])
    """

    features: Features = "texture"
    size: Shape | None = None
    _: KW_ONLY
    tile: Shape | None = None

    _stored: ClassVar = {
        "source_size_": state.optional(state.pair()),
        "novelty_limits_": state.optional(state.floats("4", positive=True)),
    }
    source_size_: tuple[int, int] = field(init=False)

    def fit(self, X: Iterable[ImageLike], y: object = None) -> Self:
        """Check the parameters, and that X is a collection of images. No image is read."""
        feature_kind(self.features)
        as_size(self.size)
        as_pair(self.tile, "tile")
        self._running()
        if not isinstance(X, Iterator) and len(as_sequence(X)) == 0:
            raise ValueError("X holds no images")
        self.__dict__.pop("novelty_limits_", None)
        return self

    def transform(self, X: Iterable[ImageLike]) -> Floats:
        """One descriptor for each image.

        Parameters
        ----------
        X : n arrays, Pillow images or paths, or an array of shape (n, h, w) or (n, h, w, 3)
            The images may differ in size.

        Returns
        -------
        ndarray of shape (n, d, d)
        """
        with self._running():
            return self._joined([batch.mean(axis=1) for batch in self._batches(X)])

    def transform_tiles(self, X: Iterable[ImageLike]) -> tuple[Floats, NDArray[np.intp]]:
        """The descriptor of every tile; without `tile`, an image is its own one tile.

        Returns
        -------
        matrices : ndarray of shape (k, d, d)
            Image by image, and row by row within an image.
        owners : ndarray of shape (k,)
            The position in X of each tile's image: ``y[owners]`` labels the tiles, and
            ``groups=owners`` keeps an image on one side of a split.
        """
        with self._running():
            return self._flattened(list(self._batches(X)))

    def iter_tiles(self, X: Iterable[ImageLike]) -> Iterator[tuple[Floats, NDArray[np.intp]]]:
        """`transform_tiles` of one run of images after another, so that memory stays bounded."""
        source = self._batches(X)
        while True:
            batches: list[Floats] = []
            # The context must close before each yield, or it would hold for the caller's code.
            with self._running():
                for batch in source:
                    batches.append(batch)
                    if (
                        sum(b.size for b in batches) >= _PART_VALUES
                        or len(batches) >= _BATCH_IMAGES
                    ):
                        break
            if not batches:
                return
            yield self._flattened(batches)

    def _flattened(self, batches: list[Floats]) -> tuple[Floats, NDArray[np.intp]]:
        counts = np.array([len(tiles) for batch in batches for tiles in batch], dtype=np.intp)
        matrices = self._joined([batch.reshape(-1, *batch.shape[2:]) for batch in batches])
        return matrices, np.repeat(np.arange(len(counts)), counts)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _n_channels_out(self) -> int:
        return DIMENSIONS.get(feature_kind(self.features), 0)

    def _joined(self, stacks: list[Floats]) -> Floats:
        if stacks:
            return np.concatenate(stacks)
        d = self._n_channels_out()
        return np.empty((0, d, d))

    def _batches(self, X: Iterable[ImageLike]) -> Iterator[Floats]:
        """Descriptors of shape (images, tiles, d, d), for one run of images after another."""
        kind, tile = feature_kind(self.features), as_pair(self.tile, "tile")
        images = as_sequence(X)

        def described(batch: list[Floats], start: int) -> Floats:
            try:
                boxes = tile_regions(extent(batch[0], kind), tile) if tile else None
                return region_covariances(batch, kind, boxes)
            except ValueError:
                if len(batch) == 1:
                    with naming(images[start], f"image {start}"):
                        raise
            # The core knows only positions within the batch: find the image at fault.
            return np.concatenate([described([one], start + i) for i, one in enumerate(batch)])

        batch: list[Floats] = []
        start = values = planes = 0
        with progress_bar(len(images), "describing", unit="image") as bar:

            def flushed() -> Floats:
                nonlocal start, values
                result = described(batch, start)
                bar.update(len(batch))
                start, values = start + len(batch), 0
                batch.clear()
                return result

            for image in self._prepared(images):
                planes = planes or len(image)
                if kind == "planes" and len(image) != planes:
                    with naming(images[start + len(batch)], f"image {start + len(batch)}"):
                        raise ValueError(
                            f"features returned {len(image)} planes, but {planes} for the images "
                            "before it"
                        )
                # The images of a batch share their tiles.
                if tile and batch and image.shape != batch[0].shape:
                    yield flushed()
                batch.append(image)
                values += image.size
                del image  # So that a large one is freed before the next is read.
                if values >= _BATCH_VALUES or len(batch) >= _BATCH_IMAGES:
                    yield flushed()
            if batch:
                yield flushed()

    def _prepared(self, images: Sequence[ImageLike]) -> Iterator[Floats]:
        """Each image as the core takes it, in order, with a few being read ahead."""
        size = as_size(self.size)
        readers = min(thread_count(), MAX_READERS, len(images))

        def load(index: int) -> Floats:
            with pixels_of(images[index], f"image {index}") as pixels:
                return prepare(pixels, self.features, size)

        # Scaling an array is quicker than handing it to a thread, and a Pillow image that has
        # not been decoded yet is unsafe to share between threads.
        slow = size or callable(self.features) or any(_is_path(image) for image in images)
        if readers < 2 or not slow or any(isinstance(image, Image.Image) for image in images):
            yield from map(load, range(len(images)))
            return
        start, stop, workers = 0, 1, 1
        while turn := range(len(images))[start:stop]:
            largest = 1
            for image in in_threads(load, turn, workers):
                largest = max(largest, image.size)
                yield image
            workers = min(readers, max(1, _READ_AHEAD_VALUES // largest))
            start, stop = stop, stop + _IMAGES_A_TURN * workers


def _is_path(image: object) -> bool:
    return isinstance(image, str | os.PathLike)


def as_sequence(X: Any) -> Sequence[ImageLike]:
    if _is_path(X) or isinstance(X, Image.Image) or not isinstance(X, Iterable):
        raise ValueError(f"X must be a list of images or paths, not one {type(X).__name__}")
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) == 2 and shape[1] == 1:  # One column of a table, holding paths.
        return list(np.asarray(X)[:, 0])
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4)):
        raise ValueError(
            f"X has shape {shape}, which looks like one image or like flattened ones; pass "
            "[image], or a stack of shape (n, h, w) or (n, h, w, 3)"
        )
    return list(X)
