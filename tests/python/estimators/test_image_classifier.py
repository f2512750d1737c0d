import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import spdiv
from pictures import BLURS, texture, write
from spdiv import ImageClassifier
from spdiv.learner import tuning
from tasks import picture_task

pytestmark = pytest.mark.filterwarnings("error")

Y = np.repeat(list(BLURS), 6)
X = [texture(name, (32, 40), seed) for seed, name in enumerate(Y)]
NEW = [texture(name, (32, 40), 100 + seed) for seed, name in enumerate(Y)]


@pytest.fixture(scope="module")
def model():
    return ImageClassifier().fit(X, Y)


def corner(pictures):
    return np.array([picture[0, :3] for picture in pictures], float)


def test_conventions(model):
    assert model.predict(NEW).tolist() == Y.tolist()
    assert sum(model.views_.values()) == pytest.approx(1)
    assert model.predict_proba([]).shape == (0, 3)
    assert cross_val_score(ImageClassifier(), X, Y, cv=3).mean() == 1
    assert_array_equal(pickle.loads(pickle.dumps(model)).novelty(NEW), model.novelty(NEW))
    assert list(ImageClassifier("stripes").fit(X, Y).views_) == ["stripes"]
    with pytest.raises(NotFittedError):
        ImageClassifier().predict(NEW)


@pytest.mark.parametrize(
    "form",
    [
        Image.fromarray,
        lambda x: x / 255,
        lambda x: np.float32(x / 255),
        lambda x: (x * np.uint16(257)).astype(">u2"),
        lambda x: np.dstack([x] * 3),
        lambda x: np.dstack([x, x, x, np.full_like(x, 255)]),
        np.asfortranarray,
    ],
)
def test_every_form_of_a_picture_gets_the_same_answer(model, form):
    assert_allclose(
        model.decision_function(map(form, NEW)), model.decision_function(NEW), atol=1e-3
    )


@pytest.mark.parametrize("unit", [1e-3, 255.0])
def test_any_one_unit_will_do(model, unit):
    scaled = ImageClassifier().fit([x / 255 * unit for x in X], Y)
    found = scaled.predict_proba([x / 255 * unit for x in NEW])
    assert_allclose(found, model.predict_proba(NEW), atol=1e-3)


