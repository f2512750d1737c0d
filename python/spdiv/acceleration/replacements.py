"""pyRiemann's functions, answered by the core.

Each has the signature of its original, by which a changed pyRiemann is noticed, and gives the same
shape and dtype. Where it raises, the original runs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.arrays import Array, as_weights, check_definite, encode_labels, hermitian_part
from .._core.packed import Packed
from ..estimators.fgmdm.fisher import fisher_basis
from ..geometry.divergences import distance, kneighbors, pairwise
from ..geometry.functions import geodesic
from ..geometry.linalg import apply
from ..geometry.means import harmonic_mean, mean_of
from ..geometry.tangent import from_tangent_vectors, tangent_vectors, vector_length
from ..signals.estimators import from_core
from .patch import OtherOption, Unsupported
from .versions import is_0_11, module_of

Function = Callable[..., Any]

REPLACEMENTS: dict[tuple[str, str], Function] = {}
"""By the module in pyRiemann 0.12, and the name in it."""

_GEOMETRIES = "logeuclid", "riemann", "wasserstein"
_DISTANCES = "kullback", "kullback_sym", "logdet", "thompson", *_GEOMETRIES
_ESTIMATORS = {
    "corr": "_corr",
    "cov": "_cov",
    "lwf": "_lwf",
    "oas": "_oas",
    "scm": "covariance_scm",
}
NUMPYS = {"_corr": np.corrcoef, "_cov": np.cov}
"""What 0.11 has in place of those two functions."""

_FLOATS = {np.dtype(code) for code in "fdFD"}


def _replaces(module: str, name: str | None = None) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        REPLACEMENTS[module, name or function.__name__] = function
        return function

    return register


def _check(*arrays: Any, ndim: int | None = None, integers: bool = False) -> None:
    """Fall back unless all are plain arrays of floats. joblib's workers get memmaps."""
    for array in arrays:
        if type(array) is not np.ndarray and type(array) is not np.memmap:
            raise Unsupported(f"type {type(array).__name__}")
        if array.dtype not in _FLOATS and not (integers and array.dtype.kind in "iu"):
            raise Unsupported(f"dtype {array.dtype}")
        if not array.size or array.dtype.kind != arrays[0].dtype.kind:
            raise Unsupported("real with complex" if array.size else "empty")
        if ndim is not None and array.ndim != ndim:
            raise OtherOption(f"{array.ndim} axes")


def _check_spd(*arrays: Any, ndim: int | None = None) -> None:
    """Fall back, too, where a matrix is so near singular that rounding decides the result."""
    _check(*arrays)
    for X in arrays:
        shrunk = X.reshape(-1, *X.shape[-2:]).copy()
        # With a weaker direction than this, the last bit moves a result by over 1e-7.
        np.einsum("nii->ni", shrunk.real)[...] *= 1 - 1e-9
        check_definite(shrunk)
    _check(*arrays, ndim=ndim)


def _unless_0_11(differs: bool, what: str) -> None:
    if differs and is_0_11():
        raise Unsupported(f"{what} in pyRiemann 0.11")


def _wide(dtype: Any) -> Any:
    """The dtype of a result that 0.11 promotes to double precision."""
    return np.promote_types(dtype, float) if is_0_11() else dtype


def _cast(result: Array, dtype: Any) -> Array:
    if result.dtype == dtype:
        return result
    with np.errstate(over="raise", under="ignore"):
        return result.astype(dtype)


def _named(option: str, value: Any, known: Any, table: str, function: str = "") -> str:
    """A name that the core knows, and that means in pyRiemann's table what it did as shipped."""
    if not isinstance(value, str):
        raise OtherOption(f"callable {option}")
    module, _, name = table.partition(".")
    own = vars(module_of(f"geometry.{module}"))
    shipped = function or name.replace("functions", value)
    if value not in known or own[name][value] is not own.get(shipped, NUMPYS.get(shipped)):
        raise OtherOption(f"{option} {value}")
    return value


# Matrix functions


def _unary(function: str, exponent: float) -> Function:
    def replacement(C: Array) -> Array:
        (_check if function == "exp" else _check_spd)(C)
        return _cast(apply(function, exponent, C), C.dtype)

    return replacement


_replaces("geometry.base", "expm")(_unary("exp", 0.0))
_replaces("geometry.base", "logm")(_unary("log", 0.0))
_replaces("geometry.base", "sqrtm")(_unary("power", 0.5))
_replaces("geometry.base", "invsqrtm")(_unary("power", -0.5))


