"""The cumulative matching characteristic of ranked class scores."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Floats, encode_labels


def cmc(scores: ArrayLike, y_true: ArrayLike, classes: ArrayLike) -> Floats:
    """The share of queries whose true class is among their k best, for k = 1 to m.

    Parameters
    ----------
    scores : array-like of shape (n, m), or (n,) for two classes
        A classifier's ``decision_function`` or ``predict_proba``: higher is likelier. With shape
        (n,), a positive score stands for ``classes[1]``.
    y_true : array-like of shape (n,)
        The true labels, each one of `classes`.
    classes : array-like of shape (m,)
        The label of each column of `scores`: the classifier's ``classes_``.

    Returns
    -------
    ndarray of shape (m,)
        Rises to 1. Of tied classes the earlier column ranks first, as in ``predict``, so the
        first entry is the accuracy.

    Examples
    --------
    >>> import spdiv
    >>> scores = [[0.9, 0.1, 0.0], [0.5, 0.3, 0.2], [0.2, 0.1, 0.7], [0.6, 0.3, 0.1]]
    >>> spdiv.cmc(scores, ["a", "b", "c", "c"], ["a", "b", "c"]).tolist()
    [0.5, 0.75, 1.0]
    """
    names = np.asarray(classes)
    if names.ndim != 1 or len(set(names.tolist())) != len(names):
        raise ValueError("classes must list each label once, as a classifier's classes_ does")
    table = _score_table(scores, len(names))
    labels, codes = encode_labels(y_true, len(table))
    column_of = {label: column for column, label in enumerate(names.tolist())}
    for label in labels.tolist():
        if label not in column_of:
            raise ValueError(f"y_true has the label {label!r}, which is not one of classes")
    columns = np.array([column_of[label] for label in labels.tolist()])[codes, None]
    own = np.take_along_axis(table, columns, axis=1)
    ahead = (table > own) | ((table == own) & (np.arange(len(names)) < columns))
    curve: Floats = np.bincount(ahead.sum(axis=1), minlength=len(names)).cumsum() / len(table)
    return curve


def _score_table(scores: ArrayLike, m: int) -> Floats:
    table = np.asarray(scores)
    if table.dtype.kind not in "biuf":
        raise ValueError(f"scores must be real numbers, not {table.dtype}")
    if table.ndim == 1 and m == 2:
        table = np.column_stack([np.zeros(len(table)), table])
    if table.ndim != 2 or table.shape[1] != m:
        raise ValueError(f"scores has shape {table.shape}, but {m} classes need shape (n, {m})")
    if len(table) == 0:
        raise ValueError("scores is empty: a curve needs at least one query")
    if np.isnan(table).any():
        raise ValueError(f"row {np.isnan(table).any(axis=1).argmax()} of scores has a NaN")
    return table
