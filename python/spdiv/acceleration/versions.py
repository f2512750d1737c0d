"""Which versions of pyRiemann are accelerated, and where each keeps its functions."""

import re
import sys
from typing import Any


def _version() -> str:
    return str(getattr(sys.modules.get("pyriemann"), "__version__", ""))


def too_old() -> bool:
    """Whether it came before 0.11, when some functions of the same signature meant other things."""
    return bool(re.match(r"0\.(\d\b|10\b|11\.dev)", _version()))


def caveat() -> str:
    """What its user must know of the imported version, if anything."""
    if too_old():
        return (
            f"pyRiemann {_version()} is too old for spdiv, so nothing is accelerated. "
            'Upgrade it: pip install "pyriemann>=0.11"'
        )
    if _version() in ("", "0.11", "0.12"):
        return ""
    return (
        f"spdiv was not checked against pyRiemann {_version()}, only against 0.11 and 0.12. "
        "Where a function has changed since, the accelerated one still gives the older result."
    )


def is_0_11() -> bool:
    """Whether the geometry is still in `utils`, with that version's shapes and dtypes."""
    return "pyriemann.geometry" not in sys.modules


def module_of(name: str) -> Any:
    """The module that 0.12 calls `name`, or None."""
    return sys.modules.get(f"pyriemann.{name.replace('geometry', 'utils') if is_0_11() else name}")
