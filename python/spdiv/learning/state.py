"""What a fitted estimator holds. Each class declares it, `save` writes it, and `load` checks it.

A declaration maps each fitted attribute to a `Field`::

    _stored: ClassVar = {"classes_": labels("m"), "scalings_": floats("m m-1")}

Axes have names, and a name stands for one length throughout an estimator and its base classes.
The axis "bands?" is there only in a model that was fitted on bands, and "..." is any axes.
"""

import math
import re
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np

from .._core.references import References

Lengths: TypeAlias = dict[str, int]
Field: TypeAlias = Callable[[Any, Lengths], object]
"""Says whether a value fits, and notes the lengths of the axes that it is the first to have."""


class Record:
    """A part of a fitted estimator: a dataclass that declares its fields, and is stored by them."""

    _stored: ClassVar[dict[str, Field]]


def declared(kind: type) -> dict[str, Field]:
    """The fields of a class, after those of its bases."""
    parts = [vars(base).get("_stored", {}) for base in reversed(kind.__mro__)]
    return {name: field for part in parts for name, field in part.items()}


def check_state(kind: type, state: dict[str, Any], known: Lengths | None = None) -> None:
    """Raise a ValueError unless `state` is what the class declares, with the `known` lengths."""
    fields, lengths = declared(kind), dict(known or {})
    for name in state.keys() - fields.keys():
        raise ValueError(f"{name!r} is not a fitted attribute of {kind.__name__}")
    for name, field in fields.items():
        value: Any = state.get(name)
        if not field(value, lengths):
            shape = getattr(getattr(value, "matrices", value), "shape", ())
            fault = f"has the wrong shape, type or value (its shape is {shape})"
            raise ValueError(f"{kind.__name__}.{name} {fault if name in state else 'is missing'}")
        inexact = isinstance(value, np.ndarray) and value.dtype.kind in "fc"
        if inexact and not np.isfinite(value).all():
            raise ValueError(f"{kind.__name__}.{name} is not finite")


def _has_shape(shape: tuple[int, ...], axes: str, lengths: Lengths) -> bool:
    if axes.startswith("..."):
        return _has_shape(shape[-axes.count(" ") :], axes[3:], lengths)
    axes = axes.replace("bands?", "bands" if "bands" in lengths else "")
    terms = re.findall(r"(\w+)([+-]\d+)?", axes)
    if len(terms) != len(shape):
        return False
    for (name, offset), length in zip(terms, shape, strict=True):
        plain = length - int(offset or 0)
        if plain != (int(name) if name.isdecimal() else lengths.setdefault(name, plain)):
            return False
    return True


def _array(kinds: str, axes: str, test: Callable[[Any, Lengths], Any] | None = None) -> Field:
    return lambda value, lengths: (
        isinstance(value, np.ndarray)
        and value.dtype.kind in kinds
        and _has_shape(value.shape, axes, lengths)
        and (test is None or np.all(test(value, lengths)))
    )


def floats(axes: str, *, positive: bool = False) -> Field:
    """An array of real numbers."""
    return _array("f", axes, (lambda value, _: value > 0) if positive else None)


def numbers(axes: str) -> Field:
    """An array of real or complex numbers."""
    return _array("fc", axes)


def labels(axes: str) -> Field:
    """An array of anything that can be a label."""
    return _array("biufUSOMm", axes)


def counts(axes: str) -> Field:
    """An array of positive whole numbers."""
    return _array("i", axes, lambda value, _: value > 0)


def indices(axes: str, *, below: str, least: int = 0) -> Field:
    """An array of positions along the axis `below`, which an earlier field must have."""
    return _array("i", axes, lambda value, lengths: (least <= value) & (value < lengths[below]))


def runs(axis: str, *, of: str) -> Field:
    """Positions along the axis `of`, in order and with none left out."""
    return _array(
        "i",
        axis,
        lambda value, lengths: (
            np.array_equal(np.unique(value), np.arange(lengths[of])) and np.diff(value) >= 0
        ),
    )


def references(axes: str) -> Field:
    """A `References` whose matrices have these axes; with bands, a list of one a band."""

    def fits(value: Any, lengths: Lengths) -> bool:
        parts = value if "bands" in lengths else [value]
        return (
            isinstance(parts, list)
            and len(parts) == lengths.get("bands", 1)
            and all(
                isinstance(part, References) and _has_shape(part.matrices.shape, axes, lengths)
                for part in parts
            )
        )

    return fits


def count(axis: str | None = None) -> Field:
    """A whole number that is not negative: the length of `axis`, if one is named."""
    return lambda value, lengths: (
        type(value) is int and value >= 0 and (axis is None or _has_shape((value,), axis, lengths))
    )


def number(*, positive: bool = False) -> Field:
    """A finite real number."""
    return lambda value, _: (
        type(value) in (int, float) and math.isfinite(value) and (value > 0 or not positive)
    )


def choice(*values: object) -> Field:
    """One of these texts or booleans."""
    return lambda value, _: isinstance(value, str | bool) and value in values


def pair() -> Field:
    """A tuple of two whole numbers, such as (height, width)."""
    return lambda value, lengths: (
        isinstance(value, tuple) and len(value) == 2 and all(count()(v, lengths) for v in value)
    )


def estimator(kind: type) -> Field:
    """A fitted estimator of a public class, which is checked by its own declaration."""
    return lambda value, _: type(value) is kind


def record(kind: type[Record]) -> Field:
    """A record, which shares the axes that its owner has declared so far, and has its own."""

    def fits(value: Any, lengths: Lengths) -> bool:
        if isinstance(value, kind):
            check_state(type(value), fields_of(value), lengths)
        return isinstance(value, kind)

    return fits


def fields_of(value: Record) -> dict[str, Any]:
    return {name: getattr(value, name) for name in declared(type(value))}


def text() -> Field:
    return lambda value, _: isinstance(value, str)


def listed(field: Field) -> Field:
    """A list of such values."""
    return lambda value, lengths: type(value) is list and all(field(v, lengths) for v in value)


def by_name(field: Field) -> Field:
    """A dict from texts to such values."""
    return lambda value, lengths: (
        type(value) is dict and all(type(k) is str and field(v, lengths) for k, v in value.items())
    )


def optional(field: Field) -> Field:
    """The same, or None, or no attribute at all."""
    return lambda value, lengths: value is None or field(value, lengths)
