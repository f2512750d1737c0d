import csv
import io
import os
import shutil
import sys
import unicodedata

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import maximum_filter, minimum_filter
from sklearn.pipeline import make_pipeline

import spdiv
from pictures import BLURS, make_folder, on_backdrop, texture, write
from spdiv.cli import main

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX names, pipes or signals")


@pytest.mark.parametrize("command", ["demo", "evaluate", "fit", "predict", "segment"])
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "--json" in capsys.readouterr().out


def test_demo(run, tmp_path):
    report = run("demo", "--json", "--plot", tmp_path / "demo.png")
    assert min(result["accuracy"] for result in report["classifiers"].values()) > 0.9
    assert report["mosaic_accuracy"] > 0.85
    assert spdiv.read_image(tmp_path / "demo.png").std() > 0
    text = run("demo")
    for part in (f"{report['accuracy']:.1%}", "divergences per second", report["simd"]):
        assert part in text


class TestEvaluate:
    @pytest.mark.parametrize("classifier", ["auto", "ridge", "rdc", "paper", "mean", "knn"])
    def test_classifiers(self, run, folder, classifier):
        report = run("evaluate", folder, "--classifier", classifier, "--json")
        assert report["confusion"] == (5 * np.eye(3)).tolist()
        assert report["cmc"] == [1, 1, 1]

    def test_a_mislabelled_picture_is_counted(self, run, folder):
        write(folder / "down" / "stray.png", texture("fine", (32, 32), 99))
        report = run("evaluate", folder, "--classifier", "mean", "--json")
        assert report["confusion"] == [[5, 0, 0], [0, 5, 1], [0, 0, 5]]
        assert report["accuracy"] == 15 / 16
        assert report["balanced_accuracy"] == pytest.approx((2 + 5 / 6) / 3)
        assert "down 6 83.3%" in " ".join(run("evaluate", folder, "--classifier", "mean").split())

    @pytest.mark.parametrize("tile", ["auto", 16])
    def test_mistakes_are_named_and_drawn(self, run, folder, tmp_path, tile):
        stray = write(folder / "down" / "$stray$.png", texture("across", (32, 32), 99))
        (row,) = run("evaluate", folder, "--tile", tile, "--json")["wrong"]
        assert (row["path"], row["class"], row["label"]) == (str(stray), "down", "across")
        text = run("evaluate", folder, "--tile", tile, "--plot", tmp_path / "plot.svg")
        assert f"{stray} is taken for across ({row['probability']:.0%})" in text
        assert stray.name in (tmp_path / "plot.svg").read_text("utf-8")

    @pytest.mark.usefixtures("symlinks")
    def test_clutter_and_names_change_nothing(self, run, tmp_path):
        # Classes that cannot be told apart, so that other folds would give other figures.
        clean, messy = tmp_path / "clean", tmp_path / "messy"
        names = ["z.PNG", "é 1.png", "deeper/x.TIF", "b.bmp", "a.b.Pgm", "10.gif"]
        for code, label in enumerate(["café", "thé vert"]):
            for index, name in enumerate(names):
                pixels = texture("fine", (16, 16), [code, index])
                write(clean / label / f"{index}.png", pixels)
                write(messy / unicodedata.normalize("NFD", label) / name, pixels)
        for place in [messy, *messy.iterdir()]:
            for name in (".DS_Store", "._x.jpg", "Thumbs.db", "README", "notes.pdf"):
                (place / name).write_text("no picture")
            for name in (".ipynb_checkpoints/a.png", "__MACOSX/a.png"):
                write(place / name, pixels)
            (place / "empty.png").mkdir()
            (place / "loop").symlink_to(messy)
        write(messy / "overview.png", pixels)
        reports = [run("evaluate", place, "--json") for place in (messy, clean)]
        for row in reports[0]["wrong"] + reports[1]["wrong"]:
            row["path"] = spdiv.read_image(row["path"]).tobytes()
        assert reports[0] == reports[1]

    def test_tiles_of_a_picture_do_not_leak(self, run, tmp_path):
        # Each picture repeats its own tile and the labels mean nothing: a leak would score 100%.
        for index in range(24):
            tile = np.pad(texture("fine", (12, 12), index), 2)
            write(tmp_path / "ab"[index % 2] / f"{index}.png", np.tile(tile, (3, 3)))
        report = run("evaluate", tmp_path, "--tile", 16, "--classifier", "knn", "--json")
        assert report["samples"] == 24 * 9
        assert report["accuracy"] < 0.8

    def test_sub_folders_are_held_out_whole(self, run, tmp_path):
        # The views of an object are alike, and the labels mean nothing: a leak would score 100%.
        for index, view in np.ndindex(16, 3):
            pixels = texture("fine", (24, 24), index)
            pixels[0, view] //= 2
            write(tmp_path / "ab"[index % 2] / f"object {index}" / f"{view}.png", pixels)
        report = run("evaluate", tmp_path, "--classifier", "knn", "--json")
        assert report["accuracy"] < 0.8
        assert [row["held_out"] for row in report["per_class"]] == ["sub-folders"] * 2
        assert "Sub-folders were held out whole" in run("evaluate", tmp_path)

    def test_a_fold_that_is_unlike_the_rest_ends_nothing(self, run, folder):
        write(folder / "down" / "floats.tif", texture("down", (32, 32), 9).astype(np.float32))
        report = run("evaluate", folder, "--folds", 16, "--classifier", "knn", "--json")
        assert report["accuracy"] >= 15 / 16

    def test_class_of_one_small_picture(self, run, folder):
        write(folder / "flat" / "only.png", np.zeros((32, 32), np.uint8))
        report = run("evaluate", folder, "--json")
        assert [row["accuracy"] for row in report["per_class"]] == [1, 1, 1, None]
        assert "cannot be tested" in run("evaluate", folder)

    def test_names_stay_text_in_plots(self, run, tmp_path):
        names = ["=1+1", "a$b$", "$_^$"]
        run("evaluate", make_folder(tmp_path / "f", names=names), "--plot", tmp_path / "plot.svg")
        drawing = (tmp_path / "plot.svg").read_text("utf-8")
        assert all(name in drawing for name in names)
        assert "Oblique" not in drawing


