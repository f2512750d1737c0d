"""The base classes of every estimator: fitting whole or not at all, shapes, and null spaces."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._core.arrays import (
    Array,
    Indices,
    as_matrices,
    as_stack,
    check_definite,
    check_same_channels,
    contiguous,
)
from .._core.blas import serial_blas
from .._core.errors import NotPositiveDefiniteError, NullSpaceError
from .._core.packed import Packed
from .._core.positions import part_of, singular_allowed, with_axes
from .._core.runtime import progress_bar, running
from . import state
from .blocks import flat_rows
from .null_space import RANGE_FIELDS, Range, common_range, into_range

RANGE_STATE = {"rank_": state.count("rank"), **RANGE_FIELDS}
"""What an estimator stores if it works in the common range."""

# A large call is packed and answered in blocks of this many values (64 MB), but with enough rows to
# share among threads.
_VALUES_AT_ONCE = 1 << 23
_LEAST_ROWS = 256

E = TypeVar("E", bound="Estimator")
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator):
    """An estimator whose X has three axes. Its parameters are the fields of a dataclass."""

    _stored: ClassVar[dict[str, state.Field]] = {}
    """The fitted attributes that this class adds to its bases'."""
    _fitted_mark: ClassVar = "n_features_in_"
    """An attribute that every fit sets."""
    _unsaved: ClassVar[tuple[str, ...]] = ()
    """The parameters that hold a function, and that `save` stores as None."""

    n_threads: int | None = None
    progress: bool | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Surround a fit. One that fails or is interrupted leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            with self._running(), serial_blas():
                yield
        except BaseException:
            self.__dict__ = before
            raise

    def _running(self) -> running:
        return running(self.n_threads, self.progress)

    def _check_fitted(self) -> None:
        # scikit-learn's own test builds the tags, which takes as long as predicting one matrix.
        if self._fitted_mark not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")

    def _check_loaded(self) -> None:
        """Raise if the attributes that `load` has set disagree in a way that shapes cannot show."""


def in_context(method: Callable[Concatenate[E, P], T]) -> Callable[Concatenate[E, P], T]:
    """Run a public method with its estimator's `n_threads` and `progress`."""

    @wraps(method)
    def run(self: E, /, *values: P.args, **keywords: P.kwargs) -> T:
        with self._running():
            return method(self, *values, **keywords)

    return run


