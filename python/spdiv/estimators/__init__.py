"""scikit-learn estimators for stacks of positive definite matrices."""

from ._kmeans import KMeans
from ._nearest_mean import NearestMeanClassifier
from ._neighbors import KNeighborsClassifier
from ._rdc import RDC
from ._region_covariance import RegionCovariance
from ._ridge import SteinRidgeClassifier
from ._shrinkage import Shrinkage

__all__ = [
    "RDC",
    "KMeans",
    "KNeighborsClassifier",
    "NearestMeanClassifier",
    "RegionCovariance",
    "Shrinkage",
    "SteinRidgeClassifier",
]
