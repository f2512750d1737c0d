"""The views of a matrix: itself under a few offsets, in a tangent space or for the Stein kernel."""

from dataclasses import replace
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
        sample = X.subset(rows := stratified_subset(training.codes, tuning.CHART_ROWS))
        logs = np.log(sample.variances())
        usual = np.exp(np.median(logs, axis=0))
        # One quiet artefact would be all of a harmonic mean, so quiet matrices count for less.
        levels = np.exp(np.minimum((logs - np.log(usual)).mean(axis=(1, 2)) + 2, 0))
        harmonic = blocks.noise_floor(sample, np.maximum(levels, 1e-300))
        spread = np.median(blocks.among(sample[stratified_subset(training.codes[rows], 20)]))
        smoothed |= {
            s: s * harmonic for s in tuning.SMOOTHINGS if spread > tuning.QUADRATIC * (1 + s) ** 2
        }
        offsets["loaded"] = zero + tuning.LOADING * usual[..., None] * np.eye(d)
        offsets["smoothed"] = tuning.SMOOTHINGS[-1] * harmonic

    cost, views, kernels = (d / tuning.COSTLY_SIZE) ** 3, [], {}
    # The attributes need the plain view and a kernel that know every class, as a sample may not.
    crowded = 3 * training.n_classes > tuning.SCREENING_ROWS
    for name, offset in offsets.items() if tangent else ():
        chart, places = partial(matrix_chart, offset=offset), tuning.MOST_VIEWS if cost > 1 else 1
        ridges, family = tuning.MATRIX_RIDGES, name if crowded and name == "plain" else "tangent"
        views.append(View(name, lambda X: X, chart, ridges, (), places=places, family=family))
    for smoothing, offset in smoothed.items() if stein else ():
        shifted = partial(blocks.Blocks.shifted, offset=offset)
        view = View("stein", shifted, None, (), tuning.STEIN_KERNELS, places=0, family="stein")
        if landmarks:
            view = replace(view, landmarks=(landmarks,) * 3)
        elif cost > 1:
            counts = max(int(tuning.FEW_LANDMARKS / cost**2), 16), *view.landmarks[1:]
            view = replace(view, landmarks=counts, prices={"J": tuning.PRICE * cost})
            view = view if crowded else replace(view, family=None)
        kernels[view] = smoothing

    # The core has threads of its own, so the one chunk needs no worker. These views are too much
    # alike for luck to favour one, so the scores need no shrinking.
    stack = fit_stack([*views, *kernels], lambda rows: [(rows, X.subset(rows))], training, 0, False)
    tangents = [member for member in stack.members if member.candidate.view in views]
    kernel = next((member for member in stack.members if member.candidate.view in kernels), None)
    smoothing = kernels[kernel.candidate.view] if kernel else 0.0
    return Fitted(tangents, kernel, smoothing, smoothed[smoothing], stack.intercept)
