"""An exact lasso for nearly parallel atoms, on which coordinate descent crawls."""

import numpy as np
from scipy.optimize import nnls

from .._core.arrays import Floats, Indices

# Atoms that join the working set in one round.
_RECRUITS = 48


def lasso(atoms: Floats, query: Floats, penalty: float, allowed: Indices) -> Floats:
    """Minimise |query - x atoms|^2 / 2 + penalty |x|_1 over the `allowed` rows of `atoms`.

    The atoms and the query have at most unit length. Few atoms end up in use, so the problem is
    solved on a working set, which grows until no other atom would lower the objective.
    """
    x = np.zeros(len(atoms))
    working = np.empty(0, np.intp)
    waiting = allowed
    while True:
        pull = np.abs(atoms @ (query - x[working] @ atoms[working]))[waiting]
        strongest = np.argsort(-pull, kind="stable")[:_RECRUITS]
        strongest = strongest[pull[strongest] > penalty * (1 + 1e-9)]
        if len(strongest) == 0:
            return x
        working = np.concatenate([working, waiting[strongest]])
        waiting = np.delete(waiting, strongest)
        x[working] = _solve(atoms[working], query, penalty)


def _solve(atoms: Floats, query: Floats, penalty: float) -> Floats:
    """The lasso's dual asks for the shortest fit r with |atoms (query - r)| <= penalty.

    That is a least-distance problem, which non-negative least squares solves (Lawson and Hanson).
    Its multipliers are the positive and negative parts of the code.
    """
    k = len(atoms)
    # Only inner products matter, and R has the atoms' in at most k dimensions.
    R = np.asarray(np.linalg.qr(atoms.T, mode="r"))
    cosines = atoms @ query
    bounds = np.concatenate([cosines, -cosines]) - penalty
    system = np.vstack([np.hstack([R, -R]), bounds])
    target = np.zeros(len(system))
    target[-1] = 1
    u, _ = nnls(system, target, maxiter=100 * k)
    code: Floats = (u[:k] - u[k:]) / (1 - bounds @ u)
    return code