def test_other_units_are_refused_but_darkness_is_not(model):
    with pytest.raises(ValueError, match="other units"):
        model.predict([NEW[0].astype(float)])
    for dark in (NEW[0] // 150, 0 * NEW[0]):
        with pytest.warns(UserWarning, match="1 of 1"):
            model.predict([dark])


def test_mixed_sizes_and_colours():
    def pictures(seed):
        shapes = np.random.default_rng(seed).integers(32, 110, (len(Y), 2))
        found = [texture(*own, [seed, i]) for i, own in enumerate(zip(Y, shapes, strict=True))]
        return [np.dstack([x, x, x // 2]) if i % 2 else x for i, x in enumerate(found)]

    assert ImageClassifier().fit(pictures(0), Y).score(pictures(1), Y) == 1


def test_fine_detail_in_large_pictures():
    # Shrinking leaves nothing of a faint pattern that alternates from pixel to pixel.
    y = np.arange(24) % 2
    patterns = 4 * (np.indices((400, 400)) % 2).astype(np.uint8)
    pictures = [texture((6, 6), (400, 400), i) // 2 + patterns[c] for i, c in enumerate(y)]
    fitted = ImageClassifier().fit(pictures[:16], y[:16])
    assert "detail" in fitted.views_
    assert fitted.score(pictures[16:], y[16:]) == 1


def test_one_picture_a_class_and_flat_pictures():
    assert ImageClassifier().fit(X[::6], Y[::6]).score(NEW, Y) == 1
    assert ImageClassifier().fit(X[:1], ["only"]).predict(X[:1]).tolist() == ["only"]
    flat = [np.full((16, 16, 3), rgb, np.uint8) for rgb in (0, 90, 255, (200, 0, 0), (0, 0, 200))]
    assert ImageClassifier().fit(flat, range(5)).predict(flat).tolist() == [0, 1, 2, 3, 4]


def test_threads_and_other_rows_change_nothing(model, monkeypatch):
    expected = model.predict_proba(NEW)
    for n_threads in (1, 3):
        fitted = ImageClassifier(n_threads=n_threads).fit(X, Y)
        assert_array_equal(fitted.predict_proba(NEW), expected)
    assert_allclose([model.predict_proba([x])[0] for x in NEW], expected, 1e-9)
    monkeypatch.setattr("spdiv.estimators.pictures._AT_ONCE", 4)
    assert_allclose(model.predict_proba(NEW), expected, 1e-9)


def test_weights_copies_and_groups(model):
    weights = np.r_[3, np.ones(17), 0]
    weighted = ImageClassifier().fit([*X, "absent.png"], [*Y, "other"], weights)
    copied = ImageClassifier().fit([*X, X[0], X[0]], [*Y, Y[0], Y[0]])
    assert_allclose(weighted.decision_function(NEW), copied.decision_function(NEW))

    # Near copies with meaningless labels look easy, unless they are held out together.
    groups = np.arange(120) // 3
    views = [texture("fine", (34, 34), g)[i % 3 :][:32] for i, g in enumerate(groups)]
    fits = [ImageClassifier().fit(views, groups % 2, groups=own) for own in (None, groups)]
    leaky, honest = (np.abs(fit.decision_function(NEW[12:])).mean() for fit in fits)
    assert honest < leaky / 2
    favoured = ImageClassifier(class_weight={0: 1, 1: 20}).fit(views, groups % 2, groups=groups)
    assert favoured.predict(NEW[12:]).all()


def test_more_pictures_than_landmarks(monkeypatch):
    for name, value in {"FEW_LANDMARKS": 9, "SCREENING_ROWS": 9, "MANY_LANDMARKS": 12}.items():
        monkeypatch.setattr(tuning, name, value)
    monkeypatch.setattr(tuning, "EXACT_ROWS", 1)
    fitted = ImageClassifier().fit(X, Y)
    assert {len(term.landmarks) for term in fitted.terms_} == {12}
    assert fitted.score(NEW, Y) == 1


def test_bad_input_is_named(model, tmp_path):
    (damaged := tmp_path / "damaged.png").write_bytes(b"\x89PNG")
    nan = write(tmp_path / "nan.tif", np.full((32, 32), np.nan, np.float32))
    for bad, name in (damaged, "damaged.png"), (nan, "nan.tif"), (np.ones((9, 9, 5)), "image 2"):
        with pytest.raises(ValueError, match=name):
            ImageClassifier().fit([*X[:2], bad], [0, 1, 1], [0, 1, 1])
        with pytest.raises(ValueError, match=name):
            model.predict([*X[:2], bad])
    for parameters in {"views": "embedding"}, {"views": []}, {"views": 3}, {"embedding": "dino"}:
        with pytest.raises(ValueError, match=f"{next(iter(parameters))} must be"):
            ImageClassifier(**parameters).fit(X, Y)
    with pytest.raises(ValueError, match="not one str"):
        model.predict("picture.png")
    with pytest.raises(ValueError, match="no images"):
        ImageClassifier().fit([], [])


@pytest.mark.parametrize("embedding", [None, corner])
def test_pixels_are_not_kept(tmp_path, monkeypatch, embedding):
    monkeypatch.setattr("spdiv.images.summaries._BATCH_BYTES", 1 << 22)
    paths = [write(tmp_path / f"{i}.pgm", np.tile(X[i], (40, 40))) for i in (0, 6)] * 30
    tracemalloc.start()
    ImageClassifier(embedding=embedding, n_threads=2).fit(paths, [0, 1] * 30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * 1280 * 1600 / 2


class TestEmbedding:
    y = np.arange(80) % 2

    @pytest.fixture
    def marked(self):
        """Only one pixel tells the classes apart."""
        pictures = np.array([texture("fine", (32, 32), i) for i in range(80)])
        pictures[:, 0, :3] = 100 + self.y[:, None] * 9 + pictures[:, 0, :3] % 3
        return pictures

    def test_it_sees_each_picture_once_and_decides(self, marked):
        calls = []

        def embedding(pictures):
            calls.append((pictures, threading.current_thread()))
            return corner(pictures)

        fitted = ImageClassifier(embedding=embedding).fit(marked[:40], self.y[:40])
        assert_array_equal([p for pictures, _ in calls for p in pictures], marked[:40])
        assert {thread for _, thread in calls} == {threading.current_thread()}
        assert next(iter(fitted.views_)) == "embedding"
        assert fitted.score(marked[40:], self.y[40:]) == 1

    def test_a_saved_model_asks_for_it(self, marked, tmp_path):
        fitted = ImageClassifier(embedding=corner).fit(marked[:40], self.y[:40])
        spdiv.save(fitted, tmp_path / "model.npz")
        loaded = spdiv.load(tmp_path / "model.npz")
        with pytest.raises(ValueError, match=r"set_params\(embedding"):
            loaded.predict(marked)
        with pytest.raises(ValueError, match="2 numbers a picture, but 3 in fit"):
            loaded.set_params(embedding=lambda pictures: corner(pictures)[:, :2]).predict(marked)
        loaded.set_params(embedding=corner)
        assert_array_equal(loaded.predict_proba(marked), fitted.predict_proba(marked))

    @pytest.mark.parametrize(
        ("spoil", "message"),
        [
            (lambda v: v[1:], "one vector a picture"),
            (lambda v: v[:, 0], "one vector a picture"),
            (lambda v: v * 1j, "image 0: its embedding"),
            (lambda v: np.where(np.arange(18)[:, None] == 4, np.nan, v), "image 4: its embedding"),
        ],
    )
    def test_bad_vectors(self, spoil, message):
        with pytest.raises(ValueError, match=message):
            ImageClassifier(embedding=lambda pictures: spoil(corner(pictures))).fit(X, Y)


def test_a_saved_model_needs_no_tuning_constant(model, tmp_path, monkeypatch):
    spdiv.save(model, tmp_path / "model.npz")
    queries = [texture("down", (150, 150), 0)]
    expected, probabilities = model.novelty(queries), model.predict_proba(NEW)
    for name in filter(str.isupper, vars(tuning)):
        monkeypatch.setattr(tuning, name, None)
    loaded = spdiv.load(tmp_path / "model.npz")
    assert_array_equal(loaded.novelty(queries), expected)
    assert_array_equal(loaded.predict_proba(NEW), probabilities)


@pytest.mark.parametrize(
    ("name", "protocol", "least"), [("kth", "5", 0.82), ("ward", "camera", 0.6)]
)
def test_real_pictures(data, name, protocol, least):
    paths, y, protocols = picture_task(data, name)
    train, test = protocols[protocol][0]
    fitted = ImageClassifier().fit(paths[train], y[train])
    assert fitted.score(paths[test], y[test]) > least


def test_photographs_are_far_from_steel(data):
    paths, y, _ = picture_task(data, "neu")
    fitted = ImageClassifier().fit(paths[::2], y[::2])
    assert np.mean(fitted.novelty(paths[1::2]) > 1) < 0.03
    assert np.mean(fitted.novelty(picture_task(data, "dtd")[0][::4]) > 1) > 0.8
