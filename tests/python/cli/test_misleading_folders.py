"""Copies, a stray colour picture, a data set's parts, and pictures unlike the training set."""

import json
import shutil

import numpy as np
import pytest

import spdiv
from pictures import BLURS, make_folder, on_backdrop, texture, write
from spdiv.cli import main, predict

QUICK = ("--classifier", "knn", "--json")


@pytest.fixture
def warned(capsys):
    def warned(*args):
        assert main([str(arg) for arg in args]) == 0
        out, err = capsys.readouterr()
        (line,) = err.splitlines()
        assert line.startswith("spdiv: warning: ")
        return json.loads(out), line

    return warned


@pytest.mark.parametrize("tile", ["none", 16])
@pytest.mark.parametrize("name", ["{}b.bmp", "backup/{}.png"])
@pytest.mark.parametrize("count", [3, 24])
def test_copies_are_held_out_together(run, tmp_path, tile, name, count):
    # The labels mean nothing, so a leak would score 100%. Of 3 pictures, one is a class by itself.
    pictures = [texture("fine", (32, 48), index) for index in range(count)]
    for index, pixels in enumerate(pictures):
        write(tmp_path / "ab"[index % 2] / f"{index}.png", pixels)
    command = "evaluate", tmp_path, "--tile", tile, "--classifier", "knn"
    once = run(*command, "--json")
    copies = [
        str(write(tmp_path / "ab"[index % 2] / name.format(index), pixels))
        for index, pixels in enumerate(pictures)
    ]
    twice = run(*command, "--json")
    assert twice["confusion"] == (2 * np.array(once["confusion"])).tolist()
    assert [r["held_out"] for r in twice["per_class"]] == [r["held_out"] for r in once["per_class"]]
    assert (once["copies"], twice["copies"]) == ([], sorted(copies))
    assert f"Copies were held out with their originals: {count}," in run(*command)


def test_one_red_mark_chooses_no_features(run, tmp_path):
    marked = np.dstack([texture("fine", (32, 32), 99)] * 3)
    marked[:3, :3] = 255, 0, 0
    path, reports = write(make_folder(tmp_path, 12) / "across" / "x.png", marked), []
    for name in ("!", "0a", "1a", "5a"):
        path = path.rename(path.with_stem(name))
        reports.append(run("evaluate", tmp_path, *QUICK))
        for row in reports[-1]["wrong"]:
            row["path"] = row["path"].replace(str(path), "marked")
    assert reports == reports[:1] * 4
    assert reports[0]["features"] == "texture"
    write(tmp_path / "marked" / "0.png", marked)
    assert run("evaluate", tmp_path, *QUICK)["features"] == "person"


@pytest.mark.parametrize("parts", [("train", "test"), ("Training", "val2017"), ("a_train", "dev")])
def test_the_parts_of_a_data_set(warned, tmp_path, parts):
    train, test = (make_folder(tmp_path / part, 2, (32, 32 + len(part))) for part in parts)
    for command in (["evaluate"], ["fit", "-o", tmp_path / "m.npz"]):
        line = warned(*command, tmp_path, *QUICK)[1]
        assert f"train on {train}, and evaluate with --test {test}" in line


def test_a_train_may_be_a_class(run, tmp_path):
    folder = make_folder(tmp_path, names=["train", "valley", "protest"])
    assert run("evaluate", folder, *QUICK)["accuracy"] == 1


def test_far_pictures_are_named(warned, model, folder, tmp_path, monkeypatch):
    paths = [write(tmp_path / "new" / n / "0.png", texture(n, (32, 32), 9)) for n in BLURS]
    stray = write(tmp_path / "new" / "fine" / "stray.png", texture((9, 9), (32, 32), 0))
    monkeypatch.setattr(predict, "_BATCH", 2)
    rows, line = warned("predict", model, *paths, stray, "--json")
    assert [row["novelty"] > 1 for row in rows] == [False, False, False, True]
    assert line.endswith(f"1 of 4, such as {stray}")
    alone, line = warned("predict", model, stray, "--json")
    assert alone[0]["novelty"] == rows[-1]["novelty"]
    assert line.endswith(f"1 of 1, such as {stray}")
    line = warned("evaluate", folder, "--test", tmp_path / "new", "--json")[1]
    assert line.endswith(f"1 of 4, such as {stray}")


def test_a_new_backdrop(run, warned, tmp_path):
    for index, backdrop in enumerate(["plain"] * 8 + ["noisy"] * 4):
        last = tmp_path / backdrop / str(index % 4) / f"{index}.png"
        write(last, on_backdrop(index % 4, index, backdrop))
    train, new, model = tmp_path / "plain", tmp_path / "noisy", tmp_path / "m.npz"
    run("fit", train, "--tile", 32, "-o", model)
    assert "4 of 4" in warned("predict", model, new, "--json")[1]
    assert "4 of 4" in warned("evaluate", train, "--tile", 32, "--test", new, "--json")[1]
    assert "windows" in warned("segment", model, last, "-o", tmp_path / "map.png", "--json")[1]


def test_a_model_without_novelty(run, model, folder):
    run("fit", folder, "--classifier", "auto", "-o", model)
    pipeline = spdiv.load(model)
    for name in ("cover_", "reach_", "class_prior_"):
        delattr(pipeline[-1], name)
    spdiv.save(pipeline, model)
    assert {row["novelty"] for row in run("predict", model, folder, "--json")} == {None}
    assert run("predict", model, folder).endswith(",\n")


def test_a_default_model_holds_copies_out_together(run, tmp_path):
    # The labels mean nothing, so a leak would score 100%.
    for index, name in np.ndindex(24, 2):
        write(tmp_path / "ab"[index % 2] / f"{index} {name}.png", texture("fine", (32, 32), index))
    report = run("evaluate", tmp_path, "--json")
    assert (report["classifier"], len(report["copies"])) == ("image", 24)
    assert report["accuracy"] < 0.8


def test_a_copied_folder_of_tissue(run, data, tmp_path):
    folder = shutil.copytree(
        data / "pictures" / "crc", tmp_path / "crc", copy_function=shutil.copyfile
    )
    once = run("evaluate", folder, *QUICK)
    for path in list(folder.glob("*/*")):
        shutil.copy(path, path.with_stem(f"copy of {path.stem}"))
    twice = run("evaluate", folder, *QUICK)
    assert (twice["accuracy"], len(twice["copies"])) == (once["accuracy"], 300)
