"""Moves a model's terms to a new person, session or camera, from a few of its rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._core.arrays import Floats, Indices
from ..learning.calibration import rater
from ..learning.training import TrainingSet
from . import tuning
from .fit import fit_stack
from .kernels import squares_of
from .stacking import stacking_weights
from .term import Term, shorten
from .views import Chunks, View


def recentred(term: Term, vectors: Floats, design: Floats | None) -> Term:
    """The term with its centre moved by what the rows' vectors differ from the training set's.

    The `design` holds their class indicators or responses. Without it, they are taken to be mixed
    as in training.
    """
    shifts = vectors - term.centre - (0 if term.mean is None else term.mean)
    if design is not None:
        if term.changes is None:
            return term
        shifts -= design @ term.changes
    shift = shifts.mean(axis=0)
    shifts -= shift
    # An artefact counts only as far as it would in a fit.
    squares = squares_of(shifts)
    shorten(shifts, squares, tuning.LONGEST * float(np.median(squares)) ** 0.5)
    shift += shifts.mean(axis=0)
    # James and Stein's factor takes out what the error of a mean of so few rows could explain.
    error = squares.sum() / len(squares) / (len(squares) - 1)
    shift *= max(0, 1 - error / max(shift @ shift, 1e-300))
    term = replace(term, centre=term.centre + shift)
    if design is not None or term.usual is None:
        return term
    # A new person's vectors also lie further from the landmarks, which moves a kernel's scores.
    drift = term.centred_scores(vectors - term.centre)[0].mean(axis=0) - term.usual
    return replace(term, intercept=term.intercept - drift)


def with_calibration(
    terms: Sequence[Term],
    scores: Floats,
    views: Sequence[View],
    chunks: Callable[[Indices], Chunks],
    training: TrainingSet,
) -> list[Term]:
    """Stack the terms, which give those `scores`, with a model of the labelled rows alone.

    The training set's `classes` are positions among the terms' own, and are equally weighted.
    """
    stack, m = fit_stack(views, chunks, training, 0), scores.shape[1]
    known = np.arange(m) if training.responses is not None else training.classes
    rows, old, whole = stack.rows, scores[:, known], len(known) == m
    rate = rater(training, rows)
    if training.responses is None:
        if whole:
            # Over classes that count alike, log likelihood ratios should favour none.
            drift = np.average(old, axis=0, weights=training.weights)
            old = old - drift
            terms = [replace(own, intercept=own.intercept - own.weight * drift) for own in terms]
        strength = np.clip(1 / rate([old[rows]])[0].temperature, *tuning.OLD_STRENGTH)
    else:
        strength, old = np.ones(()), old - old.mean(axis=0)
    tables = np.array([strength * old[rows], stack.held_out])
    weights = stacking_weights(tables, np.zeros(2), training, rows, len(rows))
    factors = weights * [strength, 1]
    if training.responses is None:
        factors /= np.clip(rate([np.tensordot(weights, tables, 1)])[0].temperature, 0.5, 2)
    # Only the old terms can tell the classes that the rows lack, so they must keep their strength.
    spread = np.eye(m)[known]
    mapped = [_mapped(term, np.eye(m) * (factors[0] if whole else 1), weights[0]) for term in terms]
    for term in stack.terms():
        term = replace(
            _mapped(term, factors[1] * spread, weights[1]), known=None if whole else known
        )
        # So few rows say too little of how far a new one may lie.
        mapped.append(replace(term, reach=None, changes=spread.T @ term.changes))
    return mapped


def _mapped(term: Term, matrix: Floats, share: float) -> Term:
    """The term with its scores times a matrix, and that share of its weight."""
    linear, duals, intercept = (own @ matrix for own in (term.linear, term.duals, term.intercept))
    weight = max(term.weight * float(share), 1e-12)
    usual = None if term.usual is None else term.usual @ matrix
    return replace(
        term, linear=linear, duals=duals, intercept=intercept, weight=weight, usual=usual
    )
