"""The ways in which the classifier turns a matrix into a vector."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, Floats, variances
from ..._core.parallel import interruptible, slices
from ...geometry.divergences import pairwise
from ...geometry.functions import invsqrtm
from ...geometry.means import mean
from ...geometry.tangent import log_vectors
from ...geometry.triangles import cells, from_half_vectors
from ...learning.null_space import hermitian_part
from ...learning.sampling import stratified_subset
from ...learning.smoothing import artefact_limits, class_medians, has_headroom, noise_floor
from ...learning.training import TrainingSet

# What may be added to every matrix: these shares of each channel's usual variance, which damp the
# directions that the sensors barely see; or this multiple of the harmonic mean, which damps those
# that are quiet in some trials.
LOADINGS = (0.01, 0.1)
SMOOTHING = 16.0
# A chart need only lie amid the data, so it is placed by a sample, and roughly.
_SAMPLE_ROWS = 500
_TOLERANCE = 1e-3
# No direction is taken to vary less than this share of the one that varies most.
_LEAST_SPREAD = 1e-6


class Chart(NamedTuple):
    """X becomes the vector of D log(W (X + offset) W') D, where D is diagonal."""

    offset: Array
    whitener: Array
    gains: Floats
    """The diagonal of D. Directions that vary much from trial to trial get a low one."""

    def factors(self, length: int) -> Floats:
        """What D multiplies each entry of the logarithm's vector by."""
        rows, columns = cells(len(self.gains), length)
        return self.gains[rows] * self.gains[columns]


def influence(training: TrainingSet, n_threads: int | None) -> tuple[Floats, Array]:
    """A factor for each row's weight, and a mask of the rows that are no artefacts.

    A trial that is farther from the mean than its class usually is, is noisier by that much, and
    least squares should weigh it less. An artefact's vector grows as J, not as its root.
    """
    sample = training.subset(stratified_subset(training.codes, _SAMPLE_ROWS))
    centre = _centre(sample.matrices, sample.weights, n_threads)
    remoteness = pairwise(centre, training.matrices, n_threads=n_threads, progress=False)[0]
    # Anything nearer than this differs from the mean by less than the mean's own error.
    remoteness = np.maximum(remoteness, _TOLERANCE**2)
    noise = np.maximum(remoteness / class_medians(remoteness, training.codes), 1)
    excess = np.maximum(remoteness / artefact_limits(remoteness, training.codes), 1)
    return 1 / (noise * excess), excess == 1


def charts(training: TrainingSet, usual: Array, n_threads: int | None) -> list[Chart]:
    """A chart for each offset, placed by the rows that are no artefacts. The first has none."""
    rows = np.flatnonzero(usual)
    rows = rows[stratified_subset(training.codes[rows], _SAMPLE_ROWS)]
    matrices, weights = hermitian_part(training.matrices[rows]), training.weights_of(rows)
    offsets = [np.zeros_like(matrices[0])]
    if has_headroom(training.matrices):
        typical = np.diag(np.exp(np.average(np.log(variances(matrices)), 0, weights)))
        offsets += [offsets[0] + loading * typical for loading in LOADINGS]
        offsets.append(SMOOTHING * noise_floor(matrices, weights, n_threads))
    return [_chart(matrices, weights, offset, n_threads) for offset in offsets]


def _centre(matrices: Array, weights: Floats, n_threads: int | None) -> Array:
    return mean(matrices, "stein", weights, tol=_TOLERANCE, n_threads=n_threads, progress=False)


def _chart(matrices: Array, weights: Floats, offset: Array, n_threads: int | None) -> Chart:
    """Whiten by the mean, and turn to the axes along which the logarithms L vary most and least.

    With V the mean of L², D is V^(-1/4): halfway to giving every entry of L one variance, since V
    holds the classes' differences too.
    """
    n, d, _ = matrices.shape
    whitener = invsqrtm(_centre(matrices + offset, weights, n_threads), n_threads=n_threads)
    vectors = log_vectors(matrices, whitener, offset, n_threads=n_threads, progress=False)
    vectors -= np.average(vectors, axis=0, weights=weights)
    vectors *= np.sqrt(weights)[:, None]
    spread = np.zeros_like(whitener)
    for block in slices(n, d * d):
        rows = from_half_vectors(vectors[block], d).reshape(-1, d)
        spread += rows.conj().T @ rows
    values, axes = interruptible(lambda: np.linalg.eigh(spread), d)
    shares = np.maximum(values / values[-1], _LEAST_SPREAD) if values[-1] > 0 else np.ones(d)
    return Chart(offset, axes.conj().T @ whitener, shares**-0.25)
