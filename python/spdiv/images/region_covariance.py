"""Images to a stack of descriptors, as a scikit-learn transformer."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.base import BaseEstimator

from .._core.arrays import Floats
from .._core.runtime import progress_bar, thread_count
from ..learning import state
from ..learning.base import StackTransformerMixin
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
from .reading import ImageLike, as_pixels

# A batch is handed to the core once it holds this many values (8 MB) or images.
_BATCH_VALUES = 1 << 20
_BATCH_IMAGES = 256
# Each reader holds one decoded image. Large ones get fewer readers: 256 MB of floats between them.
_MAX_READERS = 8
_READ_AHEAD_VALUES = 1 << 25


class RegionCovariance(StackTransformerMixin, BaseEstimator):
    """Turn images, or paths of image files, into region covariance descriptors.

    Each image gives ``describe(image, features, size)``. Files are read as they are needed, in
    parallel, so a long list of paths costs little more memory than its descriptors. Nothing is
    learned: `transform` works without `fit`.

    Parameters
    ----------
    features : {"texture", "person", "face"} or callable
        As for `describe`. A callable may be called from several threads at once.
    size : (height, width) or int, optional
        Resize each image first. "person" and "face" hold pixel positions, so they need it when
        the images differ in size.
    tile : (height, width) or int, optional
        Cut each image into whole tiles. `transform_tiles` gives the descriptor of each tile;
        `transform` gives their arithmetic mean, and so still one matrix an image.
    n_threads : int, optional
        The most threads to use. The result does not depend on it.
    progress : bool, optional
        None shows a bar on a terminal once a call has lasted 2 s; False never does.

    Attributes
    ----------
    source_size_ : (height, width)
        Only in a model made by ``spdiv fit``: the median size of its training pictures, from
        which ``spdiv segment`` takes its scale and window.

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

    _stored: ClassVar = {"source_size_": state.optional(state.pair())}
    source_size_: tuple[int, int]

    def __init__(
        self,
        features: Features = "texture",
        size: Shape | None = None,
        *,
        tile: Shape | None = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.features = features
        self.size = size
        self.tile = tile
        self.n_threads = n_threads
        self.progress = progress

    def fit(self, X: Iterable[ImageLike], y: object = None) -> Self:
        """Check the parameters, and that X is a collection of images. No image is read."""
        feature_kind(self.features)
        as_size(self.size)
        as_pair(self.tile, "tile")
        thread_count(self.n_threads)
        if not isinstance(X, Iterator) and len(_as_sequence(X)) == 0:
            raise ValueError("X holds no images")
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
        batches = list(self._batches(X))
        counts = np.array([len(tiles) for batch in batches for tiles in batch], dtype=np.intp)
        matrices = self._joined([batch.reshape(-1, *batch.shape[2:]) for batch in batches])
        return matrices, np.repeat(np.arange(len(counts)), counts)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def _n_channels_out(self) -> int:
        return DIMENSIONS.get(feature_kind(self.features), 0)

    def _joined(self, stacks: list[Floats]) -> Floats:
        if stacks:
            return np.concatenate(stacks)
        d = DIMENSIONS.get(feature_kind(self.features), 0)
        return np.empty((0, d, d))

    def _batches(self, X: Iterable[ImageLike]) -> Iterator[Floats]:
        """Descriptors of shape (images, tiles, d, d), for one run of images after another."""
        kind, tile = feature_kind(self.features), as_pair(self.tile, "tile")
        images = _as_sequence(X)

        def described(batch: list[Floats], start: int) -> Floats:
            try:
                boxes = tile_regions(extent(batch[0], kind), tile) if tile else None
                return region_covariances(
                    batch, kind, boxes, n_threads=self.n_threads, progress=False
                )
            except ValueError as error:
                if len(batch) == 1:
                    raise ValueError(f"{_name(images, start)}: {error}") from error
            # The core knows only positions within the batch: find the image at fault.
            return np.concatenate([described([one], start + i) for i, one in enumerate(batch)])

        batch: list[Floats] = []
        start = values = planes = 0
        with progress_bar(self.progress, len(images), "describing", unit="image") as bar:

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
                    raise ValueError(
                        f"{_name(images, start + len(batch))}: features returned {len(image)} "
                        f"planes, but {planes} for the images before it"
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
        readers = min(thread_count(self.n_threads), _MAX_READERS, len(images))

        def load(index: int) -> Floats:
            image = images[index]
            if isinstance(image, str | os.PathLike):
                image = as_pixels(image)  # Its errors already name the file.
            try:
                return prepare(as_pixels(image), self.features, size)
            except ValueError as error:
                raise ValueError(f"{_name(images, index)}: {error}") from error

        # Scaling an array is quicker than handing it to a thread, and a Pillow image that has
        # not been decoded yet is unsafe to share between threads.
        slow = size or callable(self.features) or any(_is_path(image) for image in images)
        if readers < 2 or not slow or any(isinstance(image, Image.Image) for image in images):
            yield from map(load, range(len(images)))
            return
        pool = ThreadPoolExecutor(readers)
        pending: deque[Future[Floats]] = deque()
        ahead = 1
        try:
            for index in range(len(images)):
                pending.append(pool.submit(load, index))
                while len(pending) > ahead:
                    ahead = min(readers, max(1, _READ_AHEAD_VALUES // pending[0].result().size))
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            # Ctrl-C must not wait for a large file to be decoded.
            pool.shutdown(wait=False, cancel_futures=True)


def _is_path(image: object) -> bool:
    return isinstance(image, str | os.PathLike)


def _name(images: Sequence[ImageLike], index: int) -> str:
    image = images[index]
    return os.fspath(image) if isinstance(image, str | os.PathLike) else f"image {index}"


def _as_sequence(X: Any) -> Sequence[ImageLike]:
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
