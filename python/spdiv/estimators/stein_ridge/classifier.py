"""Kernel ridge classification under the Stein divergence."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..._core.arrays import Array, Floats, Indices, check_definite
from ..._core.parallel import by_blocks, each, in_threads, interruptible, slices
from ..._core.references import References
from ..._core.results import allocate
from ..._core.runtime import positive_integer, progress_bar, thread_count
from ...learning import state
from ...learning.classifier import HeldOut, MatrixClassifier
from ...learning.null_space import hermitian_part
from ...learning.sampling import members, stratified_folds, stratified_subset
from ...learning.selection import blend, first_best, widen
from ...learning.smoothing import artefact_limits, has_headroom, noise_floor
from ...learning.training import ClassWeight, TrainingSet
from .landmarks import Landmarks, Sums
from .path import Path, exact_path, least_loss

# The grids were chosen on the tasks of benches/accuracy.
SMOOTHINGS = (2.0, 16.0)
# In units of 1 / median J. The grid grows, by the same factor, for as long as an end of it wins.
BETAS = (1 / 16, 1 / 4, 1.0, 4.0)
# The beta at which the smoothings are compared.
PILOT = 1 / 4
# Among matrices this close J is a quadratic form, which smoothing would only rescale.
QUADRATIC = 1e-3
# The search takes six eigen-decompositions, so it sees no more rows than this.
SEARCH_ROWS = 1000
# With landmarks: the rows whose leave-one-out scores choose the ridge, and the rows in a block.
VALIDATION_ROWS = 3000
LANDMARK_BLOCK = 1024
# The matrices that are smoothed at a time have this many entries (32 MB).
COPIED_ENTRIES = 1 << 22
# Each worker holds a square of the landmarks' size, so memory limits their number.
MAX_WORKERS = 6
# The least number of such squares that a fit holds at once.
SQUARES = 8


@dataclass(frozen=True)
class _View:
    """Some training matrices, with `smoothing` times their harmonic mean added."""

    smoothing: float
    offset: Array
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
    are chosen by log loss under closed-form leave-one-out (a group at a time, if `fit` is given
    groups), and settings that tie are averaged. The scores are the log odds of the classes.

    Parameters
    ----------
    n_landmarks : int, default=2000
        With more training matrices than this, j runs over this many of them, or over one a class
        if that is more. All still take part in the regression, in time linear in their number.
    class_weight : dict or "balanced", optional
        As in scikit-learn: a factor for the weight of each class's matrices.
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
    dual_coef_ : ndarray of shape (n_betas, n_references, n_classes)
        a. Equal training matrices of one class count as one.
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

    _stored: ClassVar = {
        "smoothing_": state.number(),
        "offset_": state.numbers("rank rank"),
        "references_": state.references("n rank rank"),
        "betas_": state.floats("betas", positive=True),
        "dual_coef_": state.floats("betas n m"),
        "intercept_": state.floats("m"),
    }

    def __init__(
        self,
        *,
        n_landmarks: int = 2000,
        class_weight: ClassWeight = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_landmarks = n_landmarks
        self.class_weight = class_weight
        self.n_threads = n_threads
        self.progress = progress

    def _fit(self, training: TrainingSet) -> None:
        self._learn(training)

    def _learn(self, training: TrainingSet) -> HeldOut:
        """Fit, and return some of the rows with their held-out log odds."""
        codes, m = training.codes, training.n_classes
        # A class with no landmark could hardly be predicted.
        n, n_landmarks = len(codes), max(positive_integer(self.n_landmarks, "n_landmarks"), m)
        allocate((SQUARES, *[min(n, n_landmarks)] * 2), "Use fewer landmarks, or fewer classes.")
        # A search on more rows than landmarks would pick a kernel too narrow for them.
        size = min(SEARCH_ROWS, max(n_landmarks, SEARCH_ROWS // 5))
        rows = stratified_subset(codes, size, at_least=2)
        view, paths = self._search(training.subset(rows), training.matrices)
        self.smoothing_, self.offset_ = view.smoothing, view.offset

        if n > min(SEARCH_ROWS, n_landmarks):
            beta = min(paths, key=lambda beta: least_loss(paths[beta]))
            rows = stratified_subset(codes, n_landmarks, at_least=1)
            references, divergences = self._compared(training.matrices[rows], view.offset)
            divergences /= view.median
            view = replace(view, references=references, divergences=divergences)
            if n <= n_landmarks:
                path = interruptible(lambda: exact_path(divergences, beta, training, rows), n)
            else:
                rows, path = self._landmark_path(training, view, beta)
            paths = {beta: path}

        candidates = [candidate for path in paths.values() for candidate in path.values()]
        n_held_out = len(np.unique(training.groups[rows]))
        shares = blend([candidate.calibration.loss for candidate in candidates], n_held_out)
        chosen = [pair for pair in zip(candidates, shares, strict=True) if pair[1] > 0]
        betas = sorted({candidate.beta for candidate, _ in chosen})
        self.references_, self.betas_ = view.references, np.array(betas) / view.median
        self.dual_coef_ = np.zeros((len(betas), len(view.references), m))
        self.intercept_, self.temperature_ = np.zeros(m), 1.0
        held_out = np.zeros((len(rows), m))
        for candidate, share in chosen:
            temperature, offsets, _ = candidate.calibration
            position = betas.index(candidate.beta)
            self.dual_coef_[position] += share / temperature * candidate.coefficients
            self.intercept_ += share * (candidate.intercept / temperature + offsets)
            held_out += share * (candidate.held_out / temperature + offsets)
        return HeldOut(rows, held_out)

    def _compared(self, matrices: Array, offset: Array) -> tuple[References, Floats]:
        references = References(_shifted(matrices, offset), n_threads=self.n_threads)
        return references, references.pairwise(**self._options())

    def _view(self, sample: TrainingSet, smoothing: float, offset: Array) -> _View:
        references, divergences = self._compared(sample.matrices, offset)
        # Each class counts the same, or one that is large and tight would set the scale for all.
        size = -(-len(sample.codes) // sample.n_classes)
        rows = np.concatenate([np.resize(r, size) for r in members(sample.codes, sample.n_classes)])
        table = divergences[rows][:, rows]
        # Copies of one matrix, equal up to rounding, say nothing about the spread.
        apart = table[np.triu(table > 1e-20)]
        median = float(np.median(apart)) if len(apart) > 0 else 1.0
        divergences /= median
        return _View(smoothing, offset, references, divergences, median)

    def _views(self, sample: TrainingSet, matrices: Array) -> tuple[list[_View], Indices]:
        """The sample under each smoothing that suits all the `matrices`; and its usual rows."""
        plain = self._view(sample, 0.0, np.zeros(sample.matrices.shape[1:]))
        remoteness = np.median(plain.divergences[:, :: 1 + len(sample.codes) // 100], axis=1)
        usual = np.flatnonzero(remoteness <= artefact_limits(remoteness, sample.codes))
        harmonic = noise_floor(sample.matrices[usual], sample.weights[usual], self.n_threads)
        return [plain] + [
            self._view(sample, smoothing, smoothing * harmonic)
            for smoothing in SMOOTHINGS
            if plain.median > QUADRATIC * (1 + smoothing) ** 2 and has_headroom(matrices)
        ], usual

    def _search(self, sample: TrainingSet, matrices: Array) -> tuple[_View, dict[float, Path]]:
        """The best smoothing on the sample, and its fits for each beta."""
        (views, usual), n = self._views(sample, matrices), len(sample.codes)

        with progress_bar(self.progress, len(views) + len(BETAS) - 1, "search", unit="fit") as bar:

            def fit_all(settings: list[tuple[_View, float]]) -> list[Path]:
                paths = []
                for path in each(
                    lambda setting: exact_path(setting[0].divergences, setting[1], sample, usual),
                    settings,
                    self.n_threads,
                    quick=n * max(n, sample.n_classes) <= 200**2,
                ):
                    paths.append(path)
                    bar.update()
                return paths

            pilots = fit_all([(view, PILOT) for view in views])
            best = first_best([least_loss(path) for path in pilots])
            view, betas = views[best], [beta for beta in BETAS if beta != PILOT]
            paths = dict(zip(betas, fit_all([(view, beta) for beta in betas]), strict=True))
            paths[PILOT] = pilots[best]
            widen(paths, lambda beta: fit_all([(view, beta)])[0], least_loss, 4.0, n)
        return view, paths

    def _landmark_path(
        self, training: TrainingSet, view: _View, beta: float
    ) -> tuple[Indices, Path]:
        """The fits of all the training rows on the landmarks, and the rows that judged them."""
        n, size = len(training.codes), len(view.references)
        landmarks = interruptible(lambda: Landmarks(view.divergences, beta, training), size)
        workers = min(thread_count(self.n_threads), MAX_WORKERS)

        def divergences(rows: Indices) -> Floats:
            values = np.empty((len(rows), size))
            for block in slices(len(rows), view.offset.size, COPIED_ENTRIES):
                queries = _shifted(training.matrices[rows[block]], view.offset)
                view.references.pairwise(
                    queries, out=values[block], n_threads=self.n_threads, progress=False
                )
            values /= view.median
            return values

        def add(rows: Indices, total: Sums) -> None:
            blocks = [rows[block] for block in slices(len(rows), 1, LANDMARK_BLOCK)]
            with progress_bar(self.progress, len(rows), "regression", unit="matrix") as bar:
                for first in range(0, len(blocks), workers):
                    # The kernel and BLAS take turns with the cores.
                    batch = [(divergences(block), block) for block in blocks[first:][:workers]]
                    for sums in in_threads(lambda item: landmarks.sums(*item), batch, workers):
                        total += sums
                    bar.update(sum(len(block) for _, block in batch))

        # Leverages leave out one row at a time. Groups need a third of them set aside instead.
        aside = (stratified_folds(training, at_most=3) == 0) & (
            np.bincount(training.groups).max() > 1
        )
        judges = np.flatnonzero(aside) if aside.any() else np.arange(n)
        judges = judges[stratified_subset(training.codes[judges], VALIDATION_ROWS)]
        values = divergences(judges)
        theirs = interruptible(lambda: landmarks.sums(values.copy(), judges), size)
        total = landmarks.sums(values[:0], judges[:0]) if aside.any() else theirs
        add(np.setdiff1d(np.flatnonzero(~aside), judges), total)
        path = interruptible(
            lambda: landmarks.path(total, values, judges, among_them=not aside.any()), size
        )
        if not aside.any():
            return judges, path
        total += theirs
        add(np.setdiff1d(np.flatnonzero(aside), judges), total)
        return judges, interruptible(lambda: landmarks.refitted(path, total), size)

    def _scores(self, queries: Array) -> Floats:
        def score(block: Array, n_threads: int | None) -> Floats:
            if self.smoothing_ > 0:
                # The offset would make a singular query look valid.
                check_definite(block, n_threads=n_threads)
                block = _shifted(block, self.offset_)
            values = self.references_.pairwise(block, n_threads=n_threads, progress=False)
            scores, kernel = np.tile(self.intercept_, (len(block), 1)), np.empty_like(values)
            last = 0.0
            for beta, coefficients in zip(self.betas_, self.dual_coef_, strict=True):
                if beta == 4 * last:
                    # Two squarings are several times quicker than an exponential.
                    np.square(np.square(kernel, out=kernel), out=kernel)
                else:
                    np.exp(np.multiply(values, -beta, out=kernel), out=kernel)
                scores += kernel @ coefficients
                last = beta
            return scores

        return by_blocks(score, queries, len(self.references_), self.n_threads, self.progress)


def _shifted(matrices: Array, offset: Array) -> Array:
    return hermitian_part(matrices) + offset if offset.any() else matrices
