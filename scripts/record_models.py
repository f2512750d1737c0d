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
from sklearn.pipeline import make_pipeline

import spdiv
from spdiv.cli import main

METHODS = ("predict", "predict_proba", "decision_function", "transform", "sparse_code")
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
    plain[-1] *= 1e6
    referenced = spdiv.covariances(np.concatenate([signals, -signals.sum(1, keepdims=True)], 1))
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
    }
    for name, (model, X) in cases.items():
        yield name, model.fit(X[:24], y), X[24:]
    yield "rdc-singletons", spdiv.RDC().fit(plain[:3], [5, 7, 9]), plain[24:]


def pictures(rng: np.random.Generator, blurs: list[tuple[float, float]]) -> Any:
    return np.array([gaussian_filter(rng.integers(0, 256, (32, 48), np.uint8), b) for b in blurs])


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
    cases = [*matrix_models(rng), ("regions", spdiv.RegionCovariance(size=24, tile=12), images)]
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
    np.savez_compressed(folder / "outputs.npz", **outputs)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary:
        record(Path(sys.argv[1]), Path(temporary))
