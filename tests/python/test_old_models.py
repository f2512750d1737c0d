"""Files that released versions wrote give the outputs that they gave.

scripts/record_models.py made each folder of `models`, with the release itself. Version 2's
probabilities were recorded without its fall-back to the class proportions, which no model keeps.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.pipeline import Pipeline

import spdiv
from spdiv.cli import main

FILES = sorted((Path(__file__).parent / "models").glob("*/*.npz"))
MODELS = [file for file in FILES if file.stem != "outputs"]


def recorded(file):
    with np.load(file.with_name("outputs.npz")) as outputs:
        keys = [key for key in outputs if key.startswith(f"{file.stem}/")]
        return {key.partition("/")[2]: outputs[key] for key in keys}


def name(file):
    return f"{file.parent.name}/{file.stem}"


@pytest.mark.filterwarnings("ignore:.*far from the training set")
@pytest.mark.parametrize("file", MODELS, ids=name)
@pytest.mark.parametrize("resaved", [False, True])
def test_outputs_are_as_recorded(file, resaved, tmp_path):
    model, outputs = spdiv.load(file), recorded(file)
    if resaved:
        spdiv.save(model, tmp_path / "model.npz")
        model = spdiv.load(tmp_path / "model.npz")
    queries = outputs.pop("queries")
    if name(file).startswith("version1/command-tiled"):
        # Version 1 voted only in the command. As a plain pipeline it gives its other outputs.
        assert_array_equal(model.predict(queries), outputs["label"])
        assert_allclose(model.predict_proba(queries).max(1), outputs["probability"], rtol=1e-9)
        model = Pipeline(model.steps)
    for method in outputs.keys() - {"label", "probability"}:
        attribute, _, key = method.partition("/")
        found = getattr(model, attribute)[key] if key else getattr(model, method)
        found = found(queries) if callable(found) else found
        if method == "predict" and outputs[method].dtype.kind != "f":
            assert_array_equal(found, outputs[method])
        else:
            # Tensor coding stops at a duality gap; the rest differ by the CPU's rounding.
            # A chart magnifies that in a null direction, where the release itself differs by 8e-9
            # between CPUs.
            tolerance = {"tensor-coding": 1e-4, "trials-referenced": 1e-7}.get(file.stem, 1e-9)
            assert_allclose(found, outputs[method], tolerance, tolerance, err_msg=method)


@pytest.mark.parametrize("file", [f for f in MODELS if f.stem.startswith("command")], ids=name)
def test_the_command_predicts_as_recorded(file, tmp_path, capsys):
    outputs = recorded(file)
    for index, pixels in enumerate(outputs["queries"]):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    assert main(["predict", str(file), str(tmp_path), "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [row["label"] for row in rows] == outputs["label"].tolist()
    assert_allclose([row["probability"] for row in rows], outputs["probability"], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:.*far from the training set")
@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_every_tile_votes_in_a_model_of_version_1_whichever_version_saved_it(version, tmp_path):
    file, path = Path(__file__).parent / "models/version1/command-tiled.npz", tmp_path / "model.npz"
    model, pictures = spdiv.load(file), recorded(file)["queries"]
    if version > 1:
        spdiv.save(model, path)
        with np.load(path) as saved:
            arrays = dict(saved)
        manifest = json.loads(arrays["manifest"].tobytes()) | {"version": version}
        if version < 4:
            manifest["model"]["class"] = "TilePipeline"
        if version == 3:
            manifest["model"]["steps"][0][1]["state"]["copies_vote_"] = True
        np.savez(path, **arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), "u1")})
        model = spdiv.load(path)
    scene = np.pad(pictures[0], ((0, 0), (0, 200)))

    def plain_mean():
        return model[1:].predict_proba(model[0].transform_tiles([scene])[0]).mean(axis=0)

    assert_allclose(model.predict_proba([scene])[0], plain_mean())
    model.fit(pictures, np.arange(len(pictures)) % 2)
    assert_allclose(
        model.predict_proba([scene]), spdiv.TilePipeline(model.steps).predict_proba([scene])
    )
    assert not np.allclose(model.predict_proba([scene])[0], plain_mean())
