"""Errors from a step of a call, restated for the arguments that the caller gave."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from .arrays import Indices
from .errors import NotPositiveDefiniteError, NullSpaceError


@contextmanager
def part_of(rows: Indices | slice | None = None, channels: Indices | None = None) -> Iterator[None]:
    """Surround work on `stack[rows]` cut to `channels`, so that its errors are about the stack."""
    try:
        yield
    except NotPositiveDefiniteError as error:
        index = error.index
        if rows is not None and isinstance(index, int):
            index = rows.start + index if isinstance(rows, slice) else int(rows[index])
        named = error.channels if channels is None else channels[list(error.channels)].tolist()
        # Rows beyond a slice were not checked, and may fail too.
        partial = error.partial or isinstance(rows, slice)
        raise replace(error, index=index, channels=named, partial=partial) from None


@contextmanager
def singular_allowed(allowed: bool = True) -> Iterator[None]:
    """Surround work that accepts singular matrices, so that its errors do not offer `is_spd`."""
    try:
        yield
    except NotPositiveDefiniteError as error:
        raise replace(error, definite=error.definite and not allowed) from None


def with_axes(
    error: NotPositiveDefiniteError | NullSpaceError, shape: tuple[int, ...], banded: bool = False
) -> ValueError:
    """The error about a matrix of a flat stack, with its position in an array of that shape."""
    if len(shape) <= 3:
        return error
    index = tuple(int(i) for i in np.unravel_index(error.index, shape[:-2]))
    return replace(error, index=index, banded=banded)
