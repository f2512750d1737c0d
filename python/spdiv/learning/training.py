"""The training set of a classifier or regressor: targets, weights, groups and repeated rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_class_weight

from .._core.arrays import Array, Floats, Indices, as_numbers, as_weights, encode_labels
from .._core.packed import Packed
from .._core.runtime import warn
from .blocks import Blocks
from .null_space import Range

ClassWeight: TypeAlias = Mapping[Any, float] | str | None


class HeldOut(NamedTuple):
    """Scores (len(rows), n_targets) of training rows, each from a fit that lacked its group."""

    rows: Indices
    scores: Floats


@dataclass(frozen=True)
class TrainingSet:
    """Valid, packed matrices, in the caller's order, without zero-weight rows."""

    blocks: Blocks
    """Shape (n, blocks, d, d): each row is a block-diagonal matrix, usually of one block."""
    codes: Indices
    """Each row's class, from 0 to `n_classes` - 1, none empty. With `responses`, all are 0."""
    weights: Floats
    """Positive, with a mean of 1."""
    classes: Array
    """Their labels."""
    groups: Indices
    """Rows with one number are held out together. The numbers run from 0, without gaps."""
    span: Range
    """The caller's channels that the matrices were cut to."""
    responses: Floats | None = None
    """Continuous targets (n, k), centred and of about unit variance, in place of the classes."""
    n_bands: int | None = None
    """The number of blocks, if the caller's stack had an axis for them."""

    @classmethod
    def of_targets(
        cls,
        codes: Indices,
        weights: Floats,
        classes: Array,
        groups: Indices,
        responses: Floats | None,
    ) -> "TrainingSet":
        """For the learner, which reads only views, and so needs no matrices."""
        blank = Blocks.of(Packed(np.ones((len(codes), 1, 1))))
        return cls(blank, codes, weights, classes, groups, Range.whole(1), responses)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_targets(self) -> int:
        return self.n_classes if self.responses is None else self.responses.shape[1]

    @property
    def distinct(self) -> slice:
        """The targets that need a fit of their own. Those of two classes differ only in sign."""
        return slice(int(self.n_classes == 2), None)

    @cached_property
    def outcomes(self) -> Indices:
        """A number for each row, which is the same where the targets are, and in their order."""
        if self.responses is None:
            return self.codes
        # The direction of a response must not matter.
        oriented = self.responses * np.where(self.responses[0] < 0, -1, 1)
        return np.unique(oriented, axis=0, return_inverse=True)[1].ravel()

    @property
    def matrices(self) -> Packed:
        """The set (n, d, d), for an estimator that takes only one block."""
        (only,) = self.blocks.parts
        return only

    def targets(self, rows: Indices) -> Floats:
        """What a regression predicts: the responses, or class indicators less their means."""
        if self.responses is not None:
            return self.responses[rows]
        indicators: Floats = (
            np.equal.outer(self.codes[rows], np.arange(self.n_classes)) - self.prior
        )
        return indicators

    def design(self) -> Floats:
        """The responses, or the class indicators."""
        return np.eye(self.n_classes)[self.codes] if self.responses is None else self.responses

    @cached_property
    def prior(self) -> Floats:
        """Each class's share of the weight."""
        totals: Floats = np.bincount(self.codes, self.weights) / self.weights.sum()
        # Equal weights that were summed in different orders must not favour a class.
        totals[totals > totals.max() * (1 - 1e-12)] = totals.max()
        return totals

    @cached_property
    def groups_per_class(self) -> Indices:
        """A class with only one group cannot be held out."""
        return _groups_per_class(self.codes, self.groups)

    @cached_property
    def independent(self) -> float:
        """The share of the rows that differ in group or in target. The rest may be near copies."""
        n = len(self.codes)
        return len(np.unique(self.groups * n + self.outcomes)) / n

    def weights_of(self, rows: Indices) -> Floats:
        """Weights of mean 1 for a sample of the rows, which give each class its full share."""
        codes, weights = self.codes[rows], self.weights[rows]
        weights = weights / np.bincount(codes, weights)[codes] * self.prior[codes]
        scaled: Floats = weights / weights.mean()
        return scaled

    def subset(self, rows: Indices) -> "TrainingSet":
        """A sample of sorted rows that stands for the whole. Absent classes lose their numbers."""
        if len(rows) == len(self.codes):
            return self
        present, codes = np.unique(self.codes[rows], return_inverse=True)
        groups = _usable(codes, self.groups[rows], np.arange(len(rows)))
        return replace(
            self._rows(rows),
            codes=codes,
            weights=self.weights_of(rows),
            classes=self.classes[present],
            groups=groups,
        )

    def _rows(self, rows: Indices) -> "TrainingSet":
        responses = None if self.responses is None else self.responses[rows]
        return replace(self, blocks=self.blocks[rows], codes=self.codes[rows], responses=responses)

    def with_copies_joined(
        self, *, merge: bool, firsts: Indices | None = None
    ) -> tuple["TrainingSet", Indices]:
        """A set of rows as the caller gave them, made ready; and each one's place in it.

        Equal matrices share a group. With `merge`, those with equal targets become one row, of
        their total weight, so that repeating a row is the same as weighting it. If the matrices
        only stand for the rows, `firsts` says which row each is a copy of.
        """
        places = np.arange(len(self.codes))
        firsts = first_copies(self.blocks.to_array()) if firsts is None else firsts
        if (firsts == places).all() and (self.groups == places).all():
            mean = self.weights.sum() / len(places)
            return self if mean == 1 else replace(self, weights=self.weights / mean), places
        # Copies join the first one's group. Joining their groups would chain all the pictures that
        # share a blank tile into one.
        groups, weights = _usable(self.codes, self.groups[firsts], firsts), self.weights
        ready = self
        if merge and (firsts != places).any():
            _, kept, copies = np.unique(firsts * len(places) + self.outcomes, True, True)
            kept, places = np.unique(kept[copies], return_inverse=True)
            ready, groups = self._rows(kept), renumbered(groups[kept])
            weights = np.bincount(places, weights).astype(np.float64)
        return replace(ready, weights=weights / weights.mean(), groups=groups), places


