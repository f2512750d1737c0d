"""What the classifier and the regressor of raw trials share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._core.arrays import Array, Floats, Indices
from ..._core.blas import serial_blas
from ..._core.errors import NullSpaceError, SignalError
from ..._core.packed import Packed
from ..._core.parallel import each
from ...learning import novelty, state
from ...learning.base import Estimator
from ...learning.blocks import Blocks
from ...learning.null_space import RANGE_FIELDS, Range
from ...learning.sampling import stratified_subset
from ...learning.training import TrainingSet, first_copies, group_numbers
from ...signals.base import RECORDING_STATE, check_recording, recording_state, with_fitted_channels
from ...signals.rounding import check_finite
from ...signals.training import foreign, shared_range
from ...signals.trials import Trials, as_trials, check_training_trials, located
from . import tuning
from .charts import Chart
from .mixture import Part, fit_mixture
from .scales import Chunk, Scales, usual_scales
from .views import VIEWS, names_of

# The trials that show each channel's usual deviation and the usual spectrum.
_SCALE_ROWS = 64


def _records(value: Any, _: state.Lengths) -> bool:
    """Nested records, which `_check_loaded` looks into."""
    return isinstance(value, tuple | list | dict)


@dataclass(eq=False, repr=False)
class TrialModel(Estimator):
    """A sum of scores from a few views of a trial."""

    _stored: ClassVar = {
        "n_features_in_": state.count("d"),
        **RECORDING_STATE,
        **RANGE_FIELDS,
        "n_samples_": state.optional(state.count()),
        "cover_": state.references("cover d d"),
        "reach_": state.number(positive=True),
        "intercept_": state.floats("m"),
        **dict.fromkeys(("scales_", "parts_", "views_", "patterns_"), _records),
    }
    # As for scikit-learn's group splitters, routed groups arrive without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}

    views: str | Sequence[str] | None = None

    def _targets(self, y: ArrayLike, sample_weight: ArrayLike | None, n: int) -> "Targets":
        raise NotImplementedError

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
            trials, owners, shares = trials.apart()
            codes, weights, numbers = codes[owners], weights[owners] * shares, numbers[owners]
            responses = None if responses is None else responses[owners]
            names = names_of(self.views, trials.channels, trials.usual_length)
            firsts = np.empty(len(trials), np.intp)
            for stack, positions in zip(trials.stacks, trials.positions, strict=True):
                firsts[positions] = positions[first_copies(stack[:, None])]
            distinct = np.unique(firsts)
            few = distinct[stratified_subset(codes[distinct], _SCALE_ROWS)]
            self.scales_ = usual_scales(trials.take(few))
            matrices = Blocks.of(Packed(self._each(trials, _outline)[0]))
            self.channels_, self.null_space_, self.null_tolerance_ = _shared_range(trials)
            span = Range.whole(trials.channels)
            training, places = TrainingSet(
                matrices, codes, weights, classes, numbers, span, responses
            ).with_copies_joined(merge=True, firsts=firsts)
            self._fit(names, trials.take(np.unique(places, return_index=True)[1]), training)
        return self

    def _fit(self, names: list[str], trials: Trials, training: TrainingSet) -> None:
        d, scales, recording = trials.channels, self.scales_, trials.recording
        self.parts_, shares, covariances, self.intercept_ = fit_mixture(
            names, trials, scales, training
        )
        self.views_ = {part.name: share for part, share in zip(self.parts_, shares, strict=True)}
        self.patterns_: dict[str, Array] = {}
        for part, own in zip(self.parts_, covariances, strict=True):
            if (view := VIEWS[part.name]).kind != "spectrogram":
                patterns = part.chart.patterns(view, own, d) * scales.deviations
                self.patterns_[part.name] = patterns if view.kind == "bands" else patterns[0]
        self.cover_, self.reach_ = novelty.cover(training)
        self.n_features_in_ = d
        lengths, starts = {stack.shape[2] for stack in trials.stacks}, recording.starts
        self.n_samples_ = lengths.pop() if len(lengths) == 1 else None
        timed = self._untimed_share() < 0.5 and starts is not None and len(starts) == 1
        self.__dict__.update(recording_state(recording, rated=True, timed=timed))

    @property
    def bands_(self) -> dict[str, Floats]:
        """The edges of each view of bands in use: in Hz after Epochs, else in cycles a sample."""
        half = (self.rate_ or 1) / 2
        views = {name: VIEWS[name] for name in self.views_}
        return {k: half * self.scales_.edges(v.size) for k, v in views.items() if v.kind == "bands"}

    def _untimed_share(self) -> float:
        return sum(share for name, share in self.views_.items() if not VIEWS[name].time_locked)

    def _each(self, trials: Trials, *functions: Callable[[Chunk], Floats]) -> list[Floats]:
        """Each function's rows for all the trials, of which there is at least one."""

        def run(chunk: Chunk) -> tuple[Indices, list[Floats]]:
            return chunk.positions, [function(chunk) for function in functions]

        quick = sum(stack.size for stack in trials.stacks) < 1 << 21
        positions, results = zip(*each(run, self.scales_.chunks(trials), quick=quick), strict=True)
        if len(positions) == 1:
            return list(results[0])
        order = np.argsort(np.concatenate(positions))
        return [np.concatenate(rows)[order] for rows in zip(*results, strict=True)]

    def _query(self, X: ArrayLike, answer: Callable[[Trials], Floats], *shape: int) -> Floats:
        """`answer`, of that shape for each trial in X, with X's leading axes."""
        trials = as_trials(X, "X", channels=self.n_features_in_)
        check_recording(self, trials.recording)
        trials = with_fitted_channels(self, trials)
        if len(trials) == 0:
            return np.empty((*trials.leading, *shape))
        _check_samples(trials, np.arange(len(trials)))
        with self._running(), serial_blas():
            # One odd trial is ordinary. Most of a call shows another reference.
            others = np.ravel(trials.map(lambda stack: foreign(stack, Range.of(self))))
            if 2 * others.sum() > len(others):
                raise NullSpaceError(int(others.argmax()), "trial")
            return np.reshape(trials.pooled(answer), (*(trials.leading or (1,)), *shape))

    def _scores(self, X: ArrayLike) -> Floats:
        def answer(trials: Trials) -> Floats:
            scores, matrices = self._each(trials, self._chunk_scores, _outline)
            novelty.check_call(matrices, self.cover_, self.reach_)
            return scores

        self._check_fitted()
        return self._query(X, answer, len(self.intercept_))

    def _chunk_scores(self, chunk: Chunk) -> Floats:
        parts, share, length = self.parts_, 1.0, chunk.centred.shape[2]
        if self.n_samples_ not in (None, length):
            # Nothing says how such a trial lines up with the training trials.
            parts = [part for part in parts if not VIEWS[part.name].time_locked]
            if (share := self._untimed_share()) < 0.5:
                raise ValueError(
                    f"trial {chunk.positions[0]} of X has {length} samples, but this "
                    f"{type(self).__name__} relies on the timing within trials of "
                    f"{self.n_samples_}. Cut the trials to the same times as in fit, or fit with "
                    "views=['power', 'bands', 'delays'], which take any length."
                )
        return self.intercept_ + sum(part.scores(chunk, self.scales_) for part in parts) / share

    def novelty(self, X: ArrayLike) -> Floats:
        """How far out the covariance of each trial in X is. Up to 1 is like the training set."""

        def answer(trials: Trials) -> Floats:
            return novelty.novelty(self._each(trials, _outline)[0], self.cover_, self.reach_)

        self._check_fitted()
        return self._query(X, answer)

    def _check_loaded(self) -> None:
        d = self.n_features_in_
        try:
            self.scales_ = Scales(*self.scales_)
            self.parts_ = [Part(*part)._replace(chart=Chart(*part[1])) for part in self.parts_]
            # Every array takes part in the scores of a trial, so a wrong one shows in them.
            probe = Chunk(np.arange(2), np.ones((2, d, 1)) * [1.0, -1.0], np.zeros((2, d)))
            with np.errstate(all="raise", under="ignore"):
                scores = np.array([part.scores(probe, self.scales_) for part in self.parts_])
            fits = (
                scores.shape[1:] == (2, len(self.intercept_))
                and np.isfinite(scores).all()
                and all(own.shape == (d,) and np.isfinite(own).all() for own in self.scales_[:3])
                and list(self.views_) == [part.name for part in self.parts_]
                and 0 <= self._untimed_share() < 2
            )
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            fits = False
        if not fits:
            raise ValueError("its views do not fit each other")


Targets = tuple[Indices, Indices, Floats, Array, Floats | None]
"""The rows that take part; their codes and weights; the classes; and any responses."""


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


def _outline(chunk: Chunk) -> Floats:
    """Definite covariances that scale with their trials, so that a change of unit shows in them.

    A flat channel is given a small share of the others' variance: odd, but like no other unit.
    """
    matrices = chunk.power.copy()
    variances = np.einsum("nii->ni", matrices)
    levels = variances.sum(axis=1, keepdims=True) / variances.shape[1]
    variances *= 1 + tuning.LOADING
    variances += np.where(variances > 1e-200, 0, 1e-3 * np.where(levels > 1e-200, levels, 1))
    return matrices
