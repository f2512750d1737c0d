"""The methods under comparison, and how each is scored on a list of splits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from tqdm import tqdm

import spdiv
from tasks import Array, Split

METHODS: dict[str, Callable[[], Any]] = {
    "logE-SR": lambda: spdiv.baselines.LogEuclideanSRC(progress=False),
    "TSC": lambda: spdiv.baselines.TensorSparseCoding(progress=False),
    "RLPP": lambda: spdiv.baselines.RLPP(progress=False),
    "RDC as published": lambda: spdiv.RDC(shrinkage=0, rule="neighbor", progress=False),
    "RDC()": lambda: spdiv.RDC(progress=False),
    "Stein ridge": lambda: spdiv.SteinRidgeClassifier(progress=False),
}


@dataclass(frozen=True)
class Sample:
    """A slow method runs on the first `splits` splits, and on `queries` test matrices of each."""

    splits: int
    queries: int


@dataclass(frozen=True)
class Result:
    curves: Array
    """Percent matched within each rank, shape (splits, classes)."""
    n_queries: int
    sampled: bool

    @classmethod
    def of(cls, curves: Sequence[Array], n_queries: int, sampled: bool) -> Self:
        """Splits may differ in their classes. Past a split's last rank, all is matched."""
        length = max(map(len, curves))
        padded = [np.pad(curve, (0, length - len(curve)), mode="edge") for curve in curves]
        return cls(np.array(padded), n_queries, sampled)

    @property
    def curve(self) -> Array:
        mean: Array = self.curves.mean(axis=0)
        return mean

    def error(self, rank: int = 1) -> float:
        """The standard error of the mean over splits.

        A sample or a single split has too few values to tell, and gets at least the binomial one.
        """
        values = self.curves[:, rank - 1]
        errors = [values.std(ddof=1) / np.sqrt(len(values))] if len(values) > 1 else []
        if self.sampled or len(values) == 1:
            errors.append(np.sqrt(values.mean() * (100 - values.mean()) / self.n_queries))
        return float(max(errors))


def score(method: str, splits: Sequence[Split], sample: Sample | None = None) -> Result:
    """Fit a method on each split and rank the classes of its test matrices."""
    available = sum(len(split[3]) for split in splits)
    curves, n_queries = [], 0
    for seed, (X_train, y_train, X_test, y_test) in enumerate(
        splits[: sample.splits] if sample else splits
    ):
        rows = np.arange(len(y_test))
        if sample:
            rows = np.random.default_rng(seed).permutation(rows)[: sample.queries]
        model = METHODS[method]().fit(X_train, y_train)
        scores = model.decision_function(X_test[rows])
        curves.append(100 * spdiv.cmc(scores, y_test[rows], model.classes_))
        n_queries += len(rows)
    return Result.of(curves, n_queries, sampled=n_queries < available)


def compare(name: str, splits: Sequence[Split], samples: Mapping[str, Sample]) -> dict[str, Result]:
    """Every method on the same splits."""
    if any(len(split[3]) == 0 for split in splits):
        raise ValueError("nothing is left to test on: some class needs two or more pictures")
    methods = tqdm(METHODS, desc=name, unit="method", leave=False, disable=None)
    return {method: score(method, splits, samples.get(method)) for method in methods}
