"""The methods that the RDC paper compares itself with, as scikit-learn classifiers.

They are reconstructions from descriptions of the methods, not ports of the authors' programs.
"""

from ._log_euclidean import LogEuclideanSRC
from ._rlpp import RLPP
from ._tensor_coding import TensorSparseCoding

__all__ = ["RLPP", "LogEuclideanSRC", "TensorSparseCoding"]
