"""The regressor of raw trials."""

from ...learner.targets import ResponsesMixin
from .base import TrialModel


class TrialRegressor(ResponsesMixin, TrialModel):
    """`TrialClassifier` for continuous targets, one or several, which then share the views.

    Parameters
    ----------
    views
        As for `TrialClassifier`.

    Attributes
    ----------
    views_, patterns_, contrasts_, n_samples_, channel_names_, rate_, tmin_
        As for `TrialClassifier`. A contrast is for one standard deviation of a target, and with one
        target, a positive pattern is a source that grows with it.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> rng = np.random.default_rng(0)
    >>> X, effort = rng.normal(size=(90, 4, 200)), rng.uniform(1, 5, 90)
    >>> X[:, 0] *= effort[:, None]
    >>> spdiv.TrialRegressor().fit(X[:60], effort[:60]).score(X[60:], effort[60:]) > 0.9
    True
    """
