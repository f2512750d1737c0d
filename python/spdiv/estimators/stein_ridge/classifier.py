"""Kernel ridge classification under the Stein divergence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array, Floats, Indices, check_definite
from ..._core.parallel import by_blocks, each, in_threads, slices
from ..._core.references import References
from ..._core.runtime import positive_integer, progress_bar, thread_count
from ...learning.base import MatrixClassifier, TrainingSet
from ...learning.null_space import hermitian_part
from ...learning.sampling import stratified_subset
from .harmonic import harmonic_mean
from .path import Candidate, LandmarkSums, blend, exact_path

# The grids were chosen on the tasks of benches/accuracy.py.
SMOOTHINGS = (0.0, 2.0, 16.0)
# In units of 1 / median J. Each is 4 times the last, so one exponential and squarings give all.
BETAS = (1 / 16, 1 / 4, 1.0, 4.0)
# The beta at which the smoothings are compared.
PILOT = 1 / 4
# Among matrices this close J is a quadratic form, which smoothing would only rescale.
QUADRATIC = 1e-3
NEAR_OVERFLOW = 1e300
# The search takes six eigen-decompositions, so it sees no more rows than this.
SEARCH_ROWS = 1000
# With landmarks: the rows whose leave-one-out scores choose the ridge, and the rows in a block.
VALIDATION_ROWS = 3000
LANDMARK_BLOCK = 1024
# Each worker holds a square of the landmarks' size, so memory limits their number.
MAX_WORKERS = 6


@dataclass(frozen=True)
class _View:
    """Some training matrices, with `smoothing` times their harmonic mean added."""

    smoothing: float
    references: References
    divergences: Floats
    """In units of `median`."""
    median: float


class SteinRidgeClassifier(MatrixClassifier):
    """Ridge regression of class indicators on the Stein kernel. It tunes itself.

    The scores of a matrix X are b + sum_beta sum_j a_{beta, j} exp(-beta J(X + sH, X_j + sH)).
    H is the harmonic mean of the training matrices: adding it damps the directions of little
    power, where estimated covariances are noisiest, and keeps the result independent of units
    and of any mixing of the channels. The smoothing s (0, 2 or 16), the widths beta and the ridge
    are chosen by log loss under closed-form leave-one-out, and settings that tie are averaged.

    Parameters
    ----------
    n_landmarks : int, default=2000
        With more training matrices than this, j runs over this many of them. All of them still
        take part in the regression, in time linear in their number.
    n_threads : int, optional
        The most threads to use; by default, every core. Results do not depend on it.
    progress : bool, optional
        False hides the bar that a long call shows on a terminal.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    smoothing_ : float
        s.
    offset_ : ndarray of shape (rank_, rank_)
        sH.
    betas_ : ndarray of shape (n_betas,)
    dual_coef_ : ndarray of shape (n_betas, min(n, n_landmarks), n_classes)
        a.
    intercept_ : ndarray of shape (n_classes,)
        b.
    channels_ : ndarray of shape (rank_,)
        The channels in use: all of them, unless the training matrices share a null space.
    rank_ : int
    temperature_ : float

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> signals = np.random.default_rng(0).normal(size=(60, 4, 100))
    >>> y = np.arange(60) % 3
    >>> signals[np.arange(60), y] *= 2
    >>> X = spdiv.covariances(signals)
    >>> spdiv.SteinRidgeClassifier().fit(X[:45], y[:45]).score(X[45:], y[45:])
    1.0
    """

    def __init__(
        self,
        *,
        n_landmarks: int = 2000,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_landmarks = n_landmarks
        self.n_threads = n_threads
        self.progress = progress

    def _fit(self, training: TrainingSet) -> Floats:
        n_landmarks = positive_integer(self.n_landmarks, "n_landmarks")
        codes, weights, m = training.codes, training.weights, training.n_classes
        n = len(codes)
        # A search on more rows than landmarks would pick a kernel too narrow for them.
        size = min(SEARCH_ROWS, max(n_landmarks, SEARCH_ROWS // 5))
        rows = stratified_subset(codes, size, at_least=2)
        harmonic = harmonic_mean(training.matrices[rows], weights[rows], self.n_threads)
        view, candidates = self._search(training, rows, harmonic)
        self.smoothing_, self.offset_ = view.smoothing, view.smoothing * harmonic

        if n > min(SEARCH_ROWS, n_landmarks):
            beta = min(candidates, key=_loss).beta
            landmarks = stratified_subset(codes, n_landmarks, at_least=1)
            view = self._view(training.matrices[landmarks], view.smoothing, harmonic, view.median)
            if n <= n_landmarks:
                rows = landmarks
                (candidates,) = in_threads(
                    lambda beta: exact_path(view.divergences, beta, codes, weights, m), [beta], 1
                )
            else:
                rows = stratified_subset(codes, VALIDATION_ROWS, at_least=1)
                candidates = self._landmark_path(training, view, beta, rows)

        chosen = blend(candidates)
        used = [BETAS.index(candidate.beta) for candidate, _ in chosen]
        self.references_ = view.references
        self.betas_ = np.array(BETAS[min(used) : max(used) + 1]) / view.median
        self.dual_coef_ = np.zeros((len(self.betas_), len(view.references), m))
        self.intercept_ = np.zeros(m)
        held_out = np.zeros((len(rows), m))
        for position, (candidate, factor) in zip(used, chosen, strict=True):
            self.dual_coef_[position - min(used)] += factor * candidate.coefficients
            self.intercept_ += factor * candidate.intercept
            held_out += factor * candidate.held_out
        scores = np.full((n, m), np.nan)
        scores[rows] = held_out
        return scores

    def _view(
        self, matrices: Array, smoothing: float, harmonic: Array, median: float | None = None
    ) -> _View:
        references = References(_shifted(matrices, smoothing * harmonic), n_threads=self.n_threads)
        divergences = references.pairwise(n_threads=self.n_threads, progress=self.progress)
        if median is None:
            # Copies of one matrix, equal up to rounding, say nothing about the spread.
            apart = divergences[np.triu(divergences > 1e-20)]
            median = float(np.median(apart)) if len(apart) > 0 else 1.0
        divergences /= median
        return _View(smoothing, references, divergences, median)

    def _search(
        self, training: TrainingSet, rows: Indices, harmonic: Array
    ) -> tuple[_View, list[Candidate]]:
        """The best smoothing on those rows, and its fits for every beta and ridge."""
        matrices, weights = training.matrices[rows], training.weights[rows]
        weights = weights / weights.mean()
        present, codes = np.unique(training.codes[rows], return_inverse=True)
        m = len(present)
        views = [self._view(matrices, SMOOTHINGS[0], harmonic)]
        largest = float(np.einsum("nii->ni", training.matrices).real.max())
        views += [
            self._view(matrices, smoothing, harmonic)
            for smoothing in SMOOTHINGS[1:]
            if views[0].median > QUADRATIC * (1 + smoothing) ** 2 and largest < NEAR_OVERFLOW
        ]

        def fit_all(
            settings: list[tuple[_View, float]], tick: Callable[[], object]
        ) -> list[list[Candidate]]:
            paths = []
            for path in each(
                lambda setting: exact_path(setting[0].divergences, setting[1], codes, weights, m),
                settings,
                self.n_threads,
                quick=len(rows) * max(len(rows), m) <= 200**2,
            ):
                paths.append(path)
                tick()
            return paths

        with progress_bar(self.progress, len(views) + len(BETAS) - 1, "search", unit="fit") as bar:
            pilots = fit_all([(view, PILOT) for view in views], bar.update)
            losses = np.array([min(map(_loss, path)) for path in pilots])
            # The margin keeps rounding from choosing between equals.
            best = int(np.argmax(losses <= losses.min() + 1e-6))
            others = fit_all([(views[best], beta) for beta in BETAS if beta != PILOT], bar.update)
        return views[best], [fit for path in (pilots[best], *others) for fit in path]

    def _landmark_path(
        self, training: TrainingSet, view: _View, beta: float, rows: Indices
    ) -> list[Candidate]:
        """The fits of all the training rows on the landmarks, judged on `rows`."""
        codes, weights = training.codes, training.weights
        sums = LandmarkSums(view.divergences, beta, training.n_classes)
        workers = min(thread_count(self.n_threads), MAX_WORKERS)

        def to_landmarks(part: slice | Indices) -> Floats:
            queries = _shifted(training.matrices[part], self.offset_)
            values = view.references.pairwise(queries, n_threads=self.n_threads, progress=False)
            values /= view.median
            return values

        blocks = slices(len(codes), 1, LANDMARK_BLOCK)
        with progress_bar(self.progress, len(codes), "regression", unit="matrix") as bar:
            for first in range(0, len(blocks), workers):
                # The kernel and BLAS take turns with the cores.
                batch = [(to_landmarks(b), codes[b], weights[b]) for b in blocks[first:][:workers]]
                for terms in in_threads(lambda block: sums.terms(*block), batch, workers):
                    sums.add(*terms)
                bar.update(sum(len(block[1]) for block in batch))
        alone = np.flatnonzero(np.bincount(codes)[codes[rows]] == 1)
        (candidates,) = in_threads(
            lambda values: sums.path(values, codes[rows], weights[rows], alone),
            [to_landmarks(rows)],
            1,
        )
        return candidates

    def _scores(self, queries: Array) -> Floats:
        def score(block: Array, n_threads: int | None) -> Floats:
            if self.smoothing_ > 0:
                # The offset would make a singular query look valid.
                check_definite(block, n_threads=n_threads)
                block = _shifted(block, self.offset_)
            kernel = self.references_.pairwise(block, n_threads=n_threads, progress=False)
            kernel *= -self.betas_[0]
            scores: Floats = np.exp(kernel, out=kernel) @ self.dual_coef_[0] + self.intercept_
            for coefficients in self.dual_coef_[1:]:
                kernel *= kernel
                kernel *= kernel
                scores += kernel @ coefficients
            return scores

        return by_blocks(score, queries, len(self.references_), self.n_threads, self.progress)


def _loss(candidate: Candidate) -> float:
    return candidate.calibration.loss


def _shifted(matrices: Array, offset: Array) -> Array:
    return hermitian_part(matrices) + offset if offset.any() else matrices
