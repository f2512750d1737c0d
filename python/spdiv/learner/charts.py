"""A chart turns a view's blocks into features: one vector a row."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._core import native
from .._core.arrays import Array, Floats, contiguous
from .._core.runtime import Call
from ..geometry.functions import invsqrtm
from ..geometry.tangent import vector_length
from ..geometry.triangles import cells, from_half_vectors, half_vectorize
from ..learning import state
from ..learning.blocks import Blocks, joined_logs, stein_mean
from . import tuning


@dataclass(frozen=True)
class Chart(state.Record):
    """A block X becomes the vector of log(W (X + offset) W'), or with no offset that of W X.

    Then each entry is multiplied by its gain, which is low where the training rows vary much.
    """

    _stored: ClassVar = {
        "offset": state.optional(state.floats("blocks rows rows")),
        "whitener": state.floats("blocks rows rows"),
        "gains": state.floats("entries"),
        "guards": state.floats("2"),
    }
    offset: Array | None
    whitener: Array
    gains: Floats
    guards: Floats = field(default_factory=lambda: np.array([1e-9, 1e-11]))
    """Shares of a block's own size that keep it definite when one row dwarfs the rest: before the
    whitening, and after it. Valid matrices, which come as `Blocks`, need none."""

    @cached_property
    def _arrays(self) -> list[Floats]:
        return [
            contiguous(a)
            for a in (np.diagonal(np.asarray(self.offset), 0, 1, 2), self.whitener, self.gains)
        ]

    def vectors(self, blocks: Floats | Blocks) -> Floats:
        n, _, d, _ = blocks.shape
        if self.offset is None:
            vectors: Floats = (self.whitener @ np.asarray(blocks)).reshape(n, -1)
        elif isinstance(blocks, Blocks):
            vectors = joined_logs(blocks, self.whitener, self.offset)
        else:
            vectors, stack = np.empty((n, len(self.gains))), contiguous(blocks).reshape(-1, d, d)
            with Call() as call:
                native.chart_vectors(stack, self._arrays, self.guards.tolist(), vectors, call)
            return vectors
        vectors *= self.gains
        return vectors

    def as_blocks(self, vectors: Floats) -> Array:
        """The blocks (..., blocks, rows, columns) that have the vectors' inner products."""
        n_blocks, d, _ = self.whitener.shape
        parted = vectors.reshape(*vectors.shape[:-1], n_blocks, -1)
        if self.offset is None:
            return parted.reshape(*parted.shape[:-1], d, -1)
        return from_half_vectors(parted, d)

    def sharpened(self, weights: Floats) -> Floats:
        """The vectors of weights A, of (A A') A and of (A A')³ A, along a new second axis.

        Where the targets show in a few sources, A's many small singular values are noise.
        """
        norms = np.linalg.norm(weights, axis=-1, keepdims=True)
        found = np.empty((len(weights), 3, *weights.shape[1:]))
        found[:, 0] = weights / np.where(norms > 0, norms, 1)
        power = self.as_blocks(found[:, 0])
        times = np.multiply if power.shape[-2:] == (1, 1) else np.matmul
        square = times(power, power.swapaxes(-1, -2) if self.offset is None else power)
        for i, factor in enumerate((square, times(square, square)), 1):
            power = times(factor, power)
            flat = power if self.offset is None else half_vectorize(power)
            found[:, i] = flat.reshape(weights.shape)
        return found

    def sources(self, changes: Floats, centre: Floats, d: int) -> tuple[Floats, Floats]:
        """The sources behind each target's `changes` (targets, entries) of vectors about a centre.

        Returns their patterns (blocks, d, d), each how one source shows in the first d rows of a
        block, scaled by its strength; and the changes of their log power, (blocks, d, targets).
        """
        blocks = self.as_blocks(changes)
        values, axes = np.linalg.eigh((blocks @ blocks.swapaxes(-1, -2)).sum(axis=0))
        colouring = np.linalg.inv(self.whitener)[:, :d]
        patterns = (colouring @ axes)[..., ::-1][..., :d]
        # A source's filter, in whitened terms, is the shortest u that has colouring @ u = pattern.
        filters = np.linalg.pinv(colouring) @ patterns
        gains = np.where(self.gains > 0, self.gains, 1)
        blocks, powers = self.as_blocks(changes / gains), np.sum(filters**2, axis=1) + 1e-300
        if self.offset is None:
            # The power of a mean waveform M changes by 2 dM M', and its noise has a power of 1.
            mean = self.as_blocks(centre / gains).swapaxes(1, 2)
            blocks, powers = 2 * blocks @ mean, powers + np.sum((mean @ filters) ** 2, axis=1)
        contrasts = np.sum(filters * (blocks @ filters), axis=2) / powers
        # An eigenvector has no sign of its own: make each pattern's strongest channel positive.
        peaks = np.take_along_axis(patterns, np.abs(patterns).argmax(axis=1)[:, None], axis=1)
        strengths = np.sqrt(np.abs(values[:, None, ::-1][..., :d]) / (values.max() or 1))
        patterns = patterns / np.where(peaks != 0, peaks, 1) * strengths
        return patterns.swapaxes(1, 2), np.moveaxis(contrasts, 0, -1)


def typical(values: Floats) -> Floats:
    """The median, along the first axis, of the values above 0; or 0 if there are none."""
    ordered, n = np.sort(values, axis=0), len(values)
    middle = n - 1 - np.count_nonzero(ordered > 0, axis=0) // 2
    medians: Floats = np.take_along_axis(ordered, middle[None], axis=0)[0]
    return medians


def linear_chart(blocks: Floats) -> Chart:
    """Whitens the rows of blocks that are no covariances, and evens out their columns."""
    changes = blocks - blocks.mean(axis=0)
    mean = (changes @ changes.swapaxes(2, 3)).mean(axis=0)
    np.einsum("bii->bi", mean)[...] += tuning.LOADING * (np.einsum("bii->bi", mean) + 1e-10)
    whitener = invsqrtm(mean)
    spreads = np.mean((whitener @ changes) ** 2, axis=(0, 1, 2))
    # A column that never varied says nothing, whatever a later block holds there.
    gains = _gains(spreads) * (spreads > 0)
    return Chart(None, whitener, np.tile(gains, blocks.shape[1] * blocks.shape[2]))


def moment_chart(blocks: Floats, loading: float, usual: Floats | None = None) -> Chart:
    """A tangent space for semidefinite blocks, which get a share of the `usual` diagonal."""
    usual = typical(np.einsum("nbii->nbi", blocks)) + 1e-10 if usual is None else usual
    offset = loading * usual[..., None] * np.eye(blocks.shape[2])
    # The mean of the blocks brought to one size lies as well as a geometric mean, in one pass.
    sizes = np.einsum("nbii,bi->nb", blocks, 1 / usual) / blocks.shape[2] + loading
    shares = np.exp(np.log(sizes).mean(axis=0)) / sizes / len(blocks)
    sums = shares.T[:, None] @ blocks.reshape(*shares.shape, -1).swapaxes(0, 1)
    mean = sums.reshape(offset.shape) + shares.sum(axis=0)[:, None, None] * offset
    np.einsum("bii->bi", mean)[...] *= 1 + 1e-9
    return _tangent_chart(blocks, offset, mean)


def matrix_chart(blocks: Blocks, offset: Array) -> Chart:
    """A tangent space for valid matrices, at their Stein mean."""
    mean = stein_mean(blocks.shifted(offset), np.ones(len(blocks)), tuning.CHART_TOLERANCE)
    return _tangent_chart(blocks, offset, mean)


def _tangent_chart(blocks: Floats | Blocks, offset: Array, mean: Array) -> Chart:
    """Whiten by the mean, and turn to the axes along which the logarithms vary most and least."""
    n, n_blocks, d, _ = blocks.shape
    length = vector_length(d, np.iscomplexobj(mean))
    plain = Chart(offset, invsqrtm(mean), np.ones(n_blocks * length))
    vectors = plain.vectors(blocks)
    logs = plain.as_blocks(vectors - vectors.mean(axis=0))
    logs = logs.swapaxes(0, 1).reshape(n_blocks, n * d, d)
    spreads, axes = np.linalg.eigh(logs.conj().swapaxes(1, 2) @ logs)
    gains, (rows, columns) = _gains(spreads), cells(d, length)
    whitener = axes.conj().swapaxes(1, 2) @ plain.whitener
    return replace(plain, whitener=whitener, gains=np.ravel(gains[:, rows] * gains[:, columns]))


def _gains(spreads: Floats) -> Floats:
    """V^(-1/4), for second moments V: halfway to one variance, since V holds the signal too."""
    gains: Floats = np.maximum(spreads / (spreads.max() or 1), tuning.LEAST_SPREAD) ** -0.25
    return gains
