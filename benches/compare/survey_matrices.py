"""Every public call on matrices, beside pyRiemann's or NumPy's way to the same result."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from pyriemann import artifact_detection, classification, clustering, preprocessing, spatialfilters
from pyriemann import estimation as their_estimation
from pyriemann.geometry import base, distance, geodesic, mean, test
from pyriemann.tangentspace import TangentSpace
from pyriemann.transfer import TLCenter, encode_domains
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

import spdiv
from tasks import Array

from .timing import Job

SIZES = [(30, 3), (150, 19), (60, 59), (3000, 7), (24, 140)]
ESTIMATORS = {
    "MDM": (spdiv.MDM, classification.MDM),
    "FgMDM": (spdiv.FgMDM, classification.FgMDM),
    "TangentSpace": (spdiv.TangentSpace, TangentSpace),
    "Whitening": (spdiv.Whitening, preprocessing.Whitening),
    "CSP": (spdiv.CSP, spatialfilters.CSP),
    "Potato": (spdiv.Potato, artifact_detection.Potato),
    "Shrinkage": (spdiv.Shrinkage, their_estimation.Shrinkage),
    "NearestMeanClassifier": (spdiv.NearestMeanClassifier, partial(classification.MDM, "logdet")),
    "KNeighborsClassifier": (
        partial(spdiv.KNeighborsClassifier, 5, "riemann"),
        classification.KNearestNeighbor,
    ),
    "KMeans": (partial(spdiv.KMeans, 2), partial(clustering.Kmeans, 2, metric="logdet", n_init=3)),
    "TangentClassifier": (spdiv.TangentClassifier, classification.TSClassifier),
    "SteinRidgeClassifier": (spdiv.SteinRidgeClassifier, classification.TSClassifier),
    "AutoClassifier": (spdiv.AutoClassifier, classification.TSClassifier),
    "RDC": (spdiv.RDC, classification.TSClassifier),
    "AutoRegressor": (spdiv.AutoRegressor, lambda: make_pipeline(TangentSpace(), RidgeCV())),
}
# pyRiemann's discriminant holds the square of the tangent vectors' length.
MOST_FGMDM_CHANNELS = 64


def mixed(n: int, d: int, samples: int) -> tuple[Array, Array]:
    """Covariances of two classes of sources, through a random square mixture; and their labels."""
    rng, y = np.random.default_rng(d), np.arange(n) % 2
    sources = rng.normal(size=(n, d, samples)) * np.exp(0.2 * rng.normal(size=(n, d, 1)))
    sources[y == 1, 0] *= 1.5
    return spdiv.covariances(rng.normal(size=(d, d)) @ sources), y


def _functions(X: Array, y: Array) -> Iterator[tuple[str, Callable[..., object], ...]]:
    A, B = X[: len(X) // 2], X[len(X) // 2 :]
    for name in ("logm", "sqrtm", "invsqrtm"):
        ours, theirs = getattr(spdiv, name), getattr(base, name)
        yield name, partial(ours, X), partial(theirs, X)
        yield f"{name} of one", partial(ours, X[0]), partial(theirs, X[0])
    logs = spdiv.logm(X)
    yield "expm", partial(spdiv.expm, logs), partial(base.expm, logs)
    yield "powm", partial(spdiv.powm, X, 0.3), partial(base.powm, X, 0.3)
    yield "is_spd", partial(spdiv.is_spd, X), partial(test.is_sym_pos_def, X)
    for metric in ("riemann", "logdet", "logeuclid", "euclid", "wasserstein"):
        theirs = partial(mean.gmean, X, metric=metric)
        yield f"mean, {metric}", partial(spdiv.mean, X, metric), theirs
        if metric != "logdet":
            theirs = partial(geodesic.geodesic, A, B, 0.3, metric)
            yield f"geodesic, {metric}", partial(spdiv.geodesic, A, B, 0.3, metric), theirs
    for metric in spdiv._core.native.METRICS[1:]:
        for name, pair in ("distance", (A, B)), ("distance of one", (A[0], B[0])):
            theirs = partial(distance.distance, *pair, metric)
            yield f"{name}, {metric}", partial(spdiv.distance, *pair, metric), theirs
        theirs = partial(distance.pairwise_distance, A[:15], B[:15], metric)
        yield f"pairwise, {metric}", partial(spdiv.pairwise, A[:15], B[:15], metric), theirs
    stein = partial(distance.pairwise_distance, A[:15], B, "logdet", squared=True)
    yield "stein", partial(spdiv.stein, A, B), partial(distance.distance_logdet, A, B, True)
    yield "kernel", partial(spdiv.kernel, A[:15], B), lambda: np.exp(-stein() / 2)
    yield "kneighbors", partial(spdiv.kneighbors, A[:15], B, 5), lambda: np.argsort(stein())[:, :5]
    ours, shares = partial(spdiv.class_divergences, B, y[: len(B)], A[:15]), np.eye(2)[y[: len(B)]]
    yield "class_divergences", ours, lambda: stein() @ shares / shares.sum(axis=0)
    domains = encode_domains(X, y, y.astype(str))
    theirs = partial(TLCenter("0").fit_transform, *domains)
    yield "recenter", partial(spdiv.recenter, X, y), theirs


def _fit_and_predict(model: Any, X: Array, y: Array) -> Array:
    return model.fit(X, y).predict(X[:30])


def _estimator(name: str, X: Array, y: Array | None) -> Iterator[tuple[str, Any, str, Any]]:
    ours, theirs = models = [kind().fit(X, y) for kind in ESTIMATORS[name]]
    peer = f"pyRiemann's {type(theirs).__name__.replace('Pipeline', 'TangentSpace, RidgeCV')}"
    method = "predict" if hasattr(ours, "predict") else "transform"
    # The work may lie in either half, so a fit is timed with its first use.
    if method == "predict":
        fits = [partial(_fit_and_predict, model, X, y) for model in models]
        yield f"{name}.fit, then predict", fits[0], peer, fits[1]
    else:
        fits = [partial(model.fit_transform, X, y) for model in models]
        yield f"{name}.fit_transform", fits[0], peer, fits[1]
    # pyRiemann's neighbours would take minutes on all of a large set.
    inputs = dict.fromkeys((method, "predict_proba"), X[: 30 if "Neighbors" in name else None])
    if hasattr(ours, "inverse_transform"):
        inputs["inverse_transform"] = ours.transform(X)
    for call, rows in inputs.items():
        for part, suffix in [(rows, ""), (rows[:1], " of one")] * hasattr(ours, call):
            calls = [partial(getattr(model, call), part) for model in models]
            yield f"{name}.{call}{suffix}", calls[0], peer, calls[1]


def jobs() -> Iterator[Job]:
    for n, d in SIZES:
        (X, y), size = mixed(n, d, 4 * d + 20), f"{n} x {d} x {d}"
        for name, ours, theirs in _functions(X, y):
            yield name, size, ours, "pyRiemann", theirs
        for name in ESTIMATORS.keys() - ({"FgMDM"} if d > MOST_FGMDM_CHANNELS else set()):
            for call, *timed in _estimator(name, X, None if name == "Potato" else y):
                yield call, size, *timed
