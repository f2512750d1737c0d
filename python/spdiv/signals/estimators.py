"""The core's estimators of covariance, on a stack of trials."""

import numpy as np

from .._core import native
from .._core.arrays import Array, Indices, contiguous, for_core, variances
from .._core.results import allocate
from .._core.runtime import Call
from .units import LEAST_GAP, beside_live, evident_units, least_channels

SHRINKING = ("oas", "lwf")


def check_estimator_name(estimator: object, name: str = "estimator") -> None:
    """Raise unless it names one of the core's estimators."""
    if not (isinstance(estimator, str) and estimator in native.ESTIMATORS):
        known = ", ".join(map(repr, native.ESTIMATORS))
        raise ValueError(f"{name} must be one of {known}, not {estimator!r}")


def estimate(trials: Array, estimator: str, units: Indices | None, copies: int = 1) -> Array:
    """The matrices of (n, channels, samples). If `units` is None, each trial shows its own.

    The channels are that many `copies` of the sensors.
    """
    out = from_core(trials, estimator, units)
    if estimator not in SHRINKING:
        return out
    if units is None:
        sensors = trials[:, : trials.shape[1] // copies]
        rows = _may_mix_units(sensors, np.einsum("nii->n", out).real)
        if not rows.size:
            return out
        levels = variances(from_core(sensors[rows], "scm", None))
        parted = levels.min(axis=1) <= levels.max(axis=1) / LEAST_GAP
        rows, own = rows[parted], [np.tile(evident_units(v), copies) for v in levels[parted]]
    else:
        # A unit whose channels are all flat has no variance to shrink towards.
        live = out.diagonal(0, 1, 2).real > 0
        if live.all():
            return out
        rows = np.flatnonzero(~live.all(axis=1))
        own = [beside_live(units, live[row]) for row in rows]
    groups: dict[tuple[int, ...], list[int]] = {}
    for row, labels in zip(rows, own, strict=True):
        groups.setdefault(tuple(labels), []).append(int(row))
    for key, group in groups.items():
        out[group] = from_core(trials[group], estimator, np.array(key))
    return out


def _may_mix_units(trials: Array, traces: Array) -> Indices:
    """Which trials may mix units. A bound from two samples spares most a second pass.

    Any two samples a and b bound a variance from below, by |a - b|^2 / (2 samples).
    """
    _, d, samples = trials.shape
    steps = abs(trials[..., 0] / 2 - trials[..., samples // 2] / 2)
    weak = steps <= np.sqrt(traces / LEAST_GAP * samples)[:, None]
    return np.flatnonzero(weak.sum(axis=1) >= least_channels(d))


def from_core(trials: Array, estimator: str, units: Indices | None) -> Array:
    """The matrices as the core gives them. If `units` is None, all channels share one."""
    n, d, _ = trials.shape
    parts = 2 if trials.dtype.kind == "c" else 1
    out = allocate((n, d, parts * d), "Check that the axes are (n, channels, samples).")
    codes: dict[int, int] = {}
    labels = None if units is None else [codes.setdefault(u, len(codes)) for u in units.tolist()]
    with Call() as call:
        native.covariances(for_core(contiguous(trials)), estimator, labels, out, call)
    return out.view(np.complex128) if parts == 2 else out
