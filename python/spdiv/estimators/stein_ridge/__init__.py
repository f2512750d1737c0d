"""Ridge regression on the Stein kernel."""

from .classifier import SteinRidgeClassifier

__all__ = ["SteinRidgeClassifier"]
