"""Runs scikit-learn's estimator checks, which feed tables, on estimators that take stacks."""

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data


def to_matrices(rows):
    """Map each row x, one to one, to [[I + x x', x], [x', 1]], which has determinant 1."""
    rows = np.arcsinh(np.asarray(rows, dtype=float))
    factors = np.tile(np.eye(rows.shape[1] + 1), (len(rows), 1, 1))
    factors[:, :-1, -1] = rows
    return factors @ factors.swapaxes(1, 2)


def to_trials(rows):
    """Map each row, one to one, to a trial whose covariance is that of `to_matrices`."""
    factors = np.linalg.cholesky(to_matrices(rows))
    waves = np.cos(np.outer(np.arange(1, factors.shape[1] + 1), np.arange(64) + 0.5) * np.pi / 64)
    return factors @ waves


def inner_has(name):
    return available_if(lambda self: hasattr(self.estimator, name))


class OnRows(BaseEstimator):
    """`estimator` with the rows of a table as its matrices. Labels and weights pass unchecked."""

    def __init__(self, estimator, convert=to_matrices):
        self.estimator = estimator
        self.convert = convert

    def __sklearn_tags__(self):
        tags = get_tags(self.estimator)
        tags.requires_fit = True
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = True, False
        return tags

    def _start(self, X, sample_weight):
        matrices = self.convert(validate_data(self, X))
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return clone(self.estimator), matrices, weights

    def _finish(self, fitted):
        self.estimator_ = fitted
        for name in ("classes_", "labels_", "n_iter_"):
            if hasattr(fitted, name):
                setattr(self, name, getattr(fitted, name))
        return self

    def _call(self, method, X):
        check_is_fitted(self, "estimator_")
        return getattr(self.estimator_, method)(self.convert(validate_data(self, X, reset=False)))

    def fit(self, X, y=None, sample_weight=None):
        estimator, matrices, weights = self._start(X, sample_weight)
        return self._finish(estimator.fit(matrices, y, **weights))

    @inner_has("fit_transform")
    def fit_transform(self, X, y=None, sample_weight=None):
        estimator, matrices, weights = self._start(X, sample_weight)
        result = estimator.fit_transform(matrices, y, **weights)
        self._finish(estimator)
        return result.reshape(len(result), -1)

    @inner_has("fit_predict")
    def fit_predict(self, X, y=None, sample_weight=None):
        estimator, matrices, weights = self._start(X, sample_weight)
        result = estimator.fit_predict(matrices, y, **weights)
        self._finish(estimator)
        return result

    @inner_has("transform")
    def transform(self, X):
        result = self._call("transform", X)
        return result.reshape(len(result), -1)

    @inner_has("predict")
    def predict(self, X):
        return self._call("predict", X)

    @inner_has("predict_proba")
    def predict_proba(self, X):
        return self._call("predict_proba", X)

    @inner_has("decision_function")
    def decision_function(self, X):
        return self._call("decision_function", X)

    @inner_has("score")
    def score(self, X, y=None):
        check_is_fitted(self, "estimator_")
        return self.estimator_.score(self.convert(validate_data(self, X, reset=False)), y)


class Unweighted(OnRows):
    """The same, for an estimator whose `fit` takes no weights."""

    def fit(self, X, y=None):
        return super().fit(X, y)


def run_suite(estimator, expected_failures=None, convert=to_matrices):
    """Run the full suite. `expected_failures` maps the name of a check to the reason."""
    adapter = OnRows if has_fit_parameter(estimator, "sample_weight") else Unweighted
    results = estimator_checks.check_estimator(
        adapter(estimator, convert),
        expected_failed_checks=expected_failures,
        on_skip=None,
        on_fail=None,
    )
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed, failed
    # Given a 3-D estimator directly, the suite runs one check and reports success.
    assert sum(r["status"] == "passed" for r in results) >= 40


def check_all(estimator, expected_failures=None, convert=to_matrices):
    """The suite, and the checks of the constructor, which the adapter hides."""
    run_suite(estimator, expected_failures, convert)
    name = type(estimator).__name__
    estimator_checks.check_no_attributes_set_in_init(name, estimator)
    estimator_checks.check_parameters_default_constructible(name, estimator)
    estimator_checks.check_get_params_invariance(name, estimator)
    estimator_checks.check_do_not_raise_errors_in_init_or_set_params(name, estimator)
