"""The whole fit, from top to bottom. It is stacked generalisation, as in scikit-learn's stacking.

    input -> views -> charts -> base learners, scored on folds -> stacking weights -> calibration

The final estimator is a weighted mean of the base learners' calibrated scores. docs/methods.md
gives the same account in prose.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Floats, Indices
from .._core.parallel import for_all
from .._core.runtime import progress_bar
from ..learning.sampling import stratified_subset
from ..learning.training import TrainingSet
from . import tuning
from .candidate import Candidate, takes_all_rows
from .charts import Chart
from .folds import Folds
from .stacking import choose, contenders, shrinkage
from .term import Term
from .views import Chunks, View, gather


class Member(NamedTuple):
    """A view's part in the stack."""

    candidate: Candidate
    weight: Floats
    """Its stacking weight: one for all classes, or one for each response. It may be 0."""
    factors: Floats
    """Those of its learners, (learners, targets), if it had all the weight."""


class Stack(NamedTuple):
    """The scores are the intercept, plus each member's `term(weight * factors)`."""

    members: list[Member]
    """The greatest weight comes first, and the views that lost the screening come last."""
    intercept: Floats
    prior: Floats
    """The part of that which only says how common each class is."""
    rows: Indices
    held_out: Floats
    """The scores of those rows without their folds, less the prior."""

    def terms(self) -> list[Term]:
        """Those of the views in use. With the `prior`, they add up to the scores."""
        terms = []
        for candidate, weight, factors in (own for own in self.members if own.weight.any()):
            term, (mean, changes) = candidate.term(weight * factors), candidate.changes()
            term = replace(term, intercept=term.intercept + weight * (self.intercept - self.prior))
            usual = None
            if candidate.kernels and len(term.widths):
                means = [candidate.kernels.means(width) for width in term.widths]
                usual = np.tensordot(means, term.duals) + mean @ term.linear + term.intercept
            term = replace(term, mean=mean, changes=changes, usual=usual)
            terms.append(replace(term, weight=float(weight.mean())))
        return terms


