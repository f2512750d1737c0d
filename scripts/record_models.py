"""Write small model files of the installed spdiv's format version, with what they output.

Run it once when a format version is released: python scripts/record_models.py FOLDER. The tests in
tests/python/test_old_models.py then hold every later release to those outputs.
"""

import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import spdiv
from spdiv.cli import main

METHODS = ("predict", "predict_proba", "decision_function", "transform", "sparse_code", "novelty")
# Attributes that are computed on demand, so that the file's own arrays do not pin them.
ATTRIBUTES = ("filters_", "inv_filters_", "patterns_", "covmeans_", "views_", "bands_")
VIEWS = ["power", "bands 3", "bands 8", "bands 24", "bands 64", "delays 2", "delays 4", "delays 16"]
VIEWS += ["shape 6", "shape 16", "waveform 128", "spectrogram 6"]
COMMANDS = {
    "command-whole": ["--tile", "none"],
    "command-tiled": ["--tile", "16"],
    "command-tiled-rdc": ["--tile", "16", "--classifier", "rdc"],
    "command-resized": ["--tile", "none", "--size", "24", "--classifier", "mean"],
}


def matrix_models(rng: np.random.Generator) -> Iterator[tuple[str, Any, Any]]:
    """Each model's name, the model fitted to unequal classes, and queries for it."""
    codes = np.tile([0, 0, 0, 1, 1, 2], 5)
    y = np.array(["a", "b", "c"])[codes][:24]
    signals = rng.normal(size=(30, 3, 12))
    signals[np.arange(30), codes] *= 2
    plain = spdiv.covariances(signals)
    with_sum = np.concatenate([signals, -signals.sum(1, keepdims=True)], 1)
    referenced = spdiv.covariances(with_sum)
    hermitian = spdiv.covariances(signals + 1j * rng.normal(size=signals.shape))
    cases = {
        "rdc": (spdiv.RDC(), plain),
        "rdc-published": (spdiv.RDC(0, "neighbor"), referenced),
        "rdc-prototypes": (spdiv.RDC(n_prototypes=2), hermitian),
        "ridge": (spdiv.SteinRidgeClassifier(), plain),
        "ridge-landmarks": (spdiv.SteinRidgeClassifier(n_landmarks=10), referenced),
        "ridge-complex": (spdiv.SteinRidgeClassifier(), hermitian),
        "mean": (spdiv.NearestMeanClassifier("riemann"), plain),
        "neighbors": (spdiv.KNeighborsClassifier(3), plain.astype(np.float32)),
        "kmeans": (spdiv.KMeans(3), referenced),
        "shrinkage": (spdiv.Shrinkage(0.2), plain),
        "rlpp": (spdiv.baselines.RLPP(), plain),
        "log-euclidean": (spdiv.baselines.LogEuclideanSRC(), plain),
        "log-euclidean-complex": (spdiv.baselines.LogEuclideanSRC(), hermitian),
        "tensor-coding": (spdiv.baselines.TensorSparseCoding(), plain),
        "pipeline": (make_pipeline(spdiv.Shrinkage(), spdiv.RDC()), referenced),
        "auto": (spdiv.AutoClassifier(), plain),
        "auto-referenced": (spdiv.AutoClassifier(class_weight="balanced"), referenced),
        "tangent": (spdiv.TangentClassifier(), hermitian),
        "mdm": (spdiv.MDM(), plain),
        "mdm-weighted": (spdiv.MDM("logeuclid", class_weight={"c": 3}), referenced),
        "fgmdm": (spdiv.FgMDM(), plain),
        "fgmdm-updating": (spdiv.FgMDM(tsupdate=True), referenced),
        "csp": (spdiv.CSP(2), referenced),
        "tangent-space": (spdiv.TangentSpace(), referenced),
        "whitening": (spdiv.Whitening("riemann"), plain),
        "whitening-referenced": (make_pipeline(spdiv.Whitening(), spdiv.MDM()), referenced),
        "whitening-reduced": (spdiv.Whitening(dim_red={"n_components": 2}), referenced),
    }
    bands = np.stack([referenced, spdiv.covariances(np.diff(with_sum, axis=2))], axis=1)
    cases |= {
        "auto-bands": (spdiv.AutoClassifier(), bands),
        "tangent-bands": (spdiv.TangentClassifier(), bands),
        "ridge-bands": (spdiv.SteinRidgeClassifier(), bands),
        "tangent-space-bands": (spdiv.TangentSpace(), bands),
    }
    for name, (model, X) in cases.items():
        yield name, model.fit(X[:24], y), X[24:]
    powers = np.log(plain[:24, [0, 1], [0, 1]])
    yield "regressor", spdiv.AutoRegressor().fit(plain[:24], np.cos(2 * powers[:, 0])), plain[24:]
    yield "regressor-bands", spdiv.AutoRegressor().fit(bands[:24], powers), bands[24:]
    yield "regressor-complex", spdiv.AutoRegressor().fit(hermitian[:24], powers), hermitian[24:]
    yield "rdc-singletons", spdiv.RDC().fit(plain[:3], [5, 7, 9]), plain[24:]
    yield "potato", spdiv.Potato().fit(referenced[:24]), referenced[24:]
    yield "potato-streamed", spdiv.Potato().partial_fit(plain[:4]).partial_fit(plain[4]), plain[24:]