class TestDefaults:
    @pytest.mark.parametrize("pattern", ["{}.png", "{}/only.png"])
    def test_one_large_picture_a_class(self, run, tmp_path, pattern):
        for seed, name in enumerate(BLURS):
            write(tmp_path / pattern.format(name), texture(name, (130, 140 + 40 * seed), seed))
        report = run("evaluate", tmp_path, "--json")
        assert (report["classes"], report["tile"]) == (list(BLURS), [32, 32])
        assert [row["tested"] for row in report["per_class"]] == [16, 20, 24]
        assert report["accuracy"] == 1

    @pytest.mark.parametrize("backdrop", ["noisy", "plain"])
    def test_a_small_object_on_a_backdrop_is_taken_whole(self, run, tmp_path, backdrop):
        for index, code in enumerate([0] * 5 + [0, 1, 2, 3] * 8):
            part = "train" if index < 17 else "new"
            write(
                tmp_path / part / str(code) / f"{index}.png", on_backdrop(code, index, backdrop, 32)
            )
        options = "--classifier", "auto", "--json"
        assert run("fit", tmp_path / "train", "-o", tmp_path / "m.npz", *options)["tile"] is None
        rows = run("predict", tmp_path / "m.npz", tmp_path / "new", "--json")
        assert [row["label"] for row in rows] == sorted("0123" * 5)
        report = run("evaluate", tmp_path / "train", *options)
        assert (report["tile"], report["accuracy"]) == (None, 1)

    def test_a_few_large_textures(self, run, tmp_path):
        report = run("evaluate", make_folder(tmp_path, 3, (128, 128)), "--json")
        assert (report["classifier"], report["picture_accuracy"]) == ("image", 1)
        report = run("evaluate", tmp_path, "--tile", 32, "--json")
        assert (report["features"], report["picture_accuracy"]) == ("grey-octaves", 1)

    def test_colour_is_used_and_size_is_not(self, run, tmp_path):
        for index in range(12):
            channels = [texture("fine", (20 + 4 * index, 30), [index, c]) for c in range(3)]
            channels[2 * (index % 2)] //= 4
            write(tmp_path / "ab"[index % 2] / f"{index}.png", np.dstack(channels))
        assert run("evaluate", tmp_path, "--json")["accuracy"] == 1
        report = run("evaluate", tmp_path, "--classifier", "auto", "--json")
        assert (report["features"], report["size"], report["accuracy"]) == ("person", [42, 30], 1)

    def test_options_win(self, run, folder, tmp_path):
        options = [
            "--features",
            "face",
            "--size",
            "24x20",
            "--tile",
            "12,20",
            "--classifier",
            "knn",
        ]
        run("fit", folder, "-o", tmp_path / "m.npz", "--threads", 1, *options)
        first, last = spdiv.load(tmp_path / "m.npz")
        assert (first.features, first.size, first.tile) == ("face", (24, 20), (12, 20))
        assert isinstance(last, spdiv.KNeighborsClassifier)
        assert last.n_threads is None


