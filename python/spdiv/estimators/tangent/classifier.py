"""A linear classifier in the tangent space, whose weight matrices are sharpened to low rank."""

from collections import deque
from typing import ClassVar, NamedTuple

import numpy as np

from ..._core.arrays import Array, Floats, Indices
from ..._core.parallel import by_blocks, each
from ..._core.runtime import progress_bar
from ...geometry.tangent import log_vectors, vector_length
from ...learning import state
from ...learning.calibration import calibrate, calibration_rows
from ...learning.classifier import HeldOut, MatrixClassifier
from ...learning.sampling import NEVER, stratified_folds
from ...learning.selection import blend
from ...learning.training import ClassWeight, TrainingSet
from .candidates import Candidates
from .charts import Chart, charts, influence
from .regression import Regression
from .sources import sources

# Fewer folds would flatter AutoClassifier's other part, which leaves out one row at a time. But a
# large set can spare more of its rows, so the folds are cut to about this many rows in all.
MOST_FOLDS = 10
FOLDED_ROWS = 10_000
# Held-out rows that judge the rules. More would add time, but change no choice.
JUDGES = 3000
# Each block of queries prepares the whiteners anew, so the blocks must not be too short.
_BLOCK = 1 << 22


class _Rules(NamedTuple):
    """One chart's linear rules on the vectors of plain logarithms, and their held-out scores."""

    coefficients: Floats
    intercepts: Floats
    held_out: Floats
    prior: Floats


