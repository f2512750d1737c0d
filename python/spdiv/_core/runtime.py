"""Threads, progress bars and the SIMD level.

A public function or estimator sets its `n_threads` and `progress` once, with `running`. Everything
that it calls reads them from that context, and takes no such arguments.
"""

import operator
import sys
import time
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from numbers import Real
from threading import Event
from typing import Any, ParamSpec, TypeVar

import threadpoolctl

from . import native

P = ParamSpec("P")
T = TypeVar("T")

_QUIET_SECONDS = 2.0
_OPTIONS: ContextVar[tuple[int | None, bool | None]] = ContextVar("options", default=(None, None))
ABANDONED: ContextVar[Event | None] = ContextVar("abandoned", default=None)
"""On a worker, which no signal reaches: it is set when nobody waits for the result any more."""


def positive_integer(value: object, name: str) -> int:
    """Return `value` as an int, or raise an error that names the argument."""
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        number = 0
    if number < 1 or isinstance(value, bool):
        raise ValueError(f"{name} must be a positive integer, not {value!r}")
    return number


def check_share(value: object, name: str) -> float:
    """Return a number from 0 to 1 as a float, or raise an error that names the argument."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, and blame the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("spdiv."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


class running:
    """A context with this `n_threads` and `progress`. None keeps the surrounding one's value."""

    def __init__(self, n_threads: Any = None, progress: Any = None) -> None:
        threads, shown = _OPTIONS.get()
        if n_threads is not None:
            threads = min(positive_integer(n_threads, "n_threads, unless None,"), sys.maxsize)
        self._options = threads, shown if progress is None else progress

    def __enter__(self) -> None:
        self._token = _OPTIONS.set(self._options)

    def __exit__(self, *_: object) -> None:
        _OPTIONS.reset(self._token)


def with_options(function: Callable[P, T]) -> Callable[P, T]:
    """Run a public function in the context of its keywords `n_threads` and `progress`."""

    @wraps(function)
    def run(*values: P.args, **keywords: P.kwargs) -> T:
        if not keywords:
            return function(*values, **keywords)
        with running(keywords.get("n_threads"), keywords.get("progress")):
            return function(*values, **keywords)

    return run


def thread_count() -> int:
    """The most threads that may be used here."""
    return _OPTIONS.get()[0] or native.default_threads()


def stop_if_abandoned() -> None:
    if (abandoned := ABANDONED.get()) and abandoned.is_set():
        raise KeyboardInterrupt


def simd_level() -> str:
    """The instruction set in use: "avx512", "avx2", "neon" or "baseline"."""
    return native.simd_level()


def show_config() -> None:
    """Print the version, the SIMD level in use and the default number of threads.

    The level is the best that the CPU has, unless ``SPDIV_SIMD`` names another ("baseline" is the
    portable one). The default is one thread a CPU; ``OMP_NUM_THREADS``, ``RAYON_NUM_THREADS`` and
    threadpoolctl lower it. The core's results do not depend on the number of threads.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.show_config()  # doctest: +ELLIPSIS
    spdiv ...
    SIMD level: ...
    threads: ...
    """
    print(f"spdiv {native.__version__}\nSIMD level: {simd_level()}\nthreads: {thread_count()}")


@cache
def _bar_class() -> Any:
    from tqdm.auto import tqdm
    from tqdm.std import TqdmDefaultWriteLock

    class Bar(tqdm):
        # tqdm would leave a thread running, to redraw bars that skip updates. These skip none.
        monitor_interval = 0

    # The default lock adds a semaphore to this one. That fixes multiprocessing's start method, and
    # where processes are spawned, it is reported as leaked after Ctrl-C.
    Bar.set_lock(TqdmDefaultWriteLock.th_lock)
    return Bar


def _bar(progress: bool | None, **options: Any) -> Any:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    shown = watched if progress is None else progress
    return _bar_class()(disable=not shown, leave=False, miniters=0, **options)


def progress_bar(total: float, description: str, unit: str = "it") -> Any:
    """A tqdm bar. By default it shows on a terminal or in a notebook, after two seconds."""
    progress = _OPTIONS.get()[1]
    delay = 0.0 if progress else _QUIET_SECONDS
    return _bar(progress, total=total, desc=description, unit=unit, delay=delay)


class Call:
    """A context that gives what the Rust core needs to run a call, and draws its progress.

    The core reports only on long calls, so a short one never imports tqdm.
    """

    __slots__ = ("_bar", "_due", "_progress", "_threads")

    def __init__(self) -> None:
        self._threads, self._progress = _OPTIONS.get()
        self._due = 0.0 if self._progress else time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def __enter__(self) -> "native._Call":
        return self._threads, self._report

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _report(self, stage: str, done: float) -> None:
        stop_if_abandoned()
        if time.monotonic() < self._due or not (self._progress or self._progress is None):
            return
        if self._bar is None:
            layout = "{l_bar}{bar}| {remaining} left"
            self._bar = _bar(self._progress, total=1, initial=done, desc=stage, bar_format=layout)
        self._bar.set_description(stage, refresh=False)
        if done < self._bar.n:
            self._bar.reset()
        self._bar.update(done - self._bar.n)


class _Controller(threadpoolctl.LibController):
    """Lets `threadpoolctl.threadpool_limits` reach the Rust core."""

    user_api = "spdiv"
    internal_api = "spdiv"
    filename_prefixes = ("_spdiv_core",)

    def get_num_threads(self) -> int:
        return native.default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # threadpoolctl restores a limit by setting it, which must not pin the default for good.
        native.limit_threads(0)
        if num_threads != native.default_threads():
            native.limit_threads(max(num_threads, 1))

    def get_version(self) -> str:
        return native.__version__


threadpoolctl.register(_Controller)
