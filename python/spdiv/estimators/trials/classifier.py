"""The classifier of raw trials."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from ..._core.arrays import Floats
from ...learning import state
from ...learning.calibration import probabilities
from ...learning.training import ClassWeight, weighted_classes
from .base import Targets, TrialModel


@dataclass(eq=False, repr=False)
class TrialClassifier(ClassifierMixin, TrialModel):
    """Classifies raw trials, and finds out by itself what in them tells the classes apart.

    It needs no rate, band or estimator. It looks at each trial in several ways, the *views*, fits
    a linear rule and a kernel to each, and adds up the log odds of the few views that did best on
    held-out trials. Offsets, flat channels, an average reference, more channels than samples and
    mixed units are all ordinary.

    Parameters
    ----------
    views : str or list of str, optional
        The views to try, of "power", "bands", "delays", "shape", "level", "waveform" and
        "spectrogram". A name from `views_`, such as "bands 8", stands for that size alone. By
        default, all that suit the trials' size.
    class_weight
        As for `AutoClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    views_ : dict
        The name and the share of each view in use, the greatest first. The shares sum to 1.
    patterns_ : dict
        For each of those but the spectrogram, an array (sources, channels), with a first axis for
        any bands. A row is how one source shows in the channels, scaled by how much it differs
        between the classes. The first rows are the ones to plot.
    n_samples_ : int or None
        The length of the training trials, if they all had one.
    channel_names_, rate_, tmin_
        What later Epochs must agree with, or None.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = np.random.default_rng(0).normal(size=(90, 4, 100))
    >>> y = np.arange(90) % 2
    >>> X[y == 1, 2, 40:60] += 2
    >>> model = spdiv.TrialClassifier().fit(X[:60], y[:60])
    >>> model.score(X[60:], y[60:])
    1.0
    >>> best = next(iter(model.views_))
    >>> int(model.patterns_[best][0].argmax())
    2
    """

    _: KW_ONLY
    class_weight: ClassWeight = None

    _stored: ClassVar = {"classes_": state.labels("m")}

    def _targets(self, y: ArrayLike, sample_weight: ArrayLike | None, n: int) -> Targets:
        rows, codes, weights, self.classes_, _ = weighted_classes(
            y, n, sample_weight, self.class_weight
        )
        return rows, codes, weights, self.classes_, None

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The label of each trial in X (..., channels, samples), a list of trials, or Epochs."""
        winners = self._scores(X).argmax(axis=-1)
        labels: NDArray[Any] = self.classes_[winners]
        return labels

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each class for each trial in X, shape (..., n_classes)."""
        scores = self._scores(X)
        return probabilities(scores.reshape(-1, scores.shape[-1]), 1.0).reshape(scores.shape)

    def decision_function(self, X: ArrayLike) -> Floats:
        """The classes' log odds (..., n_classes). Of two classes, those of `classes_[1]` alone."""
        scores = self._scores(X)
        return scores[..., 1] - scores[..., 0] if scores.shape[-1] == 2 else scores
