"""The calls and commands on pictures and files, beside Pillow, NumPy, pyRiemann and joblib."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from PIL import Image
from pyriemann.classification import TSClassifier
from scipy.ndimage import gaussian_filter
from sklearn.model_selection import cross_val_predict

import spdiv
from spdiv.cli import main
from tasks import Array

from . import peers
from .timing import Job


def _command(*words: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        assert main([str(word) for word in words]) == 0


def _pillow(path: Path) -> Array:
    return np.asarray(Image.open(path))


def _tiles(paths: list[Path]) -> tuple[Array, Array]:
    """The descriptors of the pictures' 32 x 32 tiles, and the name of each one's folder."""
    tiles = [peers.texture_tiles(_pillow(path) / 255, 32) for path in paths]
    return np.concatenate(tiles), np.repeat([path.parent.name for path in paths], len(tiles[0]))


def _commands(folder: Path) -> Iterator[Job]:
    rng, paths, model = np.random.default_rng(0), [], folder / "model.npz"
    for index in range(18):
        paths.append(folder / "pictures" / f"class{index % 3}" / f"{index}.png")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        noise = rng.integers(0, 256, (160, 160), np.uint8)
        Image.fromarray(gaussian_filter(noise, 0.6 + 0.1 * (index % 3))).save(paths[-1])
    options = "--features", "texture", "--tile", 32
    size, peer = "the tiles of 18 pictures of 160 x 160", "Pillow, NumPy and `TSClassifier`"
    theirs = TSClassifier().fit(*_tiles(paths))
    ours = partial(_command, "fit", folder / "pictures", *options, "-o", model)
    ours()
    yield "spdiv fit", size, ours, peer, lambda: theirs.fit(*_tiles(paths))
    ours = partial(_command, "predict", model, folder / "pictures")
    yield "spdiv predict", size, ours, peer, lambda: theirs.predict_proba(_tiles(paths)[0])
    ours = partial(_command, "evaluate", folder / "pictures", *options)
    yield "spdiv evaluate", size, ours, peer, lambda: cross_val_predict(theirs, *_tiles(paths))

    def windows() -> Array:
        image = _pillow(paths[0]) / 255
        parts = [image[y : y + 128, x : x + 128] for y in range(0, 32, 4) for x in range(0, 32, 4)]
        tiles = np.concatenate([peers.texture_tiles(part, 32) for part in parts])
        return theirs.predict_proba(tiles)

    ours = partial(_command, "segment", model, paths[0], "-o", folder / "map.png", "--window", 32)
    yield "spdiv segment", "160 x 160", ours, peer, windows

    fitted, dump = spdiv.load(model), folder / "model.joblib"
    calls = partial(spdiv.save, fitted, model), partial(joblib.dump, fitted, dump)
    yield "save", "that model", calls[0], "joblib", calls[1]
    calls[1]()
    yield "load", "that model", partial(spdiv.load, model), "joblib", partial(joblib.load, dump)


def _classifier(paths: list[Path], size: str) -> Iterator[Job]:
    """The peer has one descriptor of 17 features a picture, and is far less accurate."""
    y, peer = [path.parent.name for path in paths], "Pillow, NumPy and `TSClassifier`"

    def described() -> Array:
        images = (Image.open(path).convert("RGB").resize((112, 112)) for path in paths)
        return np.array([peers.person(np.asarray(x) / 255) + 1e-9 * np.eye(17) for x in images])

    ours, theirs = spdiv.ImageClassifier().fit(paths, y), TSClassifier().fit(described(), y)
    fits = partial(ours.fit, paths, y), lambda: theirs.fit(described(), y)
    answers = partial(ours.predict, paths), lambda: theirs.predict(described())
    yield "ImageClassifier.fit", size, fits[0], peer, fits[1]
    yield "ImageClassifier.predict", size, answers[0], peer, answers[1]
    for form, labels in {"": None, ", with labels": y}.items():
        call = partial(ours.adapt, paths, labels)
        yield f"ImageClassifier.adapt{form}", size, call, f"{peer}, fitted again", fits[1]
    folder, model = paths[0].parents[1], paths[0].parents[2] / "whole.npz"
    _command("fit", folder, "-o", model)
    yield "spdiv fit", size, partial(_command, "fit", folder, "-o", model), peer, fits[1]
    yield "spdiv predict", size, partial(_command, "predict", model, folder), peer, answers[1]
    command = partial(_command, "evaluate", folder)
    yield "spdiv evaluate", size, command, peer, lambda: cross_val_predict(theirs, described(), y)


def photographs(folder: Path, count: int, side: int) -> list[Path]:
    rng, paths = np.random.default_rng(0), []
    for index in range(count):
        paths.append(folder / f"class{index % 3}" / f"{index}.jpg")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        noise, blur = rng.integers(0, 256, (side, side, 3), np.uint8), 1 + index % 3
        Image.fromarray(gaussian_filter(noise, (blur, 1, 0))).save(paths[-1])
    return paths


def jobs() -> Iterator[Job]:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        for side in (48, 960):
            pixels, size = rng.integers(0, 256, (side, side, 3), np.uint8), f"{side} x {side}"
            for suffix in ("png", "jpg", "tif"):
                path = Path(name, f"picture.{suffix}")
                Image.fromarray(gaussian_filter(pixels, 1)).save(path)
                ours = partial(spdiv.read_image, path)
                yield f"read_image, {suffix}", size, ours, "Pillow", partial(_pillow, path)
            colour, grey = pixels / 255, pixels[..., 0] / 255
            ours = partial(spdiv.describe, grey, tile=16)
            yield "describe, texture", size, ours, "NumPy", partial(peers.texture_tiles, grey, 16)
            ours = partial(spdiv.describe, colour, "person")
            yield "describe, person", size, ours, "NumPy", partial(peers.person, colour)
            grey, size = grey[:150, :150], "{0} x {0}".format(min(side, 150))
            ours = partial(spdiv.describe, grey, "face")
            yield "describe, face", size, ours, "NumPy", partial(peers.face, grey)
        yield from _commands(Path(name))
        for count, side in (15, 48), (300, 200), (2100, 64), (15, 1500):
            paths = photographs(Path(name, str(side)), count, side)
            yield from _classifier(paths, f"{count} pictures of {side} x {side}")
