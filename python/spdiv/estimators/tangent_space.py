"""Matrices as vectors, for any classifier or regressor of tables."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._core.arrays import Array, Floats, as_numbers
from .._core.packed import Packed, of_one_kind
from ..geometry.linalg import congruence
from ..geometry.means import mean_of
from ..geometry.tangent import from_tangent_vectors, tangent_vectors, vector_length
from ..learning import state
from ..learning.base import in_context
from ..learning.blocks import Blocks
from ..learning.centring import CentredEstimator
from ..learning.namesake import Metrics, NamesakeMixin, metrics_for
from ..learning.null_space import Range


@dataclass(eq=False, repr=False)
class TangentSpace(
    NamesakeMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, CentredEstimator
):
    r"""Turn each matrix into a vector, in the tangent space at the mean of the training matrices.

    With $R$ that mean, and under "riemann", a matrix $X$ first becomes

    $$\log(R^{-1/2} X R^{-1/2})$$

    Under other metrics it becomes the velocity of the geodesic from $R$ to $X$. The vector lists
    the result's upper triangle row by row, with the entries off the diagonal times $\sqrt{2}$.
    For complex matrices the real parts come first, and then the imaginary parts off the diagonal.

    If `X` has the shape (n, bands, d, d), each band has its own $R$, and their vectors are joined.

    Parameters
    ----------
    metric : {"riemann", "logeuclid", "euclid", "wasserstein"} or dict, default="riemann"
        A dict has the keys "mean", which may be any metric of `mean`, and "map".
    tsupdate : bool, default=False
        If True, `transform` maps at the mean of the matrices that it is given. That follows a drift
        between sessions, and needs many matrices, of all classes, in each call.

    Attributes
    ----------
    reference_ : ndarray of shape (rank_, rank_)
        $R$. With bands it has a first axis for them.
    channels_, rank_, n_bands_
        As for `AutoClassifier`.

    References
    ----------
    The definition follows pyRiemann's `TangentSpace`, which credits Barachant, Bonnet, Congedo and
    Jutten (2012).

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = [np.diag([1, 4]), np.diag([np.e**2, 4])]
    >>> spdiv.TangentSpace().fit_transform(X)[:, 0].round(9)
    array([-1.,  1.])
    """

    metric: Metrics = "riemann"
    tsupdate: bool = False

    _stored: ClassVar = {"reference_": state.numbers("bands? rank rank")}
    _takes_bands = True

    def _metrics(self) -> list[str]:
        return metrics_for(self.metric, "mean", "map")

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn R from X (n, d, d), weighting the matrices by `sample_weight`. y is ignored."""
        with self._fitting():
            stack = self._training_stack(X)
            _, self.reference_ = self._fit_mean(stack, self._metrics()[0], sample_weight)
        return self

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Fit, and give X's vectors at `reference_`, whatever `tsupdate` is."""
        return self._warn_if_alone(self.fit(X, y, sample_weight)._vectors(X, update=False))

    def transform(self, X: ArrayLike) -> Floats:
        """The vectors of X (..., d, d): rank_ (rank_ + 1) / 2 long, or rank_^2 if complex.

        With bands, X is (..., bands, d, d), and that is the length for each.
        """
        return self._vectors(X, self.tsupdate)

    def _vectors(self, X: ArrayLike, update: bool) -> Floats:
        metrics = self._metrics()

        def vectors(stack: Array) -> Floats:
            if self.n_bands_ is None:
                return query_vectors(stack, self.reference_, metrics, update)
            bands = zip(Blocks.of(Packed(stack), self.n_bands_).parts, self.reference_, strict=True)
            return np.hstack([query_vectors(*band, metrics, update) for band in bands])

        return self._one_pass(X, vectors)

    @in_context
    def inverse_transform(self, X: ArrayLike) -> Array:
        """The matrices (..., d, d) that have these vectors at `reference_`, with every channel."""
        self._check_fitted()
        metric = self._metrics()[1]
        if self.n_bands_ is None:
            matrices = from_tangent_vectors(X, self.reference_, metric)
        else:
            vectors = as_numbers(X, "X")
            if vectors.shape[-1:] != (self._n_features_out,):
                raise ValueError(
                    f"X has shape {vectors.shape}, but the vectors of {self.n_bands_} bands have "
                    f"{self._n_features_out} entries"
                )
            bands = zip(np.split(vectors, self.n_bands_, axis=-1), self.reference_, strict=True)
            matrices = np.stack([from_tangent_vectors(*band, metric) for band in bands], axis=-3)
        if self.rank_ == self.n_features_in_:
            return matrices
        return congruence(matrices, Range.of(self).spanning())

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Names for the entries of the vectors: the class's name and a number."""
        # The step before names its second axis, which with bands is not that of the channels.
        names: Array = super().get_feature_names_out(None if self.n_bands_ else input_features)
        return names

    @property
    def _n_features_out(self) -> int:
        return vector_length(self.rank_, np.iscomplexobj(self.reference_)) * (self.n_bands_ or 1)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        self._vectors(np.empty((0, self.n_features_in_, self.n_features_in_)), update=False)


def query_vectors(
    stack: Array | Packed, reference: Array, metrics: list[str], update: bool
) -> Floats:
    """Vectors of the fitted length: at the reference or, with `update`, at the stack's own mean.

    `metrics` starts with that of the mean and that of the map.
    """
    if stack.dtype.kind == "c" and reference.dtype.kind != "c":
        raise ValueError("X is complex, but the training matrices were real: fit on complex ones")
    if update and len(stack) == 1:
        raise ValueError(
            "tsupdate=True maps a call at its own mean, which says nothing of a single matrix. "
            "Fit on calibration trials with tsupdate=False, or pass many matrices at once."
        )
    if update and len(stack) > 1:
        stack = of_one_kind(stack if isinstance(stack, Packed) else Packed(stack), reference)[0]
        reference = mean_of(stack, metrics[0])
    return tangent_vectors(stack, reference, metrics[1])
