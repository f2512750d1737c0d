"""Each implementation's error against mpmath."""

import warnings

import numpy as np

import spdiv
from oracle import conditioned, exact, nearby
from report import markdown
from tasks import Array

from . import peers

D, TRIALS = 8, 10


def _error(name: str, A: Array, B: Array, truth: float) -> float:
    with warnings.catch_warnings(action="ignore"):
        try:
            value = spdiv.stein(A, B) if name == "spdiv" else peers.STEIN[name](A[None], B[None])()
        except (ValueError, RuntimeError):
            return np.inf
    return float(np.nan_to_num(abs(np.ravel(value)[0] / truth - 1), nan=np.inf, posinf=np.inf))


def table() -> str:
    rng, names, rows = np.random.default_rng(0), ["spdiv", *peers.STEIN], []
    cases = [(power, None, 1.0) for power in range(2, 13, 2)]
    cases += [(power, gap, 1.0) for power in (2, 6) for gap in (1e-2, 1e-5, 1e-8, 1e-12)]
    for power, gap, scale in [*cases, (2, None, 1e-200)]:
        errors, truths = [], []
        for _ in range(TRIALS):
            A = conditioned(D, 10.0**power, rng)
            B = conditioned(D, 10.0**power, rng) if gap is None else nearby(A, gap, rng)
            truths += exact(A * scale, B * scale, ["stein"])
            errors.append([_error(name, A * scale, B * scale, truths[-1]) for name in names])
        pair = "unrelated" if gap is None else "close"
        pair += "" if scale == 1 else f", times {scale:.0e}"
        worst = [f"{e:.0e}" if np.isfinite(e) else "fails" for e in np.max(errors, axis=0)]
        rows.append([f"1e{power}", pair, f"{np.median(truths):.0e}", *worst])
    return markdown(["Condition number", "Pair", "J", *names], rows)
