"""Matrix functions of the floats given, through mpmath."""

import mpmath
import numpy as np

DIGITS = 200


def _floats(matrix, like):
    return np.array(matrix.tolist(), dtype=np.result_type(*like, float))


def spectral(a, function):
    values, vectors = mpmath.eigh((a + a.H) / 2)
    return vectors * mpmath.diag([function(value) for value in values]) * vectors.H


def power(a, p):
    return spectral(a, lambda value: value**p)


def evaluate(formula, *arrays):
    """A formula in mpmath's matrices, rounded to an array."""
    with mpmath.workdps(DIGITS):
        return _floats(formula(*(mpmath.matrix(array.tolist()) for array in arrays)), arrays)


def function(A, scalar):
    return evaluate(lambda a: spectral(a, scalar), A)


def transport(a, b):
    """The symmetric T with T a T = b."""
    root, inverse = power(a, 0.5), power(a, -0.5)
    return inverse * power(root * b * root, 0.5) * inverse


def whitened_log(x, r):
    inverse = power(r, -0.5)
    return spectral(inverse * x * inverse, mpmath.log)


def geodesic(A, B, t, metric):
    def riemann(a, b):
        root, inverse = power(a, 0.5), power(a, -0.5)
        return root * power(inverse * b * inverse, t) * root

    def logeuclid(a, b):
        log = spectral(a, mpmath.log) * (1 - t) + spectral(b, mpmath.log) * t
        return spectral(log, mpmath.exp)

    def wasserstein(a, b):
        move = mpmath.eye(len(A)) * (1 - t) + transport(a, b) * t
        return move * a * move

    formulas = {
        "riemann": riemann,
        "logeuclid": logeuclid,
        "euclid": lambda a, b: a * (1 - t) + b * t,
        "wasserstein": wasserstein,
    }
    t = mpmath.mpf(t)
    return evaluate(formulas[metric], A, B)


def scaled_error(found, expected):
    """The largest error of a positive definite matrix, in the units of each entry's channels."""
    deviations = np.sqrt(np.diagonal(expected, axis1=-2, axis2=-1).real)
    return (abs(found - expected) / deviations[..., None] / deviations[..., None, :]).max()
