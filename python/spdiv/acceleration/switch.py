"""Switches the acceleration on and off."""

import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import FunctionType, ModuleType
from typing import Any, Self

from .._core.runtime import warn
from .patch import COUNTS, Patch, parameters
from .versions import caveat, is_0_11, module_of, too_old

_LOCK = threading.RLock()
_OPEN: set["Acceleration"] = set()
_UNDO = ExitStack()


def accelerate() -> "Acceleration":
    """Run pyRiemann's geometry and covariances on spdiv's core, from now on.

    It may come before or after pyRiemann is imported, and holds for all threads and for joblib's
    workers. Results stay pyRiemann's: a call that spdiv cannot answer alike goes to the original.
    It supports pyRiemann 0.11 and 0.12, and warns of any other version.

    Returns
    -------
    Acceleration
        Use it in a ``with`` block, or call its ``undo()``, to switch off again. Its ``report()``
        says which calls ran in spdiv, and which fell back and why.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> from pyriemann.geometry.mean import mean_riemann
    >>> with spdiv.accelerate() as acceleration:
    ...     mean = mean_riemann(np.array([np.eye(2), 4 * np.eye(2)]))
    >>> acceleration.calls
    Counter({'mean_riemann': 1})
    """
    return _switch_on(quiet=False)


def _switch_on(quiet: bool = True) -> "Acceleration":
    """A worker is quiet about pyRiemann's version, since its parent has warned."""
    acceleration = Acceleration()
    with _LOCK, ExitStack() as failure:
        failure.callback(acceleration.undo)
        _OPEN.add(acceleration)
        if len(_OPEN) == 1:
            if sys.modules.get("pyriemann"):
                _replace(quiet)
            else:
                _wait_for_import(partial(_replace, quiet))
        failure.pop_all()
    return acceleration


class Acceleration:
    """One call of `accelerate`. pyRiemann is accelerated until all of them are undone."""

    def __init__(self) -> None:
        self._start = Counter(COUNTS.copy())
        self._end = COUNTS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<spdiv's acceleration of pyRiemann: {'on' if self in _OPEN else 'undone'}>"

    def undo(self) -> None:
        """End this acceleration. Its counts stay."""
        with _LOCK:
            if self in _OPEN:
                _OPEN.remove(self)
                self._end = COUNTS.copy()
                if not _OPEN:
                    _UNDO.close()

    def _counts(self) -> Counter[tuple[str, str]]:
        return Counter(self._end.copy()) - self._start

    @property
    def calls(self) -> Counter[str]:
        """How many calls spdiv answered, by function."""
        return Counter({name: n for (name, reason), n in self._counts().items() if not reason})

    @property
    def fallbacks(self) -> Counter[tuple[str, str]]:
        """How many calls went to the original, by function and reason."""
        return Counter({key: n for key, n in self._counts().items() if key[1]})

    def report(self) -> str:
        """A table of `calls` and `fallbacks`."""
        calls, fallbacks = self.calls, self.fallbacks
        rows: list[tuple[object, ...]] = [("function", "in spdiv", "fell back", "why")]
        for name in sorted({*calls, *(name for name, _ in fallbacks)}):
            reasons = {why: n for (own, why), n in fallbacks.most_common() if own == name}
            listed = ", ".join(f"{why} ({n})" for why, n in reasons.items())
            rows.append((name, calls[name], sum(reasons.values()), listed))
        table = "\n".join("{:24}  {:>8}  {:>9}  {}".format(*row).rstrip() for row in rows)
        return f"{table}\n{caveat()}".rstrip()


def _replace(quiet: bool) -> None:
    message, kept = caveat(), [] if too_old() else _patch()
    if kept:
        message += (
            " These functions are missing or differ in this pyRiemann, and spdiv leaves them as "
            f"they are: {', '.join(kept)}"
        )
    if message and not quiet:
        warn(message.lstrip())


def _patch() -> list[str]:
    """Replace pyRiemann's functions, and list those that could not be."""
    # These import NumPy and joblib, which must wait until the program has set their variables.
    from . import workers
    from .replacements import NUMPYS, REPLACEMENTS

    kept = []
    for (module, name), replacement in REPLACEMENTS.items():
        function = module_of(module)
        for part in name.split("."):
            function = getattr(function, part, None)
        if (
            isinstance(function, FunctionType)
            and function.__globals__.get("__name__", "").startswith("pyriemann.")
            and parameters(function) == parameters(replacement)
        ):
            _UNDO.callback(Patch(name, function, replacement).undo)
        elif not (is_0_11() and name in NUMPYS):
            kept.append(name)
    workers.follow(_switch_on, _UNDO)
    return kept


def _wait_for_import(replace: Callable[[], None]) -> None:
    if find_spec("pyriemann") is None:
        warn("pyRiemann is not installed, so there is nothing to accelerate: pip install pyriemann")
    finder = _Finder(replace)
    sys.meta_path.insert(0, finder)
    _UNDO.callback(finder.leave)


class _Finder:
    """Replaces pyRiemann's functions as soon as the program has imported it."""

    def __init__(self, replace: Callable[[], None]) -> None:
        self._replace = replace

    def leave(self) -> None:
        # A new list, since another thread's import may be walking the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != "pyriemann":
            return None
        others = (other.find_spec(name, path) for other in sys.meta_path if other is not self)
        spec = next(filter(None, others), None)
        loader: Any = spec and spec.loader
        if loader is not None:
            execute: Callable[[ModuleType], None] = loader.exec_module

            def execute_and_replace(module: ModuleType) -> None:
                execute(module)
                with _LOCK:
                    if module.__name__ == name and self in sys.meta_path:
                        self.leave()
                        self._replace()

            loader.exec_module = execute_and_replace
        return spec
