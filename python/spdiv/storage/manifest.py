"""Estimators to and from the JSON manifest of a model file, and the arrays that it names."""

from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._core.arrays import Array
from .._core.references import References
from ..images.voting import TilePipeline
from ..learning.base import Estimator
from ..learning.state import Record, check_state, declared, fields_of
from .migrations import EveryTilePipeline, Stored, migrate, migrate_pipeline

# The only classes that a file can name: the public ones, whose names alone start with a capital.
CLASSES: dict[str, type[BaseEstimator]] = {
    name: kind
    for module in map(import_module, ("spdiv", "spdiv.baselines"))
    for name in module.__all__
    if name[0].isupper() and issubclass(kind := getattr(module, name), BaseEstimator)
}
RECORDS = {kind.__name__: kind for kind in Record.__subclasses__()}
PIPELINES = {kind.__name__: kind for kind in (Pipeline, TilePipeline, EveryTilePipeline)}


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _with_extras(model: BaseEstimator, extras: dict[str, Any]) -> BaseEstimator:
    for key in extras:
        if not _is_fitted_name(key) or hasattr(type(model), key):
            raise ValueError(f"{key!r} is not a fitted attribute")
    vars(model).update(extras)
    return model


class Encoder:
    """Describes models as JSON, and collects their arrays."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}

    def model(self, model: Any) -> dict[str, Any]:
        if type(model) in PIPELINES.values():
            steps = [
                [name, None if step in (None, "passthrough") else self.model(step)]
                for name, step in model.steps
            ]
            extras = {
                key: self.value(value, f"{type(model).__name__}.{key}")
                for key, value in vars(model).items()
                if _is_fitted_name(key)
            }
            return {"class": type(model).__name__, "steps": steps, "extras": extras}
        name = type(model).__name__
        if CLASSES.get(name) is not type(model):
            raise TypeError(f"save stores spdiv's estimators and Pipelines of them, not a {name}")
        check_is_fitted(model)
        fitted = {key: value for key, value in vars(model).items() if _is_fitted_name(key)}
        state = {key: fitted.pop(key) for key in declared(type(model)) if key in fitted}
        parameters = model.get_params(deep=False) | dict.fromkeys(getattr(model, "_unsaved", ()))
        parts = {"parameters": parameters, "state": state, "extras": fitted}
        return {"class": name} | {
            part: {key: self.value(value, f"{name}.{key}") for key, value in values.items()}
            for part, values in parts.items()
        }

    def value(self, value: object, where: str) -> object:
        # A date's item() may be a plain number.
        match (
            value.item() if isinstance(value, np.generic) and value.dtype.kind in "biufU" else value
        ):
            case None | bool() | int() | float() | str() as plain:
                return plain
            case complex() | np.generic():
                return {"scalar": self.value(np.asarray(value), where)}
            case np.ma.MaskedArray():
                pass  # The file would lose its mask.
            case (list() | range()) as items:
                return [self.value(item, where) for item in items]
            case tuple(items):
                return {"tuple": self.value(list(items), where)}
            case dict(items):
                return {"dict": [self.value(list(item), where) for item in items.items()]}
            case References(matrices=matrices, metric=metric):
                return {"references": self.value(matrices, where), "metric": metric}
            case Record() as record:
                fields = {k: self.value(v, f"{where}.{k}") for k, v in fields_of(record).items()}
                return {"record": type(record).__name__, "fields": fields}
            case BaseEstimator():
                return {"model": self.model(value)}
            case np.ndarray() as array if not array.dtype.hasobject:
                key = f"{len(self.arrays)}.{where}"
                self.arrays[key] = array
                return {"array": key, "shape": list(array.shape)}
            case np.ndarray(ndim=1) as array:
                return {"objects": self.value(array.tolist(), where)}
        raise TypeError(
            f"Cannot save {where}: it holds a {type(value).__name__}, and a model file holds only "
            "numbers, text and arrays"
        )


class Decoder:
    """Rebuilds the models of a file of the given version."""

    def __init__(self, arrays: dict[str, Array], version: int) -> None:
        self.arrays = arrays
        self.version = version

    def model(self, node: dict[str, Any]) -> BaseEstimator:
        if node["class"] in PIPELINES:
            if not node["steps"]:
                raise ValueError("its pipeline is empty")
            pipeline = PIPELINES[node["class"]](
                [
                    (str(name), "passthrough" if step is None else self.model(step))
                    for name, step in node["steps"]
                ]
            )
            extras = {key: self.value(value) for key, value in node.get("extras", {}).items()}
            return _with_extras(migrate_pipeline(pipeline, self.version), extras)
        if node["class"] not in CLASSES:
            raise ValueError(f"{node['class']!r} is not one of spdiv's estimators")
        parts = node["parameters"], node["state"], node.get("extras", {})
        record = Stored(
            CLASSES[node["class"]], *({k: self.value(v) for k, v in p.items()} for p in parts)
        )
        migrate(record, self.version)
        check_state(record.kind, record.state)
        model = _with_extras(record.kind(**record.parameters), record.extras)
        vars(model).update(record.state)
        if isinstance(model, Estimator):
            model._check_loaded()
        return model

    def value(self, node: object) -> Any:
        match node:
            case list():
                return [self.value(item) for item in node]
            case {"tuple": list(items)}:
                return tuple(self.value(items))
            case {"dict": list(items)}:
                return dict(self.value(items))
            case {"references": matrices, "metric": str(metric)}:
                return References(self.value(matrices), metric)
            case {"record": str(name), "fields": dict(fields)}:
                # No field may fall back on a default, which a later release could change.
                kind = RECORDS[name]
                return kind(**{key: self.value(fields[key]) for key in declared(kind) | fields})
            case {"model": dict(model)}:
                return self.model(model)
            case {"array": str(key), **rest}:
                # Each is used once, so that a short manifest cannot multiply a large array.
                array = self.arrays.pop(key)
                if "shape" in rest and list(array.shape) != rest["shape"]:
                    raise ValueError(f"its array {key!r} lacks the shape that it was saved with")
                return array
            case {"scalar": array}:
                return self.value(array)[()]
            case {"objects": list(items)}:
                return np.fromiter(self.value(items), object, len(items))
            case dict():
                raise ValueError("its manifest holds a value of an unknown kind")
        return node