def trial_models(rng: np.random.Generator) -> Iterator[tuple[str, Any, Any]]:
    """The same for models of raw trials."""
    y = np.tile([0, 0, 1], 8)
    plain = rng.normal(size=(24, 4, 40))
    plain[y == 1, 0] += 2 * np.hanning(40)
    referenced = plain - plain.mean(axis=1, keepdims=True)
    weak = plain * np.array([1, 1, 1, 1e-3])[:, None]
    bank = spdiv.FilterBank([(2, 8), (10, 20)], 50)
    cases = {
        "covariances": (spdiv.Covariances(), plain),
        "covariances-weak": (spdiv.Covariances("oas"), weak),
        "covariances-referenced": (spdiv.Covariances("lwf"), referenced),
        "blocks": (spdiv.BlockCovariances(2, "oas"), weak),
        "delays": (spdiv.TimeDelayCovariances(2, "lwf"), weak),
        "erp": (spdiv.ERPCovariances(estimator="oas", svd=2), weak),
        "xdawn": (spdiv.Xdawn(2, estimator="oas"), referenced),
        "xdawn-covariances": (spdiv.XdawnCovariances(1, estimator="oas"), weak),
        "filter-bank": (bank, plain),
        "band-covariances": (spdiv.BandCovariances([(2, 8), (10, 20)], 50, "oas"), referenced),
        "imagery": (make_pipeline(clone(bank), spdiv.Covariances(), spdiv.MDM()), referenced),
        "p300": (make_pipeline(spdiv.XdawnCovariances(1), spdiv.AutoClassifier()), plain),
    }
    for name, (model, X) in cases.items():
        yield name, model.fit(X[:21], y[:21]), X[21:]


