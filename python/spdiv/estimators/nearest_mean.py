"""Classification by the nearest class mean."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._core import native
from .._core.arrays import Array, Floats, read_only
from .._core.packed import Packed
from .._core.references import References
from .._core.runtime import progress_bar
from ..geometry.means import mean_of
from ..learning import state
from ..learning.calibration import calibration_rows, closeness, distance_unit, squared
from ..learning.classifier import MatrixClassifier
from ..learning.sampling import N_FOLDS, NEVER, members, stratified_folds
from ..learning.training import HeldOut, TrainingSet

# The folds' means only serve to fit the temperature.
FOLD_TOLERANCE = 1e-3


@dataclass(eq=False, repr=False)
class NearestMeanClassifier(MatrixClassifier):
    r"""Give each matrix the class whose mean is nearest. It is `MDM` with other defaults.

    With $M_c$ the `mean` of class $c$, a matrix $X$ gets the class with the least

    $$D_c = J(X, M_c)$$

    Under another metric, $D_c$ is the squared distance. In `decision_function` a class scores
    $\min(D) / D_c$, or $-D_c$ if there are only two.

    Parameters
    ----------
    metric : {"stein", "logdet", "riemann", "logeuclid", "euclid", "wasserstein"}, default="stein"
        For both the means and the distances.
    class_weight
        As for `AutoClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, rank_, rank_)
        Read-only.
    channels_, rank_
        As for `AutoClassifier`.
    temperature_ : float

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = [scale * np.eye(2) for scale in (1, 4, 25, 100)]
    >>> model = spdiv.NearestMeanClassifier().fit(X, ["low", "low", "high", "high"])
    >>> model.predict(9 * np.eye(2)).tolist()
    ['low']
    """

    metric: str = "stein"

    _stored: ClassVar = {
        "references_": state.references("m rank rank"),
        "unit_": state.number(positive=True),
    }

    @property
    def means_(self) -> Array:
        return read_only(self.references_.matrices)

    def _centres(self) -> Array:
        return self.references_.matrices

    def _fit(self, training: TrainingSet) -> None:
        self.references_, self.unit_ = class_means(training, self.metric, self.metric)
        self._calibrate(training, held_out(training, self.references_, self.unit_, self.metric))

    def _scores(self, queries: Packed) -> Floats:
        return mean_scores(queries, self.references_, self.unit_)


def class_means(training: TrainingSet, metric: str, distance: str) -> tuple[References, float]:
    """The means under `metric`, ready for the `distance`; and the unit of that distance."""
    classes = members(training.codes, training.n_classes)
    means = [mean_of(training.matrices[rows], metric, training.weights[rows]) for rows in classes]
    references = References(np.array(means), distance)
    if distance not in native.WITH_UNITS:
        return references, 1.0
    return references, distance_unit(references.pairwise(means[0]))


def mean_scores(queries: Packed, means: References, unit: float) -> Floats:
    """min(D) / D, or -D for two classes, where D is the squared distance to a class's mean."""
    return closeness(squared(means.pairwise(queries) / unit, means.metric))


def held_out(training: TrainingSet, means: References, unit: float, metric: str) -> HeldOut:
    """The scores of training rows against means that lack their fold."""
    folds, scored = stratified_folds(training), calibration_rows(training)
    classes = members(training.codes, training.n_classes)
    scores = np.full((len(scored), len(classes)), np.nan)
    with progress_bar(N_FOLDS, "class means", unit="fold") as bar:
        for fold in np.unique(folds[scored][folds[scored] != NEVER]):
            held, others = folds == fold, means.matrices.copy()
            for code in np.unique(training.codes[held]):
                rows = classes[code][~held[classes[code]]]
                weights = training.weights[rows]
                others[code] = mean_of(training.matrices[rows], metric, weights, FOLD_TOLERANCE)
            queries = training.matrices[scored[held[scored]]]
            scores[held[scored]] = mean_scores(queries, References(others, means.metric), unit)
            bar.update()
    return HeldOut(scored, scores)
