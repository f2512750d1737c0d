"""Ridge regression in the tangent space, sharpened towards low rank."""

from .classifier import TangentClassifier

__all__ = ["TangentClassifier"]