@_replaces("geometry.base")
def powm(C: Array, alpha: float) -> Array:
    _check_spd(C)
    if not isinstance(alpha, int | float | np.integer):
        raise OtherOption(f"alpha of type {type(alpha).__name__}")
    return _cast(apply("power", float(alpha), C), np.result_type(C, alpha))


# Distances


def _distance(metric: str) -> Function:
    def replacement(A: Array, B: Array, squared: bool = False) -> Any:
        _check_spd(A, B)
        _unless_0_11(A.shape != B.shape, "two shapes")
        values = np.asarray(distance(A, B, metric))
        return _cast(values**2 if squared else values, np.result_type(A.real, B.real))[()]

    return replacement


for _metric in _DISTANCES:
    _replaces("geometry.distance", f"distance_{_metric}")(_distance(_metric))


def _distance_name(metric: Any) -> str:
    return _named("metric", metric, _DISTANCES, "distance.distance_functions")


@_replaces("geometry.distance")
def pairwise_distance(
    X: Array, Y: Any = None, metric: Any = "riemann", squared: bool = False
) -> Any:
    others = X if Y is None else Y
    _check_spd(X, others, ndim=3)
    values = pairwise(X, Y, _distance_name(metric))
    dtype = np.result_type(X.real, others.real) if metric == "logeuclid" else _wide(X.real.dtype)
    return _cast(values**2 if squared else values, dtype)


@_replaces("classification", "MDM._predict_distances")
def _predict_distances(self: Any, X: Array) -> Array:
    means = self.covmeans_
    _check_spd(X, means, ndim=3)
    values = pairwise(X, means, _distance_name(self._metric_dist))
    return _cast(values, _wide(np.result_type(X.real, means.real)))


@_replaces("classification", "KNearestNeighbor.predict")
def _predict_by_neighbors(self: Any, X: Array) -> Any:
    module, k = module_of("classification"), self.n_neighbors
    _check_spd(X, self.covmeans_, ndim=3)
    if self._predict_distances.__func__ is not module.MDM._predict_distances:
        raise OtherOption("a subclass's distances")
    if not 0 < k < len(self.covmeans_):
        raise OtherOption("n_neighbors")
    values, nearest = kneighbors(X, self.covmeans_, k + 1, _distance_name(self._metric_dist))
    # pyRiemann's sort is not stable, so only it knows which of two equals it would take.
    if (values[:, k - 1] == values[:, k]).any():
        raise OtherOption("tied neighbours")
    return module._mode_2d(self.classmeans_[nearest[:, :k]], axis=1)


# Means


def _mean(X: Array, metric: str, sample_weight: Any, tol: float = 1e-10) -> Array:
    """In double precision, to which pyRiemann's weights promote it."""
    if X.ndim > 3:
        return np.stack([_mean(stack, metric, sample_weight, tol) for stack in X])
    _check(X, ndim=3)
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight)
    if weights.ndim != 1 or (weights.dtype != np.float64 and weights.dtype.kind not in "iu"):
        raise OtherOption("sample_weight")
    weights = as_weights(weights, len(X))
    if len(X) == 1:
        return hermitian_part(X[0])
    packed = Packed(X)
    if not weights.all():
        packed, weights = packed[np.flatnonzero(weights)], weights[weights > 0]
    if metric == "harmonic":
        return harmonic_mean(packed, weights)
    return mean_of(packed, metric, weights, tol)


def _closed_mean(metric: str) -> Function:
    def replacement(X: Array, sample_weight: Any = None, **kwargs: Any) -> Array:
        _check_spd(X)
        mean = _mean(X, metric, sample_weight)
        dtype = _wide(X.dtype) if metric == "harmonic" else X.dtype
        return _cast(mean, dtype) if sample_weight is None else mean

    return replacement


for _metric in "harmonic", "logeuclid":
    _replaces("geometry.mean", f"mean_{_metric}")(_closed_mean(_metric))