def group_numbers(groups: ArrayLike | None, n: int) -> Indices:
    """A number for each row's group. By default each is alone."""
    return np.arange(n) if groups is None else encode_labels(groups, n, "groups")[1]


def renumbered(values: Array) -> Indices:
    """Each value's position among the distinct values."""
    return np.unique(values, return_inverse=True)[1]


def _groups_per_class(codes: Indices, groups: Indices) -> Indices:
    m = codes.max() + 1
    return np.bincount(np.unique(groups * m + codes) % m)


def _usable(codes: Indices, groups: Indices, firsts: Indices) -> Indices:
    """Holding out a class's only group would leave nothing to learn it from: split that up."""
    whole = _groups_per_class(codes, groups)[codes] > 1
    groups = np.where(whole, groups, groups.max() + 1 + firsts)
    # What cannot be split must not be held out along with another class's rows.
    several = _groups_per_class(codes, groups)[codes] > 1
    return renumbered(np.where(several, groups, groups.max() + 1 + codes))


def first_copies(matrices: Array) -> Indices:
    """For each matrix, the first that equals it."""

    def first_equal(rows: Array) -> Indices:
        # Adding 0 makes a C-ordered copy in which -0 has the bytes of 0.
        table = np.add(rows, 0, order="C")
        keys = table.view((np.void, table.itemsize * table.shape[1])).ravel()
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        found: Indices = firsts[copies]
        return found

    corners = np.sort(matrices[:, -1, -1, -1])
    if (corners[1:] != corners[:-1]).all():
        return np.arange(len(matrices))
    # Only matrices with the same last row need to be compared whole.
    firsts = first_equal(matrices[:, -1, -1])
    alike = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
    firsts[alike] = alike[first_equal(matrices[alike].reshape(-1, matrices[0].size))]
    return firsts


