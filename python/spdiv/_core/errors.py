"""The errors that name a matrix."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

_SHRINK = (
    "shrink the matrices: pass spdiv.Shrinkage().fit_transform(matrices), or in a pipeline put "
    "spdiv.Shrinkage() after the step that makes them"
)
_SHRINK_BANDS = 'shrink the matrices, as with spdiv.BandCovariances(..., estimator="oas")'
_MESSAGES = {
    "not finite": "has a NaN or infinite entry at [{0}, {1}]. Drop it, or mend the data behind it.",
    "asymmetric": (
        "is not symmetric (Hermitian, if complex): entries [{0}, {1}] and [{1}, {0}] differ by "
        "more than rounding. Fill both triangles; if these are raw signals, pass them through "
        "spdiv.covariances first."
    ),
    "negative variance": (
        "is not positive definite: channel {0} has a negative variance, so it is no covariance "
        "matrix. Check its sign; if these are raw signals, pass them through spdiv.covariances."
    ),
    "zero diagonal": (
        "is not positive definite: its diagonal is all zeros. If it holds correlations, set the "
        "diagonal back to 1, as with X + np.eye({size})."
    ),
    "indefinite": (
        "is not positive definite: it is indefinite, with a clearly negative eigenvalue, so it is "
        "no covariance matrix. Check how it was computed."
    ),
    "flat channel": (
        "is not positive definite: channel {0} is flat, so it is singular, with rank {rank} of "
        "{size}. Drop that matrix or channel, or {shrink}."
    ),
    "singular": (
        "is not positive definite: it is singular, with rank {rank} of {size}. With fewer samples "
        "than channels, or an interpolated channel, {shrink}. After an average reference or ICA, "
        "drop a channel for each lost dimension; spdiv's estimators do that if all training "
        "matrices lost the same ones. If the signals were float32 and only a few matrices fail, "
        "their weakest direction may be too near its rounding: pass the signals' astype(float)."
    ),
}


def _band(index: int | tuple[int, ...], banded: bool) -> str:
    """What a position in a stack of bands means."""
    if not banded or isinstance(index, int):
        return ""
    return f" (trial {index[0] if len(index) == 2 else index[:-1]}, band {index[-1]})"


@dataclass(eq=False, repr=False)
class NotPositiveDefiniteError(ValueError):
    """A matrix is not finite, not symmetric or not positive definite.

    Attributes
    ----------
    name : str
        The argument that holds the matrix.
    index : int or tuple of int
        The position of the first such matrix; a tuple if the array has several leading axes.
    cause : str
        "not finite", "asymmetric", "negative variance", "zero diagonal", "indefinite",
        "flat channel" or "singular".
    channels : tuple of int
        The entry or channel at fault, where there is one.
    rank : int or None
        The rank of a singular matrix.
    size : int
        The number of channels.
    count : int
        How many matrices of the argument fail.
    total : int or None
        How many were checked.
    partial : bool
        Whether only a part was checked, such as a Dask chunk, so that more may fail.
    definite : bool
        Whether the call refuses every singular matrix, so that `spdiv.is_spd` says which fail.
    banded : bool
        Whether the last number of `index` is a band.

    Examples
    --------
    >>> import spdiv
    >>> try:
    ...     spdiv.pairwise([[[1, 0], [0, 1]], [[1, 1], [1, 1]]])
    ... except spdiv.NotPositiveDefiniteError as error:
    ...     print(error.index, error.cause, error.rank)
    1 singular 1
    """

    name: str
    index: int | tuple[int, ...]
    cause: str
    channels: Sequence[int]
    rank: int | None
    size: int
    count: int = 1
    total: int | None = None
    partial: bool = False
    definite: bool = True
    banded: bool = False

    def __post_init__(self) -> None:
        self.channels = tuple(self.channels)
        # Pickle rebuilds an error from its args, as it must to pass one from a worker process.
        self.args = astuple(self)

    def __str__(self) -> str:
        shrink = _SHRINK_BANDS if self.banded else _SHRINK
        reason = _MESSAGES[self.cause].format(*self.channels, **vars(self), shrink=shrink)
        if self.cause == "singular" and self.rank is not None and 2 * self.rank < self.size:
            reason += " If the signals were (n, samples, channels), use their swapaxes(-1, -2)."
        failures = "1 matrix fails" if self.count == 1 else f"{self.count:,} matrices fail"
        # Where most fail, dropping them mends nothing.
        few = self.total is None or 2 * self.count <= self.total
        hint = "; spdiv.is_spd gives a mask of the valid ones" if self.definite and few else ""
        return (
            f"matrix {self.index} of {self.name}{_band(self.index, self.banded)} {reason} "
            f"{'At least' if self.partial else 'In all,'} {failures}{hint}."
        )


@dataclass(eq=False, repr=False)
class NullSpaceError(ValueError):
    """A query has power in a direction in which the training matrices or trials had none."""

    index: int | tuple[int, ...]
    item: str = "matrix"
    banded: bool = False

    def __post_init__(self) -> None:
        self.args = astuple(self)

    def __str__(self) -> str:
        return (
            f"{self.item} {self.index} of X{_band(self.index, self.banded)} does not share the "
            "null space of the training set, so its channels do not mean what theirs did. Give it "
            "the same reference, removed ICA components and interpolated channels as in fit."
        )


_SIGNAL_MESSAGES = {
    "not finite": "has a NaN or infinite value in channel {channel}, at sample {sample}",
    "range": "has a variance beyond the range of float64 in channel {channel}; rescale the input",
    "no Tyler estimate": (
        "has no Tyler estimate: too many of its samples lie on one line or plane, as when it is "
        "padded, clipped or flat for a while. Cut that part, or use another estimator"
    ),
}


@dataclass(eq=False, repr=False)
class SignalError(ValueError):
    """A signal has no covariance. `channel` and `sample` say where, if the cause has a place."""

    signal: int
    cause: str
    channel: int | None = None
    sample: int | None = None

    def __post_init__(self) -> None:
        self.args = astuple(self)

    def __str__(self) -> str:
        return f"signal {self.signal} " + _SIGNAL_MESSAGES[self.cause].format_map(vars(self))