class StackTransformerMixin(TransformerMixin, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer whose output has three axes, so that no table can hold it."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None, **options)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Change nothing: the output stays an array, and later steps of a pipeline give tables."""
        return self

    def _n_channels_out(self) -> int:
        """The length of the output's second axis."""
        return int(self.n_features_in_)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Names for the channels of the output: the class's name and a number."""
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{i}" for i in range(self._n_channels_out())], dtype=object)


class MatrixEstimator(Estimator):
    """An estimator of d x d matrices. Most work in their common range, by dropping channels.

    Some also take rows of several bands, (n, bands, d, d). Those are validated as one flat stack,
    so that all bands keep the same channels, and `Blocks.of` then parts them.
    """

    _stored: ClassVar = {
        "n_features_in_": state.count("d"),
        "channel_names_": state.optional(state.labels("d")),
        "n_bands_": state.optional(state.count("bands")),
    }
    _takes_bands = False
    n_bands_: int | None = None
    n_features_in_: int
    channel_names_: Array | None = None

    def _training_stack(self, X: ArrayLike, *, more: bool = False) -> Array:
        """X as a stack of at least one row. If they are `more`, the fit's channels hold."""
        stack = as_matrices(X, "X")
        if stack.ndim == 4 and not (self.n_bands_ if more else self._takes_bands):
            d = stack.shape[-1]
            raise ValueError(
                f"X has shape {stack.shape}, but {type(self).__name__} is fitted on a stack of "
                "shape (n, d, d). If the second axis holds bands, take one with X[:, band], or use "
                "AutoClassifier, TangentClassifier, SteinRidgeClassifier, AutoRegressor, "
                "TangentSpace or a new Whitening, which take them all. If each matrix is a row of "
                f"its own, pass X.reshape(-1, {d}, {d}). If these are feature maps (n, channels, "
                "height, width), pass spdiv.covariances(X.reshape(*X.shape[:2], -1))."
            )
        stack = contiguous(stack) if stack.ndim in (3, 4) else as_stack(stack)
        if stack.size == 0:
            raise ValueError("X is empty: fit needs at least one matrix")
        if not more:
            self.n_bands_ = stack.shape[1] if stack.ndim == 4 else None
        self.channel_names_ = check_same_channels(X, known=self.channel_names_ if more else None)
        return stack

    def _check_size(self, matrices: Array) -> None:
        d, bands = self.n_features_in_, self.n_bands_
        if bands and matrices.size > 0 and matrices.shape[-3:-2] != (bands,):
            raise ValueError(
                f"X has shape {matrices.shape}, but this {type(self).__name__} was fitted on a "
                f"stack of bands: give it the same ones, with shape (..., {bands}, {d}, {d})"
            )
        if matrices.size > 0 and matrices.shape[-1] != d:
            raise ValueError(
                f"X has shape {matrices.shape}, but this {type(self).__name__} was fitted on "
                f"{d} x {d} matrices: give it the same channels or features as in fit"
            )

    def _flattened(self, X: ArrayLike, function: Callable[[Array], Array]) -> Array:
        """Call `function` on X as one flat stack of the fitted size, and restore leading axes."""
        self._check_fitted()
        matrices, d = as_matrices(X, "X"), self.n_features_in_
        if self.channel_names_ is not None:
            check_same_channels(X, known=self.channel_names_)
        self._check_size(matrices)
        banded = self.n_bands_ is not None
        leading = matrices.shape[: -2 - banded]
        try:
            with self._running():
                result = function(contiguous(matrices).reshape(-1, d, d))
        except (NotPositiveDefiniteError, NullSpaceError) as error:
            shape = matrices.shape if leading or not banded else (1, *matrices.shape)
            raise with_axes(error, shape, banded) from None
        return result if len(leading) <= 1 else result.reshape(leading + result.shape[1:])

    def _fit_channels(self, stack: Array, rows: Indices) -> Packed:
        """Set `RANGE_STATE`; validate and pack those sorted rows, flat and cut to `channels_`."""
        chosen = stack if len(rows) == len(stack) else stack[rows]
        try:
            with part_of(flat_rows(rows, self.n_bands_ or 1)):
                matrices, found = common_range(chosen.reshape(-1, *stack.shape[-2:]))
        except NotPositiveDefiniteError as error:
            raise with_axes(error, stack.shape, banded=True) from None
        self._set_range(found)
        return matrices

    def _set_range(self, found: Range) -> None:
        self.n_features_in_, self.rank_ = found.null_space.shape[1], len(found.channels)
        self.channels_, self.null_space_, self.null_tolerance_ = found

    def _in_range(self, stack: Array, function: Callable[[Array], T]) -> T:
        """Call `function` on the stack cut to `channels_`. It must validate what it is given."""
        if self.rank_ == self.n_features_in_:
            return function(stack)
        with singular_allowed():
            stack = into_range(stack, Range.of(self))
            with part_of(channels=self.channels_):
                return function(stack)

    def _one_pass(self, X: ArrayLike, function: Callable[[Array], Array]) -> Array:
        """`_query` for a `function` that reads the stack only once, and validates it as it does."""
        return self._flattened(X, lambda stack: self._in_range(stack, function))

    def _rows_at_once(self, width: int = 0) -> int:
        """The queries in a block, if each needs `width` values beside its matrix."""
        return max(_VALUES_AT_ONCE // ((self.n_bands_ or 1) * self.rank_**2 + width), _LEAST_ROWS)

    def _query(
        self,
        X: ArrayLike,
        function: Callable[[Packed], Array],
        check: Callable[[Array | Packed], None] = lambda _: None,
    ) -> Array:
        """Validate and pack X, and stack `function` of its blocks. Then `check` sees all of it."""

        def answer(stack: Array) -> Array:
            step, bands = self._rows_at_once(), self.n_bands_ or 1
            queries = Packed(stack) if len(stack) <= step * bands else stack
            result = (
                function(queries)
                if isinstance(queries, Packed)
                else _in_blocks(function, stack, step, bands)
            )
            check(queries)
            return result

        return self._one_pass(X, answer)

    def _check_loaded(self) -> None:
        if self.rank_ == 0 or (np.diff(self.channels_) <= 0).any():
            raise ValueError("its channels are not in order")
        if self.n_bands_ is not None and not (self._takes_bands and self.n_bands_):
            raise ValueError("it cannot have that number of bands")


def _in_blocks(function: Callable[[Packed], Array], stack: Array, step: int, bands: int) -> Array:
    """Stack `function` of `step` rows at a time, with only those packed."""
    n = len(stack) // bands
    with progress_bar(n, "queries", unit="matrix") as bar, running(progress=False):
        for start in range(0, n, step):
            try:
                part = function(Packed(stack[start * bands : (start + step) * bands]))
            except NotPositiveDefiniteError:
                check_definite(stack)  # Its position and count are those of the whole call.
                raise
            if start == 0:
                result = np.empty((n, *part.shape[1:]), part.dtype)
            result[start : start + step] = part
            bar.update(len(part))
    return result
