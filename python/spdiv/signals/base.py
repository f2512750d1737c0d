"""What the transformers of raw trials share."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._core.arrays import Array, Indices
from .._core.errors import NullSpaceError
from .._core.parallel import by_blocks, slices
from .._core.runtime import warn
from ..learning import state
from ..learning.base import Estimator, StackTransformerMixin
from ..learning.namesake import NamesakeMixin
from ..learning.null_space import RANGE_FIELDS, Range
from ..learning.training import class_labels
from .recordings import NOTHING_KNOWN, Recording
from .rounding import REMOVED_AMPLITUDE, check_finite, may_hold_rounding, without_rounding
from .training import foreign, outside, shared_range, snapped
from .trials import Trials, as_trials, check_training_trials, located, other_layouts

# Samples in one block of enlarged trials: 4 MB, against which a call's overhead is nothing.
_BLOCK = 1 << 19
# A trial that is this many times as long as any of the fit's is taken for a whole recording.
_RECORDING = 3

RECORDING_STATE = {
    "channel_names_": state.optional(state.labels("d")),
    "rate_": state.optional(state.number(positive=True)),
    "tmin_": state.optional(state.number()),
    "passbands_": state.optional(state.floats("passbands 2")),
    "most_samples_": state.optional(state.count()),
}
"""What `recording_state` gives, and `check_recording` reads."""


class TrialTransformer(NamesakeMixin, StackTransformerMixin, Estimator):
    """A transformer of trials (n, channels, samples), or of MNE's Epochs."""

    _stored: ClassVar = {
        "n_features_in_": state.optional(state.count("d")),
        **RECORDING_STATE,
        **{name: state.optional(field) for name, field in RANGE_FIELDS.items()},
    }
    _supervised: ClassVar[bool] = False
    """If not, it also transforms without a fit, and trials of any number of channels."""
    _counts_samples: ClassVar[bool] = False
    """If so, its results mean something else at another sampling rate."""
    _time_locked: ClassVar[bool] = False
    """If so, it compares trials with its prototypes `P_`, so they must cover the same times."""
    _gives_trials: ClassVar[bool] = False
    """If so, later steps see no times, and it warns for them."""
    _pooling: ClassVar[dict[str, bool] | None] = None
    """The options of `Trials.pooled`, if a Raw is to be parted at its seams."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = self._supervised
        return tags

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _fit(self, trials: Trials, y: Any) -> None:
        """Set the attributes that the class declares."""

    def _transform(self, trials: Array, recording: Recording) -> Array:
        """Transform one stack (n, channels, samples)."""
        raise NotImplementedError

    def _trials(self, X: ArrayLike, **shown: Any) -> Trials:
        self._check_parameters()
        return as_trials(X, "X", **shown)

    def _fit_trials(self, X: ArrayLike, y: Any) -> Trials:
        """Fit, and return X's trials, so that Epochs on disk are read only once."""
        with self._fitting():
            trials = self._trials(X, y=y)
            check_training_trials(trials, stack=self._supervised)
            self.n_features_in_ = trials.channels
            rated = self._counts_samples or self._gives_trials
            timed = self._time_locked or self._gives_trials
            self.__dict__.update(recording_state(trials, rated=rated, timed=timed))
            if self._time_locked:
                check_recording(self, trials.recording)
            self._fit(trials, y)
        return trials

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit to the trials X (n, channels, samples), with their labels y where it needs them."""
        self._fit_trials(X, y)
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Array:
        """Fit to X, and transform it."""
        return self._transformed(self._fit_trials(X, y))

    def transform(self, X: ArrayLike) -> Array:
        """Transform the trials X (..., channels, samples), keeping the leading axes."""
        if self._supervised:
            self._check_fitted()
        trials = self._trials(X, channels=getattr(self, "n_features_in_", None))
        check_recording(self, trials.recording, strict=not self._gives_trials)
        if not (self._gives_trials or len(trials) > 1) and (
            fault := too_long(self, trials.shape[-1])
        ):
            warn(fault)
        if self._supervised:
            trials = with_fitted_channels(self, trials)
        for stack, positions in zip(trials.stacks, trials.positions, strict=True):
            if self._time_locked and len(stack) and stack.shape[2] != self.P_.shape[1]:
                raise ValueError(
                    f"trial {positions[0]} of X has {stack.shape[2]} samples, but this "
                    f"{type(self).__name__} was fitted on {self.P_.shape[1]}: cut the trials to "
                    "the same times as in fit"
                )
        return self._transformed(trials)

    def _transformed(self, trials: Trials) -> Array:
        def run(some: Trials) -> Any:
            return some.map(lambda stack: self._transform(stack, trials.recording))

        with self._running():
            options = self._pooling
            result: Array = run(trials) if options is None else trials.pooled(run, **options)
        return result

    def _fit_range(self, trials: Trials | None) -> None:
        """Keep the null space that the trials share, or with None, forget any."""
        found: tuple[Any, ...] = (None,) * 3 if trials is None else shared_range(trials)
        self.channels_, self.null_space_, self.null_tolerance_ = found

    def _range(self, trials: Array) -> Range | None:
        """That of the fit, if there is one for these channels."""
        null_space = getattr(self, "null_space_", None)
        fits = null_space is not None and null_space.shape[1] == trials.shape[1]
        return Range.of(self) if fits else None

    def _check_null_space(self, trials: Array) -> None:
        found = self._range(trials)
        if found is not None and len(found.null_space):
            for first in np.flatnonzero(foreign(trials, found))[:1].tolist():
                raise NullSpaceError(first, "trial")

    def _exact(self, trials: Array) -> Array:
        """The trials, in which channels that others explain to single's rounding become exact.

        Only the dtype shows what is rounding, so this comes before any filter or mean. What
        follows must work in double precision, though trials that need no change stay single.
        """
        if trials.dtype.char in "dD":
            return trials
        found = self._range(trials)
        if found is None or not len(found.null_space):
            # If no reference was taken out of the training trials, weak directions are signal.
            amplitude = REMOVED_AMPLITUDE if found is None else 1
            return without_rounding(trials, amplitude) if may_hold_rounding(trials) else trials
        exact, others = snapped(trials, found), outside(trials, found)
        exact[others] = trials[others]
        return exact

    def _by_blocks(self, function: Callable[[Array], Array], trials: Array, rows: int) -> Array:
        """Stack `function(block)`, which enlarges each trial to `rows` channels."""

        def run(indices: Indices) -> Array:
            first = int(indices[0]) if len(indices) else 0
            try:
                with located(indices):
                    return function(trials[first : first + len(indices)])
            except ValueError:
                # The core counts the channels of the enlarged trial.
                check_finite(trials)
                raise

        indices, width = np.arange(len(trials)), rows * trials.shape[2]
        return by_blocks(run, indices, width, _BLOCK)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Names for the channels of the output: the class's name and a number."""
        self._check_fitted()
        return super().get_feature_names_out(input_features)

    def _check_loaded(self) -> None:
        self._check_parameters()
        if self._supervised:
            self._check_fitted()


