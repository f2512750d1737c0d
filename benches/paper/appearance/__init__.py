"""PLS, SDALF and HPE: the paper's re-identification methods that use no covariance matrix.

Each is a module of three functions. A picture is 8-bit RGB, and its mask is True on the person.

``describe(picture, mask)``
    The signature of one picture.
``pool(signatures)``
    The signature of several pictures of one person.
``distances(probes, gallery)``
    An array of shape (probes, gallery), for two lists of signatures. Small is close.
"""

from types import ModuleType

from . import hpe, pls, sdalf

MATCHERS: dict[str, ModuleType] = {"PLS": pls, "SDALF": sdalf, "HPE": hpe}
