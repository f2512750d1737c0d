"""A linear classifier in the tangent space, whose weight matrices are sharpened to low rank."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..._core.arrays import Array, Floats
from ..._core.packed import Packed
from ..._core.parallel import by_blocks
from ...geometry.tangent import vector_length
from ...learning import state
from ...learning.blocks import Blocks, as_blocks, joined_logs, stored
from ...learning.classifier import MatrixClassifier
from ...learning.training import TrainingSet
from .sources import sources
from .views import Fitted, fit_views

# Each batch of queries prepares the whiteners anew, so it must not have too few values.
_BATCH = 1 << 22

TANGENT_STATE = {
    "offsets_": state.numbers("charts bands? rank rank"),
    "whiteners_": state.numbers("charts bands? rank rank"),
    "coef_": state.floats("charts m entries"),
    "filters_": state.numbers("bands? rank d"),
    "patterns_": state.numbers("bands? rank d"),
    "filter_weights_": state.floats("bands? rank m"),
}


class TangentClassifier(MatrixClassifier):
    r"""Ridge regression in the tangent space, sharpened towards a few sources. It tunes itself.

    The log odds of class $c$ for a matrix $X$ are

    $$b_c + \sum_k \mathrm{tr}(W_{kc} \log(F_k (X + S_k) F_k^H))$$

    The sum runs over up to three tangent spaces, the *charts*. Each adds an offset $S_k$, of which
    the first is 0, and then whitens by the training mean with $F_k$.

    The weights $W$ come from a ridge regression, and are raised to the power 1, 3 or 7. Where the
    classes differ in a few sources, the many small eigenvalues of $W$ are noise, and an odd power
    removes them. Offsets, ridges and powers are stacked by their log loss on held-out matrices.

    Parameters
    ----------
    class_weight
        As for `AutoClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    filters_ : ndarray of shape (rank_, d)
        Spatial filters, one a row, in order of their share in the scores. ``filters_ @ trial``
        gives sources of unit variance.
    patterns_ : ndarray of shape (rank_, d)
        How each of those sources shows in the channels. These are the ones to plot.
    filter_weights_ : ndarray of shape (rank_, n_classes)
        What each source's log power adds to each class's score.
    offsets_, whiteners_ : ndarrays of shape (n_charts, rank_, rank_)
        $S$ and $F$, for the offsets in use.
    coef_ : ndarray of shape (n_charts, n_classes, n_entries)
        $W$, laid out as `TangentSpace` lays out a vector.
    intercept_ : ndarray of shape (n_classes,)
        $b$.
    channels_, rank_, n_bands_
        As for `AutoClassifier`. With bands, the sources' attributes have a first axis for them, and
        $S$ and $F$ a second.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> signals = np.random.default_rng(0).normal(size=(60, 8, 100))
    >>> y = np.arange(60) % 2
    >>> signals[y == 1, 5] *= 2
    >>> X = spdiv.covariances(signals)
    >>> model = spdiv.TangentClassifier().fit(X[:40], y[:40])
    >>> model.score(X[40:], y[40:]), int(np.abs(model.patterns_[0]).argmax())
    (1.0, 5)
    """

    _stored: ClassVar = {**TANGENT_STATE, "intercept_": state.floats("m")}
    _takes_bands = True
    filters_: Array
    patterns_: Array

    def _fit(self, training: TrainingSet, fitted: Fitted | None = None) -> None:
        fitted = fitted or fit_views(training, stein=False)
        self.intercept_ = set_tangent_model(self, fitted, training)

    def _scores(self, queries: Packed | Blocks) -> Floats:
        return tangent_scores(self, Blocks.of(queries, self.n_bands_)) + self.intercept_

    def _check_loaded(self) -> None:
        check_tangent_model(self)
        super()._check_loaded()


def set_tangent_model(model: Any, fitted: Fitted, training: TrainingSet) -> Floats:
    """Set the model's `TANGENT_STATE`, as if it had all the weight. Returns its intercept."""
    members = [member for member in fitted.tangents if member.weight.any()] or fitted.tangents[:1]
    weights = np.array([member.weight for member in members]) + 1e-300
    terms = [
        member.candidate.term(share * member.factors)
        for member, share in zip(members, weights / weights.sum(axis=0), strict=True)
    ]
    whiteners = np.stack([term.chart.whitener for term in terms])
    model.offsets_ = stored(np.stack([term.chart.offset for term in terms]), training.n_bands, 1)
    model.whiteners_ = stored(whiteners, training.n_bands, 1)
    model.coef_ = np.array([term.linear.T * term.chart.gains for term in terms], order="C")

    plain = next(m.candidate for m in fitted.tangents if m.candidate.view.name == "plain")
    chart: Any = plain.chart
    tables = model.coef_, plain.changes()[1] / chart.gains
    own, forward = (np.split(table, len(chart.whitener), axis=-1) for table in tables)
    find = partial(sources, distinct=training.distinct)
    found = map(find, chart.whitener, whiteners.swapaxes(0, 1), own, forward)
    filters, patterns, model.filter_weights_ = (
        stored(np.stack(part), training.n_bands) for part in zip(*found, strict=True)
    )
    model.patterns_ = patterns @ training.span.spanning().T
    model.filters_ = np.zeros_like(model.patterns_)
    model.filters_[..., training.span.channels] = filters
    intercept: Floats = np.sum([term.intercept - term.centre @ term.linear for term in terms], 0)
    return intercept + fitted.intercept


def tangent_scores(model: Any, queries: Blocks) -> Floats:
    """The scores without their intercept."""
    charts = as_blocks(model.whiteners_), as_blocks(model.offsets_)

    def score(batch: Blocks) -> Floats:
        scores = np.zeros((len(batch), model.coef_.shape[1]))
        for whitener, offset, coef in zip(*charts, model.coef_, strict=True):
            scores += joined_logs(batch, whitener, offset) @ coef.T
        return scores

    return by_blocks(score, queries, model.whiteners_[0].size + model.coef_.shape[1], _BATCH)


def check_tangent_model(model: Any) -> None:
    """Raise unless loaded weights have the length of the vectors."""
    entries = vector_length(model.rank_, np.iscomplexobj(model.whiteners_))
    if len(model.coef_) == 0 or model.coef_.shape[2] != entries * (model.n_bands_ or 1):
        raise ValueError("its weights do not fit its matrices")
