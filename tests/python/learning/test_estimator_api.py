"""The estimators as scikit-learn citizens, and among threads and signals."""

import copy
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from threadpoolctl import threadpool_info, threadpool_limits

import spdiv
from estimator_cases import MODELS, every_model, labelled, output
from sklearn_adapter import check_all
from spdiv._core.parallel import interruptible

X, y = labelled()

REPEATS = "check_sample_weight_equivalence_on_dense_data"
HELD_OUT = {REPEATS: "a repeated row stays in when its copy is held out; a weighted one does not"}
LEAVES_OUT = "fit_transform leaves each row out of its own class (Eq. 6)"
RDC_FAILURES = HELD_OUT | {
    "check_transformer_general": LEAVES_OUT,
    "check_transformer_data_not_an_array": LEAVES_OUT,
}
EXPECTED_FAILURES = {
    "RDC": RDC_FAILURES,
    "SteinRidgeClassifier": HELD_OUT,
    "TangentClassifier": HELD_OUT,
    "AutoClassifier": HELD_OUT,
    "AutoRegressor": {},
    "NearestMeanClassifier": HELD_OUT,
    "KNeighborsClassifier": HELD_OUT,
    "KMeans": {REPEATS: "the seeds are drawn by row"},
    "Shrinkage": {},
}


@pytest.mark.parametrize("name", EXPECTED_FAILURES)
def test_scikit_learn_checks(name):
    model = spdiv.KMeans(3) if name == "KMeans" else getattr(spdiv, name)()
    check_all(model, EXPECTED_FAILURES[name])


@every_model
def test_copies_give_the_same_bits(make):
    model = make().fit(X, y)
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), clone(model).fit(X, y)):
        assert_array_equal(output(other, X), output(model, X))


def test_grid_search_in_processes_with_roc_auc():
    C, labels = labelled(classes=2, samples=5, gain=5)
    steps = Pipeline([("shrink", spdiv.Shrinkage()), ("classify", spdiv.RDC())])
    grid = {"classify": [MODELS[name]() for name in ("rdc", "ridge", "mean", "3nn")]}
    search = GridSearchCV(steps, grid, scoring="roc_auc", cv=3, n_jobs=2, error_score="raise")
    assert search.fit(C, labels).cv_results_["mean_test_score"].min() > 0.8


@every_model
def test_threads_change_no_bit(make):
    C, labels = labelled(n=1800, classes=5, gain=1.4)
    results = []
    for threads in (1, 3):
        with threadpool_limits(threads, "blas"):
            model = make().set_params(n_threads=threads).fit(C[:300], labels[:300])
            results.append(output(model, C))
    assert_array_equal(*results)


def test_concurrent_fits_agree_and_give_blas_its_threads_back():
    def fit(name):
        return output(MODELS[name]().fit(X, y), X)

    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(fit, MODELS))
        assert threadpool_info() == before
    for name, result in zip(MODELS, results, strict=True):
        assert_array_equal(result, fit(name))


def test_ctrl_c_does_not_wait_for_a_decomposition():
    release, finished = threading.Event(), threading.Event()

    def decomposition():
        signal.raise_signal(signal.SIGINT)
        release.wait(30)
        finished.set()

    with pytest.raises(KeyboardInterrupt):
        interruptible(decomposition, 500)
    assert not finished.is_set()
    release.set()
    assert interruptible(lambda: 7, 500) == 7


def test_transformers_name_their_columns():
    points = spdiv.RDC().set_output(transform="pandas").fit_transform(X, y)
    assert list(points.columns) == ["rdc0", "rdc1"]
    assert np.isfinite(points.to_numpy()).all()
    assert spdiv.KMeans(2).fit(X).get_feature_names_out().tolist() == ["kmeans0", "kmeans1"]


@pytest.mark.parametrize("name", ["rdc", "prototypes", "ridge", "landmarks", "mean", "kmeans"])
def test_progress_bars_can_be_forced_and_are_otherwise_silent(name, capsys):
    MODELS[name]().fit(X, y)
    assert capsys.readouterr().err == ""
    MODELS[name]().set_params(progress=True).fit(X, y)
    assert capsys.readouterr().err != ""


def test_a_pipeline_through_stacks_gives_tables():
    model = make_pipeline(spdiv.Shrinkage(), spdiv.RDC()).set_output(transform="pandas")
    assert list(model.fit_transform(X, y).columns) == ["rdc0", "rdc1"]
    assert model.get_feature_names_out().tolist() == ["rdc0", "rdc1"]
    assert model.transform(X).shape == (len(X), 2)
    with config_context(transform_output="pandas"):
        assert spdiv.Shrinkage().fit_transform(X).shape == X.shape


def test_means_and_centres_cannot_be_edited():
    for model, name in (MODELS["mean"](), "means_"), (MODELS["kmeans"](), "cluster_centers_"):
        for copied in (model.fit(X, y), copy.deepcopy(model)):
            with pytest.raises(ValueError, match="read-only"):
                getattr(copied, name)[0] = np.eye(6)
