"""Kernel ridge classification under the Stein divergence."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from ..._core.arrays import Floats
from ..._core.packed import Packed
from ..._core.parallel import by_blocks
from ..._core.runtime import positive_integer
from ...learner import tuning
from ...learner.kernels import radial
from ...learning import blocks, state
from ...learning.blocks import Blocks
from ...learning.classifier import MatrixClassifier
from ...learning.training import TrainingSet
from .views import Fitted, fit_views

KERNEL_STATE = {
    "smoothing_": state.number(),
    "offset_": state.numbers("bands? rank rank"),
    "references_": state.references("n rank rank"),
    "betas_": state.floats("betas", positive=True),
    "dual_coef_": state.floats("betas n m"),
}


@dataclass(eq=False, repr=False)
class SteinRidgeClassifier(MatrixClassifier):
    r"""Ridge regression of the class indicators on the Stein kernel. It tunes itself.

    With $X_j$ the training matrices, the classes' log odds for a matrix $X$ are

    $$b + \sum_\beta \sum_j a_{\beta j} \exp(-\beta J(X + sH, X_j + sH))$$

    $H$ is the harmonic mean of the training matrices. Adding it damps the directions of little
    power, where estimated covariances are noisiest. The result still does not depend on the
    channels' units, or on how they are mixed.

    The smoothing $s$, the widths $\beta$ and the ridge are chosen by their log loss on held-out
    matrices, and settings that tie are averaged.

    Parameters
    ----------
    n_landmarks : int, default=2000
        With more training matrices than this, $j$ runs over this many of them, or over one for each
        class if that is more. All still take part in the regression, in linear time.
    class_weight
        As for `AutoClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    smoothing_ : float
        $s$.
    offset_ : ndarray of shape (rank_, rank_)
        $sH$. With bands it has a first axis for them.
    betas_ : ndarray of shape (n_betas,)
    dual_coef_ : ndarray of shape (n_betas, n_references, n_classes)
        $a$. Equal training matrices of one class count as one.
    intercept_ : ndarray of shape (n_classes,)
        $b$.
    channels_, rank_, n_bands_
        As for `AutoClassifier`.
    temperature_ : float

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> signals = np.random.default_rng(0).normal(size=(60, 4, 100))
    >>> y = np.arange(60) % 3
    >>> signals[np.arange(60), y] *= 2
    >>> X = spdiv.covariances(signals)
    >>> spdiv.SteinRidgeClassifier().fit(X[:45], y[:45]).score(X[45:], y[45:])
    1.0
    """

    _: KW_ONLY
    n_landmarks: int = tuning.MANY_LANDMARKS

    _stored: ClassVar = {**KERNEL_STATE, "intercept_": state.floats("m")}
    _takes_bands = True

    def _fit(self, training: TrainingSet, fitted: Fitted | None = None) -> None:
        landmarks = positive_integer(self.n_landmarks, "n_landmarks")
        fitted = fitted or fit_views(training, tangent=False, landmarks=landmarks)
        self.intercept_ = set_kernel_model(self, fitted, training)

    def _scores(self, queries: Packed | Blocks) -> Floats:
        return kernel_scores(self, Blocks.of(queries, self.n_bands_)) + self.intercept_


def set_kernel_model(model: Any, fitted: Fitted, training: TrainingSet) -> Floats:
    """Set the model's `KERNEL_STATE`, as if it had all the weight. Returns its intercept."""
    assert fitted.kernel is not None
    term = fitted.kernel.candidate.term(fitted.kernel.factors)
    model.smoothing_ = fitted.smoothing
    model.offset_ = blocks.stored(fitted.offset, training.n_bands)
    model.references_ = blocks.stored_list(term.landmarks.references(), training.n_bands)
    model.betas_, model.dual_coef_ = term.widths, term.duals
    return term.intercept + fitted.intercept


def kernel_scores(model: Any, queries: Blocks) -> Floats:
    """The scores without their intercept."""
    references = blocks.as_list(model.references_)
    offset = model.offset_.reshape(-1, model.rank_, model.rank_)

    def score(batch: Blocks) -> Floats:
        values = blocks.divergences(batch.shifted(offset), references)
        scores = np.zeros((len(batch), model.dual_coef_.shape[2]))
        for beta, coefficients in zip(model.betas_, model.dual_coef_, strict=True):
            scores += radial(values, beta) @ coefficients
        return scores

    return by_blocks(score, queries, len(references[0]))
