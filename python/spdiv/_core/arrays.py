"""Turns what users pass into the arrays that the Rust core reads. It checks the values."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import native
from .runtime import Call

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_READY = {np.dtype(code) for code in "fdFD"}


def as_numbers(values: ArrayLike, name: str) -> Array:
    """An array of float32, float64, complex64 or complex128, in any layout.

    Single precision is kept, since it sets how nearly singular a matrix may be.
    """
    if type(values) is np.ndarray and values.dtype in _READY:
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; drop or fill them first")
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse, but dense data is required; use its toarray()")
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = np.array(array.tolist())
    except ValueError as error:
        shapes = [np.shape(item) for item in values]  # type: ignore[union-attr]
        odd = [i for i, shape in enumerate(shapes) if shape != shapes[0]]
        fault = f"item {odd[0]} has {shapes[odd[0]]} and item 0 has {shapes[0]}" if odd else error
        trials = name
        if len(shapes[0]) == 1:
            trials = f"[[row] for row in {name}]"
        elif len({shape[1:] for shape in shapes}) == 1:
            trials = f"[np.transpose(trial) for trial in {name}]"
        raise ValueError(
            f"the items of {name} must all have one shape, but {fault}. If they are trials of "
            f"unequal length, pass spdiv.covariances({trials})."
        ) from None
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "c":
        return array.astype(np.complex64 if size <= 8 else np.complex128, copy=False)
    if kind not in "fiub":
        raise ValueError(f"{name} must hold numbers, not {array.dtype.name} values")
    with np.errstate(over="ignore"):  # The core reports infinities, with their place.
        return array.astype(np.float32 if kind == "f" and size <= 4 else np.float64, copy=False)


def contiguous(array: Array) -> Array:
    """The array in C order and aligned, copied only if it is not."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def median(values: Array) -> float:
    """NumPy's, which takes ten times as long on the few hundred values that a fit often has."""
    ordered = np.sort(values, axis=None)
    return float(ordered[(values.size - 1) // 2] + ordered[values.size // 2]) / 2


def variances(matrices: Array) -> Floats:
    """The diagonal of each matrix, as a copy in double precision."""
    diagonals: Floats = matrices.diagonal(0, -2, -1).real.astype(np.float64)
    return diagonals


def log_deviations(matrices: Array) -> Floats:
    """The logarithm of each channel's standard deviation."""
    return np.log(variances(matrices)) / 2


def hermitian_part(matrices: Array) -> Array:
    """A copy in double precision, rid of the asymmetry that single precision excused."""
    half: Array = np.multiply(matrices, 0.5, dtype=np.result_type(matrices, np.float64))
    whole: Array = np.add(half, half.swapaxes(-1, -2).conj(), order="C")
    return whole


def most_channels(array: Array) -> int:
    """The size limit for matrices of this array's kind."""
    return native.MAX_SIZE // 2 if array.dtype.kind == "c" else native.MAX_SIZE


def read_only(array: Array) -> Array:
    """A view that refuses edits, for an array of which a model also keeps a packed copy."""
    view = array.view()
    view.flags.writeable = False
    return view


def _from_mne(X: Any, name: str) -> Any:
    """The matrix of MNE's Covariance, or of each in a list. MNE's signals are refused."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    kinds = {kind.__name__ for kind in type(first).__mro__ if kind.__module__.startswith("mne.")}
    if not kinds:
        return X
    if "Covariance" not in kinds:
        raise TypeError(
            f"{name} holds MNE's {type(first).__name__}, but covariance matrices belong here. Put "
            f"spdiv.Covariances() first in the pipeline, or pass spdiv.covariances({name})."
        )
    if first is not X:
        check_same_channels(X)
        return [_from_mne(item, name) for item in X]
    return np.diag(X.data) if X.data.ndim == 1 else X.data


def check_same_channels(*arguments: Any, known: Array | None = None) -> Array | None:
    """The channels of MNE's Covariances, alone or in lists. All must be the same, and `known`."""
    if known is None and all(type(X) is np.ndarray for X in arguments):
        return None
    found = {} if known is None else {tuple(known.tolist()): None}
    found |= {
        tuple(f"{name} (bad)" if name in item["bads"] else name for name in item.ch_names): None
        for X in arguments
        for item in (X if isinstance(X, list | tuple) else [X])
        if isinstance(item, dict) and hasattr(item, "ch_names")
    }
    if len(found) > 1:
        one, other, *_ = map(list, found)
        raise ValueError(
            f"one of MNE's Covariances has the channels {one} and another {other}, but they need "
            "the same channels and bad channels, in the same order. Give each the same list of "
            "good ones, with pick_channels(names, ordered=True)."
        )
    return np.array(*found) if found else None


def as_comparable(X: ArrayLike, Y: ArrayLike, names: tuple[str, str]) -> tuple[Array, Array]:
    """Two arguments as arrays of matrices of the same channels, both real or both complex."""
    check_same_channels(X, Y)
    return comparable(as_matrices(X, names[0]), as_matrices(Y, names[1]), names)


def as_matrices(X: ArrayLike, name: str) -> Array:
    """An array of shape (..., d, d), in any layout."""
    array = as_numbers(X if type(X) is np.ndarray else _from_mne(X, name), name)
    shape = array.shape
    if shape == (0,):
        return np.empty((0, 1, 1))
    if len(shape) < 2 or shape[-1] != shape[-2] or not shape[-1]:
        raise ValueError(
            f"{name} has shape {shape}, but a stack of matrices has shape (n, d, d). "
            + _likely_mend(shape, name if isinstance(X, np.ndarray) else f"np.asarray({name})")
        )
    most = most_channels(array)
    if shape[-1] > most:
        raise ValueError(
            f"the matrices of {name} are {shape[-1]}x{shape[-1]}, over the limit of "
            f"{native.MAX_SIZE} channels ({native.MAX_SIZE // 2} if complex); "
            "reduce the channels first"
        )
    return array


def _likely_mend(shape: tuple[int, ...], name: str) -> str:
    if len(shape) < 2 or not shape[-1]:
        return "Reshape your data so that its last two axes hold a square matrix."
    mends = []
    if len(shape) >= 3 and shape[-3] == shape[-2]:
        layout = "MATLAB's (d, d, n) layout" if len(shape) == 3 else "(..., d, d, bands)"
        mends.append(f"If this is {layout}, pass np.moveaxis({name}, -1, -3).")
    d = math.isqrt(2 * shape[-1])
    if d > 1 and d * (d + 1) == 2 * shape[-1] and (len(shape) == 2 or shape[-2] > shape[-1]):
        mends.append(
            f"If the last axis is the triangle of a {d}x{d} matrix, unpack it into both triangles, "
            f"as with np.triu_indices({d})."
        )
    layouts = signal_layouts(len(shape), name)
    if shape[-2] < shape[-1]:
        layouts.popitem()
        layouts[f"these are raw signals ({'n, ' * (len(shape) > 2)}channels, samples)"] = name
    mends += [f"If {layout}, pass spdiv.covariances({mend})." for layout, mend in layouts.items()]
    return " ".join(mends)


def signal_layouts(ndim: int, name: str) -> dict[str, str]:
    """Other layouts of signals with that many axes, and the code that mends each."""
    swap = {"these are raw signals whose samples come first": f"{name}.swapaxes(-1, -2)"}
    if ndim == 2:
        return {"each row is a trial of one channel": f"{name}[:, None]"} | swap
    if ndim != 4:
        return swap
    return {
        "this is MOABB's (n, channels, samples, bands)": (
            f"np.concatenate(np.moveaxis({name}, -1, 0), axis=1)"
        ),
        "these are feature maps (n, channels, height, width)": (
            f"{name}.reshape(*{name}.shape[:2], -1)"
        ),
    } | swap


def as_stack(X: ArrayLike, name: str = "X") -> Array:
    """A C-contiguous array of shape (n, d, d). One matrix becomes a stack of one."""
    array = as_matrices(X, name)
    if array.ndim > 3:
        d = array.shape[-1]
        raise ValueError(
            f"{name} has shape {array.shape}, but a stack of matrices has shape (n, d, d). "
            f"Flatten its leading axes with {name}.reshape(-1, {d}, {d}). "
            f"If these are feature maps (n, channels, height, width), pass "
            f"spdiv.covariances({name}.reshape(*{name}.shape[:2], -1))."
        )
    return contiguous(array if array.ndim == 3 else array[None])


def as_complex(array: Array) -> Array:
    """The array as complex numbers of the same precision."""
    return array.astype(np.promote_types(array.dtype, np.complex64), copy=False)


def same_kind(X: Array, Y: Array) -> tuple[Array, Array]:
    """The two arrays, both complex if either is."""
    return (X, Y) if X.dtype.kind == Y.dtype.kind else (as_complex(X), as_complex(Y))


def comparable(X: Array, Y: Array, names: tuple[str, str]) -> tuple[Array, Array]:
    """Two arrays of matrices with one d, both real or both complex."""
    if X.shape[-1] != Y.shape[-1]:
        # An empty list has no d of its own.
        if not X.size:
            X = np.empty(X.shape[:-2] + Y.shape[-2:])
        elif not Y.size:
            Y = np.empty(Y.shape[:-2] + X.shape[-2:])
        else:
            raise ValueError(
                f"{names[0]} has shape {X.shape} and {names[1]} has shape {Y.shape}, but their "
                "matrices must be the same size. Use the same channels or features for both."
            )
    return same_kind(X, Y)


def for_core(stack: Array) -> Array:
    """A contiguous stack as the core reads it: complex entries as pairs of floats."""
    return stack.view(stack.real.dtype) if stack.dtype.kind == "c" else stack


def check_symmetric(X: Array, name: str = "X") -> None:
    """Raise unless a stack is finite and symmetric, with no negative variance."""
    with Call() as call:
        native.check(for_core(contiguous(X)), False, name, call)


def check_definite(X: Array, name: str = "X") -> None:
    """Raise unless every matrix of a stack is symmetric positive definite."""
    with Call() as call:
        native.check(for_core(contiguous(X)), True, name, call)


def as_weights(sample_weight: ArrayLike | None, n: int) -> Floats:
    """One weight for each of `n` matrices: finite, not negative, and not all zero."""
    if sample_weight is None:
        return np.ones(n)
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n} matrices")
    if weights.dtype.kind == "c":
        raise ValueError("sample_weight must be real")
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if bad.size:
        raise ValueError(
            f"sample_weight must be finite and not negative, but item {bad[0]} is {weights[bad[0]]}"
        )
    if n and not weights.any():
        raise ValueError("sample_weight is all zero; at least one weight must be above zero")
    return contiguous(weights.astype(np.float64, copy=False))


def encode_labels(y: ArrayLike, n: int, name: str = "y") -> tuple[Array, Indices]:
    """The sorted distinct labels, and the position among them of each of `n` labels."""
    labels = np.asarray(y)
    if labels.dtype.kind in "US" and isinstance(y, list | tuple):
        # NumPy would turn a stray NaN or number among strings into a string.
        mixed = np.array(y, dtype=object)
        if not all(isinstance(label, str | bytes) for label in mixed.flat):
            labels = mixed
    if labels.shape == (n, 1):
        labels = labels[:, 0]
    if labels.shape != (n,):
        raise ValueError(f"{name} has shape {labels.shape}, but {n} matrices need one label each")
    try:
        if labels.dtype.kind not in "biuUS":
            missing = (labels != labels) | (labels.dtype == object and labels == None)  # noqa: E711
            for first in np.flatnonzero(missing)[:1]:
                raise ValueError(f"{name} has a missing label (NaN or None) at {first}")
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(
            f"the labels in {name} must be of one kind, none missing: {error}"
        ) from None
    return classes, codes
