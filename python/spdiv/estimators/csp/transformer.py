"""Common spatial patterns."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from ..._core.arrays import Array, variances
from ..._core.packed import Packed
from ..._core.parallel import interruptible
from ..._core.runtime import positive_integer
from ...geometry.linalg import congruence
from ...geometry.means import mean, mean_of
from ...learning import state
from ...learning.base import RANGE_STATE, MatrixEstimator, in_context
from ...learning.namesake import NamesakeMixin, metrics_for
from ...learning.null_space import Range
from ...learning.sampling import members
from ...learning.training import class_labels
from .joint_diagonal import joint_diagonaliser


@dataclass(eq=False, repr=False)
class CSP(NamesakeMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, MatrixEstimator):
    r"""Common spatial patterns: the spatial filters whose power differs most between the classes.

    For two classes with the mean matrices $A$ and $B$, the filters $v$ solve

    $$B v = \lambda (A + B) v$$

    They are scaled so that $v^T (A + B) v = 1$, and those whose $\lambda$ is furthest from 1/2 are
    kept. For more classes, the filters diagonalise all the means as nearly as they can, and are
    ranked by their information about the class (Grosse-Wentrup and Buss, 2008).

    Parameters
    ----------
    nfilter : int, default=4
        The number k of filters. There are no more than the matrices have dimensions.
    metric : str, default="euclid"
        The metric of the class means, as for `mean`.
    log : bool, default=True
        If True, `transform` gives the logarithm of each filter's power, (n, k). If False, it gives
        the filtered matrices, (n, k, k).

    Attributes
    ----------
    filters_ : ndarray of shape (k, d)
        If the training matrices share a null space, they give no weight to the dropped channels.
    patterns_ : ndarray of shape (k, d)
        How the source behind each filter shows in the channels.

    References
    ----------
    The definition follows pyRiemann's `CSP`, which credits Koles, Lazar and Zhou (1990).

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = [np.diag([1, 1, 2]), np.diag([1, 3, 2])]
    >>> np.exp(spdiv.CSP(1).fit_transform(X, ["left", "right"])).round(9)
    array([[0.25],
           [0.75]])
    """

    nfilter: int = 4
    metric: str = "euclid"
    log: bool = True

    _stored: ClassVar = {
        **RANGE_STATE,
        "filters_": state.numbers("k d"),
        "patterns_": state.numbers("k d"),
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the filters from the matrices X (n, d, d) and their labels y."""
        self._fit(X, y)
        return self

    @in_context
    def fit_transform(self, X: ArrayLike, y: ArrayLike) -> Array:
        """`fit`, then `transform` the same matrices."""
        # A subclass may have changed either method.
        if type(self) is not CSP:
            return self.fit(X, y).transform(X)
        return self._filtered(self._fit(X, y))

    def _fit(self, X: ArrayLike, y: ArrayLike) -> Packed:
        with self._fitting():
            k = positive_integer(self.nfilter, "nfilter")
            (metric,) = metrics_for(self.metric, "mean")
            self._settle_output()
            stack = self._training_stack(X)
            classes, codes = class_labels(y, len(stack))
            if len(classes) < 2:
                raise ValueError("y has only one class, but CSP needs two or more")
            matrices = self._fit_channels(stack, np.arange(len(stack)))
            means = np.array(
                [mean_of(matrices[rows], metric) for rows in members(codes, len(classes))]
            )
            if len(classes) == 2:
                filters = interruptible(lambda: _two_class_filters(*means), self.rank_)
            else:
                shares = np.bincount(codes) / len(codes)
                filters = _informative_filters(means, shares, mean(means, metric))
            self.filters_ = np.zeros((min(k, self.rank_), stack.shape[1]), filters.dtype)
            self.filters_[:, self.channels_] = filters[:k]
            # Inverted at a unit scale, so that no channel's unit costs digits.
            deviations = np.sqrt(means[0].diagonal().real)
            patterns = deviations[:, None] * np.linalg.inv(filters * deviations)[:, :k]
            self.patterns_ = (Range.of(self).spanning() @ patterns).T
        return matrices

    def transform(self, X: ArrayLike) -> Array:
        """The log powers (..., k) of X (..., d, d) under the filters, or the filtered matrices."""
        return self._one_pass(X, self._filtered)

    def _filtered(self, queries: Array | Packed) -> Array:
        matrices = congruence(queries, self.filters_.take(self.channels_, 1), definite=True)
        return np.log(variances(matrices)) if self.log else matrices

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the kind of table for the log powers. Matrices stay an array."""
        super().set_output(transform=transform if self.log else "default")
        return self

    def _settle_output(self) -> None:
        if self.log not in (True, False):
            raise ValueError(f"log must be True or False, not {self.log!r}")
        # Matrices must not follow scikit-learn's global choice of table either.
        self.set_output()

    @property
    def _n_features_out(self) -> int:
        return len(self.filters_)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        self._settle_output()


def _two_class_filters(first: Array, second: Array) -> Array:
    # LAPACK whitens by a Cholesky factor, which keeps its digits in mixed units.
    shares, vectors = eigh(second, first + second)
    filters: Array = vectors.conj().T[np.argsort(-np.abs(shares - 0.5), kind="stable")]
    return filters


def _informative_filters(means: Array, shares: Array, centre: Array) -> Array:
    """The joint diagonaliser's rows, of unit power at `centre`, the most informative first."""
    filters = joint_diagonaliser(means)
    powers = ((filters @ np.array([centre, *means])) * filters.conj()).real.sum(axis=2)
    filters, powers = filters / np.sqrt(powers[0, :, None]), powers[1:] / powers[0]
    # The entropy of a mixture of Gaussians, approximated by its kurtosis, less their own.
    information = -shares @ np.log(powers) / 2 - 3 / 16 * (shares @ powers**2 - 1) ** 2
    ranked: Array = filters[np.argsort(-information, kind="stable")]
    return ranked