def recording_state(trials: Trials, *, rated: bool, timed: bool) -> dict[str, Any]:
    """The attributes of `RECORDING_STATE`, for a model that may rely on the rate or the times."""
    recording = trials.recording
    return {
        "channel_names_": recording.names,
        "rate_": recording.rate if rated else None,
        "tmin_": float(recording.starts[0]) if timed and recording.starts is not None else None,
        "passbands_": recording.passbands,
        "most_samples_": trials.shape[-1],
    }


def too_long(model: Estimator, length: int) -> str:
    """What to say of a trial so much longer than the fit's that it may be a whole recording."""
    most = getattr(model, "most_samples_", None)
    if most is None or length <= _RECORDING * most:
        return ""
    return (
        f"X has {length} samples in one trial, which gets one answer, but this "
        f"{type(model).__name__} was fitted on at most {most}. For an answer in each window of a "
        "recording, cut it first, with mne.make_fixed_length_epochs(raw, duration) or with "
        f"np.lib.stride_tricks.sliding_window_view(x, {most}, axis=1)[:, ::step].swapaxes(0, 1)."
    )


def check_recording(model: Estimator, recording: Recording, *, strict: bool = True) -> None:
    """Refuse trials that MNE says are unlike those of the fit. If not strict, times only warn.

    Another passband always only warns, since it may differ where the signals have no power.
    """
    if recording is NOTHING_KNOWN:
        return
    names, fitted = recording.names, getattr(model, "channel_names_", None)
    if names is not None and fitted is not None and not np.array_equal(names, fitted):
        raise ValueError(
            f"X has the good data channels {names.tolist()}, but {type(model).__name__} was "
            f"fitted on {fitted.tolist()}. Give it the same channels, in the same order."
        )
    fault, (rate, tmin) = None, (getattr(model, name, None) for name in ("rate_", "tmin_"))
    if recording.differs_from(rate):
        fault = f"was sampled at {recording.rate:g} Hz", f"a rate of {rate:g} Hz. Resample it."
    elif tmin is not None and recording.starts is not None and recording.rate is not None:
        for start in recording.starts[abs(recording.starts - tmin) * recording.rate > 0.5]:
            fault = f"has tmin={start:g} s", f"tmin={tmin:g} s. Cut it to the same times."
    if fault is not None:
        message = f"X {fault[0]}, but {type(model).__name__} was fitted at {fault[1]}"
        if strict:
            raise ValueError(message)
        warn(f"{message} That matters if a later step has prototypes or delays.")
    known = getattr(model, "passbands_", None)
    if known is not None and recording.passbands is not None:
        # A step that filters does not see what lies outside its own bands.
        edges = np.asarray(getattr(model, "bands", (0, np.inf)), float)
        own, seen = (b.clip(edges.min(), edges.max()) for b in (recording.passbands, known))
        same = np.isclose(own[:, None], seen, rtol=0.01).all(axis=2).any(axis=1)
        for low, high in recording.passbands[~same][:1]:
            warn(
                f"X was filtered to the band {low:g}-{high:g} Hz, but {type(model).__name__} was "
                f"fitted on {known[0, 0]:g}-{known[0, 1]:g} Hz (MNE's highpass and lowpass), so "
                "the results may be wrong. Filter X as in fit."
            )


