"""RDC's similarity patterns (Eqs. 6-8), for the whole training set and for each fold of it."""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Floats, Indices, hermitian_part
from ..._core.parallel import slices
from ..._core.references import References, leave_one_out_means
from ..._core.runtime import progress_bar
from ...learning.lloyd import ROUGH, Lloyd
from ...learning.sampling import members
from ...learning.training import TrainingSet, renumbered

# Prototypes need only cover a class, so k-means stops long before it converges.
PROTOTYPE_ROUNDS = 10


@dataclass(frozen=True)
class ClassSums:
    """Weighted sums of J from each training matrix to the others, by fold and class."""

    references: References
    stand_ins: Indices
    """The reference that stands for each training matrix: itself, or its cluster's centre."""
    sums: Floats
    """Shape (n, folds in use, classes)."""
    folds: Indices
    training: TrainingSet

    def patterns(self, without: int = -1) -> Floats:
        """Every row's mean J to each class, leaving out the row itself and the fold `without`."""
        codes, m = self.training.codes, self.training.n_classes
        sums = np.zeros((len(codes), m))
        for slot, fold in enumerate(np.unique(self.folds)):
            if fold != without:
                sums += self.sums[:, slot]
        return leave_one_out_means(sums, codes, self.training.weights * (self.folds != without))


def exact_sums(training: TrainingSet, folds: Indices) -> ClassSums:
    """One pass over the pairs of training matrices."""
    slots = renumbered(folds)
    n, m, n_folds = len(folds), training.n_classes, int(slots.max()) + 1
    references = References(training.matrices)
    sums = references.group_sums(None, slots * m + training.codes, n_folds * m, training.weights)
    return ClassSums(references, np.arange(n), sums.reshape(n, n_folds, m), folds, training)


def prototype_sums(training: TrainingSet, folds: Indices, k: int) -> ClassSums:
    """The same sums with each class cut down to k centres, in time linear in n."""
    slots = renumbered(folds)
    n, m, n_folds = len(folds), training.n_classes, int(slots.max()) + 1
    weights = training.weights
    references, stand_ins, starts = _prototypes(training, k)
    shares = np.zeros((len(references), n_folds))
    np.add.at(shares, (stand_ins, slots), weights)
    # Leaving out a matrix of weight w, from a cluster of weight W, multiplies its distance to the
    # centre by W / (W - w), and J by the square. The cap of 2 is the ratio for two equal weights.
    totals = shares.sum(axis=1)[stand_ins]
    inflation = totals / np.maximum(totals - weights, totals / 2)
    sums = np.empty((n, n_folds, m))
    with progress_bar(n, "patterns", unit="matrix") as bar:
        for block in slices(n, len(references), 1 << 20):
            values = references.pairwise(training.matrices[block])
            rows = np.arange(len(values))
            own = values[rows, stand_ins[block]] * inflation[block] ** 2
            values[rows, stand_ins[block]] = own
            for code in range(m):
                run = slice(starts[code], starts[code + 1])
                sums[block, :, code] = values[:, run] @ shares[run]
            sums[block][rows, slots[block], training.codes[block]] -= weights[block] * own
            bar.update(len(values))
    return ClassSums(references, stand_ins, sums, folds, training)


def _prototypes(training: TrainingSet, k: int) -> tuple[References, Indices, list[int]]:
    """The centres in class order, each matrix's centre, and where each class's centres start."""
    centres, starts = [], [0]
    stand_ins = np.empty(len(training.codes), np.intp)
    with progress_bar(training.n_classes, "prototypes", unit="class") as bar:
        for rows in members(training.codes, training.n_classes):
            points, labels = training.matrices[rows], np.arange(len(rows))
            if len(rows) > k:
                lloyd = Lloyd(points, training.weights[rows])
                seeds = lloyd.seed(k, np.random.RandomState(0))
                clusters = lloyd.refine(seeds, ROUGH, PROTOTYPE_ROUNDS)
                used, labels = np.unique(clusters.labels, return_inverse=True)
                matrices = clusters.centres[used]
            else:
                matrices = points.to_array()
            stand_ins[rows] = starts[-1] + labels
            starts.append(starts[-1] + len(matrices))
            centres.append(hermitian_part(matrices))
            bar.update()
    return References(np.concatenate(centres)), stand_ins, starts
