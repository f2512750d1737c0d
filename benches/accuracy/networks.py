"""Pretrained networks, as functions from pictures to vectors. SPDIV_CACHE keeps their answers."""

import hashlib
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from tasks import Array

NETWORKS = {"ResNet-18": "timm/resnet18.a1_in1k", "DINOv2": "facebook/dinov2-small"}
# Those of ImageNet, which both networks expect.
_MEAN, _DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


@cache
def _network(name: str) -> Callable[[Array], Array]:
    import torch

    torch.set_num_threads(1)
    if name == "ResNet-18":
        import timm

        model = timm.create_model(f"hf-hub:{NETWORKS[name]}", pretrained=True, num_classes=0)
    else:
        from transformers import AutoModel

        model = AutoModel.from_pretrained(NETWORKS[name])
    model.eval().requires_grad_(False)

    def run(pixels: Array) -> Array:
        output = model(torch.from_numpy(pixels).permute(2, 0, 1)[None])
        return getattr(output, "pooler_output", output)[0].numpy()

    return run


def vector(name: str, picture: Array) -> Array:
    """Of the picture at about 224 x 224 pixels, in its own proportions and in whole patches."""
    image = Image.fromarray(picture).convert("RGB")
    patches = np.rint(16 * np.array(image.size) / np.sqrt(image.width * image.height))
    pixels = np.float32(image.resize([14 * int(n) for n in patches], Image.Resampling.BICUBIC))
    return _network(name)((pixels / 255 - _MEAN) / _DEVIATION)


def embedding(name: str) -> Callable[[Iterable[Array]], Array]:
    """The network as `ImageClassifier` takes it. It computes each picture's vector once."""
    folder = Path(os.environ.get("SPDIV_CACHE", "target/cache"), name)
    folder.mkdir(parents=True, exist_ok=True)

    def kept(picture: Array) -> Array:
        path = folder / f"{hashlib.sha256(picture.tobytes()).hexdigest()}.npy"
        if not path.exists():
            np.save(path, vector(name, picture))
        return np.load(path)

    return lambda pictures: np.array([kept(picture) for picture in pictures])
