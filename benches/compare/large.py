"""Large matrices beside LAPACK: whole calls on one thread, with our validation included."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from scipy.spatial.distance import cdist

import spdiv
from report import markdown, processor
from spdiv._core.runtime import simd_level
from tasks import Array

from .timing import duration, figure, hermitian, matrices, race

SIDES = {112: 64, 200: 32, 306: 24, 512: 16, 1024: 8}
"""The matrices in each stack of `pairwise`, by size."""
COMPLEX_SIDES = {112: 24, 200: 16, 512: 6}
PAIR_SIZES = (64, 128, 256, 512, 1024)
JOB_SIZES = (200, 400)
TOLERANCE = 1e-8
SECONDS = 0.8

Call = Callable[[], Any]


def _race(ours: Call, theirs: Call) -> Array:
    wanted = theirs()
    np.testing.assert_allclose(ours(), wanted, rtol=1e-6, atol=1e-6 * np.abs(wanted).max())
    return race(ours, theirs, seconds=SECONDS)


def _potrf_loop(X: Array, Y: Array) -> Array:
    """J of every pair, by factorising in one reused array."""
    work = np.empty_like(X[0])
    potrf = lapack.get_lapack_funcs("potrf", [work])

    def half_log_determinant() -> Any:
        # The transpose is in Fortran's order, and the lower form is OpenBLAS's faster one.
        potrf(work.T, lower=True, overwrite_a=True, clean=False)
        return np.log(work.diagonal().real).sum()

    def own(matrix: Array) -> Any:
        work[...] = matrix
        return half_log_determinant()

    def joint(x: Array, y: Array) -> Any:
        np.add(x, y, out=work)
        return 2 * half_log_determinant() - len(work) * np.log(2)

    out: Array = np.array([[joint(x, y) for y in Y] for x in X])
    out -= np.add.outer([own(x) for x in X], [own(y) for y in Y])
    return out


def _three_factors(A: Array, B: Array) -> None:
    for matrix, spare in [(A, False), (B, False), (A + B, True)]:
        lapack.dpotrf(matrix.T, lower=True, overwrite_a=spare, clean=False)


def stein() -> str:
    def row(name: str, d: int, ours: float, theirs: float) -> list[str]:
        return [name, str(d), duration(ours), duration(theirs), figure(theirs / ours)]

    rows = []
    for kind, sides, make in [("", SIDES, matrices), ("complex, ", COMPLEX_SIDES, hermitian)]:
        for d, n in sides.items():
            X, Y = make(n, d, 1), make(n, d, 2)
            times = _race(partial(spdiv.pairwise, X, Y, progress=False), partial(_potrf_loop, X, Y))
            rows.append(row(f"`pairwise`, {kind}{n} x {n}", d, *times / n**2))
    for d in PAIR_SIZES:
        A, B = matrices(2, d, 1)
        times = race(partial(spdiv.stein, A, B), partial(_three_factors, A, B), seconds=SECONDS)
        rows.append(row("`stein` of one pair", d, *times))
    table = markdown(["", "d", "spdiv, a pair", "`potrf` loop", "Ratio"], rows)
    return f"{table}\n\nMeasured on {processor()} ({simd_level()})."


def _apply(function: Callable[[Array], Array], A: Array) -> Array:
    values, vectors = linalg.eigh(A, driver="evd", check_finite=False)
    out: Array = (vectors * function(values)) @ vectors.T
    return out


def _power(p: float, values: Array) -> Array:
    return values**p


def _inverse(A: Array) -> tuple[Array, float]:
    """The inverse, and the logarithm of the determinant."""
    factor, _ = lapack.dpotrf(A.T, lower=True)
    lower, _ = lapack.dpotri(factor, lower=True)
    return lower + np.tril(lower, -1).T, 2 * np.log(factor.diagonal()).sum()


def _kullback(X: Array, Y: Array) -> Array:
    inverses, logs = map(np.array, zip(*map(_inverse, Y), strict=True))
    own = [2 * np.log(lapack.dpotrf(x.T, lower=True)[0].diagonal()).sum() for x in X]
    traces = X.reshape(len(X), -1) @ inverses.reshape(len(Y), -1).T
    out: Array = (traces - X.shape[1] - np.subtract.outer(own, logs)) / 2
    return out


def _log_spectra(X: Array, Y: Array) -> Array:
    factors = [lapack.dpotrf(y.T, lower=True)[0] for y in Y]
    whitened = [[lapack.dsygst(x.T, f, lower=True)[0] for f in factors] for x in X]
    out: Array = np.log(np.linalg.eigvalsh(np.array(whitened)))
    return out


def _euclid(X: Array, Y: Array) -> Array:
    out: Array = cdist(X.reshape(len(X), -1), Y.reshape(len(Y), -1))
    return out


def _checked(X: Array) -> Array:
    assert all(lapack.dpotrf(x.T, lower=True, clean=False)[1] == 0 for x in X)
    return X


def _wasserstein(X: Array, Y: Array) -> Array:
    factors = [lapack.dpotrf(y.T, lower=True)[0] for y in Y]
    products = [[lapack.dsygst(x.T, f, itype=2, lower=True)[0] for f in factors] for x in X]
    roots = np.sqrt(np.linalg.eigvalsh(np.array(products))).sum(axis=2)
    traces = np.add.outer(np.trace(X, axis1=1, axis2=2), np.trace(Y, axis1=1, axis2=2))
    out: Array = np.sqrt(traces - 2 * roots)
    return out


def _midpoint(A: Array, B: Array) -> Array:
    values, vectors = linalg.eigh(B, A, check_finite=False)
    factor = A @ vectors * values**0.25
    out: Array = factor @ factor.T
    return out


def _logs(X: Array) -> Array:
    return np.array([_apply(np.log, x) for x in X])


def _stein_mean(X: Array) -> Array:
    mean: Array = X.mean(axis=0)
    while True:
        last, mean = mean, _inverse(2 * sum(_inverse(mean + x)[0] for x in X) / len(X))[0]
        if np.linalg.norm(mean - last) < TOLERANCE * np.linalg.norm(mean):
            return mean


def _riemann_mean(X: Array) -> Array:
    mean: Array = X.mean(axis=0)
    while True:
        factor = linalg.cholesky(mean, lower=True)
        whitener, _ = lapack.dtrtri(factor, lower=True)
        step = _logs(whitener @ X @ whitener.T).mean(axis=0)
        mean = factor @ _apply(np.exp, step) @ factor.T
        if np.linalg.norm(step) < TOLERANCE:
            return mean


def _wasserstein_mean(X: Array) -> Array:
    mean: Array = X.mean(axis=0)
    while True:
        factor = linalg.cholesky(mean, lower=True)
        roots = np.mean([_apply(np.sqrt, factor.T @ x @ factor) for x in X], axis=0)
        factor = linalg.solve_triangular(factor.T, roots)
        last, mean = mean, factor @ factor.T
        if np.linalg.norm(mean - last) < TOLERANCE * np.linalg.norm(mean):
            return mean


def _jobs(d: int) -> Iterator[tuple[str, Call, Call]]:
    X, Y = matrices(4, d, 1), matrices(4, d, 2)
    metrics: dict[str, Callable[[Array, Array], Array]] = {
        "riemann": lambda X, Y: np.linalg.norm(_log_spectra(X, Y), axis=2),
        "logeuclid": lambda X, Y: _euclid(_logs(X), _logs(Y)),
        "kullback": _kullback,
        "wasserstein": _wasserstein,
        "euclid": lambda X, Y: _euclid(_checked(X), _checked(Y)),
    }
    for metric, theirs in metrics.items():
        for n in (1, 4):
            ours = partial(spdiv.pairwise, X[:n], Y[:n], metric)
            yield f"{metric}, {n} x {n} pairs", ours, partial(theirs, X[:n], Y[:n])
    means: dict[str, Callable[[Array], Array]] = {
        "stein": _stein_mean,
        "riemann": _riemann_mean,
        "logeuclid": lambda X: _apply(np.exp, _logs(X).mean(axis=0)),
        "wasserstein": _wasserstein_mean,
    }
    for metric, mean in means.items():
        yield f"{metric} mean of 4", partial(spdiv.mean, X, metric, tol=TOLERANCE), partial(mean, X)
    A, B = X[:2]
    functions = {"logm": np.log, "expm": np.exp, "sqrtm": np.sqrt}
    for name, function in functions.items():
        yield f"`{name}`", partial(getattr(spdiv, name), A), partial(_apply, function, A)
    for p in (0.3, 2.5):
        yield f"`powm`, p = {p}", partial(spdiv.powm, A, p), partial(_apply, partial(_power, p), A)
    yield "`geodesic`", partial(spdiv.geodesic, A, B, 0.5), partial(_midpoint, A, B)


def others() -> str:
    rows: dict[str, list[str]] = {}
    for d in JOB_SIZES:
        for name, ours, theirs in _jobs(d):
            a, b = _race(ours, theirs)
            rows.setdefault(name, [name]).extend([duration(a), figure(b / a)])
    header = [cell for d in JOB_SIZES for cell in (f"spdiv, d = {d}", "Times SciPy")]
    return markdown(["", *header], list(rows.values()))