def positive_weights(sample_weight: ArrayLike | None, n: int) -> tuple[Indices, Floats]:
    """The rows whose weight is not zero, and their weights scaled to a mean of 1."""
    weights = as_weights(sample_weight, n)
    rows = np.flatnonzero(weights)
    # Above this floor, a total less its heaviest weight still has some digits.
    weights = np.maximum(weights[rows] / weights.max(), 1e-12)
    return rows, weights / weights.mean()


def class_labels(y: ArrayLike | None, n: int) -> tuple[Array, Indices]:
    """`encode_labels`, and what scikit-learn expects a classifier to say about y."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    classes, codes = encode_labels(y, n)
    if (
        classes.dtype.kind == "f"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise ValueError(
            "Unknown label type: y is continuous, but a classifier needs classes. If these numbers "
            "are classes, pass them as text."
        )
    if np.asarray(y).ndim == 2:
        message = "A column-vector y was passed when a 1d array was expected: use y.ravel()"
        warn(message, DataConversionWarning)
    return classes, codes


def as_targets(y: ArrayLike | None, n: int) -> Floats:
    """Finite real numbers, of shape (n,) or (n, targets)."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    values = as_numbers(y, "y")
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y: make two targets of its two parts")
    if values.ndim not in (1, 2) or len(values) != n or values.size == 0:
        raise ValueError(f"y has shape {values.shape}, but X needs ({n},) or ({n}, targets)")
    for row, *_ in np.argwhere(~np.isfinite(values))[:1]:
        raise ValueError(f"y has a NaN or infinite value in row {row}: drop that row")
    return values.astype(np.float64, copy=False)


def standardised(targets: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The responses (n, k), and the targets' mean and scale. A constant one becomes exactly 0."""
    targets = targets.reshape(len(targets), -1)
    # A power of two keeps the squares in range, and changes no digit.
    unit = np.ldexp(0.5, np.frexp(np.abs(targets).max(axis=0))[1])
    changes = targets / unit - targets[0] / unit
    mean = np.average(changes, axis=0, weights=weights)
    spread = np.sqrt(np.average((changes - mean) ** 2, axis=0, weights=weights))
    responses = (changes - mean) / np.where(spread > 0, spread, 1)
    return responses, (targets[0] / unit + mean) * unit, spread * unit


def weighted_classes(
    y: ArrayLike,
    n: int,
    sample_weight: ArrayLike | None,
    class_weight: ClassWeight,
    *,
    weighted: bool = True,
) -> tuple[Indices, Indices, Floats, Array, bool]:
    """The rows with a weight; their codes, weights and classes; and if `class_weight` mattered.

    Unless `weighted`, all sample weights above zero count the same.
    """
    classes, codes = class_labels(y, n)
    if sample_weight is None and class_weight is None:
        return np.arange(n), codes, np.ones(n), classes, False
    rows, weights = positive_weights(sample_weight, n)
    if not weighted:
        weights = np.ones(len(rows))
    totals = np.bincount(codes[rows], weights, len(classes))
    factors = class_factors(class_weight, classes, totals)[codes[rows]]
    kept, weights = positive_weights(weights * factors / factors.max(), len(rows))
    present, codes = np.unique(codes[rows[kept]], return_inverse=True)
    return rows[kept], codes, weights, classes[present], bool(np.ptp(factors[kept]) > 0)


def class_factors(class_weight: ClassWeight, classes: Array, totals: Array) -> Floats:
    """What `class_weight` multiplies each class's weights by, given the sum of those weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return np.divide(1, totals, out=np.ones(len(classes)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'class_weight must be None, "balanced" or a dict, not {class_weight!r}')
    factors: Floats = compute_class_weight(dict(class_weight), classes=classes, y=classes)
    if not (np.isfinite(factors) & (factors >= 0)).all() or not factors[totals > 0].any():
        raise ValueError(
            f"class_weight must be finite, not negative and not all zero, but is {class_weight!r}"
        )
    return factors
