"""Keeps BLAS and LAPACK to one thread while any caller needs that, and no longer.

That holds for OpenBLAS, MKL and BLIS. threadpoolctl cannot reach Apple's Accelerate.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

Limits = list[tuple[Any, int]]
"""Libraries, each with a number of threads."""


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> tuple[list[Any], list[Any], ThreadpoolController]:
    """Those whose limit is each thread's own, those where it is the process's, and none at all.

    The search takes milliseconds. A library arrives with an import, so it is repeated only when
    the number of modules has changed.
    """
    everything = ThreadpoolController()
    blas = everything.select(user_api="blas").lib_controllers
    missed = _bundled_openblas() - {Path(library.filepath).resolve() for library in blas}
    blas += [OpenBLASController(filepath=str(path)) for path in sorted(missed)]
    own = [
        library
        for library in blas
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
    ]
    shared = [library for library in blas if library not in own]
    return own, shared, everything.select(user_api=[])


def _bundled_openblas() -> set[Path]:
    """OpenBLAS under the name that it has in Windows wheels from NumPy 2.6 on.

    threadpoolctl 3.8 does not know the name. Registering it would come too late wherever the
    program has used threadpoolctl already, since that remembers each file that it passed over.
    """
    packages = (sys.modules.get(name) for name in ("numpy", "scipy"))
    folders = (Path(f"{package.__path__[0]}.libs") for package in packages if package)
    return {path.resolve() for folder in folders for path in folder.glob("scipy_openblas*.dll")}


def _exchange(limits: Limits, nothing: ThreadpoolController) -> Limits:
    """Set those limits, and return the ones that they replace."""
    before = [(library, library.get_num_threads()) for library, _ in limits]
    if before == limits:
        return before
    # threadpoolctl lets only the thread that first set OpenBLAS's limit set it again, until that
    # thread leaves a limiting block. This block limits nothing, and ends the claim at once.
    with nothing.limit(limits=1):
        for library, count in limits:
            library.set_num_threads(count)
    return before


class _SharedLimit:
    """Overlapping callers share one limit: each adds new libraries, and the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.before: Limits = []

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.renew_lock)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep this thread's calls of BLAS and LAPACK to one thread."""
    own, shared, nothing = _libraries(len(sys.modules))
    with _limit.lock:
        held = [library.filepath for library, _ in _limit.before]
        if new := [(library, 1) for library in shared if library.filepath not in held]:
            _limit.before += _exchange(new, nothing)
        _limit.holders += 1
    before = _exchange([(library, 1) for library in own], nothing) if own else []
    try:
        yield
    finally:
        if before:
            _exchange(before, nothing)
        with _limit.lock:
            _limit.holders -= 1
            if _limit.holders == 0:
                before, _limit.before = _limit.before, []
                _exchange(before, nothing)
