"""Every public call on signals, beside pyRiemann, SciPy or NumPy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import mne
import numpy as np
import pyriemann.estimation
import pyriemann.spatialfilters
from pyriemann.geometry.covariance import covariances
from pyriemann.tangentspace import TangentSpace
from scipy.signal import butter, sosfiltfilt
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.pipeline import make_pipeline

import spdiv
from report import markdown, processor
from spdiv._core.runtime import simd_level
from tasks import Array

from . import peers
from .functions import trials
from .timing import Job, duration, figure, race

BANDS = [(8, 12), (12, 20), (20, 30)]
RATES = {(120, 8, 128): 128, (288, 22, 500): 250, (100, 64, 480): 160}
STEPS = [
    ("Covariances", ()),
    ("Covariances", ("oas",)),
    ("BlockCovariances", (2,)),
    ("TimeDelayCovariances", (3,)),
    ("ERPCovariances", ()),
    ("Xdawn", (2,)),
    ("XdawnCovariances", (2,)),
]


def _size(x: Array) -> str:
    return " x ".join(map(str, x.shape))


def _forms(x: Array) -> dict[str, Array]:
    single = x.astype(np.float32)
    referenced = single - single.mean(axis=1, keepdims=True)
    return {"": x, ", float32": single, ", float32 after an average reference": referenced}


def _filtered(x: Array, sections: list[Array]) -> list[Array]:
    return [sosfiltfilt(each, x) for each in sections]


def _band_covariances(x: Array, sections: list[Array]) -> list[Array]:
    return [peers.covariances(sosfiltfilt(each, x)) for each in sections]


def _filters(x: Array, rate: float, form: str = "") -> Iterator[Job]:
    sections = [butter(4, band, "bandpass", fs=rate, output="sos") for band in BANDS]
    for kind, peer, theirs in [
        (spdiv.FilterBank, "SciPy", _filtered),
        (spdiv.BandCovariances, "SciPy and NumPy", _band_covariances),
    ]:
        name, step = f"`{kind.__name__}`, three bands{form}", kind(BANDS, rate).fit(x)
        for part, call in [(x, step.fit_transform), (x[:1], step.transform)]:
            yield name, _size(part), partial(call, part), peer, partial(theirs, part, sections)


def _functions(x: Array) -> Iterator[Job]:
    for part in (x, x[:1]):
        for form, signals in _forms(part).items():
            ours, theirs = (partial(f, signals) for f in (spdiv.covariances, peers.covariances))
            yield f"`covariances`{form}", _size(part), ours, "NumPy", theirs
    for estimator in ("corr", "oas", "lwf", "tyl"):
        for part in (x[:20], x[:1]):
            ours, theirs = (partial(f, part, estimator) for f in (spdiv.covariances, covariances))
            yield f'`covariances`, "{estimator}"', _size(part), ours, "pyRiemann", theirs
    ragged = [trial[:, : x.shape[2] - i % 100] for i, trial in enumerate(x)]
    name, ours = "`covariances`, 100 lengths", partial(spdiv.covariances, ragged)
    yield name, _size(x), ours, "NumPy", lambda: np.array([np.cov(trial) for trial in ragged])


def _transformers(x: Array, form: str) -> Iterator[Job]:
    y = np.arange(len(x)) % 2
    for kind, options in STEPS:
        # pyRiemann's xDAWN raises an error on dependent channels.
        if "Xdawn" in kind and "reference" in form:
            continue
        module = pyriemann.spatialfilters if kind == "Xdawn" else pyriemann.estimation
        steps = [getattr(library, kind)(*options).fit(x, y) for library in (spdiv, module)]
        for method, values in [("fit_transform", (x, y)), ("transform", (x[:1],))]:
            ours, theirs = (partial(getattr(step, method), *values) for step in steps)
            yield f"`{steps[0]!r}.{method}`{form}", _size(values[0]), ours, "pyRiemann", theirs


def _models(x: Array) -> Iterator[Job]:
    y, peer = np.arange(len(x)) % 2, "pyRiemann's Covariances, TangentSpace and a ridge"
    for kind, ridge in (spdiv.TrialClassifier, RidgeClassifierCV), (spdiv.TrialRegressor, RidgeCV):
        theirs = make_pipeline(pyriemann.estimation.Covariances("oas"), TangentSpace(), ridge())
        models = [model.fit(x, y) for model in (kind(), theirs)]
        for method, values in [("fit", (x, y)), ("predict", (x,)), ("predict", (x[:1],))]:
            ours, theirs = (partial(getattr(model, method), *values) for model in models)
            yield f"`{kind.__name__}.{method}`", _size(values[0]), ours, peer, theirs
        for few in x[:20], x:
            again = partial(clone(models[1]).fit, few, y[: len(few)])
            for form, labels in {"": None, ", with labels": y[: len(few)]}.items():
                name, ours = f"`{kind.__name__}.adapt`{form}", partial(models[0].adapt, few, labels)
                yield name, _size(few), ours, f"{peer}, fitted again", again


def _of_epochs(epochs: Any) -> Any:
    return pyriemann.estimation.Covariances().fit_transform(epochs.get_data(copy=False))


def _epochs(x: Array, rate: float) -> Iterator[Job]:
    plain = mne.EpochsArray(x, mne.create_info(x.shape[1], rate, "eeg"), verbose=False)
    referenced = plain.copy().set_eeg_reference(verbose=False)
    for form, epochs in {"": plain, " after an average reference": referenced}.items():
        name = f"`Covariances().fit_transform`, Epochs{form}"
        ours = partial(spdiv.Covariances().fit_transform, epochs)
        yield name, _size(x), ours, "pyRiemann", partial(_of_epochs, epochs)


def jobs() -> Iterator[Job]:
    for shape, rate in RATES.items():
        x = trials(*shape)
        yield from _functions(x)
        yield from _epochs(x, rate)
        yield from _models(x)
        for form, signals in _forms(x).items():
            yield from _filters(signals, rate, form)
            yield from _transformers(signals, form)
    for shape in (16, 3, 40), (5000, 4, 60), (24, 16, 60_000), (60, 200, 300):
        yield from _models(trials(*shape))
    for d in (1, 32):
        yield from _filters(trials(2, d, 2_000_000 // d), 1000, ", long recordings")


def filters() -> str:
    rows = []
    for shape, rate in RATES.items():
        for name, size, ours, _, theirs in _filters(trials(*shape), rate):
            a, b = race(ours, theirs)
            rows.append([name, size, duration(a), duration(b), figure(b / a)])
    table = markdown(["", "Trials", "spdiv", "SciPy and NumPy", "Ratio"], rows)
    return f"{table}\n\nMeasured on {processor()} ({simd_level()})."
