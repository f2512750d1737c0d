"""The classifier of raw trials."""

from dataclasses import KW_ONLY, dataclass

from ...learner.targets import ClassesMixin
from ...learning.training import ClassWeight
from .base import TrialModel


@dataclass(eq=False, repr=False)
class TrialClassifier(ClassesMixin, TrialModel):
    """Classifies raw trials, and finds out by itself what in them tells the classes apart.

    It needs no rate, band or estimator. It looks at each trial in several ways, the *views*, fits
    a linear rule and a kernel to each, and adds up the log odds of the few views that did best on
    held-out trials. Offsets, flat channels, an average reference, more channels than samples and
    mixed units are all ordinary.

    Parameters
    ----------
    views : str or list of str, optional
        The views to try, of "power", "bands", "delays", "motifs", "shape", "level", "waveform" and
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
        For each of those but the spectrogram and the motifs, an array (sources, channels), with a
        first axis for any bands. A row is how one source shows in the channels, scaled by how much
        it differs between the classes. The first rows are the ones to plot. Of two classes, a row's
        strongest channel is positive if the source is stronger in `classes_[1]`, and else negative.
    contrasts_ : dict
        For the same views, an array (sources, n_classes): how much more log power each source has
        in each class than on average.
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
