"""Descriptors of a user's own textures and FERET faces."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import spdiv
from spdiv.images.folders import labelled_pictures, pictures_under
from tasks import Labelled, Split

FERET_TRAIN = ("ba", "bk", "bf")
FERET_TEST = ("bd", "bg")
# Five digits of subject, then the pose's code, as in 00029ba010_960521.tif.
_FERET_NAME = re.compile(r"(\d{5})([a-z]{2})", re.IGNORECASE)


def textures(folder: Path) -> Labelled:
    """One picture or one sub-folder a class; each picture gives 64 tiles of 32x32."""
    paths, labels = labelled_pictures(folder)
    tiles, owners = spdiv.RegionCovariance(size=(256, 256), tile=32).transform_tiles(paths)
    return tiles, np.array(labels)[owners]


def feret(folder: Path, train: Sequence[str] = FERET_TRAIN) -> dict[str, Split]:
    """One split for each test pose. A subject with no training picture is left out."""
    if set(train) & set(FERET_TEST):
        raise ValueError(f"{' and '.join(FERET_TEST)} are the test poses, and cannot be trained on")
    poses = [*train, *FERET_TEST]
    found = [
        (path, match[1], match[2].lower())
        for path in pictures_under(folder)
        if (match := _FERET_NAME.match(path.name)) and match[2].lower() in poses
    ]
    known = {subject for _, subject, pose in found if pose in train}
    found = [entry for entry in found if entry[1] in known]
    y = np.array([subject for _, subject, _ in found])
    codes = np.array([pose for _, _, pose in found])
    for pose in poses:
        if pose not in codes.tolist():
            raise ValueError(
                f"{folder} holds no usable picture of pose {pose}: expected names like "
                f"00029{pose}010_960521.tif"
            )
    X = spdiv.RegionCovariance("face", size=(64, 64)).transform([path for path, _, _ in found])
    rows = np.isin(codes, train)
    return {pose: (X[rows], y[rows], X[codes == pose], y[codes == pose]) for pose in FERET_TEST}
