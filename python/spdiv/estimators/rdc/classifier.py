"""Relational divergence classification (Alavi, Harandi and Sanderson)."""

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from ..._core.arrays import Array, Floats, Indices, as_stack
from ..._core.packed import Packed
from ..._core.parallel import by_blocks, each, interruptible, slices
from ..._core.positions import part_of
from ..._core.runtime import positive_integer, progress_bar
from ...learning import state
from ...learning.calibration import calibrate, closeness
from ...learning.classifier import MatrixClassifier
from ...learning.sampling import NEVER, stratified_folds, stratified_subset
from ...learning.training import HeldOut, TrainingSet
from .lda import Scatter, anchor_table, group_means, nearest_scores
from .patterns import ClassSums, exact_sums, prototype_sums

# The candidates, safest first, since a tie goes to the first.
SHRINKAGES = (1e-1, 1e-2, 1e-3, 1e-4, 0.0)
RULES = ("mean", "neighbor")
# Held-out rows that are scored. The neighbour rule costs n for each, so the number is capped.
VALIDATION_ROWS = 4000
# With very many classes, memory caps them further.
VALIDATION_SCORES = 1_000_000
# Each block of points reads the whole anchor table, so the blocks must not be too short.
ANCHOR_BLOCK = 1 << 20


@dataclass(eq=False, repr=False)
class RDC(TransformerMixin, MatrixClassifier):
    r"""Relational divergence classification, which learns from the divergences to each class.

    A matrix $X$ becomes its pattern $p$, which has an entry for each class. If class $c$ holds
    $n_c$ of the training matrices $X_j$, that entry is

    $$p_c = \frac{1}{n_c} \sum_{j \in c} J(X, X_j)$$

    Linear discriminant analysis maps the pattern to the point $W^T p$, which `transform` returns.
    The class with the nearest training point, or the nearest mean, wins. With $D_c$ the squared
    distance to that point or mean, a class scores $\min(D) / D_c$, or $-D_c$ if there are only two.

    ``RDC(shrinkage=0, rule="neighbor")`` is the published method.

    Parameters
    ----------
    shrinkage : "auto" or float, default="auto"
        From 0 to 1: how far the within-class scatter $S_W$ moves towards its mean eigenvalue.
        "auto" chooses among 0, 1e-4, ..., 0.1 by cross-validated log loss, in up to 5 folds.
    rule : {"auto", "neighbor", "mean"}, default="auto"
        "auto" chooses in the same cross-validation.
    n_prototypes : int, optional
        Represent each class by this many Stein k-means centres, weighted by cluster size.
        Prediction then costs the same whatever the size of the training set.
    class_weight
        As for `AutoClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    shrinkage_ : float
    rule_ : str
        "divergence" if no class has two different matrices. $S_W$ is then 0, and the class of the
        least J wins.
    scalings_ : ndarray of shape (n_classes, n_classes - 1)
        $W$, scaled so that $W^T S_W W = I$ for the shrunk $S_W$.
    channels_, rank_
        As for `AutoClassifier`.
    temperature_ : float

    References
    ----------
    A. Alavi, M. Harandi and C. Sanderson, "Relational divergence based classification on Riemannian
    manifolds", 2013, section 3.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> signals = np.random.default_rng(0).normal(size=(60, 4, 100))
    >>> y = np.arange(60) % 3
    >>> signals[np.arange(60), y] *= 2
    >>> X = spdiv.covariances(signals)
    >>> model = spdiv.RDC().fit(X[:45], y[:45])
    >>> model.score(X[45:], y[45:]), model.transform(X[45:]).shape
    (1.0, (15, 2))
    """

    shrinkage: float | str = "auto"
    rule: str = "auto"
    n_prototypes: int | None = None

    _stored: ClassVar = {
        "shrinkage_": state.number(),
        "rule_": state.choice(*RULES, "divergence"),
        "references_": state.references("n rank rank"),
        "reference_classes_": state.indices("n", below="m"),
        "reference_weights_": state.floats("n", positive=True),
        "scalings_": state.floats("m m-1"),
        "anchor_centre_": state.floats("m-1"),
        "anchor_table_": state.floats("m anchors"),
        "anchor_starts_": state.indices("m", below="anchors"),
    }

    def _candidates(self) -> tuple[tuple[float, ...], tuple[str, ...]]:
        if not isinstance(self.rule, str) or self.rule not in ("auto", *RULES):
            raise ValueError(f'rule must be "auto", "neighbor" or "mean", not {self.rule!r}')
        rules = RULES if self.rule == "auto" else (self.rule,)
        if isinstance(self.shrinkage, str) and self.shrinkage == "auto":
            return SHRINKAGES, rules
        if not isinstance(self.shrinkage, Real) or not 0 <= self.shrinkage <= 1:
            raise ValueError(f'shrinkage must be "auto" or from 0 to 1, not {self.shrinkage!r}')
        return (float(self.shrinkage),), rules

    def _fit(self, training: TrainingSet) -> Floats:
        """Fit, and return the training points, which the model does not keep."""
        shrinkages, rules = self._candidates()
        codes, weights = training.codes, training.weights
        # Two folds of classes of two would leave no scatter within a class.
        folds = stratified_folds(training, at_least=3)
        if self.n_prototypes is None:
            sums = exact_sums(training, folds)
        else:
            k = positive_integer(self.n_prototypes, "n_prototypes")
            sums = prototype_sums(training, folds, k)

        self.references_ = sums.references
        self.reference_classes_ = np.empty(len(sums.references), np.intp)
        self.reference_classes_[sums.stand_ins] = codes
        shares = weights / np.bincount(codes, weights)[codes]
        self.reference_weights_ = np.bincount(sums.stand_ins, shares)

        self.shrinkage_, self.rule_, held_out = self._cross_validate(sums, shrinkages, rules)

        patterns = sums.patterns()

        def discriminate() -> tuple[Floats, bool]:
            scatter = Scatter(patterns, codes, weights)
            return scatter.directions(self.shrinkage_), scatter.vanishes

        self.scalings_, vanishes = interruptible(discriminate, training.n_classes)
        points = patterns @ self.scalings_
        anchors, classes = _anchors(points, self.rule_, codes, sums.stand_ins, weights)
        if vanishes:
            self.rule_ = "divergence"
            held_out.scores[:] = np.nan
        else:
            # A singleton class has no leave-one-out mean, so its pattern's own entry is imputed. A
            # second anchor, with J(X, X) = 0 there, gives it the queries very close to its matrix.
            alone = np.flatnonzero(np.bincount(codes)[codes] == 1)
            patterns[alone, codes[alone]] = 0.0
            anchors = np.vstack([anchors, patterns[alone] @ self.scalings_])
            classes = np.concatenate([classes, codes[alone]])
        self.anchor_centre_, self.anchor_table_, self.anchor_starts_ = anchor_table(
            anchors, classes
        )
        self._calibrate(training, held_out)
        return points

    def _cross_validate(
        self, sums: ClassSums, shrinkages: tuple[float, ...], rules: tuple[str, ...]
    ) -> tuple[float, str, HeldOut]:
        """The best shrinkage and rule, and their out-of-fold scores."""
        codes, m = sums.training.codes, sums.training.n_classes
        candidates = [(shrinkage, rule) for shrinkage in shrinkages for rule in rules]
        rows = np.flatnonzero(sums.folds != NEVER)
        rows = rows[
            stratified_subset(codes[rows], min(VALIDATION_ROWS, 1 + VALIDATION_SCORES // m))
        ]
        folds = np.unique(sums.folds[rows]).tolist()
        scores = np.empty((len(candidates), len(rows), m))

        def hold_out(fold: int) -> None:
            held = np.flatnonzero(sums.folds[rows] == fold)
            scores[:, held] = _fold_scores(sums, fold, rows[held], shrinkages, rules)

        with progress_bar(len(folds), "cross-validation", unit="fold") as bar:
            # Two folds at most, since each holds several copies of the patterns.
            for _ in each(hold_out, folds, 2, work=5000 * len(codes) * m):
                bar.update()

        # The log loss is a steadier guide than the count of errors.
        losses = np.array([calibrate(table, sums.training, rows).loss for table in scores])
        # The margin keeps rounding from choosing between equals.
        best = int(np.argmax(losses <= losses.min() + 1e-6))
        return *candidates[best], HeldOut(rows, scores[best])

    def _centres(self) -> Array | None:
        return None if self.n_prototypes is None else self.references_.matrices

    def _check_loaded(self) -> None:
        references = np.bincount(self.reference_classes_, minlength=len(self.classes_))
        anchors = np.diff(self.anchor_starts_, append=self.anchor_table_.shape[1])
        # A class has one anchor, or one for each reference. A singleton class may have one more.
        spare = anchors - (references if self.rule_ == "neighbor" else 1)
        if self.rule_ != "divergence" and ((spare < 0) | (spare > (references == 1))).any():
            raise ValueError("its anchors do not fit its references")
        super()._check_loaded()

    def _patterns(self, queries: Array | Packed) -> Floats:
        return self.references_.group_sums(
            queries, self.reference_classes_, len(self.classes_), self.reference_weights_
        )

    def _scores(self, queries: Packed) -> Floats:
        patterns = self._patterns(queries)
        if self.rule_ == "divergence":
            return closeness(patterns)

        def score(block: Floats) -> Floats:
            points = block @ self.scalings_
            return nearest_scores(
                points, self.anchor_centre_, self.anchor_table_, self.anchor_starts_
            )

        width = self.anchor_table_.shape[1]
        return by_blocks(score, patterns, width, ANCHOR_BLOCK)

    def transform(self, X: ArrayLike) -> Floats:
        """x = W' p for each matrix in X (..., d, d), shape (..., n_classes - 1)."""
        return self._one_pass(X, self._patterns) @ self.scalings_

    def fit_transform(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Floats:
        """Fit, and return the training points, shape (n, n_classes - 1).

        Each matrix, with its copies, is left out of its own class's mean (Eq. 6), so the result
        differs from ``fit(X, y).transform(X)`` and is the one to train a later step on.
        """
        stack = as_stack(X)
        learnt, rows, places = self._fit_rows(X, y, sample_weight, groups)
        points = np.empty((len(stack), self.scalings_.shape[1]))
        points[rows] = learnt[places]
        absent = np.setdiff1d(np.arange(len(stack)), rows)
        with part_of(absent):
            points[absent] = self.transform(stack[absent])
        return points

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Names for the columns of `transform`: "rdc0", "rdc1" and so on."""
        self._check_fitted()
        return np.array([f"rdc{i}" for i in range(self.scalings_.shape[1])], dtype=object)


def _anchors(
    points: Floats, rule: str, codes: Indices, stand_ins: Indices, weights: Floats
) -> tuple[Floats, Indices]:
    """The points that stand for the classes, one a class or one a reference, and their classes."""
    anchors, firsts = group_means(points, stand_ins if rule == "neighbor" else codes, weights)
    return anchors, codes[firsts]


def _fold_scores(
    sums: ClassSums, fold: int, held: Indices, shrinkages: tuple[float, ...], rules: tuple[str, ...]
) -> Floats:
    """Scores of the rows `held` under each candidate, from a model that never saw their fold."""
    inside = sums.folds != fold
    codes, weights = sums.training.codes[inside], sums.training.weights[inside]
    patterns = sums.patterns(without=fold)
    patterns, queries = patterns[inside], patterns[held]
    scatter = Scatter(patterns, codes, weights)
    # Scatter grows with the number of rows; this puts distances on the final model's scale.
    scale = np.sqrt(weights.sum() / len(inside))
    scores = []
    for shrinkage in shrinkages:
        directions = scatter.directions(shrinkage) * scale
        points, targets = patterns @ directions, queries @ directions
        for rule in rules:
            anchors = anchor_table(*_anchors(points, rule, codes, sums.stand_ins[inside], weights))
            blocks = slices(len(held), anchors[1].shape[1], ANCHOR_BLOCK)
            scores.append(np.vstack([nearest_scores(targets[b], *anchors) for b in blocks]))
    return np.full_like(scores, np.nan) if scatter.vanishes else np.stack(scores)