def fit_stack(
    views: Sequence[View],
    chunks: Callable[[Indices], Chunks],
    training: TrainingSet,
    work: float,
    shrink: bool = True,
    evidence: float = tuning.EVIDENCE,
    chart_rows: int = tuning.CHART_ROWS,
) -> Stack:
    """Fit to the training set. `chunks` gives the input of some rows, each of that `work`."""
    n, codes = len(training.codes), training.codes
    size = n if n <= tuning.FEW_LANDMARKS else tuning.SCREENING_ROWS

    def features(views: Sequence[View], rows: Indices) -> list[Any]:
        def of(view: View, chart: Chart | None) -> Callable[[Any], Any]:
            return view.blocks if chart is None else lambda chunk: chart.vectors(view.blocks(chunk))

        return gather(chunks(rows), len(rows), [of(v, charts[v]) for v in views], len(rows) * work)

    with progress_bar(4, "fitting", unit="step") as bar:
        # 1. Place each view's chart amid a few rows.
        rows = stratified_subset(codes, chart_rows)
        samples = gather(chunks(rows), len(rows), [v.blocks for v in views], len(rows) * work)
        charts, found = dict[View, Chart | None](), dict[View, Any]()

        def place(own: tuple[View, Any]) -> None:
            view, blocks = own
            charts[view] = chart = view.chart(blocks) if view.chart else None
            if n <= min(chart_rows, size):
                found[view] = chart.vectors(blocks) if chart else blocks

        for_all(place, list(zip(views, samples, strict=True)), work=len(rows) * work)
        bar.update()

        # 2. Screen the views with their first few base learners, on a sample if rows are many.
        rows = stratified_subset(codes, size, at_least=3)
        folds, effort = Folds.of(training.subset(rows)), len(views) * size**3
        found = found or dict(zip(views, features(views, rows), strict=True))
        many = len(views) > sum(tuning.CONTENDERS)

        def enter(view: View) -> Candidate:
            candidate = Candidate(view, charts[view], found.pop(view), folds, view.landmarks[0])
            return candidate.first_look() if many else candidate.second_look()

        best = screened = for_all(enter, views, work=effort)
        if many:
            best = for_all(Candidate.second_look, contenders(best, folds, evidence), work=effort)
        final = _earners(best, folds, evidence)
        bar.update()

        # 3. Give those that earned a weight the rest of their base learners.
        for_all(Candidate.tune, final, work=effort)
        bar.update()

        # 4. Fit them again if there are more rows, or room for more landmarks.
        linear, own = min(c.least_loss(kernels=False) for c in final), [c.view for c in final]
        if size < n:
            found = dict(zip(own, features(own, np.arange(n)), strict=True))
            folds = Folds.of(training)
        # The error of a total loss over n rows is about sqrt(n).
        wins = {c: c.least_loss(kernels=True) < linear - size**0.5 for c in final}
        most = {c: c.view.landmarks[2 if wins[c] else 1] for c in final}

        def refit(c: Candidate) -> Candidate:
            again = size < n or (c.kernels and len(c.kernels.chosen) < min(most[c], n))
            return c.refitted(found.pop(c.view, c.features), folds, most[c]) if again else c

        # A kernel on landmarks has threads for its folds, but one on all rows is a single solve.
        exact = size < n and all(takes_all_rows(c.chart, n, most[c]) for c in final)
        final = for_all(refit, final, work=exact * len(final) * n**3)
        bar.update()

    # 5. Weigh the base learners, calibrate their sum, and shrink it by what luck could explain.
    chosen = dict(zip(final, choose(final, folds, evidence, final=True), strict=True))
    held_out = np.sum(
        [w * own.held_out for c in final for w, own in zip(chosen[c], c.learners, strict=True)], 0
    )
    fit, blind = folds.rate([held_out, 0 * held_out])
    tried = len(views) * max(len(candidate.learners) for candidate in screened)
    trust = shrinkage(len(folds.rows) * (blind.loss - fit.loss), tried) if shrink else 1
    scale = np.ones(training.n_targets) * trust / fit.temperature
    left = [c for c in screened if all(c.view is not other.view for other in final)]
    members = [
        _member(c, chosen.get(c, np.zeros((len(c.learners), 1))), scale) for c in final + left
    ]
    members.sort(key=lambda m: (-m.weight.sum(), m.candidate in left, m.candidate.least_loss()))
    bias = trust * (fit.offsets - blind.offsets)
    return Stack(members, blind.offsets + bias, blind.offsets, folds.rows, held_out * scale + bias)


def _earners(candidates: list[Candidate], folds: Folds, evidence: float) -> list[Candidate]:
    """Those that earn a weight, or are the best of a family. Kernels that earn none are dropped."""
    chosen = dict(zip(candidates, choose(candidates, folds, evidence), strict=True))
    ranked = sorted(candidates, key=lambda c: (-chosen[c].sum().round(6), c.least_loss()))
    best_of = {candidate.view.family: candidate for candidate in reversed(ranked)}
    seeded = [candidate for family, candidate in best_of.items() if family]
    for candidate in candidates:
        kernels = [learner.width > 0 for learner in candidate.learners]
        if not (chosen[candidate][kernels].any() or candidate in seeded):
            candidate.drop_kernels()
    return [c for c in candidates if chosen[c].any() or c in seeded]


def _member(candidate: Candidate, weights: Floats, scale: Floats) -> Member:
    """Where a view has no weight, its best learner stands for it."""
    totals, losses = weights.sum(axis=0), [learner.loss for learner in candidate.learners]
    best = np.eye(len(losses))[:, [np.argmin(losses)]]
    own = np.where(totals > 0, weights / np.where(totals > 0, totals, 1), best)
    return Member(candidate, totals, own * scale)
