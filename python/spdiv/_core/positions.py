"""Errors about a part of the caller's stack, restated for the whole of it."""

from collections.abc import Iterator
from contextlib import contextmanager

from .arrays import Indices
from .errors import NotPositiveDefiniteError


@contextmanager
def part_of(rows: Indices | slice | None = None, channels: Indices | None = None) -> Iterator[None]:
    """Surround work on `stack[rows]` cut to `channels`."""
    try:
        yield
    except NotPositiveDefiniteError as error:
        index = error.index
        if rows is not None and isinstance(index, int):
            index = rows.start + index if isinstance(rows, slice) else int(rows[index])
        raise error.relocated(
            index, None, None if channels is None else channels.tolist(), isinstance(rows, slice)
        ) from None
