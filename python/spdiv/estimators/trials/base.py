"""What the classifier and the regressor of raw trials share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._core.arrays import Array, Floats, Indices
from ..._core.blas import serial_blas
from ..._core.errors import NullSpaceError, SignalError
from ..._core.packed import Packed
from ..._core.references import References
from ..._core.runtime import warn
from ...learner import tuning
from ...learner.artefacts import farthest_usual
from ...learner.fit import fit_stack
from ...learner.model import StackedModel
from ...learner.views import Chunks, View, gather
from ...learning import novelty, state
from ...learning.blocks import Blocks, ByBand
from ...learning.null_space import RANGE_FIELDS, Range
from ...learning.sampling import stratified_subset
from ...learning.training import TrainingSet, first_copies, group_numbers
from ...signals.base import (
    RECORDING_STATE,
    check_recording,
    recording_state,
    too_long,
    with_fitted_channels,
)
from ...signals.rounding import check_finite
from ...signals.scales import WORK, Chunk, Scales, usual_scales
from ...signals.training import foreign, shared_range
from ...signals.trials import Trials, as_trials, check_training_trials, located
from ...signals.views import VIEWS, learner_view, names_of, worth_trying

# The trials that show each channel's usual deviation and the usual spectrum.
_SCALE_ROWS = 64


@dataclass(eq=False, repr=False)
class TrialModel(StackedModel):
    """A sum of scores from a few views of a trial."""

    _stored: ClassVar = {
        "n_features_in_": state.count("d"),
        **RECORDING_STATE,
        **RANGE_FIELDS,
        "n_samples_": state.optional(state.count()),
        "cover_": state.references("cover d d"),
        "reach_": state.number(positive=True),
        "lengths_": state.optional(state.pair()),
        "mean_reach_": state.optional(state.floats("d", positive=True)),
        "mean_centre_": state.optional(state.floats("d")),
        "scales_": state.record(Scales),
        "patterns_": state.by_name(state.floats("... sources d")),
        "contrasts_": state.optional(state.by_name(state.floats("... sources m"))),
    }

    views: str | Sequence[str] | None = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from trials and their targets.

        Parameters
        ----------
        X : array-like of shape (n, channels, samples), list of arrays, or mne.Epochs
            Real, finite signals in any units. Those of a list may have unequal lengths.
        y : array-like of shape (n,)
            The targets. A regressor also takes (n, targets).
        sample_weight : array-like of shape (n,), optional
            Relative weights. A trial of weight zero is as if absent.
        groups : array-like of shape (n,), optional
            Trials with one value here, such as those of a person or the windows of a recording,
            are held out together while the views are compared. Equal trials always are.
        """
        with self._fitting():
            trials = as_trials(X, "X", y=y)
            check_training_trials(trials, stack=True)
            rows, codes, weights, classes, responses = self._targets(y, sample_weight, len(trials))
            numbers = group_numbers(groups, len(trials))[rows]
            trials = trials.take(rows)
            _check_samples(trials, rows)
            whole, (trials, owners, shares) = trials, trials.apart()
            codes, weights, numbers = codes[owners], weights[owners] * shares, numbers[owners]
            responses = None if responses is None else responses[owners]
            names = names_of(self.views, trials.channels, trials.usual_length)
            firsts = np.empty(len(trials), np.intp)
            for stack, positions in zip(trials.stacks, trials.positions, strict=True):
                firsts[positions] = positions[first_copies(stack[:, None])]
            distinct = np.unique(firsts)
            few = distinct[stratified_subset(codes[distinct], _SCALE_ROWS)]
            self.scales_ = usual_scales(trials, few)
            powers, means = self._each(trials, Chunk.power, Chunk.means)
            names = worth_trying(names, powers[few], means)
            matrices = Blocks.of(Packed(self._definite(powers)))
            self.channels_, self.null_space_, self.null_tolerance_ = _shared_range(trials)
            span = Range.whole(trials.channels)
            training, places = TrainingSet(
                matrices, codes, weights, classes, numbers, span, responses
            ).with_copies_joined(merge=True, firsts=firsts)
            kept = np.unique(places, return_index=True)[1]
            self._fit(names, trials.take(kept), training, np.abs(means[kept]))
            starts = whole.recording.starts
            timed = self._timed_share() > 0 and starts is not None and len(starts) == 1
            self.__dict__.update(recording_state(whole, rated=True, timed=timed))
        return self

    def _fit(self, names: list[str], trials: Trials, training: TrainingSet, means: Floats) -> None:
        d, scales = trials.channels, self.scales_
        views = [learner_view(name, trials.usual_length) for name in names]
        chunks, work = partial(scales.chunks, trials), WORK * d * trials.usual_length * len(views)
        self._keep(fit_stack(views, chunks, training, work, chart_rows=tuning.TRIAL_CHART_ROWS))
        self.patterns_, self.contrasts_ = {}, {}
        for term in (term for term in self.terms_ if VIEWS[term.view].has_sources):
            patterns, contrasts = term.chart.sources(term.changes, term.centre + term.mean, d)
            if training.n_targets == 1 or training.n_classes == 2:
                patterns *= np.where(contrasts[..., -1:] < 0, -1, 1)
            strongest = np.abs(patterns[:, 0]).max(axis=1).argmax()
            own = slice(None) if VIEWS[term.view].kind == "bands" else strongest
            self.patterns_[term.view] = patterns[own] * scales.deviations
            self.contrasts_[term.view] = contrasts[own]
        self.cover_, self.reach_ = novelty.cover(training)
        self.n_features_in_ = d
        lengths = {stack.shape[2] for stack in trials.stacks}
        self.n_samples_ = min(lengths) if len(lengths) == 1 else None
        self.lengths_, self.mean_reach_ = _lengths_like(min(lengths), max(lengths)), None
        if any(VIEWS[name].sees_offsets for name in self.views_):
            # The second term is the error of a mean of white noise.
            units = np.quantile(means, 0.95, axis=0) + trials.usual_length**-0.5
            usual = farthest_usual((means / units).max(axis=1), training)
            self.mean_centre_ = np.zeros(d)
            self.mean_reach_ = units * tuning.LONGEST * max(usual, 0.5)

    @property
    def bands_(self) -> dict[str, Floats]:
        """The edges of each view of bands in use: in Hz after Epochs, else in cycles a sample."""
        half = (self.rate_ or 1) / 2
        views = {term.view: VIEWS[term.view] for term in self.terms_}
        return {k: half * self.scales_.edges(v.size) for k, v in views.items() if v.kind == "bands"}

    def _timed_share(self) -> float:
        return sum(term.weight for term in self.terms_ if VIEWS[term.view].time_locked)

    def _each(
        self, trials: Trials, *functions: Callable[[Chunk], Floats], mixed: bool = True
    ) -> list[Floats]:
        """Each function's rows for all the trials, of which there is at least one."""
        work = WORK * sum(stack.size for stack in trials.stacks) * len(functions)
        return gather(self.scales_.chunks(trials, mixed=mixed), len(trials), functions, work)

    def _checked(self, X: ArrayLike) -> Trials:
        """Later trials, if they are like those of the fit."""
        self._check_fitted()
        trials = as_trials(X, "X", channels=self.n_features_in_)
        check_recording(self, trials.recording)
        trials = with_fitted_channels(self, trials)
        if len(trials):
            _check_samples(trials, np.arange(len(trials)))
            self._check_lengths(trials)
        if len(trials) and len(self.null_space_):
            # One odd trial is ordinary. Most of a call shows another reference.
            others = np.ravel(trials.map(lambda stack: foreign(stack, Range.of(self))))
            if 2 * others.sum() > len(others):
                raise NullSpaceError(int(others.argmax()), "trial")
        return trials

    def _table(self, X: ArrayLike, outlying: Callable[[Floats, ByBand, float], Array]) -> Floats:
        """For each trial in X, its `_chunk_scores` and then how `outlying` its covariance is."""

        def answer(trials: Trials) -> Floats:
            mixed = all(self._aligned(stack.shape[2]) for stack in trials.stacks)
            table, powers = self._each(trials, self._chunk_scores, Chunk.power, mixed=mixed)
            far = outlying(self._definite(powers), self.cover_, self.reach_)
            return np.column_stack([table, far])

        with self._running(), serial_blas():
            trials = self._checked(X)
            shape = *(trials.leading or (1,)), len(self.intercept_) + len(self.terms_) + 2
            return np.reshape(trials.pooled(answer), shape) if len(trials) else np.empty(shape)

    def _views(self, names: list[str]) -> list[View]:
        # The model relies on their timing and offsets already.
        return [
            replace(learner_view(name, getattr(self, "most_samples_", 0)), prices={})
            for name in names
        ]

    def _read(self, X: ArrayLike) -> tuple[Callable[[Indices], Chunks], int]:
        trials = self._checked(X)
        if trials.seams or not all(self._aligned(stack.shape[2]) for stack in trials.stacks):
            raise ValueError("adapt needs unbroken trials that are cut as in fit")
        return partial(self.scales_.chunks, trials), len(trials)

    def _adapted(self, chunks: Callable[[Indices], Chunks], n: int) -> None:
        outlines, means = gather(chunks(np.arange(n)), n, [Chunk.power, Chunk.means], 0)
        # For its refusal of other units.
        novelty.far_queries(self._definite(outlines), self.cover_, self.reach_)
        self.cover_ = References(
            outlines[np.linspace(0, n - 1, min(n, novelty.COVER_SIZE), dtype=int)]
        )
        if self.mean_reach_ is not None:
            self.mean_centre_ = np.median(means, axis=0)

    def _aligned(self, length: int) -> bool:
        """Nothing says how a trial of another length lines up with trials of one length."""
        low, high = self.lengths_ or (0, np.inf)
        return self.n_samples_ is None or low <= length <= high or not self._timed_share()

    def _scores(self, X: ArrayLike) -> Floats:
        table = self._table(X, lambda *call: 2 * novelty.far_queries(*call))
        m, cause = len(self.intercept_), ""
        far: Array = table.reshape(-1, table.shape[-1])[:, m:] > 1
        if far[:, -2].any():
            cause = "Their channels have other offsets, which the view 'level' relies on. "
        elif (counts := far[:, :-2].sum(axis=0)).any():
            cause = f"They differ most in the view {self.terms_[counts.argmax()].view!r}. "
        novelty.warn_of(far.max(axis=1), cause)
        return table[..., :m]

    def _check_lengths(self, trials: Trials) -> None:
        """Flag the first trial whose length is unlike the training trials', where that matters."""
        (low, high), timed = self.lengths_ or (0, np.inf), self._timed_share()
        for stack, positions in zip(trials.stacks, trials.positions, strict=True):
            fault = too_long(self, length := stack.shape[2])
            if not fault and timed and not low <= length <= high:
                fault = (
                    f"trial {positions[0]} of X has {length} samples, but this "
                    f"{type(self).__name__} relies on the timing within trials of "
                    f"{self.n_samples_ or f'{low} to {high}'}. Cut the trials to the same times as "
                    "in fit, or fit with views=['power', 'bands', 'delays'], which take any length."
                )
            if fault and self.n_samples_ and timed > 0.5:
                raise ValueError(fault)
            if fault:
                return warn(fault)

    def _chunk_scores(self, chunk: Chunk) -> Floats:
        """The scores, and then the novelty in each view and in the offsets."""
        aligned = self._aligned(chunk.parts[0][0].shape[2])
        skipped = [] if aligned else [name for name, view in VIEWS.items() if view.time_locked]
        share = 1 if aligned else max(1 - self._timed_share(), 0.5)
        table = self._sum_terms(chunk, skipped, share)
        offsets = np.zeros(len(table))
        if self.mean_reach_ is not None:
            offsets = np.max(((chunk.means() - self.mean_centre_) / self.mean_reach_) ** 2, axis=1)
        return np.column_stack([table, offsets])

    def _blocks(self, view: str, chunk: Chunk) -> Floats:
        return VIEWS[view].blocks(chunk)

    def novelty(self, X: ArrayLike) -> Floats:
        """How far out each trial in X is. Up to 1 is like the training set.

        It is the greatest of the trial's novelties: in each view in use, in its covariance, and in
        its channels' offsets if the model relies on those.
        """
        table = self._table(X, novelty.novelty)
        greatest: Floats = table[..., len(self.intercept_) :].max(axis=-1)
        return greatest

    def _definite(self, matrices: Floats) -> Floats:
        """Load covariances in place. They still scale with their trials, so another unit shows.

        A flat channel is given a small share of the others' variance: odd, but like no other unit.
        """
        variances = np.einsum("nii->ni", matrices)
        levels = variances.sum(axis=1, keepdims=True) / variances.shape[1]
        variances *= 1 + self.scales_.loading
        variances += np.where(variances > 1e-200, 0, 1e-3 * np.where(levels > 1e-200, levels, 1))
        return matrices

    def _check_loaded(self) -> None:
        d = self.n_features_in_
        probe = Chunk([(np.ones((2, d, 1)) * [1.0, -1.0], slice(0, 2))], self.scales_)
        try:
            # Shapes cannot show whether each chart is of its view's size, but a trial does.
            with np.errstate(all="raise", under="ignore"):
                fits = bool(self.terms_ and np.isfinite(self._sum_terms(probe)).all())
        except (ArithmeticError, LookupError, ValueError):
            fits = False
        if not fits:
            raise ValueError("its views do not fit each other")


def _shared_range(trials: Trials) -> Range:
    """Only to refuse later trials of another reference. Trials with no covariance show none."""
    if min(stack.shape[2] for stack in trials.stacks) < 2:
        return Range.whole(trials.channels)
    try:
        return shared_range(trials)
    except SignalError:
        return Range.whole(trials.channels)


def _check_samples(trials: Trials, rows: Indices) -> None:
    """Refuse what is not real and finite. The trials had those places in X."""
    for stack, positions in zip(trials.stacks, trials.positions, strict=True):
        if stack.dtype.kind == "c":
            raise ValueError(
                "Complex data not supported: make two channels of each one's real and imaginary "
                "parts, or use Covariances and AutoClassifier"
            )
        if stack.shape[2] == 0:
            raise ValueError(f"X has shape {trials.shape}, so its trials have no samples")
        with located(rows[positions]):
            check_finite(stack)


def _lengths_like(shortest: int, longest: int) -> tuple[int, int]:
    """The lengths that are like the training trials': their range, and as much again on each side.

    The slack shifts the fastest cosine of any view by under a quarter of a cycle.
    """
    slack = max(1, shortest // 256)
    return max(shortest**2 // longest - slack, 0), longest**2 // shortest + slack
