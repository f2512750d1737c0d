"""The classifier to start with: a linear model and a kernel, mixed by their held-out loss."""

from typing import ClassVar

import numpy as np

from ..._core.arrays import Array, Floats
from ..._core.packed import Packed
from ...learner import tuning
from ...learning import state
from ...learning.blocks import Blocks
from ...learning.classifier import MatrixClassifier
from ...learning.training import TrainingSet
from .stein import SteinRidgeClassifier
from .tangent import TangentClassifier
from .views import fit_views


class AutoClassifier(MatrixClassifier):
    """The classifier of matrices to start with. It has nothing to tune.

    It mixes the log odds of a `TangentClassifier` and a `SteinRidgeClassifier`:

    $$f(X) = s f_T(X) + (1 - s) f_S(X)$$

    The share $s$ comes from stacking on held-out matrices. The first is best with many channels and
    few trials, as in motor imagery. The second is best where the classes are many or have curved
    borders, as in textures.

    `X` has the shape (n, d, d), or (n, bands, d, d) as from `BandCovariances`.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        As in scikit-learn: a factor for the weight of each class's matrices.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    tangent_ : TangentClassifier
    ridge_ : SteinRidgeClassifier
        None past 3,000 classes.
    coef_ : ndarray of shape (2,)
        The factors of their log odds, in that order. One may be 0.
    intercept_ : ndarray of shape (n_classes,)
        What is added to that sum. `fit` leaves it 0.
    filters_, patterns_ : ndarrays of shape (rank_, d)
        Those of `tangent_`. With bands they have a first axis for them.
    channels_ : ndarray of shape (rank_,)
        The channels in use: all of them, unless the training matrices share a null space.
    rank_ : int
    n_bands_ : int or None
        If X had bands, their number. Queries then have the shape (..., bands, d, d).

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> signals = np.random.default_rng(0).normal(size=(60, 4, 100))
    >>> y = np.arange(60) % 3
    >>> signals[np.arange(60), y] *= 2
    >>> X = spdiv.covariances(signals)
    >>> spdiv.AutoClassifier().fit(X[:45], y[:45]).score(X[45:], y[45:])
    1.0
    """

    _stored: ClassVar = {
        "tangent_": state.estimator(TangentClassifier),
        "ridge_": state.optional(state.estimator(SteinRidgeClassifier)),
        "coef_": state.floats("2"),
        "intercept_": state.floats("m"),
    }
    _takes_bands = True
    tangent_: TangentClassifier
    ridge_: SteinRidgeClassifier | None

    @property
    def filters_(self) -> Array:
        return self.tangent_.filters_

    @property
    def patterns_(self) -> Array:
        return self.tangent_.patterns_

    def _fit(self, training: TrainingSet) -> None:
        fitted = fit_views(training, stein=training.n_classes <= tuning.MOST_KERNEL_CLASSES)
        self.tangent_ = TangentClassifier()
        self.ridge_ = fitted.kernel and SteinRidgeClassifier()
        for part in self.tangent_, self.ridge_:
            if part is not None:
                part._fit_set(training, fitted)
        share = round(fitted.kernel.weight.item(), 12) if fitted.kernel else 0.0
        self.coef_, self.intercept_ = np.array([1 - share, share]), np.zeros(training.n_classes)

    def _scores(self, queries: Packed) -> Floats:
        rows = Blocks.of(queries, self.n_bands_)
        scores = np.tile(self.intercept_, (len(rows), 1))
        for factor, part in zip(self.coef_, (self.tangent_, self.ridge_), strict=True):
            if part is not None and factor != 0:
                scores += factor * part._scores(rows)
        return scores

    def _check_loaded(self) -> None:
        sizes = self.rank_, self.n_bands_, len(self.classes_)
        for factor, part in zip(self.coef_, (self.tangent_, self.ridge_), strict=True):
            if factor and not (part and (part.rank_, part.n_bands_, len(part.classes_)) == sizes):
                raise ValueError("its parts do not fit each other")
        if not self.coef_.any():
            raise ValueError("it uses neither of its parts")
        super()._check_loaded()