def _converged(
    X: Array, metric: str, weights: Any, tol: float, default: float, maxiter: int, init: Any
) -> Array:
    """An iterative mean, if the caller asks for the mean itself, not a step on the way."""
    _check_spd(X)
    if init is not None:
        raise OtherOption("init")
    if not isinstance(maxiter, int) or maxiter < 50:
        raise OtherOption("maxiter")
    # Further down, it is rounding that decides whether pyRiemann warns.
    if not 1e-10 <= tol <= default:
        raise OtherOption("tol")
    # pyRiemann takes one more step after it has met its own 1e-8.
    mean = _mean(X, metric, weights, min(tol, 1e-9))
    if is_0_11():  # It scales the caller's weights in place, and later steps are fitted with those.
        module_of("geometry.mean").check_weights(weights, X.shape[-3])
    return mean


@_replaces("geometry.mean")
def mean_riemann(
    X: Array, *, tol: float = 1e-8, maxiter: int = 50, init: Any = None, sample_weight: Any = None
) -> Array:
    return _converged(X, "riemann", sample_weight, tol, 1e-8, maxiter, init)


@_replaces("geometry.mean")
def mean_logdet(
    X: Array, *, tol: float = 1e-4, maxiter: int = 50, init: Any = None, sample_weight: Any = None
) -> Array:
    return _converged(X, "stein", sample_weight, tol, 1e-4, maxiter, init)


@_replaces("geometry.mean")
def mean_wasserstein(
    X: Array, tol: float = 1e-8, maxiter: int = 50, init: Any = None, sample_weight: Any = None
) -> Array:
    return _converged(X, "wasserstein", sample_weight, tol, 1e-8, maxiter, init)


# Geodesics, tangent spaces and kernels


def _geodesic(metric: str) -> Function:
    def replacement(A: Array, B: Array, alpha: Any = 0.5) -> Array:
        _check_spd(A, B)
        if not isinstance(alpha, int | float):
            _check(alpha)
            _unless_0_11(True, "an array for alpha")
            if alpha.shape != A.shape[:-2]:
                raise Unsupported("alpha")
        return _cast(geodesic(A, B, alpha, metric), np.result_type(A, B, alpha))

    return replacement


for _metric in _GEOMETRIES:
    _replaces("geometry.geodesic", f"geodesic_{_metric}")(_geodesic(_metric))


def _check_chart(X: Array, Cref: Array) -> None:
    _check(X, Cref)
    _check_spd(Cref, ndim=2)
    # pyRiemann's vectors are then complex, and the core's are real.
    if X.dtype.kind == "c":
        raise OtherOption("complex")


@_replaces("geometry.tangentspace")
def tangent_space(X: Array, Cref: Array, *, metric: Any = "riemann") -> Array:
    _check_spd(X)
    _check_chart(X, Cref)
    name = _named("metric", metric, _GEOMETRIES, "tangentspace.log_map_functions")
    return _cast(tangent_vectors(X, Cref, name), _wide(np.result_type(X, Cref)))


@_replaces("geometry.tangentspace")
def untangent_space(T: Array, Cref: Array, *, metric: Any = "riemann") -> Array:
    _check_chart(T, Cref)
    name = _named("metric", metric, _GEOMETRIES, "tangentspace.exp_map_functions")
    matrices = from_tangent_vectors(T, Cref, name)
    if matrices.dtype.kind == "c":
        raise Unsupported("vectors of another length")
    return _cast(matrices, np.result_type(T, Cref))


@_replaces("tangentspace", "FGDA._fit_lda")
def _fit_lda(self: Any, X: Array, y: Any, sample_weight: Any = None) -> Any:
    """The projection on Fisher's subspace, without LDA's square matrix of all features."""
    module = module_of("tangentspace")
    _check_spd(X, ndim=3)
    classes, codes = encode_labels(y, len(X))
    if vector_length(X.shape[-1], False) <= len(X):
        raise OtherOption("few features")
    if X.dtype != np.float64 or np.ndim(y) != 1 or classes.dtype.kind not in "iuU":
        raise OtherOption("dtype")
    vectors = self._ts.fit_transform(X, sample_weight=sample_weight)
    # `fisher_basis` has rules of its own for pairs, and for features that hardly vary in a class.
    within = np.array([vectors[codes == code].std(axis=0) for code in range(len(classes))])
    total, few = vectors.std(axis=0), len(classes) < 2 or np.bincount(codes).min() < 3
    if few or within.min() <= 1e-4 * total.max() or (within.max(axis=0) < 0.1 * total).any():
        raise OtherOption("degenerate classes")
    basis = fisher_basis(vectors.copy(), codes, len(classes))
    self.classes_, self._W = classes, basis.T @ basis
    self._lda = module.LDA(n_components=len(classes) - 1, solver="lsqr", shrinkage="auto")
    return vectors


