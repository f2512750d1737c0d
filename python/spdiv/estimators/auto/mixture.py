"""Fits the two models, and finds their shares."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax

from ..._core.arrays import Floats, Indices
from ...learning.calibration import gaussian_loss
from ...learning.training import HeldOut, TrainingSet
from ..stein_ridge.model import N_LANDMARKS
from ..tangent.tuning import COSTLY_SIZE

# The kernel first gets this many landmarks. It gets its usual number, at about ten times the cost,
# only if it then clearly beats the linear model: the targets have a shape that more could resolve.
FIRST_LANDMARKS = 500
# Past `COSTLY_SIZE` channels, a large set first shows with this many whether the kernel is of use.
TRIAL_LANDMARKS = 100
# The shares of the tangent model that are weighed, and the least that repays its cost in `predict`.
_SHARES = np.linspace(0, 1, 21)
_LEAST_SHARE = 0.03


def mix(
    training: TrainingSet,
    fit_linear: Callable[[Indices], HeldOut],
    fit_kernel: Callable[[int], HeldOut],
) -> Floats:
    """The linear model's share, for all classes or of each response.

    `fit_linear` is given the rows to score, and `fit_kernel` the number of landmarks.
    """
    m, size, costly = (
        training.n_classes,
        len(training.codes),
        training.blocks.shape[-1] > COSTLY_SIZE,
    )
    tries = [TRIAL_LANDMARKS] * (costly and size > FIRST_LANDMARKS) + [FIRST_LANDMARKS]
    linear = None
    # With under two landmarks a class, a try would show little and cost as much.
    for landmarks in [count for count in tries if count >= 2 * m] + [N_LANDMARKS]:
        kernel = fit_kernel(landmarks)
        linear = linear or fit_linear(kernel.rows)
        rows, *scores = _on_common_rows(linear, kernel)
        losses, n = _losses(training, rows, *scores)
        # Where the kernel is most of a query's time, its share must earn its place as a parameter
        # does by Akaike's criterion: by lowering the total loss by 1.
        useless = costly & (n * (losses[-1] - losses.min(axis=0)) < 1)
        # The error of a mean loss over n groups is about 1 / sqrt(n).
        wins = (losses[-1] - losses[0]).max() * np.sqrt(n) > 1
        if useless.all() or landmarks >= size or not (wins or landmarks == TRIAL_LANDMARKS):
            break

    # The mean of the shares s, weighted by exp(-n loss(s) / 2). That is the root of their
    # likelihood, since held-out scores come from overlapping fits and are not independent.
    likelihoods = np.exp(-n / 2 * (losses - losses.min(axis=0)))
    share = _SHARES @ likelihoods / likelihoods.sum(axis=0)
    return np.where(useless, 1, np.clip((share - _LEAST_SHARE) / (1 - 2 * _LEAST_SHARE), 0, 1))


def _on_common_rows(linear: HeldOut, kernel: HeldOut) -> tuple[Indices, Floats, Floats]:
    rows, first, second = np.intersect1d(linear.rows, kernel.rows, return_indices=True)
    return rows, linear.scores[first], kernel.scores[second]


def _losses(
    training: TrainingSet, rows: Indices, linear: Floats, kernel: Floats
) -> tuple[Floats, int]:
    """For each share s, the losses of the scores s linear + (1 - s) kernel; and the groups."""
    weights, n = training.weights_of(rows) / len(rows), len(np.unique(training.groups[rows]))
    if training.responses is not None:
        a, b = linear - training.responses[rows], kernel - training.responses[rows]
        return np.array([gaussian_loss(s * a + (1 - s) * b, weights) for s in _SHARES]), n
    # Classes run down the columns, since NumPy is slow to reduce along a short last axis.
    a, b, own = linear.T.copy(), kernel.T.copy(), (training.codes[rows], np.arange(len(rows)))
    losses = np.array([-log_softmax(s * a + (1 - s) * b, axis=0)[own] for s in _SHARES])
    return losses @ weights[:, None], n
