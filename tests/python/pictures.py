"""Synthetic textures, and folders of them."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

BLURS = {"across": (0.3, 1.5), "down": (1.5, 0.3), "fine": (0.3, 0.3)}


def texture(name, shape, seed):
    blur = BLURS.get(name, name)
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur)
    return np.clip(128 + 35 * noise / noise.std(), 0, 255).astype(np.uint8)


def write(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def make_folder(root, count=5, shape=(32, 32), names=BLURS):
    for code, (name, kind) in enumerate(zip(names, BLURS, strict=False)):
        for index in range(count):
            write(root / name / f"{index}.png", texture(kind, shape, [code, index]))
    return root
