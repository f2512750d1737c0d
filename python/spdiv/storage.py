"""Models as .npz files without pickle. docs/model-format.md describes the format."""

import json
import os
import secrets
import shutil
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._core.arrays import Array
from ._core.references import References
from .learning.base import MatrixClassifier, MatrixEstimator

FORMAT = "spdiv-model"
VERSION = 1
# The only classes that a file can name: the public ones, whose names alone start with a capital.
CLASSES: dict[str, type[BaseEstimator]] = {
    name: kind
    for module in map(import_module, ("spdiv", "spdiv.baselines"))
    for name in module.__all__
    if name[0].isupper() and issubclass(kind := getattr(module, name), BaseEstimator)
}


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted spdiv estimator, or a scikit-learn Pipeline of them, to one .npz file.

    The file appears whole or not at all: if saving fails, an older file at `path` stays.

    Parameters
    ----------
    model : estimator or Pipeline
    path : str or path-like
        Used as it is; no suffix is added.

    Raises
    ------
    TypeError
        If the model holds something that only pickle could store, such as a function.

    Examples
    --------
    >>> import numpy as np, pathlib, spdiv, tempfile
    >>> model = spdiv.NearestMeanClassifier().fit([np.eye(2), 9 * np.eye(2)], ["low", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     spdiv.save(model, pathlib.Path(folder, "model.npz"))
    ...     spdiv.load(pathlib.Path(folder, "model.npz")).predict(2 * np.eye(2)).tolist()
    ['low']
    """
    arrays: dict[str, Any] = {}
    manifest = {"format": FORMAT, "version": VERSION, "model": _encode_model(model, arrays)}
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode("ascii"), np.uint8)

    # Through a symbolic link, replace the file and keep the link.
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {os.fspath(path)!r}: its folder does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {os.fspath(path)!r}: it is not a regular file")
    draft = target.with_name(f".spdiv-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is ever run as code.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator or Pipeline

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or has a newer format.
    """
    with open(path, "rb") as file:
        try:
            arrays = _read_arrays(file)
            if "manifest" not in arrays:
                raise ValueError("it has no manifest")
            manifest = json.loads(arrays.pop("manifest").tobytes())
            if manifest["format"] != FORMAT:
                raise ValueError("its manifest is of another format")
            if manifest["version"] != VERSION:
                raise ValueError(
                    f"its format has version {manifest['version']!r}, and this spdiv reads "
                    f"version {VERSION}; a newer spdiv may read it"
                )
            return _decode_model(manifest["model"], arrays)
        # Damaged bytes surface as a dozen kinds of exception, from zipfile, NumPy and json.
        except Exception as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise ValueError(
                f"Cannot load {os.fspath(path)!r} as an spdiv model: {cause or 'it is damaged'}"
            ) from error


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode_model(model: Any, arrays: dict[str, Array]) -> dict[str, Any]:
    if type(model) is Pipeline:
        steps = [
            [name, None if step in (None, "passthrough") else _encode_model(step, arrays)]
            for name, step in model.steps
        ]
        return {"class": "Pipeline", "steps": steps}
    name = type(model).__name__
    if not isinstance(model, BaseEstimator) or CLASSES.get(name) is not type(model):
        raise TypeError(f"save stores spdiv's estimators and Pipelines of them, not a {name}")
    check_is_fitted(model)
    state = {key: value for key, value in vars(model).items() if _is_fitted_name(key)}

    def encode_all(values: dict[str, object]) -> dict[str, object]:
        return {key: _encode(value, arrays, f"{name}.{key}") for key, value in values.items()}

    parameters = model.get_params(deep=False)
    return {"class": name, "parameters": encode_all(parameters), "state": encode_all(state)}


def _encode(value: object, arrays: dict[str, Array], where: str) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays, where) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays, where)}
    if isinstance(value, References):
        return {"references": _encode(value.matrices, arrays, where), "metric": value.metric}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        key = f"{len(arrays)}.{where}"
        arrays[key] = value
        return {"array": key}
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return {"objects": _encode(value.tolist(), arrays, where)}
    raise TypeError(
        f"Cannot save {where}: it holds a {type(value).__name__}, and a model file holds only "
        "numbers, text and arrays"
    )


def _read_arrays(file: BinaryIO) -> dict[str, Array]:
    if not zipfile.is_zipfile(file):
        raise ValueError("it is not an .npz file, or is truncated")
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        # So a file cannot take much more memory than its own size.
        if sum(entry.file_size for entry in entries) > os.fstat(file.fileno()).st_size or any(
            entry.compress_type != zipfile.ZIP_STORED for entry in entries
        ):
            raise ValueError("it is compressed, which a model file never is")
        arrays = {}
        for entry in entries:
            with archive.open(entry) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                # Reading to the end is what checks the CRC.
                if member.read(1) or array.size > entry.file_size:
                    raise ValueError(f"its entry {entry.filename!r} has the wrong length")
            native = array.astype(array.dtype.newbyteorder("="), copy=False)
            arrays[entry.filename.removesuffix(".npy")] = native
        return arrays


def _decode_model(node: dict[str, Any], arrays: dict[str, Array]) -> BaseEstimator:
    if node["class"] == "Pipeline":
        if not node["steps"]:
            raise ValueError("its pipeline is empty")
        return Pipeline(
            [
                (str(name), "passthrough" if step is None else _decode_model(step, arrays))
                for name, step in node["steps"]
            ]
        )
    if node["class"] not in CLASSES:
        raise ValueError(f"{node['class']!r} is not one of spdiv's estimators")
    kind = CLASSES[node["class"]]
    model = kind(**{key: _decode(value, arrays) for key, value in node["parameters"].items()})
    for key, value in node["state"].items():
        if not _is_fitted_name(key) or hasattr(kind, key):
            raise ValueError(f"{key!r} is not a fitted attribute")
        setattr(model, key, _decode(value, arrays))
    if isinstance(model, MatrixEstimator):
        _check_state(model)
    return model


def _decode(node: object, arrays: dict[str, Array]) -> Any:
    match node:
        case list():
            return [_decode(item, arrays) for item in node]
        case {"tuple": list(items)}:
            return tuple(_decode(items, arrays))
        case {"references": matrices, "metric": str(metric)}:
            return References(_decode(matrices, arrays), metric)
        case {"array": str(key)}:
            # Each is used once, so that a short manifest cannot multiply a large array.
            array = arrays.pop(key)
            if array.dtype.kind in "fc" and not np.isfinite(array).all():
                raise ValueError(f"its array {key!r} is not finite")
            return array
        case {"objects": list(items)}:
            return np.fromiter(_decode(items, arrays), object, len(items))
        case dict():
            raise ValueError("its manifest holds a value of an unknown kind")
    return node


def _check_state(model: MatrixEstimator) -> None:
    """Run the model on no queries, so that missing or mismatched parts fail now, not in use."""
    d = model.n_features_in_
    nothing = np.empty((0, d, d))
    if "channels_" in vars(model):
        channels = model.channels_
        if channels.shape != (model.rank_,) or channels.min() < 0 or channels.max() >= d:
            raise ValueError("its channels do not fit its matrices")
    if not isinstance(model, MatrixClassifier):
        model.transform(nothing)
    elif model.predict_proba(nothing).shape[1:] != model.classes_.shape:
        raise ValueError("its classes do not fit its scores")
    elif not 0 < model.temperature_ < np.inf:
        raise ValueError("its temperature is not a positive number")