class TestPredict:
    def test_agrees_with_the_loaded_pipeline(self, run, model, tmp_path):
        paths = [write(tmp_path / f"{name}.png", texture(name, (50, 41), 7)) for name in BLURS]
        pipeline = spdiv.load(model)
        assert isinstance(pipeline, spdiv.ImageClassifier)
        novelty = pipeline.novelty(paths)
        expected = zip(paths, BLURS, pipeline.predict_proba(paths).max(1), novelty, strict=True)
        rows = ["{},{},{:.4f},{:.4f}".format(*row) for row in expected]
        header = "path,label,probability,novelty"
        assert run("predict", model, *paths).splitlines() == [header, *rows]

    def test_other_units_are_refused(self, model, tmp_path, fail):
        path = write(tmp_path / "floats.tif", texture("fine", (32, 32), 7).astype(np.float32))
        assert "other units" in fail("predict", model, path)
        assert "other units" in fail("segment", model, path, "-o", tmp_path / "map.png")

    def test_a_pipeline_made_in_python(self, run, folder, tmp_path):
        paths, y = sorted(folder.glob("*/*.png")), np.repeat([7, 3, 5], 5)
        steps = spdiv.RegionCovariance(), "passthrough", spdiv.Shrinkage(), spdiv.RDC()
        spdiv.save(make_pipeline(*steps).fit(paths, y), tmp_path / "m.npz")
        rows = run("predict", tmp_path / "m.npz", *paths, "--json")
        assert [row["label"] for row in rows] == y.tolist()
        report = run("segment", tmp_path / "m.npz", paths[0], "-o", tmp_path / "map.png", "--json")
        assert [(e["class"], e["share"]) for e in report["legend"]] == [(3, 0), (5, 0), (7, 1)]

    @pytest.mark.parametrize("made_by", ["command", "make_pipeline"])
    def test_a_tiled_model_has_one_answer(self, run, folder, tmp_path, made_by):
        paths, y = sorted(folder.glob("*/*.png")), np.repeat(list(BLURS), 5)
        if made_by == "command":
            run("fit", folder, "--tile", 16, "-o", tmp_path / "m.npz")
        else:
            model = make_pipeline(spdiv.RegionCovariance(tile=16), spdiv.RDC()).fit(paths, y)
            spdiv.save(model, tmp_path / "m.npz")
        model, rows = (
            spdiv.load(tmp_path / "m.npz"),
            run("predict", tmp_path / "m.npz", folder, "--json"),
        )
        assert [row["label"] for row in rows] == model.predict(paths).tolist() == y.tolist()
        assert [row["probability"] for row in rows] == model.predict_proba(paths).max(1).tolist()

    def test_one_face_a_person(self, run, data, tmp_path):
        for person in range(1, 11):
            write(
                tmp_path / f"s{person}.png",
                spdiv.read_image(next((data / "orl" / f"s{person}").glob("1.*"))),
            )
        paths = sorted(tmp_path.iterdir())
        assert run("fit", tmp_path, "-o", tmp_path / "m.npz", "--json")["tile"] == [16, 16]
        assert spdiv.load(tmp_path / "m.npz").predict(paths).tolist() == [p.stem for p in paths]

    @pytest.mark.parametrize(
        ("name", "cell"),
        [
            ("=1+1", "'=1+1"),
            ("@A1", "'@A1"),
            (" +cmd", "' +cmd"),
            ("-1", "-1"),
            ("a$b$, c", "a$b$, c"),
            pytest.param('"\x1b[2J\n', r'"\x1b[2J\n', marks=posix_only),
        ],
    )
    def test_names_stay_text(self, run, tmp_path, monkeypatch, name, cell):
        monkeypatch.chdir(make_folder(tmp_path, names=[name, "other"]))
        run("fit", ".", "-o", "m.npz")
        shutil.copy(f"{name}/0.png", "=2.png")
        assert list(csv.reader(io.StringIO(run("predict", "m.npz", "=2.png"))))[1][:2] == [
            "'=2.png",
            cell,
        ]
        assert run("predict", "m.npz", "=2.png", "--json")[0]["label"] == name


