"""Arrays in and out, errors, threads and progress. Only this package imports the extension."""

from .. import _spdiv_core as native
from .._spdiv_core import __version__

__all__ = ["__version__", "native"]