class TangentClassifier(MatrixClassifier):
    """Ridge regression in the tangent space, sharpened towards low rank. It tunes itself.

    The score of class c is b_c + sum_k tr(W_kc log(F_k (X + S_k) F_k')), where F_k whitens the
    training matrices by their mean and S_k is one of four offsets, the first 0. Each W comes from a
    ridge regression, raised to the power 1, 3 or 7: where classes differ in a few spatial
    directions, its many small eigenvalues are noise, and an odd power removes them. Offsets, ridges
    and powers are blended by their log loss out of fold. The scores are the classes' log odds.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        As in scikit-learn: a factor for the weight of each class's matrices.
    n_threads : int, optional
        The most threads to use; by default, every core. Results do not depend on it.
    progress : bool, optional
        False hides the bar that a long call shows on a terminal.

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
        S and F, for the offsets in use.
    coef_ : ndarray of shape (n_charts, n_classes, n_entries)
        W, laid out as `TangentSpace` lays out a vector.
    intercept_ : ndarray of shape (n_classes,)
        b.
    channels_ : ndarray of shape (rank_,)
        The channels in use: all of them, unless the training matrices share a null space.
    rank_ : int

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

    _stored: ClassVar = {
        "offsets_": state.numbers("charts rank rank"),
        "whiteners_": state.numbers("charts rank rank"),
        "coef_": state.floats("charts m entries"),
        "intercept_": state.floats("m"),
        "filters_": state.numbers("rank d"),
        "patterns_": state.numbers("rank d"),
        "filter_weights_": state.floats("rank m"),
    }

    def __init__(
        self,
        *,
        class_weight: ClassWeight = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.class_weight = class_weight
        self.n_threads = n_threads
        self.progress = progress

    def _fit(self, training: TrainingSet) -> None:
        self._learn(training, calibration_rows(training, JUDGES, alone=True))

    def _learn(self, training: TrainingSet, rows: Indices) -> HeldOut:
        """Fit, and return the held-out log odds of those of `rows` that are no artefacts.

        As in the Stein ridge, a row that cannot be held out is judged by its fitted score.
        """
        factors, usual = influence(training, self.n_threads)
        n_folds = min(max(FOLDED_ROWS // len(usual), 3), MOST_FOLDS)
        folds, judges = stratified_folds(training, 3, n_folds), rows[usual[rows]]
        atlas, offers = charts(training, usual, self.n_threads), []
        with progress_bar(self.progress, len(atlas), "tangent spaces", unit="chart") as bar:
            for chart in atlas:
                offers.append(self._rules(chart, training, factors, folds, judges))
                bar.update()

        rules = _Rules(*map(np.concatenate, zip(*offers, strict=True)))
        losses = [calibrate(scores, training, judges).loss for scores in rules.held_out]
        shares = blend(losses, len(np.unique(training.groups[judges])), rules.prior)
        # Each rule's own temperature would count the luck of its held-out scores a second time.
        spreads = np.sqrt(np.mean(rules.held_out**2, axis=(1, 2)))
        shares = np.divide(shares, spreads, out=np.zeros_like(shares), where=spreads > 0)
        held_out = np.tensordot(shares, rules.held_out, 1)
        temperature, offsets, _ = calibrate(held_out, training, judges)
        shares = shares.reshape(len(atlas), -1) / temperature
        coefficients = np.stack(
            [
                np.tensordot(s, offer.coefficients, 1)
                for s, offer in zip(shares, offers, strict=True)
            ]
        )
        self._find_sources(atlas, coefficients, training, HeldOut(judges, held_out))
        used = np.flatnonzero(shares.any(axis=1) if shares.any() else [True])
        self.offsets_ = np.stack([atlas[k].offset for k in used])
        self.whiteners_ = np.stack([atlas[k].whitener for k in used])
        self.coef_, self.intercept_ = (
            coefficients[used],
            shares.ravel() @ rules.intercepts + offsets,
        )
        self.temperature_ = 1.0
        return HeldOut(judges, held_out / temperature + offsets)

    def _rules(
        self, chart: Chart, training: TrainingSet, factors: Floats, folds: Indices, judges: Indices
    ) -> _Rules:
        vectors = self._vectors(training.matrices, chart)
        (n, p), m, weights = vectors.shape, training.n_classes, training.weights * factors
        centre, gains = weights @ vectors / weights.sum(), chart.factors(p)
        vectors -= centre
        vectors *= gains
        regression = Regression(vectors, training.codes, weights, self.n_threads)
        candidates = Candidates(regression, self.rank_, m)
        held_out = np.empty((len(candidates.prior), len(judges), m))

        def fit(fold: int) -> tuple[Floats, Floats]:
            coefficients, intercepts = candidates.fit((folds != fold) | (fold == NEVER))
            held = folds[judges] == fold
            scores = vectors[judges[held]] @ coefficients.swapaxes(1, 2)
            held_out[:, held] = scores + intercepts[:, None]
            return coefficients, intercepts

        # NEVER comes last, and leaves nothing out: its rules are the ones to keep.
        order = [*np.setdiff1d(folds[judges], NEVER).tolist(), NEVER]
        quick = n * p * (min(n, p) + 10 * m) < 1e8
        coefficients, intercepts = deque(each(fit, order, self.n_threads, quick=quick), 1)[0]
        coefficients *= gains
        return _Rules(coefficients, intercepts - coefficients @ centre, held_out, candidates.prior)

    def _find_sources(
        self, atlas: list[Chart], coefficients: Floats, training: TrainingSet, held_out: HeldOut
    ) -> None:
        rows, weights = held_out.rows, training.weights_of(held_out.rows)
        vectors = self._vectors(training.matrices[rows], atlas[0])
        scores = held_out.scores - np.average(held_out.scores, axis=0, weights=weights)
        found = sources(atlas, coefficients, (scores.T * weights) @ vectors)
        self.patterns_, self.filter_weights_ = found.patterns @ self._spanning().T, found.weights
        self.filters_ = np.zeros_like(self.patterns_)
        self.filters_[:, self.channels_] = found.filters

    def _vectors(self, matrices: Array, chart: Chart) -> Floats:
        return log_vectors(
            matrices, chart.whitener, chart.offset, n_threads=self.n_threads, progress=False
        )

    def _scores(self, queries: Array) -> Floats:
        def score(block: Array, n_threads: int | None) -> Floats:
            scores = np.tile(self.intercept_, (len(block), 1))
            for offset, whitener, coef in zip(
                self.offsets_, self.whiteners_, self.coef_, strict=True
            ):
                vectors = log_vectors(block, whitener, offset, n_threads=n_threads, progress=False)
                # A model of real matrices has no weights for imaginary parts, which come last.
                scores += vectors[:, : coef.shape[1]] @ coef.T
            return scores

        width = self.rank_**2 + len(self.classes_)
        return by_blocks(score, queries, width, self.n_threads, self.progress, _BLOCK)

    def _check_loaded(self) -> None:
        entries = vector_length(self.rank_, np.iscomplexobj(self.whiteners_))
        if len(self.coef_) == 0 or self.coef_.shape[2] != entries:
            raise ValueError("its weights do not fit its matrices")
        super()._check_loaded()
