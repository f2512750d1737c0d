"""A set of matrices that is validated and packed once, then compared with many others."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import native
from .arrays import Floats, Indices, as_stack, comparable, contiguous, for_core
from .packed import Packed
from .results import PAIRWISE_REMEDY, allocate
from .runtime import Call, positive_integer

Queries: TypeAlias = "ArrayLike | Packed | References | None"


def check_metric(metric: object) -> str:
    """Return the name of a known metric, or raise an error that lists them."""
    if not isinstance(metric, str) or metric not in native.METRICS:
        raise ValueError(f"unknown metric {metric!r}; the metrics are {', '.join(native.METRICS)}")
    return metric


class References:
    """Validated matrices, ready for one metric.

    `matrices` is the array given, not a copy; a `Packed` only borrows its array, so that is copied.
    In the methods, `queries` is a stack (which errors call `name`), a `Packed`, another
    `References`, or None for this set against itself at half the work.
    A set that will only be given as `queries` can say so, and may then be cheaper to prepare.
    """

    def __init__(
        self,
        X: ArrayLike | Packed,
        metric: str = "stein",
        *,
        name: str = "X",
        only_queries: bool = False,
    ) -> None:
        self.matrices = X.to_array(copy=True) if isinstance(X, Packed) else as_stack(X, name)
        source = X.core if isinstance(X, Packed) else for_core(self.matrices)
        self.metric = check_metric(metric)
        with Call() as call:
            self._set = native.Set(source, metric, name, call, only_queries)

    def __len__(self) -> int:
        return len(self.matrices)

    def __reduce__(self) -> tuple[Any, ...]:
        # The packed form depends on the CPU, so it is built again wherever this is loaded.
        return type(self), (self.matrices, self.metric)

    def _sets(
        self, queries: Queries, name: str, call: "native._Call"
    ) -> tuple[native.Set, native.Set | None, int]:
        """The core's sets for the references and the queries, and the number of queries."""
        if queries is None:
            return self._set, None, len(self)
        if isinstance(queries, Packed):
            if queries.dtype.kind == self.matrices.dtype.kind:
                return (
                    self._set,
                    native.Set(queries.core, self.metric, name, call, True),
                    len(queries),
                )
            queries = queries.to_array()
        ready = queries if isinstance(queries, References) else None
        given = queries.matrices if isinstance(queries, References) else as_stack(queries, name)
        rows, columns = comparable(given, self.matrices, (name, "the reference set"))
        own = self._set
        if columns is not self.matrices:
            own = native.Set(for_core(columns), self.metric, "the reference set", call)
        if ready is not None and rows is given and ready.metric == self.metric:
            return own, ready._set, len(rows)
        packed = native.Set(for_core(rows), self.metric, name, call, only_queries=True)
        return own, packed, len(rows)

    def pairwise(
        self,
        queries: Queries = None,
        *,
        out: Floats | None = None,
        name: str = "X",
    ) -> Floats:
        """Every value, in an array of shape (n_queries, len(self))."""
        with Call() as call:
            own, rows, n = self._sets(queries, name, call)
            out = allocate((n, len(self)), PAIRWISE_REMEDY) if out is None else out
            own.pairwise(rows, out, call)
        return out

    def paired(self, queries: Packed, step: int = 1) -> Floats:
        """The value of query i with reference i * step."""
        with Call() as call:
            own, rows, n = self._sets(queries, "X", call)
            out = np.empty(n)
            own.paired(rows or own, [(n, 1, step)], out, call)
        return out

    def group_sums(
        self,
        queries: Queries,
        groups: ArrayLike,
        n_groups: int,
        weights: ArrayLike | None = None,
        *,
        name: str = "X",
    ) -> Floats:
        """Each query's weighted sum of values over each group of references."""
        labels = np.ascontiguousarray(groups, dtype=np.uintp)
        shares = None if weights is None else contiguous(np.asarray(weights, dtype=np.float64))
        with Call() as call:
            own, rows, n = self._sets(queries, name, call)
            out = allocate((n, n_groups))
            own.group_sums(rows, labels, shares, out, call)
        return out

    def kneighbors(self, queries: Queries, k: int, *, name: str = "X") -> tuple[Floats, Indices]:
        """The values and positions of each query's `k` nearest references, nearest first."""
        k = check_k(k, len(self))
        with Call() as call:
            own, rows, n = self._sets(queries, name, call)
            # The search holds as much again, so all four parts must fit.
            allocate((4, n, k), "Ask for fewer neighbours, or for fewer queries at a time.")
            values, indices = np.empty((n, k)), np.empty((n, k), dtype=np.intp)
            own.kneighbors(rows, values, indices.view(np.uintp), call)
        return values, indices


def leave_one_out_means(sums: Floats, codes: Indices, weights: Floats | None = None) -> Floats:
    """Class means from each matrix's weighted sums by class, as `class_divergences` defines them.

    A row of weight 0 is in no sum, like a query. The sums may be overwritten.
    """
    means = np.ascontiguousarray(sums)
    native.leave_one_out_means(means, np.ascontiguousarray(codes, dtype=np.uintp), weights)
    return means


def check_k(k: object, n_references: int) -> int:
    """Return a number of neighbours that `n_references` can supply."""
    count = positive_integer(k, "k")
    if count > n_references:
        raise ValueError(f"k is {count}, but there are only {n_references} references")
    return count
