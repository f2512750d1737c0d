"""Relational divergence classification."""

from .classifier import RDC

__all__ = ["RDC"]
