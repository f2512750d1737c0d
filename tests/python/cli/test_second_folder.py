"""``spdiv evaluate FOLDER --test OTHER``."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import spdiv
from pictures import BLURS, make_folder, texture, write
from spdiv.cli import main

QUICK = ("--classifier", "mean")


@pytest.fixture
def other(tmp_path):
    """Two pictures of each class, of which one of "down" is really "fine"."""
    for index, name in enumerate([*BLURS, *BLURS]):
        pixels = texture("fine" if index == 1 else name, (32, 48), 100 + index)
        write(tmp_path / "other" / name / f"{index}.png", pixels)
    return tmp_path / "other"


@pytest.mark.parametrize("tile", ["none", 16])
def test_it_scores_what_fit_and_predict_give(run, folder, other, tmp_path, tile):
    report = run("evaluate", folder, "--test", tmp_path / "oth*", "--tile", tile, "--json")
    run("fit", folder, "--tile", tile, "-o", tmp_path / "m.npz")
    rows = run("predict", tmp_path / "m.npz", other, "--json")
    truth = np.array([Path(row["path"]).parent.name for row in rows])
    assert report["picture_accuracy"] == np.mean(truth == [row["label"] for row in rows]) == 5 / 6
    model = spdiv.load(tmp_path / "m.npz")
    tiles, owners = [row["path"] for row in rows], slice(None)
    assert [row["path"] for row in report["wrong"]] == [str(other / "down" / "1.png")]
    if tile != "none":
        (tiles, owners), model = model[0].transform_tiles(tiles), model[-1]
    expected = confusion_matrix(truth[owners], model.predict(tiles))
    assert report["confusion"] == expected.tolist()
    assert report["accuracy"] == report["cmc"][0] == expected.trace() / len(tiles)
    assert (report["pictures"], report["folds"], report["copies"]) == (15, None, [])


def test_classes_that_either_folder_lacks(run, folder, other, tmp_path):
    (other / "across").rename(other / "brick")
    command = ("evaluate", folder, "--test", other, *QUICK)
    report = run(*command, "--json", "--plot", tmp_path / "plot.svg")
    assert report["classes"] == ["across", "brick", "down", "fine"]
    assert report["confusion"] == [[0, 0, 0, 0], [2, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 2]]
    assert [row["accuracy"] for row in report["per_class"]] == [None, 0, 0.5, 1]
    assert (report["accuracy"], report["balanced_accuracy"]) == (0.5, 0.5)
    assert report["cmc"][::2] == pytest.approx([3 / 6, 4 / 6])
    assert "brick" in (tmp_path / "plot.svg").read_text("utf-8")
    text = " ".join(run(*command).split())
    assert all(part in text for part in ("across 0 -", "all 6 50.0%", "all wrong: brick"))


def test_one_picture_is_enough(run, folder, tmp_path):
    write(tmp_path / "flat" / "down.png", texture("down", (32, 32), 100))
    report = run("evaluate", folder, "--test", tmp_path / "flat", "--tile", 16, "--json", *QUICK)
    assert [row["picture_accuracy"] for row in report["per_class"]] == [None, 1, None]


@pytest.mark.parametrize("tile", ["none", "16"])
def test_copies_of_training_pictures_are_left_out(run, folder, other, capsys, tile):
    command = ["evaluate", str(folder), "--test", str(other), "--tile", tile, "--json", *QUICK]
    expected = run(*command)
    copies = [other / "across" / "00.bmp", other / "down" / "renamed.png"]
    write(copies[0], spdiv.read_image(folder / "across" / "3.png"))
    shutil.copy(folder / "down" / "0.png", copies[1])
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert json.loads(out) == expected | {"copies": list(map(str, copies))}
    assert f"left out: 2 of 8, such as {copies[0]}" in err


def test_refusals(fail, folder, other):
    evaluate = ("evaluate", folder, *QUICK, "--test")
    assert "two separate folders" in fail(*evaluate, folder)
    assert "two separate folders" in fail(*evaluate, make_folder(folder / "test", 1, (40, 40)))
    assert "none of the classes" in fail(*evaluate, other / "fine")
    assert "cross-validation" in fail(*evaluate, other, "--seed", 0)
    assert "inputs" in fail(*evaluate, other, "--plot", other / "fine" / "2.png")
    assert "next run" in fail(*evaluate, other, "--plot", other / "fine" / "plot.png")
    (other / "fine" / "2.png").write_text("damaged")
    assert str(other / "fine" / "2.png") in fail(*evaluate, other)
