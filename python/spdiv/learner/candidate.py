"""A view in the running: its features for some training rows, and its base learners."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np

from .._core.arrays import Floats, median
from . import tuning
from .artefacts import farthest_usual
from .charts import Chart
from .folds import BaseLearner, Folds, calibrated
from .kernels import Kernels, squares_of
from .linear import linear_learners
from .ridge import inner_products
from .term import Term, shorten
from .views import View


def takes_all_rows(chart: Chart | None, n: int, most: int) -> bool:
    """Whether a kernel on n vectors makes them all landmarks, when it is allowed `most`."""
    return chart is not None and n <= tuning.EXACT_ROWS * most


class Candidate:
    """Vectors are centred and shortened in place. Matrices, which have no chart, stay as given."""

    def __init__(
        self, view: View, chart: Chart | None, features: Any, folds: Folds, most: int
    ) -> None:
        """A kernel gets at `most` that many landmarks. With 0 there is none."""
        self.view, self.chart, self.features, self.folds = view, chart, features, folds
        self.learners: list[BaseLearner] = []
        # One Stein kernel takes all the room that a query has for kernels.
        self.kernel_entries = tuning.MOST_KERNEL_ENTRIES
        self.longest, self.reach, self.centre = 0.0, None, np.empty(0)
        if chart is not None:
            self._centre(features)
        if view.kernel_entries is not None:
            self.kernel_entries = view.kernel_entries
        self.gram = cache(lambda: inner_products(features))
        fits = most and view.kernels and self.kernel_entries <= tuning.MOST_KERNEL_ENTRIES
        self.most = most if fits else 0
        if takes_all_rows(chart, len(features), self.most):
            self.most = len(features)
        self._kernels: Kernels | None = None

    @property
    def kernels(self) -> Kernels | None:
        # Before Python 3.12, `cached_property` would let only one thread at a time make these.
        if self._kernels is None and self.most:
            self._kernels = Kernels(self.features, self.gram, self.folds, self.most)
        return self._kernels

    def _centre(self, vectors: Floats) -> None:
        training, (n, self.kernel_entries) = self.folds.training, vectors.shape
        # The chart's origin is roughly right, and shows which rows are too far out to count fully.
        lengths = np.sqrt(squares_of(vectors))
        weights = training.weights / np.maximum(lengths, median(lengths) + 1e-12)
        self.centre = weights @ vectors / weights.sum()
        vectors -= self.centre
        squares = squares_of(vectors)
        usual = farthest_usual(squares, training)
        self.longest = tuning.LONGEST * usual**0.5 or float(squares.max() ** 0.5)
        # The centre lies nearer to the rows that it was found from than to new ones.
        self.reach = (self.longest * (n + 1) / (n - 1)) ** 2 if self.longest > 1e-6 else None
        shorten(vectors, squares, self.longest)

    def fit(self, ridges: Sequence[float], settings: Sequence[tuple[float, float]]) -> Self:
        """Add the linear learners of those ridges and the kernels of those settings, where new."""
        tried, found = {(own.width, own.ridge) for own in self.learners}, []
        if self.chart is not None and (new := [own for own in ridges if (0, own) not in tried]):
            found += linear_learners(
                self.features, self.gram, self.chart.sharpened, self.folds, new
            )
        if (new_settings := [own for own in settings if own not in tried]) and self.kernels:
            found += self.kernels.learners(new_settings)
        self.learners += calibrated(found, self.folds) if found else []
        return self

    def first_look(self) -> Self:
        """What shows its worth most cheaply: one kernel, if rows outnumber entries."""
        if self.most and self.kernel_entries <= len(self.features):
            return self.fit((), self.view.kernels[:1])
        return self.fit(self.view.ridges[:1], ())

    def second_look(self) -> Self:
        return self.fit(self.view.ridges[:1], self.view.kernels[:2])

    def drop_kernels(self) -> None:
        if linear := self.of_kind(kernels=False):
            self._kernels, self.most, self.learners = None, 0, linear

    def tune(self) -> None:
        """Add the learners that screening left out, then more kernels while they clearly help."""
        self.fit(self.view.ridges[1:], self.view.kernels)
        # A narrow kernel's scores fade between the rows. That keeps a label, but spoils a
        # regression on vectors: it costs the effort task 6 points.
        if self.kernels and (self.chart is None or self.folds.training.responses is None):
            while settings := self.kernels.beyond(self.of_kind(kernels=True)):
                self.fit((), settings)

    def refitted(self, features: Any, folds: Folds, most: int) -> "Candidate":
        """The view on other rows: its linear learners, and its best kernel with a few ridges."""
        best = min(self.of_kind(kernels=True), key=lambda learner: learner.loss, default=None)
        again = Candidate(self.view, self.chart, features, folds, most if best else 0)
        # The Stein kernel may be all that a model has, so its ridge is chosen again.
        factors = (1,) if self.chart else (0.1, 1, 10)
        settings = [(best.width, best.ridge * k) for k in factors] if best else ()
        return again.fit(self.view.ridges, settings)

    def least_loss(self, kernels: bool | None = None) -> float:
        learners = self.learners if kernels is None else self.of_kind(kernels=kernels)
        return min((learner.loss for learner in learners), default=np.inf)

    def of_kind(self, *, kernels: bool) -> list[BaseLearner]:
        return [learner for learner in self.learners if (learner.width > 0) == kernels]

    def log_prior(self) -> Floats:
        """The linear learners share one vote, and the kernels another.

        Where entries outnumber rows, a kernel on them seldom wins, and gets less. Only one Stein
        kernel is kept, so it has the votes of all its smoothings.
        """
        ridges = len({learner.ridge for learner in self.of_kind(kernels=False)})
        votes = (
            min(1, len(self.features) / self.kernel_entries)
            if self.chart
            else 1 + len(tuning.SMOOTHINGS)
        )
        shares = [
            votes / len(self.of_kind(kernels=True)) if own.width else 1 / ridges
            for own in self.learners
        ]
        found: Floats = np.log(shares) + [learner.log_prior for learner in self.learners]
        found += np.log(self.view.votes)
        return found

    def changes(self) -> tuple[Floats, Floats]:
        """The vectors' plain mean, and what each target adds to it, (targets, entries)."""
        training, mean = self.folds.training, self.features.mean(axis=0)
        design = training.design()
        weighted = design.T * training.weights
        sums = weighted @ self.features - np.outer(weighted.sum(axis=1), mean)
        return mean, np.linalg.solve(weighted @ design + 1e-9 * np.eye(len(sums)), sums)

    def term(self, factors: Floats) -> Term:
        """The sum of the learners, each times its factors (learners, targets)."""
        m, used = self.folds.training.n_targets, np.flatnonzero(factors.any(axis=1))
        widths = sorted({self.learners[i].width for i in used} - {0})
        landmarks = (
            self.kernels.landmarks if widths and self.kernels else np.empty((0, len(self.centre)))
        )
        linear, duals = np.zeros((len(self.centre), m)), np.zeros((len(widths), len(landmarks), m))
        intercept = np.zeros(m)
        for i in used:
            learner = self.learners[i]
            total = duals[widths.index(learner.width)] if learner.width else linear
            total += learner.coefficients * factors[i]
            intercept += learner.intercept * factors[i]
        scaled = np.divide(widths, self.kernels.unit if widths and self.kernels else 1.0)
        return Term(
            self.view.name,
            self.chart,
            self.longest,
            self.reach,
            self.centre,
            linear,
            landmarks,
            scaled,
            duals,
            intercept,
        )