class TestSegment:
    @pytest.fixture
    def mosaic(self, tmp_path):
        truth = np.ones((131, 190), np.uint8)
        truth[:, 90:], truth[70:, 90:] = 2, 3
        pixels = np.choose(truth - 1, [texture(name, truth.shape, 5) for name in BLURS])
        return write(tmp_path / "mosaic.png", pixels), write(tmp_path / "truth.png", truth), truth

    def test_map(self, run, model, mosaic, tmp_path):
        image, labels, truth = mosaic
        out = tmp_path / "map.png"
        report = run("segment", model, image, "-o", out, "--truth", labels, "--json")
        with Image.open(out) as written:
            numbers = np.array(written)
        assert report["error"] == np.mean(numbers != truth)
        clear_of_borders = minimum_filter(truth, 65) == maximum_filter(truth, 65)
        assert np.array_equal(numbers[clear_of_borders], truth[clear_of_borders])
        shown = spdiv.read_image(out)
        for entry, name in zip(report["legend"], BLURS, strict=True):
            assert (entry["class"], entry["share"]) == (name, np.mean(numbers == entry["number"]))
            assert "#" + shown[numbers == entry["number"]][0].tobytes().hex() == entry["colour"]
        again = run("segment", model, image, "-o", tmp_path / "again.png", "--truth", out)
        assert "error 0.0%" in again
        write(labels, np.array([0, 2, 0, 1], np.uint8)[truth])
        options = ["--truth", labels, "--truth-classes", "3,1", "--json"]
        report = run("segment", model, image, "-o", out, *options)
        assert report["error"] == np.mean((numbers != truth)[truth != 2])

    def test_whole_pictures_that_were_shrunk(self, run, tmp_path):
        run("fit", make_folder(tmp_path / "f", 3, (160, 160)), "-o", tmp_path / "m.npz")
        scene = np.hstack([texture(name, (240, 300), 9) for name in BLURS])
        result = spdiv.segment(model := spdiv.load(tmp_path / "m.npz"), scene)
        assert (result.size, result.window) == ((120, 450), (64, 64))
        assert result.codes[120, [100, 450, 800]].tolist() == [0, 1, 2]
        with pytest.warns(UserWarning, match="windows"):
            spdiv.segment(model, np.indices((240, 300)).sum(axis=0) // 8 % 2 * 1.0)

    def test_picture_is_scaled_as_in_training(self, run, mosaic, tmp_path):
        def doubled(path):
            return write(path, np.kron(spdiv.read_image(path), np.ones((2, 2), np.uint8)))

        for path in make_folder(tmp_path / "f").glob("*/*.png"):
            doubled(path)
        run("fit", tmp_path / "f", "--size", 32, "-o", tmp_path / "m.npz")
        files = [doubled(mosaic[0]), "--truth", doubled(mosaic[1]), "-o", tmp_path / "map.png"]
        report = run("segment", tmp_path / "m.npz", *files, "--json")
        assert report["size"] == [131, 190]
        assert report["error"] < 0.2

    def test_randen_mosaic(self, run, data, tmp_path):
        randen = data / "randen"
        run("fit", randen / "16c", "-o", tmp_path / "m.npz")
        files = [randen / "mosaic16.png", "--truth", randen / "mosaic16_labels.png"]
        files += ["--truth-classes", "16,6,9,7,12,2,14,10,11,4,13,5,15,8,3,1"]
        report = run("segment", tmp_path / "m.npz", *files, "-o", tmp_path / "map.png", "--json")
        assert report["error"] < 0.12


class TestErrors:
    def test_usage(self, fail, folder):
        assert "COMMAND" in fail()
        assert "--output" in fail("fit", folder)
        assert "height x width" in fail("evaluate", folder, "--tile", "big")
        assert "at least 2" in fail("evaluate", folder, "--folds", 1)

    def test_folders(self, fail, folder, tmp_path):
        assert "absent: " in fail("evaluate", tmp_path / "absent")
        assert "only the class 'pictures'" in fail("evaluate", tmp_path)
        assert "single sample" in fail("evaluate", folder / "fine", "--tile", "none")
        assert "0.png: the image (32 x 32 pixels) is" in fail("evaluate", folder, "--tile", 33)
        (tmp_path / "empty").mkdir()
        assert "no pictures" in fail("evaluate", tmp_path / "empty")

    def test_bad_pictures_are_named(self, fail, folder, model, tmp_path, monkeypatch):
        bad = folder / "down" / "3.png"
        whole, out = bad.read_bytes(), tmp_path / "map.png"
        commands = [
            ("evaluate", folder),
            ("fit", folder, "-o", model),
            ("predict", model, bad),
            ("segment", model, bad, "-o", out),
        ]
        bad.write_bytes(whole[:300])
        assert all(str(bad) in fail(*command) for command in commands)
        write(bad, texture("down", (40, 40), 0))
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1500)
        assert all(f"{bad}: 40 x 40 pixels" in fail(*command) for command in commands)
        assert spdiv.load(model).classes_.tolist() == list(BLURS)

    def test_bad_models(self, fail, folder, model):
        picture = folder / "fine" / "0.png"
        assert str(picture) in fail("predict", picture, picture)
        spdiv.save(spdiv.MDM().fit([np.eye(2), 2 * np.eye(2)], [0, 1]), model)
        assert "does not label pictures" in fail("predict", model, picture)
        model.write_bytes(model.read_bytes()[:500])
        assert str(model) in fail("predict", model, picture)

    @pytest.mark.usefixtures("symlinks")
    def test_inputs_are_never_overwritten(self, fail, folder, model, tmp_path):
        picture, link = folder / "fine" / "0.png", tmp_path / "link.png"
        link.symlink_to(picture)
        before = picture.read_bytes()
        for output in (picture, link, folder / "down" / ".." / "fine" / "0.png"):
            assert "inputs" in fail("segment", model, picture, "-o", output)
            assert "inputs" in fail("evaluate", folder, "--plot", output)
            assert "inputs" in fail("fit", folder, "-o", output)
        assert "inputs" in fail("segment", model, picture, "-o", model)
        assert picture.read_bytes() == before

    def test_other_outputs_and_options(self, fail, folder, model, tmp_path):
        segment = ("segment", model, folder / "fine" / "0.png", "-o")
        out = tmp_path / "map.png"
        assert "folder does not exist" in fail("fit", folder, "-o", tmp_path / "absent" / "m.npz")
        assert "not a regular file" in fail("fit", folder, "-o", tmp_path)
        assert ".svg" in fail("evaluate", folder, "--plot", tmp_path / "plot")
        assert "next run" in fail("evaluate", folder, "--plot", folder / "fine" / "plot.png")
        assert "PNG" in fail(*segment, tmp_path / "map.jpg")
        assert "smaller than the window" in fail(*segment, out, "--window", 40)
        assert "stride" in fail(*segment, out, "--stride", 40)
        assert "from 1 to 3" in fail(*segment, out, "--truth", folder / "fine" / "1.png")
        assert not out.exists()

    def test_a_failed_write_leaves_the_old_file(self, fail, folder, model, tmp_path, monkeypatch):
        def full_disk(self, file, *args, **options):
            file.write(b"half")
            raise OSError("No space left on device")

        old = write(tmp_path / "out" / "old.png", texture("fine", (8, 8), 0))
        before = old.read_bytes()
        monkeypatch.setattr(Image.Image, "save", full_disk)
        commands = [
            ("evaluate", folder, "--plot", old),
            ("segment", model, folder / "fine" / "0.png", "-o", old),
        ]
        assert all("No space" in fail(*command) for command in commands)
        old.chmod(0o444)
        assert all("read-only" in fail(*command) for command in commands)
        assert (list(old.parent.iterdir()), old.read_bytes()) == ([old], before)

    def test_closed_standard_output(self, fail, run, folder, model, monkeypatch):
        monkeypatch.setattr(sys, "stdout", None)
        assert "standard output is closed" in fail("predict", model, folder)
        model.unlink()
        run("fit", folder, "-o", model)
        assert model.exists()

    def test_missing_extra(self, fail, monkeypatch):
        monkeypatch.setitem(sys.modules, "skimage", None)
        assert "pip install scikit-image" in fail("demo")
