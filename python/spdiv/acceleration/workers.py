"""Carries the acceleration into joblib's worker processes, and their counts back."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial, partialmethod
from typing import Any

from joblib.parallel import LokyBackend, MultiprocessingBackend

from .patch import COUNTS


def follow(accelerate: Callable[[], Any], undo: ExitStack) -> None:
    """Have joblib's processes run each batch of tasks accelerated, until `undo` is closed."""
    # The classes themselves change, so that backends which were made earlier follow too.
    for backend in LokyBackend, MultiprocessingBackend:
        name = "submit" if hasattr(backend, "submit") else "apply_async"  # Before joblib 1.5.
        plain = getattr(backend, name)
        setattr(backend, name, partialmethod(_submit, plain, accelerate))
        undo.callback(setattr, backend, name, plain)


def _submit(backend: Any, plain: Any, accelerate: Any, func: Any, callback: Any = None) -> Any:
    # Workers outlive a call, so each batch switches on and off for itself.
    return plain(backend, partial(_run, accelerate, func), callback)


def _run(accelerate: Callable[[], Any], batch: Callable[[], Any]) -> "_Counted":
    with accelerate() as acceleration:
        return _Counted(batch(), acceleration._counts())


class _Counted:
    """A worker's results. Unpickling gives them bare, and adds its counts to that process's."""

    def __init__(self, results: Any, counts: Mapping[tuple[str, str], int]) -> None:
        self._parts = results, counts

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, self._parts


def _receive(results: Any, counts: Mapping[tuple[str, str], int]) -> Any:
    for key, count in counts.items():
        COUNTS[key] += count
    return results
