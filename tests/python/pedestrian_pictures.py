"""Synthetic pedestrians, whose parts and colours are known."""

import numpy as np

RED, GREEN, BLUE, YELLOW = (200, 40, 40), (40, 180, 60), (40, 60, 200), (210, 200, 50)
OUTFITS = [(RED, BLUE), (GREEN, YELLOW), (YELLOW, RED), (BLUE, GREEN)]
NECK, WAIST = 12, 36


def noisy(colours, seed, noise=4):
    pixels = colours + noise * np.random.default_rng(seed).normal(size=colours.shape)
    return pixels.clip(0, 255).astype(np.uint8)


def pedestrian(shirt, trousers, seed=0, axis=16, waist=WAIST, ground=(120, 120, 120)):
    """A 64x32 picture and its mask: a narrow head on a body 16 wide, left and right of `axis`."""
    colours, mask = np.full((64, 32, 3), ground, dtype=float), np.zeros((64, 32), dtype=bool)
    parts = [(0, NECK, 3, (220, 170, 140)), (NECK, waist, 8, shirt), (waist, 64, 8, trousers)]
    for top, bottom, reach, colour in parts:
        colours[top:bottom, axis - reach : axis + reach] = colour
        mask[top:bottom, axis - reach : axis + reach] = True
    return noisy(colours, [*shirt, seed]), mask
