import numpy as np
import pytest
from scipy.spatial.distance import cdist

from paper.appearance import pls

# 7 x 3 blocks of 16 pixels, and 3 x 1 of 32.
BLOCKS = 24


def stripes():
    """Columns that are black and white by turns."""
    return np.broadcast_to(np.tile(np.uint8([0, 255]), 16)[:, None], (64, 32, 3))


def test_stripes_have_contrast_in_every_direction_but_along_them():
    contrast = pls.texture(stripes())[0]
    np.testing.assert_allclose(contrast, np.tile([15**2, 15**2, 0, 15**2], (3 * BLOCKS, 1)))


def test_an_edge_shows_in_its_own_blocks_and_angle():
    picture = np.zeros((64, 32, 3), dtype=np.uint8)
    picture[4:] = 255
    cells = pls.edges(picture).reshape(BLOCKS, 4, 9)
    assert np.flatnonzero(cells.any(axis=(1, 2))).tolist() == [0, 1, 2, 21]
    assert np.flatnonzero(cells.any(axis=(0, 1))).tolist() == [4]


def test_colour_ignores_the_light_but_not_the_layout():
    picture = np.random.default_rng(0).integers(100, size=(64, 32, 3), dtype=np.uint8)
    picture[32:] += 20
    histograms = pls.colour(picture)
    np.testing.assert_array_equal(pls.colour(2 * picture + np.uint8([0, 5, 9])), histograms)
    np.testing.assert_allclose(histograms.sum(axis=1), np.ones(3 * BLOCKS))
    assert (histograms[0, -1], histograms[-1, 0]) == (0, 0)


def latent_directions(E, f, factors):
    """The textbook single-response fit: R = W (P'W)^-1."""
    W, P = [], []
    for _ in range(factors):
        w = E.T @ f / np.linalg.norm(E.T @ f)
        t = E @ w
        p = E.T @ t / (t @ t)
        E, f = E - np.outer(t, p), f - t * (f @ t) / (t @ t)
        W.append(w)
        P.append(p)
    return np.transpose(W) @ np.linalg.inv(np.array(P) @ np.transpose(W))


def test_distances_are_those_of_one_full_model_a_person():
    rng = np.random.default_rng(0)
    known, queries = np.split(rng.normal(size=(17, 40)) * rng.uniform(1, 99, 40), [12])
    E, Q = ((rows - known.mean(axis=0)) / known.std(axis=0) for rows in (known, queries))
    table = pls.distances(list(queries[:, None]), np.split(known, 4))
    for person in range(4):
        own = np.arange(12) // 3 == person
        R = latent_directions(E, own - own.mean(), 4)
        R /= (E @ R).std(axis=0)
        np.testing.assert_allclose(table[:, person], cdist(Q @ R, E[own] @ R).min(axis=1))


def test_a_gallery_of_equal_pictures_is_refused():
    signature = pls.describe(stripes(), None)
    with pytest.raises(ValueError, match="every training picture is the same"):
        pls.distances([signature], [signature, signature])
