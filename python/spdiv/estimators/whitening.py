"""Whitening by the mean matrix, with or without a reduction of the dimension."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, Floats, as_matrices
from .._core.packed import Packed
from .._core.positions import singular_allowed
from .._core.runtime import check_share, positive_integer
from ..geometry.functions import invsqrtm
from ..geometry.linalg import congruence, eigh
from ..learning import state
from ..learning.base import StackTransformerMixin, in_context
from ..learning.blocks import Blocks
from ..learning.centring import CentredEstimator
from ..learning.namesake import NamesakeMixin
from ..learning.null_space import Range
from ..learning.recentring import null_projector, range_factors, range_whitener


@dataclass(eq=False, repr=False)
class Whitening(NamesakeMixin, StackTransformerMixin, CentredEstimator):
    """Mix the channels so that the mean of the training matrices becomes the identity.

    With $M$ that mean, a matrix $X$ becomes $W^H X W$, where

    $$W = M^{-1/2}$$

    With `dim_red`, $W$ holds the leading eigenvectors of $M$ instead, each divided by the square
    root of its eigenvalue.

    The matrices may share a null space, as after an average reference or an interpolated channel.
    $W$ then whitens the other directions. Without `dim_red` the results become the identity on the
    null space, so that they keep their size and each row keeps its channel.

    If `X` has the shape (n, bands, d, d), each band has its own $M$ and $W$, and `filters_`,
    `inv_filters_` and `mean_` have a first axis for the bands. All bands keep one number of
    eigenvectors, which meets `dim_red` in each of them.

    Parameters
    ----------
    metric : str, default="euclid"
        The kind of `mean`.
    dim_red : dict, optional
        ``{"n_components": k}`` keeps k eigenvectors; ``{"expl_var": share}`` the fewest that
        explain more than that share of the variance; ``{"max_cond": ratio}`` those whose eigenvalue
        is within that ratio of the largest. None of them keeps more than `rank_`.

    Attributes
    ----------
    filters_ : ndarray of shape (d, n_components_)
        The filters $W$.
    inv_filters_ : ndarray of shape (n_components_, d)
    n_components_ : int
    mean_ : ndarray of shape (rank_, rank_)
    n_matrices_seen_ : int
    channels_ : ndarray of shape (rank_,)
        The channels of `mean_`: all of them, unless the training matrices share a null space.
    rank_ : int
    n_bands_ : int or None

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = [np.diag([1, 90]), np.diag([4, 10])]
    >>> spdiv.Whitening("riemann").fit_transform(X)[0].diagonal().round(9)
    array([0.5, 3. ])
    """

    metric: str = "euclid"
    dim_red: Mapping[str, float] | None = None

    _stored: ClassVar = {
        "mean_": state.numbers("bands? rank rank"),
        "n_components_": state.count("k"),
        "whitener_": state.numbers("bands? k rank"),
        "range_factor_": state.optional(state.numbers("rank rank")),
        "range_basis_": state.optional(state.numbers("d rank")),
        "n_matrices_seen_": state.count(),
    }
    _takes_bands = True
    whitener_: Array = field(init=False)
    """W', for matrices that are cut to `channels_`."""
    range_factor_: Array | None = field(init=False)
    """The R of `range_factors`, or None where W is the M^-1/2 of the cut matrices."""
    range_basis_: Array | None = field(default=None, init=False)
    """Its Q, where the results are filled up on the null space."""

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn W from X (n, d, d), weighting the matrices by `sample_weight`. y is ignored."""
        self._fit(X, sample_weight)
        return self

    @in_context
    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """`fit`, then `transform` the same matrices."""
        # A subclass may have changed either method.
        if type(self) is not Whitening:
            return self._warn_if_alone(self.fit(X, y, sample_weight).transform(X))
        matrices = self._fit(X, sample_weight)
        return (
            self.transform(X) if matrices is None else self._warn_if_alone(self._whitened(matrices))
        )

    def _fit(self, X: ArrayLike, sample_weight: ArrayLike | None) -> Packed | None:
        """Returns the matrices in their range, unless some were left out."""
        with self._fitting():
            stack = self._training_stack(X)
            matrices, self.mean_ = self._fit_mean(stack, self.metric, sample_weight)
            found, self.range_basis_, self.range_factor_ = Range.of(self), None, None
            if self.dim_red is not None:
                _, self.range_factor_ = range_factors(found, self.mean_)
                variances, whitener = self._principal(self.mean_, self.range_factor_)
                self.whitener_ = whitener[..., : _n_kept(self.dim_red, np.atleast_2d(variances)), :]
            else:
                if self.rank_ < self.n_features_in_:
                    self.range_basis_, self.range_factor_ = range_factors(found, self.mean_)
                self.whitener_ = self._following(self.mean_)
            self.n_components_ = self.whitener_.shape[-2]
            self.n_matrices_seen_ = len(matrices) // (self.n_bands_ or 1)
        return matrices if self.n_matrices_seen_ == len(stack) else None

    @in_context
    def partial_fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sample_weight: ArrayLike | None = None,
        alpha: float | None = None,
    ) -> Self:
        """Move M the share `alpha` of the way to the mean of X, which may be one matrix.

        By default `alpha` is X's share of all the matrices so far. The first call is a `fit`. Later
        ones keep the number of filters and their signs, and without `dim_red` W stays ``M^-1/2``,
        so that a classifier which follows need not be fitted again.

        A fixed `alpha` forgets all but about the last ``1 / alpha`` calls. Those must hold every
        class in its usual share, or M follows the present class and whitens it away.
        """
        rate = None if alpha is None else check_share(alpha, "alpha")
        if not hasattr(self, "mean_"):
            return self.fit(X, y, sample_weight)
        stack = self._training_stack(X, more=True)
        batch, target = self._batch(stack, self.metric, sample_weight)
        count = len(batch) // (self.n_bands_ or 1)
        seen = self.n_matrices_seen_ + count
        if rate != 0:
            centre = self._moved(self.mean_, target, rate or count / seen, self.metric)
            self.whitener_, self.mean_ = self._following(centre), centre
        self.n_matrices_seen_ = seen
        return self

    def _following(self, centre: Array) -> Array:
        """The whitener of a new mean that is most like the present one."""
        if self.range_factor_ is None:
            return invsqrtm(centre)
        if self.range_basis_ is not None:
            return range_whitener(centre, self.range_basis_, self.range_factor_)
        whitener = self._principal(centre, self.range_factor_)[1][..., : self.n_components_, :]
        overlaps = np.einsum("...i,...i->...", self.whitener_ @ centre, whitener.conj())
        aligned: Array = whitener * np.sign(np.where(overlaps == 0, 1, overlaps))[..., None]
        return aligned

    def _principal(self, centre: Array, factor: Array) -> tuple[Floats, Array]:
        """The whole mean's positive eigenvalues, largest first, and their rows of a whitener."""
        values, vectors = eigh(factor @ centre @ factor.conj().T)
        rows = (vectors / np.sqrt(values)[..., None, :]).conj().mT
        return values[..., ::-1], rows[..., ::-1, :] @ factor

    @property
    def filters_(self) -> Array:
        self._check_fitted()
        if self.range_factor_ is not None and self.rank_ < self.n_features_in_:
            # Of all the filters that act alike on the range, eigenvectors lie within it.
            return (self.whitener_ @ np.linalg.pinv(Range.of(self).spanning(), rtol=0)).conj().mT
        return (self.whitener_ @ np.eye(self.n_features_in_)[self.channels_]).conj().mT

    @property
    def inv_filters_(self) -> Array:
        self._check_fitted()
        patterns: Array = self.whitener_ @ self.mean_
        whole = self.rank_ == self.n_features_in_
        return patterns if whole else patterns @ Range.of(self).spanning().conj().T

    def transform(self, X: ArrayLike) -> Array:
        """The whitened matrices, of shape (..., n_components_, n_components_).

        With bands, X is (..., bands, d, d), and the result has that axis too.
        """
        return self._one_pass(X, self._whitened)

    def _whitened(self, queries: Array | Packed) -> Array:
        if self.n_bands_ is None:
            matrices = congruence(queries, self.whitener_, definite=True)
        else:
            packed = queries if isinstance(queries, Packed) else Packed(queries)
            bands = zip(Blocks.of(packed, self.n_bands_).parts, self.whitener_, strict=True)
            matrices = np.stack([congruence(*band, definite=True) for band in bands], axis=1)
        if self.range_basis_ is not None:
            matrices += null_projector(self.range_basis_)
        return matrices

    @in_context
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Whitened matrices back in every channel, less what `dim_red` removed."""
        patterns, matrices = self.inv_filters_.conj().mT, as_matrices(X, "X")
        k, bands = self.n_components_, patterns.shape[:-2]
        if matrices.shape[-patterns.ndim :] != (*bands, k, k):
            raise ValueError(
                f"X has shape {matrices.shape}, but this Whitening gives matrices of "
                f"{k} x {k}" + (f", in {self.n_bands_} bands" if bands else "")
            )
        with singular_allowed():
            if not bands:
                return congruence(matrices, patterns)
            return np.stack(list(map(congruence, np.moveaxis(matrices, -3, 0), patterns)), axis=-3)

    def _n_channels_out(self) -> int:
        self._check_fitted()
        return self.n_bands_ or self.n_components_


def _n_kept(dim_red: object, variances: Floats) -> int:
    """How many of each band's descending variances `dim_red` asks for; perhaps more than exist."""
    match list(dim_red.items()) if isinstance(dim_red, Mapping) else None:
        case [("n_components", count)]:
            return positive_integer(count, "dim_red's n_components")
        case [("expl_var", Real() as share)] if 0 < float(share) <= 1:
            explained = np.cumsum(variances / variances.sum(axis=1, keepdims=True), axis=1).min(0)
            return len(explained) if share == 1 else 1 + int((explained <= float(share)).sum())
        case [("max_cond", Real() as ratio)] if float(ratio) > 1:
            return int((variances[:, :1] / variances < float(ratio)).all(axis=0).sum())
    raise ValueError(
        'dim_red must be None, {"n_components": a count}, {"expl_var": a share in (0, 1]} or '
        f'{{"max_cond": a ratio above 1}}, not {dim_red!r}'
    )
