"""The loaders and the command of benches/paper."""

import shutil

import numpy as np
import pytest
from PIL import Image

import spdiv
import tasks
from paper import __main__ as command
from paper import folders, pedestrians, protocol
from pedestrian_pictures import OUTFITS, pedestrian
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
    assert rows["3"] == ["100.0 ± 0.0"] * 9
    assert rows["Rank"] == ["PLS", "SDALF", "HPE", *protocol.METHODS]
    assert (tmp_path / "people.png").stat().st_size > 0


@pytest.fixture
def street(tmp_path):
    """Three people before two cameras. The second misses one of them."""
    for person, camera, frame in np.ndindex(3, 2, 3):
        if (person, camera) != (2, 1):
            path = tmp_path / "street" / f"p{person}" / f"cam{camera + 1}_{frame}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pedestrian(*OUTFITS[person], seed=3 * camera + frame)[0]).save(path)
    return tmp_path / "street"


def test_one_camera_trains_and_another_tests(street):
    crops = pedestrians.load(street)

    def seen(rows):
        return [f"{crops.paths[i].parent.name} {crops.paths[i].name[:4]}" for i in sorted(rows)]

    forth, back = pedestrians.camera_splits(crops, 2, 1)
    assert seen(forth[0]) == sorted(["p0 cam1", "p1 cam1", "p2 cam1"] * 2)
    assert seen(forth[2]) == sorted(["p0 cam2", "p1 cam2"] * 3)
    assert seen(back[0]) == sorted(["p0 cam2", "p1 cam2"] * 2)
    assert seen(back[2]) == sorted(["p0 cam1", "p1 cam1"] * 3)


def test_cameras_command(street, tmp_path, capsys):
    rows = run(capsys, "cameras", "--folder", street, "--charts", tmp_path)
    assert rows["1"][:3] == ["100.0 ± 0.0"] * 3
    assert rows["3"] == ["100.0 ± 0.0"] * 9
    assert (tmp_path / "cameras.png").stat().st_size > 0


@pytest.mark.parametrize(
    ("name", "message"), [("frame", "does not start with its camera"), ("cam1_", "nothing to test")]
)
def test_cameras_must_be_named_and_differ(name, message, street, capsys):
    for i, path in enumerate(sorted(street.glob("*/cam2_*"))):
        path.rename(path.with_name(f"{name}9{i}.png"))
    with pytest.raises(SystemExit):
        command.main(["cameras", "--folder", str(street)])
    assert message in capsys.readouterr().err


def test_a_crop_is_the_same_in_any_depth():
    picture = pedestrian(*OUTFITS[0])[0]
    for pixels in (picture, picture * np.uint16(257), picture / np.float32(255)):
        np.testing.assert_array_equal(pedestrians.shrunk(pixels), picture)
    np.testing.assert_array_equal(pedestrians.shrunk(picture[..., 0]), picture[..., [0, 0, 0]])
    with pytest.raises(ValueError, match=r"lie in \[0, 1\]"):
        pedestrians.shrunk(picture.astype(float))


def test_viper_command(tmp_path, monkeypatch, capsys):
    shots = [[pedestrian(*outfit, seed) for outfit in OUTFITS] for seed in range(2)]
    pictures, masks = (np.array([[shot[i] for shot in camera] for camera in shots]) for i in (0, 1))
    # Two probes of the second split are then the same picture, so one of them must miss.
    pictures[1, 3] = pictures[1, 0]
    folder = tmp_path / "viper"
    folder.mkdir()
    np.savez(folder / "sdalf.npz", masks=masks, splits=[[2, 0, 1], [0, 3, 2]])
    for name, camera in zip("ab", pictures, strict=True):
        Image.fromarray(np.vstack(camera)).save(folder / f"camera_{name}.png")
    monkeypatch.setenv("SPDIV_DATA", str(tmp_path))
    rows = run(capsys, "viper", "--charts", tmp_path)
    assert rows["Method"] == ["Rank 1", "Rank 5", "Rank 10", "Rank 20"]
    assert rows["Published curve"] == ["19.87", "38.89", "49.37", "65.73"]
    for method in ("SDALF", "PLS", "HPE", "Nearest under J, whole picture"):
        assert rows[method] == ["83.3", "100.0", "100.0", "100.0"]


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
        ("viper", "SPDIV_DATA"),
        ("viper --folder .", "--folder goes with"),
        ("viper --repeats 2", "splits are fixed"),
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
