"""Independent versions of the metrics, and matrices to try them on."""

import mpmath
import numpy as np
import scipy.linalg

import precise

AFFINE = ["stein", "logdet", "riemann", "thompson", "kullback", "kullback_sym"]
METRICS = [*AFFINE, "logeuclid", "euclid", "wasserstein"]
MEANS = ["stein", "riemann", "logeuclid", "euclid", "wasserstein"]
# Scaling both matrices by c scales the value by c to this power, which is 0 for other metrics.
DEGREES = {"euclid": 1, "wasserstein": 0.5}


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def cov(x):
    return x @ adjoint(x) / x.shape[-1]


def signals(seed=0):
    return np.random.default_rng(seed).normal(size=(40, 8, 200))


def random_stack(n, d, seed=0, complex_=False):
    x = np.random.default_rng(seed).normal(size=(2, n, d, 2 * d + 3))
    return cov(x[0] + 1j * x[1] if complex_ else x[0])


def conditioned(d, condition, rng):
    basis = np.linalg.qr(rng.normal(size=(d, d)))[0]
    matrix = basis * np.geomspace(1, condition, d) @ basis.T
    return (matrix + matrix.T) / 2


def nearby(A, size, rng):
    """A matrix whose eigenvalues relative to A are within about `size` of 1."""
    factor, step = np.linalg.cholesky(A), rng.normal(size=A.shape)
    change = factor @ (step + step.T) @ factor.T * (size / (4 * np.sqrt(len(A))))
    return A + (change + change.T) / 2


def stein(X, Y):
    """Every pair's J, by the definition."""
    own = [np.linalg.slogdet(Z)[1] for Z in (X, Y)]
    middle = np.array([np.linalg.slogdet((x + Y) / 2)[1] for x in X])
    return middle - (own[0][:, None] + own[1]) / 2


def patterns(X, y, queries=None):
    values = stein(X if queries is None else queries, X)
    member = np.equal.outer(y, np.unique(y))
    return values @ member / (member.sum(0) - (member if queries is None else 0))


def _from_logs(logs, metric, lib):
    stein_terms = [lib.log1p(2 * lib.sinh(t / 4) ** 2) for t in logs]
    return {
        "stein": lambda: sum(stein_terms),
        "logdet": lambda: lib.sqrt(sum(stein_terms)),
        "riemann": lambda: lib.sqrt(sum(t * t for t in logs)),
        "thompson": lambda: max(abs(t) for t in logs),
        "kullback": lambda: sum(lib.expm1(t) - t for t in logs) / 2,
        "kullback_sym": lambda: sum(2 * lib.sinh(t / 2) ** 2 for t in logs),
    }[metric]()


def spectral(A, function):
    values, vectors = np.linalg.eigh(A)
    return vectors * function(values)[..., None, :] @ adjoint(vectors)


def logm(A):
    return spectral(A, np.log)


def nearest_factor(X, factor):
    """The factor of X that is nearest to the one given."""
    lower = np.linalg.cholesky(X)
    left, _, right = np.linalg.svd(adjoint(lower) @ factor)
    return lower @ left @ right


def pairwise(X, Y, metric):
    """Any metric through SciPy, for well-conditioned matrices."""
    if metric == "logeuclid":
        return np.linalg.norm(logm(X)[:, None] - logm(Y), axis=(2, 3))
    if metric == "euclid":
        return np.linalg.norm(X[:, None] - Y, axis=(2, 3))
    if metric == "wasserstein":
        factors = np.linalg.cholesky(X)[:, None]
        return np.linalg.norm(nearest_factor(Y, factors) - factors, axis=(2, 3))
    logs = [[np.log(scipy.linalg.eigvalsh(x, y)) for y in Y] for x in X]
    return np.array([[_from_logs(t, metric, np) for t in row] for row in logs])


def exact(A, B, metrics, digits=80):
    """Each metric's value for the floats given, through mpmath."""
    with mpmath.workdps(digits):
        a, b = mpmath.matrix(A.tolist()), mpmath.matrix(B.tolist())
        scale = mpmath.diag([1 / mpmath.sqrt(b[i, i]) for i in range(len(B))])
        whiten = mpmath.cholesky(scale * b * scale) ** -1 * scale
        logs = [mpmath.log(e) for e in mpmath.eigsy(whiten * a * whiten.T, eigvals_only=True)]
        others = {
            "logeuclid": lambda: mpmath.mnorm(_exact_log(a) - _exact_log(b), "f"),
            "euclid": lambda: mpmath.mnorm(a - b, "f"),
            "wasserstein": lambda: _exact_wasserstein(a, b),
        }
        return [float(others[m]() if m in others else _from_logs(logs, m, mpmath)) for m in metrics]


def _exact_log(a):
    return precise.spectral(a, mpmath.log)


def _exact_wasserstein(a, b):
    root = precise.power(a, 0.5)
    values = mpmath.eigsy(root * b * root, eigvals_only=True)
    return mpmath.sqrt(sum(a[i, i] + b[i, i] - 2 * abs(e) ** 0.5 for i, e in enumerate(values)))
