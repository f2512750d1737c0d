"""Fast, trustworthy divergences between covariance matrices, and classifiers built on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._covariances import covariances
from ._divergences import class_divergences, distance, kernel, kneighbors, pairwise, stein
from ._errors import NotPositiveDefiniteError
from ._mean import mean
from ._pyriemann import pyriemann_metric
from ._runtime import show_config
from ._spdiv_core import __version__

if TYPE_CHECKING:
    from . import baselines
    from ._cmc import cmc
    from ._describe import describe
    from ._images import read_image
    from ._storage import load, save
    from .estimators import (
        RDC,
        KMeans,
        KNeighborsClassifier,
        NearestMeanClassifier,
        RegionCovariance,
        Shrinkage,
        SteinRidgeClassifier,
    )

# These need scikit-learn, SciPy or Pillow, which take far longer to import than NumPy.
_LAZY = {
    "KMeans": ".estimators",
    "KNeighborsClassifier": ".estimators",
    "NearestMeanClassifier": ".estimators",
    "RDC": ".estimators",
    "RegionCovariance": ".estimators",
    "Shrinkage": ".estimators",
    "SteinRidgeClassifier": ".estimators",
    "cmc": "._cmc",
    "describe": "._describe",
    "load": "._storage",
    "read_image": "._images",
    "save": "._storage",
}

__all__ = [
    "RDC",
    "KMeans",
    "KNeighborsClassifier",
    "NearestMeanClassifier",
    "NotPositiveDefiniteError",
    "RegionCovariance",
    "Shrinkage",
    "SteinRidgeClassifier",
    "__version__",
    "baselines",
    "class_divergences",
    "cmc",
    "covariances",
    "describe",
    "distance",
    "kernel",
    "kneighbors",
    "load",
    "mean",
    "pairwise",
    "pyriemann_metric",
    "read_image",
    "save",
    "show_config",
    "stein",
]


def __getattr__(name: str) -> Any:
    if name == "baselines":
        return import_module(".baselines", __name__)
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_LAZY[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