def _gram(rows: Array, columns: Array, reg: Any) -> Array:
    gram: Array = rows @ columns.T
    if reg is not None:
        gram.flat[:: len(gram) + 1] += reg
    return gram


@_replaces("geometry.kernel")
def kernel_riemann(X: Array, Y: Any = None, *, Cref: Any = None, reg: float = 1e-10) -> Array:
    others = X if Y is None else Y
    _check_spd(X, others, ndim=3)
    reference = mean_riemann(X) if Cref is None else Cref
    _check(X, reference)
    _check_spd(reference, ndim=2)
    rows = tangent_vectors(X, reference)
    columns = rows if others is X else tangent_vectors(others, reference)
    gram = _gram(rows, columns, reg if Y is None else None)
    return _cast(gram, np.result_type(X, others, reference))


@_replaces("geometry.kernel")
def _apply_matrix_kernel(Xt: Array, Y: Array, are_xy_equal: bool, reg: float) -> Array:
    _check(Xt, Y, ndim=3)
    rows, columns = Xt.reshape(len(Xt), -1), Y.mT.reshape(len(Y), -1)
    with np.errstate(all="ignore"):
        return _gram(rows, columns, reg if are_xy_equal else None)


# Covariances


def _estimate(X: Array, estimator: str, options: dict[str, Any]) -> Array:
    _check(X, integers=True)
    if options:
        raise OtherOption(next(iter(options)))
    if X.shape[-1] < 2:
        raise Unsupported("one sample")
    _unless_0_11(X.shape[:-1] == (1,), "one channel")  # NumPy's estimators give a scalar.
    # From single precision, the core would drop the directions that hold only rounding.
    trials = X.reshape(-1, *X.shape[-2:]).astype(np.result_type(X, float), "C", copy=False)
    matrices = from_core(trials, estimator, None)
    # What is done next with a singular matrix hangs on its last bits, so they must be pyRiemann's.
    _check_spd(matrices)
    single = estimator in ("lwf", "oas") and X.dtype.kind in "fc"
    shape = (*X.shape[:-1], X.shape[-2])
    return _cast(matrices.reshape(shape), X.dtype if single else matrices.dtype)


def _estimator(name: str) -> Function:
    def replacement(X: Array, **kwds: Any) -> Array:
        _check(X, ndim=2, integers=True)
        return _estimate(X, name, kwds)

    return replacement


for _name in "corr", "cov", "lwf", "oas":
    _replaces("geometry.covariance", _ESTIMATORS[_name])(_estimator(_name))


@_replaces("geometry.covariance")
def covariance_scm(X: Array, *, assume_centered: bool = False, weights: Any = None) -> Array:
    if assume_centered or weights is not None:
        raise OtherOption("assume_centered" if assume_centered else "weights")
    return _estimate(X, "scm", {})


@_replaces("geometry.covariance")
def covariances(X: Array, estimator: Any = "cov", **kwds: Any) -> Array:
    shipped = _ESTIMATORS.get(estimator, "") if isinstance(estimator, str) else ""
    name = _named("estimator", estimator, _ESTIMATORS, "covariance.cov_est_functions", shipped)
    return _estimate(X, name, kwds)


@_replaces("geometry.covariance")
def covariances_EP(X: Array, P: Array, estimator: Any = "cov", **kwds: Any) -> Any:
    _check(X, integers=True)
    _check(P, ndim=2, integers=True)
    prototypes = np.broadcast_to(P, X.shape[:-2] + P.shape)
    return covariances(np.concatenate([prototypes, X], axis=-2), estimator, **kwds)


@_replaces("geometry.covariance")
def block_covariances(X: Array, blocks: Any, estimator: Any = "cov", **kwds: Any) -> Array:
    _check(X)
    if sum(blocks) != X.shape[-2] or min(blocks) < 1:
        raise Unsupported("blocks")
    _unless_0_11(X.dtype.kind == "c", "complex")
    matrices = np.zeros((*X.shape[:-1], X.shape[-2]), _wide(X.dtype))
    for size, end in zip(blocks, np.cumsum(blocks), strict=True):
        block = slice(end - size, end)
        matrices[..., block, block] = covariances(X[..., block, :], estimator, **kwds)
    return matrices
