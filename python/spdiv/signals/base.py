"""What the transformers of raw trials share."""

import re
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._core.arrays import Array, Indices
from .._core.parallel import by_blocks
from ..learning import state
from ..learning.base import Estimator, StackTransformerMixin
from ..learning.namesake import NamesakeMixin
from ..learning.training import class_labels
from .trials import SWAP_AXES, as_signals, channel_names, check_finite

# Samples in one block of enlarged trials: 4 MB, against which a call's overhead is nothing.
_BLOCK = 1 << 19


class TrialTransformer(NamesakeMixin, StackTransformerMixin, Estimator):
    """A transformer of trials (n, channels, samples), or of MNE's Epochs."""

    _stored: ClassVar = {
        "n_features_in_": state.optional(state.count("d")),
        "channel_names_": state.optional(state.labels("d")),
    }
    _supervised: ClassVar[bool] = False
    """If not, it also transforms without a fit, and trials of any number of channels."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = self._supervised
        return tags

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _fit(self, trials: Array, y: Any) -> None:
        """Set the attributes that the class declares."""

    def _transform(self, trials: Array) -> Array:
        raise NotImplementedError

    def _signals(self, X: ArrayLike) -> Array:
        self._check_parameters()
        return as_signals(X, "X")

    def _fit_signals(self, X: ArrayLike, y: Any) -> Array:
        """Fit, and return X as an array, so that Epochs on disk are read only once."""
        with self._fitting():
            signals = self._signals(X)
            if not signals.size:
                fault = f"has shape {signals.shape}" if len(signals) else "holds no trials"
                raise ValueError(f"X {fault}, but fit needs at least one trial")
            if self._supervised and signals.ndim != 3:
                raise ValueError(f"X has shape {signals.shape}, not (n, channels, samples)")
            self.n_features_in_, self.channel_names_ = signals.shape[-2], channel_names(X)
            self._fit(signals.reshape(-1, *signals.shape[-2:]), y)
        return signals

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit to the trials X (n, channels, samples), with their labels y where it needs them."""
        self._fit_signals(X, y)
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Array:
        """Fit to X, and transform it."""
        return self._with_leading_axes(self._fit_signals(X, y))

    def transform(self, X: ArrayLike) -> Array:
        """Transform the trials X (..., channels, samples), keeping the leading axes."""
        if self._supervised:
            self._check_fitted()
        signals, names = self._signals(X), channel_names(X)
        fitted = getattr(self, "channel_names_", None)
        if names is not None and fitted is not None and not np.array_equal(names, fitted):
            raise ValueError(
                f"X has the good data channels {names.tolist()}, but {type(self).__name__} was "
                f"fitted on {fitted.tolist()}. Give it the same channels, in the same order."
            )
        if self._supervised and signals.shape[-2] != (d := self.n_features_in_):
            if len(signals):
                mend = f" {SWAP_AXES.format(name='X')}" if signals.shape[-1] == d else ""
                raise ValueError(
                    f"X has shape {signals.shape}, but this {type(self).__name__} was fitted on "
                    f"trials of {d} channels.{mend}"
                )
            # An empty list has no channels of its own.
            signals = signals.reshape(*signals.shape[:-2], d, signals.shape[-1])
        return self._with_leading_axes(signals)

    def _with_leading_axes(self, signals: Array) -> Array:
        leading = signals.shape[:-2]
        result = self._transform(signals.reshape(int(np.prod(leading)), *signals.shape[-2:]))
        return result.reshape(leading + result.shape[1:])

    def _by_blocks(
        self, function: Callable[[Array, int | None], Array], trials: Array, rows: int
    ) -> Array:
        """Stack `function(block, n_threads)`, which enlarges each trial to `rows` channels."""

        def run(indices: Indices, n_threads: int | None) -> Array:
            first = int(indices[0]) if len(indices) else 0
            try:
                return function(trials[first : first + len(indices)], n_threads)
            except ValueError as error:
                # The core counts signals within the block, and channels of the enlarged trial.
                check_finite(trials)
                text = re.sub(r"(?<=signal )\d+", lambda n: str(first + int(n[0])), str(error))
                raise ValueError(text) from None

        indices, width = np.arange(len(trials)), rows * trials.shape[2]
        return by_blocks(run, indices, width, self.n_threads, self.progress, _BLOCK)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Names for the channels of the output: the class's name and a number."""
        self._check_fitted()
        return super().get_feature_names_out(input_features)

    def _check_loaded(self) -> None:
        self._check_parameters()
        if self._supervised:
            self._check_fitted()


def class_means(trials: Array, y: Any, wanted: ArrayLike | None) -> tuple[Array, list[Array]]:
    """The wanted classes, by default all, and the mean trial of each."""
    classes, codes = class_labels(y, len(trials))
    known = classes.tolist()
    chosen = known if wanted is None else np.asarray(wanted, object).ravel().tolist()
    if not chosen or any(label not in known for label in chosen):
        raise ValueError(f"classes is {wanted!r}, but must be some of y's labels, {known}")
    positions = [known.index(label) for label in chosen]
    means = [trials[codes == code].mean(axis=0) for code in positions]
    return classes[positions], means
