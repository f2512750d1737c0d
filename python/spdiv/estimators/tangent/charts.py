"""The ways in which the classifier turns a matrix into a vector."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, Floats
from ..._core.parallel import interruptible, slices
from ..._core.references import References
from ...geometry.functions import invsqrtm
from ...geometry.tangent import vector_length
from ...geometry.triangles import cells, from_half_vectors
from ...learning import blocks
from ...learning.artefacts import artefact_limits, usual_levels
from ...learning.sampling import stratified_subset
from ...learning.training import TrainingSet
from . import tuning


class Chart(NamedTuple):
    """Each block X becomes the vector of D log(W (X + offset) W') D, where D is diagonal."""

    offset: Array
    whitener: Array
    gains: Floats
    """The diagonals of D, (blocks, d). Directions that vary much between trials get a low one."""

    def logs(self, X: blocks.Blocks) -> Floats:
        """The vectors without D."""
        return blocks.joined_logs(X, self.whitener, self.offset)

    def factors(self) -> Floats:
        """What D multiplies each entry of those by."""
        d = self.gains.shape[1]
        rows, columns = cells(d, vector_length(d, np.iscomplexobj(self.whitener)))
        return np.ravel(self.gains[:, rows] * self.gains[:, columns])


def influence(training: TrainingSet) -> tuple[Floats, Array, Array]:
    """A factor for each row's weight, a mask of the rows that are no artefacts, and the mean.

    A trial that is farther from the mean than its class usually is, is noisier by that much, and
    least squares should weigh it less. An artefact's vector grows as J, not as its root.
    """
    sample = training.subset(stratified_subset(training.codes, tuning.CHART_ROWS))
    centre = blocks.stein_mean(sample.blocks, sample.weights, tuning.CHART_TOLERANCE)
    references = [References(block) for block in centre]
    remoteness = blocks.divergences(training.blocks, references)[:, 0]
    # Anything nearer than this differs from the mean by less than the mean's own error.
    remoteness = np.maximum(remoteness, tuning.CHART_TOLERANCE**2)
    noise = np.maximum(remoteness / usual_levels(remoteness, training), 1)
    excess = np.maximum(remoteness / artefact_limits(remoteness, training), 1)
    return 1 / (noise * excess), excess == 1, centre


def charts(training: TrainingSet, usual: Array, mean: Array) -> list[Chart]:
    """A chart for each offset, placed by the rows that are no artefacts. The first has none."""
    rows = np.flatnonzero(usual)
    rows = rows[stratified_subset(training.codes[rows], tuning.CHART_ROWS)]
    X, weights = training.blocks.subset(rows), training.weights_of(rows)
    offsets = [np.zeros(X.shape[1:], np.promote_types(X.parts[0].dtype, np.float64))]
    if blocks.has_headroom(training.blocks):
        typical = np.exp(np.average(np.log(X.variances()), 0, weights))
        offsets.append(
            tuning.LOADING * typical[..., None] * np.eye(X.shape[-1], dtype=offsets[0].dtype)
        )
        offsets.append(tuning.SMOOTHING * blocks.noise_floor(X, weights))
    centres = [
        mean
        if usual.all() and not offset.any()
        else blocks.stein_mean(X.shifted(offset), weights, tuning.CHART_TOLERANCE)
        for offset in offsets
    ]
    if X.shape[-1] > tuning.COSTLY_SIZE:
        few = stratified_subset(training.codes[rows], tuning.COSTLY_ROWS)
        X, weights = X.subset(few), training.weights_of(rows[few])
    return [_chart(X, weights, *own) for own in zip(offsets, centres, strict=True)]


def _chart(X: blocks.Blocks, weights: Floats, offset: Array, centre: Array) -> Chart:
    """Whiten by the mean, and turn to the axes along which the logarithms L vary most and least.

    With V the mean of L², D is V^(-1/4): halfway to giving every entry of L one variance, since V
    holds the classes' differences too. D gains 2 points on the imagery task of benches/accuracy.
    """
    n, n_blocks, d, _ = X.shape
    whitener = invsqrtm(centre)
    vectors = blocks.joined_logs(X, whitener, offset)
    vectors -= np.average(vectors, axis=0, weights=weights)
    vectors *= np.sqrt(weights)[:, None]
    spread = np.zeros_like(whitener)
    for block, own in enumerate(np.split(vectors, n_blocks, axis=1)):
        for chunk in slices(n, d * d):
            rows = from_half_vectors(own[chunk], d).reshape(-1, d)
            spread[block] += rows.conj().T @ rows
    values, axes = interruptible(lambda: np.linalg.eigh(spread), d)
    shares = values / values.max() if values.max() > 0 else np.ones_like(values)
    gains = np.maximum(shares, tuning.LEAST_SPREAD) ** -0.25
    return Chart(offset, axes.conj().swapaxes(1, 2) @ whitener, gains)