def raw_models(rng: np.random.Generator) -> Iterator[tuple[str, Any, Any]]:
    """The same for the models that choose among views of raw trials."""
    y = np.tile([0, 0, 1, 2], 7)
    X = rng.normal(size=(28, 3, 96)).cumsum(axis=2) / 4 + rng.normal(size=(28, 3, 96))
    X[y == 1, 0] += 3 * np.hanning(96)
    X[y == 2, 1] *= 2
    X += np.c_[[100, 0, -3]] + np.c_[[0, 0, 40]] * rng.normal(size=(28, 3, 1))
    # One query is far enough out to have its vectors shortened.
    X[-1, 2, 10:20] += 300
    for view in VIEWS:
        trials = X[:, :2] if view in ("bands 64", "delays 16") else X
        model = spdiv.TrialClassifier(view).fit(trials[:24], y[:24])
        yield f"trials-{view.replace(' ', '-')}", model, trials[24:]
    referenced = (X - X.mean(axis=1, keepdims=True)).astype(np.float32)
    ragged = [x[:, : 80 + i % 3 * 8] for i, x in enumerate(X[:24])]
    targets = np.column_stack([X[:, 1].std(axis=1), 1e3 * y])
    mixed = spdiv.TrialClassifier(["power", "bands 3", "delays 2", "spectrogram"])
    cases = {
        "trials": (spdiv.TrialClassifier(), X[:24], y, X[24:]),
        "trials-referenced": (spdiv.TrialClassifier(), referenced[:24], y > 0, referenced[24:]),
        "trials-ragged": (spdiv.TrialClassifier(class_weight="balanced"), ragged, y, X[24:]),
        "trials-one-channel": (spdiv.TrialClassifier(), X[:24, 1:2], y == 2, X[24:, 1:2]),
        "trials-other-length": (mixed, X[:24], y == 2, X[24:, :, :90]),
        "trials-regressor": (spdiv.TrialRegressor(), X[:24], targets[:, 0], X[24:]),
        "trials-regressor-several": (spdiv.TrialRegressor(), X[:24], targets, X[24:]),
    }
    for name, (model, trials, outcomes, queries) in cases.items():
        yield name, model.fit(trials, outcomes[:24]), queries


def pictures(rng: np.random.Generator, blurs: list[tuple[float, float]]) -> Any:
    return np.array([gaussian_filter(rng.integers(0, 256, (32, 48), np.uint8), b) for b in blurs])


def picture_model(rng: np.random.Generator) -> tuple[Any, Any]:
    """An ImageClassifier, and coloured queries that it must shrink."""
    grey = pictures(rng, [(0, 0.6), (0.6, 0)] * 9)
    X = np.tile(grey.reshape(3, 6, 32, 48).transpose(1, 2, 3, 0), (1, 4, 3, 1))
    return spdiv.ImageClassifier().fit(X[:4], [0, 1, 0, 1]), X[4:]


def command(*words: object) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if main([str(word) for word in words]):
            sys.exit(f"spdiv {words[0]} failed")
    return printed.getvalue()


def record(folder: Path, scratch: Path) -> None:
    rng = np.random.default_rng(0)
    blurs = {"across": (0, 0.6), "down": (0.6, 0), "both": (0.5, 0.5)}
    for count, (label, blur) in enumerate(blurs.items(), 2):
        (scratch / "train" / label).mkdir(parents=True)
        for index, pixels in enumerate(pictures(rng, [blur] * count)):
            Image.fromarray(pixels).save(scratch / "train" / label / f"{index}.png")
    images = pictures(rng, list(blurs.values()))
    paths = [scratch / f"{index}.png" for index in range(len(images))]
    for path, pixels in zip(paths, images, strict=True):
        Image.fromarray(pixels).save(path)

    outputs = {}
    regions = spdiv.RegionCovariance(size=24, tile=12)
    cases = [*matrix_models(rng), *trial_models(rng), *raw_models(rng)]
    cases.append(("regions", regions, images))
    cases.append(("pictures", *picture_model(rng)))
    for name, model, _ in cases:
        spdiv.save(model, folder / f"{name}.npz")
    for name, options in COMMANDS.items():
        file = folder / f"{name}.npz"
        command("fit", scratch / "train", "-o", file, *options)
        rows = json.loads(command("predict", file, *paths, "--json"))
        outputs[f"{name}/label"] = np.array([row["label"] for row in rows])
        outputs[f"{name}/probability"] = np.array([row["probability"] for row in rows])
        cases.append((name, spdiv.load(file), images))
    for name, model, queries in cases:
        outputs[f"{name}/queries"] = queries
        for method in METHODS:
            if hasattr(model, method):
                outputs[f"{name}/{method}"] = getattr(model, method)(queries)
        for attribute in ATTRIBUTES:
            value = getattr(model, attribute, None)
            if isinstance(value, dict):
                outputs |= {f"{name}/{attribute}/{key}": item for key, item in value.items()}
            elif value is not None:
                outputs[f"{name}/{attribute}"] = value
    np.savez_compressed(folder / "outputs.npz", **outputs)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary:
        record(Path(sys.argv[1]), Path(temporary))
