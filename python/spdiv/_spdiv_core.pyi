from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Call: TypeAlias = tuple[int | None, Callable[[str, float], None] | None]
_Cube: TypeAlias = NDArray[Any]
_Floats: TypeAlias = NDArray[np.float64]
_Sizes: TypeAlias = NDArray[np.uintp]

__version__: str
ESTIMATORS: list[str]
# The size of each set of features, and how many pixels away it can look.
FEATURES: dict[str, tuple[int, int]]
MAX_SIZE: int
METRICS: list[str]
# The metrics that are symmetric, are squared distances, depend on units, and have geodesics.
SYMMETRIC: list[str]
SQUARES: list[str]
WITH_UNITS: list[str]
GEOMETRIES: list[str]
SINGULAR_F32: float
SINGULAR_F64: float

@final
class Packed:
    def __new__(cls, matrices: _Cube, name: str, call: _Call) -> Self: ...
    def subset(self, rows: _Sizes, call: _Call) -> Packed: ...
    def shifted(self, offset: _Cube, call: _Call) -> Packed: ...
    def mean(self, metric: str, weights: _Floats, tolerance: float, call: _Call) -> _Floats: ...
    def harmonic_mean(self, weights: _Floats, margin: float, call: _Call) -> _Floats: ...

_Matrices: TypeAlias = _Cube | Packed

@final
class Set:
    def __new__(
        cls, matrices: _Matrices, metric: str, name: str, call: _Call, only_queries: bool = False
    ) -> Self: ...
    def pairwise(self, queries: Set | None, out: _Floats, call: _Call) -> None: ...
    def paired(
        self, queries: Set, axes: Sequence[tuple[int, int, int]], out: _Floats, call: _Call
    ) -> None: ...
    def group_sums(
        self,
        queries: Set | None,
        labels: _Sizes,
        weights: _Floats | None,
        out: _Floats,
        call: _Call,
    ) -> None: ...
    def kneighbors(
        self, queries: Set | None, values: _Floats, indices: _Sizes, call: _Call
    ) -> None: ...

@final
class Trials:
    def __new__(cls, signals: _Cube, scales: _Floats, loudest: float, call: _Call) -> Self: ...
    def view(self, kind: str, counts: Sequence[int], numbers: _Floats, call: _Call) -> _Floats: ...

def chart_vectors(
    blocks: _Cube, arrays: Sequence[_Floats], guards: Sequence[float], out: _Floats, call: _Call
) -> None: ...
def radial(
    table: _Floats, squares: Sequence[_Floats] | None, width: float, out: _Floats, call: _Call
) -> None: ...
def primal_ridge(
    moments: _Floats, penalty: _Floats | None, factors: Sequence[float], out: _Floats, call: _Call
) -> bool: ...
def dual_ridge(
    tables: Sequence[_Floats],
    slack: _Floats,
    folds: _Sizes,
    last: int,
    out: Sequence[_Floats],
    call: _Call,
) -> bool: ...
def calibrate(
    tables: _Floats, codes: _Sizes, rows: Sequence[_Floats], call: _Call
) -> list[list[float]]: ...
def single(a: object, b: object, metric: object) -> float | None: ...
def paired_stacks(a: _Cube, b: _Cube, metric: str, out: _Floats, call: _Call) -> None: ...
def leave_one_out_means(sums: _Floats, labels: _Sizes, weights: _Floats | None) -> None: ...
def is_spd(matrices: _Cube, call: _Call) -> NDArray[np.bool_]: ...
def check(matrices: _Cube, definite: bool, name: str, call: _Call) -> None: ...
def apply(function: str, exponent: float, matrices: _Cube, out: _Floats, call: _Call) -> None: ...
def eigh(matrices: _Cube, out: _Floats, call: _Call) -> None: ...
def congruence(
    matrices: _Matrices, definite: bool, filters: _Floats, out: _Floats, call: _Call
) -> None: ...
def geodesic(
    metric: str, starts: _Cube, ends: _Cube, times: _Floats, out: _Floats, call: _Call
) -> None: ...
def tangent_vectors(
    metric: str, matrices: _Matrices, reference: _Cube, out: _Floats, call: _Call
) -> None: ...
def from_tangent_vectors(
    metric: str, vectors: _Floats, reference: _Cube, out: _Floats, call: _Call
) -> None: ...
def log_vectors(
    matrices: _Matrices, whitener: _Floats | None, offset: _Cube | None, out: _Floats, call: _Call
) -> None: ...
def covariances(
    signals: _Cube, estimator: str, units: Sequence[int] | None, out: _Floats, call: _Call
) -> None: ...
def band_pass(
    signals: _Cube,
    complex: bool,
    designs: _Floats,
    paddings: Sequence[int],
    odd: bool,
    out: _Floats,
    call: _Call,
) -> None: ...
def spatial_filter(
    signals: _Cube, complex: bool, weights: _Floats, out: _Floats, call: _Call
) -> None: ...
def describe(
    images: Sequence[_Floats], features: str, regions: _Sizes | None, out: _Floats, call: _Call
) -> None: ...
def summarise(pixels: _Cube, size: tuple[int, int], call: _Call) -> _Floats: ...
def simd_level() -> str: ...
def default_threads() -> int: ...
def limit_threads(count: int) -> None: ...
