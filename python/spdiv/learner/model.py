"""The base class of the estimators that keep the learner's terms as they are."""

from collections.abc import Callable, Collection
from copy import deepcopy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from .._core.arrays import Floats, Indices
from .._core.blas import serial_blas
from ..learning import state
from ..learning.base import Estimator
from ..learning.training import TrainingSet
from .adaptation import recentred, with_calibration
from .fit import Stack
from .targets import Targets
from .term import Term
from .views import Chunks, View, gather


class StackedModel(Estimator):
    """Its scores are an intercept plus a term for each view in use."""

    _stored: ClassVar = {
        "intercept_": state.floats("m"),
        "terms_": state.listed(state.record(Term)),
        "views_": state.by_name(state.number(positive=True)),
    }
    # As for scikit-learn's group splitters, routed groups arrive without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}
    intercept_: Floats
    terms_: list[Term]
    _targets: Callable[[ArrayLike, ArrayLike | None, int], Targets]
    _later_targets: Callable[[ArrayLike, int], tuple[Floats, Targets]]

    def _blocks(self, view: str, chunk: Any) -> Floats:
        """That view's blocks of a chunk of the input."""
        raise NotImplementedError

    def _views(self, names: list[str]) -> list[View]:
        """The views of those names, for a fit to a calibration."""
        raise NotImplementedError

    def _read(self, X: Any) -> tuple[Callable[[Indices], Chunks], int]:
        """Check later input. Returns the chunks of any sorted rows of it, and their number."""
        raise NotImplementedError

    def adapt(self, X: Any, y: ArrayLike | None = None) -> Self:
        """A copy of the model for a new person, session or camera. It needs no training data.

        Without y, each view is moved to the mean of X. **That is only right if X holds the classes,
        or the targets, in about the proportions of the training set.**

        With y, the proportions do not matter, and X need not hold every class. The views are moved,
        and a model of X alone is stacked with the old one.

        Parameters
        ----------
        X
            The calibration, in the form that `fit` takes: at least 4 rows, and without y at least
            as many as there are classes.
        y : array-like, optional
            Its labels or targets.
        """
        self._check_fitted()
        with self._running(), serial_blas():
            chunks, n = self._read(X)
            least = max(4, len(getattr(self, "classes_", ())) if y is None else 0)
            if n < least:
                raise ValueError(
                    f"X is too short to give a mean: adapt needs {least} rows, not {n}"
                )
            design, targets = (None, None) if y is None else self._later_targets(y, n)
            everyone, model = np.arange(n), deepcopy(self)
            functions = [partial(self._vectors, term) for term in self.terms_]
            found = zip(self.terms_, gather(chunks(everyone), n, functions, np.inf), strict=True)
            model.terms_ = [recentred(term, vectors, design) for term, vectors in found]
            model._adapted(chunks, n)
            if targets is not None:
                model._learn_from(chunks, targets, design)
        return model

    def _vectors(self, term: Term, chunk: Any) -> Floats:
        vectors: Floats = term.chart.vectors(self._blocks(term.view, chunk))
        return vectors

    def _learn_from(
        self, chunks: Callable[[Indices], Chunks], targets: Targets, design: Any
    ) -> None:
        rows, codes, weights, classes, responses = targets
        training = TrainingSet.of_targets(codes, weights, classes, rows, responses)

        def scores() -> Floats:
            (table,) = gather(chunks(rows), len(rows), [self._sum_terms], np.inf)
            own: Floats = table[:, : len(self.intercept_)] - self.intercept_
            return own

        if training.outcomes.any():
            # The old model has shown which views matter, which so few rows could not.
            views = self._views(list(dict.fromkeys(term.view for term in self.terms_)))
            self.terms_ = with_calibration(self.terms_, scores(), views, chunks, training)
        if responses is not None:
            self.intercept_ = np.mean(design - scores(), axis=0)
        totals = {
            t.view: sum(u.weight for u in self.terms_ if u.view == t.view) for t in self.terms_
        }
        self.views_ = dict(sorted(totals.items(), key=lambda item: -item[1]))

    def _adapted(self, chunks: Callable[[Indices], Chunks], n: int) -> None:
        """Move whatever else describes the training set to these rows."""

    def _keep(self, stack: Stack) -> None:
        """Set the attributes above."""
        self.intercept_, self.terms_ = stack.prior, stack.terms()
        self.views_ = {term.view: term.weight for term in self.terms_}

    def _sum_terms(self, chunk: Any, skipped: Collection[str] = (), share: float = 1) -> Floats:
        """The scores of a chunk's rows, and then their novelty in each term.

        If some views are `skipped`, the others have that `share`, and stand in for all.
        """
        m = len(self.intercept_)
        table = np.zeros((len(chunk), m + len(self.terms_)))
        scores = table[:, :m]
        scores += self.intercept_
        for i, term in enumerate(self.terms_, m):
            if term.view not in skipped:
                own, table[:, i] = term.scores(self._blocks(term.view, chunk))
                own /= share
                if (known := term.known) is not None:
                    totals = logsumexp(
                        [scores[:, known], (scores + own)[:, known]], 2, keepdims=True
                    )
                    own[:, known] += totals[0] - totals[1]
                scores += own
        return table
