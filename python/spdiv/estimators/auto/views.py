"""The views of a matrix: itself under a few offsets, in a tangent space or for the Stein kernel."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ...learner import tuning
from ...learner.charts import matrix_chart
from ...learner.fit import Member, fit_stack
from ...learner.views import View
from ...learning import blocks
from ...learning.sampling import stratified_subset
from ...learning.training import TrainingSet


class Fitted(NamedTuple):
    """The members of a stack, by their kind, in its order."""

    tangents: list[Member]
    kernel: Member | None
    smoothing: float
    offset: Array
    """What was added to the kernel's matrices: `smoothing` times their harmonic mean."""
    intercept: Array


def fit_views(
    training: TrainingSet, *, tangent: bool = True, stein: bool = True, landmarks: int | None = None
) -> Fitted:
    """Stack tangent spaces, the Stein kernel, or both. The kernel may be told its `landmarks`."""
    X, d = training.blocks, training.blocks.shape[-1]
    zero = np.zeros(X.shape[1:], np.promote_types(X.parts[0].dtype, np.float64))
    offsets, smoothed = {"plain": zero}, {0.0: zero}
    if blocks.has_headroom(X):
        sample = X.subset(stratified_subset(training.codes, tuning.CHART_ROWS))
        logs = np.log(sample.variances())
        usual = np.exp(np.median(logs, axis=0))
        # One quiet artefact would be all of a harmonic mean, so quiet matrices count for less.
        levels = np.exp(np.minimum((logs - np.log(usual)).mean(axis=(1, 2)) + 2, 0))
        harmonic = blocks.noise_floor(sample, np.maximum(levels, 1e-300))
        smoothed |= {smoothing: smoothing * harmonic for smoothing in tuning.SMOOTHINGS}
        offsets["loaded"] = zero + tuning.LOADING * usual[..., None] * np.eye(d)
        offsets["smoothed"] = smoothed[tuning.SMOOTHINGS[-1]]

    cost, views = (d / tuning.COSTLY_SIZE) ** 3, []
    for name, offset in offsets.items() if tangent else ():
        chart, places = partial(matrix_chart, offset=offset), tuning.MOST_VIEWS if cost > 1 else 1
        views.append(View(name, _same, chart, tuning.MATRIX_RIDGES, (), places=places))
    few, many = tuning.FEW_LANDMARKS, tuning.MANY_LANDMARKS
    counts = (landmarks,) * 3 if landmarks else (max(int(few / max(cost, 1) ** 2), 16), few, many)
    prices = {"divergences": tuning.PRICE * cost} if cost > 1 else {}
    kernels = {
        View(
            f"stein {s}",
            partial(blocks.Blocks.shifted, offset=offset),
            None,
            (),
            tuning.STEIN_KERNELS,
            counts,
            prices,
            0,
        ): s
        for s, offset in smoothed.items()
        if stein
    }

    # The core has threads of its own, so the one chunk needs no worker.
    stack = fit_stack([*views, *kernels], lambda rows: [(rows, X.subset(rows))], training, 0)
    tangents = [member for member in stack.members if member.candidate.view in views]
    kernel = next((member for member in stack.members if member.candidate.view in kernels), None)
    smoothing = kernels[kernel.candidate.view] if kernel else 0.0
    return Fitted(tangents, kernel, smoothing, smoothed[smoothing], stack.intercept)


def _same(matrices: blocks.Blocks) -> blocks.Blocks:
    return matrices
