"""The base class of the estimators that keep the learner's terms as they are."""

from collections.abc import Callable, Collection
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Floats
from ..learning import state
from ..learning.base import Estimator
from .fit import Member, Stack
from .targets import Targets
from .term import Term


class StackedModel(Estimator):
    """Its scores are an intercept plus a term for each view in use."""

    _stored: ClassVar = {
        "intercept_": state.floats("m"),
        "terms_": state.listed(state.record(Term)),
        "views_": state.by_name(state.number(positive=True)),
    }
    # As for scikit-learn's group splitters, routed groups arrive without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}
    _targets: Callable[[ArrayLike, ArrayLike | None, int], Targets]

    def _blocks(self, view: str, chunk: Any) -> Floats:
        """That view's blocks of a chunk of the input."""
        raise NotImplementedError

    def _keep(self, stack: Stack) -> list[Member]:
        """Set the attributes above. Returns the members in use, in the order of `terms_`."""
        used = [member for member in stack.members if member.weight.any()]
        self.terms_ = [candidate.term(weight * factors) for candidate, weight, factors in used]
        self.views_ = {member.candidate.view.name: float(member.weight.mean()) for member in used}
        self.intercept_ = stack.intercept
        return used

    def _sum_terms(
        self, chunk: Any, n: int, skipped: Collection[str] = (), share: float = 1
    ) -> Floats:
        """The scores of a chunk of n rows, and then their novelty in each term.

        If some views are `skipped`, the others have that `share`, and stand in for all.
        """
        scores, novelties = np.tile(self.intercept_, (n, 1)), np.zeros((n, len(self.terms_)))
        for i, term in enumerate(self.terms_):
            if term.view not in skipped:
                own, novelties[:, i] = term.scores(self._blocks(term.view, chunk))
                scores += own / share
        return np.hstack([scores, novelties])
