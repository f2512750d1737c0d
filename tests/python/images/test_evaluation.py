import numpy as np

from spdiv.images.evaluation import assign_folds


def test_folds():
    subjects = np.repeat(np.arange(7), [4, 6, 2, 10, 1, 3, 3])
    codes = np.array([0, 0, 0, 1, 2, 3, 3])[subjects]
    folds = assign_folds(codes, subjects, 5, seed=0)
    assert all(len(set(folds[subjects == subject])) == 1 for subject in (0, 1, 2, 5, 6))
    assert folds[subjects == 3].tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert folds[subjects == 4].tolist() == [-1]
    for fold in range(5):
        assert set(codes[folds != fold]) == {0, 1, 2, 3}