def with_fitted_channels(model: Estimator, trials: Trials) -> Trials:
    """The trials, if they have as many channels as those of the fit."""
    d = model.n_features_in_
    if trials.channels == d:
        return trials
    if len(trials):
        mend = f" {other_layouts(trials, 'X')}" if d in trials.shape[1:] else ""
        raise ValueError(
            f"X has shape {trials.shape}, but this {type(model).__name__} was fitted on "
            f"trials of {d} channels.{mend}"
        )
    # An empty list has no channels of its own.
    return Trials.of(np.empty((*trials.leading, d, trials.shape[-1])), trials.recording)


def class_means(trials: Array, y: Any, wanted: ArrayLike | None) -> tuple[Array, list[Array]]:
    """The wanted classes, by default all, and the mean trial of each."""
    classes, codes = class_labels(y, len(trials))
    known = classes.tolist()
    chosen = known if wanted is None else np.asarray(wanted, object).ravel().tolist()
    if not chosen or any(label not in known for label in chosen):
        raise ValueError(f"classes is {wanted!r}, but must be some of y's labels, {known}")
    positions = [known.index(label) for label in chosen]
    return classes[positions], [_mean(trials, np.flatnonzero(codes == code)) for code in positions]


def _mean(trials: Array, rows: Indices) -> Array:
    total = np.zeros(trials.shape[1:], np.result_type(trials, np.float64))
    for block in slices(len(rows), total.size):
        total += trials[rows[block]].sum(axis=0, dtype=total.dtype)
    return total / len(rows)
