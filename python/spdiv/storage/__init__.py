"""Models as .npz files without pickle. docs/model-format.md describes the format."""

from .archive import load, save

__all__ = ["load", "save"]
