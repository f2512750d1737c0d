import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import top_k_accuracy_score

import spdiv


def test_agrees_with_top_k_accuracy():
    rng = np.random.default_rng(0)
    scores, y = rng.normal(size=(200, 6)), rng.integers(6, size=200)
    expected = [top_k_accuracy_score(y, scores, k=k) for k in range(1, 6)]
    np.testing.assert_allclose(spdiv.cmc(scores, y, range(6)), [*expected, 1])


@pytest.mark.parametrize("labels", [["b", "a"], [True, False], [7, 3, 40]])
def test_rank_one_is_the_accuracy(labels):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), pd.Series(labels * 30).head(60)
    model = LogisticRegression().fit(X, y)
    curve = spdiv.cmc(model.decision_function(X), y, model.classes_)
    assert curve.shape == (len(labels),)
    assert curve[0] == pytest.approx(model.score(X, y))
    np.testing.assert_array_equal(curve, spdiv.cmc(model.predict_proba(X), y, model.classes_))


def test_classes_need_not_be_sorted():
    assert spdiv.cmc([[3, 2, 1]], ["a"], ["c", "a", "b"]).tolist() == [0, 1, 1]


@pytest.mark.parametrize("score", [0.0, -np.inf])
def test_ties_earn_no_more_than_chance(score):
    curve = spdiv.cmc(np.full((4, 4), score), range(4), range(4))
    assert curve.tolist() == [0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize(
    ("scores", "y", "classes", "message"),
    [
        ([[1, 2]], [5], [0, 1], "label 5"),
        ([[1, 2]], ["0"], [0, 1], "label '0'"),
        ([[1, 2]], [0], [0, 1, 2], r"need shape \(n, 3\)"),
        ([1, 2, 3], [0, 1, 2], [0, 1, 2], r"need shape \(n, 3\)"),
        ([[1, 2]], [0], [0, 0], "each label once"),
        ([[1, 2], [np.nan, 1]], [0, 1], [0, 1], "row 1 .* NaN"),
        ([[1j, 2]], [0], [0, 1], "real numbers"),
        (np.empty((0, 2)), [], [0, 1], "empty"),
        ([[1, 2]], [0, 1], [0, 1], "2"),
    ],
)
def test_refusals(scores, y, classes, message):
    with pytest.raises(ValueError, match=message):
        spdiv.cmc(scores, y, classes)
