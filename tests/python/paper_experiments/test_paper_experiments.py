"""The loaders and the command of benches/paper."""

import shutil

import numpy as np
import pytest
from PIL import Image

import spdiv
import tasks
from paper import __main__ as command
from paper import folders, protocol
from report import replace_block

POSES = ("ba", "bk", "bf", "bd", "bg", "bj")


def stripes(path, label, seed, shape=(40, 40)):
    """A noisy picture whose stripes turn with the label."""
    rows, columns = np.indices(shape[:2])
    wave = np.sin(rows * np.sin(label * 0.8) + columns * np.cos(label * 0.8))
    noise = np.random.default_rng([label, seed]).normal(size=shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = 128 + 70 * (wave if len(shape) == 2 else wave[..., None]) + 10 * noise
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def run(capsys, *arguments):
    """The cells of each printed row, by its first."""
    page = command.PAGE.read_bytes()
    command.main([str(argument) for argument in arguments])
    assert command.PAGE.read_bytes() == page
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return {row[0]: row[1:] for row in rows}


@pytest.fixture
def feret(tmp_path):
    for subject in range(3):
        for seed, pose in enumerate(POSES):
            stripes(
                tmp_path / f"cd{seed % 2}" / f"0002{subject}{pose}010_960521.tif", subject, seed
            )
    stripes(tmp_path / "00099bd010_960521.tif", 3, 0)
    stripes(tmp_path / "00020fa010_930831.tif", 3, 0)
    stripes(tmp_path / "contact sheet.png", 3, 0)
    (tmp_path / "._00020ba010_960521.tif").write_text("metadata")
    return tmp_path


def test_feret_is_split_by_file_name(feret):
    def faces(pattern):
        paths = sorted(feret.glob(f"cd*/0002?{pattern}*"))
        return [spdiv.describe(spdiv.read_image(path), "face", size=(64, 64)) for path in paths]

    for pose, (X_train, y_train, X_test, y_test) in folders.feret(feret).items():
        np.testing.assert_allclose(X_train, faces("b[akf]"))
        np.testing.assert_allclose(X_test, faces(pose))
        assert sorted(y_train) == sorted([*y_test] * 3)
        assert y_test.tolist() == ["00020", "00021", "00022"]
    np.testing.assert_allclose(folders.feret(feret, ["ba", "bj"])["bg"][0], faces("b[aj]"))


def test_feret_loader_on_renamed_orl_files(data, tmp_path):
    for subject in range(1, 9):
        for number, pose in enumerate(POSES, 1):
            source = data / "orl" / f"s{subject}" / f"{number}.pgm"
            shutil.copy(source, tmp_path / f"{subject:05}{pose}010_960521.pgm")
    splits = folders.feret(tmp_path)
    assert [part.shape for part in splits["bd"]] == [(24, 43, 43), (24,), (8, 43, 43), (8,)]
    assert protocol.score("Stein ridge", list(splits.values())).curve[0] > 85


def test_faces_command(feret, capsys):
    rows = run(capsys, "faces", "--folder", feret, "--poses", "ba", "bj")
    assert rows["Test"] == list(protocol.METHODS)
    assert rows["FERET bd"][-1] == rows["FERET bg"][-1] == "100.0 ± 0.0"


def test_textures_command(tmp_path, capsys):
    for label in range(2):
        stripes(tmp_path / "in" / f"${label}$.png", label, 0, shape=(256, 256))
    options = ["--train", 3, "--repeats", 2, "--charts", tmp_path]
    cells = run(capsys, "textures", "--folder", tmp_path / "in", *options)["your textures"]
    assert [cell.endswith("†") for cell in cells] == [name == "TSC" for name in protocol.METHODS]
    assert all(float(cell.split()[0]) > 95 for cell in cells)
    assert (tmp_path / "textures.png").stat().st_size > 0


def test_people_command_with_fewer_pictures_than_the_protocol(tmp_path, capsys):
    for person, count in enumerate([4, 3, 1]):
        for seed in range(count):
            path = tmp_path / "seq1" / f"p{person}" / f"frame{seed}.png"
            stripes(path, person, seed, shape=(64 + seed, 32, 3))
    rows = run(capsys, "people", "--folder", path.parents[1], "--repeats", 2, "--charts", tmp_path)
    assert rows["1"][-1] == "100.0 ± 0.0"
    assert rows["3"] == ["100.0 ± 0.0"] * 6
    assert (tmp_path / "people.png").stat().st_size > 0


def test_a_score_is_the_mean_accuracy_over_splits():
    x = np.random.default_rng(0).normal(size=(60, 3, 10))
    y = np.arange(60) % 3
    x[np.arange(60), y] *= 1.5
    splits = tasks.repeats((spdiv.covariances(x), y), 8, count=4)
    accuracies = [100 * spdiv.RDC().fit(*split[:2]).score(*split[2:]) for split in splits]
    result = protocol.score("RDC()", splits)
    assert result.curve[0] == pytest.approx(np.mean(accuracies))
    assert result.error() == pytest.approx(np.std(accuracies, ddof=1) / 2)
    sample = protocol.score("RDC()", splits, protocol.Sample(splits=2, queries=5))
    assert (result.sampled, sample.sampled, sample.n_queries) == (False, True, 10)


@pytest.mark.parametrize("name", command.EXPERIMENTS)
def test_a_default_run_replaces_only_its_own_table(name, tmp_path, monkeypatch):
    page = tmp_path / "paper.md"
    shutil.copy(command.PAGE, page)
    before = page.read_text(encoding="utf-8")
    monkeypatch.setattr(command, "PAGE", page)
    monkeypatch.setitem(command.EXPERIMENTS, name, lambda settings: "NEW TABLE")
    command.main([name])
    head, tail = page.read_text(encoding="utf-8").split("\n\nNEW TABLE\n\n")
    assert before.startswith(head)
    assert before.endswith(tail)
    assert "<!--" not in before[len(head) : -len(tail)]
    with pytest.raises(ValueError, match="lacks the markers"):
        replace_block(page, "unknown", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("textures", "SPDIV_DATA"),
        ("faces --folder .", "pose ba"),
        ("faces --folder . --poses bd", "test poses"),
        ("faces --folder . --train 2", "fixed by its poses"),
        ("people --folder .", "no pictures"),
        ("people --folder missing", "missing"),
        ("times --folder .", "--folder goes with"),
        ("people --repeats 0", "at least 1"),
    ],
)
def test_refusals(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("SPDIV_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as caught:
        command.main(arguments.split())
    assert caught.value.code != 0
    assert message in capsys.readouterr().err
