"""How a view's blocks become one vector a trial, and how a direction shows in the channels."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np

from ..._core.arrays import Floats
from ..._core.packed import Packed
from ...geometry.tangent import log_vectors
from ...geometry.triangles import cells, from_half_vectors, half_vectorize
from ...learning import state
from . import tuning
from .scales import typical
from .views import View

# Shares of a block's own size that keep it definite when one channel dwarfs the rest: before the
# whitening, and after it.
_GUARDS = np.array([1e-9, 1e-11])
_identity = lru_cache(maxsize=16)(np.eye)


@dataclass(frozen=True)
class Chart(state.Record):
    """A covariance X becomes the vector of log(W (X + loading) W'), and a waveform that of W X.

    Then each entry is multiplied by its gain, which is low where the trials vary much.
    """

    _stored: ClassVar = {
        "definite": state.choice(False, True),
        "usual": state.floats("blocks rows", positive=True),
        "loading": state.number(),
        "guards": state.floats("2"),
        "whitener": state.floats("blocks rows rows"),
        "gains": state.floats("entries"),
    }
    definite: bool
    """Whether the blocks are covariance matrices."""
    usual: Floats
    """The usual diagonal (blocks, rows), of which a share `loading` is added."""
    loading: float
    guards: Floats
    whitener: Floats
    gains: Floats

    def vectors(self, blocks: Floats) -> Floats:
        """The blocks are overwritten."""
        n, _, d, _ = blocks.shape
        if not self.definite:
            return (self.whitener @ blocks).reshape(n, -1) * self.gains
        _load(blocks, self.usual, self.loading, self.guards[0])
        if d == 1:
            return np.log(blocks[..., 0, 0] * self.whitener.ravel() ** 2) * self.gains
        white = (self.whitener @ blocks @ self.whitener.swapaxes(1, 2)).reshape(-1, d, d)
        white = white + white.swapaxes(1, 2)
        diagonals = np.einsum("nii->ni", white)
        diagonals += self.guards[1] * diagonals.sum(axis=1, keepdims=True)
        vectors = log_vectors(Packed(white), 0.5**0.5 * _identity(d)).reshape(n, -1)
        vectors *= self.gains
        return vectors

    def as_blocks(self, vectors: Floats) -> Floats:
        """The blocks (..., blocks, rows, columns) that have the vectors' inner products."""
        n_blocks, d = self.usual.shape
        parted = vectors.reshape(*vectors.shape[:-1], n_blocks, -1)
        if self.definite:
            return from_half_vectors(parted, d)
        return parted.reshape(*parted.shape[:-1], d, -1)

    def sharpened(self, weights: Floats) -> Floats:
        """The vectors of weights A, of (A A') A and of (A A')³ A, along a new second axis.

        Where the targets show in a few sources, A's many small singular values are noise.
        """
        norms = np.linalg.norm(weights, axis=-1, keepdims=True)
        found = [weights / np.where(norms > 0, norms, 1)]
        power = self.as_blocks(found[0])
        square = power @ power.swapaxes(-1, -2)
        for factor in (square, square @ square):
            power = factor @ power
            found.append((half_vectorize(power) if self.definite else power).reshape(weights.shape))
        return np.stack(found, axis=1)

    def patterns(self, covariances: Floats, d: int) -> Floats:
        """The sources (blocks, d, d) behind the targets' covariances with the vectors.

        Each row is how one source shows in the d channels, scaled by its strength.
        """
        blocks = self.as_blocks(covariances)
        values, axes = np.linalg.eigh((blocks @ blocks.swapaxes(-1, -2)).sum(axis=0))
        patterns = np.linalg.solve(self.whitener, axes)[:, :d, ::-1][..., :d].swapaxes(1, 2)
        # An eigenvector has no sign of its own: make each pattern's strongest channel positive.
        peaks = np.take_along_axis(patterns, np.abs(patterns).argmax(axis=2)[..., None], axis=2)
        strengths = np.sqrt(np.abs(values[:, ::-1][:, :d, None]) / (values.max() or 1))
        scaled: Floats = patterns / np.where(peaks != 0, peaks, 1) * strengths
        return scaled


def _load(blocks: Floats, usual: Floats, loading: float, guard: float) -> Floats:
    """Add to the diagonals in place, and return each block's size (n, blocks) against the usual."""
    diagonals = np.einsum("nbii->nbi", blocks)
    sizes: Floats = (diagonals / usual).sum(axis=2) / usual.shape[1] + loading
    diagonals += (loading + guard * sizes)[..., None] * usual
    return sizes


def _whitener(mean: Floats) -> Floats:
    values, axes = np.linalg.eigh(mean)
    whitener: Floats = (axes / np.sqrt(values)[:, None]).swapaxes(1, 2)
    return whitener


def _gains(spreads: Floats) -> Floats:
    """V^(-1/4), for second moments V: halfway to one variance, since V holds the signal too."""
    gains: Floats = np.maximum(spreads / (spreads.max() or 1), tuning.LEAST_SPREAD) ** -0.25
    return gains


def lose_directions(powers: Floats) -> bool:
    """Whether over a tenth of these covariances have null directions that they do not all share.

    So it is after an ICA for each person. The logarithms would then show little else.
    """
    sizes = np.einsum("nii->n", powers) / powers.shape[1]
    scaled = powers[sizes > 0] / sizes[sizes > 0, None, None]
    spectra = np.linalg.eigvalsh(np.concatenate([scaled, scaled.sum(0)[None] / len(powers)]))
    # The gap keeps weak directions that lie about the threshold from counting.
    lost = (spectra[:-1] < tuning.NULL).sum(axis=1) > (spectra[-1] < 1000 * tuning.NULL).sum()
    return bool(lost.sum() > len(powers) / 10)


def chart_of(view: View, blocks: Floats, length: int) -> Chart:
    """The chart amid a sample of the training blocks, which are of trials of about that length."""
    n, n_blocks, d, _ = blocks.shape
    if not view.definite:
        waves = blocks - blocks.mean(axis=0)
        mean = (waves @ waves.swapaxes(2, 3)).mean(axis=0)
        usual = np.einsum("bii->bi", mean) + 1e-10
        whitener = _whitener(mean + tuning.LOADING * usual[..., None] * np.eye(d))
        spreads = np.mean((whitener @ waves) ** 2, axis=(0, 1, 2))
        # A column that never varied says nothing, whatever a later block holds there.
        gains = _gains(spreads) * (spreads > 0)
        return Chart(False, usual, 0.0, _GUARDS, whitener, np.tile(gains, d))
    # The diagonal of a level holds the squared means, which must not add to the loading.
    usual = typical(np.einsum("nbii->nbi", blocks)) + 1e-10
    usual = np.ones_like(usual) if view.kind in ("shape", "level") else usual
    loading = tuning.LIGHT_LOADING.get(view.kind, tuning.LOADING)
    loading = loading if length >= 1.5 * d else tuning.LOADING
    loading = tuning.HEAVY_LOADING if view.damped else loading
    # The mean of the blocks brought to one size lies as well as a geometric mean, in one pass.
    loaded = blocks.copy()
    sizes = _load(loaded, usual, loading, _GUARDS[0])
    mean = np.einsum("nbij,nb->bij", loaded, np.exp(np.log(sizes).mean(axis=0)) / sizes) / n
    roots = np.sqrt(np.einsum("bii->bi", mean))[:, None]
    whitener = _whitener(mean / roots / roots.swapaxes(1, 2)) / roots
    plain = Chart(True, usual, loading, _GUARDS, whitener, np.ones(1))
    # Turn to the axes along which the logarithms vary most and least.
    vectors = plain.vectors(blocks)
    logs = plain.as_blocks(vectors - vectors.mean(axis=0))
    logs = logs.swapaxes(0, 1).reshape(n_blocks, n * d, d)
    spreads, axes = np.linalg.eigh(logs.swapaxes(1, 2) @ logs)
    gains, (rows, columns) = _gains(spreads), cells(d, vectors.shape[1] // n_blocks)
    whitener = axes.swapaxes(1, 2) @ whitener
    return replace(plain, whitener=whitener, gains=np.ravel(gains[:, rows] * gains[:, columns]))
