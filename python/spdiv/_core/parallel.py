"""Threads for the NumPy side of the estimators.

A threaded BLAS rounds differently for each thread count, and a long LAPACK call ignores Ctrl-C.
So BLAS gets one thread, work is cut into pieces whose size does not depend on `n_threads`, and the
pieces run on worker threads while the calling thread waits, where signals reach it.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from operator import length_hint
from threading import Event, Lock
from typing import Protocol, Self, TypeVar

import numpy as np

from .arrays import Array
from .blas import serial_blas
from .runtime import ABANDONED, progress_bar, running, stop_if_abandoned, thread_count

S = TypeVar("S")
T = TypeVar("T")

# Values in one block of temporaries: 2 MB of float64, which stays in cache between passes.
BLOCK = 1 << 18
# The one rule of cost: a job of fewer operations than this, about a millisecond, needs no worker.
QUICK_WORK = 5e7


class Rows(Protocol):
    """An array, or packed matrices."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, rows: slice, /) -> Self: ...


R = TypeVar("R", bound=Rows)


def slices(n: int, width: int, values: int = BLOCK) -> list[slice]:
    """Cut n rows of `width` values into blocks of about `values`."""
    step = max(1, values // max(width, 1))
    return [slice(start, min(start + step, n)) for start in range(0, n, step)]


def in_threads(
    function: Callable[[S], T], items: Iterable[S], most: int | None = None
) -> Iterator[T]:
    """Yield `function(item)` in order, from at most `most` workers, which share the threads.

    There is never more than one result in hand beyond one for each worker.
    """
    threads, outer, abandoned = thread_count(), ABANDONED.get(), Event()
    workers = min(threads, most or threads)
    pending: deque[Future[T]] = deque()

    def run(item: S) -> T:
        ABANDONED.set(outer or abandoned)
        with serial_blas(), running(threads // workers, progress=False):
            return function(item)

    def oldest() -> T:
        # On Windows an untimed wait does not wake for Ctrl-C.
        while not pending[0].done():
            wait([pending[0]], timeout=0.1)
        return pending.popleft().result()

    if outer and workers == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) > workers:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def each(
    function: Callable[[S], T], items: Iterable[S], most: int | None = None, *, work: float
) -> Iterator[T]:
    """Yield `function(item)` in order: on workers, unless their `work` in all is little."""
    return map(function, items) if work < QUICK_WORK else in_threads(function, items, most)


def for_all(
    function: Callable[[S], T], items: Iterable[S], most: int | None = None, *, work: float
) -> list[T]:
    """As `each`, but workers help themselves, so none waits for another or for this thread."""
    threads = thread_count()
    workers = min(threads, most or threads, length_hint(items, threads))
    results, errors, queue, lock = dict[int, T](), dict[int, Exception](), enumerate(items), Lock()

    def drain(_: int) -> None:
        while not errors:
            with lock:
                if (turn := next(queue, None)) is None:
                    return
            stop_if_abandoned()
            try:
                results[turn[0]] = function(turn[1])
            except Exception as error:
                errors[turn[0]] = error

    # A lone worker only lets Ctrl-C through, as the core does between these short steps anyway.
    list(each(drain, range(workers), workers, work=work if threads > 1 else work / 100))
    if errors:
        raise errors[min(errors)]
    return [results[i] for i in range(len(results))]


def interruptible(function: Callable[[], T], size: int) -> T:
    """Call a NumPy decomposition of a size x size matrix so that Ctrl-C need not wait for it."""
    (result,) = each(lambda call: call(), [function], 1, work=2 * size**3)
    return result


def by_blocks(
    function: Callable[[R], Array],
    queries: R,
    width: int,
    values: int = BLOCK,
) -> Array:
    """Stack `function(block)` over blocks of queries that need `width` values each."""
    n, *axes = queries.shape
    if len(axes) >= 2:
        # A pair of matrices costs about d^3 / 3: at large d, short blocks keep the bar moving.
        width *= max(1, axes[-1] ** 3 // 30_000)
    blocks = slices(n, width, values)
    if len(blocks) <= 1:
        return function(queries)
    with serial_blas(), progress_bar(n, "queries", unit="matrix") as bar:
        parts = in_threads(lambda block: function(queries[block]), blocks)
        for block, part in zip(blocks, parts, strict=True):
            if block.start == 0:
                result = np.empty((n, *part.shape[1:]), part.dtype)
            result[block] = part
            bar.update(len(part))
    return result
